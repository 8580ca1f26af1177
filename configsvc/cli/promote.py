"""`ctx promote`."""

from collections.abc import Iterator

import click

from configsvc.cli.shared.diff_output import print_diff, wrap_names
from configsvc.cli.shared.editing import run_edit
from configsvc.cli.shared.invocation import stores_with_progress
from configsvc.cli.shared.options import completer_for, format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, printable, styled
from configsvc.commands import promote as promotion
from configsvc.commands.promote import Promoted
from configsvc.commands.shared.save import Saved
from configsvc.model.data import Data
from configsvc.resolve.plan import Selection
from configsvc.review.diff.sides import Who
from configsvc.review.promote import REASONS, Skipped
from configsvc.store import wire


@click.command()
@click.argument("source", metavar="FROM[@TAG|@REVISION]", shell_complete=completer_for("environments"))
@click.argument("target", metavar="TO", shell_complete=completer_for("environments"))
@click.argument("names", metavar="[GROUP[.NAME]]...", nargs=-1, shell_complete=completer_for("variables"))
@store_options
@click.option("--all", "everything", is_flag=True, help="Promote every group, and the jobs' own variables.")
@name_option("--job", "job", "Change only what this job gets, with overrides.")
@name_option("--customer", "customer", "Change only what this customer gets, with overrides.")
@click.option("--dry-run", is_flag=True, help="Show what would change without writing anything.")
@format_option("table", "json")
def promote(
    source: str,
    target: str,
    names: tuple[str, ...],
    everything: bool,
    job: str | None,
    customer: str | None,
    dry_run: bool,
    output: str,
) -> None:
    """Copy values and overrides into another environment's files.

    Afterwards, jobs get the same values in TO as in FROM. Secrets and per_environment values are not copied, and are
    listed.

    \b
    Examples:
      ctx promote Production Test --all --dry-run
      ctx promote Production Test hr_db.pool_max
      ctx promote Production Test --job load_employees
    """
    if (names and everything) or not (names or everything or job or customer):
        raise click.UsageError("Either name the groups or variables to promote, or use --all.")

    def edit() -> Saved:
        with stores_with_progress() as stores:
            done = promotion.promote(stores, source, target, names or None, dry_run, Who(job, None, customer))
        if output == "json":
            skipped: list[Data] = [{"variable": v, **who._asdict(), "reason": why} for v, who, why in done.skipped]
            print_json(wire.to_json(done.diff) | {"left": skipped, "files": list(done.saved.files), "dry_run": dry_run})
        elif done.diff.is_empty:
            print_lines(_skipped_lines(done))
        else:
            print_diff(done.diff, "before", "after")
            print_lines(["", *_skipped_lines(done)] if done.skipped else [])
        return done.saved

    run_edit(edit, "Would change" if dry_run else "Changed")


def _skipped_lines(done: Promoted) -> Iterator[str]:
    if done.skipped:
        yield styled(printable(f"Left as it is in {done.target} ({len(done.skipped):,})"), bold=True)
    for reason, text in REASONS.items():
        if names := [_label(skip) for skip in done.skipped if skip.reason == reason]:
            yield printable(f"  {text.format(source=done.source, target=done.target)}:")
            yield from (f"  {line}" for line in wrap_names(names))


def _label(skip: Skipped) -> str:
    label = Selection("", *skip.context).label
    return printable(f"{skip.variable} ({label})" if label else skip.variable)
