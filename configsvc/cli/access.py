"""`ctx token`, `ctx allow` and `ctx audit`."""

from datetime import UTC, datetime, timedelta

import click

from configsvc.cli.options import Duration, author, format_option, name_option, store_options, stores
from configsvc.cli.output import local_time, print_json, print_lines, print_table, say
from configsvc.model.access import ROLES, AuditEntry, AuditQuery, Grant
from configsvc.model.data import as_text
from configsvc.sdk.times import read_moment


@click.group()
def token() -> None:
    """Create, list and revoke the tokens that the server accepts.

    \b
    Example:
      ctx token list
    """


@token.command()
@click.argument("name")
@store_options
@click.option("--role", "roles", type=click.Choice(ROLES), multiple=True, required=True, help="Repeatable.")
@name_option("--env", "environments", "Only this environment. Repeatable.", multiple=True)
@name_option("--job", "jobs", "Only this job. Repeatable.", multiple=True)
@name_option("--customer", "customers", "Only this customer. Repeatable.", multiple=True)
@click.option("--expires", "life", type=Duration(), default="90d", help="Such as 12h or never. The default is 90d.")
@format_option("text", "json")
def create(name: str, life: timedelta | None, output: str, **grant: tuple[str, ...]) -> None:
    """Print a new token, once. The store keeps only its hash.

    \b
    Example:
      ctx token create nightly --role runner --env Production --job load_employees --expires 30d
    """
    made, text = stores().open(create=True).admin.create_token(name, Grant(**grant), life, author())
    if output == "json":
        print_json(made.record() | {"token": text})
    else:
        print_lines([text])
    ending = f"expires {local_time(made.expires)}" if made.expires else "never expires"
    say(f"The token {name} {ending}. It cannot be shown again.")


@token.command("list")
@store_options
@format_option("table", "json")
def list_tokens(output: str) -> None:
    """List the tokens, without their text.

    \b
    Example:
      ctx token list
    """
    tokens, now = stores().store.admin.tokens(), datetime.now(UTC)
    if output == "json":
        print_json({"tokens": [item.record() | {"state": item.state(now)} for item in tokens]})
        return
    print_table(
        ("Name", "State", "Roles", "Environments", "Jobs", "Customers", "Expires"),
        [
            (
                t.name,
                t.state(now),
                *(", ".join(n) or "all" for n in t.grant),
                local_time(t.expires) if t.expires else "never",
            )
            for t in tokens
        ],
    )


@token.command()
@click.argument("name")
@store_options
def revoke(name: str) -> None:
    """End a token, on every replica at once.

    \b
    Example:
      ctx token create trial --role viewer
      ctx token revoke trial
    """
    stores().store.admin.revoke_token(name, author())
    say(f"Revoked {name}.")


@click.command()
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@store_options
@name_option("--env", "environment", "The environment. CTX_ENV does not count here.")
@click.option("--remove", is_flag=True, help="Take these patterns away again.")
@format_option("table", "json")
def allow(patterns: tuple[str, ...], environment: str | None, remove: bool, output: str) -> None:
    """Let the server read references for an environment, and list what it may read.

    \b
    Example:
      ctx allow --env Staging 'vault:secret/staging/*' env:TALEND_CONTEXT_DIRECTORY 'file:/run/secrets/*'
    """
    if (patterns and not environment) or (remove and not patterns):
        raise click.UsageError("Give --env and one or more patterns, or neither to list them.")
    admin = stores().open(create=bool(patterns)).admin
    if patterns and environment:
        (admin.disallow if remove else admin.allow)(environment, patterns, author())
    found = [a for a in admin.allowances() if not environment or a.environment.casefold() == environment.casefold()]
    if output == "json":
        print_json({"allowances": [item._asdict() for item in found]})
    else:
        print_table(("Environment", "The server may read"), found)


@click.command()
@store_options
@name_option("--env", "environment", "Only this environment.")
@name_option("--job", "job", "Only this job.")
@name_option("--customer", "customer", "Only this customer.")
@click.option("--actor", metavar="NAME", help="Only this token or author.")
@click.option("--action", metavar="ACTION", help="Such as fetch, push, rollback or denied.")
@click.option("--since", metavar="TIME", help="From this time, or the start of this day.")
@click.option("--until", metavar="TIME", help="Up to this time, or the end of this day.")
@click.option("-n", "--limit", type=click.IntRange(1, 10_000), default=100, help="How many. The default is 100.")
@format_option("table", "json")
def audit(since: str | None, until: str | None, limit: int, output: str, **names: str | None) -> None:
    """Say who changed and who fetched what, the newest first.

    \b
    Example:
      ctx audit --env Production --since 2026-01-01
    """
    period = {"since": since and read_moment(since, end=False), "until": until and read_moment(until, end=True)}
    if any(given and not moment for given, moment in zip((since, until), period.values(), strict=True)):
        raise click.UsageError("Write a time as 2026-12-30 or 2026-12-30 03:00.")
    entries = stores().store.admin.audit(AuditQuery()._replace(limit=limit, **names, **period))  # type: ignore[arg-type]
    if output == "json":
        print_json({"entries": [entry.record() for entry in entries]})
    else:
        print_table(("Time", "Actor", "Action", "Context", "Revision", "Count", "Detail"), map(_row, entries))


def _row(entry: AuditEntry) -> list[str]:
    context = " ".join(filter(None, (entry.environment, entry.job, entry.instance, entry.customer)))
    detail = ", ".join(f"{key} {as_text(value)}" for key, value in entry.detail.items())
    return [
        local_time(entry.time),
        entry.actor,
        entry.action,
        context,
        str(entry.revision or ""),
        str(entry.times),
        detail,
    ]
