"""The options and output that the refactoring commands share."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from configsvc.cli.shared.editing import reporting_refusal
from configsvc.cli.shared.output import print_problems, say

if TYPE_CHECKING:
    from configsvc.commands.shared.refactoring import Refactored

_MAX_FILES_LISTED = 20

dry_run_option = click.option("--dry-run", is_flag=True, help="Check the change and list its files, but write nothing.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask before changing what child jobs inherit.")


def confirm_inheritance(preview: "Callable[[], Refactored | None]") -> None:
    """On a terminal, ask before a change that alters what child jobs inherit, and exit unless the user agrees."""
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and (found := preview()) and found.changes_inheritance:
        print_problems(found.warnings)
        if not click.confirm("Only you can tell whether these jobs run each other. Make the change?", err=True):
            say("Nothing was changed.")
            click.get_current_context().exit(1)


def conclusion(done: "Refactored", dry_run: bool) -> str:
    """Return the sentence that says what is proved of a change."""
    apart = "Apart from the exported name, no" if done.renames.exports else "No"
    condition = ", once runners use the new name" if done.renames.jobs or done.renames.customers else ""
    unless = ", unless another job runs it: see the warnings" if done.changes_inheritance else ""
    return f"{apart} job {'would get' if dry_run else 'gets'} anything different{condition}{unless}."


def run_refactoring(change: "Callable[[bool], Refactored]", dry_run: bool, yes: bool = True) -> None:
    """Run a refactoring, then print its problems and the files that it changed. `change` takes `dry_run`."""
    with reporting_refusal():
        if not (dry_run or yes):
            confirm_inheritance(lambda: change(True))
        done = change(dry_run)
    print_problems(done.warnings)
    moved, changed, removed = (
        ("Would move", "Would change", "Would remove") if dry_run else ("Moved", "Changed", "Removed")
    )
    gone = set(done.removed)
    lines = [f"{moved} {old} to {new}" for old, new in done.moved]
    lines += [f"{removed if file in gone else changed} {file}" for file in done.files]
    if not dry_run and len(lines) > _MAX_FILES_LISTED + 1:
        lines[_MAX_FILES_LISTED:] = [f"And {len(lines) - _MAX_FILES_LISTED} more files."]
    say(*lines, conclusion(done, dry_run))
