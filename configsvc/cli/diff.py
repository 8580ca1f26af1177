"""`ctx diff`."""

import click

from configsvc.cli.diff_text import print_diff
from configsvc.cli.options import completing, format_option, name_option, store_options, working
from configsvc.cli.output import print_bytes, print_json
from configsvc.review.diff_json import record
from configsvc.sdk import comparisons


@click.command()
@click.argument("sides", metavar="[A [B]]", nargs=-1, shell_complete=completing("environments"))
@store_options
@name_option("--env", "environment", "Only this environment, for sides that name none.")
@name_option("--job", "job", "Only what this job would see.")
@click.option("--all", "unfold", is_flag=True, help="Show the expected differences too.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if anything differs.")
@format_option("table", "markdown", "html", "json")
def diff(
    sides: tuple[str, ...], environment: str | None, job: str | None, unfold: bool, exit_code: bool, output: str
) -> None:
    """Show what runners would get differently. No secret is read.

    A side is Env, Env@REVISION, Env@TAG, Env@draft or Env@git:REF; without Env, it is all environments.
    With no side, what is published is compared with the files.

    \b
    Examples:
      ctx diff
      ctx diff Test Production
      ctx diff @git:main @draft --format markdown
    """
    if len(sides) > 2:
        raise click.UsageError("Give two sides at most.")
    with working() as stores:
        compared = comparisons.diff(stores, [comparisons.Side.parse(side) for side in sides], environment, job)
    if output == "json":
        print_json(record(compared.diff))
    elif output == "markdown":
        from configsvc.review.diff_markdown import markdown

        print_bytes(markdown(*compared).encode())
    elif output == "html":
        from configsvc.review.diff_html import html

        print_bytes(html(*compared).encode())
    else:
        print_diff(*compared, unfold=unfold)
    if exit_code and not compared.diff.is_empty:
        raise SystemExit(1)
