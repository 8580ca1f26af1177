"""Each difference between two runs has its cause, and what cannot be compared is never called the same."""

from datetime import timedelta

import pytest

from configsvc.model.runs import (
    CELL,
    LOAD,
    OPTED_OUT,
    REFERENCE,
    ROW,
    SECRET,
    SET,
    STATE,
    SUCCEEDED,
    Input,
    RecordedRun,
    RunDetails,
)
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.review.runs.compare import compare
from configsvc.review.runs.definitions import changed_in
from configsvc.review.runs.reconstruction import reconstruct
from configsvc.review.runs.values import run_values
from tests.support.workspaces import NOW, snapshot

CANARY = "canary-4711"
VAULT = "vault:secret/db#password"
PASSWORD = "password: {secret: true, default: {vault: 'secret/db#password'}}"
OS_PASSWORD = "password: {secret: true, default: {env: PW}}"
POOL = "pool: {type: int, default: 1}"
URL = "url: {default: {template: 'db/${pool}'}}"
HOST = "host: {default: {env: HOST, default: local}}"
MARK = "mark: {type: int, state: true, default: 0}"
DAY = "day: {type: datetime, default: {expr: run.now}}"


def plan_of(*variables):
    schema = "variables:\n" + "".join(f"  {line}\n" for line in variables)
    return select(snapshot({"schemas/jobs/j.yaml": schema, "environments/Dev.yaml": ""}), Selection("Dev", "j"))


def run(variables, *inputs, revision=1, now=NOW, others=()):
    details = RunDetails(now, inputs)
    recorded = RecordedRun(
        "id", "Dev", "j", None, None, (), revision, SUCCEEDED, 0, now, 0, None, "etl", details=details
    )
    return reconstruct(recorded, variables and plan_of(*variables), others)


def causes(old, new):
    return {each.name: [cause.kind for cause in each.causes] for each in compare(old, new)}


def secret(name, version=None):
    return Input(REFERENCE, name, omitted=SECRET, version=version)


@pytest.mark.parametrize(
    ("variables", "old", "new", "expected"),
    [
        pytest.param([POOL, URL], [], [Input(SET, "job.pool", "2")], {"pool": [SET], "url": [SET]}, id="set"),
        pytest.param([POOL], [Input(LOAD, "job.pool", "2")], [], {"pool": [LOAD]}, id="no-longer-loaded"),
        pytest.param([POOL, URL], [], [Input(SET, "job.pool", "01")], {}, id="set-to-the-same"),
        pytest.param([POOL], [], [Input(SET, "job.pool", "many")], {"pool": [SET]}, id="invalid"),
        pytest.param([PASSWORD], [secret(VAULT, 1)], [secret(VAULT, 1)], {}, id="same-version"),
        pytest.param(
            [PASSWORD], [secret(VAULT, 1)], [secret(VAULT, 2)], {"password": ["secret-version"]}, id="rotated"
        ),
        pytest.param([PASSWORD], [secret(VAULT)], [secret(VAULT)], {"password": ["no-versions"]}, id="no-versions"),
        pytest.param([PASSWORD], [secret(VAULT, 1)], [], {"password": ["not-recorded"]}, id="not-read"),
        pytest.param(
            [OS_PASSWORD],
            [secret("env:PW")],
            [Input(REFERENCE, "env:PW", unset=True)],
            {"password": [REFERENCE]},
            id="secret-unset",
        ),
        pytest.param(
            [HOST],
            [Input(REFERENCE, "env:HOST", unset=True)],
            [Input(REFERENCE, "env:HOST", "db")],
            {"host": [REFERENCE]},
            id="os-variable",
        ),
        pytest.param(
            [HOST],
            *[[Input(REFERENCE, "env:HOST", omitted=OPTED_OUT)]] * 2,
            {"host": ["not-recorded"]},
            id="opted-out",
        ),
        pytest.param(
            [POOL, URL],
            *[[Input(ROW, "job.pool", omitted=CELL)]] * 2,
            {"pool": ["not-recorded"], "url": ["not-recorded"]},
            id="cells",
        ),
        pytest.param(
            [MARK],
            [Input(STATE, "job.mark", unset=True)],
            [Input(STATE, "job.mark", 5, version=1)],
            {"mark": [STATE]},
            id="state",
        ),
        pytest.param(
            [MARK],
            [Input(SET, "job.mark", "2")],
            [Input(STATE, "job.mark", 5, version=1)],
            {"mark": [SET]},
            id="backfill",
        ),
    ],
)
def test_the_cause_of_a_difference_in_the_inputs(variables, old, new, expected):
    assert causes(run(variables, *old), run(variables, *new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param([POOL, URL], [POOL.replace("1", "2"), URL], ["pool", "url"], id="value"),
        pytest.param([POOL], [POOL, URL], ["url"], id="added"),
        pytest.param([POOL, URL], [POOL], ["url"], id="removed"),
        pytest.param([POOL], ["pool: {default: '1'}"], ["pool"], id="type"),
        pytest.param([PASSWORD], [PASSWORD.replace("/db", "/other")], ["password"], id="reference"),
        pytest.param([POOL], ["pool: {type: int, default: 1, export_as: size}"], ["pool", "size"], id="exported-name"),
        pytest.param([POOL, URL], [URL, POOL], [], id="reordered"),
        pytest.param(
            [POOL, URL],
            ["size: {type: int, default: 1, export_as: pool}", URL.replace("pool", "size")],
            [],
            id="renamed",
        ),
    ],
)
def test_a_change_of_the_documents_is_caused_by_a_revision(old, new, expected):
    assert causes(run(old), run(new, revision=2)) == {name: ["revision"] for name in expected}


def test_a_changed_value_that_both_runs_overrode_is_no_difference():
    given = Input(SET, "job.pool", "5")

    assert causes(run([POOL], given), run([POOL.replace("1", "2")], given, revision=2)) == {}


def test_the_time_is_a_cause_only_for_what_uses_it():
    assert causes(run([DAY, POOL]), run([DAY, POOL], now=NOW + timedelta(1))) == {"day": ["now"]}


def test_without_documents_the_inputs_are_compared():
    old = run(None, Input(SET, "job.pool", "2"), secret(VAULT, 1), revision=None)
    new = run([POOL, PASSWORD], secret(VAULT, 2))

    assert causes(old, new) == {"job.pool": [SET], VAULT: ["secret-version"]}


@pytest.mark.parametrize(
    ("variables", "inputs"),
    [
        pytest.param(["password: {parameter: true}"], [Input(SET, "job.password", CANARY)], id="set"),
        pytest.param(["password: {default: {env: PW}}"], [Input(REFERENCE, "env:PW", CANARY)], id="os-variable"),
        pytest.param(["password: {default: {env: OLD}}"], [Input(REFERENCE, "env:OLD", CANARY)], id="other-reference"),
        pytest.param([f"password: {{default: {CANARY}}}"], [], id="literal"),
        pytest.param([f"password: {{default: {{template: '{CANARY}${{run.job}}'}}}}"], [], id="template"),
        pytest.param(None, [Input(SET, "job.password", CANARY)], id="no-documents"),
    ],
)
def test_what_is_marked_secret_later_is_masked_in_an_old_run(variables, inputs):
    variables = variables and [*variables, "url: {default: {template: 'db/${password}'}}"]
    old = run(variables, *inputs, others=[plan_of(OS_PASSWORD)])

    assert CANARY in repr(run_values(run(variables, *inputs)))
    assert CANARY not in repr((run_values(old), compare(old, run([OS_PASSWORD], secret("env:PW"), revision=2))))


def test_the_revision_among_a_thousand_takes_a_few_plans():
    plans, asked = [plan_of(POOL), plan_of(POOL.replace("1", "2"))], []

    def plan_at(revision):
        asked.append(revision)
        return None if revision < 400 else plans[revision >= 618]

    assert changed_in(1, 1000, plan_at, lambda plan: plan.entries["job.pool"].source) == 618
    assert len(asked) <= 12
