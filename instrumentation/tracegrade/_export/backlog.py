"""Batches that wait for a collector that did not take them: in memory, or in a spool folder that outlives us."""

import gzip
import os
import re
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tracegrade._shared.collector_address import Signal

MAX_MEMORY_BYTES = 64 * 2**20
MAX_SPOOL_BYTES = 256 * 2**20
_BLOCK_BYTES = 4096
_RELIST_SECONDS = 30
_CLAIM_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Batch:
    body: bytes  # an OTLP request
    count: int


class Backlog(Protocol):
    """First in, first out."""

    def add(self, batch: Batch) -> bool:
        """False if there is no room."""

    def oldest(self) -> Batch | None:
        """It stays in the backlog until `remove_oldest`."""

    def remove_oldest(self) -> None: ...

    def release(self) -> None:
        """The oldest batch was not taken this time."""

    def __len__(self) -> int:
        """How many spans, or other items, wait here."""


class MemoryBacklog:
    def __init__(self) -> None:
        self._packed: deque[tuple[bytes, int]] = deque()
        self._bytes = self._count = 0

    def add(self, batch: Batch) -> bool:
        packed = zlib.compress(batch.body, 1)
        if self._bytes + len(packed) > MAX_MEMORY_BYTES:
            return False
        self._packed.append((packed, batch.count))
        self._bytes += len(packed)
        self._count += batch.count
        return True

    def oldest(self) -> Batch | None:
        return Batch(zlib.decompress(self._packed[0][0]), self._packed[0][1]) if self._packed else None

    def remove_oldest(self) -> None:
        packed, count = self._packed.popleft()
        self._bytes -= len(packed)
        self._count -= count

    def release(self) -> None:
        pass

    def __len__(self) -> int:
        return self._count


class Spool:
    """One gzipped OTLP request a file. Several processes may share the folder: a file is claimed by renaming it."""

    def __init__(self, folder: Path, signal: Signal) -> None:
        self.folder = folder
        self._suffix = f".{signal}.pb.gz"
        # When it was written, by which process, its items, its bytes, and when it was claimed.
        self._name = re.compile(rf"(\d+-\d+-(\d+)-(\d+){re.escape(self._suffix)})(?:\.(\d+))?")
        self._files: deque[re.Match[str]] = deque()
        self._bytes = self._count = 0
        self._listed_at = -float("inf")
        self._claimed: tuple[Path, re.Match[str]] | None = None
        self._lock = threading.RLock()  # at exit, the main thread writes here too

    def add(self, batch: Batch) -> bool:
        """Raises OSError if the folder cannot be written."""
        packed = gzip.compress(batch.body, 1)
        with self._lock:
            self._list_if_stale()
            if self._bytes + len(packed) > MAX_SPOOL_BYTES:
                return False
            name = f"{time.time_ns()}-{os.getpid()}-{batch.count}-{len(packed)}{self._suffix}"
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            partial = self.folder / f".{name}"
            try:
                with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    file.write(packed)
                partial.rename(self.folder / name)
            finally:
                partial.unlink(missing_ok=True)
            self._note(name)
        return True

    def oldest(self) -> Batch | None:
        """A file that is damaged gives a batch with no body, so that its spans are counted as dropped."""
        with self._lock:
            self._list_if_stale()
            while self._files and not self._claimed:
                file = self._files.popleft()
                claimed = self.folder / f"{file[1]}.{int(time.time())}"
                try:
                    self._claimed = (self.folder / file[0]).rename(claimed), file
                except OSError:  # another process has it
                    self._forget(file)
            if not self._claimed:
                return None
            path, file = self._claimed
            try:
                return Batch(gzip.decompress(path.read_bytes()), int(file[2]))
            except (OSError, EOFError, zlib.error):
                return Batch(b"", int(file[2]))

    def remove_oldest(self) -> None:
        with self._lock:
            if self._claimed:
                (path, file), self._claimed = self._claimed, None
                self._forget(file)
                path.unlink(missing_ok=True)

    def release(self) -> None:
        """Let any process take the file that was being sent."""
        with self._lock, suppress(OSError):
            if self._claimed:
                (path, file), self._claimed = self._claimed, None
                self._forget(file)
                path.rename(self.folder / file[1])
                self._note(file[1], first=True)

    def __len__(self) -> int:
        with self._lock:
            self._list_if_stale()
            return self._count

    def _list_if_stale(self) -> None:
        if self._claimed or time.monotonic() < self._listed_at + _RELIST_SECONDS:
            return
        self._listed_at = time.monotonic()
        self._files.clear()
        self._bytes = self._count = 0
        with suppress(OSError):
            for name in sorted(os.listdir(self.folder)):
                self._note(name)

    def _note(self, name: str, first: bool = False) -> None:
        # A claim that is old belonged to a process that died.
        if (file := self._name.fullmatch(name)) and int(file[4] or 0) < time.time() - _CLAIM_SECONDS:
            (self._files.appendleft if first else self._files.append)(file)
            self._count += int(file[2])
            self._bytes += max(int(file[3]), _BLOCK_BYTES)

    def _forget(self, file: re.Match[str]) -> None:
        self._count -= int(file[2])
        self._bytes -= max(int(file[3]), _BLOCK_BYTES)
