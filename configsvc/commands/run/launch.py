"""Run a job with its context, once or for each row. Nothing starts until every row has been validated."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from threading import Event
from typing import NamedTuple

from configsvc.commands.run.contexts import ContextCache
from configsvc.commands.run.parallel import MAX_PARALLEL, run_in_parallel
from configsvc.commands.run.recorder import Recorder
from configsvc.commands.run.recording import Recording
from configsvc.commands.run.start import PreparedStart, Start, Starter
from configsvc.commands.shared.arguments import Arguments, usage_error
from configsvc.commands.shared.planners import Planner
from configsvc.commands.shared.stores import Stores, may_use_embedded
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, errors, unique
from configsvc.model.references import AGE_KEY_VARIABLES
from configsvc.model.runs import Delivery, RunDetails, RunReport
from configsvc.model.vault_logins import CACHE_FOLDER, is_wrapped, needs_cache
from configsvc.resolve.plan import Plan, Selection
from configsvc.runner.delivery import identify
from configsvc.runner.private_folder import private_folder, remove_folder
from configsvc.runner.process.start_checks import BadCommand, open_standard_streams
from configsvc.runner.process.supervisor import Supervisor
from configsvc.runner.tree import results_file, returns
from configsvc.runner.tree.environ import logins, with_absolute_paths
from configsvc.runner.tree.pinned_files import PinnedFiles
from configsvc.runner.tree.record import Tree

REFUSED = 125
"""The exit status when ctx fails and not the job."""

Report = Callable[[Sequence[Problem]], None]


class RunOptions(NamedTuple):
    command: Sequence[str]
    kind: str | None = None
    """None, here and in the next three, means as in the run that is repeated, or else the default."""
    prefix: str | None = None
    upper: bool | None = None
    qualify: bool | None = None
    mask: bool = True
    each: Path | None = None
    parallel: int = 1
    keep_going: bool = False
    returns: Path | None = None
    """A file that `returns_file.clear` has accepted."""
    ignore_columns: Sequence[str] = ()
    like: str | None = None
    """The ID of a recorded run to repeat, or the start of one."""
    mounts: Sequence[str] = ()
    """Each is NAME=FORMAT. Without any, a repeat has those of the run that it repeats."""
    mount_dir_var: str | None = None
    call: Callable[[PreparedStart], int] | None = None
    """Does the job's work in this process, in place of a command, and returns its exit status."""


class Finished(NamedTuple):
    line: int | None
    """The row's line in the `--each` file."""
    status: int
    returned: list[dict[str, Data]]
    run: str = ""
    """The run's ID."""


class Outcome(NamedTuple):
    status: int
    """0, or the exit status of the first row that failed."""
    finished: list[Finished]
    """In the order of the rows."""
    not_started: int
    interrupted: int | None = None
    """The signal that interrupted the run. The caller must act on it."""

    @property
    def returned(self) -> list[dict[str, Data]]:
        return [row for one in self.finished for row in one.returned]


Advance = Callable[[Finished, int], None]
"""Called with each finished row and the total number of rows."""


def run(arguments: Arguments, options: RunOptions, report: Report, advance: Advance = lambda *_: None) -> Outcome:
    """Run the job. Refusal is raised only if nothing has started. Signals are forwarded only in the main thread."""
    _check_options(options)
    open_standard_streams()
    arguments = arguments._replace(environ=with_absolute_paths(arguments.environ))
    with closing(arguments.stores()) as stores:
        if options.like is not None:
            from configsvc.commands.like.arguments import arguments_like

            arguments = arguments_like(options.like, arguments, stores)
        has_embedded = stores.workspace is not None and not stores.is_absent and may_use_embedded(stores.workspace.root)
        recorder = Recorder(arguments, stores, stores.is_named or has_embedded)
        try:
            with recorder, ExitStack() as stack:
                return _Launcher(arguments, options, stores, recorder, report).run(stack, advance)
        finally:
            report(recorder.warnings)


def _check_options(options: RunOptions) -> None:
    checks = {
        "No command is given.": not (options.command or options.call),
        f"Between 1 and {MAX_PARALLEL} rows can run in parallel.": not 1 <= options.parallel <= MAX_PARALLEL,
        "--parallel and --keep-going need --each.": not options.each and (options.parallel > 1 or options.keep_going),
        "--like repeats one run, so it does not take --each.": bool(options.like and options.each),
        "--ignore-column needs --each.": not options.each and bool(options.ignore_columns),
    }
    if any(checks.values()):
        raise usage_error(*(message for message, failed in checks.items() if failed))


def _delivery(arguments: Arguments, options: RunOptions) -> Delivery:
    defaults = arguments.like.details.delivery if arguments.like and arguments.like.details else Delivery()
    inherit = arguments.parent.tree.inherit if arguments.parent else arguments.inherit
    mounts = tuple(options.mounts) or None
    given = (options.kind, options.prefix, options.upper, options.qualify, inherit, mounts, options.mount_dir_var)
    return Delivery._make(default if one is None else one for one, default in zip(given, defaults, strict=True))


class _Launcher:
    def __init__(
        self, arguments: Arguments, options: RunOptions, stores: Stores, recorder: Recorder, report: Report
    ) -> None:
        self._environ = dict(arguments.environ)
        self._delivery = delivery = _delivery(arguments, options)
        self._arguments = arguments = arguments._replace(
            environ=self._environ, qualify=delivery.qualify, inherit=arguments.inherit or delivery.inherit
        )
        self._options = options
        self._stores = stores
        self._recorder = recorder
        self._report = report
        self._reported: set[Problem] = set()
        if arguments.parent is None and stores.workspace and stores.reads_files(arguments.at, arguments.draft):
            stores.workspace = PinnedFiles.copy(stores.workspace)
        self._run = arguments.run(stores)
        self._run.read_state = stores.read_state  # Even inside a run of the same job, a run gets the latest state.
        self._contexts = ContextCache(self._planner, self._run, arguments.qualify)
        self._starter = Starter(arguments, self._contexts, options.command, delivery, cache(self._logins))
        self._stop = Event()
        self._secret_cells: set[str] = set()

    def run(self, stack: ExitStack, advance: Advance) -> Outcome:
        # A job in this process keeps the process's own signal handlers.
        supervisor = Supervisor() if self._options.call else stack.enter_context(Supervisor())
        stack.enter_context(self._run.providers.renewing_leases(lambda problem: self._report([problem])))
        private = stack.enter_context(private_folder(self._arguments.environ))
        self._share_vault_login(private)
        try:
            starts, found = self._starts()
            self._report_once([problem for problem in found if problem.warning])
            tree = self._tree(private) if starts else None
            first = self._validated(starts, errors(found), tree, private) if tree else None
        except Refusal as refusal:
            if plan := self._contexts.first:
                context = self._starter.refused_context(plan.selection)
                self._recording(Start(plan.selection, ())).refuse(REFUSED, refusal.problems, context)
            raise
        if self._arguments.parent is None and isinstance(self._stores.workspace, PinnedFiles):
            self._stores.workspace.save(private / "files.json")  # All needed files have been read by now.
        if tree is None:
            return Outcome(0, [], 0)
        ended: dict[int, Finished] = {}

        def one(number: int) -> None:
            if not (self._stop.is_set() or supervisor.interrupted):
                ended[number] = self._run_one(supervisor, starts[number], tree, private / str(number), first)
                if ended[number].status and not self._options.keep_going:
                    self._stop.set()
                advance(ended[number], len(starts))

        with suppress(SystemExit):  # A signal between two rows: those that have run still have their results.
            run_in_parallel(one, len(starts), self._options.parallel, self._report)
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

    def _logins(self) -> dict[str, str]:
        """Return the credentials that a `ctx` inside the job gets."""
        if not any(map(self._environ.get, AGE_KEY_VARIABLES)):
            return logins(self._environ)
        from configsvc.commands.run.age_keys import with_needed_keys  # It loads pyrage.

        assert self._contexts.first is not None
        return logins(with_needed_keys(self._environ, self._stores, self._contexts.first, self._arguments.timeout))

    def _share_vault_login(self, private: Path) -> None:
        """Let the whole job tree use one Vault login, if it is of a kind that must not be repeated."""
        if needs_cache(self._environ):
            self._environ.setdefault(CACHE_FOLDER, str(private))
        if is_wrapped(self._environ):
            from configsvc.providers.vault.provider import VaultSecrets

            # The wrapping token may expire before a child needs it. Whoever reads from Vault reports a failure.
            workspace = self._stores.workspace
            folder = workspace.root if workspace else self._arguments.directory
            VaultSecrets(self._environ, folder).unwrap(self._arguments.timeout)

    def _run_one(
        self, supervisor: Supervisor, start: Start, tree: Tree, folder: Path, ready: PreparedStart | None
    ) -> Finished:
        recording = self._recording(start)
        returned: list[dict[str, Data]] = []
        problems: Sequence[Problem] = ()
        try:
            ready = ready or self._starter.prepare(start, tree, folder, leases=True)
            self._report_once(ready.warnings)
            ready.node.secrets.extend(self._secret_cells)
            ready.node.save()
            recording.start(ready)
            secrets = [*ready.node.secrets, *ready.passwords] if self._options.mask else []
            call = self._options.call
            status = call(ready) if call else supervisor.run(ready.launch, secrets, stdin=self._options.each is None)
            if folder.exists():
                problems = results_file.collect(ready.node, self._stores.encoding, has_failed=status != 0)
                self._report(start.located(problems))
                status = REFUSED if errors(problems) else status
                returned = returns.rows(ready.node)
            recording.collect(returned)
            if status == 0 and any(variable.state for variable in ready.node.declared.values()):
                status = self._save_state(ready, recording, supervisor.interrupted)
        except Refusal as refusal:
            if isinstance(refusal, BadCommand):
                self._stop.set()
                self._report_once(refusal.problems)
            else:
                self._report(start.located(refusal.problems))
            status, problems = REFUSED, refusal.problems
        finally:
            remove_folder(folder)
        recording.end(status, problems)
        return Finished(start.line, status, returned, recording.id)

    def _save_state(self, ready: PreparedStart, recording: Recording, signal: int | None) -> int:
        """Save what a job that exited with 0 has returned, and return the run's status."""
        from configsvc.commands.run import state

        plan = ready.resolved.plan
        changes, warnings = state.returned_state(plan, ready.node)
        self._report_once(warnings)
        if changes and signal:
            self._report([state.interruption_problem(plan, changes)])
            return 128 + signal
        if changes:
            end, actor = recording.end_report(0), self._recorder.actor
            self._report(state.save_state(self._stores, plan, changes, end, actor))
        return 0

    def _validated(self, starts: list[Start], found: list[Problem], tree: Tree, private: Path) -> PreparedStart | None:
        """Validate all starts. Without `--each`, return the single start, ready to launch."""
        if self._options.each is None:
            return self._starter.prepare(starts[0], tree, private / "0", leases=True)
        from configsvc.commands.run.row_validation import validate_rows

        self._starter.share_root(tree, private / "root")
        self._secret_cells = validate_rows(
            self._starter, starts, found, tree, private, self._report_once, self._options.mask
        )
        return None

    def _starts(self) -> tuple[list[Start], list[Problem]]:
        if self._options.each is None:
            selection = self._with_detected_job(self._arguments.selection)
            self._contexts.plan(selection)
            return [Start(selection, self._run.sets)], []
        from configsvc.commands.run.each import RowBinder

        return RowBinder(
            self._options.each,
            self._arguments.selection,
            self._run.sets,
            self._contexts,
            self._with_detected_job,
            self._options.ignore_columns,
        ).starts()

    def _with_detected_job(self, selection: Selection) -> Selection:
        """Add the job that the command line names, if the selection has no job or group."""
        if selection.job or selection.groups or self._arguments.like:
            return selection
        for job in identify(self._delivery.kind, self._options.command, self._arguments.environ):
            try:
                self._contexts.plan(selection._replace(job=job))
            except Refusal as refusal:
                if not any(problem.code in ("unknown-job", "forbidden") for problem in errors(refusal.problems)):
                    raise
            else:
                return selection._replace(job=job)
        return selection

    def _planner(self, first: Plan | None) -> Planner:
        arguments = self._arguments
        if first:
            arguments = arguments._replace(at=str(first.revision) if first.revision else None, when=first.stages)
        # Later plans are for child jobs, whose parent passes them values, or for other rows.
        return arguments.planner(self._stores, prefetch=not (first or self._options.each))

    def _tree(self, private: Path) -> Tree:
        arguments, plan, workspace = self._arguments, self._contexts.first, self._stores.workspace
        if arguments.parent:
            return arguments.parent.tree
        assert plan is not None
        return Tree(
            plan.selection.environment,
            plan.revision,
            arguments.at,
            self._run.now,
            str(workspace.root if workspace else arguments.directory),
            workspace is not None,
            str(private / "files.json") if isinstance(workspace, PinnedFiles) else None,
            arguments.inherited,
            arguments.max_stale.total_seconds() if arguments.max_stale else None,
            arguments.timeout,
            like=arguments.like.id if arguments.like else None,
        )

    def _recording(self, start: Start) -> Recording:
        plan, parent = self._contexts.first, self._arguments.parent
        assert plan is not None
        report = RunReport(plan.selection.environment, *start.selection[1:], plan.revision, line=start.line)
        report = report._replace(parent=(parent.id or None) if parent else None, rollouts={})
        details = RunDetails(self._run.now, delivery=self._delivery, stages=plan.stages)
        recording = Recording(self._recorder, report, details, is_repeat=self._run.replay is not None)
        # A start that is refused has no other plan. The first one's selection has the environment in its own case.
        recording.note_rollouts([plan if start.selection == plan.selection else self._contexts.plan(start.selection)])
        return recording

    def _report_once(self, problems: Sequence[Problem]) -> None:
        if new := [problem for problem in unique(problems) if problem._replace(context=None) not in self._reported]:
            self._reported.update(problem._replace(context=None) for problem in new)
            self._report(new)

    def _write_returns(self, rows: list[dict[str, Data]]) -> None:
        if file := self._options.returns:
            from configsvc.commands.run import returns_file

            returns_file.write(file, rows)
