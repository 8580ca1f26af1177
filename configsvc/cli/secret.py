"""`ctx secret keygen`, `set`, `reseal` and `list`."""

import click

from configsvc.cli.shared.invocation import new_run
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json
from configsvc.cli.shared.secret_list import print_secrets, secrets_record, value_problems
from configsvc.cli.shared.selection import version_options
from configsvc.commands.secret.list import list_secrets
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal, errors

_environment_option = name_option(
    "--env", "environment", "The environment. The default is CTX_ENV.", envvar="CTX_ENV", required=True
)


@click.group()
def secret() -> None:
    """Seal secrets into the files, manage their keys, and list secrets of every kind.

    \b
    Example:
      ctx secret list --env Production
    """


@secret.command("list")
@store_options
@_environment_option
@version_options
@click.option("--live", is_flag=True, help="Read each one on this machine, and fail if any is missing.")
@click.option("--all", "unfold", is_flag=True, help="Show the rows and jobs that are otherwise only counted.")
@format_option("table", "json")
def list_command(snapshot: Snapshot, environment: str, live: bool, unfold: bool, output: str) -> None:
    """List an environment's secrets, where each is kept, and which jobs get it.

    No value is printed, and no credentials are created.

    \b
    Examples:
      ctx secret list --env Staging
      ctx secret list --env Production --live
    """
    secrets = list_secrets(snapshot, environment, new_run().providers if live else None)
    if output == "json":
        print_json(secrets_record(secrets))
    else:
        print_secrets(secrets, snapshot.environment(environment).name, unfold)
    if failures := errors(value_problems(secrets)):
        raise SystemExit(Refusal(*failures).status)
