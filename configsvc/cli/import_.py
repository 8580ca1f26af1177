"""`ctx import`. It has a subcommand for each kind of source."""

import os
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.import_report import Commands, print_json_report, print_list, print_summary
from configsvc.cli.shared.invocation import directory, stores_with_progress
from configsvc.cli.shared.options import Decorator, format_option, name_option, parse_pairs, store_options
from configsvc.cli.shared.output import print_problems
from configsvc.commands.import_ import import_source
from configsvc.importers.registry import FLAT
from configsvc.importers.report import WriteOptions
from configsvc.importers.source_model import ReadOptions
from configsvc.model.passwords import may_hold_secret
from configsvc.workspace import folder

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
    click.option("--seal", is_flag=True, help="Seal clear-text secrets to their environment's keys, in the files."),
    click.option("--vault-prefix", metavar="MOUNT/PATH", help="Refer to secrets in Vault, not in OS variables."),
    click.option(
        "--write-secrets", is_flag=True, help="Store clear-text secrets in Vault. Existing ones are not replaced."
    ),
    click.option("--overwrite", is_flag=True, help="Replace values in the files that differ from the source."),
    click.option("--dry-run", is_flag=True, help="Show what would change without writing anything."),
    click.option(
        "--list",
        "topic",
        metavar="TOPIC",
        help="Write nothing, and list `secrets`, `files`, a kind of finding, or `all`.",
    ),
    format_option("text", "json"),
    store_options,
]


def _commands(kind: str, source: Path | str, is_saved: bool) -> Commands:
    """Rebuild the running command for the report to suggest, without the options that imported.json remembers."""
    context = click.get_current_context()
    where = ["-C", str(directory())] if "directory" in context.meta else []
    is_secret = isinstance(source, str) and may_hold_secret(source)
    words = ["ctx", "import", kind, "URL" if is_secret else str(source), *where]
    skipped = {"dry_run", "output", "topic"}
    skipped |= {"renames", "prefer", "vault_prefix"} if is_saved else set()
    for option in context.command.params:
        if isinstance(option, click.Option) and option.name not in skipped:
            given = context.params.get(option.name or "")
            if isinstance(given, bool):
                words += option.opts[:1] if given else option.secondary_opts
                continue
            for value in [given] if isinstance(given, str) else given or ():
                words += [option.opts[0], value if isinstance(value, str) else "=".join(value)]
    return Commands(words, where)


@click.group("import")
def import_group() -> None:
    """Import existing configuration. Outside a workspace, this creates one.

    Values that look like secrets are replaced by references, and are listed. --seal encrypts them instead.

    \b
    Example:
      ctx import properties old.properties --env Test --group billing
    """


def _add_subcommand(kind: str, text: str, example: str, *extra_options: Decorator, is_url: bool = False) -> None:
    def run(source: Path | str, output: str, topic: str | None, **given: Any) -> None:
        flags = set(WriteOptions._fields) - {"environment", "engine"}
        writing = WriteOptions(**{name: given.pop(name) for name in flags & given.keys()})
        writing = writing._replace(dry_run=writing.dry_run or topic is not None)
        workspace = folder.find(directory()) or folder.Workspace(directory().absolute())
        timeout = click.get_current_context().meta["timeout"]
        with stores_with_progress() as stores:
            reading = ReadOptions(**given, progress=stores.progress, environ=os.environ)
            report, saved = import_source(workspace, kind, source, reading, writing, timeout)
        if output == "json":
            print_problems(saved.warnings)
            print_json_report(report, saved, writing.dry_run, kind in FLAT)
        elif topic is not None:
            print_list(report, saved, topic, _commands(kind, source, is_saved=False))
        else:
            print_summary(report, saved, writing.dry_run, _commands(kind, source, is_saved=not writing.dry_run))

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


for _kind, _also, _example in (
    ("json", "It also reads what `airflow variables export` writes.", "variables.json --env Test --group billing"),
    ("yaml", "It also reads Spring's profiles and Rails' sections.", "application.yml --group billing"),
    ("toml", "It also reads Dynaconf's settings.", "settings.toml --group billing"),
):
    _add_subcommand(
        _kind,
        f"Import a {_kind.upper()} file of settings, or a folder of them.\n\n"
        f"A file is for one environment, or has a section for each. {_also}",
        _example,
        click.option(
            "--flatten/--no-flatten",
            default=None,
            help="Give nested values names such as db.host, or keep each mapping as one JSON value.",
        ),
    )


_add_subcommand(
    "talend",
    "Import a Talend project, a context folder, an exported zip, a built job or implicit-load files.",
    "talend-project --map PRD=Production --vault-prefix secret/etl",
    click.option("--separator", metavar="TEXT", help="An implicit-load file's separator. By default, it is detected."),
    click.option(
        "--join-references", is_flag=True, help="Give one reference to the copies of a password that 0.2.0 imported."
    ),
)


_add_subcommand(
    "kettle",
    "Import kettle.properties, JNDI data sources, and the parameters of jobs and transformations.",
    "kettle.properties --env Test",
)


_add_subcommand(
    "jndi",
    "Import Kettle's JNDI data sources. Each becomes a group with a connection.",
    "simple-jndi/jdbc.properties --env Test",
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
