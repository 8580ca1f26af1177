"""`configsvc.watch`: yield a context now, and again whenever its values change.

A watch is one long run: `run.now` is its start time, and leased credentials are created once and then renewed. It waits
through an outage, unless a rollout whose values it has yielded ends meanwhile. That and any other refusal end it, so
that old values are never mistaken for current ones.
"""

import math
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from datetime import UTC, datetime
from typing import Unpack

from configsvc.commands import export
from configsvc.commands.shared.arguments import Arguments, usage_error
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Server
from configsvc.commands.shared.python_options import Options, read_arguments
from configsvc.commands.shared.stores import Stores
from configsvc.commands.shared.times import time_of
from configsvc.model import values
from configsvc.model.data import as_json
from configsvc.model.definitions import Reading, Reference
from configsvc.model.encoding import configured_code_page
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Plan, rollouts_in, unread_references
from configsvc.sdk.fetch import Context, log, log_warnings
from configsvc.store.remote.connection import with_jitter
from configsvc.store.remote.plans import RemotePlanner

_INTERVAL = 5.0
_MAX_WAIT = 30
"""In seconds. It is shorter than the idle timeout of common proxies."""
_MIN_POLL_INTERVAL = 0.25
"""In seconds. A server that is stopping answers a long poll immediately."""
_DEBOUNCE = 0.1
"""In seconds. An editor empties a file before it writes it."""


def watch(
    environment: str | None = None, *, interval: float | None = None, **options: Unpack[Options]
) -> Generator[Context, None, None]:
    """Yield the context and each change.

    A server reports a push, and a change to a secret that it reads. The rest is polled every 5 seconds. With
    `interval`, everything but a push is polled that often.
    """
    arguments = read_arguments(environment, options)
    if interval is not None and not (isinstance(interval, int | float) and 0 < interval <= 86400):
        raise usage_error("The interval must be above 0 and at most 86400 seconds.")
    return _changes(arguments, interval)


def _changes(arguments: Arguments, interval: float | None) -> Generator[Context, None, None]:
    with closing(arguments.stores()) as stores:
        watcher = _Watcher(arguments, stores, interval)
        with watcher.providers.renewing_leases(lambda problem: log_warnings([problem])):
            context = watcher.resolve()
            while True:
                log_warnings(context.warnings)
                yield Context(context)
                context = watcher.wait_for_change(context)


class _Watcher:
    def __init__(self, arguments: Arguments, stores: Stores, interval: float | None) -> None:
        self._arguments = arguments
        self._stores = stores
        self._interval = interval or _INTERVAL
        self._polls_everything = interval is not None
        now = arguments.parent.tree.now if arguments.parent else datetime.now(UTC)
        self._run = _LongRun(
            arguments.providers(stores),
            now,
            arguments.sets,
            arguments.loads,
            arguments.passed(),
            arguments.inherited,
            arguments.secret_detector(),
            lambda plan: stores.read_state(plan, arguments.parent),
        )
        self.providers = self._run.providers
        self._planner = stores.live_planner(
            arguments.at, arguments.draft, arguments.overridden, arguments.overrides_only_by_name, when=arguments.when
        )
        self._reads_files = stores.reads_files(arguments.at, arguments.draft)
        self._caching_planner = stores.caching_planner(self._planner, arguments.at, when=arguments.when)
        self._last_wait = -math.inf
        self._rollouts: list[str] = []
        self._expiry = math.inf
        """When the first of the last context's `_rollouts` ends, by this machine's clock."""

    def resolve(self) -> values.Context:
        arguments = self._arguments
        configured_code_page.set(self._stores.encoding)  # The caller may go on in another thread.
        planner = (
            self._stores.live_planner(draft=True, when=arguments.when) if self._reads_files else self._caching_planner
        )
        plan, received = planner.plan(arguments.selection), time.time()
        given = planner.checked(self._run.override(plan))
        context = export.resolve_context(
            planner, given, list(given.entries), self._run, export.Secrets.REVEAL, arguments.qualify
        )
        self._rollouts, self._expiry = rollouts_in(given), received + self._lifetime(given)
        return context

    def _lifetime(self, plan: Plan) -> float:
        """Return the seconds until a plan's values end. They never do in a job tree, or as of a time before that."""
        if not (plan.expires and plan.time and rollouts_in(plan)) or self._arguments.when:
            return math.inf
        is_earlier = time_of(self._arguments.at, plan.expires) < plan.expires
        return math.inf if is_earlier else (plan.expires - plan.time).total_seconds()

    def wait_for_change(self, known: values.Context) -> values.Context:
        in_outage = False
        while True:
            found = self._next(in_outage)
            while (self._reads_files or self._run.has_loads) and not _same(found, known):
                time.sleep(_DEBOUNCE)
                found, earlier = self._attempt(wait=0), found
                if _same(found, earlier):
                    break
            if isinstance(found, Refusal):
                if found.status is not Status.UNREACHABLE:
                    raise found
                if time.time() >= self._expiry:
                    message = (
                        f"The last context has values from the rollout {' or '.join(self._rollouts)}, which has ended."
                    )
                    hint = "Stop using it, and watch again once the outage is over."
                    raise Refusal(*found.problems, Problem("rollout-ended", message, hint, status=Status.UNREACHABLE))
                if not in_outage:
                    log.warning("Changes to %s cannot be seen for now: %s", known.environment, found)
            elif not _same(found, known):
                return found
            elif in_outage:
                log.warning("Changes to %s can be seen again.", known.environment)
            in_outage = isinstance(found, Refusal)

    def _next(self, in_outage: bool) -> values.Context | Refusal:
        server = self._planner if isinstance(self._planner, RemotePlanner) else None
        reported = server.prefetched if server and not self._polls_everything else ()
        needs_polling = self._run.has_loads or self._run.has_state or bool(self._run.static.difference(reported))
        if in_outage or not server or (self._interval < 1 and needs_polling):
            time.sleep(self._until_expiry(with_jitter(self._interval) if in_outage else self._interval))
            return self._attempt(wait=0)
        time.sleep(max(self._last_wait + with_jitter(_MIN_POLL_INTERVAL) - time.monotonic(), 0))
        self._last_wait = time.monotonic()
        wait = min(int(self._interval), _MAX_WAIT) if needs_polling else _MAX_WAIT
        return self._attempt(math.ceil(self._until_expiry(wait)))

    def _until_expiry(self, seconds: float) -> float:
        """Shorten a wait so that it ends with the last context's rollout."""
        return min(seconds, max(self._expiry - time.time(), _MIN_POLL_INTERVAL))

    def _attempt(self, wait: int) -> values.Context | Refusal:
        if isinstance(self._planner, RemotePlanner):
            self._planner.wait = wait
        try:
            return self.resolve()
        except Refusal as refusal:
            return refusal


class _LongRun(Run):
    """A Run that reuses leased credentials while its plans need them and the server is still allowed to read them."""

    _leased: tuple[tuple[Reference, Reading], ...] = ()
    _served: frozenset[Reference] = frozenset()
    has_loads = False
    has_state = False
    static: frozenset[Reference] = frozenset()
    """The references of the last plan that are not leased, and so may change at any time."""

    def override(self, plan: Plan) -> Plan:
        self.has_loads = self.loads_files or bool(plan.loads)
        return super().override(plan)

    def fill(self, plan: Plan, keys: Iterable[str], *, leases: bool, server: Server | None = None) -> Plan:
        keys, self.has_state = list(keys), plan.needs_state
        plan = self.add_state(plan)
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
        self.static = frozenset(plan.readings.keys() - dict(self._leased).keys())
        return plan


def _path(reference: Reference) -> tuple[str, str]:
    path = reference.rules.path
    return reference.kind, path(reference.target) if path else reference.target


def _same(one: values.Context | Refusal, other: values.Context | Refusal) -> bool:
    if isinstance(one, Refusal) or isinstance(other, Refusal):
        return isinstance(one, Refusal) and isinstance(other, Refusal) and one.status == other.status
    return _comparable(one) == _comparable(other)


def _comparable(context: values.Context) -> list[tuple[str, bool, type, str]]:
    """Return a form for exact comparison, since `==` treats True as 1 and 1.5 as 1.50."""
    return [(name, v.secret, type(v.reveal()), as_json(v.reveal())) for name, v in context.values.items()]
