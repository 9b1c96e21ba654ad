# An OpenTelemetry Collector (the contrib build) in front of Tracegrade. Its queue is on disk, so spans survive an
# outage of either. Set TRACEGRADE_URL and TRACEGRADE_INGEST_TOKEN, and run it on another host or other ports.
extensions:
  file_storage:
    directory: /var/lib/otelcol/queue
    create_directory: true
    fsync: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
        max_recv_msg_size_mib: 64
      http:
        endpoint: 127.0.0.1:4318
        max_request_body_size: 67108864

exporters:
  otlp_http/tracegrade:
    endpoint: ${env:TRACEGRADE_URL}
    compression: zstd
    headers:
      Authorization: Bearer ${env:TRACEGRADE_INGEST_TOKEN}
    sending_queue:
      storage: file_storage
      queue_size: 100000
    retry_on_failure:
      max_elapsed_time: 0s # never give up

# No batch processor: it would acknowledge spans before they are in the queue.
service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http/tracegrade]
    logs:
      receivers: [otlp]
      exporters: [otlp_http/tracegrade]
