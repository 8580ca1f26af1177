"""What depends on a variable or a reference, as JSON data."""

from configsvc.model.data import Data
from configsvc.review.impact import Dependent, Impact, Runner, impact

__all__ = ["Impact", "impact", "record"]


def record(found: Impact) -> dict[str, Data]:
    return {
        "jobs": list(found.jobs),
        "runners": [_runner(runner) for runner in found.runners],
        "variables": [_variable(dependent) for dependent in found.variables],
    }


def _runner(runner: Runner) -> Data:
    return {field: list(value) if isinstance(value, tuple) else value for field, value in runner._asdict().items()}


def _variable(dependent: Dependent) -> Data:
    fields = {field: value for field, value in dependent._asdict().items() if field != "origin"}
    return fields | {"via": list(dependent.via), "file": dependent.origin.file, "line": dependent.origin.line}
