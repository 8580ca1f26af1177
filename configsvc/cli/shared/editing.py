"""Helpers for the commands that edit files: `set`, `unset`, `rollout`, `env` and `promote`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from configsvc.cli.shared.options import completer_for, parse_pairs
from configsvc.cli.shared.output import print_problems, say
from configsvc.commands.shared.save import Saved
from configsvc.model.problems import Refusal
from configsvc.resolve.plan import Selection

values_argument = click.argument(
    "values",
    metavar="GROUP.NAME=VALUE...",
    nargs=-1,
    required=True,
    callback=parse_pairs,
    shell_complete=completer_for("variables"),
)


@contextmanager
def reporting_refusal() -> Iterator[None]:
    """If an edit is refused, print its problems, say that the files are as they were, and exit."""
    try:
        yield
    except Refusal as refusal:
        print_problems(refusal.problems)
        say("Nothing was changed.")
        click.get_current_context().exit(refusal.status)


def run_edit(edit: Callable[[], Saved], done: str = "Changed") -> None:
    """Run an edit, then print its problems and the files that it changed."""
    with reporting_refusal():
        saved = edit()
    print_problems(saved.warnings)
    say(*[f"{done} {file}" for file in saved.files] or ["Nothing changed."], *filter(None, [saved.state_note]))


def check_one_file(selection: Selection) -> Selection:
    """Return the selection, or raise a usage error if no single file belongs to it."""
    if selection.instance and selection.customer:
        raise click.UsageError("A customer overrides a job, not one instance of it: leave out --instance.")
    return selection
