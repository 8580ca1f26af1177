"""Resolve the `connection:` settings of a context and test each login. One failure does not stop the other checks."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner, Server
from configsvc.connections.connect import connected
from configsvc.connections.errors import Failure, NoDriver, timed_out
from configsvc.connections.reach import reach
from configsvc.model.logins import Login
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.services import Service
from configsvc.resolve.connections import connection_inputs, located, masked_target, resolve_connection
from configsvc.resolve.plan import Plan, Selection, restrict_plan

_TLS_FILES = ("tls_ca", "tls_cert", "tls_key")


class Check(NamedTuple):
    group: str
    result: str
    """`ok`, `port-only`, `skipped` or `failed`."""
    target: str | None = None
    step: str | None = None
    """The step that failed: `values`, `name`, `port`, `tls`, `login` or `database`."""
    problems: tuple[Problem, ...] = ()


def check(planner: Planner, selection: Selection, run: Run, seconds: float, root: Path) -> list[Check]:
    """Test all logins in parallel, within `seconds` in total. Certificate paths are relative to `root`."""
    plan = _plan(planner, selection, run)
    checks: dict[str, Check] = {}
    logins: dict[str, Login | Service] = {}
    for group, _ in plan.connections:
        if selection.job and (absent := [key for key in connection_inputs(plan, group) if key not in plan.entries]):
            message = f"The job does not get {absent[0]}, which the connection needs."
            problem = Problem("not-checked", message, f"Check it with --group {group}.", warning=True)
            checks[group] = Check(group, "skipped", problems=(located(problem, plan, group),))
            continue
        try:
            login, target = _resolve(planner, plan, run, group, root)
        except Refusal as refusal:
            checks[group] = Check(group, "failed", step="values", problems=tuple(refusal.problems))
            continue
        if isinstance(login, Service) and not all(login.address()):
            message = "Nothing was reached, since the connection does not give both a host and a port."
            problem = Problem("not-checked", message, "Add them, if it has any.", warning=True)
            checks[group] = Check(group, "skipped", target, problems=(located(problem, plan, group),))
        else:
            logins[group], checks[group] = login, Check(group, "ok", target)
    for group, failure in _log_in(logins, seconds).items():
        if isinstance(failure, NoDriver):
            problem = located(failure.warning, plan, group)
            checks[group] = checks[group]._replace(result="port-only", problems=(problem,))
        else:
            problem = located(failure.problem, plan, group)
            checks[group] = checks[group]._replace(result="failed", step=failure.step, problems=(problem,))
    return [checks[group] for group in sorted(checks)]


def group_login(planner: Planner, environment: str, run: Run, group: str, root: Path) -> Login:
    """Resolve the login of one group's `connection:`."""
    plan = _plan(planner, Selection(environment, groups=(group,)), run)
    login, _ = _resolve(planner, plan, run, group, root)
    if isinstance(login, Service):
        problem = Problem("bad-connection", "The connection is not to a database.", "Name another group.")
        raise Refusal(located(problem, plan, group))
    return login


def _plan(planner: Planner, selection: Selection, run: Run) -> Plan:
    plan = run.override(planner.plan(selection))
    refuse_errors(plan.problems)
    bare = [group for group in selection.groups if group not in dict(plan.connections)]
    if bare or not plan.connections:
        message = f"The group {bare[0]} describes no connection." if bare else "No group here describes a connection."
        hint = 'Add one to its schema, like `connection: {url: "${jdbc_url}", user: "${user}"}`.'
        raise Refusal(Problem("no-connection", message, hint, environment=plan.selection.environment))
    return plan


def _resolve(planner: Planner, plan: Plan, run: Run, group: str, root: Path) -> tuple[Login | Service, str]:
    """Return the connection and its target with secrets masked. Only the references that it needs are read."""
    keys = [key for key in connection_inputs(plan, group) if key in plan.entries]
    plan = planner.checked(restrict_plan(plan, [(key, key) for key in keys]))
    server = planner if isinstance(planner, Server) else None
    values, problems = run.evaluate(plan, list(plan.entries), leases=True, server=server)
    refuse_errors(problems)
    login = resolve_connection(plan, group, values)
    files = {name: getattr(login, name) for name in _TLS_FILES}
    files = {name: file and (file if file == "system" else str(root / file)) for name, file in files.items()}
    return replace(login, **files), masked_target(plan, group, values)


def _log_in(logins: Mapping[str, Login | Service], seconds: float) -> dict[str, Failure]:
    """Try each login and return the failures.

    A DNS lookup ignores timeouts, so the threads are daemons that can be abandoned.
    """
    failures = {group: timed_out("name", seconds) for group in logins}
    crashes: list[Exception] = []

    def attempt(group: str) -> None:
        def on_step(step: str) -> None:
            failures[group] = timed_out(step, seconds)

        login = logins[group]
        try:
            if isinstance(login, Service):
                reach(login, seconds, on_step)
            with connected(login, seconds, on_step):
                del failures[group]
        except Failure as failure:
            failures[group] = failure
        except Exception as crash:
            crashes.append(crash)

    end = time.monotonic() + seconds
    threads = [threading.Thread(target=attempt, args=(group,), daemon=True) for group in logins]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0.0, end - time.monotonic()))
    if crashes:
        raise crashes[0]
    return failures.copy()
