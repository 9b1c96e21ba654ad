"""The routes behind `delete`, `backup` and `restore`. The commands are their interface, so they are not published."""

import re
import threading
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import anyio
import zstandard
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_collector.ingest.decompression import unpack
from tracegrade_collector.ingest.refusals import Refusal
from tracegrade_collector.store.admin import backup
from tracegrade_collector.store.admin.deletion import erase, held
from tracegrade_collector.store.admin.mutations import check_room
from tracegrade_collector.store.admin.open_runs import forget_deletions, has_open_traces, remember, remember_traces
from tracegrade_collector.store.admin.retention import in_days
from tracegrade_collector.store.admin.subjects import Subject, deletable, traces_of
from tracegrade_collector.store.engine.database import DAY_MS, StoreError
from tracegrade_collector.store.migrations.old_waste import WASTE_BY_RUN, attribute_old_waste
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import ACCESS_TABLES, TABLES, TOKENS
from tracegrade_collector.store.spans.arrivals import announce
from tracegrade_collector.store.spans.external_table import attached_table
from tracegrade_collector.web.app_state import AppState, InjectedState
from tracegrade_collector.web.auditing import InjectedAudit

router = APIRouter(include_in_schema=False)

_SUBJECTS: dict[str, Subject] = {"session": "session_id", "user": "user", "tenant": "tenant"}
_UNPACKED_BYTES = 512 * 2**20
_deleting = threading.Lock()


class Deletion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Literal["trace", "session", "user", "tenant"]
    values: Annotated[list[Annotated[str, Field(min_length=1, max_length=1000)]], Field(max_length=10_000)]
    dry_run: bool = False


@router.post("/api/delete")
def delete(state: InjectedState, audit: InjectedAudit, asked: Deletion) -> dict[str, Any]:
    # A narrowed token does not see its traces until they are scored, and a deletion must not miss them.
    database, masker, narrowing = state.whole_store, state.intake.masker, state.principal.narrowing
    by, layout, now = _SUBJECTS.get(asked.by), Layout(state.settings.cluster), state.stamps.now()
    values = {*asked.values, *(map(masker.mask, asked.values) if masker and by else ())}
    if by is None:
        if not all(re.fullmatch("[0-9a-fA-F]{32}", value) for value in values):
            raise HTTPException(400, "a trace id has 32 hex digits")
        values = {value.lower() for value in values}

    def find() -> set[str]:
        return deletable(database, traces_of(database, by, values) if by else held(database, values), narrowing)

    if asked.dry_run:
        traces = find()
    else:
        with _deleting:
            check_room(database, layout, TABLES.values())
            remembered = remember(database, now, by or "trace", values, narrowing)
            traces = find()
            remember_traces(database, remembered, traces)
            whose = ", ".join(asked.values) if asked.by in ("trace", "tenant") else counted(len(asked.values), "value")
            audit.record("delete", f"{counted(len(traces), 'trace')}, by {asked.by}: {whose}")
            _score_again(state, erase(database, layout, traces))
    # A narrowed token must not learn of other people's open runs, so it is always told that there may be some.
    may_be_open = bool(by) and (bool(narrowing) or has_open_traces(database, now - int(state.settings.abandon * 1000)))
    return {"traces": len(traces), "otel_table": attached_table(database), "may_be_open": may_be_open}


@router.get("/api/backup")
def plan_backup(state: InjectedState, audit: InjectedAudit) -> dict[str, Any]:
    audit.record("backup", "the whole store")
    manifest, pieces = backup.plan_backup(state.database, state.stamps.now())
    access = {"access_pieces": backup.access_pieces(state.database), "has_tokens": bool(state.access.tokens.by_digest)}
    return {"manifest": manifest, "pieces": pieces, **access}


@router.get("/api/backup/piece")
def read_piece(state: InjectedState, audit: InjectedAudit, piece: Annotated[backup.Piece, Query()]) -> Response:
    _check_table(piece.table, backup.COPIED)
    audit.record_piece("backup", piece.table)
    return _packed(state, piece)


@router.get("/api/backup/access")
def read_access_piece(state: InjectedState, audit: InjectedAudit, piece: Annotated[backup.Piece, Query()]) -> Response:
    _check_table(piece.table, ACCESS_TABLES)
    audit.record_piece("backup", piece.table)
    return _packed(state, piece)


def _packed(state: AppState, piece: backup.Piece) -> Response:
    rows = backup.read_piece(state.database, piece)
    return Response(rows and zstandard.compress(rows), media_type="application/zstd")


@router.post("/api/restore")
def begin_restore(state: InjectedState, audit: InjectedAudit, manifest: backup.Manifest) -> dict[str, list[str]]:
    try:
        backup.begin_restore(state.database, manifest)
    except StoreError:
        raise
    except TracegradeError as error:
        raise HTTPException(409, str(error)) from error
    taken = datetime.fromtimestamp(manifest.taken_at / 1000, UTC).isoformat(timespec="seconds")
    audit.record("restore", f"the backup of {taken}")
    kept, now = state.config.collector.retention, state.stamps.now()
    ages = {"spans": (manifest.oldest_span, kept.spans_days), "runs": (manifest.oldest_run, kept.runs_days)}
    return {"expired": [kind for kind, (at, days) in ages.items() if at and now - at > in_days(days) * DAY_MS]}


@router.post("/api/restore/piece")
async def write_piece(state: InjectedState, audit: InjectedAudit, table: str, request: Request) -> None:
    _check_table(table, [*backup.COPIED, *ACCESS_TABLES])
    await anyio.to_thread.run_sync(audit.record_piece, "restore", table)
    await anyio.to_thread.run_sync(_write, state, table, await request.body())


@router.post("/api/restore/end")
def end_restore(state: InjectedState, manifest: backup.Manifest) -> None:
    forget_deletions(state.database)  # or what has been brought back would go again at its next scoring
    if manifest.schema_version < WASTE_BY_RUN:
        attribute_old_waste(state.database)
    for trace_ids in backup.unscored(state.database, manifest, state.stamps.now() - 1):
        _score_again(state, trace_ids)
    _score_again(state, backup.left_out_of_their_tasks(state.database))


def _check_table(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise HTTPException(400, f"a backup has no table {name[:100]!r}")


def _write(state: AppState, table: str, packed: bytes) -> None:
    rows = bytearray()
    try:
        for piece in unpack(packed, "zstd"):
            rows += piece
            if len(rows) > _UNPACKED_BYTES:
                raise HTTPException(413, f"the piece is larger than {_UNPACKED_BYTES:,} bytes once unpacked")
        backup.write_piece(state.database, table, bytes(rows))
        if table == TOKENS.name:
            state.access.tokens.refresh()
    except (Refusal, StoreError) as error:
        if isinstance(error, StoreError) and error.code is None:
            raise
        raise HTTPException(400, f"a piece of {table} was not taken: {str(error)[:300]}") from error


def _score_again(state: AppState, trace_ids: Collection[str]) -> None:
    stamps = state.stamps
    while trace_ids:
        with stamps.insert() as stamp:
            announce(state.whole_store, trace_ids, stamp)
        if not stamps.visibility_ms or stamps.now() - stamp < stamps.visibility_ms / 2:
            return
