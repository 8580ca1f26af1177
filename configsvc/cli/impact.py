"""`ctx impact`."""

from collections import defaultdict
from collections.abc import Iterable

import click

from configsvc.cli.shared.options import completer_for, format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_table, say
from configsvc.cli.shared.selection import version_options
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data
from configsvc.model.text import counted
from configsvc.resolve.plan import Selection
from configsvc.review.impact import LOAD, RULE, Dependent, Impact, Runner
from configsvc.review.impact import impact as find_impact

_THROUGH = {LOAD: "through its load", RULE: "through a rule"}


@click.command()
@click.argument("name", metavar="GROUP[.NAME]|REFERENCE", shell_complete=completer_for("variables"))
@store_options
@name_option("--env", "environments", "Only this environment. Can be repeated.", multiple=True)
@version_options
@format_option("table", "json")
def impact(name: str, environments: tuple[str, ...], snapshot: Snapshot, output: str) -> None:
    """List the jobs, instances and variables that depend on a group, variable or reference.

    A reference is KIND:TARGET, such as vault:MOUNT/PATH or aws:NAME (with or without #KEY), env:NAME or file:PATH.
    References are not read.

    \b
    Examples:
      ctx impact hr_db.host --env Production
      ctx impact vault:secret/staging/hr
    """
    found = find_impact(snapshot, name, environments)
    if output == "json":
        print_json(_record(found))
        return
    if found.variables:
        rows = _merged(((d.environment, _variable(d)) for d in found.variables), found.environments, column=2)
        print_table(("Variable", "From", "Environments", "Defined at"), rows)
    if found.runners:
        print_lines([""] if found.variables else [])
        rows = _merged(((r.environment, _runner(r)) for r in found.runners), found.environments, column=1)
        print_table(("Job", "Environments", "Notes" if any(row[2] for row in rows) else ""), rows)
    if found.variables or found.runners:
        variables = {dependent.variable for dependent in found.variables}
        say(f"Depending on {name}: {counted(len(found.jobs), 'job')}, {counted(len(variables), 'variable')}.")
    else:
        say(f"Nothing depends on {name}.")


def _variable(dependent: Dependent) -> tuple[str, ...]:
    label = Selection("", dependent.job, dependent.instance, dependent.customer).label
    return dependent.variable + (f" ({label})" if label else ""), ", ".join(dependent.via), str(dependent.origin)


def _runner(runner: Runner) -> tuple[str, ...]:
    notes = [
        _THROUGH.get(runner.through),
        f"only for {', '.join(runner.only_customers)}" if runner.only_customers else None,
        f"except for {', '.join(runner.except_customers)}" if runner.except_customers else None,
        f"with the rollout {' and '.join(runner.rollouts)}" if runner.rollouts else None,
    ]
    return runner.job + (f" (instance {runner.instance})" if runner.instance else ""), "; ".join(filter(None, notes))


def _merged(rows: Iterable[tuple[str, tuple[str, ...]]], searched: list[str], column: int) -> list[tuple[str, ...]]:
    """Merge rows that are the same in several environments, and list those environments in the given column."""
    where: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for environment, row in rows:
        where[row].append(environment)
    return [
        (*row[:column], "all" if names == searched and len(names) > 2 else ", ".join(names), *row[column:])
        for row, names in sorted(where.items())
    ]


def _record(found: Impact) -> dict[str, Data]:
    return {
        "jobs": list(found.jobs),
        "runners": [_runner_record(runner) for runner in found.runners],
        "variables": [_variable_record(dependent) for dependent in found.variables],
    }


def _runner_record(runner: Runner) -> Data:
    return {field: list(value) if isinstance(value, tuple) else value for field, value in runner._asdict().items()}


def _variable_record(dependent: Dependent) -> Data:
    fields = {field: value for field, value in dependent._asdict().items() if field != "origin"}
    return fields | {"via": list(dependent.via), "file": dependent.origin.file, "line": dependent.origin.line}
