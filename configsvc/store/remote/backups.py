"""Download a project's backup from a server, a piece at a time. The caller verifies the content."""

import json
from collections.abc import Callable
from typing import BinaryIO

from configsvc.model.limits import MIB
from configsvc.store.remote.connection import Connection, Stream, unreadable
from configsvc.store.wire import BACKUP_STREAM


def download_backup(connection: Connection, progress: Callable[[int, int], None], file: BinaryIO) -> None:
    """Write the backup to a file. `progress` gets the rows that the server has copied, and their total."""
    with connection.stream("backup", {"Accept": BACKUP_STREAM}) as stream:
        size = _await_file(stream, progress) if stream.media_type == BACKUP_STREAM else None
        received = 0
        while piece := stream.read(MIB):
            received += file.write(piece)
        if size is not None and received != size:
            raise stream.cut_short()


def _await_file(stream: Stream, progress: Callable[[int, int], None]) -> int:
    """Read the reports that come before the file, and return its size."""
    while (line := stream.read_line(MIB)).endswith(b"\n"):
        try:
            report = json.loads(line)
        except (ValueError, RecursionError):
            raise unreadable() from None
        match report:
            case {"size": int(size)}:
                return size
            case {"status": int(status)}:
                raise stream.error(status, line)
            case {"copied": int(copied), "total": int(total)} if 0 < copied <= total:
                progress(copied, total)
    raise stream.cut_short()
