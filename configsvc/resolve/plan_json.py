"""Convert a Plan and its readings to JSON types and back, preserving digits, time zones, order and types.

A plan's JSON has no readings, and therefore no secrets. Readings are converted separately, and their JSON is secret.
Input that is not in this format is refused as a whole and is never quoted.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from types import UnionType
from typing import Any, TypeVar

from configsvc.documents.schemas import OPTION, Load, Rule
from configsvc.model.data import Data
from configsvc.model.dates import usable_pattern
from configsvc.model.definitions import (
    Definition,
    Expression,
    Layer,
    Literal,
    Local,
    Name,
    OnceSecret,
    Origin,
    Reading,
    Reference,
    Template,
    references,
)
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.types import ORDERED_TYPES, TYPES, typed
from configsvc.model.variables import Variable
from configsvc.resolve.plan import Entry, Plan, Selection

FORMAT = 2
"""Increase this for any change that an older runner would misread, such as a constraint that it would not check."""
_KINDS_OF_FORMAT_1 = ("vault", "env", "file")
"""A plan that reads no other kind and has no state keeps format 1.

A runner of that format would not mask another kind's secret, and would take a starting value for the state.
"""

_FIRST_INEXACT_INT = 2**53
_Record = TypeVar("_Record", bound=tuple[Any, ...])


def plan_to_json(plan: Plan) -> dict[str, Any]:
    """Convert a plan, leaving out its readings. It must not have a run's overrides, which raise TypeError."""
    once_secret = [key for key, entry in plan.entries.items() if isinstance(entry.winner, OnceSecret)]
    # Listed apart, since a runner that does not know a variable's option refuses the plan.
    export_as = [[key, e.variable.export_as] for key, e in plan.entries.items() if e.variable.export_as is not None]
    unrecorded = [key for key, entry in plan.entries.items() if not entry.variable.record]
    returns = [variable_to_json(variable._replace(record=True)) for variable in plan.returns]
    unrecorded_returns = [variable.key for variable in plan.returns if not variable.record]
    # An older runner finds these empty, so it refuses to connect to them, and still gets the context.
    newer = {
        group: dict(entries)
        for group, entries in plan.connections
        if any(key in ("type", "path") or key.startswith(OPTION) for key, _ in entries)
    }
    connections = {group: {} if group in newer else dict(entries) for group, entries in plan.connections}
    return {
        "format": plan_format(plan.entries.values()),
        "revision": plan.revision,
        "selection": [*plan.selection[:-1], list(plan.selection.groups)],
        "entries": [_entry(entry) for entry in plan.entries.values()],
        "selected": list(map(list, plan.selected)),
        "rules": [[_tagged(r.check), r.message, _listed(r.environments), r.group, r.file, r.line] for r in plan.rules],
        "loads": [_non_default_fields(load) for load in plan.loads],
        "problems": [_problem(problem) for problem in plan.problems],
        **({"connections": connections} if connections else {}),
        **({"newer_connections": newer} if newer else {}),
        **({"returns": returns} if returns else {}),
        **({"os_variables": list(plan.os_variables)} if plan.os_variables else {}),
        **({"seal_to": list(plan.seal_to)} if plan.seal_to else {}),
        **({"once_secret": once_secret} if once_secret else {}),
        **({"export_as": export_as} if export_as else {}),
        **({"unrecorded": unrecorded} if unrecorded else {}),
        **({"unrecorded_returns": unrecorded_returns} if unrecorded_returns else {}),
    }


def plan_format(entries: Iterable[Entry]) -> int:
    """Return the oldest format that can hold a plan with these entries."""
    for entry in entries:
        if entry.variable.state or any(r.kind not in _KINDS_OF_FORMAT_1 for r in references(entry.source)):
            return FORMAT
    return 1


def plan_from_json(record: Any) -> Plan:
    with _parsing("plan"):
        if record["format"] > FORMAT:
            message = f"The server's plan has format {record['format']:d}, but this ctx reads only up to {FORMAT}."
            raise Refusal(Problem("newer-plan", message, "Upgrade configsvc on this machine."))
        environment, job, instance, customer, groups = record["selection"]
        entries = [_read_entry(*entry) for entry in record["entries"]]
        connections = record.get("connections", {}) | record.get("newer_connections", {})
        plan = Plan(
            Selection(environment, job, instance, customer, tuple(groups)),
            {entry.variable.key: entry for entry in entries},
            tuple((name, key) for name, key in record["selected"]),
            tuple(Rule(_untagged(check), text, _tupled(where), *rest) for check, text, where, *rest in record["rules"]),
            tuple(Load(**load) for load in record["loads"]),
            tuple(map(_read_problem, record["problems"])),
            revision=record["revision"],
            connections=tuple((group, tuple(keys.items())) for group, keys in connections.items()),
            returns=tuple(map(variable_from_json, record.get("returns", ()))),
            os_variables=tuple(record.get("os_variables", ())),
            seal_to=tuple(record.get("seal_to", ())),
        )
        for key in record.get("once_secret", ()):
            entry = plan.entries[key]
            plan.entries[key] = entry._replace(definitions=tuple(OnceSecret(*d) for d in entry.definitions))
        for key, name in record.get("export_as", ()):
            entry = plan.entries[key]
            plan.entries[key] = entry._replace(variable=_type_checked(entry.variable._replace(export_as=name)))
        for key in record.get("unrecorded", ()):
            entry = plan.entries[key]
            plan.entries[key] = entry._replace(variable=entry.variable._replace(record=False))
        if unrecorded := set(record.get("unrecorded_returns", ())):
            plan = plan._replace(returns=tuple(v._replace(record=v.key not in unrecorded) for v in plan.returns))
        for part in (plan, plan.selection, *plan.rules, *plan.loads):
            _type_checked(part)
        if not all(isinstance(name, str) and key in plan.entries for name, key in plan.selected):
            raise ValueError
        return plan


def reference_to_json(reference: Reference) -> dict[str, Any]:
    return _non_default_fields(reference)


def reference_from_json(record: Any) -> Reference:
    with _parsing("reference"):
        reference = _type_checked(Reference(**record))
        _ = reference.rules  # This raises if it is neither a built-in kind nor a plug-in's name.
        return reference


def readings_to_json(readings: Mapping[Reference, Reading | Problem]) -> list[dict[str, Any]]:
    return [{"reference": reference_to_json(reference), **_outcome(found)} for reference, found in readings.items()]


def readings_from_json(records: Any) -> dict[Reference, Reading | Problem]:
    with _parsing("list of readings"):
        return {reference_from_json(record["reference"]): _read_outcome(record) for record in records}


@contextmanager
def _parsing(what: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError, BadValue):
        hint = "Check that the runner and the server have compatible versions of configsvc."
        raise Refusal(Problem("bad-plan", f"This version cannot read the {what} that it received.", hint)) from None


def _type_checked(record: _Record) -> _Record:
    """Return the named tuple. Raise TypeError if a field that is annotated with plain classes has another type."""
    if any(type(record[at]) not in classes for at, classes in _plain_fields(type(record))):
        raise TypeError
    return record


@cache
def _plain_fields(record: type) -> list[tuple[int, tuple[type, ...]]]:
    fields = (kind.__args__ if isinstance(kind, UnionType) else (kind,) for kind in record.__annotations__.values())
    return [(at, kinds) for at, kinds in enumerate(fields) if all(isinstance(kind, type) for kind in kinds)]


def _non_default_fields(record: Variable | Load | Problem | Reference) -> dict[str, Any]:
    """Return the fields that differ from their defaults. Types are compared too, since 0 == False."""
    defaults = record._field_defaults
    return {
        field: value
        for field, value in zip(record._fields, record, strict=True)
        if field not in defaults or type(value) is not type(defaults[field]) or value != defaults[field]
    }


def _listed(names: tuple[str, ...] | None) -> list[str] | None:
    return None if names is None else list(names)


def _tupled(names: list[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(names)


def _outcome(found: Reading | Problem) -> dict[str, Any]:
    if isinstance(found, Problem):
        return {"problem": _problem(found)}
    return {"data": data_to_json(found.reveal()), "version": found.version, "leased": found.leased}


def _read_outcome(record: dict[str, Any]) -> Reading | Problem:
    if "problem" in record:
        return _read_problem(record["problem"])
    return Reading(data_from_json(record["data"]), record["version"], record["leased"])


def _problem(problem: Problem) -> dict[str, Any]:
    return _non_default_fields(problem) | {"status": int(problem.status)}


def _read_problem(record: dict[str, Any]) -> Problem:
    return _type_checked(Problem(**record)._replace(status=Status(record["status"])))


def variable_to_json(variable: Variable) -> dict[str, Any]:
    fields = _non_default_fields(variable)
    for field in fields.keys() & {"choices", "min", "max", "environments"}:
        fields[field] = data_to_json(list(fields[field]) if isinstance(fields[field], tuple) else fields[field])
    return fields


def variable_from_json(fields: dict[str, Any]) -> Variable:
    read: dict[str, Any] = {field: data_from_json(fields[field]) for field in ("min", "max") if field in fields}
    for field in fields.keys() & {"choices", "environments"}:
        read[field] = tuple(map(data_from_json, fields[field]))
    variable = _type_checked(Variable(**fields | read))
    item = variable._replace(type=variable.items) if variable.type == "list" else variable
    bounds = [bound for bound in (variable.min, variable.max) if bound is not None]
    fit = all(item.type in ORDERED_TYPES and typed(bound, item) == bound for bound in bounds)
    if not (fit and item.type in TYPES.keys() - {"list"} and (not variable.format or usable_pattern(variable.format))):
        raise ValueError
    return variable


def _entry(entry: Entry) -> list[Any]:
    definitions = [
        [_tagged(source), int(origin.layer), *origin[1:], *([_tagged(fallback)] if fallback else [])]
        for source, origin, fallback in entry.definitions
    ]
    variable = variable_to_json(entry.variable)
    variable.pop("export_as", None)
    variable.pop("record", None)
    return [variable, definitions, *([_problem(entry.problem)] if entry.problem else [])]


def _read_entry(fields: dict[str, Any], definitions: list[list[Any]], problem: dict[str, Any] | None = None) -> Entry:
    found = tuple(
        _type_checked(
            Definition(
                _untagged(source), _type_checked(Origin(Layer(layer), file, line, where)), *map(_untagged, fallback)
            )
        )
        for source, layer, file, line, where, *fallback in definitions
    )
    return Entry(variable_from_json(fields), found, None if problem is None else _read_problem(problem))


def _tagged(item: object) -> Any:
    """Convert a source, or a part of one, to a list whose first item names its kind."""
    match item:
        case Literal(data):
            return ["literal", data_to_json(data)]
        case str():
            return item
        case Name(key):
            return ["name", key]
        case Local(name):
            return ["local", name]
        case Reference():
            return ["reference", reference_to_json(item)]
        case Template(text, parts):
            return ["template", text, [_tagged(part) for part in parts]]
        case Expression(text, tokens):
            return ["expression", text, [_tagged(token) for token in tokens]]
        case Problem():
            return ["problem", _problem(item)]
    raise TypeError(f"A {type(item).__name__} cannot be part of a plan's JSON.")


def _untagged(record: Any) -> Any:
    match record:
        case ["literal", data]:
            return Literal(data_from_json(data))
        case str():
            return record
        case ["name", str(key)]:
            return Name(key)
        case ["local", str(name)]:
            return Local(name)
        case ["reference", reference]:
            return reference_from_json(reference)
        case ["template", str(text), parts]:
            return Template(text, _parts(parts, Reference))
        case ["expression", str(text), tokens]:
            return Expression(text, _parts(tokens, Local))
        case ["problem", problem]:
            return _read_problem(problem)
    raise ValueError


def _parts(records: list[Any], own: type) -> tuple[Any, ...]:
    parts = tuple(map(_untagged, records))
    if not all(type(part) in (str, Name, own) for part in parts):
        raise TypeError
    return parts


def data_to_json(data: Data) -> Any:
    """Convert data to JSON. Values that JSON cannot represent exactly, and mappings, become tagged objects."""
    match data:
        case int() if abs(data) >= _FIRST_INEXACT_INT:
            return {"int": hex(data)}  # Python limits the digits of a number in base 10.
        case Decimal():
            return {"decimal": str(data)}
        case datetime():
            return {"datetime": data.isoformat()}
        case date():
            return {"date": data.isoformat()}
        case list():
            return [data_to_json(item) for item in data]
        case dict():
            return {"object": [[key, data_to_json(item)] for key, item in data.items()]}
    return data


def data_from_json(record: Any) -> Data:
    match record:
        case None | str() | int():
            return record
        case list():
            return [data_from_json(item) for item in record]
        case {"int": digits}:
            return int(digits, 16)
        case {"decimal": str(digits)} if Decimal(digits).is_finite():
            return Decimal(digits)
        case {"datetime": text}:
            return datetime.fromisoformat(text)
        case {"date": text}:
            return date.fromisoformat(text)
        case {"object": members} if all(isinstance(key, str) for key, _ in members):
            return {key: data_from_json(item) for key, item in members}
    raise ValueError
