"""Prepare one start of a job: build its launch from its context, and record what its child jobs inherit."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from configsvc.commands.run.contexts import ContextCache, Resolved
from configsvc.commands.run.omissions import Omissions
from configsvc.commands.shared.arguments import Arguments
from configsvc.formats.writing import WriteOptions
from configsvc.model.definitions import Assignment, Layer
from configsvc.model.passwords import passwords_in
from configsvc.model.problems import Problem, Refusal
from configsvc.model.runs import Delivery
from configsvc.model.values import Context, Value
from configsvc.resolve.parent_values import (
    NONE,
    Passed,
    is_customers_own,
    is_worth_passing,
    offered_values,
    passed_key,
    to_passed,
)
from configsvc.resolve.plan import Selection
from configsvc.runner import RESULTS_VARIABLE, RUN_VARIABLE
from configsvc.runner.delivery import Job, Launch, deliver
from configsvc.runner.tree import results_file
from configsvc.runner.tree.environ import changes, for_job
from configsvc.runner.tree.record import RunRecord, Tree
from configsvc.runner.tree.secrets import secret_texts
from configsvc.runner.tree.unrecorded import Unrecorded, unrecorded_texts
from configsvc.runner.tree.variables import inherited_by_child, stamp, visible

if TYPE_CHECKING:
    from configsvc.runner.mount import Mounts

MAX_PROBLEMS = 100
"""The most row problems that one refusal reports."""

_ROW_PROBLEM_CODES = ("rule-broken", "unknown-customer", "unwritable-value")


class Start(NamedTuple):
    selection: Selection
    given: Sequence[Assignment]
    """The values from its row and from `--set`."""
    file: str | None = None
    line: int | None = None

    def located(self, problems: Sequence[Problem]) -> list[Problem]:
        """Point the problems that a row's cells may have caused at that row."""
        return [
            p._replace(file=self.file, line=self.line, hint=" ".join(filter(None, (p.hint, _location_hint(p)))))
            if self.line and p.code in _ROW_PROBLEM_CODES and p.file != self.file
            else p
            for p in problems
        ]


class PreparedStart(NamedTuple):
    launch: Launch
    node: RunRecord
    resolved: Resolved
    omissions: list[Omissions]
    """What its record leaves out of its own context, and of those of the jobs that its engine also runs."""
    overridden: list[str]
    warnings: tuple[Problem, ...]
    secret_cells: list[str]
    """The secrets in its row."""
    passwords: list[str]
    """The passwords inside values that are not secret, such as a URL's. They are masked in the job's output too."""


class Starter:
    def __init__(
        self,
        arguments: Arguments,
        contexts: ContextCache,
        command: Sequence[str],
        delivery: Delivery,
        logins: Callable[[], dict[str, str]],
    ) -> None:
        """`logins` returns the credentials to record. It is called once there is a plan."""
        self._logins = logins
        self._arguments = arguments
        self._contexts = contexts
        self._command = tuple(command)
        self._kind = delivery.kind
        self._options = WriteOptions(delivery.prefix, delivery.upper)
        self._mounts = _mounts(delivery, command)
        self._parent = arguments.parent
        self._environ = for_job(arguments.environ)
        self._loads = {str(path) for path in arguments.loads}

    def share_root(self, tree: Tree, folder: Path) -> None:
        """Give rows that have no parent run a common root, so that they form one job tree."""
        if self._parent is None:
            folder.mkdir(0o700)
            self._parent = RunRecord.without_job(folder, tree)
            self._parent.save()

    def prepare(self, start: Start, tree: Tree, folder: Path, *, leases: bool) -> PreparedStart:
        """Prepare a start, or raise Refusal.

        It creates `folder` and writes only there. Without `leases` it is a dry run.
        """
        now, inherit = stamp(), self._arguments.inherited
        available = inherited_by_child(self._parent) if self._parent else []
        like = None
        if replay := self._contexts.replay:
            like = replay.original_of(start.selection, start.line, start.given)
            self._loads |= replay.loaded_by_hand(self._contexts.plan(start.selection))
        resolved = self._contexts.resolve(
            start.selection, offered_values(available, inherit), inherit, start.given, leases=leases, like=like
        )
        node = self._node(resolved, available, now, tree, folder)
        node = node._replace(like=like.id) if like else node
        if resolved.state is not None:
            from configsvc.commands.shared.stored_state import state_to_json

            node = node._replace(state=state_to_json(resolved.state))
        inherited = self._inherited_unrecorded()
        omissions = [Omissions(resolved.plan, resolved.values, inherited)]
        unrecorded = {**omissions[0].texts(), **inherited.texts}
        deviations: list[Problem] = []

        def context_of(job: str) -> Context:
            selection = Selection(tree.environment, job, None, start.selection.customer)
            passed = offered_values(
                [*node.passed, *(item for item in offered_values(available, inherit) if item.is_variable)], tree.inherit
            )
            found = self._contexts.resolve(selection, passed, tree.inherit, (), leases=leases, like=like)
            node.secrets.extend(secret_texts(to_passed(value, 0, job) for value in found.values.values()))
            omissions.append(Omissions(found.plan, found.values, Unrecorded(unrecorded)))
            unrecorded.update(omissions[-1].texts())
            deviations.extend(replay.deviations(found.plan) if replay else ())
            return found.context

        plan, private = resolved.plan, folder / "job"
        folder.mkdir(0o700)
        private.mkdir(0o700)
        allowed = frozenset(plan.os_variables)
        results = {RESULTS_VARIABLE: str(results_file.path_in(folder))}
        job = Job(self._command, resolved.context, self._environ | results, private, context_of, allowed)
        if self._mounts:
            options = self._options._replace(context_names=plan.selection.names)
            launch = self._mounts.deliver(self._kind, job, options, folder / "mount")
        elif self._command:
            launch = deliver(self._kind, job, self._options)
        else:  # The job is a function that is handed its context. It needs only the run's own OS variables.
            launch = Launch((), {})
        delivered = changes(self._environ, launch.environ) if self._command else {}
        own = {RUN_VARIABLE: str(folder), "CTX_RUN_ID": node.id, "CTX_ENV": tree.environment, **results}
        overridden = [key for key, value in resolved.values.items() if _layer(value) >= Layer.LOAD]
        cells = [
            v for v in resolved.values.values() if _layer(v) == Layer.SET and v.definition and v.definition.origin.line
        ]
        return PreparedStart(
            launch._replace(environ={**launch.environ, **own}, folder=str(folder)),
            node._replace(delivered=delivered, secrets=list(dict.fromkeys(node.secrets)), unrecorded=unrecorded),
            resolved,
            omissions,
            sorted(overridden),
            (*resolved.context.warnings, *deviations, *launch.warnings),
            secret_texts(to_passed(value, 0, None) for value in cells),
            passwords_in([value.reveal() for value in resolved.context.values.values() if not value.secret]),
        )

    def refused_context(self, selection: Selection) -> Omissions | None:
        """Return what is known of the context of a start that was refused, or None if it was never evaluated."""
        evaluated = self._contexts.first_evaluated
        if evaluated is None or evaluated[0].selection != selection:
            return None
        try:
            return Omissions(*evaluated, self._inherited_unrecorded())
        except Refusal:  # The parent run has ended.
            return None

    def _inherited_unrecorded(self) -> Unrecorded:
        return Unrecorded(unrecorded_texts(self._parent, visible(self._parent)) if self._parent else {})

    def _node(self, resolved: Resolved, available: list[Passed], now: int, tree: Tree, folder: Path) -> RunRecord:
        parent, (_, job, instance, customer, _) = self._parent, resolved.plan.selection
        carried = offered_values(available, self._arguments.inherited)
        stamps = {item.key: item.stamp for item in carried}
        own = {key: to_passed(value, self._given_at(value, stamps, now), job) for key, value in resolved.values.items()}
        passing = [item for key, item in own.items() if is_worth_passing(resolved.values[key], item.stamp)]
        parent_secrets = [*parent.secrets, *secret_texts(visible(parent))] if parent else []
        return RunRecord(
            folder,
            id=os.urandom(8).hex(),
            tree=tree,
            ancestors=[str(path) for path in parent.lineage] if parent else [],
            reach=1 + parent.reach if parent and self._arguments.inherited != NONE else 0,
            job=job,
            instance=instance,
            customer=customer,
            values={name: own[value.variable.key] for name, value in resolved.context.values.items()},
            declared={passed_key(value.variable): value.variable for value in resolved.values.values()},
            customers_own=[passed_key(e.variable) for e in resolved.plan.entries.values() if is_customers_own(e)],
            passed=[*(item for item in carried if not item.is_variable), *passing],
            returns=list(resolved.plan.returns),
            secrets=[*parent_secrets, *secret_texts([*available, *own.values()])],
            logins=self._logins(),
            delivered={},
            stages=resolved.plan.stages,
            scoped_stages=resolved.plan.scoped_stages,
        )

    def _given_at(self, value: Value, passed: Mapping[str, int], now: int) -> int:
        """Return when a value was given for this run, or 0 if it comes from the configuration.

        An implicit load counts as configuration, so that a child with `load: false` does not inherit it.
        """
        if _layer(value) == Layer.PARENT:
            return passed.get(passed_key(value.variable), now)
        is_loaded = value.definition is not None and value.definition.origin.file in self._loads
        return now if _layer(value) == Layer.SET or is_loaded else 0


def _mounts(delivery: Delivery, command: Sequence[str]) -> "Mounts | None":
    if not (delivery.mounts or delivery.mount_dir_var or delivery.kind == "mount"):
        return None
    from configsvc.runner.mount import Mounts

    return Mounts(delivery.mounts, delivery.mount_dir_var, command)


def _location_hint(problem: Problem) -> str:
    return f"See {problem.file}:{problem.line}." if problem.file and problem.line else ""


def _layer(value: Value) -> Layer:
    return value.definition.origin.layer if value.definition else Layer.DEFAULT
