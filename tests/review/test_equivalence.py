"""The proof that a change gives every runner what it got before."""

from collections import Counter

import pytest

from configsvc.model.renames import Declared, Renames
from configsvc.review.canonical import Canonical
from configsvc.review.equivalence import differences
from tests.support.renamed_estates import Estate, walk
from tests.support.workspaces import snapshot

ESTATE = {
    "schemas/db.yaml": """
        variables:
          host: {default: localhost}
          port: {type: int, default: 5432}
          password: {secret: true, default: {env: DB_PASSWORD}}
          url: {default: {template: "${host}:${port}"}}
        """,
    "schemas/jobs/load.yaml": "uses: [db]\nvariables: {day: {parameter: true}}",
    "environments/Dev.yaml": "",
    "environments/Prod/db.yaml": "host: prod-db",
    "environments/Prod/jobs/load.yaml": "db.port: 6000",
    "environments/Prod/jobs/load/night.yaml": "db.port: 7000",
    "environments/Prod/customers/acme.yaml": "db.host: tenant-db",
}


def replaced(files, old, new):
    return {path.replace(old, new): text.replace(old, new) for path, text in files.items()}


def found(before, after, **renames):
    return differences(snapshot(before), snapshot(after), Renames(**renames))


def subjects(problems):
    return [(problem.environment, problem.context, problem.variable) for problem in problems]


@pytest.mark.parametrize("seeds", [range(start, start + 120) for start in range(0, 360, 120)], ids=str)
def test_what_is_proved_holds_in_a_walk_of_every_context(seeds):
    outcomes = Counter()
    for seed in seeds:
        estate = Estate(seed)
        renames = estate.renames()
        old, new = snapshot(estate.files()), snapshot((estate.edited() if seed % 3 else estate).files(renames))
        is_proved = not differences(old, new, renames)
        outcomes[is_proved] += 1
        assert not is_proved or walk(old, renames) == walk(new), seed
    assert min(outcomes[True], outcomes[False]) > len(seeds) // 5


def test_every_plain_rename_is_proved():
    for seed in range(150):
        estate = Estate(seed, reads_names=False)
        renames = estate.renames(merges=False)
        if any(before.schema != after.schema for before, after in renames.variables.items()):
            estate.rules = []  # A rule that stays behind applies to other jobs.
        assert differences(snapshot(estate.files()), snapshot(estate.files(renames)), renames) == [], seed


@pytest.mark.parametrize(
    ("old", "new", "subject", "words"),
    [
        pytest.param("prod-db", "other", ("Prod", "job load", "db.host"), "another value", id="group-value"),
        pytest.param("7000", "7001", ("Prod", "job load, instance night", "db.port"), "another", id="instance"),
        pytest.param("tenant-db", "x", ("Prod", "job load, customer acme", "db.host"), "another", id="customer"),
        pytest.param("DB_PASSWORD", "OTHER", ("Dev", "job load", "db.password"), "reference", id="reference"),
        pytest.param("secret: true", "secret: false", ("Dev", "job load", "db.password"), "secret", id="secrecy"),
        pytest.param("type: int", "type: port", ("Dev", "job load", "db.port"), "type", id="type"),
        pytest.param("url: {", "url: {locked: true, ", ("Dev", "job load", "db.url"), "locked", id="lock"),
        pytest.param("parameter: true", "required: false", ("Dev", "job load", "job.day"), "parameter", id="parameter"),
        pytest.param("[db]", "[db.url]", ("Dev", "job load", "db.host"), '"host" would be missing', id="name-lost"),
        pytest.param("[db]", "[{group: db, prefix: x}]", ("Dev", "job load", "db.url"), '"xurl"', id="prefix"),
        pytest.param("[db]", "[db]\nload: x.env", ("Dev", "job load", None), "`load`", id="load"),
        pytest.param("[db]", "[db]\nreturns: {n: {}}", ("Dev", "job load", None), "returns", id="returns"),
        pytest.param("[db]", "[db]\nos_variables: [PATH]", ("Dev", "job load", None), "os_variables", id="os"),
        pytest.param("[db]", "[db]\nrules: [{check: port > 1}]", ("Dev", "job load", "db.port"), "rule", id="rule"),
        pytest.param("night", "noon", ("Prod", "job load, instance night", None), "removed", id="instance-lost"),
        pytest.param("acme.yaml", "zeta.yaml", ("Prod", "customer zeta", None), "new", id="customer-gained"),
        pytest.param("Dev", "Test", ("Dev", None, None), "environment", id="environment"),
        pytest.param(
            '{template: "${host}:${port}"}', "'localhost:5432'", ("Dev", "job load", "db.url"), "formula", id="formula"
        ),
    ],
)
def test_a_difference_names_its_context_and_quotes_no_value(old, new, subject, words):
    problems = found(ESTATE, replaced(ESTATE, old, new))

    assert any(words in p.message for p, own in zip(problems, subjects(problems), strict=True) if own == subject)
    assert not any(value in repr(problems) for value in ("prod-db", "tenant-db", "7000", "localhost"))


def test_values_may_become_defaults_and_fallbacks():
    before = {
        "schemas/db.yaml": "variables: {host: {}, port: {}}",
        "schemas/jobs/load.yaml": "uses: [db]",
        "environments/Dev/db.yaml": "host: h\nport: 1",
        "environments/Dev/jobs/load.yaml": "port: 1",
        "environments/Prod/db.yaml": "host: p\nport: 1",
    }
    after = {
        "schemas/db.yaml": "variables: {host: {}, port: {default: 1}}\nfallback: {values: {host: h}}",
        "schemas/jobs/load.yaml": "uses: [db]",
        "environments/Dev.yaml": "fallbacks: true",
        "environments/Prod/db.yaml": "host: p",
    }

    assert found(before, after) == []
    assert subjects(found(before, after | {"environments/Dev.yaml": ""})) == [("Dev", "job load", "db.host")]


def test_an_exported_name_changes_only_if_that_is_intended():
    after, old = replaced(ESTATE, "host", "server"), Declared("db", "host")
    after = replaced(after, "localserver", "localhost")
    moved = {old: Declared("db", "server")}

    assert '"host" would be named "server".' in [p.message for p in found(ESTATE, after, variables=moved)]
    assert found(ESTATE, after, variables=moved, exports=frozenset([old])) == []
    assert found(ESTATE, replaced(after, " server: {", " server: {export_as: host, "), variables=moved) == []


@pytest.mark.parametrize(("field", "old"), [("job", "load"), ("customer", "acme")])
@pytest.mark.parametrize(
    "declaration",
    [
        "variables: {x: {default: {template: '/${run.FIELD}'}}}",
        "variables: {x: {default: {expr: \"'a' + run.FIELD == 'ab' ? 'p' : 'q'\"}}}",
        "rules: [{check: size(run.FIELD) > 3}]",
    ],
)
def test_what_is_computed_from_a_renamed_name_is_refused(field, old, declaration):
    before = ESTATE | {"schemas/jobs/load.yaml": f"uses: [db]\n{declaration.replace('FIELD', field)}"}

    problems = found(before, replaced(before, old, "new"), **{f"{field}s": {old: "new"}})

    assert {problem.code for problem in problems} == {"depends-on-name"}
    assert f"replace run.{field}" in problems[0].hint


@pytest.mark.parametrize("test", ["run.job == 'load'", "'load' != run.job", "run.job in ['a', 'load']"])
def test_a_comparison_with_a_name_must_follow_its_rename(test):
    before = ESTATE | {"environments/Dev/db.yaml": f'port: {{expr: "{test} ? 1 : 2"}}'}
    after = replaced(before, "load", "new")

    assert found(before, after, jobs={"load": "new"}) == []
    assert found(before, after | {"environments/Dev/db.yaml": before["environments/Dev/db.yaml"]}, jobs={"load": "new"})


TWO_GROUPS = {
    "schemas/a.yaml": "variables: {x: {default: 1}}",
    "schemas/b.yaml": "variables: {x: {default: 2}}",
    "schemas/jobs/j.yaml": "uses: [b]",
    "environments/Dev.yaml": "",
}
MERGED = {
    "schemas/a.yaml": "variables: {x: {default: 1}}",
    "schemas/jobs/j.yaml": "uses: [a]",
    "environments/Dev/jobs/j.yaml": "x: 2",
}


def test_merged_values_may_become_overrides():
    assert found(TWO_GROUPS, MERGED, groups={"b": "a"}) == []


def test_the_group_that_stays_keeps_its_values_in_a_merge():
    after = MERGED | {"schemas/a.yaml": "variables: {x: {default: 2}}"}

    assert subjects(found(TWO_GROUPS, after, groups={"b": "a"})) == [("Dev", None, "a.x")]


def test_a_new_override_may_not_conflict_with_a_customers():
    customer = {"environments/Dev/customers/c.yaml": "a.x: 3"}

    (problem,) = found(TWO_GROUPS | customer, MERGED | customer, groups={"b": "a"})

    assert problem.context == "job j, customer c"
    assert problem.message.startswith("It would be refused. It is set both for the job j")


def test_two_variables_of_one_job_may_not_become_one():
    uses = "uses: [a, {group: %s, prefix: b_}]"
    before = TWO_GROUPS | {"schemas/b.yaml": TWO_GROUPS["schemas/a.yaml"], "schemas/jobs/j.yaml": uses % "b"}
    after = MERGED | {"schemas/jobs/j.yaml": uses % "a", "environments/Dev/jobs/j.yaml": ""}

    (problem,) = found(before, after, groups={"b": "a"})

    assert "could not set them separately" in problem.message


def test_a_connection_may_not_change():
    before = TWO_GROUPS | {"schemas/b.yaml": "variables: {x: {default: 2}}\nconnection: {url: '${x}'}"}

    assert ("Dev", "job j", None) in subjects(found(before, TWO_GROUPS))
    assert found(before, replaced(replaced(before, "b.yaml", "c.yaml"), "[b]", "[c]"), groups={"b": "c"}) == []


def test_nothing_is_proved_of_a_document_with_an_error():
    broken = ESTATE | {"environments/Dev/db.yaml": "hots: x"}

    assert [problem.code for problem in found(broken, broken)] == ["unknown-variable"]


def test_jobs_are_not_paired_with_customers(monkeypatch):
    files = {"schemas/g.yaml": "variables: {tenant: {per_customer: true}}"}
    own = "uses: [g]\nvariables: {folder: {default: {template: '${run.customer}/${tenant}/${run.job}'}}}"
    files |= {f"schemas/jobs/j{n}.yaml": own for n in range(30)}
    files |= {f"environments/Dev/customers/c{n}.yaml": f"g.tenant: t{n}" for n in range(30)}
    contexts, form = set(), Canonical.form
    monkeypatch.setattr(Canonical, "form", lambda self, who, key: contexts.add(who) or form(self, who, key))

    assert found(files, files) == []
    assert len(contexts) == 1 + 30 + 30
