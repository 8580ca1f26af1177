"""Fill in a group's `connection:` with its resolved values, which gives a database's login or another service."""

from collections.abc import Callable, Mapping

from configsvc.documents.schemas import OPTION
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import MASK, Name, Template, inputs
from configsvc.model.logins import Login, is_database, parse_login
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.services import Service, is_service, parse_service
from configsvc.model.templates import parse_template
from configsvc.model.values import Value
from configsvc.resolve.plan import Plan


def connection_inputs(plan: Plan, group: str) -> list[str]:
    """Return the keys of the variables that a group's connection uses. A job's plan may lack some."""
    return list(dict.fromkeys(key for template in _templates(plan, group).values() for key in inputs(template)))


def resolve_connection(plan: Plan, group: str, values: Mapping[str, Value]) -> Login | Service:
    """Return the connection, with secrets in the clear, or raise Refusal. `values` is by key.

    An entry that uses a null is left out.
    """
    if absent := [key for key in connection_inputs(plan, group) if key not in values]:
        message = f"The context does not have {absent[0]}, which the connection needs."
        problem = Problem("bad-connection", message, "Let the job use that variable, and export it.")
        raise Refusal(located(problem, plan, group))
    try:
        return _parse(plan, group, values, lambda value: as_text(value.reveal()))
    except BadValue as failure:
        raise Refusal(located(failure.problem, plan, group)) from None


def masked_target(plan: Plan, group: str, values: Mapping[str, Value]) -> str:
    """Return where a connection leads, for display."""

    def masked_text(value: Value) -> str:
        source = value.definition.source if value.definition else None
        if value.secret and isinstance(source, Template) and not value.variable.secret:
            return _render(source, values, masked_text)
        return str(value)

    try:
        return _parse(plan, group, values, masked_text).target
    except BadValue:
        return MASK


def located(problem: Problem, plan: Plan, group: str) -> Problem:
    return problem._replace(variable=group, environment=plan.selection.environment, context=plan.selection.label)


def _templates(plan: Plan, group: str) -> dict[str, Template]:
    entries = dict(plan.connections)[group]
    return {key: parse_template(text, f"{group}.".__add__) for key, text in entries if isinstance(text, str)}


def _parse(plan: Plan, group: str, values: Mapping[str, Value], to_text: Callable[[Value], str]) -> Login | Service:
    fields: dict[str, str] = {}
    entries = dict(plan.connections)[group]
    options: dict[str, Data] = {key.removeprefix(OPTION): data for key, data in entries if not isinstance(data, str)}
    for key, template in _templates(plan, group).items():
        if any(values[name].reveal() is None for name in inputs(template)):
            continue
        if not key.startswith(OPTION):
            fields[key] = _render(template, values, to_text)
        elif len(template.parts) == 1 and isinstance(only := template.parts[0], Name):
            options[key.removeprefix(OPTION)] = values[only.key].reveal()
        else:
            options[key.removeprefix(OPTION)] = _render(template, values, to_text)
    if is_database(fields.get("type", "")):
        fields["driver"] = fields.pop("type")
    return parse_service(fields, options) if is_service(fields) else parse_login(fields, options)


def _render(template: Template, values: Mapping[str, Value], to_text: Callable[[Value], str]) -> str:
    return "".join(
        part
        if isinstance(part, str)
        else to_text(values[part.key])
        if isinstance(part, Name) and part.key in values
        else MASK
        for part in template.parts
    )
