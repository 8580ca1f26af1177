"""A Diff as JSON data, whole and in its own order."""

from configsvc.model.data import Data
from configsvc.model.diff import Change, Declaration, Diff


def record(diff: Diff) -> dict[str, Data]:
    return {
        "changes": [_change(change) for change in diff.changes],
        "declarations": [_declaration(declaration) for declaration in diff.declarations],
        "jobs": list(diff.jobs),
    }


def _change(change: Change) -> Data:
    return {
        "environment": change.environment,
        "customer": change.customer,
        "job": change.job,
        "instance": change.instance,
        "variable": change.variable,
        "kind": change.kind,
        "old": change.old,
        "new": change.new,
        "expected": change.expected,
        "reference": change.reference,
        "via": list(change.via),
        "file": change.origin.file if change.origin else None,
        "line": change.origin.line if change.origin else None,
        **({"replaces": change.replaces} if change.replaces else {}),
    }


def _declaration(declaration: Declaration) -> Data:
    return declaration._asdict() | {"environments": list(declaration.environments)}
