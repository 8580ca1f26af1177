"""The flags that choose a version and a context, and what they are turned into."""

import os
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from configsvc.cli.shared.invocation import directory, stores
from configsvc.cli.shared.options import (
    Duration,
    directory_option,
    name_option,
    not_empty,
    pairs,
    timeout_option,
    together,
)
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal
from configsvc.resolve.parent_values import INHERIT
from configsvc.resolve.plan import Selection

if TYPE_CHECKING:
    from configsvc.commands.shared.arguments import Arguments
    from configsvc.commands.shared.fill import Run
    from configsvc.commands.shared.planners import Planner

_UNKNOWN = {f"unknown-{kind}" for kind in ("environment", "group", "job", "instance", "customer", "variable")}


def _version(command: Callable[..., Any]) -> Callable[..., Any]:
    @click.option("--at", metavar="REVISION|TAG|TIME", callback=not_empty, help="Read what was published then.")
    @click.option("--draft", is_flag=True, help="Read the files, although a store is named.")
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
    """Right after an edit, it is easy to forget that a named store is read and the files are not."""
    found: Stores | None = click.get_current_context().meta.get("stores")
    if not (found and found.is_named and found.workspace and problem.code in _UNKNOWN):
        return problem
    return problem._replace(hint=f"{problem.hint} If it is not published yet, read the files with --draft.".lstrip())


def version_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes --at and --draft on as `snapshot`."""

    @_version
    @wraps(command)
    def with_snapshot(at: str | None, draft: bool, **rest: Any) -> Any:
        return command(snapshot=stores().snapshot(at, draft), **rest)

    return with_snapshot


def place_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes --env, --job, --instance and --customer on as `selection`."""

    @together(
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
    @together(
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
        from configsvc.commands.shared.arguments import Arguments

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
