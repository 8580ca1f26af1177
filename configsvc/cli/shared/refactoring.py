"""The options and output that the refactoring commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from configsvc.cli.shared.editing import reporting_refusal
from configsvc.cli.shared.output import print_problems, say

if TYPE_CHECKING:
    from configsvc.commands.shared.refactoring import Refactored

_MAX_FILES_LISTED = 20

dry_run_option = click.option("--dry-run", is_flag=True, help="Check the change and list its files, but write nothing.")


def conclusion(done: "Refactored", dry_run: bool) -> str:
    """Return the sentence that says what is proved of a change."""
    apart = "Apart from the exported name, no" if done.renames.exports else "No"
    condition = ", once runners use the new name" if done.renames.jobs or done.renames.customers else ""
    unless = ", unless another job runs it: see the warnings" if done.changes_inheritance else ""
    return f"{apart} job {'would get' if dry_run else 'gets'} anything different{condition}{unless}."


def run_refactoring(change: "Callable[[], Refactored]", dry_run: bool) -> None:
    """Run a refactoring, then print its problems and the files that it changed."""
    with reporting_refusal():
        done = change()
    print_problems(done.warnings)
    moved, changed, removed = (
        ("Would move", "Would change", "Would remove") if dry_run else ("Moved", "Changed", "Removed")
    )
    gone = set(done.removed)
    lines = [f"{moved} {old} to {new}" for old, new in done.moved]
    lines += [f"{removed if file in gone else changed} {file}" for file in done.files]
    if not dry_run and len(lines) > _MAX_FILES_LISTED + 1:
        lines[_MAX_FILES_LISTED:] = [f"And {len(lines) - _MAX_FILES_LISTED} more files."]
    say(*lines, *filter(None, [done.state_note]), conclusion(done, dry_run))
