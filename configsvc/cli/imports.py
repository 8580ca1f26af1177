"""`ctx import`."""

import os
from pathlib import Path
from typing import Any

import click

from configsvc.cli.import_report import print_as_json, print_for_people
from configsvc.cli.invocation import directory, working
from configsvc.cli.options import Decorator, format_option, name_option, pairs, store_options
from configsvc.cli.output import print_problems
from configsvc.importers.found import ReadOptions
from configsvc.importers.kinds import FLAT
from configsvc.importers.report import WriteOptions
from configsvc.sdk.imports import import_source
from configsvc.workspace import folder


@click.group("import")
def import_group() -> None:
    """Bring existing configuration in. In a folder that is no workspace, this starts one.

    Values that look secret become references, and are listed.

    \b
    Example:
      ctx import properties old.properties --env Test --group billing
    """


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
