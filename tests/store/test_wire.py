"""A record's NamedTuple alone decides its JSON, how that is read, and its OpenAPI schema."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

import pytest

from configsvc.model.access import AuditEntry, Grant, Token
from configsvc.model.change_requests import Approval, ChangeRequest, Comment
from configsvc.model.data import Data, as_json
from configsvc.model.definitions import Layer, Origin
from configsvc.model.diff import (
    Change,
    Declaration,
    Diff,
    Move,
    Refactoring,
    RolloutChange,
    RolloutSummary,
    StageEffect,
)
from configsvc.model.problems import Problem
from configsvc.model.revisions import Blamed, GroupVersion, LogEntry, Published, Revision, Tag
from configsvc.model.webhooks import Webhook
from configsvc.server.api.responses import schema
from configsvc.store import wire

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
REVISION = Revision(7, "digest", NOON, "ann", "Raise the rate", "a" * 40, "Ann")
ORIGIN = Origin(Layer.JOB, "environments/Base/jobs/load.yaml", 3, "Base")
CHANGE = Change("Prod", None, "load", None, "db.rate", "changed", [1], Decimal("0.10"), via=("db.base",), origin=ORIGIN)
SUMMARY = RolloutSummary(
    "", "load", None, None, ("db.rate",), (StageEffect(NOON, (), ("acme",), 0, ("load",)),), NOON, 1
)
DIFF = Diff(
    (CHANGE, CHANGE._replace(origin=None, exported=False, override_removed=True, same_value=True, replaces="db.old")),
    (Declaration("added", "variable", "db.rate", environments=("Prod",), schema="db"),),
    ("load",),
    (("Prod", "Prod"),),
    refactoring=Refactoring((Move("renamed", "group", "sql", "db"),), (CHANGE,), (), ("load",), False),
    rollouts=(RolloutChange("changed", "Prod", "move", None, SUMMARY, (CHANGE,), covered=(CHANGE,), jobs=("load",)),),
)
ERROR, WARNING = Problem("conflict", "No.", file="a.yaml", line=1), Problem("still-open", "Note.", warning=True)
REQUEST = ChangeRequest(1, "open", "Why", "ann", NOON, None, None, ("Prod",), 2)._replace(
    git_authors=("bo",), approvals=(Approval("cy", NOON, True, "revoked"),), comments=(Comment("cy", NOON, "Fine"),)
)
TOKEN = Token("cron", Grant(("runner",), ("Prod",), ("load",)), NOON, "ann", NOON)
BLAMED = Blamed("db.rate", Decimal("0.10"), "load", None, "acme", REVISION)


class Pin(NamedTuple):
    """A record that `wire` has never heard of."""

    tag: Tag | None
    """None until it is set."""
    values: dict[str, Data]
    times: tuple[datetime, ...] = ()


RECORDS = [
    Pin(Tag("v1", 7, NOON, "ann"), {"rate": Decimal("1.50")}, (NOON,)),
    wire.Head(None),
    wire.Log([LogEntry(REVISION, ("v1",), (GroupVersion("Prod", "db", 2),))]),
    wire.Contents({"text": "é".encode(), "other": "é".encode("utf-16")}),
    wire.Blame([BLAMED], []),
    wire.CreatedToken(TOKEN, "text"),
    wire.Audit([AuditEntry(NOON, "cron", "fetch", "Prod", detail={"names": ["a"]}, times=3)]),
    wire.AddedWebhook(Webhook("chat", "env:HOOK", ("push",), NOON, "ann"), "secret"),
    Published(REVISION, False, DIFF, (WARNING,), REQUEST, replaced=(3,), protected=("Prod",)),
    wire.Review(*REQUEST._replace(effect="digest", diff=DIFF, problems=(ERROR, WARNING))),
]
each_record = pytest.mark.parametrize("record", RECORDS, ids=lambda record: type(record).__name__)


def sent(record):
    return json.loads(as_json(wire.to_json(record)), parse_float=Decimal)


@each_record
def test_a_record_is_read_as_it_was_written(record):
    assert wire.from_json(type(record), sent(record)) == record


@each_record
def test_the_schema_describes_exactly_the_keys_that_are_written(record):
    model = schema(type(record))

    model.model_validate(sent(record))
    assert [*model.model_json_schema()["properties"]] == [*sent(record)]


def test_a_new_record_needs_only_its_class():
    assert as_json(wire.to_json(RECORDS[0])) == (
        '{"tag":{"name":"v1","revision":7,"time":"2026-01-02T12:00:00+00:00","author":"ann"},'
        '"values":{"rate":1.50},"times":["2026-01-02T12:00:00+00:00"]}'
    )
    assert schema(Pin).model_json_schema()["properties"]["tag"]["description"] == "`null` until it is set."


def test_a_reader_skips_the_keys_of_a_later_version():
    data = sent(REQUEST) | {"later": 1}
    data["approvals"][0]["later"] = 1

    assert wire.from_json(ChangeRequest, data) == REQUEST


def test_a_missing_key_is_not_replaced_by_the_fields_default():
    data = sent(TOKEN)
    del data["jobs"]

    with pytest.raises(KeyError):
        wire.from_json(Token, data)


def test_a_type_that_has_no_json_form_is_reported():
    class Ratio(NamedTuple):
        value: float

    with pytest.raises(NotImplementedError, match="float"):
        wire.to_json(Ratio(0.5))
