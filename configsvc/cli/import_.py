"""`ctx import`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.invocation import directory, working
from configsvc.cli.shared.options import Decorator, format_option, name_option, pairs, store_options
from configsvc.cli.shared.output import print_json, print_problems, print_table, say, subject
from configsvc.commands.import_ import import_source
from configsvc.commands.shared.save import Saved
from configsvc.importers.registry import FLAT
from configsvc.importers.report import Report, Secret, WriteOptions
from configsvc.importers.source_model import ReadOptions
from configsvc.model.data import Data
from configsvc.model.problems import Problem
from configsvc.model.text import counted
from configsvc.workspace import folder

_SHOWN_OF_A_KIND = 5
_SHOWN_FILES = 10
_SHOWN_SECRETS = 50
_DONE = ("stored", "in Vault")

_COMMON: list[Decorator] = [
    name_option("--env", "environment", "The environment of values whose source names none."),
    name_option("--group", "group", "The group of variables whose source names none."),
    click.option("--map", "renames", multiple=True, metavar="OLD=NEW", callback=pairs, help="Rename an environment."),
    click.option("--vault-prefix", metavar="MOUNT/PATH", help="Refer to secrets in Vault, not in OS variables."),
    click.option("--write-secrets", is_flag=True, help="Store clear secrets in Vault, never over one that is there."),
    click.option("--overwrite", is_flag=True, help="Replace what the files say otherwise than the source."),
    click.option("--dry-run", is_flag=True, help="Say what would change, and write nothing."),
    format_option("text", "json"),
    store_options,
]


def print_as_json(report: Report, saved: Saved, dry_run: bool, is_flat: bool) -> None:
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


def print_for_people(report: Report, saved: Saved, dry_run: bool) -> None:
    variables = sum(map(len, [*report.groups.values(), *report.jobs.values()]))
    counts = [(variables, "variable"), (len(report.groups), "group"), (len(report.jobs), "job")]
    came = ", ".join(counted(*count) for count in [*counts, (report.overrides, "override")] if count[0])
    where = f" for {', '.join(report.environments)}" if report.environments else ""
    verb, files = "Would change" if dry_run else "Changed", saved.files
    say(
        f"Read {came}{where}." if came else "Found nothing to import.",
        *[f"{verb} {file}" for file in (files if len(files) <= _SHOWN_FILES else [counted(len(files), "file")])]
        or ["Nothing changed."],
        *_section("Notes", report.notes),
        *_section("Left out", report.left_out),
        *_section("Kept as the files have it", report.kept),
        *_section("Would be replaced" if dry_run else "Replaced", report.replaced, len(report.replaced)),
        *_section("Looks wrong", report.suspicious),
        *_section("Needs a person", report.to_do + saved.warnings),
    )
    open_ones = [secret for secret in report.secrets if secret.state not in _DONE]
    if done := len(report.secrets) - len(open_ones):
        say(f"Vault holds {counted(done, 'secret')} of this source.")
    if open_ones:
        say("These look secret, so their values are not in the files. Put each where its reference points:")
        print_table(("Secret", "Reference", "State"), map(_row, open_ones[:_SHOWN_SECRETS]))
        if len(open_ones) > _SHOWN_SECRETS:
            say(_more(len(open_ones) - _SHOWN_SECRETS))


def _row(secret: Secret) -> tuple[str, str, str]:
    name = subject(Problem("", "", environment=secret.environment, variable=secret.variable, context=secret.context))
    return name, str(secret.reference), secret.state + (" (only the password inside it)" if secret.is_part else "")


def _section(title: str, problems: list[Problem], most: int = _SHOWN_OF_A_KIND) -> Iterator[str]:
    by_code: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_code.setdefault(problem.code, []).append(problem)
    if problems:
        yield f"{title} ({sum(map(len, by_code.values()))}):"
    for alike in by_code.values():
        for problem in alike[:most]:
            place = ":".join(str(part) for part in (problem.file, problem.line) if part)
            yield "  " + ": ".join(filter(None, (place, subject(problem), problem.message)))
        if len(alike) > most:
            yield f"  {_more(len(alike) - most)}"
        if alike[0].hint:
            yield f"    {alike[0].hint}"


def _more(count: int) -> str:
    return f"... and {count} more, which --format json lists."


@click.group("import")
def import_group() -> None:
    """Bring existing configuration in. In a folder that is no workspace, this starts one.

    Values that look secret become references, and are listed.

    \b
    Example:
      ctx import properties old.properties --env Test --group billing
    """


def _command(kind: str, text: str, example: str, *own: Decorator, is_url: bool = False) -> None:
    def run(source: Path | str, output: str, **given: Any) -> None:
        flags = ("renames", "vault_prefix", "overwrite", "write_secrets", "dry_run")
        writing = WriteOptions(**{name: given.pop(name) for name in flags})
        workspace = folder.find(directory()) or folder.Workspace(directory().absolute())
        timeout = click.get_current_context().meta["timeout"]
        with working() as stores:
            reading = ReadOptions(**given, progress=stores.progress, environ=os.environ)
            report, saved = import_source(workspace, kind, source, reading, writing, timeout)
        if output == "json":
            print_problems(saved.warnings)
            print_as_json(report, saved, writing.dry_run, kind in FLAT)
        else:
            print_for_people(report, saved, writing.dry_run)

    command: Any = run
    argument = click.argument("source", metavar="URL") if is_url else click.argument("source", type=Path)
    for decorate in reversed([argument, *own, *_COMMON]):
        command = decorate(command)
    import_group.command(kind, help=f"{text}\n\n\b\nExample:\n  ctx import {kind} {example}")(command)


_command(
    "properties",
    "Write a schema and one environment's values from a Java properties file.\n\n"
    "The environment is the file's name and the group is context, unless they are given.",
    "old.properties --env Test --group billing --vault-prefix secret/etl",
)


_command(
    "dotenv",
    "Write a schema and one environment's values from a dotenv file.\n\n"
    "A name such as .env.production gives the environment. The group is context, unless it is given.",
    ".env.test --group billing",
)


_command(
    "talend",
    "Bring in a Talend project, a context folder, an exported zip or a built job.",
    "talend-project --map PRD=Production --vault-prefix secret/etl",
)


_command(
    "kettle",
    "Bring in kettle.properties, and the parameters of jobs and transformations.",
    "kettle.properties --env Test",
)


_command("hop", "Bring in Hop's environment files, workflows and pipelines.", "hop-project --env Test")


_command(
    "csv",
    "Bring in a sheet with a row for each variable and a column for each environment.",
    "contexts.csv --group billing",
    click.option("--separator", metavar="TEXT", help="What parts the columns. The default is to find out."),
)


_command(
    "xlsx",
    "Bring in a workbook with a row for each variable and a column for each environment.",
    "contexts.xlsx --group billing",
    click.option("--sheet", metavar="NAME", help="Read only this sheet."),
)


_command(
    "table",
    "Bring in a database table with key and value columns. Rows for a job or a customer become overrides.",
    "env:CONTEXT_DB --env Test --group billing",
    click.option("--table", metavar="NAME", help="The table. The default is talend_context."),
    click.option("--project", metavar="NAME", help="Read only this project's rows."),
    is_url=True,
)


_command(
    "jdbc",
    "Make a group with a connection from a JDBC URL.",
    "jdbc:postgresql://db.example.com/billing --env Test --group billing_db",
    is_url=True,
)
