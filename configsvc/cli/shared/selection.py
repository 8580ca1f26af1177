"""Options that select a version and a context, and the decorators that turn them into objects for a command."""

import os
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from configsvc.cli.shared.invocation import directory, stores
from configsvc.cli.shared.options import (
    Duration,
    combine,
    directory_option,
    name_option,
    not_empty,
    parse_pairs,
    timeout_option,
)
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal
from configsvc.resolve.parent_values import INHERIT
from configsvc.resolve.plan import Selection

if TYPE_CHECKING:
    from configsvc.commands.shared.arguments import Arguments
    from configsvc.commands.shared.fill import Run
    from configsvc.commands.shared.planners import Planner

_UNKNOWN_NAME_CODES = {
    f"unknown-{kind}" for kind in ("environment", "group", "job", "instance", "customer", "variable")
}


def _at_and_draft_options(command: Callable[..., Any]) -> Callable[..., Any]:
    @click.option("--at", metavar="REVISION|TAG|TIME", callback=not_empty, help="Read this published version.")
    @click.option("--draft", is_flag=True, help="Read the local files even if a store is configured.")
    @wraps(command)
    def with_version(at: str | None, draft: bool, **rest: Any) -> Any:
        if at and draft:
            raise click.UsageError("Give --at or --draft, not both.")
        try:
            return command(at=at, draft=draft, **rest)
        except Refusal as refusal:
            if at or draft:
                raise
            raise Refusal(*map(_with_draft_hint, refusal.problems)) from None

    return with_version


def _with_draft_hint(problem: Problem) -> Problem:
    """Suggest --draft, since after an edit it is easy to forget that ctx reads the store and not the files."""
    found: Stores | None = click.get_current_context().meta.get("stores")
    if not (found and found.is_named and found.workspace and problem.code in _UNKNOWN_NAME_CODES):
        return problem
    return problem._replace(hint=f"{problem.hint} If it is not published yet, read the files with --draft.".lstrip())


def version_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --at and --draft, and pass the version that they select to the command as `snapshot`."""

    @_at_and_draft_options
    @wraps(command)
    def with_snapshot(at: str | None, draft: bool, **rest: Any) -> Any:
        return command(snapshot=stores().snapshot(at, draft), **rest)

    return with_snapshot


class _EnvironmentOption(click.Option):
    """Is not required together with --like, since the recorded run has an environment."""

    def process_value(self, ctx: click.Context, value: Any) -> Any:
        try:
            return super().process_value(ctx, value)
        except click.MissingParameter:
            if isinstance(ctx.params.get("like"), str):
                return ""
            raise


def target_options(command: Callable[..., Any], several: bool = False) -> Callable[..., Any]:
    """Add --env, --job, --instance and --customer, and pass them to the command as `selection`.

    With `several`, --env can be repeated, and the command gets a list as `selections`.
    """
    about = f"The environment. {'Can be repeated. ' * several}The default is CTX_ENV."

    @combine(
        directory_option,
        name_option("--env", "environment", about, several, cls=_EnvironmentOption, envvar="CTX_ENV", required=True),
        name_option("--job", "job", "The job."),
        name_option("--instance", "instance", "An instance of the job."),
        name_option("--customer", "customer", "The customer."),
    )
    @wraps(command)
    def with_selection(
        environment: Any, job: str | None, instance: str | None, customer: str | None, **rest: Any
    ) -> Any:
        if instance and not job:
            raise click.UsageError("--instance needs --job.")
        if several:
            return command(selections=[Selection(name, job, instance, customer) for name in environment], **rest)
        return command(selection=Selection(environment, job, instance, customer), **rest)

    return with_selection


several_targets_options = partial(target_options, several=True)


class Request(NamedTuple):
    """Everything needed to resolve the context that the command line selects."""

    planner: "Planner"
    selection: Selection
    run: "Run"


def selection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add all the selection options, and pass them to the command as `arguments`. These take in `now_option` too."""

    @target_options
    @combine(
        name_option("--group", "groups", "Only this group. Can be repeated.", multiple=True),
        click.option(
            "--set", "sets", multiple=True, metavar="NAME=VALUE", callback=parse_pairs, help="Override a value."
        ),
        click.option("--load", "loads", multiple=True, type=Path, metavar="FILE", help="Override values from a file."),
        click.option(
            "--max-stale",
            type=Duration(),
            metavar="DURATION",
            help="Cache the context, and use a copy up to this old (such as 24h) if the store is unreachable.",
        ),
        click.option("--inherit", type=click.Choice(INHERIT), help="Which values to inherit from a parent run."),
        timeout_option,
        _at_and_draft_options,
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
        now: datetime | None = None,
        **rest: Any,
    ) -> Any:
        if groups and selection.job:
            raise click.UsageError("Give --job or --group, not both: a job's schema says which groups it gets.")
        from configsvc.commands.shared.arguments import Arguments

        meta = click.get_current_context().meta
        arguments = Arguments(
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
            when=now,
        )
        return command(arguments=arguments.within_parent_run("directory" in meta), **rest)

    return with_arguments


def request_options(
    command: Callable[..., Any], prefetch: bool = False, masks: Callable[[dict[str, Any]], bool] = lambda _: False
) -> Callable[..., Any]:
    """Add all the selection options, open the store, and pass a Request to the command as `request`.

    `prefetch` is for a command that reads every reference of the context, unless it is told to skip secrets. `masks`
    tells from the command's other options whether it masks secrets. If so, the caller needs only the right to view.
    """

    @selection_options
    @wraps(command)
    def with_request(arguments: "Arguments", **rest: Any) -> Any:
        context = click.get_current_context()
        found = context.meta["stores"] = arguments.stores()
        context.call_on_close(found.close)
        planner = arguments.planner(found, prefetch and not rest.get("skip_secrets"), masks(rest))
        return command(request=Request(planner, arguments.selection, arguments.run(found)), **rest)

    return with_request
