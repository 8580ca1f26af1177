"""Run a job with its context, once or for each row. Nothing starts until every start is known to be valid."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import NamedTuple

from configsvc.formats.writing import WriteOptions
from configsvc.model.access import RunRecord
from configsvc.model.data import Data, as_json
from configsvc.model.definitions import Assignment, Layer, Origin, Reading
from configsvc.model.problems import BadValue, Problem, Refusal, Status, errors, refuse_errors, unique
from configsvc.resolve.overrides import Names
from configsvc.resolve.plan import Selection
from configsvc.runner import tree_environ, tree_returns
from configsvc.runner.deliveries import identify
from configsvc.runner.private import private_folder, remove_folder
from configsvc.runner.process import Supervisor
from configsvc.runner.tree import Tree
from configsvc.runner.tree_files import PinnedFiles
from configsvc.sdk.arguments import Arguments, misuse
from configsvc.sdk.planners import Planner
from configsvc.sdk.running_audit import RunAudit
from configsvc.sdk.running_contexts import Contexts
from configsvc.sdk.running_starts import Ready, Start, Starter
from configsvc.sdk.stores import Stores

REFUSED = 125
"""The exit status of a failure that is not the job's."""
MOST_PARALLEL = 256

_CUSTOMER = "customer"
_MOST_PROBLEMS = 100


class Wish(NamedTuple):
    command: Sequence[str]
    kind: str = "env"
    names: WriteOptions = WriteOptions()
    mask: bool = True
    each: Path | None = None
    parallel: int = 1
    keep_going: bool = False
    returns: Path | None = None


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

    @property
    def returned(self) -> list[dict[str, Data]]:
        return [row for one in self.finished for row in one.returned]


Report = Callable[[Sequence[Problem]], None]
Advance = Callable[[Finished, int], None]
"""Hears of each start that has ended, and of how many there are in all."""


def run(asked: Arguments, wish: Wish, report: Report, advance: Advance = lambda *_: None) -> Outcome:
    """Raises Refusal only if nothing has started. Signals are passed on only from the main thread."""
    _check(wish)
    asked = asked._replace(environ=tree_environ.anchored(asked.environ))
    with closing(asked.stores()) as stores:
        audit = RunAudit(asked, stores.is_named or (stores.workspace is not None and not stores.is_absent))
        try:
            with audit, ExitStack() as stack:
                return _Running(asked, wish, stores, audit, report).run(stack, advance)
        finally:
            report(audit.warnings)


def _check(wish: Wish) -> None:
    faults = {
        "No command is given.": not wish.command,
        f"Between 1 and {MOST_PARALLEL} rows can run in parallel.": not 1 <= wish.parallel <= MOST_PARALLEL,
        "--parallel and --keep-going need --each.": not wish.each and (wish.parallel > 1 or wish.keep_going),
        "--returns would replace the rows.": wish.each
        and wish.returns
        and wish.each.resolve() == wish.returns.resolve(),
    }
    if any(faults.values()):
        raise misuse(*(message for message, is_at_fault in faults.items() if is_at_fault))


class _Running:
    def __init__(self, asked: Arguments, wish: Wish, stores: Stores, audit: RunAudit, report: Report) -> None:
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

    def run(self, stack: ExitStack, advance: Advance) -> Outcome:
        supervisor = stack.enter_context(Supervisor())
        stack.enter_context(self._run.providers.keeping_leases(lambda problem: self._report([problem])))
        private = stack.enter_context(private_folder(self._asked.environ))
        try:
            starts = self._starts()
            tree = self._tree(private) if starts else None
            first = self._validated(starts, tree, private) if tree else None
            self._write_returns([])
        except Refusal:
            if plan := self._contexts.first:
                self._audit.add(self._record(plan.selection)._replace(status=REFUSED))
            raise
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
            self._each(one, len(starts))
        finished = [ended[number] for number in sorted(ended)]
        status = next((found.status for found in finished if found.status), 0)
        if not status and len(finished) < len(starts):
            status = 128 + int(supervisor.interrupted or 0)
        outcome = Outcome(status, finished, len(starts) - len(finished))
        try:
            self._write_returns(outcome.returned)
        except Refusal as refusal:
            self._report(refusal.problems)
            return outcome._replace(status=status or REFUSED)
        return outcome

    def _each(self, one: Callable[[int], None], count: int) -> None:
        if self._wish.parallel == 1:
            for number in range(count):
                one(number)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self._wish.parallel) as pool:
            list(pool.map(one, range(count)))

    def _one(self, supervisor: Supervisor, start: Start, tree: Tree, folder: Path, ready: Ready | None) -> Finished:
        record, began, returned = self._record(start.selection)._replace(line=start.line), time.monotonic(), []
        try:
            ready = ready or self._starter.prepare(start, tree, folder, leases=True)
            self._warn(ready.warnings)
            ready.node.save()
            record = record._replace(run=ready.node.id, overridden=ready.overridden)
            self._audit.add(record)
            secrets = ready.node.secrets if self._wish.mask else []
            status = supervisor.run(ready.launch, secrets, stdin=self._wish.each is None)
            returned = tree_returns.rows(ready.node) if ready.node.folder.exists() else []
        except Refusal as refusal:
            self._report(self._placed(refusal.problems, start))
            status = REFUSED
        finally:
            remove_folder(folder)
        self._audit.add(record._replace(status=status, milliseconds=int((time.monotonic() - began) * 1000)))
        return Finished(start.line, status, returned)

    def _validated(self, starts: list[Start], tree: Tree, private: Path) -> Ready | None:
        """A lone start is ready after this. Credentials are created only once every row has passed."""
        if self._wish.each is None:
            return self._starter.prepare(starts[0], tree, private / "0", leases=True)
        self._starter.share_root(tree, private / "root")
        for leases, tried in ((False, starts), (True, list({start.selection: start for start in starts}.values()))):
            problems: dict[Problem, None] = {}
            for start in tried:
                try:
                    self._warn(self._starter.prepare(start, tree, private / "trial", leases=leases).warnings)
                except Refusal as refusal:
                    problems |= dict.fromkeys(self._placed(refusal.problems, start))
                    if len(problems) >= _MOST_PROBLEMS or refusal.status in (Status.UNREACHABLE, Status.DENIED):
                        break
                finally:
                    remove_folder(private / "trial")
            refuse_errors(problems)
        return None

    def _placed(self, problems: Sequence[Problem], start: Start) -> list[Problem]:
        """A problem that may follow from a row's cells is placed at that row."""
        file, of_rows = str(self._wish.each), ("rule-broken", "unknown-customer", "unwritable-value")
        return [
            p._replace(file=file, line=start.line, hint=" ".join(filter(None, (p.hint, _place(p)))))
            if start.line and p.code in of_rows and p.file != file
            else p
            for p in problems
        ]

    def _starts(self) -> list[Start]:
        selection = self._asked.selection
        if self._wish.each is None:
            selection = self._identified(selection)
            self._contexts.plan(selection)
            return [Start(selection, self._run.sets)]
        from configsvc.sdk.running_rows import read_rows

        file, (header_line, names, rows) = str(self._wish.each), read_rows(self._wish.each, self._is_variable)
        column = next((n for n, name in enumerate(names) if name.casefold() == _CUSTOMER), None)
        customers = [selection.customer if column is None else cells[column].strip() for _, cells in rows]
        refuse_errors(self._bad_customers(file, [(line, c) for (line, _), c in zip(rows, customers, strict=True)]))
        selection = self._identified(selection._replace(customer=customers[0] if rows else selection.customer))
        try:
            known = Names(self._contexts.plan(selection))
        except Refusal as refusal:
            raise Refusal(*self._placed(refusal.problems, Start(selection, (), rows[0][0] if rows else None))) from None
        keys = _columns(known, names, column, [name for name, _ in self._asked.sets], file, header_line)
        return [
            Start(
                selection._replace(customer=customer),
                [*(Assignment(k, Reading(cells[n]), Origin(Layer.SET, file, line)) for n, k in keys), *self._run.sets],
                line,
            )
            for (line, cells), customer in zip(rows, customers, strict=True)
        ]

    def _is_variable(self, name: str) -> bool:
        try:
            return name.casefold() == _CUSTOMER or bool(self._names and self._names.find(name))
        except BadValue:
            return True

    @cached_property
    def _names(self) -> Names | None:
        try:
            return Names(self._contexts.plan(self._identified(self._asked.selection)))
        except Refusal as refusal:
            if self._asked.selection.customer or refusal.problems[0].code != "forbidden":
                raise
        return None  # A token for certain customers gets no plan until a row names one.

    def _bad_customers(self, file: str, customers: list[tuple[int, str | None]]) -> list[Problem]:
        named = self._asked.selection.customer
        message = f"The row is not for {named}, the customer of this run." if named else "The row names no customer."
        wrong = [line for line, customer in customers if customer == "" or (named and customer != named)]
        return [Problem("bad-customer", message, "Correct the row.", file, line) for line in wrong[:_MOST_PROBLEMS]]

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
        if isinstance(workspace, PinnedFiles):
            workspace.save(private / "files.json")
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
        )

    def _record(self, selection: Selection) -> RunRecord:
        plan, parent = self._contexts.first, self._asked.parent
        assert plan is not None
        return RunRecord(
            plan.selection.environment, *selection[1:], plan.revision, parent=parent.id if parent else None
        )

    def _warn(self, warnings: Sequence[Problem]) -> None:
        if new := [problem for problem in unique(warnings) if problem._replace(context=None) not in self._reported]:
            self._reported.update(problem._replace(context=None) for problem in new)
            self._report(new)

    def _write_returns(self, rows: list[dict[str, Data]]) -> None:
        """It is emptied before the start, so that an earlier run's results never pass for this one's."""
        if file := self._wish.returns:
            from configsvc.workspace.atomic import refuse_document, write_private

            refuse_document(file, self._stores.workspace)
            write_private(file, "".join(f"{as_json(row)}\n" for row in rows).encode())


def _place(problem: Problem) -> str:
    return f"See {problem.file}:{problem.line}." if problem.file and problem.line else ""


def _columns(
    known: Names, names: list[str], customer: int | None, sets: list[str], file: str, line: int
) -> list[tuple[int, str]]:
    """Each column that gives a variable, with that variable's key."""
    problems = []
    columns: dict[str, int] = {}
    for column, name in enumerate(names):
        try:
            key = known.find(name) if column == customer else known.bind(name)
            if key and (key in columns or key in map(known.find, sets)):
                raise BadValue("duplicate-key", f"{key} is given by two columns, or by --set too.", "Keep one.")
        except BadValue as failure:
            problems.append(failure.problem._replace(file=file, line=line))
        else:
            columns |= {key: column} if key else {}
    refuse_errors(problems)
    return [(column, key) for key, column in columns.items()]
