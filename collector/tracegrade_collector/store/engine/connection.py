"""The two engines, embedded and server, behind clickhouse-connect."""

import importlib
import logging
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit

import clickhouse_connect
import httpx
from clickhouse_connect.driver.exceptions import ClickHouseError

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.server_extra import engine_unsupported
from tracegrade_collector.store.engine.database import Database, StoreError, literal
from tracegrade_collector.store.engine.query_settings import (
    CLUSTER_SETTINGS,
    OWN_SETTINGS,
    SERVER_SETTINGS,
    Profile,
    ProfileSetting,
)
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.spans.arrivals import SERVER_VISIBILITY_MS

DEFAULT_DATABASE = "tracegrade"
OLDEST_SERVER = (24, 8)
_WIDE_MERGES = (25, 3)
_INLINE_SCHEMAS = (25, 6)


class Engine(Database):
    """A pool of clients: one client runs one statement at a time, and a query must not hold up an insert."""

    # How long after its arrival stamp another process's insert may become visible.
    visibility_ms: ClassVar[int]
    layout = Layout()
    _always: Mapping[str, object] = {}
    _profile = Profile()

    def __init__(self, address: Mapping[str, Any], name: str) -> None:
        self.name = name
        self._address = address
        self._idle: dict[object, deque[Any]] = {}
        self._closed = False

    def execute(self, sql: str, settings: Mapping[str, object] = OWN_SETTINGS) -> bytes:
        with self._client(settings) as client:
            return bytes(client.raw_query(sql))

    def insert(self, table: str, data: bytes, fmt: str, settings: Mapping[str, str] | None = None) -> None:
        with self._client(OWN_SETTINGS) as client:
            client.raw_insert(table, insert_block=data, fmt=fmt, settings=dict(settings or {}))

    def protobuf_settings(self, schema: str, message: str) -> dict[str, str] | None:
        """What makes an insert use this schema; None where the engine cannot take one from us."""
        if self.version() < _INLINE_SCHEMAS:
            return None
        return {"format_schema_source": "string", "format_schema": schema, "format_schema_message_name": message}

    def version(self) -> tuple[int, ...]:
        with self._client({}, database=False) as client:
            return _major_minor(client.server_version)

    def create_database(self) -> None:
        with self._client({}, database=False) as client:
            # A user who may not create databases can still use one that is there.
            if not int(client.command(f"EXISTS DATABASE `{self.name}`")):
                client.command(f"CREATE DATABASE IF NOT EXISTS `{self.name}`{self.layout.on_cluster}")

    def close(self) -> None:
        self._closed = True
        for idle in list(self._idle.values()):
            while idle:
                idle.pop().close()

    @contextmanager
    def _client(self, settings: Mapping[str, object], database: bool = True) -> Iterator[Any]:
        if self._closed:
            raise StoreError("the store is closed")
        idle = self._idle.setdefault((database, *settings.items()), deque())
        client = None
        try:
            try:
                client = idle.pop()
            except IndexError:
                named: dict[str, Any] = {"database": self.name} if database else {}
                chosen = self._profile.fit({**self._always, **settings}) if database else {}
                client = clickhouse_connect.get_client(**self._address, **named, settings=chosen)
            yield client
        except (ClickHouseError, OSError) as error:
            raise StoreError(str(error), getattr(error, "code", None)) from error
        finally:
            if client is not None and self._closed:
                client.close()
            elif client is not None:
                idle.append(client)


class ServerEngine(Engine):
    visibility_ms = SERVER_VISIBILITY_MS

    def __init__(self, url: str, cluster: str | None = None) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or (8443 if parts.scheme == "https" else 8123)
        except ValueError:
            parts, port = urlsplit(""), 0
        name = parts.path.strip("/") or DEFAULT_DATABASE
        plain = re.fullmatch(r"\w+", name) and not re.search("[?#]", url)  # or a password could be read as the host
        if parts.scheme not in ("http", "https") or not parts.hostname or not plain:
            form = "http[s]://[USER:PASSWORD@]HOST[:PORT][/DATABASE]"
            raise TracegradeError(f"--clickhouse: expected {form}, with any /, ? or # in the password percent-encoded")
        address = {
            "interface": parts.scheme,
            "host": parts.hostname,
            "port": port,
            "username": unquote(parts.username or "default"),
            "password": unquote(parts.password or ""),
            "autogenerate_session_id": False,
            "connect_timeout": 3,
            "send_receive_timeout": 120,
        }
        super().__init__(address, name)
        self._always = CLUSTER_SETTINGS if cluster else SERVER_SETTINGS
        logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)  # it logs what it then raises
        place = f"ClickHouse at {parts.hostname}:{port}"
        try:
            if (version := self.version()) < OLDEST_SERVER:
                found, needed = (".".join(map(str, numbers)) for numbers in (version, OLDEST_SERVER))
                raise TracegradeError(f"{place} is version {found}; {needed} or newer is needed")
            if cluster and not self._has_cluster(cluster):
                raise TracegradeError(f"{place} knows no cluster {cluster!r}; see its system.clusters")
            self._profile = self._read_profile()
            self._profile.fit({**self._always, **OWN_SETTINGS})  # refuse now, before anything is created
            self.layout = Layout(cluster, can_widen_merges=version >= _WIDE_MERGES)
            self.create_database()
        except StoreError as error:
            words = str(error).splitlines()[0]
            unreached = re.search(r"\[Errno -?\d+\] ([\w ]+)", words)  # nested deep inside urllib3's error
            raise TracegradeError(f"cannot use {place}: {unreached[1] if unreached else words}") from error

    def version(self) -> tuple[int, ...]:
        try:
            return super().version()
        except StoreError:
            # The client's own handshake fails on a very old server, with an error that does not say so.
            address = self._address
            with suppress(httpx.HTTPError, httpx.InvalidURL):
                url = httpx.URL(scheme=address["interface"], host=address["host"], port=address["port"])
                reply = httpx.post(url, content="SELECT version()", auth=(address["username"], address["password"]))
                if re.fullmatch(r"\d+\.\d+[\w.]*\s*", reply.text) and _major_minor(reply.text) < OLDEST_SERVER:
                    return _major_minor(reply.text)
            raise

    def _read_profile(self) -> Profile:
        with self._client({}, database=False) as client:
            rows = client.query(f"SELECT {', '.join(ProfileSetting._fields)} FROM system.settings").result_rows
        return Profile(ProfileSetting(*row) for row in rows)

    def _has_cluster(self, name: str) -> bool:
        with self._client({}, database=False) as client:
            return bool(int(client.command(f"SELECT count() FROM system.clusters WHERE cluster = {literal(name)}")))


class EmbeddedEngine(Engine):
    """Owns its folder. A process can have only one open at a time."""

    visibility_ms = 0

    def __init__(self, folder: Path) -> None:
        _load_chdb()
        folder = folder.resolve()
        if "?" in str(folder):
            raise TracegradeError(f"{folder}: the engine cannot open a folder with '?' in its path")
        super().__init__({"interface": "chdb", "path": str(folder / "clickhouse")}, DEFAULT_DATABASE)
        self._scratch = folder / "tmp"
        self._held = ExitStack()
        try:
            self._take(folder)
            self.create_database()
        except (OSError, TracegradeError) as error:
            self.close()
            cause = error.strerror if isinstance(error, OSError) else str(error).splitlines()[0]
            raise TracegradeError(f"cannot use the data folder {folder}: {cause}") from error

    def insert(self, table: str, data: bytes, fmt: str, settings: Mapping[str, str] | None = None) -> None:
        # The client's own insert goes through the system's temporary folder, where a crash would leave prompts.
        pairs = ", ".join(f"{key} = {literal(value)}" for key, value in (settings or {}).items())
        try:
            with tempfile.NamedTemporaryFile(dir=self._scratch) as file:
                file.write(data)
                file.flush()
                source = f"FROM INFILE {literal(_without_globs(file.name))}"
                self.execute(f"INSERT INTO {table} {source} {pairs and 'SETTINGS ' + pairs} FORMAT {fmt}")
        except OSError as error:
            raise StoreError(f"cannot write to {self._scratch}: {error.strerror}") from error

    def protobuf_settings(self, schema: str, message: str) -> dict[str, str]:
        # An inline schema would be cached in the current directory.
        path = self._scratch / f"{message}.proto"
        path.write_text(schema)
        return {"format_schema": f"{path}:{message}"}

    def close(self) -> None:
        super().close()
        self._held.close()

    def _take(self, folder: Path) -> None:
        import fcntl

        if folder.is_file():
            raise TracegradeError("it is a file")
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = self._held.enter_context((folder / "lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TracegradeError("it is in use by another collector. Stop that one, or give another --data") from None
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir()


def _load_chdb() -> None:
    try:
        importlib.import_module("chdb")
    except ImportError as error:
        cause = engine_unsupported() or f"the embedded engine (chdb) cannot be loaded: {error}. Install it"
        raise TracegradeError(f"{cause}, or give --clickhouse URL") from error


def _major_minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _without_globs(path: str) -> str:
    """INFILE takes a pattern, in which `?` stands for any one character."""
    return re.sub(r"[*{}]", "?", path)


def open_engine(data: Path, url: str | None, cluster: str | None = None) -> Engine:
    return ServerEngine(url, cluster) if url else EmbeddedEngine(data)
