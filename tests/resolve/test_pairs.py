import pytest

from configsvc.model.definitions import Reading, Reference
from configsvc.resolve import pairs
from configsvc.resolve.validate import validate
from tests.support.estates import job_and_customer_files
from tests.support.workspaces import problems, snapshot

row = pytest.param
FOLDER = "default: {template: '/${g.tenant}/${run.job}'}"


def found(files):
    return [(problem.code, problem.context) for problem in problems(files)]


def with_tenant(declaration, tenant, rules=""):
    files = job_and_customer_files(declaration) | {"environments/Dev/customers/c7.yaml": f"g.tenant: {tenant}"}
    return files | {"schemas/jobs/longest.yaml": f"variables: {{folder: {{{declaration}}}}}\n{rules}"}


@pytest.mark.parametrize(
    ("declaration", "tenant", "code"),
    [
        row(f"max_length: 12, {FOLDER}", "long", "too-long", id="length"),
        row(f"pattern: '/t\\d/.*|/x/j\\d', {FOLDER}", "x", "pattern-mismatch", id="pattern"),
        row(FOLDER, "x" * (256 * 1024 - 8), "limit", id="size"),
        row(FOLDER, "é" * (128 * 1024 - 4), "limit", id="size-in-bytes"),
        row("type: int, max: 12, default: {expr: size(g.tenant + run.job)}", "longer", "above-max", id="expression"),
        row("type: port, default: {expr: 12 - size(g.tenant + run.job)}", "large", "wrong-type", id="type"),
    ],
)
def test_the_one_invalid_pair_is_found(declaration, tenant, code):
    assert found(with_tenant(declaration, tenant)) == [(code, "job longest, customer c7")]


def test_the_one_pair_that_breaks_a_rule_is_found():
    files = with_tenant(FOLDER, "x", "rules: [{check: \"folder != '/x/longest'\"}]")

    assert found(files) == [("rule-broken", "job longest, customer c7")]


@pytest.mark.parametrize(
    ("declaration", "tenant", "code"),
    [
        row(FOLDER, "null", "null-in-template", id="null"),
        row(f"type: path, {FOLDER}", '"a\\tb"', "wrong-type", id="path"),
        row("type: url, default: {template: 'ftp://${g.tenant}/${run.job}'}", "a b", "wrong-type", id="url"),
        row("choices: [a, b], default: {expr: \"g.tenant == 'x' ? run.job : 'a'\"}", "x", "not-a-choice", id="choices"),
    ],
)
def test_a_customer_that_is_valid_alone_can_break_every_job(declaration, tenant, code):
    jobs = [*(f"j{n}" for n in range(10)), "longest"]

    assert found(with_tenant(declaration, tenant)) == [(code, f"job {job}, customer c7") for job in jobs]


def test_a_distinct_value_may_not_equal_that_of_another_pair_in_another_environment():
    files = job_and_customer_files("distinct: true, default: {template: '${g.tenant}${run.job}'}", shared=True)
    files["schemas/jobs/xj3.yaml"] = "uses: [g]"
    files |= {f"environments/Prod/customers/c{n}.yaml": f"g.tenant: p{n}" for n in range(10)}
    assert found(files) == []

    files["environments/Prod/customers/c8.yaml"] = "g.tenant: T5x"

    assert sorted((p.code, p.environment) for p in problems(files)) == [("not-distinct", e) for e in ("Dev", "Prod")]


def test_what_a_live_validation_has_read_is_checked_for_each_pair():
    files = job_and_customer_files(f"max_length: 6, {FOLDER}", jobs=1)
    files |= {f"environments/Dev/customers/c{n}.yaml": f"g.tenant: {{env: T{n}}}" for n in range(10)}
    readings = {Reference("env", f"T{n}"): Reading("long" if n == 7 else "t") for n in range(10)}

    checked = validate(snapshot(files), fill=lambda plan: plan._replace(readings=readings))

    assert [(problem.code, problem.context) for problem in checked] == [("too-long", "job j0, customer c7")]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("constraint", ["type: path", "type: string, pattern: '[/a-z0-9]+'", "distinct: true"])
def test_valid_pairs_are_not_evaluated_one_by_one(monkeypatch, constraint, shared):
    evaluated, evaluate = [], pairs.evaluate
    monkeypatch.setattr(pairs, "evaluate", lambda plan, stage: evaluated.append(plan) or evaluate(plan, stage))

    assert found(job_and_customer_files(f"{constraint}, {FOLDER}", shared)) == []
    assert len(evaluated) == 10 + 10


@pytest.mark.parametrize("invalid", [row(range(10), id="all"), row(range(4, 10), id="some")])
def test_past_the_limit_each_job_still_reports_a_customer(monkeypatch, invalid):
    monkeypatch.setattr(pairs, "MAX_INVALID_PAIRS", 0)
    files = job_and_customer_files(f"max_length: 6, {FOLDER}")
    files |= {f"environments/Dev/customers/c{n}.yaml": f"g.tenant: long{n}" for n in invalid}

    assert found(files) == [("too-long", f"job j{n}, customer c{invalid[0]}") for n in range(10)]
