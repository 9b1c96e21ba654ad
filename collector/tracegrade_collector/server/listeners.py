"""The two ports, served by one event loop in a thread of its own."""

import asyncio
import socket
import sys
import threading
from concurrent.futures import Future

import grpc
import uvicorn

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.ingest.grpc_receiver import grpc_server
from tracegrade_collector.server.ports import authority
from tracegrade_collector.server.tls import Certificate
from tracegrade_collector.web.app import create_app
from tracegrade_collector.web.app_state import AppState
from tracegrade_collector.web.connections import limited_protocol

_DRAIN_SECONDS = 20
# libuv accepts one connection from a socket in each turn of its loop. Under load a turn is long, and a health check
# would wait seconds behind a crowd of new senders. So it is given this many more copies of the socket.
_COPIES = 31


class Listeners:
    def __init__(
        self, state: AppState, http_socket: socket.socket, grpc_socket: socket.socket | None, tls: Certificate | None
    ) -> None:
        """Returns once both take requests. `grpc_socket` only holds its port until gRPC binds it."""
        self._state, self._tls = state, tls
        self._http = uvicorn.Server(
            uvicorn.Config(
                create_app(state),
                http=limited_protocol(state.config.collector.limits, state.metrics),
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=120,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        self._http.config.load()
        self._http.config.ssl = tls.context if tls else None
        self._ready: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._run, args=(http_socket, grpc_socket), name="tracegrade-listeners", daemon=True
        )
        self._thread.start()
        self._ready.result()

    def close(self) -> None:
        """Takes no new request, and finishes those in progress."""
        self._http.should_exit = True
        self._thread.join()

    def _run(self, http_socket: socket.socket, grpc_socket: socket.socket | None) -> None:
        new_loop = asyncio.new_event_loop
        if sys.platform != "win32":
            import uvloop

            new_loop = uvloop.new_event_loop
        try:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(self._serve(http_socket, grpc_socket))
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)

    async def _serve(self, http_socket: socket.socket, grpc_socket: socket.socket | None) -> None:
        receiver = await self._start_grpc(grpc_socket) if grpc_socket else None
        copies = [http_socket.dup() for _ in range(_COPIES)]
        http = asyncio.create_task(self._http.serve([http_socket, *copies]))
        self._ready.set_result(None)  # the socket is listening already
        while not (self._http.should_exit or http.done()):
            await asyncio.sleep(0.1)
        if receiver:
            await receiver.stop(_DRAIN_SECONDS)
        await http

    async def _start_grpc(self, holder: socket.socket) -> grpc.aio.Server:
        address = authority(*holder.getsockname()[:2])
        server = grpc_server(self._state.intake, self._state.access, self._state.metrics)
        holder.close()
        try:
            if self._tls:
                server.add_secure_port(address, grpc.ssl_server_credentials([(self._tls.key, self._tls.chain)]))
            else:
                server.add_insecure_port(address)
        except RuntimeError as error:
            raise TracegradeError(f"cannot listen on {address} for gRPC") from error
        await server.start()
        return server
