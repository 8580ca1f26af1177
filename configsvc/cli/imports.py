"""`ctx import`."""

from pathlib import Path

import click

from configsvc.cli.options import directory, directory_option, format_option, name_option, pairs
from configsvc.cli.output import print_json, print_problems, print_table, say
from configsvc.importers.flat import Report, Target
from configsvc.model.text import counted
from configsvc.sdk.imports import import_properties
from configsvc.workspace import folder


@click.group("import")
def import_group() -> None:
    """Bring existing configuration in. In a folder that is no workspace, this starts one.

    \b
    Example:
      ctx import properties old.properties --env Test --group billing
    """


@import_group.command()
@click.argument("source", type=Path)
@directory_option
@name_option("--env", "environment", "The environment of these values. The default is the file's name.")
@name_option("--group", "group", "The group to put them in. The default is context.", default="context")
@click.option("--map", "renames", multiple=True, metavar="OLD=NEW", callback=pairs, help="Rename an environment.")
@click.option("--vault-prefix", metavar="MOUNT/PATH", help="Refer to secrets in Vault under this, not in OS variables.")
@click.option("--overwrite", is_flag=True, help="Replace values that the environment has already.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and write nothing.")
@format_option("text", "json")
def properties(
    source: Path,
    environment: str | None,
    group: str,
    renames: list[tuple[str, str]],
    vault_prefix: str | None,
    overwrite: bool,
    dry_run: bool,
    output: str,
) -> None:
    """Write a schema and one environment's values from a Java properties file.

    Values that look secret become references, and are listed.

    \b
    Example:
      ctx import properties old.properties --env Test --group billing --vault-prefix secret/etl
    """
    environment = environment or source.stem
    environment = {old.casefold(): new for old, new in renames}.get(environment.casefold(), environment)
    workspace = folder.find(directory()) or folder.Workspace(directory().absolute())
    report, saved = import_properties(workspace, source, Target(environment, group, vault_prefix, overwrite), dry_run)
    print_problems(saved.warnings)
    (_print_as_json if output == "json" else _print_for_people)(report, saved.files, dry_run)


def _secrets(report: Report) -> list[tuple[str, str]]:
    return [(f"{report.group}.{name}", str(reference)) for name, reference in report.secrets.items()]


def _print_as_json(report: Report, files: list[str], dry_run: bool) -> None:
    print_json(
        {
            "environment": report.environment,
            "group": report.group,
            "variables": list(report.imported),
            "secrets": dict(_secrets(report)),
            "files": list(files),
            "notes": list(report.notes),
            "dry_run": dry_run,
        }
    )


def _print_for_people(report: Report, files: list[str], dry_run: bool) -> None:
    say(
        f"Read {counted(len(report.imported), 'variable')} for {report.group} in {report.environment}.",
        *report.notes,
        *[f"{'Would change' if dry_run else 'Changed'} {file}" for file in files] or ["Nothing changed."],
    )
    if report.secrets:
        say("These look secret, so their values were not copied. Put each where its reference points:")
        print_table(("Secret", "Reference"), _secrets(report))
