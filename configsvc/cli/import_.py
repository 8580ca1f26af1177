"""`ctx import`. Its report is a summary as text, and complete as JSON."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.invocation import directory, stores_with_progress
from configsvc.cli.shared.options import Decorator, format_option, name_option, parse_pairs, store_options
from configsvc.cli.shared.output import print_json, print_problems, print_table, problem_subject, say
from configsvc.commands.import_ import import_source
from configsvc.commands.shared.save import Saved
from configsvc.importers.registry import FLAT
from configsvc.importers.report import Report, Secret, WriteOptions
from configsvc.importers.source_model import ReadOptions
from configsvc.model.data import Data
from configsvc.model.problems import Problem
from configsvc.model.text import counted
from configsvc.workspace import folder

_MAX_PER_CODE = 5
_MAX_FILES = 10
_MAX_SECRETS = 50
_DONE = ("stored", "in Vault")
_STATE_MEANINGS = {
    "to copy": "the source has the value in clear text, so copy it from there.",
    "value needed": "the source has no readable value, so get it from whoever owns the secret.",
}

SELECTION_OPTIONS: list[Decorator] = [
    click.option(
        "--map",
        "renames",
        multiple=True,
        metavar="OLD=NEW",
        callback=parse_pairs,
        help="Rename an environment, or merge several by giving them one name.",
    ),
    click.option("--prefer", multiple=True, metavar="NAME", help="The source's environment that wins a merge."),
    click.option(
        "--only-env", "only_environments", multiple=True, metavar="PATTERN", help="Read only these environments."
    ),
    click.option(
        "--only-job", "only_jobs", multiple=True, metavar="PATTERN", help="Read only these jobs and their groups."
    ),
]
_COMMON_OPTIONS: list[Decorator] = [
    name_option("--env", "environment", "The environment to use if the source does not name one."),
    name_option("--group", "group", "The group to use if the source does not name one."),
    *SELECTION_OPTIONS,
    click.option("--vault-prefix", metavar="MOUNT/PATH", help="Refer to secrets in Vault, not in OS variables."),
    click.option(
        "--write-secrets", is_flag=True, help="Store clear-text secrets in Vault. Existing ones are not replaced."
    ),
    click.option("--overwrite", is_flag=True, help="Replace values in the files that differ from the source."),
    click.option("--dry-run", is_flag=True, help="Show what would change without writing anything."),
    format_option("text", "json"),
    store_options,
]


def _print_json_report(report: Report, saved: Saved, dry_run: bool, is_flat: bool) -> None:
    record: dict[str, Data] = {
        "environments": [*report.environments],
        "groups": {name: [*variables] for name, variables in report.groups.items()},
        "jobs": {name: [*variables] for name, variables in report.jobs.items()},
        "overrides": report.overrides,
        "references": [_record(secret) for secret in report.secrets],
        "files": [*saved.files],
        "dry_run": dry_run,
    }
    for name in ("notes", "kept", "replaced", "left_out", "to_do", "suspicious"):
        record[name] = [problem.record() for problem in getattr(report, name)]
    record["warnings"] = [problem.record() for problem in saved.warnings]
    if is_flat:
        [(group, variables)] = report.groups.items()
        record |= {"environment": report.environments[0], "group": group, "variables": [*variables]}
        record["secrets"] = {secret.variable: str(secret.reference) for secret in report.secrets}
    print_json(record)


def _record(secret: Secret) -> Data:
    return {
        "variable": secret.variable,
        "environment": secret.environment,
        "context": secret.context,
        "reference": str(secret.reference),
        "part": secret.is_part,
        "state": secret.state,
    }


def _print_text_report(report: Report, saved: Saved, dry_run: bool) -> None:
    variables = sum(map(len, [*report.groups.values(), *report.jobs.values()]))
    counts = [(variables, "variable"), (len(report.groups), "group"), (len(report.jobs), "job")]
    summary = ", ".join(counted(*count) for count in [*counts, (report.overrides, "override")] if count[0])
    where = f" for {', '.join(report.environments)}" if report.environments else ""
    verb, files = "Would change" if dry_run else "Changed", saved.files
    say(
        f"Read {summary}{where}." if summary else "Found nothing to import.",
        *[f"{verb} {file}" for file in (files if len(files) <= _MAX_FILES else [counted(len(files), "file")])]
        or ["Nothing changed."],
        *_section("Notes", report.notes),
        *_section("Left out", report.left_out),
        *_section("Left unchanged in the files", report.kept),
        *_section("Would be replaced" if dry_run else "Replaced", report.replaced, len(report.replaced)),
        *_section("Looks wrong", report.suspicious),
        *_section("Needs manual work", report.to_do + saved.warnings),
    )
    pending = [secret for secret in report.secrets if secret.state not in _DONE]
    if done := len(report.secrets) - len(pending):
        say(f"Vault holds {counted(done, 'secret')} of this source.")
    if pending:
        say("These look secret, so their values are not in the files. Put each where its reference points:")
        print_table(("Secret", "Reference", "State"), map(_row, pending[:_MAX_SECRETS]))
        if len(pending) > _MAX_SECRETS:
            say(_more(len(pending) - _MAX_SECRETS))
        states = {secret.state for secret in pending}
        say(*(f'"{state}" means that {meaning}' for state, meaning in _STATE_MEANINGS.items() if state in states))


def _row(secret: Secret) -> tuple[str, str, str]:
    name = problem_subject(
        Problem("", "", environment=secret.environment, variable=secret.variable, context=secret.context)
    )
    return name, str(secret.reference), secret.state + (" (only the password inside it)" if secret.is_part else "")


def _section(title: str, problems: list[Problem], limit: int = _MAX_PER_CODE) -> Iterator[str]:
    by_code: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_code.setdefault(problem.code, []).append(problem)
    if problems:
        yield f"{title} ({sum(map(len, by_code.values()))}):"
    for same_code in by_code.values():
        for problem in same_code[:limit]:
            place = ":".join(str(part) for part in (problem.file, problem.line) if part)
            yield "  " + ": ".join(filter(None, (place, problem_subject(problem), problem.message)))
        if len(same_code) > limit:
            yield f"  {_more(len(same_code) - limit)}"
        if same_code[0].hint:
            yield f"    {same_code[0].hint}"


def _more(count: int) -> str:
    return f"... and {count} more, which --format json lists."


@click.group("import")
def import_group() -> None:
    """Import existing configuration. Outside a workspace, this creates one.

    Values that look like secrets are replaced by references, and are listed.

    \b
    Example:
      ctx import properties old.properties --env Test --group billing
    """


def _add_subcommand(kind: str, text: str, example: str, *extra_options: Decorator, is_url: bool = False) -> None:
    def run(source: Path | str, output: str, **given: Any) -> None:
        flags = set(WriteOptions._fields) - {"environment", "engine"}
        writing = WriteOptions(**{name: given.pop(name) for name in flags})
        workspace = folder.find(directory()) or folder.Workspace(directory().absolute())
        timeout = click.get_current_context().meta["timeout"]
        with stores_with_progress() as stores:
            reading = ReadOptions(**given, progress=stores.progress, environ=os.environ)
            report, saved = import_source(workspace, kind, source, reading, writing, timeout)
        if output == "json":
            print_problems(saved.warnings)
            _print_json_report(report, saved, writing.dry_run, kind in FLAT)
        else:
            _print_text_report(report, saved, writing.dry_run)

    command: Any = run
    argument = click.argument("source", metavar="URL") if is_url else click.argument("source", type=Path)
    for decorate in reversed([argument, *extra_options, *_COMMON_OPTIONS]):
        command = decorate(command)
    import_group.command(kind, help=f"{text}\n\n\b\nExample:\n  ctx import {kind} {example}")(command)


_add_subcommand(
    "properties",
    "Import a schema and one environment's values from a Java properties file.\n\n"
    "By default, the environment is the file's name and the group is `context`.",
    "old.properties --env Test --group billing --vault-prefix secret/etl",
)


_add_subcommand(
    "dotenv",
    "Import a schema and one environment's values from a dotenv file.\n\n"
    "A name such as .env.production gives the environment. The default group is `context`.",
    ".env.test --group billing",
)


_add_subcommand(
    "talend",
    "Import a Talend project, a context folder, an exported zip or a built job.",
    "talend-project --map PRD=Production --vault-prefix secret/etl",
)


_add_subcommand(
    "kettle",
    "Import kettle.properties, and the parameters of jobs and transformations.",
    "kettle.properties --env Test",
)


_add_subcommand("hop", "Import Hop's environment files, workflows and pipelines.", "hop-project --env Test")


_add_subcommand(
    "csv",
    "Import a CSV file with a row for each variable and a column for each environment.",
    "contexts.csv --group billing",
    click.option("--separator", metavar="TEXT", help="The column separator. By default, it is detected."),
)


_add_subcommand(
    "xlsx",
    "Import a workbook with a row for each variable and a column for each environment.",
    "contexts.xlsx --group billing",
    click.option("--sheet", metavar="NAME", help="Read only this sheet."),
)


_add_subcommand(
    "table",
    "Import a database table with key and value columns. Rows for a job or a customer become overrides.",
    "env:CONTEXT_DB --env Test --group billing",
    click.option("--table", metavar="NAME", help="The table. The default is talend_context."),
    click.option("--project", metavar="NAME", help="Read only this project's rows."),
    is_url=True,
)


_add_subcommand(
    "jdbc",
    "Create a group with a connection from a JDBC URL.",
    "jdbc:postgresql://db.example.com/billing --env Test --group billing_db",
    is_url=True,
)
