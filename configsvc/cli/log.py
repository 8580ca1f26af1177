"""`ctx log`."""

from collections import defaultdict
from collections.abc import Iterator

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_lines, printable, say, styled
from configsvc.model.revisions import GroupVersion, LogEntry
from configsvc.store import wire

_MAX_GROUPS = 8


@click.command()
@store_options
@name_option("--env", "environment", "Only revisions that changed this environment.")
@name_option("--group", "group", "Only revisions that changed this group, or jobs/NAME.")
@name_option("--job", "job", "Only revisions that changed what this job gets.")
@name_option("--customer", "customer", "Only revisions that changed what this customer gets.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10**6), default=50, help="How many revisions to show. The default is 50."
)
@format_option("text", "json")
def log(
    environment: str | None, group: str | None, job: str | None, customer: str | None, limit: int, output: str
) -> None:
    """List the revisions, newest first, with the group versions that each one created.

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
            "There are older revisions. Raise --limit to see them."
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
        more = [f"{len(named) - _MAX_GROUPS} more"] if len(named) > _MAX_GROUPS else []
        yield styled(printable(f"    {environment}: {', '.join(named[:_MAX_GROUPS] + more)}"), dim=True)
    for edit in entry.rollouts or ():
        yield styled(printable(f"    {edit.environment}: rollout {edit.name} {edit.kind}"), dim=True)
