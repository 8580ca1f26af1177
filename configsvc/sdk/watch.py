"""`configsvc.watch`: a context now, and again whenever its values change.

A watch is one long run: `run.now` is its start, and leased credentials are created once and renewed. It waits out an
outage. Any other refusal ends it, since old values must not pass for current ones.
"""

import math
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from datetime import UTC, datetime
from typing import Unpack

from configsvc.commands import export
from configsvc.commands.shared.arguments import Arguments, misuse
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Server
from configsvc.commands.shared.python_options import Options, read_arguments
from configsvc.commands.shared.stores import Stores
from configsvc.model import values
from configsvc.model.data import as_json
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Refusal, Status
from configsvc.model.text import team_code_page
from configsvc.resolve.plan import Plan, unread_references
from configsvc.sdk.fetch import Context, log, log_warnings
from configsvc.store.remote.plans import RemotePlanner

_LONGEST_WAIT = 30
"""In seconds: less than proxies let a request stay silent."""
_SHORTEST_ROUND = 0.25
"""In seconds. A server that is stopping answers a wait at once."""
_SETTLING = 0.1
"""In seconds. An editor empties a file before it writes it."""


def watch(
    environment: str | None = None, *, interval: float = 5.0, **options: Unpack[Options]
) -> Generator[Context, None, None]:
    """A server tells of a push at once. All else is looked at every `interval` seconds."""
    asked = read_arguments(environment, options)
    if not (isinstance(interval, int | float) and 0 < interval <= 86400):
        raise misuse("The interval is in seconds, above 0 and up to 86400.")
    return _changes(asked, interval)


def _changes(asked: Arguments, interval: float) -> Generator[Context, None, None]:
    with closing(asked.stores()) as stores:
        watched = _Watched(asked, stores, interval)
        with watched.providers.keeping_leases(lambda problem: log_warnings([problem])):
            context = watched.look()
            while True:
                log_warnings(context.warnings)
                yield Context(context)
                context = watched.changed_from(context)


class _Watched:
    def __init__(self, asked: Arguments, stores: Stores, interval: float) -> None:
        self._asked = asked
        self._stores = stores
        self._interval = interval
        now = asked.parent.tree.now if asked.parent else datetime.now(UTC)
        self._run = _LongRun(
            asked.providers(stores), now, asked.sets, asked.loads, asked.passed(), asked.inherited, asked.secret_test()
        )
        self.providers = self._run.providers
        self._planner = stores.live_planner(asked.at, asked.draft, asked.overridden)
        self._reads_files = stores.reads_files(asked.at, asked.draft)
        self._keeping = stores.keeping(self._planner, asked.at)
        self._last_wait = -math.inf

    def look(self) -> values.Context:
        asked = self._asked
        team_code_page.set(self._stores.encoding)  # The caller may go on in another thread.
        planner = self._stores.live_planner(draft=True) if self._reads_files else self._keeping
        return export.export(planner, asked.selection, self._run, export.Secrets.REVEAL, asked.qualify)

    def changed_from(self, known: values.Context) -> values.Context:
        is_out = False
        while True:
            found = self._next(is_out)
            while (self._reads_files or self._run.has_loads) and not _same(found, known):
                time.sleep(_SETTLING)
                found, earlier = self._attempt(wait=0), found
                if _same(found, earlier):
                    break
            if isinstance(found, Refusal):
                if found.status is not Status.UNREACHABLE:
                    raise found
                if not is_out:
                    log.warning("Changes to %s cannot be seen for now: %s", known.environment, found)
            elif not _same(found, known):
                return found
            elif is_out:
                log.warning("Changes to %s can be seen again.", known.environment)
            is_out = isinstance(found, Refusal)

    def _next(self, is_out: bool) -> values.Context | Refusal:
        if is_out or not isinstance(self._planner, RemotePlanner) or (self._interval < 1 and self._run.reads_outside):
            time.sleep(self._interval)
            return self._attempt(wait=0)
        time.sleep(max(self._last_wait + _SHORTEST_ROUND - time.monotonic(), 0))
        self._last_wait = time.monotonic()
        return self._attempt(min(int(self._interval), _LONGEST_WAIT) if self._run.reads_outside else _LONGEST_WAIT)

    def _attempt(self, wait: int) -> values.Context | Refusal:
        if isinstance(self._planner, RemotePlanner):
            self._planner.wait = wait
        try:
            return self.look()
        except Refusal as refusal:
            return refusal


class _LongRun(Run):
    """Keeps leased credentials while its plans need them, and the server may still read those that it gave."""

    _leased: tuple[tuple[Reference, Reading], ...] = ()
    _served: frozenset[Reference] = frozenset()
    has_loads = False
    reads_outside = False
    """Its last plan had inputs of whose change no server tells."""

    def override(self, plan: Plan) -> Plan:
        self.has_loads = self.loads_files or bool(plan.loads)
        return super().override(plan)

    def fill(self, plan: Plan, keys: Iterable[str], *, leases: bool, server: Server | None = None) -> Plan:
        keys = list(keys)
        wanted = unread_references(plan, keys)
        served = frozenset(filter(server.serves, wanted) if server else ())
        held = {r: item for r, item in self._leased if r in served or r not in self._served}
        # A user name and its password belong to one lease, so a key that is new to a path renews the whole path.
        renewed = {_path(reference) for reference in wanted if reference not in held}
        kept = {reference: held[reference] for reference in wanted if _path(reference) not in renewed}
        plan = super().fill(plan._replace(readings=kept), keys, leases=leases, server=server)
        self._leased = tuple(
            (r, item) for r, item in plan.readings.items() if isinstance(item, Reading) and item.leased
        )
        self._served = (self._served & kept.keys()) | (served - kept.keys())
        self.reads_outside = self.has_loads or len(plan.readings) > len(self._leased)
        return plan


def _path(reference: Reference) -> tuple[str, str]:
    path = reference.rules.path
    return reference.kind, path(reference.target) if path else reference.target


def _same(one: values.Context | Refusal, other: values.Context | Refusal) -> bool:
    if isinstance(one, Refusal) or isinstance(other, Refusal):
        return isinstance(one, Refusal) and isinstance(other, Refusal) and one.status == other.status
    return _spelled(one) == _spelled(other)


def _spelled(context: values.Context) -> list[tuple[str, bool, type, str]]:
    """To `==`, True is 1 and 1.5 is 1.50."""
    return [(name, v.secret, type(v.reveal()), as_json(v.reveal())) for name, v in context.values.items()]
