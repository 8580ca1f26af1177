"""`ctx pull`."""

from collections.abc import Iterable

import click

from configsvc.cli.shared.invocation import directory, stores, stores_with_progress
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import print_json, print_problems, say
from configsvc.commands.pull import Pulled
from configsvc.commands.pull import pull as pull_changes
from configsvc.model.data import Data
from configsvc.model.problems import Problem
from configsvc.model.text import counted
from configsvc.review.merge.data import Side
from configsvc.workspace import folder

_MAX_FILES = 20


@click.command()
@click.option(
    "--keep",
    type=click.Choice(["mine", "theirs"]),
    help="Resolve conflicts in favour of the files (mine) or the store (theirs).",
)
@click.option("--overwrite", is_flag=True, help="Replace the files with the store's version, discarding local edits.")
@store_options
@format_option("text", "json")
def pull(keep: Side | None, overwrite: bool, output: str) -> None:
    """Merge the store's changes into the files, variable by variable. In an empty folder, create a workspace.

    \b
    Examples:
      ctx pull
      ctx pull --keep theirs
    """
    if keep and overwrite:
        raise click.UsageError("Give --keep or --overwrite, not both.")
    workspace = folder.find(directory()) or folder.Workspace(directory().absolute())
    store = stores(workspace).open()
    with stores_with_progress():
        pulled = pull_changes(workspace, store, stores().kind, keep, overwrite)
    if output == "json":
        print_problems([*pulled.settled, *pulled.warnings])
        fields: dict[str, Data] = {"revision": pulled.revision.number, "files": list(pulled.files)}
        print_json(fields | {"conflicts": _records(pulled.settled), "warnings": _records(pulled.warnings)})
    else:
        print_pulled(pulled)


def print_pulled(pulled: Pulled) -> None:
    files, number = pulled.files, pulled.revision.number
    print_problems([*pulled.settled, *pulled.warnings])
    if len(files) <= _MAX_FILES:
        say(*(f"{'Removed' if file in pulled.deleted else 'Changed'} {file}" for file in files))
    say(f"Pulled revision {number}: {counted(len(files), 'file') if files else 'no file'} changed.")


def _records(problems: Iterable[Problem]) -> list[Data]:
    return [problem.record() for problem in problems]
