"""The route that downloads one project's backup. It leaves no copy on the server.

The backup is written to a temporary file and checked before any of it is sent, so the client's pace never holds a
transaction open. A client that cannot wait for that in silence asks for `BACKUP_STREAM`, and gets progress reports.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Response
from starlette.types import Receive, Scope, Send

from configsvc.model.access import Caller
from configsvc.model.limits import KIB
from configsvc.model.problems import Refusal
from configsvc.server.backup_process import Task, write_backup
from configsvc.server.http import replies
from configsvc.server.http.dependencies import CallerFor, RequestContextFor, WorkerFor
from configsvc.server.http.request_context import RequestContext
from configsvc.server.worker import Worker
from configsvc.store.local.backups import audit_backup, check_backup
from configsvc.store.wire import BACKUP_STREAM

router = APIRouter(tags=["access"])

_SQLITE = "application/vnd.sqlite3"
_PIECE_BYTES = 256 * KIB
_REPORT_SECONDS = 0.2
_STALLED_CLIENT_SECONDS = 60

_writing = asyncio.Lock()
"""A worker writes one backup at a time, since each takes a process and a database connection."""
_copies = asyncio.Semaphore(2)
"""Limits the files that slow downloads keep in the temporary folder. One such download holds up no other."""


@router.get("/backup", response_class=Response, responses={200: {"content": {_SQLITE: {}, BACKUP_STREAM: {}}}})
def backup(project: str, caller: CallerFor, worker: WorkerFor, request_context: RequestContextFor) -> Response:
    """Download a backup of this project only, as a file for `ctx restore`.

    If `Accept` names the stream type, lines of JSON come first: `{"copied": ROWS, "total": ROWS}` while the backup is
    being written, and then either `{"size": BYTES}` and the file, or an error document.
    """
    check_backup(worker.database, project, caller)
    return _Download(project, caller, worker, request_context)


class _Download(Response):
    def __init__(self, project: str, caller: Caller, worker: Worker, request_context: RequestContext) -> None:
        super().__init__()
        self._project = project
        self._caller = caller
        self._worker = worker
        self._request = request_context
        self._has_reports = BACKUP_STREAM.encode() in request_context.headers.get(b"accept", b"")
        self._progress = {"copied": 0, "total": 0}
        self._unsent: int | None = None
        """The bytes of the file that are still to be sent, once it has been written."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            await self._deliver_until_interrupted()
        except Refusal as refusal:
            if not self._request.status:
                raise
            # Once the file has begun, the client can tell only from its size that it is not whole.
            if self._unsent is None:
                with suppress(Refusal):
                    await self._write(replies.refused(refusal).body)
            self._request.refusal, self._request.status = refusal, replies.status_of(refusal)
        await send({"type": "http.response.body", "body": b""})

    async def _deliver_until_interrupted(self) -> None:
        delivery = asyncio.create_task(self._deliver())
        tasks = [delivery, asyncio.create_task(self._watch())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        next(task for task in tasks if not task.cancelled()).result()

    async def _watch(self) -> None:
        """Raise a Refusal if the client leaves or the server is stopping."""
        disconnected = asyncio.create_task(self._request.wait_for_disconnect())
        try:
            while not self._worker.watchers.is_closing:
                if (await asyncio.wait([disconnected], timeout=_REPORT_SECONDS))[0]:
                    if self._unsent == 0:
                        return
                    raise replies.bad_request("The client left before the end of the backup.", "", "client-left")
        finally:
            disconnected.cancel()
        raise replies.unavailable("backup-failed", "The backup failed: the server is stopping.", "Try again.")

    async def _deliver(self) -> None:
        async with AsyncExitStack() as until_removed, _temporary_file() as file:
            if self._has_reports:
                # nginx would otherwise hold the reports back until they fill its buffer.
                await self._start({"content-type": BACKUP_STREAM, "x-accel-buffering": "no"})
            writing = asyncio.create_task(self._write_backup(file, until_removed))
            try:
                while self._has_reports and not writing.done():
                    await self._write_line(self._progress)
                    await asyncio.wait([writing], timeout=_REPORT_SECONDS)
                await writing
            finally:
                writing.cancel()
                await asyncio.gather(writing, return_exceptions=True)
            await self._send_file(file)

    async def _write_backup(self, file: Path, until_removed: AsyncExitStack) -> None:
        config, database = self._worker.config, self._worker.database
        task = Task(config.database_url, config.settings.timeout, self._project, file)
        await until_removed.enter_async_context(_copies)
        async with _writing:
            head = await write_backup(task, lambda copied, total: self._progress.update(copied=copied, total=total))
        await asyncio.to_thread(audit_backup, database, self._project, self._caller, head, datetime.now(UTC))

    async def _send_file(self, file: Path) -> None:
        self._unsent = size = file.stat().st_size
        if self._has_reports:
            await self._write_line({"size": size})
        else:
            await self._start({"content-type": _SQLITE, "content-length": str(size)})
        with file.open("rb") as stream:
            while piece := await asyncio.to_thread(stream.read, _PIECE_BYTES):
                await self._write(piece)
                self._unsent -= len(piece)

    async def _start(self, headers: dict[str, str]) -> None:
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": 200, "headers": encoded})

    async def _write_line(self, report: dict[str, int]) -> None:
        await self._write(f"{json.dumps(report)}\n".encode())

    async def _write(self, piece: bytes) -> None:
        """Send part of the body. This waits while the client is behind, which keeps the worker's memory flat."""
        try:
            async with asyncio.timeout(_STALLED_CLIENT_SECONDS):
                await self._send({"type": "http.response.body", "body": piece, "more_body": True})
        except TimeoutError:
            message = f"The client stopped reading the backup for {_STALLED_CLIENT_SECONDS} s."
            raise replies.bad_request(message, "Try again.", "slow-request") from None


@asynccontextmanager
async def _temporary_file() -> AsyncIterator[Path]:
    """Provide a path in a private folder, which is removed afterwards. Errors of the disk become refusals."""
    try:
        folder = TemporaryDirectory(prefix="ctx-backup-", ignore_cleanup_errors=True)
        try:
            yield Path(folder.name, "backup")
        finally:
            await asyncio.shield(asyncio.to_thread(folder.cleanup))  # Deleting a large file takes seconds.
    except OSError as failure:
        message, hint = f"The backup failed on the server: {failure.strerror}.", "Check the server's TMPDIR."
        raise replies.unavailable("backup-failed", message, hint) from None
