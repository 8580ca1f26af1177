"""`ctx diff`."""

from datetime import datetime

import click

from configsvc.cli.shared.diff_output import print_diff
from configsvc.cli.shared.invocation import new_run, stores_with_progress
from configsvc.cli.shared.options import completer_for, format_option, name_option, now_option, store_options
from configsvc.cli.shared.output import print_bytes, print_json, print_problems, say
from configsvc.commands import diff as comparisons
from configsvc.formats import registry as formats
from configsvc.formats.kettle_hop_substitution import ENGINES
from configsvc.model.data import Data
from configsvc.model.text import counted
from configsvc.resolve.plan import Selection
from configsvc.store import wire


@click.command()
@click.argument("sides", metavar="[A [B]]", nargs=-1, shell_complete=completer_for("environments"))
@store_options
@name_option("--env", "environment", "The environment for a side that does not name one.")
@name_option("--job", "job", "Only the values that this job gets.")
@name_option("--instance", "instance", "With file:PATH, an instance of the job.")
@name_option("--customer", "customer", "With file:PATH, the customer.")
@name_option("--group", "groups", "With file:PATH, only this group. Can be repeated.", multiple=True)
@click.option(
    "--file-format",
    type=click.Choice((*formats.READABLE, *ENGINES), case_sensitive=False),
    help="The file's format, if its name does not show it.",
)
@click.option("--separator", help="The separator between a name and its value in the file.")
@now_option
@click.option("--all", "unfold", is_flag=True, help="Show the rows that are otherwise only counted.")
@click.option("--exit-code", is_flag=True, help="Exit with status 1 if anything differs.")
@format_option("table", "markdown", "html", "json")
def diff(
    sides: tuple[str, ...],
    environment: str | None,
    job: str | None,
    instance: str | None,
    customer: str | None,
    groups: tuple[str, ...],
    file_format: str | None,
    separator: str | None,
    now: datetime | None,
    unfold: bool,
    exit_code: bool,
    output: str,
) -> None:
    """Compare the values that jobs get in two environments or versions. Secrets are not read.

    A side is Env, Env@REVISION, Env@TAG, Env@draft or Env@git:REF. Leave out Env to compare all environments. With no
    sides, the published revision is compared with the local files. One side may be file:PATH, an existing context file.

    With --now, both sides are what runs get at that time, except that Env@now stays at the present.

    \b
    Examples:
      ctx diff
      ctx diff Test Production
      ctx diff Production@now --now +2d
      ctx diff @git:main @draft --format markdown
      ctx diff Production file:old.properties --job load_employees
    """
    if len(sides) > 2:
        raise click.UsageError("Give two sides at most.")
    has_file = any(side.startswith(comparisons.FILE) for side in sides)
    if not has_file and (instance or customer or groups or file_format or separator):
        raise click.UsageError("--instance, --customer, --group, --file-format and --separator need a side file:PATH.")
    if (instance and not job) or (groups and job):
        raise click.UsageError("--instance needs --job, and --group cannot go with it.")
    secrets: list[str] = []
    with stores_with_progress() as stores:
        if has_file:
            selection = Selection(environment or "", job, instance, customer, groups)
            compared, secrets, warnings = comparisons.diff_file(
                stores, list(sides), selection, new_run(now), file_format, separator, now
            )
            print_problems(warnings)
        else:
            compared = comparisons.diff(stores, [comparisons.Side.parse(side) for side in sides], environment, job, now)
    if output == "json":
        extra: dict[str, Data] = {"not_compared": list(secrets)} if has_file else {}
        print_json(wire.to_json(compared.diff) | extra)
    elif output == "markdown":
        from configsvc.review.diff.markdown import markdown

        print_bytes(markdown(*compared).encode())
    elif output == "html":
        from configsvc.review.diff.html import html

        print_bytes(html(*compared).encode())
    else:
        print_diff(*compared, unfold=unfold)
    if secrets:
        say(f"{counted(len(secrets), 'secret')} not compared: {', '.join(secrets)}.")
    if exit_code and not compared.diff.is_empty:
        raise SystemExit(1)
