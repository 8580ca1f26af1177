"""The server's log: one JSON object per line on stderr. It never has a URL, header, body or exception message."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("configsvc")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.name == _logger.name:
            line["event"] = record.msg
        else:
            # Another library may quote the data that it was handling, in its arguments or after the first line.
            line |= {"event": "library", "logger": record.name, "message": str(record.msg).partition("\n")[0]}
        if record.exc_info and record.exc_info[1]:
            frames = traceback.extract_tb(record.exc_info[1].__traceback__)
            line["exception"] = type(record.exc_info[1]).__name__
            line["frames"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
        return json.dumps(line)


CONFIGURATION = {
    "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "stream": "ext://sys.stderr"}},
    # psycopg warns when it cannot clean up a lost connection, and that loss is logged anyway.
    "loggers": {_logger.name: {"level": "INFO"}, "psycopg": {"level": "ERROR"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}


def log(event: str, level: int = logging.INFO, failure: BaseException | None = None, **fields: Any) -> None:
    _logger.log(level, event, exc_info=failure, extra={"fields": fields})
