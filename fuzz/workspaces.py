"""Properties of any workspace's documents, and of any plan."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import as_json
from configsvc.model.definitions import Reading, references
from configsvc.model.problems import Refusal, errors
from configsvc.model.values import Value
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Plan, Selection, unread_references
from configsvc.resolve.plan_json import plan_from_json, plan_to_json
from configsvc.resolve.select import select
from configsvc.resolve.validate import validate

SEPARATOR = b"\f"
"""Separates the documents of one input. YAML does not allow this character."""
PATHS = (
    "schemas/g.yaml",
    "environments/Dev/g.yaml",
    "schemas/jobs/j.yaml",
    "environments/Dev/jobs/j.yaml",
    "environments/Dev/customers/c.yaml",
    "environments/Test.yaml",
)
SECRET = "hunter2Zq"
_NOW = datetime(2026, 3, 4, tzinfo=UTC)


def snapshot_of(documents: dict[str, bytes]) -> Snapshot:
    return Snapshot(InMemory({"environments/Dev/": b"", **documents}))


def workspace(data: bytes) -> None:
    """Check that every context of a valid workspace resolves, and that each plan survives a JSON round trip."""
    documents = dict(zip(PATHS, data.split(SEPARATOR), strict=False))
    problems = validate(snapshot_of(documents))
    json.dumps([problem.record() for problem in problems], ensure_ascii=False).encode()
    for plan in _plans(snapshot_of(documents)):
        assert plan_from_json(json.loads(json.dumps(plan_to_json(plan)))) == plan
        assert errors(problems) or not errors(evaluate(plan, Stage.VALIDATION).problems)
        with suppress(Refusal):
            finished(plan)


def plan(data: bytes) -> None:
    """Check that any JSON that is accepted as a plan can be evaluated."""
    try:
        record = json.loads(data)
    except (ValueError, RecursionError):
        return
    with suppress(Refusal):
        finished(plan_from_json(record))


def plans_as_json(data: bytes) -> list[bytes]:
    snapshot = snapshot_of(dict(zip(PATHS, data.split(SEPARATOR), strict=False)))
    return [json.dumps(plan_to_json(found), separators=(",", ":")).encode() for found in _plans(snapshot)]


def _plans(snapshot: Snapshot) -> Iterator[Plan]:
    for selection in (
        Selection("Dev"),
        Selection("Dev", "j"),
        Selection("Dev", "j", customer="c"),
        Selection("Test", "j"),
    ):
        with suppress(Refusal):
            yield select(snapshot, selection)


def finished(found: Plan) -> dict[str, Value]:
    """Evaluate a plan, and check that a secret's value is in no message and in no unmasked value."""
    open_ = {
        source for entry in found.entries.values() if not entry.variable.secret for source in references(entry.source)
    }
    readings = {
        reference: Reading(SECRET if reference.kind == "vault" or reference not in open_ else "5")
        for reference in unread_references(found, found.entries)
    }
    evaluation = evaluate(found._replace(readings=readings), Stage.RUN, _NOW)
    shown = repr((evaluation.problems, [str(value) for value in evaluation.values.values()]))
    assert not re.search(SECRET[2:-2], shown, re.IGNORECASE)
    values = context_of(found, evaluation).values
    as_json([value.reveal() for value in values.values()]).encode()
    return values
