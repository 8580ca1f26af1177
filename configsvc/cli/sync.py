"""`ctx status`, `ctx push` and `ctx pull`."""

import os
from collections.abc import Iterable

import click

from configsvc.cli.changes import exit_waiting
from configsvc.cli.invocation import directory, stores, working
from configsvc.cli.options import format_option, store_options
from configsvc.cli.output import print_json, print_lines, print_problems, print_table, printable, say
from configsvc.commands.sync import push_and_pull as sync
from configsvc.commands.sync.push_and_pull import is_empty, refuse_second_store
from configsvc.model.data import Data
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import counted
from configsvc.review.merge.data import Side
from configsvc.store import wire
from configsvc.workspace import ctx_lock, folder

_MOST_NAMES = 8
_MOST_FILES = 20
_DUE = {
    (False, False): "Nothing to push or pull.",
    (True, False): "A push is due: ctx push -m MESSAGE",
    (False, True): "A pull is due: ctx pull",
    (True, True): "A pull is due, and then a push: ctx pull",
}


@click.command()
@store_options
@format_option("table", "json")
def status(output: str) -> None:
    """Compare the files with the store, and say whether a push or a pull is due.

    \b
    Example:
      ctx status
    """
    found = sync.status(stores().files(), stores().open(any_lock=True))
    head = found.head
    print_problems(found.warnings)
    due = _DUE[found.push_due, found.pull_due]
    try:
        refuse_second_store(stores())
    except Refusal as refusal:
        print_problems([problem._replace(warning=True) for problem in refusal.problems])
        due = "A push would be refused: the files are from another store or project."
    if output == "json":
        place: dict[str, Data] = {"store": stores().location, "project": stores().project}
        facts: dict[str, Data] = {
            "push_due": found.push_due,
            "pull_due": found.pull_due,
            "requests": list(found.requests),
        }
        files: list[Data] = [file._asdict() for file in found.files]
        print_json(place | {"base": found.base, "head": head.number if head else None, "files": files} | facts)
        return
    lines = [
        f"Store: {stores().location}, project {stores().project}",
        f"Base:  {f'revision {found.base}' if found.base else 'none'}",
        f"Head:  {f'revision {head.number} by {head.author}: {head.subject}' if head else 'nothing is published'}",
        "",
    ]
    print_lines(map(printable, lines))
    if found.files:
        print_table(["File", "Here", "In the store"], ([cell or "" for cell in file] for file in found.files))
        print_lines([""])
    waiting = [
        f"Change request {id} was pushed from these files, and waits: ctx change show {id}" for id in found.requests
    ]
    print_lines([*waiting, "If they were edited since, push again." if waiting and not found.pull_due else due])


def _not_blank(_context: click.Context, _option: click.Parameter, message: str) -> str:
    if not message.strip():
        raise click.BadParameter("say what the change is for.")
    return message


@click.command()
@click.option("-m", "--message", required=True, metavar="MESSAGE", callback=_not_blank, help="What the change is for.")
@click.option("--overwrite", is_flag=True, help="Publish although that undoes changes, or starts a second store.")
@store_options
@format_option("text", "json")
def push(message: str, overwrite: bool, output: str) -> None:
    """Publish the files as one revision, unless they are invalid or lack changes that the store holds.

    \b
    Example:
      ctx set hr_db.pool_max=9 --env Test
      ctx push -m "Give Test a larger pool"
    """
    workspace = stores().files()
    empty = [name for name in ("CTX_URL", "CTX_DATABASE_URL") if os.environ.get(name) == ""]
    if empty and not stores().is_named and stores().is_absent and (workspace.root / ctx_lock.FILE).exists():
        raise click.UsageError(f"{empty[0]} is empty, as a missing CI secret would be. Unset it to push to .ctx/.")
    if not overwrite:
        refuse_second_store(stores())
    elif not is_empty(stores()):
        stores().refuse_forgotten()
    with working() as found:
        by = sync.authorship(os.environ, workspace, message)
        published = sync.push(workspace, found.open(create=True, any_lock=True), found.kind, by, overwrite)
    number = published.revision.number
    print_problems(published.warnings)
    facts: dict[str, Data] = {"revision": number, "new": published.is_new}
    facts |= wire.to_json(published.diff) | {"warnings": _records(published.warnings)}
    if published.request:
        exit_waiting(published.request, facts if output == "json" else None)
    if output == "json":
        print_json(facts)
    elif published.is_new:
        effect = _effect(published.diff) if published.is_diff_known else []
        print_lines(map(printable, [f"Published revision {number}.", *effect]))
        say(f"The store is {found.location}, project {found.project}.")
    else:
        print_lines([f"Nothing to push: the files are revision {number}."])


@click.command()
@click.option("--keep", type=click.Choice(["mine", "theirs"]), help="Settle conflicts for the files, or for the store.")
@click.option("--overwrite", is_flag=True, help="Replace the files with the store's, and lose their edits.")
@store_options
@format_option("text", "json")
def pull(keep: Side | None, overwrite: bool, output: str) -> None:
    """Merge the store's changes into the files, variable by variable. In an empty folder, start a workspace.

    \b
    Examples:
      ctx pull
      ctx pull --keep theirs
    """
    if keep and overwrite:
        raise click.UsageError("Give --keep or --overwrite, not both.")
    workspace = folder.find(directory()) or folder.Workspace(directory().absolute())
    store = stores(workspace).open()
    with working():
        pulled = sync.pull(workspace, store, stores().kind, keep, overwrite)
    if output == "json":
        print_problems([*pulled.settled, *pulled.warnings])
        facts: dict[str, Data] = {"revision": pulled.revision.number, "files": list(pulled.files)}
        print_json(facts | {"conflicts": _records(pulled.settled), "warnings": _records(pulled.warnings)})
    else:
        print_pulled(pulled)


def print_pulled(pulled: sync.Pulled) -> None:
    files, number = pulled.files, pulled.revision.number
    print_problems([*pulled.settled, *pulled.warnings])
    if len(files) <= _MOST_FILES:
        say(*(f"{'Removed' if file in pulled.deleted else 'Changed'} {file}" for file in files))
    say(f"Pulled revision {number}: {counted(len(files), 'file') if files else 'no file'} changed.")


def _effect(diff: Diff) -> list[str]:
    if diff.is_empty:
        return ["Runners get what they got before."]
    lines = {
        "Variables": [change.variable for change in diff.changes],
        "Declarations": [declaration.name for declaration in diff.declarations],
        "Environments": [change.environment for change in diff.changes],
        "Jobs": list(diff.jobs),
    }
    return [f"  {title}: {_some(sorted(set(names)))}" for title, names in lines.items() if names]


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def _records(problems: Iterable[Problem]) -> list[Data]:
    return [problem.record() for problem in problems]
