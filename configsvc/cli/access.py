"""`ctx token`, `ctx allow` and `ctx audit`."""

import sys
from datetime import UTC, datetime, timedelta

import click

from configsvc.cli.invocation import author, stores
from configsvc.cli.options import Duration, format_option, name_option, store_options
from configsvc.cli.output import local_time, print_json, print_lines, print_problems, print_table, say
from configsvc.commands.times import read_duration, read_moment
from configsvc.model.access import COUNTED_ACTIONS, ROLES, AuditEntry, AuditQuery, Grant, token_in
from configsvc.model.data import as_text
from configsvc.model.problems import Problem
from configsvc.model.text import decode
from configsvc.store import wire

_LONGEST_INPUT = 4096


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
        print_json(wire.to_json(wire.CreatedToken(made, text)))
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
        print_json({"tokens": [wire.to_json(item) | {"state": item.state(now)} for item in tokens]})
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
@click.argument("given", nargs=-1, metavar="NAME|TOKEN|-")
@store_options
def revoke(given: tuple[str, ...]) -> None:
    """End a token, on every replica at once.

    Give its name or its text. With -, that is read from standard input, and so stays out of the shell's history.
    A person's name, such as oidc:ana@example.com, ends their sign-ins. Either way, approvals on open requests lapse.

    \b
    Example:
      ctx token create trial --role viewer
      ctx token revoke trial
    """
    if given == ("-",):
        given = tuple(decode(sys.stdin.buffer.read(_LONGEST_INPUT)).split())
    if len(given) != 1 or not given[0]:  # click's own message would quote the others.
        raise click.UsageError("Give one token, by its name or its text.")
    name, was, was_last_admin = stores().store.admin.revoke_token(given[0], author())
    say(f"Revoked {name}." if was == "active" else f"The token {name} is {was} already.")
    if was_last_admin:
        hint = "Only the database can make another: `ctx token create NAME --role admin`, without CTX_URL."
        print_problems([Problem("last-admin", "That was the last admin's token.", hint, warning=True)])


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
      ctx allow --env Staging 'vault:secret/staging/*' env:DWH_PASSWORD 'file:/run/secrets/*'
    """
    if (patterns and not environment) or (remove and not patterns):
        raise click.UsageError("Give --env and one or more patterns, or neither to list them.")
    store = stores().open(create=bool(patterns))
    admin = store.admin
    if patterns and environment:
        (admin.disallow if remove else admin.allow)(environment, patterns, author())
        if not remove and store.head():
            from configsvc.commands.allow import idle_patterns

            print_problems(idle_patterns(stores().snapshot("head"), environment, patterns))
    found = [a for a in admin.allowances() if not environment or a.environment.casefold() == environment.casefold()]
    if output == "json":
        print_json(wire.to_json(wire.Allowances(found)))
    else:
        print_table(("Environment", "The server may read"), found)


@click.command()
@store_options
@name_option("--env", "environment", "Only this environment.")
@name_option("--job", "job", "Only this job.")
@name_option("--customer", "customer", "Only this customer.")
@click.option("--actor", metavar="NAME", help="Only this token or author.")
@click.option("--action", metavar="ACTION", help="Such as fetch, run, push, rollback or denied.")
@click.option(
    "--revision", metavar="FIRST[..[LAST]]", help="Only this revision or tag, or these: 4, 4..6, or 4.. and on."
)
@click.option("--since", metavar="TIME", help="From this time, the start of this day, or so long ago, such as 1h.")
@click.option("--until", metavar="TIME", help="Up to this time, the end of this day, or so long ago.")
@click.option("-n", "--limit", type=click.IntRange(1, 10_000), default=100, help="How many. The default is 100.")
@format_option("table", "json")
def audit(
    revision: str | None, since: str | None, until: str | None, limit: int, output: str, **names: str | None
) -> None:
    """Say who changed and who fetched what, the newest first.

    \b
    Examples:
      ctx audit --env Production --since 2026-01-01
      ctx audit --revision 1.. --action run
    """
    if any(token_in(name or "") for name in names.values()):
        raise click.UsageError("Give a token's name, not its text.")
    query = AuditQuery(since=_moment(since, end=False), until=_moment(until, end=True), limit=limit)
    if revision is not None:
        first, dots, last = revision.partition("..")
        numbers = [stores().revision(at).number for at in (first, (last or "head") if dots else first)]
        query = query._replace(first_revision=min(numbers), last_revision=max(numbers))
    entries = stores().store.admin.audit(query._replace(**names))  # type: ignore[arg-type]
    if output == "json":
        print_json(wire.to_json(wire.Audit(entries)))
    else:
        print_table(("Time", "Actor", "Action", "Context", "Revision", "Count", "Detail"), map(_row, entries))


def _moment(text: str | None, end: bool) -> datetime | None:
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
