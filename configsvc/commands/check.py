"""Resolve the `connection:` settings of a context and test each login. One failure does not stop the other checks."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner, Server
from configsvc.connections.connect import connected
from configsvc.connections.errors import Failure, NoDriver, timed_out
from configsvc.connections.logins import Login, parse_login
from configsvc.model.data import as_text
from configsvc.model.definitions import MASK, Name, Template, inputs
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors
from configsvc.model.templates import parse_template
from configsvc.model.values import Value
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
    logins: dict[str, Login] = {}
    for group, _ in plan.connections:
        needed = [key for template in _templates(plan, group).values() for key in inputs(template)]
        if selection.job and (absent := [key for key in needed if key not in plan.entries]):
            message = f"The job does not get {absent[0]}, which the connection needs."
            problem = Problem("not-checked", message, f"Check it with --group {group}.", warning=True)
            checks[group] = Check(group, "skipped", problems=(_with_location(problem, plan, group),))
            continue
        try:
            logins[group], target = _resolve_login(planner, plan, run, group, root)
            checks[group] = Check(group, "ok", target)
        except Refusal as refusal:
            checks[group] = Check(group, "failed", step="values", problems=tuple(refusal.problems))
    for group, failure in _log_in(logins, seconds).items():
        problem = _with_location(failure.problem, plan, group)
        if isinstance(failure, NoDriver):
            problem = problem._replace(message=f"Only the port was checked. {problem.message}", warning=True)
            checks[group] = checks[group]._replace(result="port-only", problems=(problem,))
        else:
            checks[group] = checks[group]._replace(result="failed", step=failure.step, problems=(problem,))
    return [checks[group] for group in sorted(checks)]


def group_login(planner: Planner, environment: str, run: Run, group: str, root: Path) -> Login:
    """Resolve the login of one group's `connection:`."""
    plan = _plan(planner, Selection(environment, groups=(group,)), run)
    return _resolve_login(planner, plan, run, group, root)[0]


def _plan(planner: Planner, selection: Selection, run: Run) -> Plan:
    plan = run.override(planner.plan(selection))
    refuse_errors(plan.problems)
    bare = [group for group in selection.groups if group not in dict(plan.connections)]
    if bare or not plan.connections:
        message = f"The group {bare[0]} describes no connection." if bare else "No group here describes a connection."
        hint = 'Add one to its schema, like `connection: {url: "${jdbc_url}", user: "${user}"}`.'
        raise Refusal(Problem("no-connection", message, hint, environment=plan.selection.environment))
    return plan


def _with_location(problem: Problem, plan: Plan, group: str) -> Problem:
    return problem._replace(variable=group, environment=plan.selection.environment, context=plan.selection.label)


def _templates(plan: Plan, group: str) -> dict[str, Template]:
    return {key: parse_template(text, lambda name: f"{group}.{name}") for key, text in dict(plan.connections)[group]}


def _resolve_login(planner: Planner, plan: Plan, run: Run, group: str, root: Path) -> tuple[Login, str]:
    """Return the login and its target with secrets masked. Only the references that it needs are read."""
    templates = _templates(plan, group)
    keys = [key for template in templates.values() for key in inputs(template) if key in plan.entries]
    plan = planner.checked(restrict_plan(plan, [(key, key) for key in keys]))
    server = planner if isinstance(planner, Server) else None
    values, problems = run.evaluate(plan, list(plan.entries), leases=True, server=server)
    refuse_errors(problems)
    templates = {
        name: template
        for name, template in templates.items()
        if all(key in values and values[key].reveal() is not None for key in inputs(template))
    }

    def build_login(to_text: Callable[[Value], str]) -> Login:
        return parse_login({name: _render(template, values, to_text) for name, template in templates.items()})

    def masked_text(value: Value) -> str:
        source = value.definition.source if value.definition else None
        if value.secret and isinstance(source, Template) and not value.variable.secret:
            return _render(source, values, masked_text)
        return str(value)

    try:
        login = build_login(lambda value: as_text(value.reveal()))
    except BadValue as failure:
        raise Refusal(_with_location(failure.problem, plan, group)) from None
    try:
        target = build_login(masked_text).target
    except BadValue:
        target = MASK
    files = {name: getattr(login, name) for name in _TLS_FILES}
    files = {name: file and (file if file == "system" else str(root / file)) for name, file in files.items()}
    return replace(login, **files), target


def _render(template: Template, values: Mapping[str, Value], to_text: Callable[[Value], str]) -> str:
    return "".join(
        part
        if isinstance(part, str)
        else to_text(values[part.key])
        if isinstance(part, Name) and part.key in values
        else MASK
        for part in template.parts
    )


def _log_in(logins: Mapping[str, Login], seconds: float) -> dict[str, Failure]:
    """Try each login and return the failures.

    A DNS lookup ignores timeouts, so the threads are daemons that can be abandoned.
    """
    failures = {group: timed_out("name", seconds) for group in logins}
    crashes: list[Exception] = []

    def attempt(group: str) -> None:
        try:
            with connected(logins[group], seconds, lambda step: failures.update({group: timed_out(step, seconds)})):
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
