"""Options and parameter types that mean the same in every command."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import reduce
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.invocation import workspace
from configsvc.commands.shared.stores import TIMEOUT
from configsvc.model.problems import Refusal

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combine(*decorators: Decorator) -> Decorator:
    """Combine several option decorators into one, keeping their order in the help."""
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
    help="Look for the workspace in DIR instead of the current folder.",
)


def completer_for(kind: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Return a shell completion function for environments, groups, jobs, instances, customers or variables."""

    def complete(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
        from configsvc.commands.list import names
        from configsvc.documents.snapshot import Snapshot

        try:
            found = names(Snapshot(workspace(context)), kind, context.params.get("job"))
        except Refusal:
            return []
        return [name for name in found if name.casefold().startswith(start.casefold())]

    return complete


def not_empty(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name == "":  # An unset shell variable must not quietly select another context.
        raise click.BadParameter("it is empty.")
    return name


class _Name(click.types.StringParamType):
    envvar_list_splitter = "\0"  # An OS variable gives one name.


def _single_name(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> str | None:
    if len(set(names)) > 1:  # click would silently use the last one.
        raise click.BadParameter("it is given more than once. Run the command for each.")
    return not_empty(context, option, names[0] if names else None)


def name_option(flag: str, parameter: str, text: str, multiple: bool = False, **settings: Any) -> Decorator:
    """Declare an option that takes a name, with shell completion. Without `multiple`, a second name is an error."""
    settings |= {
        "shell_complete": completer_for(f"{parameter.removesuffix('s')}s"),
        "callback": None if multiple else _single_name,
    }
    return click.option(flag, parameter, type=_Name(), multiple=True, metavar="NAME", help=text, **settings)


def format_option(*formats: str) -> Decorator:
    """Declare --format. The first format is the default."""
    choice = click.Choice(formats, case_sensitive=False)
    return click.option("--format", "output", type=choice, default=formats[0], help="The output format.")


def parse_pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[tuple[str, str]]:
    """Split each NAME=VALUE argument."""
    if not all(text.find("=") > 0 for text in texts):
        raise click.BadParameter("write each as NAME=VALUE.")  # Do not quote the argument: it may be a secret.
    return [(text.partition("=")[0], text.partition("=")[2]) for text in texts]


def _remember_timeout(context: click.Context, _option: click.Parameter, seconds: float) -> None:
    context.meta["timeout"] = seconds


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=TIMEOUT,
    metavar="SECONDS",
    expose_value=False,
    callback=_remember_timeout,
    help="How long to wait for the store or for secrets. The default is 10.",
)


store_options = combine(directory_option, timeout_option)
reveal_option = click.option("--reveal", is_flag=True, help="Print secrets in clear text.")
mask_option = click.option("--mask", is_flag=True, help="Replace secrets with asterisks.")


def _parse_time(_context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    from configsvc.commands.shared.times import read_duration, read_moment

    if not text:
        return None
    if ago := read_duration(text):
        now = datetime.now(UTC)
        return now - min(ago, now - datetime.fromtimestamp(0, UTC))
    if moment := read_moment(text, end=option.name == "until"):
        return moment
    raise click.UsageError("Write a time as 2026-12-30, 2026-12-30 03:00 or 1h.")


period_options = combine(
    click.option("--since", metavar="TIME", callback=_parse_time, help="Start at this time, date or age, such as 1h."),
    click.option("--until", metavar="TIME", callback=_parse_time, help="End at this time, date (inclusive) or age."),
)


class Duration(click.ParamType):  # type: ignore[type-arg]  # The client also runs on a click without generic types.
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta | None:
        """Parse a duration, or return None for `never`."""
        from configsvc.commands.shared.times import read_duration

        if value == "never":
            return None
        return read_duration(str(value)) or self.fail("write it like 90s, 15m, 24h or 30d.", param, ctx)


def _parse_now(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    from configsvc.commands.shared.times import read_now

    return read_now(text)


now_option = click.option(
    "--now", metavar="TIME", callback=_parse_now, help="Preview what a run gets at this time, or after a time like +6h."
)
