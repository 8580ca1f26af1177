"""`ctx check`."""

import click

from configsvc.cli.shared.invocation import directory, stores
from configsvc.cli.shared.options import format_option, now_option
from configsvc.cli.shared.output import print_json, print_problems, print_table
from configsvc.cli.shared.selection import Request, request_options
from configsvc.model.data import Data
from configsvc.model.problems import Refusal, errors


@click.command()
@request_options
@now_option
@format_option("table", "json")
def check(request: Request, output: str) -> None:
    """Test the login to each database that has a `connection:`, and show which step failed.

    The steps are name, port, TLS, login and database. The logins run in parallel and must finish within --timeout. A
    service that is not a database is only reached, without a login.

    \b
    Examples:
      ctx check --env Production
      ctx check --env Production --group hr_db --timeout 5
    """
    from configsvc.commands import check as checks

    context, workspace = click.get_current_context(), stores().workspace
    found = checks.check(*request, context.meta["timeout"], workspace.root if workspace else directory())
    problems = [problem for one in found for problem in one.problems]
    if output == "json":
        records: list[Data] = [one._asdict() | {"problems": [p.record() for p in one.problems]} for one in found]
        print_json({"ok": not errors(problems), "connections": records})
    else:
        rows = [[one.group, one.target or "", f"{one.step} failed" if one.step else one.result] for one in found]
        print_table(["Group", "Target", "Result"], rows)
        print_problems(problems)
    if errors(problems):
        context.exit(Refusal(*problems).status)
