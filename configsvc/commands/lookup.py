"""Look up the values of one plan by name, for a program that asks for them one at a time.

A reference is read when a value first needs it, and only once, so the answers agree with each other.
"""

from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing

from configsvc.commands.export import server_of
from configsvc.commands.get import plan_for_keys
from configsvc.commands.shared.arguments import Arguments
from configsvc.model.definitions import Reference, references
from configsvc.model.problems import refuse_errors, unique
from configsvc.model.values import Context
from configsvc.providers.leases import Warn
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import unread_references


class Lookup:
    """Renews the credentials that it has leased until it is closed. It is not thread-safe."""

    def __init__(self, arguments: Arguments, warn: Warn) -> None:
        """Fetch the plan, or raise Refusal."""
        with ExitStack() as stack:
            stores = stack.enter_context(closing(arguments.stores()))
            self._planner, self._run = arguments.planner(stores), arguments.run(stores)
            self.plan = self._run.override(self._planner.plan(arguments.selection))
            stack.enter_context(self._run.providers.renewing_leases(warn))
            self._open = stack.pop_all()
        self._keys = {entry.variable.qualified_name: key for key, entry in self.plan.entries.items()}

    def close(self) -> None:
        self._open.close()

    def key_of(self, name: str) -> str | None:
        """Return the key of the variable `GROUP.NAME`, or None if the plan has no such variable."""
        return name if name in self.plan.entries else self._keys.get(name)

    def values(self, keys: Collection[str]) -> Context:
        """Return these values and their known inputs, by key. Raise Refusal if one is unreadable or breaks a rule."""
        keys = [*keys, *self._of_same_leases(keys)]
        plan = self._planner.checked(plan_for_keys(self.plan, keys))
        plan = self._run.fill(plan, keys, leases=True, server=server_of(self._planner))
        evaluation = evaluate(plan, Stage.RUN, self._run.now)
        refuse_errors(evaluation.problems)
        self.plan = self.plan._replace(readings=plan.readings)
        known = {key: value for key, value in evaluation.values.items() if value.known}
        return Context(plan.selection.environment, known, tuple(unique(evaluation.problems)), plan.revision)

    def _of_same_leases(self, keys: Iterable[str]) -> list[str]:
        """Return the keys that need the same new credentials. Read later, a password would be another user's."""
        wanted = _leased_paths(unread_references(self.plan, keys))
        return [key for key, entry in self.plan.entries.items() if wanted & _leased_paths(references(entry.source))]


def _leased_paths(found: Iterable[Reference]) -> set[tuple[str, str]]:
    return {(reference.kind, reference.target.partition("#")[0]) for reference in found if reference.rules.leases}
