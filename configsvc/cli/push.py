"""`ctx push`."""

import os

import click

from configsvc.cli.shared.change_requests import exit_waiting
from configsvc.cli.shared.diff_output import section_lines
from configsvc.cli.shared.invocation import stores, stores_with_progress
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_problems, printable, say
from configsvc.commands.push import is_empty, refuse_second_store
from configsvc.commands.push import push as push_changes
from configsvc.commands.shared.author import authorship
from configsvc.commands.shared.embedded_state import copy_state, refuse_leaving_state, state_to_copy
from configsvc.model.data import Data
from configsvc.model.diff import Diff
from configsvc.model.text import counted
from configsvc.review.diff.outline import summary
from configsvc.review.diff.rollout_sections import rollout_sections, without_finished
from configsvc.review.diff.rows import plain
from configsvc.store import wire
from configsvc.workspace import ctx_lock

_MAX_NAMES = 8


def _not_blank(_context: click.Context, _option: click.Parameter, message: str) -> str:
    if not message.strip():
        raise click.BadParameter("say what the change is for.")
    return message


@click.command()
@click.option(
    "-m", "--message", required=True, metavar="MESSAGE", callback=_not_blank, help="A description of the change."
)
@click.option("--overwrite", is_flag=True, help="Publish even if that undoes changes or starts a second store.")
@click.option(
    "--state",
    type=click.Choice(["copy", "leave"]),
    help="Whether to copy jobs' state from .ctx/ to a named store. The first push needs it if there is any.",
)
@store_options
@format_option("text", "json")
def push(message: str, overwrite: bool, state: str | None, output: str) -> None:
    """Publish the files as one revision. This is refused if they are invalid or lack changes that are in the store.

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
        stores().refuse_missing_store_name()
    if not state and stores().is_named and is_empty(stores()):
        refuse_leaving_state(stores())
    to_copy = state_to_copy(stores()) if state == "copy" else {}
    with stores_with_progress() as found:
        by = authorship(os.environ, workspace, message)
        published = push_changes(workspace, found.open(create=True, any_lock=True), found.kind, by, overwrite)
    number = published.revision.number
    if to_copy:
        say(f"Copied {counted(copy_state(stores(), to_copy, number, by.author), 'state value')}.")
    print_problems(published.warnings)
    fields: dict[str, Data] = {"revision": number, "new": published.is_new}
    fields |= wire.to_json(published.diff) | {"warnings": [problem.record() for problem in published.warnings]}
    if published.request:
        exit_waiting(published.request, fields if output == "json" else None)
    if output == "json":
        print_json(fields)
    elif published.is_new:
        effect = _effect_lines(published.diff) if published.is_diff_known else []
        print_lines([f"Published revision {number}.", *effect])
        say(f"The store is {found.location}, project {found.project}.")
    else:
        print_lines([f"Nothing to push: the files are revision {number}."])


def _effect_lines(diff: Diff) -> list[str]:
    if diff.is_empty:
        return ["No job's values change."]
    lead = [f"  {summary(diff, between=False)}"] if diff.refactoring else []
    diff = without_finished(diff.apart_from_moves)
    for section in rollout_sections(diff):
        lead += [f"  {plain(section.title)}", *(f"  {line}" for line in section_lines(section))]
    lines = {
        "Variables": [change.variable for change in diff.changes],
        "Schema or environment settings": [declaration.name for declaration in diff.declarations],
        "Environments": [change.environment for change in diff.changes],
        "Jobs": list(diff.jobs),
    }
    return lead + [
        printable(f"  {title}: {_short_list(sorted(set(names)))}") for title, names in lines.items() if names
    ]


def _short_list(names: list[str]) -> str:
    rest = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
