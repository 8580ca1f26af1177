"""`ctx log`, `ctx blame` and `ctx tag`."""

from collections import defaultdict
from collections.abc import Iterator

import click

from configsvc.cli.invocation import author, stores
from configsvc.cli.options import completing, format_option, name_option, store_options
from configsvc.cli.output import local_time, print_json, print_lines, print_table, printable, say, shown, styled
from configsvc.commands import blame as blames
from configsvc.model.revisions import Blamed, GroupVersion, LogEntry
from configsvc.resolve.plan import Selection
from configsvc.store import wire

_GROUPS_SHOWN = 8


@click.command()
@store_options
@name_option("--env", "environment", "Only revisions that changed this environment.")
@name_option("--group", "group", "Only revisions that changed this group, or jobs/NAME.")
@name_option("--job", "job", "Only revisions that changed what this job gets.")
@name_option("--customer", "customer", "Only revisions that changed what this customer gets.")
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=50, help="How many to show. The default is 50.")
@format_option("text", "json")
def log(
    environment: str | None, group: str | None, job: str | None, customer: str | None, limit: int, output: str
) -> None:
    """List the revisions, the newest first, with the version that each gave a group.

    \b
    Examples:
      ctx log --env Production --group hr_db
      ctx log --job load_employees
    """
    entries = stores().store.log(environment, group, limit + 1, job=job, customer=customer)
    if output == "json":
        print_json(wire.to_json(wire.Log(entries[:limit])) | {"more": len(entries) > limit})
        return
    print_lines(line for entry in entries[:limit] for line in _entry(entry))
    if not entries or len(entries) > limit:
        say(
            "There are older ones: raise --limit."
            if entries
            else f"There are no such revisions in {stores().location}."
        )


def _entry(entry: LogEntry) -> Iterator[str]:
    revision = entry.revision
    facts = [local_time(revision.time), revision.author, revision.git_commit and f"git {revision.git_commit[:10]}"]
    if revision.git_author and not revision.git_author.startswith(f"{revision.author} <"):
        facts.append(f"committed by {revision.git_author}")
    facts += [f"tag {name}" for name in entry.tags]
    yield f"{styled(f'Revision {revision.number}', bold=True)}  {printable('  '.join(filter(None, facts)))}"
    yield from (f"  {printable(line)}" for line in revision.message.splitlines())
    by_environment: dict[str, list[GroupVersion]] = defaultdict(list)
    for version in sorted(entry.versions, key=lambda v: (v.environment, not v.group, "/" in v.group, v.group)):
        by_environment[version.environment].append(version)
    for environment, versions in by_environment.items():
        named = [f"{version.group} v{version.version}" if version.group else "its settings" for version in versions]
        more = [f"{len(named) - _GROUPS_SHOWN} more"] if len(named) > _GROUPS_SHOWN else []
        yield styled(printable(f"    {environment}: {', '.join(named[:_GROUPS_SHOWN] + more)}"), dim=True)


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


@click.command()
@click.argument("name", required=False)
@click.argument("revision", default="head")
@store_options
@format_option("table", "json")
def tag(name: str | None, revision: str, output: str) -> None:
    """Name a revision, by default the latest, for good. Without a name, list the tags.

    \b
    Example:
      ctx tag year-end 1
    """
    found = stores()
    if name is None:
        tags = found.store.tags()
    else:
        tags = [found.store.tag(name, str(found.revision(revision).number), author())]
    if output == "json":
        print_json(wire.to_json(wire.Tags(tags)))
    elif name is not None:
        say(f"{name} is revision {tags[0].revision}.")
    elif tags:
        print_table(
            ("Tag", "Revision", "Time", "Author"),
            [(t.name, str(t.revision), local_time(t.time), t.author) for t in tags],
        )
    else:
        say("There are no tags.")
