"""`ctx blame`."""

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import completing, format_option, name_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_table, shown
from configsvc.commands import blame as blames
from configsvc.model.revisions import Blamed
from configsvc.resolve.plan import Selection
from configsvc.store import wire


@click.command()
@click.argument("subject", metavar="GROUP[.NAME]", shell_complete=completing("groups"))
@store_options
@name_option("--env", "environment", "The environment. Also CTX_ENV.", envvar="CTX_ENV", required=True)
@name_option("--job", "job", "Leave out the overrides of other jobs. With it, the group `job` is its own variables.")
@name_option("--customer", "customer", "Leave out the overrides of other customers.")
@format_option("table", "json")
def blame(subject: str, environment: str, job: str | None, customer: str | None, output: str) -> None:
    """Say who last changed each of a group's published values, and each override of a job or a customer.

    \b
    Examples:
      ctx blame hr_db --env Production
      ctx blame hr_db.pool_max --env Production --job load_employees
    """
    rows = blames.blame(stores(), subject, Selection(environment, job, customer=customer))
    if output == "json":
        print_json(wire.to_json(wire.Blame.from_rows(rows)))
    else:
        table = [["Variable", "For", "Value", "Revision", "Time", "Author", "Message"], *map(_blamed, rows)]
        if not any(row.job or row.customer for row in rows):
            table = [[name, *rest] for name, _, *rest in table]
        print_table(table[0], table[1:])


def _blamed(row: Blamed) -> list[str]:
    whose = ", ".join(f"{part} {name}" for part in ("job", "instance", "customer") if (name := getattr(row, part)))
    revision = row.revision
    facts = str(revision.number), local_time(revision.time), revision.author, revision.subject
    return [row.name, whose, "(override removed)" if row.removed else shown(row.value), *facts]
