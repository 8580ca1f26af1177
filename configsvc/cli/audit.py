"""`ctx audit`."""

from datetime import UTC, datetime

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_table
from configsvc.commands.shared.times import read_duration, read_moment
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
@click.option("--since", metavar="TIME", help="Start at this time, date or age, such as 1h.")
@click.option("--until", metavar="TIME", help="End at this time, date (inclusive) or age.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10_000), default=100, help="How many entries to show. The default is 100."
)
@format_option("table", "json")
def audit(
    revision: str | None, since: str | None, until: str | None, limit: int, output: str, **names: str | None
) -> None:
    """Show the audit log of who changed and fetched what, newest first.

    \b
    Examples:
      ctx audit --env Production --since 2026-01-01
      ctx audit --revision 1.. --action run
    """
    if any(token_in(name or "") for name in names.values()):
        raise click.UsageError("Give a token's name, not its text.")
    query = AuditQuery(since=_parse_time(since, end=False), until=_parse_time(until, end=True), limit=limit)
    if revision is not None:
        first, dots, last = revision.partition("..")
        numbers = [stores().revision(at).number for at in (first, (last or "head") if dots else first)]
        query = query._replace(first_revision=min(numbers), last_revision=max(numbers))
    entries = stores().store.admin.audit(query._replace(**names))  # type: ignore[arg-type]
    if output == "json":
        print_json(wire.to_json(wire.Audit(entries)))
    else:
        print_table(("Time", "Actor", "Action", "Context", "Revision", "Count", "Detail"), map(_row, entries))


def _parse_time(text: str | None, end: bool) -> datetime | None:
    if not text:
        return None
    if ago := read_duration(text):
        now = datetime.now(UTC)
        return now - min(ago, now - datetime.fromtimestamp(0, UTC))
    if moment := read_moment(text, end=end):
        return moment
    raise click.UsageError("Write a time as 2026-12-30, 2026-12-30 03:00 or 1h.")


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
