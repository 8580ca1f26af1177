"""The options that mean the same in every command."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from configsvc.model.problems import Refusal
from configsvc.resolve.passing import INHERIT
from configsvc.resolve.plan import Plan, Selection
from configsvc.runner import RUN_VARIABLE
from configsvc.sdk.stores import Stores
from configsvc.sdk.times import read_duration
from configsvc.workspace import folder

if TYPE_CHECKING:
    from configsvc.sdk.arguments import Arguments
    from configsvc.sdk.planners import Planner
    from configsvc.sdk.runs import Run

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _remember_directory(context: click.Context, _option: click.Parameter, directory: Path | None) -> None:
    if directory:
        context.meta["directory"] = directory


directory_option = click.option(
    "-C",
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    expose_value=False,
    is_eager=True,
    callback=_remember_directory,
    help="Look for the workspace from DIR instead of the current folder.",
)


def directory(context: click.Context | None = None) -> Path:
    found: Path = (context or click.get_current_context()).meta.get("directory", Path())
    return found


def workspace(context: click.Context | None = None) -> folder.Workspace:
    return folder.require(directory(context))


def completing(kind: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion of environments, groups, jobs, instances, customers or variables."""

    def complete(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
        from configsvc.model.snapshot import Snapshot
        from configsvc.sdk.browsing import names

        try:
            found = names(Snapshot(workspace(context)), kind, context.params.get("job"))
        except Refusal:
            return []
        return [name for name in found if name.casefold().startswith(start.casefold())]

    return complete


def _named(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name == "":  # An unset shell variable must not quietly select another context.
        raise click.BadParameter("it is empty.")
    return name


def name_option(flag: str, parameter: str, text: str, **settings: Any) -> Decorator:
    complete = completing(f"{parameter.removesuffix('s')}s")
    return click.option(
        flag, parameter, metavar="NAME", help=text, shell_complete=complete, callback=_named, **settings
    )


def format_option(*formats: str) -> Decorator:
    choice = click.Choice(formats, case_sensitive=False)
    return click.option("--format", "output", type=choice, default=formats[0], help="How to print it.")


def pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[tuple[str, str]]:
    if not all(text.find("=") > 0 for text in texts):
        raise click.BadParameter("write each as NAME=VALUE.")  # What was written instead may be a secret.
    return [(text.partition("=")[0], text.partition("=")[2]) for text in texts]


def _remember_timeout(context: click.Context, _option: click.Parameter, seconds: float) -> None:
    context.meta["timeout"] = seconds


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=10.0,
    metavar="SECONDS",
    expose_value=False,
    callback=_remember_timeout,
    help="How long to wait for the store or Vault. The default is 10.",
)
store_options = _together(directory_option, timeout_option)


def _environ() -> Mapping[str, str]:
    """Inside a run, with the logins that the job was not given."""
    if not os.environ.get(RUN_VARIABLE):
        return os.environ
    from configsvc.runner.tree.environ import restored
    from configsvc.runner.tree.record import require_current

    return restored(os.environ, require_current(os.environ))


def stores(workspace: folder.Workspace | None = None) -> Stores:
    """This command's files and store. They are closed when it ends."""
    context = click.get_current_context()
    if "stores" not in context.meta:
        found = Stores(_environ(), workspace or folder.find(directory()), context.meta.get("timeout", 10.0))
        context.meta["stores"] = found
        context.call_on_close(found.close)
    remembered: Stores = context.meta["stores"]
    return remembered


@contextmanager
def working() -> Iterator[Stores]:
    """`stores`, for work that may be long enough to show its progress."""
    from configsvc.cli.progress import showing_progress

    with showing_progress() as stores().progress:
        yield stores()


def author() -> str:
    from configsvc.sdk.sync.exchange import authorship

    return authorship(os.environ, stores().workspace, "").author


class Duration(click.ParamType[timedelta | None]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta | None:
        """None for `never`."""
        if value == "never":
            return None
        return read_duration(str(value)) or self.fail("write it like 90s, 15m, 24h or 30d.", param, ctx)


def new_run() -> "Run":
    from configsvc.providers import Providers
    from configsvc.sdk.runs import Run

    root = found.root if (found := stores().workspace) else directory()
    providers = Providers(_environ(), root, click.get_current_context().meta["timeout"])
    return Run(providers, datetime.now(UTC))


def _version(command: Callable[..., Any]) -> Callable[..., Any]:
    @click.option("--at", metavar="REVISION|TAG|TIME", callback=_named, help="Read what was published then.")
    @click.option("--draft", is_flag=True, help="Read the files, although a store is named.")
    @wraps(command)
    def with_version(at: str | None, draft: bool, **rest: Any) -> Any:
        if at and draft:
            raise click.UsageError("Give --at or --draft, not both.")
        return command(at=at, draft=draft, **rest)

    return with_version


def reads_the_past() -> bool:
    return click.get_current_context().params.get("at") is not None


def marked_since(plan: Plan) -> set[str]:
    """With --at: the keys that are marked secret today."""
    if not reads_the_past():
        return set()
    from configsvc.sdk.late_secrets import marked_now

    return marked_now(stores(), plan)


def version_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes --at and --draft on as `snapshot`."""

    @_version
    @wraps(command)
    def with_snapshot(at: str | None, draft: bool, **rest: Any) -> Any:
        return command(snapshot=stores().snapshot(at, draft), **rest)

    return with_snapshot


def place_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes --env, --job, --instance and --customer on as `selection`."""

    @_together(
        directory_option,
        name_option("--env", "environment", "The environment. Also CTX_ENV.", envvar="CTX_ENV", required=True),
        name_option("--job", "job", "A job."),
        name_option("--instance", "instance", "An instance of that job."),
        name_option("--customer", "customer", "A customer."),
    )
    @wraps(command)
    def with_selection(
        environment: str, job: str | None, instance: str | None, customer: str | None, **rest: Any
    ) -> Any:
        if instance and not job:
            raise click.UsageError("--instance needs --job.")
        return command(selection=Selection(environment, job, instance, customer), **rest)

    return with_selection


class Request(NamedTuple):
    """A context, as a command line asks for it."""

    planner: "Planner"
    selection: Selection
    run: "Run"


def selection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes all the selection flags on as `asked`."""

    @place_options
    @_together(
        name_option("--group", "groups", "Only this group. Repeatable.", multiple=True),
        click.option("--set", "sets", multiple=True, metavar="NAME=VALUE", callback=pairs, help="Override a value."),
        click.option("--load", "loads", multiple=True, type=Path, metavar="FILE", help="Override from a file."),
        click.option(
            "--max-stale",
            type=Duration(),
            metavar="DURATION",
            help="Keep the store's answer, and use one up to this old (24h) while the store cannot be reached.",
        ),
        click.option("--inherit", type=click.Choice(INHERIT), help="What passes down from a parent run."),
        timeout_option,
        _version,
    )
    @wraps(command)
    def with_arguments(
        selection: Selection,
        groups: tuple[str, ...],
        sets: list[tuple[str, str]],
        loads: tuple[Path, ...],
        max_stale: timedelta | None,
        inherit: str | None,
        at: str | None,
        draft: bool,
        **rest: Any,
    ) -> Any:
        if groups and selection.job:
            raise click.UsageError("Give --job or --group, not both: a job's schema says which groups it gets.")
        from configsvc.sdk.arguments import Arguments

        meta = click.get_current_context().meta
        asked = Arguments(
            selection._replace(groups=groups),
            list(sets),
            [path.absolute() for path in loads],
            at,
            draft,
            qualify=False,
            timeout=meta["timeout"],
            directory=directory().absolute(),
            environ=os.environ,
            max_stale=max_stale,
            inherit=inherit,
        )
        return command(asked=asked.joined("directory" in meta), **rest)

    return with_arguments


def request_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes all the selection flags on as `request`."""

    @selection_options
    @wraps(command)
    def with_request(asked: "Arguments", **rest: Any) -> Any:
        context = click.get_current_context()
        found = context.meta["stores"] = asked.stores()
        context.call_on_close(found.close)
        return command(request=Request(asked.planner(found), asked.selection, asked.run(found)), **rest)

    return with_request
