"""The routes behind `delete`, `backup` and `restore`. The commands are their interface, so they are not published."""

import re
import threading
from collections.abc import Collection
from typing import Annotated, Any, Literal

import anyio
import zstandard
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.ingest.decompression import unpack
from tracegrade_collector.ingest.refusals import Refusal
from tracegrade_collector.store.admin import backup
from tracegrade_collector.store.admin.deletion import erase, held, in_groups
from tracegrade_collector.store.admin.retention import in_days
from tracegrade_collector.store.admin.subjects import Subject, duplicates_of, traces_of
from tracegrade_collector.store.engine.database import DAY_MS, StoreError
from tracegrade_collector.store.migrations.old_waste import WASTE_BY_RUN, attribute_old_waste
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.spans.arrivals import announce
from tracegrade_collector.store.spans.external_table import attached_table
from tracegrade_collector.web.app_state import AppState, InjectedState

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
def delete(state: InjectedState, asked: Deletion) -> dict[str, Any]:
    database, masker = state.database, state.intake.masker
    with _deleting:
        if asked.by == "trace":
            if not all(re.fullmatch("[0-9a-fA-F]{32}", value) for value in asked.values):
                raise HTTPException(400, "a trace id has 32 hex digits")
            traces = held(database, {value.lower() for value in asked.values})
        else:
            values = {*asked.values, *(map(masker.mask, asked.values) if masker else ())}
            traces = traces_of(database, _SUBJECTS[asked.by], values)
        for group in in_groups(traces):
            traces |= duplicates_of(database, group)
        if not asked.dry_run:
            _score_again(state, erase(database, Layout(state.settings.cluster), traces))
    return {"traces": len(traces), "otel_table": attached_table(database)}


@router.get("/api/backup")
def plan_backup(state: InjectedState) -> dict[str, Any]:
    manifest, pieces = backup.plan_backup(state.database, state.stamps.now())
    return {"manifest": manifest, "pieces": pieces}


@router.get("/api/backup/piece")
def read_piece(state: InjectedState, piece: Annotated[backup.Piece, Query()]) -> Response:
    _check_table(piece.table)
    rows = backup.read_piece(state.database, piece)
    return Response(rows and zstandard.compress(rows), media_type="application/zstd")


@router.post("/api/restore")
def begin_restore(state: InjectedState, manifest: backup.Manifest) -> dict[str, list[str]]:
    try:
        backup.begin_restore(state.database, manifest)
    except StoreError:
        raise
    except TracegradeError as error:
        raise HTTPException(409, str(error)) from error
    kept, now = state.config.collector.retention, state.stamps.now()
    ages = {"spans": (manifest.oldest_span, kept.spans_days), "runs": (manifest.oldest_run, kept.runs_days)}
    return {"expired": [kind for kind, (at, days) in ages.items() if at and now - at > in_days(days) * DAY_MS]}


@router.post("/api/restore/piece")
async def write_piece(state: InjectedState, table: str, request: Request) -> None:
    _check_table(table)
    await anyio.to_thread.run_sync(_write, state, table, await request.body())


@router.post("/api/restore/end")
def end_restore(state: InjectedState, manifest: backup.Manifest) -> None:
    if manifest.schema_version < WASTE_BY_RUN:
        attribute_old_waste(state.database)
    for trace_ids in backup.unscored(state.database, manifest, state.stamps.now() - 1):
        _score_again(state, trace_ids)
    _score_again(state, backup.left_out_of_their_tasks(state.database))


def _check_table(name: str) -> None:
    if name not in backup.COPIED:
        raise HTTPException(400, f"a backup has no table {name[:100]!r}")


def _write(state: AppState, table: str, packed: bytes) -> None:
    rows = bytearray()
    try:
        for piece in unpack(packed, "zstd"):
            rows += piece
            if len(rows) > _UNPACKED_BYTES:
                raise HTTPException(413, f"the piece is larger than {_UNPACKED_BYTES:,} bytes once unpacked")
        backup.write_piece(state.database, table, bytes(rows))
    except (Refusal, StoreError) as error:
        if isinstance(error, StoreError) and error.code is None:
            raise
        raise HTTPException(400, f"a piece of {table} was not taken: {str(error)[:300]}") from error


def _score_again(state: AppState, trace_ids: Collection[str]) -> None:
    stamps = state.stamps
    while trace_ids:
        with stamps.insert() as stamp:
            announce(state.database, trace_ids, stamp)
        if not stamps.visibility_ms or stamps.now() - stamp < stamps.visibility_ms / 2:
            return
