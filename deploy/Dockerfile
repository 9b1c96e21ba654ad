# From the repository's root: docker build -f deploy/Dockerfile -t tracegrade .
FROM python:3.12.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY instrumentation instrumentation
COPY scorers scorers
COPY collector collector
RUN python -m venv /opt/tracegrade \
    && /opt/tracegrade/bin/pip install --no-cache-dir --constraint constraints.txt '.[server,topics]'

FROM python:3.12.11-slim-bookworm
COPY --from=build /opt/tracegrade /opt/tracegrade
RUN useradd --uid 10001 --create-home tracegrade && install -d -o tracegrade /data
USER 10001
WORKDIR /home/tracegrade
ENV PATH=/opt/tracegrade/bin:$PATH TRACEGRADE_HOST=0.0.0.0 TRACEGRADE_DATA=/data
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/healthz', timeout=4)"]
ENTRYPOINT ["tracegrade"]
CMD ["serve"]
