"""Read the record in a server's reply."""

import json
from decimal import Decimal
from typing import Any, TypeVar

from configsvc.store import wire
from configsvc.store.remote.connection import Reply, unreadable

_Record = TypeVar("_Record", bound=tuple[Any, ...])


def read_record(kind: type[_Record], reply: Reply) -> _Record:
    """Return the record in a reply, keeping each decimal's digits. Any other content raises a Refusal."""
    try:
        return wire.from_json(kind, json.loads(reply.content, parse_float=Decimal))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise unreadable() from None
