"""Run a job with its context, once or for each row. Nothing starts until every start is known to be valid."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from configsvc.commands.run.audit import RunAudit
from configsvc.commands.run.start import MOST_PROBLEMS, Contexts, PreparedStart, Start, Starter
from configsvc.commands.shared.arguments import Arguments, misuse
from configsvc.commands.shared.planners import Planner
from configsvc.commands.shared.stores import Stores, is_own
from configsvc.formats.writing import WriteOptions
from configsvc.model.access import RunRecord
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, Status, errors, refuse_errors, unique
from configsvc.resolve.plan import Selection
from configsvc.runner.delivery import identify
from configsvc.runner.private_folder import private_folder, remove_folder
from configsvc.runner.process.start_checks import BadCommand, open_standard_streams
from configsvc.runner.process.supervisor import Supervisor
from configsvc.runner.tree import returns
from configsvc.runner.tree.environ import with_absolute_paths
from configsvc.runner.tree.pinned_files import PinnedFiles
from configsvc.runner.tree.record import Tree

MOST_PARALLEL = 256

_DESCRIPTORS_OF_A_ROW = 12
_DESCRIPTORS_OF_CTX = 32

MOST_SECRET_CELLS = 1000
"""Each row's output is searched for all of them."""

REFUSED = 125
"""The exit status of a failure that is not the job's."""

Report = Callable[[Sequence[Problem]], None]


def for_each(
    one: Callable[[int], None], count: int, parallel: int, report: Callable[[Sequence[Problem]], None]
) -> None:
    parallel = min(parallel, count)
    if parallel > (most := _most_at_once()):
        message = f"The limit on open files lets only {most} of the rows run at once."
        report([Problem("few-descriptors", message, "Raise it with `ulimit -n`.", warning=True)])
        parallel = most
    if parallel == 1:
        for number in range(count):
            one(number)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(parallel) as pool:
        list(pool.map(one, range(count)))


def _most_at_once() -> int:
    if sys.platform == "win32":
        return MOST_PARALLEL
    limit = os.sysconf("SC_OPEN_MAX")
    return MOST_PARALLEL if limit < 0 else max(1, (limit - _DESCRIPTORS_OF_CTX) // _DESCRIPTORS_OF_A_ROW)


def try_rows(
    starter: Starter,
    starts: list[Start],
    found: list[Problem],
    tree: Tree,
    private: Path,
    warn: Callable[[Sequence[Problem]], None],
    mask: bool,
) -> set[str]:
    """Gives the secrets among the rows' cells. Refuses with the problems of all rows, after those already `found`."""
    secret_cells: set[str] = set()
    for leases, tried in ((False, starts), (True, list({start.selection: start for start in starts}.values()))):
        problems = dict.fromkeys(found)
        for start in tried:
            try:
                ready = starter.prepare(start, tree, private / "trial", leases=leases)
                warn(ready.warnings)
                secret_cells.update(ready.secret_cells if mask else ())
            except Refusal as refusal:
                problems |= dict.fromkeys(start.placed(refusal.problems))
                if len(problems) >= MOST_PROBLEMS or refusal.status in (Status.UNREACHABLE, Status.DENIED):
                    break
            finally:
                remove_folder(private / "trial")
        refuse_errors(problems)
        if len(secret_cells) > MOST_SECRET_CELLS:
            message = f"The rows hold more than {MOST_SECRET_CELLS:,} secrets, which is too many to mask."
            raise Refusal(Problem("limit", message, "Split the file.", starts[0].file))
    return secret_cells


class RunOptions(NamedTuple):
    command: Sequence[str]
    kind: str = "env"
    names: WriteOptions = WriteOptions()
    mask: bool = True
    each: Path | None = None
    parallel: int = 1
    keep_going: bool = False
    returns: Path | None = None
    """A file that `returns_file.clear` has accepted."""
    ignore_columns: Sequence[str] = ()


class Finished(NamedTuple):
    line: int | None
    """Its row's, in the file of rows."""
    status: int
    returned: list[dict[str, Data]]


class Outcome(NamedTuple):
    status: int
    """0, or that of the first row that failed."""
    finished: list[Finished]
    """In the order of the rows."""
    not_started: int
    interrupted: int | None = None
    """The signal that asked this process to end, which the caller must act on."""

    @property
    def returned(self) -> list[dict[str, Data]]:
        return [row for one in self.finished for row in one.returned]


Advance = Callable[[Finished, int], None]
"""Hears of each start that has ended, and of how many there are in all."""


def run(asked: Arguments, wish: RunOptions, report: Report, advance: Advance = lambda *_: None) -> Outcome:
    """Raises Refusal only if nothing has started. Signals are passed on only from the main thread."""
    _check(wish)
    open_standard_streams()
    asked = asked._replace(environ=with_absolute_paths(asked.environ))
    with closing(asked.stores()) as stores:
        has_own = stores.workspace is not None and not stores.is_absent and is_own(stores.workspace.root)
        audit = RunAudit(asked, stores.is_named or has_own)
        try:
            with audit, ExitStack() as stack:
                return _Running(asked, wish, stores, audit, report).run(stack, advance)
        finally:
            report(audit.warnings)


def _check(wish: RunOptions) -> None:
    faults = {
        "No command is given.": not wish.command,
        f"Between 1 and {MOST_PARALLEL} rows can run in parallel.": not 1 <= wish.parallel <= MOST_PARALLEL,
        "--parallel and --keep-going need --each.": not wish.each and (wish.parallel > 1 or wish.keep_going),
        "--ignore-column needs --each.": not wish.each and bool(wish.ignore_columns),
    }
    if any(faults.values()):
        raise misuse(*(message for message, is_at_fault in faults.items() if is_at_fault))


class _Running:
    def __init__(self, asked: Arguments, wish: RunOptions, stores: Stores, audit: RunAudit, report: Report) -> None:
        self._asked = asked
        self._wish = wish
        self._stores = stores
        self._audit = audit
        self._report = report
        self._reported: set[Problem] = set()
        if asked.parent is None and stores.workspace and stores.reads_files(asked.at, asked.draft):
            stores.workspace = PinnedFiles.copy(stores.workspace)
        self._run = asked.run(stores)
        self._contexts = Contexts(self._planner, self._run, asked.qualify)
        self._starter = Starter(asked, self._contexts, wish.command, wish.kind, wish.names)
        self._stop = Event()
        self._secret_cells: set[str] = set()

    def run(self, stack: ExitStack, advance: Advance) -> Outcome:
        supervisor = stack.enter_context(Supervisor())
        stack.enter_context(self._run.providers.keeping_leases(lambda problem: self._report([problem])))
        private = stack.enter_context(private_folder(self._asked.environ))
        try:
            starts, found = self._starts()
            self._report_once([problem for problem in found if problem.warning])
            tree = self._tree(private) if starts else None
            first = self._validated(starts, errors(found), tree, private) if tree else None
        except Refusal as refusal:
            if plan := self._contexts.first:
                codes = sorted({problem.code for problem in errors(refusal.problems)})
                self._audit.add(self._record(plan.selection)._replace(status=REFUSED, problems=codes))
            raise
        if self._asked.parent is None and isinstance(self._stores.workspace, PinnedFiles):
            self._stores.workspace.save(private / "files.json")  # Only now has it read all that it needs.
        if tree is None:
            return Outcome(0, [], 0)
        ended: dict[int, Finished] = {}

        def one(number: int) -> None:
            if not (self._stop.is_set() or supervisor.interrupted):
                ended[number] = self._one(supervisor, starts[number], tree, private / str(number), first)
                if ended[number].status and not self._wish.keep_going:
                    self._stop.set()
                advance(ended[number], len(starts))

        with suppress(SystemExit):  # A signal between two rows: those that have run still have their results.
            for_each(one, len(starts), self._wish.parallel, self._report)
        finished = [ended[number] for number in sorted(ended)]
        status = next((found.status for found in finished if found.status), 0)
        if not status and len(finished) < len(starts):
            status = 128 + int(supervisor.interrupted or 0)
        outcome = Outcome(status, finished, len(starts) - len(finished), supervisor.interrupted)
        try:
            self._write_returns(outcome.returned)
        except Refusal as refusal:
            self._report(refusal.problems)
            return outcome._replace(status=status or REFUSED)
        return outcome

    def _one(
        self, supervisor: Supervisor, start: Start, tree: Tree, folder: Path, ready: PreparedStart | None
    ) -> Finished:
        record, began, returned = self._record(start.selection)._replace(line=start.line), time.monotonic(), []
        try:
            ready = ready or self._starter.prepare(start, tree, folder, leases=True)
            self._report_once(ready.warnings)
            ready.node.secrets.extend(self._secret_cells)
            ready.node.save()
            record = record._replace(run=ready.node.id, overridden=ready.overridden)
            self._audit.add(record)
            secrets = ready.node.secrets if self._wish.mask else []
            status = supervisor.run(ready.launch, secrets, stdin=self._wish.each is None)
            returned = returns.rows(ready.node) if ready.node.folder.exists() else []
        except Refusal as refusal:
            if isinstance(refusal, BadCommand):
                self._stop.set()
                self._report_once(refusal.problems)
            else:
                self._report(start.placed(refusal.problems))
            status, record = REFUSED, record._replace(problems=sorted({p.code for p in errors(refusal.problems)}))
        finally:
            remove_folder(folder)
        self._audit.add(record._replace(status=status, milliseconds=int((time.monotonic() - began) * 1000)))
        return Finished(start.line, status, returned)

    def _validated(self, starts: list[Start], found: list[Problem], tree: Tree, private: Path) -> PreparedStart | None:
        """A lone start is ready after this."""
        if self._wish.each is None:
            return self._starter.prepare(starts[0], tree, private / "0", leases=True)
        self._starter.share_root(tree, private / "root")
        self._secret_cells = try_rows(self._starter, starts, found, tree, private, self._report_once, self._wish.mask)
        return None

    def _starts(self) -> tuple[list[Start], list[Problem]]:
        if self._wish.each is None:
            selection = self._identified(self._asked.selection)
            self._contexts.plan(selection)
            return [Start(selection, self._run.sets)], []
        from configsvc.commands.run.each import Binding

        return Binding(
            self._wish.each,
            self._asked.selection,
            self._run.sets,
            self._contexts,
            self._identified,
            self._wish.ignore_columns,
        ).starts()

    def _identified(self, selection: Selection) -> Selection:
        if selection.job or selection.groups:
            return selection
        for job in identify(self._wish.kind, self._wish.command, self._asked.environ):
            try:
                self._contexts.plan(selection._replace(job=job))
            except Refusal as refusal:
                if not any(problem.code in ("unknown-job", "forbidden") for problem in errors(refusal.problems)):
                    raise
            else:
                return selection._replace(job=job)
        return selection

    def _planner(self, revision: int | None) -> Planner:
        return (self._asked if revision is None else self._asked._replace(at=str(revision))).planner(self._stores)

    def _tree(self, private: Path) -> Tree:
        asked, plan, workspace = self._asked, self._contexts.first, self._stores.workspace
        if asked.parent:
            return asked.parent.tree
        assert plan is not None
        return Tree(
            plan.selection.environment,
            plan.revision,
            asked.at,
            self._run.now,
            str(workspace.root if workspace else asked.directory),
            workspace is not None,
            str(private / "files.json") if isinstance(workspace, PinnedFiles) else None,
            asked.inherited,
            asked.max_stale.total_seconds() if asked.max_stale else None,
            asked.timeout,
        )

    def _record(self, selection: Selection) -> RunRecord:
        plan, parent = self._contexts.first, self._asked.parent
        assert plan is not None
        return RunRecord(
            plan.selection.environment, *selection[1:], plan.revision, parent=parent.id if parent else None
        )

    def _report_once(self, problems: Sequence[Problem]) -> None:
        if new := [problem for problem in unique(problems) if problem._replace(context=None) not in self._reported]:
            self._reported.update(problem._replace(context=None) for problem in new)
            self._report(new)

    def _write_returns(self, rows: list[dict[str, Data]]) -> None:
        if file := self._wish.returns:
            from configsvc.commands.run import returns_file

            returns_file.write(file, rows)
