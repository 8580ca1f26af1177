"""`ctx blame`."""

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import completer_for, format_option, name_option, store_options
from configsvc.cli.shared.output import display_value, local_time, print_json, print_table
from configsvc.commands import blame as blames
from configsvc.model.revisions import Blamed
from configsvc.resolve.plan import Selection
from configsvc.store import wire


@click.command()
@click.argument("subject", metavar="GROUP[.NAME]", shell_complete=completer_for("groups"))
@store_options
@name_option("--env", "environment", "The environment. The default is CTX_ENV.", envvar="CTX_ENV", required=True)
@name_option("--job", "job", "Hide other jobs' overrides. The group `job` then means this job's own variables.")
@name_option("--customer", "customer", "Hide other customers' overrides.")
@format_option("table", "json")
def blame(subject: str, environment: str, job: str | None, customer: str | None, output: str) -> None:
    """Show who last changed each published value of a group, including overrides and rollouts.

    \b
    Examples:
      ctx blame hr_db --env Production
      ctx blame hr_db.pool_max --env Production --job load_employees
    """
    rows = blames.blame(stores(), subject, Selection(environment, job, customer=customer))
    if output == "json":
        print_json(wire.to_json(wire.Blame.from_rows(rows)))
    else:
        table = [["Variable", "For", "Value", "Revision", "Time", "Author", "Message"], *map(_row, rows)]
        if not any(row.job or row.customer or row.rollout for row in rows):
            table = [[name, *rest] for name, _, *rest in table]
        print_table(table[0], table[1:])


def _row(row: Blamed) -> list[str]:
    owner = ", ".join(
        f"{part} {name}" for part in ("job", "instance", "customer", "rollout") if (name := getattr(row, part))
    )
    revision = row.revision
    facts = str(revision.number), local_time(revision.time), revision.author, revision.subject
    return [row.name, owner, "(override removed)" if row.removed else display_value(row.value), *facts]
