"""The route that downloads one project's backup. It leaves no copy on the server."""

from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Response

from configsvc.server.http.dependencies import CallerFor, DatabaseFor
from configsvc.store.local.backups import back_up_project

router = APIRouter(tags=["access"])

_SQLITE = "application/vnd.sqlite3"


@router.get("/backup", response_class=Response, responses={200: {"content": {_SQLITE: {}}}})
def backup(project: str, caller: CallerFor, database: DatabaseFor) -> Response:
    """Download a backup of this project only, as a file for `ctx restore`."""
    with TemporaryDirectory(prefix="ctx-backup-") as folder:
        file = Path(folder, "backup")
        back_up_project(database, project, caller, file, datetime.now(UTC))
        return Response(file.read_bytes(), media_type=_SQLITE)
