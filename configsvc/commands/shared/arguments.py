"""The arguments that select a context, from the command line or from Python.

Inside a run, a request becomes that run's child. It must use the same environment, revision and workspace.
"""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner
from configsvc.commands.shared.stores import TIMEOUT, Stores
from configsvc.model.data import Data
from configsvc.model.encoding import configured_code_page
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.providers.registry import Providers
from configsvc.resolve.parent_values import GIVEN, Passed
from configsvc.resolve.plan import Selection
from configsvc.runner import RUN_VARIABLE
from configsvc.workspace.folder import Workspace, find

if TYPE_CHECKING:
    from configsvc.model.rollouts import When
    from configsvc.model.runs import RecordedRun
    from configsvc.runner.tree.record import RunRecord


class Arguments(NamedTuple):
    selection: Selection
    sets: list[tuple[str, Data]]
    loads: list[Path]
    at: str | None
    draft: bool
    qualify: bool
    timeout: float
    directory: Path
    environ: Mapping[str, str]
    max_stale: timedelta | None = None
    inherit: str | None = None
    parent: "RunRecord | None" = None
    """The enclosing run, if there is one."""
    like: "RecordedRun | None" = None
    """The run to repeat, with its details."""
    when: "When" = None
    """The time to preview, or the stages of the job tree that this belongs to or repeats."""
    now: datetime | None = None
    """The value of `run.now`, if it is not the present."""
    cached_as: str | None = None
    """What the offline cache calls this version, if not `at`."""

    def __repr__(self) -> str:
        return f"Arguments({self.selection})"  # Error trackers show a frame's locals, and these hold a token.

    @property
    def overridden(self) -> list[str]:
        """Return the names that `--set` overrides."""
        return [name for name, _ in self.sets]

    @property
    def overrides_only_by_name(self) -> bool:
        """Return whether `overridden` is complete, because no file or other run overrides anything."""
        return not (self.loads or self.parent or self.like)

    @property
    def inherited(self) -> str:
        """Return which values are inherited: as requested, or else as the job tree specifies."""
        return self.inherit or (self.parent.tree.inherit if self.parent else GIVEN)

    def within_parent_run(self, directory_given: bool) -> "Arguments":
        """Return these arguments as a child of the enclosing run, or unchanged outside a run."""
        return _as_child(self, directory_given) if self.environ.get(RUN_VARIABLE) else self

    def passed(self) -> list[Passed]:
        """Return the values that the parent run passes down."""
        if self.parent is None:
            return []
        from configsvc.runner.tree.variables import inherited_by_child

        return inherited_by_child(self.parent)

    def secret_detector(self) -> Callable[[Data], bool] | None:
        """Inside a run, return a function that checks whether a value contains a secret of the job tree."""
        if self.parent is None:
            return None
        from configsvc.runner.tree.secrets import secrets_of
        from configsvc.runner.tree.variables import visible

        return secrets_of(self.parent, visible(self.parent)).occur_in

    def stores(self) -> Stores:
        stores = Stores(self.environ, self._workspace(), self.timeout)
        hidden = [name for name in ("CTX_URL", "CTX_DATABASE_URL") if os.environ.get(name)]
        if hidden and not (stores.is_named or stores.workspace):
            raise usage_error(
                f"`environ` replaces all of os.environ, and has no {hidden[0]}. Write os.environ | {{...}}."
            )
        return stores

    def planner(self, stores: Stores, prefetch: bool = False, viewing: bool = False) -> Planner:
        """Return the planner. `prefetch` is for a caller that needs the whole context, and overrides nothing more."""
        prefetch = prefetch and self.overrides_only_by_name
        if self.max_stale and isinstance(self.when, datetime):
            raise usage_error("--now needs the store, so it does not take --max-stale.")
        if self.max_stale and self.cached_as:
            live = stores.live_planner(self.at, self.draft, self.overridden, viewing=viewing, when=self.when)
            return stores.caching_planner(live, self.cached_as, self.max_stale, self.when)
        started = self.parent.tree.now if self.parent else None
        return stores.planner(
            self.at, self.draft, self.max_stale, self.overridden, prefetch, viewing, self.when, started
        )

    def run(self, stores: Stores) -> Run:
        configured_code_page.set(stores.encoding)
        now = self.parent.tree.now if self.parent else self.now or datetime.now(UTC)
        if self.like and self.like.details:
            now = self.like.details.now
        elif isinstance(self.when, datetime):
            now = self.when
        run = Run(
            self.providers(stores),
            now,
            self.sets,
            self.loads,
            self.passed(),
            self.inherited,
            self.secret_detector(),
            lambda plan: stores.read_state(plan, self.parent),
        )
        if self.like or (self.parent and self.parent.tree.like):
            from configsvc.commands.like.replay import Replay

            run.replay = Replay(self, stores, run)
        return run

    def _workspace(self) -> Workspace | None:
        if self.parent is None:
            return find(self.directory)
        if self.parent.tree.files:
            from configsvc.runner.tree.pinned_files import PinnedFiles

            return PinnedFiles.load(self.directory, Path(self.parent.tree.files))
        return Workspace(self.directory) if self.parent.tree.has_workspace else None

    def providers(self, stores: Stores) -> Providers:
        return Providers(self.environ, stores.workspace.root if stores.workspace else self.directory, self.timeout)


def usage_error(*messages: str) -> Refusal:
    return Refusal(*(Problem("usage", message, status=Status.USAGE) for message in messages))


def _as_child(arguments: Arguments, directory_given: bool) -> Arguments:
    """Take over the parent run's settings, or raise Refusal if the arguments contradict them."""
    from configsvc.model.credentials import STORE_LOGIN
    from configsvc.runner.tree.environ import other_store, restore_credentials
    from configsvc.runner.tree.record import require_current

    parent = require_current(arguments.environ)
    tree, selection, environ = parent.tree, arguments.selection, restore_credentials(arguments.environ, parent)
    version = "the files" if tree.revision is None else f"revision {tree.revision}"
    store = other_store(environ, parent)
    checks = {
        f"is in {tree.environment}, but this command asks for {selection.environment}": (
            selection.environment.casefold() not in ("", tree.environment.casefold())
        ),
        f"reads {version}, but this command asks for another version": (
            arguments.at not in (None, tree.at, str(tree.revision), f"@{tree.revision}")
            or (arguments.draft and tree.revision is not None)
        ),
        f"is for the customer {parent.customer}, but this command asks for {selection.customer}": (
            parent.customer and selection.customer not in (None, parent.customer)
        ),
        "has its own start time, but this command asks for another": arguments.when,
        "knows only the rollouts within its token's scope, and this command uses another token": (
            parent.scoped_stages and any(environ.get(name, "") != parent.logins.get(name, "") for name in STORE_LOGIN)
        ),
        "uses a different workspace": directory_given and _is_other_workspace(arguments.directory, parent),
        f"uses a different store from the one in {store}": store,
    }
    if any(checks.values()):
        hint = f"Leave that out, or unset {RUN_VARIABLE} to start a separate job tree."
        messages = (f"The parent run {text}." for text, failed in checks.items() if failed)
        raise Refusal(*(Problem("other-tree", message, hint, status=Status.USAGE) for message in messages))
    return arguments._replace(
        selection=selection._replace(
            environment=tree.environment,
            customer=selection.customer or parent.customer,
            instance=selection.instance or (parent.instance if selection.job == parent.job else None),
        ),
        at=None if tree.revision is None else str(tree.revision),
        draft=tree.revision is None,
        directory=Path(tree.directory),
        environ=environ,
        max_stale=arguments.max_stale or (timedelta(seconds=tree.max_stale) if tree.max_stale else None),
        timeout=tree.timeout if arguments.timeout == TIMEOUT else arguments.timeout,
        parent=parent,
        when=parent.stages,
    )


def _is_other_workspace(directory: Path, parent: "RunRecord") -> bool:
    found = find(directory)
    return found is not None and os.path.realpath(found.root) != os.path.realpath(parent.tree.directory)
