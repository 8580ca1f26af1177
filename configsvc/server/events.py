"""What the audit says of a request. It holds names, and never a value."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from configsvc.model.problems import BadValue
from configsvc.resolve.overrides import Names
from configsvc.resolve.plan import Plan, Selection

_NAME = re.compile(r"(?!.*ctx_[\w-]{43})\w[\w. -]{0,99}")
_NAMES_BEFORE = {
    "nothing-published": 0,
    "unknown-revision": 0,
    "unknown-environment": 0,
    "unknown-job": 1,
    "unknown-instance": 2,
    "unknown-customer": 3,
}
"""How many of a selection's names come before the first that such a refusal leaves in doubt."""


class Event(NamedTuple):
    action: str
    environment: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    detail: str = "{}"
    """As JSON, so that equal events count together."""


def fetched(selection: Selection, **detail: object) -> Event:
    given = {key: value for key, value in (detail | {"groups": selection.groups}).items() if value}
    return Event("fetch", *selection[:4], json.dumps(given, sort_keys=True))


@lru_cache(maxsize=1024)
def unchanged(event: Event) -> Event:
    return event._replace(detail=json.dumps(json.loads(event.detail) | {"unchanged": True}, sort_keys=True))


def leased(selection: Selection, path: str) -> Event:
    return fetched(selection, vault=[path])._replace(action="lease")


def denied(selection: Selection | None, route: str, code: str) -> Event:
    return _refused("denied", selection[:4] if selection else (), route, code)


def failed(selection: Selection, route: str, codes: Collection[str]) -> Event:
    valid = min(_NAMES_BEFORE.get(code, 4) for code in codes)
    return _refused("failed", selection[:4][:valid], route, next(iter(codes)))


def known_keys(plan: Plan, overridden: Collection[str]) -> list[str]:
    """The variables that these names mean. Any other text stays out of the audit, since it may be a stray secret."""
    if not overridden:
        return []
    names, keys = Names(plan), set()
    for name in overridden:
        with suppress(BadValue):
            keys.add(names.find(name))
    return sorted(filter(None, keys))


def _refused(action: str, names: Iterable[str | None], route: str, code: str) -> Event:
    """What was asked for is the caller's own text, so only what could be a name is kept."""
    kept = (name if name and _NAME.fullmatch(name) else None for name in names)
    return Event(action, *kept)._replace(detail=json.dumps({"code": code, "route": route}))  # type: ignore[arg-type]
