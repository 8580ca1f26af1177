"""Turn the URL argument of `ctx import table` and `ctx sync table` into a database login."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from configsvc.commands.check import group_login
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner
from configsvc.model.logins import Login, parse_login
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.variables import GROUP_NAME
from configsvc.providers.url_argument import read_url_argument


def database_login(
    source: str, environment: str, planner: Callable[[], Planner], run: Run, root: Path, environ: Mapping[str, str]
) -> Login:
    """Build the login from a URL, `-`, `env:NAME`, or the name of a group with a `connection:`."""
    if re.fullmatch(GROUP_NAME, source):
        try:
            return group_login(planner(), environment, run, source, root)
        except Refusal as refusal:
            causes = [problem for problem in refusal.problems if problem.code != "no-workspace"]
            if causes and source not in environ:
                raise
            message = f"{source} is neither a URL nor a group with a usable connection."
            hint = f"For the URL in an OS variable, write env:{source}."
            raise Refusal(Problem("bad-url", message, hint, status=Status.USAGE), *causes) from None
    try:
        return parse_login({"url": read_url_argument(source, environ)})
    except BadValue as failure:
        raise Refusal(failure.problem) from None
