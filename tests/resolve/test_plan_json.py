"""Plans and readings come back from JSON exactly. Their reprs are compared, since == cannot tell 1.5 from 1.50."""

import json
import traceback
from datetime import timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configsvc.documents.schemas import Load, Rule
from configsvc.model.definitions import (
    Assignment,
    Definition,
    Expression,
    Layer,
    Literal,
    Local,
    Name,
    Origin,
    Reading,
    Reference,
    Template,
)
from configsvc.model.kinds import all_kinds
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.variables import Variable
from configsvc.resolve.plan import Entry, Plan, Selection
from configsvc.resolve.plan_json import (
    FORMAT,
    plan_from_json,
    plan_to_json,
    readings_from_json,
    readings_to_json,
    reference_from_json,
)
from configsvc.resolve.run_overrides import apply_overrides
from configsvc.resolve.select import select
from tests.support.workspaces import codes, one_group, snapshot


def several(items):
    return st.lists(items, max_size=3).map(tuple)


TEXT = st.text(max_size=4) | st.sampled_from(["literal", "name", "int", "decimal", "object"])
MAYBE_TEXT, LINE, FLAG = st.none() | TEXT, st.none() | st.integers(0, 9), st.booleans()
NAMES = st.none() | several(TEXT)
ZONES = st.none() | st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
DATA = st.recursive(
    st.one_of(
        st.none(),
        FLAG,
        TEXT,
        st.integers(-2, 2),
        st.integers(-(10**999), 10**999),
        st.decimals(allow_nan=False, allow_infinity=False),
        st.dates(),
        st.datetimes(timezones=ZONES).map(lambda moment: moment.replace(fold=0)),
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
LITERAL, NAME = st.builds(Literal, DATA), st.builds(Name, TEXT)
REFERENCE = st.builds(Reference, st.sampled_from(list(all_kinds())), TEXT, LINE)
PROBLEM = st.builds(Problem, TEXT, TEXT, TEXT, MAYBE_TEXT, LINE, *[MAYBE_TEXT] * 3, st.sampled_from(Status), FLAG)
EXPRESSION = st.builds(Expression, TEXT, several(TEXT | NAME | st.builds(Local, TEXT)))
SOURCE = LITERAL | REFERENCE | EXPRESSION | PROBLEM | st.builds(Template, TEXT, several(TEXT | NAME | REFERENCE))
ORIGIN = st.builds(Origin, st.sampled_from(Layer), MAYBE_TEXT, LINE, MAYBE_TEXT)
FIELDS = {field: st.from_type(kind) for field, kind in Variable.__annotations__.items()} | {
    "choices": several(DATA),
    "environments": NAMES,
    "items": st.sampled_from(["string", "json"]),
    "format": st.sampled_from([None, "%d/%m/%Y"]),
}
BOUNDS = {
    "list": st.none(),
    "int": st.integers(),
    "date": st.dates(),
    "datetime": st.datetimes().map(lambda moment: moment.replace(fold=0)),
}
VARIABLE = st.one_of(
    st.builds(Variable, **FIELDS | {"type": st.just(kind), "min": st.none() | bound, "max": st.none() | bound})
    for kind, bound in BOUNDS.items()
)
ENTRY = st.builds(
    Entry, VARIABLE, several(st.builds(Definition, SOURCE, ORIGIN, st.none() | LITERAL)), st.none() | PROBLEM
)
PLAN = st.builds(
    Plan,
    st.builds(Selection, TEXT, MAYBE_TEXT, MAYBE_TEXT, MAYBE_TEXT, several(TEXT)),
    several(ENTRY).map(lambda entries: {entry.variable.key: entry for entry in entries}),
    several(TEXT),
    several(st.builds(Rule, EXPRESSION, TEXT, NAMES, TEXT, TEXT, st.integers(0, 9))),
    several(st.builds(Load, TEXT, FLAG, MAYBE_TEXT, MAYBE_TEXT, MAYBE_TEXT, LINE)),
    several(PROBLEM),
    readings=st.just(Plan._field_defaults["readings"]),
    state_versions=st.just(Plan._field_defaults["state_versions"]),
    revision=LINE,
    view_only=st.just(False),
    returns=several(VARIABLE),
    os_variables=several(TEXT),
    connections=several(st.tuples(TEXT, several(st.tuples(TEXT, TEXT)))).map(
        lambda groups: tuple({name: tuple(sorted(dict(keys).items())) for name, keys in sorted(groups)}.items())
    ),
).map(lambda plan: plan._replace(selected=tuple(zip(plan.selected, plan.entries, strict=False))))


def sent(record):
    arrived = json.loads(json.dumps(record, sort_keys=True))
    assert arrived == record
    return arrived


def a_plan():
    return select(snapshot(one_group("a: {default: x}")), Selection("Dev"))


@given(PLAN)
def test_a_plan_comes_back_exactly(plan):
    assert repr(plan_from_json(sent(plan_to_json(plan)))) == repr(plan)


@given(st.dictionaries(REFERENCE, PROBLEM | st.builds(Reading, DATA, LINE, FLAG), max_size=3))
def test_readings_come_back_exactly(readings):
    def opened(found):
        return [(r, x if isinstance(x, Problem) else (x.reveal(), x.version, x.leased)) for r, x in found.items()]

    assert repr(opened(readings_from_json(sent(readings_to_json(readings))))) == repr(opened(readings))


def test_a_newer_plan_is_refused():
    with pytest.raises(Refusal) as caught:
        plan_from_json({"format": FORMAT + 1})

    assert codes(caught.value.problems) == ["newer-plan"]


def test_a_constraint_that_this_version_does_not_know_is_not_ignored():
    record = plan_to_json(a_plan())
    record["entries"][0][0]["multiple_of"] = 5

    with pytest.raises(Refusal) as caught:
        plan_from_json(record)

    assert codes(caught.value.problems) == ["bad-plan"]


def test_a_run_override_cannot_be_converted():
    with pytest.raises(TypeError):
        plan_to_json(apply_overrides(a_plan(), [Assignment("a", Reading("mine"), Origin(Layer.SET))]))


@pytest.mark.parametrize(
    "record", [None, [], {"kind": "env"}, {"kind": "env", "target": 1}, {"kind": "env", "target": "A", "version": True}]
)
def test_a_malformed_reference_is_refused(record):
    with pytest.raises(Refusal):
        reference_from_json(record)


def test_a_reading_that_cannot_be_read_is_not_quoted():
    records = [{"reference": {"kind": "env", "target": "A"}, "data": {"date": "canary4711"}}]

    with pytest.raises(Refusal) as caught:
        readings_from_json(records)

    assert "canary4711" not in "".join(traceback.format_exception(caught.value))


VARIABLES = """
a: {type: list, items: int, min: 1, default: [2], export: false}
b: {type: date, format: "%d/%m/%Y", required: false}
c: {default: {template: "${a}"}}
d: {type: decimal, default: 1.5}
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param('"type": "date"', '"type": "duration"', id="unknown-type"),
        pytest.param('"items": "int"', '"items": "list"', id="unknown-type-of-items"),
        pytest.param('"export": false', '"export": "false"', id="flag-as-text"),
        pytest.param('"min": 1', '"min": "1"', id="bound-of-another-type"),
        pytest.param("%d/%m/%Y", "%d/%d/%Y", id="unusable-format"),
        pytest.param('["c", "g.c"]', '["c", "g.x"]', id="selected-but-absent"),
        pytest.param('["name", "g.a"]', '["local", "g.a"]', id="part-of-another-kind"),
        pytest.param('["literal", [2]]', '["name", "g.c"]', id="part-as-a-source"),
        pytest.param('"1.5"', '"NaN"', id="no-number"),
    ],
)
def test_a_plan_that_could_not_be_evaluated_is_refused_when_it_is_read(old, new):
    plan = select(snapshot(one_group(VARIABLES)), Selection("Dev"))
    text = json.dumps(plan_to_json(plan))
    assert plan_from_json(json.loads(text)) == plan

    with pytest.raises(Refusal) as caught:
        plan_from_json(json.loads(text.replace(old, new)))

    assert codes(caught.value.problems) == ["bad-plan"]
