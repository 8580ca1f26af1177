"""Show the result of `ctx secret list` as a table that fits a screen, or as JSON."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from configsvc.cli.shared.output import print_problems, print_table, say
from configsvc.commands.secret.list import Secret, SecretValue
from configsvc.model.data import Data
from configsvc.model.definitions import Literal, Reference, inputs, references
from configsvc.model.problems import Problem, errors, unique
from configsvc.model.text import counted, listed

_MAX_ROWS = 40
_MAX_ALIKE = 3
"""More values of one secret than this, of the same kind and status, become one row."""
_MAX_JOBS = 3
_MAX_PROBLEMS = 5


class _Row(NamedTuple):
    secret: str
    owner: str
    kept_in: str
    status: str
    jobs: str
    needs_attention: bool


def print_secrets(secrets: Sequence[Secret], environment: str, unfold: bool) -> None:
    """Print the table, a summary and any problems. Unless `unfold`, what is long is only counted."""
    rows = [row for secret in secrets for row in _rows(secret, unfold)]
    shown = rows if unfold or len(rows) <= _MAX_ROWS else sorted(rows, key=lambda r: not r.needs_attention)[:_MAX_ROWS]
    if shown:
        header = ("Secret", "For", "Kept in", "Status", "Jobs")
        columns = [at for at in range(len(header)) if any(row[at] for row in shown)]
        print_table([header[at] for at in columns], [[str(row[at]) for at in columns] for row in shown])
    values = [value for secret in secrets for value in secret.values]
    problems = value_problems(secrets)
    first = problems if unfold else sorted(problems, key=lambda problem: problem.warning)[:_MAX_PROBLEMS]
    for problem in first:
        print_problems([problem])
    states = Counter(value.status or ("missing" if value.is_missing else "ok") for value in values)
    failed = [f"{count:,} {state}" for state, count in sorted(states.items()) if state != "ok"]
    of_values = f" with {counted(len(values), 'value')}" if len(values) != len(secrets) else ""
    say(f"{environment} has {counted(len(secrets), 'secret')}{of_values}{': ' if failed else ''}{', '.join(failed)}.")
    left_out = {"row": len(rows) - len(shown), "problem": len(problems) - len(first)}
    if more := [counted(count, f"more {noun}") for noun, count in left_out.items() if count]:
        say(f"To see {listed(more)}, add --all.")
    elif len(rows) < len(values):
        say("To see a row for each value, add --all.")


def value_problems(secrets: Sequence[Secret]) -> list[Problem]:
    return unique(problem for secret in secrets for value in secret.values for problem in value.problems)


def _rows(secret: Secret, unfold: bool) -> Iterator[_Row]:
    alike: dict[object, list[SecretValue]] = defaultdict(list)
    for value in secret.values:
        alike[bool(value.owner.job), bool(value.owner.customer), _kind(value), value.status, value.rollout].append(
            value
        )
    for values in alike.values():
        for group in [values] if len(values) > _MAX_ALIKE and not unfold else ([value] for value in values):
            yield _row(secret, group, unfold)


def _row(secret: Secret, values: list[SecretValue], unfold: bool) -> _Row:
    first = values[0]
    owner, kept_in, jobs = first.owner.label or "", _kept_in(secret, first), first.jobs
    if len(values) > 1:
        names = {"job": {value.owner.job for value in values}, "customer": {value.owner.customer for value in values}}
        owner = ", ".join(counted(len(found), noun) for noun, found in names.items() if None not in found)
        kept_in = kept_in if all(_kept_in(secret, value) == kept_in for value in values) else _kinds_of(values)
        jobs = sorted({job for value in values for job in value.jobs}) if first.owner.job else jobs
    owner = ", ".join(filter(None, [owner, first.rollout and f"rollout {first.rollout}"]))
    # Every job for every customer would be more text than anyone can use.
    limit = None if unfold and not first.owner.customer else _MAX_JOBS
    is_fine = not first.is_missing and not errors(first.problems)
    return _Row(secret.variable.key, owner, kept_in, first.status or "", listed(jobs, limit) or "none", not is_fine)


def _kinds_of(values: list[SecretValue]) -> str:
    """Say where values of one kind are kept, with `...` for each reference's target."""
    if (kind := _kind(values[0])) != "computed":
        return f"{kind}:..."
    sources = {re.sub(":.*", ":...", source) for value in values for source in _sources(value)}
    return f"computed from {listed(sorted(sources), _MAX_ALIKE) or 'text'}"


def _kind(value: SecretValue) -> str:
    """Return the kind of its reference, or else `computed`, `literal`, `invalid` or `none`."""
    match value.definition and value.definition.source:
        case None:
            return "none"
        case Reference(kind):
            return kind
        case Literal():
            return "literal"
        case Problem():
            return "invalid"
    return "computed"


def _sources(value: SecretValue) -> list[str]:
    """Return the references and the variables that a value is read or computed from."""
    source = value.definition.source if value.definition else None
    return [*map(str, references(source)), *inputs(source)]


def _kept_in(secret: Secret, value: SecretValue) -> str:
    """Say where a value is kept. Literal text is never shown, since in an old revision it may be the secret."""
    kind, variable = _kind(value), secret.variable
    if value.definition is None:
        reason = "given to each run" if variable.parameter else "optional" if not variable.required else "no customers"
        return "(no value yet)" if value.is_missing else f"(no value: {reason})"
    if kind in ("literal", "invalid"):
        return "(empty)" if value.definition.source == Literal("") else f"({kind}, at {value.definition.origin})"
    return f"computed from {', '.join(_sources(value)) or 'text'}" if kind == "computed" else _sources(value)[0]


def secrets_record(secrets: Sequence[Secret]) -> Data:
    problems = value_problems(secrets)
    return {
        "secrets": [
            {"variable": secret.variable.key, "jobs": [*secret.jobs], "values": [*map(_value_record, secret.values)]}
            for secret in secrets
        ],
        "problems": [problem.record() for problem in errors(problems)],
        "warnings": [problem.record() for problem in problems if problem.warning],
    }


def _value_record(value: SecretValue) -> Data:
    origin = value.definition.origin if value.definition else None
    return {
        "job": value.owner.job,
        "instance": value.owner.instance,
        "customer": value.owner.customer,
        "rollout": value.rollout,
        "kind": _kind(value),
        "from": [*_sources(value)],
        "file": origin.file if origin else None,
        "line": origin.line if origin else None,
        "status": value.status or ("missing" if value.is_missing else None),
    }
