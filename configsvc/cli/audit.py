"""`ctx audit`."""

from datetime import datetime

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import format_option, name_option, period_options, store_options
from configsvc.cli.shared.output import local_time, print_json, print_table
from configsvc.model.access import COUNTED_ACTIONS, AuditEntry, AuditQuery, token_in
from configsvc.model.data import as_text
from configsvc.store import wire


@click.command()
@store_options
@name_option("--env", "environment", "Only this environment.")
@name_option("--job", "job", "Only this job.")
@name_option("--customer", "customer", "Only this customer.")
@click.option("--actor", metavar="NAME", help="Only this token or author.")
@click.option("--action", metavar="ACTION", help="Only this action, such as fetch, run, push, rollback or denied.")
@click.option("--revision", metavar="FIRST[..[LAST]]", help="Only this revision, tag or range, such as 4, 4..6 or 4..")
@period_options
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10_000), default=100, help="How many entries to show. The default is 100."
)
@format_option("table", "json")
def audit(
    revision: str | None, since: datetime | None, until: datetime | None, limit: int, output: str, **names: str | None
) -> None:
    """Show the audit log of who changed and fetched what, newest first.

    \b
    Examples:
      ctx audit --env Production --since 2026-01-01
      ctx audit --revision 1.. --action run
    """
    if any(token_in(name or "") for name in names.values()):
        raise click.UsageError("Give a token's name, not its text.")
    query = AuditQuery(since=since, until=until, limit=limit)
    if revision is not None:
        first, dots, last = revision.partition("..")
        numbers = [stores().revision(at).number for at in (first, (last or "head") if dots else first)]
        query = query._replace(first_revision=min(numbers), last_revision=max(numbers))
    entries = stores().store.admin.audit(query._replace(**names))  # type: ignore[arg-type]
    if output == "json":
        print_json(wire.to_json(wire.Audit(entries)))
    else:
        print_table(("Time", "Actor", "Action", "Context", "Revision", "Count", "Detail"), map(_row, entries))


def _row(entry: AuditEntry) -> list[str]:
    context = " ".join(filter(None, (entry.environment, entry.job, entry.instance, entry.customer)))
    detail = ", ".join(f"{key} {as_text(value)}" for key, value in entry.detail.items())
    return [
        f"{entry.time.astimezone():%Y-%m-%d %H:%M    %z}"
        if entry.action in COUNTED_ACTIONS
        else local_time(entry.time),
        entry.actor,
        entry.action,
        context,
        str(entry.revision or ""),
        str(entry.times),
        detail,
    ]
