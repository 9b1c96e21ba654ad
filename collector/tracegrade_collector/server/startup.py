"""Puts the collector together."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Self

from tracegrade_collector.analysis.topics.finder import TopicFinder
from tracegrade_collector.common.access import Access
from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.common.named_tokens import KnownTokens
from tracegrade_collector.common.settings import Settings
from tracegrade_collector.ingest.confinement import Confinement
from tracegrade_collector.ingest.intake import Intake
from tracegrade_collector.ingest.masking import TaggingMasker
from tracegrade_collector.ingest.stamps import Stamps
from tracegrade_collector.ingest.writer import Writer
from tracegrade_collector.pipeline.supervisor import Supervisor
from tracegrade_collector.pipeline.wiring import check_extensions
from tracegrade_collector.server.ports import authority, bind
from tracegrade_collector.server.tls import load_identity
from tracegrade_collector.store.access.tokens import load_tokens
from tracegrade_collector.store.admin.retention import apply_retention
from tracegrade_collector.store.engine.connection import open_engine
from tracegrade_collector.store.migrations.runner import migrate
from tracegrade_collector.store.queries.outside_sql import OutsideSql
from tracegrade_collector.store.spans.arrivals import latest_stamp
from tracegrade_collector.store.spans.external_table import attach
from tracegrade_collector.store.state.checkpoints import load_checkpoint
from tracegrade_scorers.config.model import Config


class Collector:
    """`with Collector(settings, config) as running:` serves in the background until the block ends, then drains.

    Without `scoring`, traces are stored and not scored. Raises TracegradeError if a port or the store cannot be opened.
    """

    def __init__(
        self, settings: Settings, config: Config, *, scoring: bool = True, clock: Callable[[], float] = time.time
    ) -> None:
        self._settings, self._config, self._scoring, self._clock = settings, config, scoring, clock

    def __enter__(self) -> Self:
        settings, limits = self._settings, self._config.collector.limits
        settings.check()
        check_extensions(settings, self._config)
        tls = load_identity(settings.tls_cert, settings.tls_key) if settings.tls_cert else None
        masking = self._config.collector.masking
        masker = TaggingMasker(masking, settings.secrets.mask_key) if masking else None
        with ExitStack() as stack:
            http_socket = stack.enter_context(bind(settings, settings.http_port, "--http-port"))
            receives = "receiver" in settings.roles
            grpc_socket = stack.enter_context(bind(settings, settings.grpc_port, "--grpc-port")) if receives else None
            self.http_port: int = http_socket.getsockname()[1]
            self.grpc_port: int | None = grpc_socket.getsockname()[1] if grpc_socket else None
            engine = stack.enter_context(closing(open_engine(settings.data, settings.clickhouse, settings.cluster)))
            with ThreadPoolExecutor(1) as pool:  # loading the web stack takes as long as creating the tables
                migrating = pool.submit(migrate, engine)
                from tracegrade_collector.server.listeners import Listeners
                from tracegrade_collector.web.app_state import AppState

                migrating.result()
            if settings.otel_table:
                attach(engine, settings.otel_table)
            self.retention = apply_retention(engine, self._config.collector.retention)
            section = self._config.collector.model_copy(update={"retention": self.retention})
            metrics = Metrics(scores="scorer" in settings.roles)
            latest = max(latest_stamp(engine), load_checkpoint(engine))  # the clock may have gone back meanwhile
            self.stamps = Stamps(self._clock, latest, engine.visibility_ms)
            writer = stack.enter_context(closing(Writer(engine, self.stamps, metrics)))
            intake = stack.enter_context(
                closing(Intake(writer, limits, metrics, masker, Confinement(engine, self._clock), self._clock))
            )
            tokens = stack.enter_context(closing(KnownTokens(lambda: load_tokens(engine), bool(settings.clickhouse))))
            self.state = AppState(
                engine,
                settings,
                self._config.model_copy(update={"collector": section}),
                self._clock,
                whole_store=engine,
                access=Access(settings.secrets, tokens, self._clock),
                stamps=self.stamps,
                intake=intake,
                metrics=metrics,
                outside_sql=OutsideSql(engine, limits),
                topics=TopicFinder(section.topics),
            )
            stack.enter_context(closing(Listeners(self.state, http_socket, grpc_socket, tls)))
            if self._scoring and "scorer" in settings.roles:
                stack.enter_context(closing(Supervisor(self.state, self.stamps, metrics)))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @property
    def url(self) -> str:
        return self._url(self.http_port)

    @property
    def grpc_url(self) -> str | None:
        """None without the role `receiver`."""
        return self._url(self.grpc_port) if self.grpc_port else None

    def _url(self, port: int) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._settings.host, self._settings.host)
        return f"{'https' if self._settings.tls_cert else 'http'}://{authority(host, port)}"
