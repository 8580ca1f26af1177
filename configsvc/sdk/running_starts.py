"""One start of a job: from its context to a launch, and to what its children will be told."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.writing import WriteOptions
from configsvc.model.definitions import Assignment, Layer
from configsvc.model.problems import Problem
from configsvc.model.values import Context, Value
from configsvc.resolve.passing import Passed, is_worth_passing, offered, passed_of
from configsvc.resolve.plan import Selection
from configsvc.runner import tree_environ
from configsvc.runner.deliveries import deliver
from configsvc.runner.launch import Job, Launch
from configsvc.runner.tree import RUN_VARIABLE, Node, Tree
from configsvc.runner.tree_variables import handed_down, secret_texts, stamp
from configsvc.sdk.arguments import Arguments
from configsvc.sdk.running_contexts import Contexts, Resolved


class Start(NamedTuple):
    selection: Selection
    given: Sequence[Assignment]
    """Its row, and each `--set`."""
    line: int | None = None


class Ready(NamedTuple):
    launch: Launch
    node: Node
    overridden: list[str]
    warnings: tuple[Problem, ...]


class Starter:
    def __init__(
        self, asked: Arguments, contexts: Contexts, command: Sequence[str], kind: str, options: WriteOptions
    ) -> None:
        self._asked = asked
        self._contexts = contexts
        self._command = tuple(command)
        self._kind = kind
        self._options = options
        self._above = asked.parent
        self._environ = tree_environ.for_job(asked.environ)
        self._loads = {str(path) for path in asked.loads}

    def share_root(self, tree: Tree, folder: Path) -> None:
        """Rows that have no parent get one, so that they are one tree."""
        if self._above is None:
            folder.mkdir(0o700)
            self._above = Node(folder, "", tree, [], None, None, None, {}, [], [], [], [], {}, {})
            self._above.save()

    def prepare(self, start: Start, tree: Tree, folder: Path, *, leases: bool) -> Ready:
        """Raises Refusal. Writes only in `folder`, which it makes. Without `leases` it is only a trial."""
        now, inherit = stamp(), self._asked.inherited
        available = handed_down(self._above) if self._above else []
        resolved = self._contexts.resolve(
            start.selection, offered(available, inherit), inherit, start.given, leases=leases
        )
        node = self._node(resolved, available, now, tree, folder)

        def context_of(job: str) -> Context:
            selection = Selection(tree.environment, job, None, start.selection.customer)
            passed = offered([*node.passed, *(item for item in available if item.is_variable)], tree.inherit)
            found = self._contexts.resolve(selection, passed, tree.inherit, (), leases=leases)
            node.secrets.extend(secret_texts(passed_of(value, 0, job) for value in found.values.values()))
            return found.context

        plan, private = resolved.plan, folder / "job"
        folder.mkdir(0o700)
        private.mkdir(0o700)
        allowed = frozenset(plan.os_variables)
        job = Job(self._command, resolved.context, self._environ, private, context_of, allowed, bool(plan.loads))
        launch = deliver(self._kind, job, self._options)
        delivered = tree_environ.changes(self._environ, launch.environ)
        own = {RUN_VARIABLE: str(folder), "CTX_ENV": tree.environment}
        overridden = [key for key, value in resolved.values.items() if _layer(value) >= Layer.LOAD]
        return Ready(
            launch._replace(environ={**launch.environ, **own}),
            node._replace(delivered=delivered, secrets=list(dict.fromkeys(node.secrets))),
            sorted(overridden),
            (*resolved.context.warnings, *launch.warnings),
        )

    def _node(self, resolved: Resolved, available: list[Passed], now: int, tree: Tree, folder: Path) -> Node:
        parent, (_, job, instance, customer, _) = self._above, resolved.plan.selection
        carried = offered(available, self._asked.inherited)
        stamps = {item.key: item.stamp for item in carried}
        own = {key: passed_of(value, self._given_at(value, stamps, now), job) for key, value in resolved.values.items()}
        passing = [item for key, item in own.items() if is_worth_passing(resolved.values[key], item.stamp)]
        return Node(
            folder,
            os.urandom(8).hex(),
            tree,
            [str(path) for path in parent.lineage] if parent else [],
            job,
            instance,
            customer,
            values={name: own[value.variable.key] for name, value in resolved.context.values.items()},
            locked=[key for key, value in resolved.values.items() if value.variable.locked],
            passed=[*(item for item in carried if not item.is_variable), *passing],
            returns=list(resolved.plan.returns),
            secrets=[*(parent.secrets if parent else ()), *secret_texts([*available, *own.values()])],
            logins=tree_environ.logins(self._asked.environ),
            delivered={},
        )

    def _given_at(self, value: Value, passed: Mapping[str, int], now: int) -> int:
        """An implicit load is the files' word: a child with `load: false` must not get it from its parent."""
        if _layer(value) == Layer.PARENT:
            return passed.get(value.variable.key, now)
        is_loaded = value.definition is not None and value.definition.origin.file in self._loads
        return now if _layer(value) == Layer.SET or is_loaded else 0


def _layer(value: Value) -> Layer:
    return value.definition.origin.layer if value.definition else Layer.DEFAULT
