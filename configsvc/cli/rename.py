"""`ctx rename group`, `variable`, `job`, `customer` and `cancel`."""

import click

from configsvc.cli.shared.invocation import stores, workspace
from configsvc.cli.shared.options import completer_for, directory_option, name_option, store_options
from configsvc.cli.shared.output import say
from configsvc.cli.shared.refactoring import dry_run_option, run_refactoring
from configsvc.cli.shared.state_renames import rename_arguments
from configsvc.commands import refactor
from configsvc.commands.shared.state_renames import cancel_rename
from configsvc.model.state_renames import StateRename


@click.group()
def rename() -> None:
    """Rename a group, variable, job or customer.

    Every mention in the files is rewritten. The change is refused unless every job gets what it got before. Jobs'
    state follows. To rename an environment, use `ctx env rename`.

    \b
    Example:
      ctx rename group hr_db people_db
    """


@rename.command()
@click.argument("old", shell_complete=completer_for("groups"))
@click.argument("new")
@directory_option
@dry_run_option
def group(old: str, new: str, dry_run: bool) -> None:
    """Rename a group.

    \b
    Example:
      ctx rename group hr_db people_db
    """
    run_refactoring(lambda: refactor.rename_group(workspace(), old, new, dry_run), dry_run)


@rename.command()
@click.argument("old", shell_complete=completer_for("variables"))
@click.argument("new")
@store_options
@name_option("--job", "job", "Rename one of this job's own variables.")
@click.option("--rename-export", is_flag=True, help="Also change the name that jobs get.")
@dry_run_option
def variable(old: str, new: str, job: str | None, rename_export: bool, dry_run: bool) -> None:
    """Rename a variable. Jobs still get it under its old name, through `export_as`.

    OLD is GROUP.NAME. NEW is GROUP.NAME, or a name in the same group.

    \b
    Example:
      ctx rename variable hr_db.host hr_db.server
    """
    run_refactoring(lambda: refactor.rename_variable(stores(), old, new, job, rename_export, dry_run), dry_run)


@rename.command()
@click.argument("old", shell_complete=completer_for("jobs"))
@click.argument("new")
@store_options
@dry_run_option
def job(old: str, new: str, dry_run: bool) -> None:
    """Rename a job, and warn of tokens that are limited to the old name.

    \b
    Example:
      ctx rename job load_employees load_staff
    """
    run_refactoring(lambda: refactor.rename_job_or_customer(stores(), "job", old, new, dry_run), dry_run)


@rename.command()
@click.argument("old", shell_complete=completer_for("customers"))
@click.argument("new")
@store_options
@dry_run_option
def customer(old: str, new: str, dry_run: bool) -> None:
    """Rename a customer, and warn of tokens that are limited to the old name.

    \b
    Example:
      ctx rename customer acme acme_group
    """
    run_refactoring(lambda: refactor.rename_job_or_customer(stores(), "customer", old, new, dry_run), dry_run)


@rename.command()
@rename_arguments
@store_options
def cancel(kind: str, old: str, new: str, job: str | None) -> None:
    """Tell the store that jobs' state must not follow from OLD to NEW. No file changes.

    Use it when a rename was abandoned, or when NEW replaces OLD and is unrelated to it.

    \b
    Example:
      ctx rename cancel customer acme acme_group
    """
    rename = StateRename(kind, old, new, job or "")
    cancel_rename(stores(), rename)
    say(f"State will not follow a rename of {rename}.")
