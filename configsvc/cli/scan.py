"""`ctx scan`."""

from collections.abc import Iterator
from pathlib import Path

import click

from configsvc.cli.shared.invocation import stores_with_progress
from configsvc.cli.shared.options import directory_option, format_option
from configsvc.cli.shared.output import print_json, print_problems, print_table, say
from configsvc.commands import scan as scanning
from configsvc.model.text import counted


@click.command()
@click.argument("path", type=Path)
@directory_option
@click.option("--add", is_flag=True, help="Add the missing variables to the jobs' schemas.")
@format_option("table", "json")
def scan(path: Path, add: bool, output: str) -> None:
    """List the variables that Talend, Kettle or Hop jobs use but do not get, or get but do not use.

    \b
    Examples:
      ctx scan etl
      ctx scan etl --add
    """
    with stores_with_progress() as stores:
        found = scanning.scan(stores.files(), path, add, stores.progress)
    print_problems(found.saved.warnings)
    if output == "json":
        jobs = [job._asdict() for job in found.jobs]
        print_json({"jobs": list(jobs), "unused": list(found.unused), "files": list(found.saved.files)})
        return
    if rows := list(_rows(found)):
        print_table(("Job", "Finding", "Variables"), rows)
    missing = sum(len(job.uses) + len(job.variables) for job in found.jobs)
    undecided = sum(len(job.ambiguous) for job in found.jobs)
    say(
        *(f"Changed {file}" for file in found.saved.files),
        f"Scanned {counted(len(found.jobs), 'job')}: {counted(missing, 'variable')} {'added' if add else 'missing'}."
        + (" --add declares them." if missing and not add else "")
        + (f" Choose a group for {counted(undecided, 'other')} in the job's `uses`." if undecided else ""),
    )
    if add and any(job.variables for job in found.jobs):
        say("The new parameters have no value. Give each one with `ctx set`, or with --set when the job runs.")


def _rows(found: scanning.Scan) -> Iterator[tuple[str, str, str]]:
    for job in found.jobs:
        if job.is_new:
            yield job.job, "has no schema", ""
        findings = {
            "needs from a group": job.uses,
            "needs as its own": job.variables,
            "several groups have": [f"{name} ({' or '.join(groups)})" for name, groups in job.ambiguous.items()],
            "never mentions": job.unused,
        }
        yield from ((job.job, finding, ", ".join(names)) for finding, names in findings.items() if names)
    if found.unused:
        yield "", "no job gets", ", ".join(found.unused)
