import pytest

from tests.support.workspaces import codes, context, one_group, problems, refused, values

row = pytest.param
BASE = {
    "schemas/g.yaml": "variables: {x: {default: default}}",
    "schemas/jobs/j.yaml": "uses: [g]",
    "environments/Dev.yaml": "extends: Parent",
    "environments/Parent.yaml": "extends: Grandparent",
    "environments/Grandparent/jobs/j/i.yaml": "",
    "environments/Grandparent/customers/c.yaml": "",
}
EVERYONE = {"job": "j", "instance": "i", "customer": "c"}


def setting(*stems):
    return {f"environments/{stem}.yaml": f"{'x' if stem.endswith('/g') else 'g.x'}: {stem}" for stem in stems}


@pytest.mark.parametrize(
    "stems",
    [
        ["Grandparent/g"],
        ["Grandparent/g", "Parent/g"],
        ["Parent/g", "Parent/jobs/j"],
        ["Parent/customers/c/j", "Dev/g"],
        ["Dev/g", "Dev/jobs/j"],
        ["Dev/jobs/j", "Dev/jobs/j/i"],
        ["Parent/jobs/j/i", "Dev/jobs/j"],
        ["Dev/g", "Dev/customers/c"],
        ["Parent/jobs/j", "Dev/g", "Dev/customers/c"],
        ["Dev/jobs/j/i", "Dev/customers/c", "Dev/customers/c/j"],
    ],
    ids=" < ".join,
)
def test_the_later_layer_wins(stems):
    assert values(BASE | setting(*stems), **EVERYONE) == {"x": stems[-1]}


def test_overrides_reach_only_whom_they_name():
    files = BASE | setting("Dev/jobs/j/i", "Dev/customers/c/j")

    assert values(files, job="j") == values(files, customer="c") == {"x": "default"}


@pytest.mark.parametrize(
    "stems",
    [
        ["Dev/jobs/j", "Dev/customers/c"],
        ["Dev/jobs/j/i", "Dev/customers/c"],
        ["Parent/jobs/j", "Dev/customers/c"],
        ["Parent/customers/c", "Dev/jobs/j"],
        ["Parent/customers/c/j", "Dev/jobs/j"],
    ],
    ids=" and ".join,
)
def test_neither_a_job_nor_a_customer_wins_silently(stems):
    files = BASE | setting(*stems)

    (problem,) = refused(files, **EVERYONE)
    assert problem.code == "override-conflict"
    assert "environments/Dev/customers/c/j.yaml" in problem.hint
    assert codes(problems(files, "Dev")) == ["override-conflict"]


def test_a_group_file_that_hides_an_inherited_override_is_warned_of():
    (problem,) = problems(BASE | setting("Parent/jobs/j", "Dev/g"))

    assert (problem.code, problem.warning, problem.file) == ("hidden-override", True, "environments/Dev/g.yaml")


def test_null_empty_the_word_and_unset_stay_apart():
    files = one_group("\n".join(f"{name}: {{required: false}}" for name in "ABCDE"), 'A: ""\nB: null\nC: "null"\nE:')
    files |= {"environments/Dev.yaml": "extends: p", "environments/P/g.yaml": "A: x\nB: x\nC: x\nD: x\nE: x"}

    assert values(files) == {"A": "", "B": None, "C": "null", "D": "x", "E": None}


def test_a_list_or_json_value_is_replaced_whole():
    files = one_group("l: {type: list, default: [a, b]}\nj: {type: json, default: {a: 1}}", "l: [c]\nj: {b: 2}")

    assert values(files) == {"l": ["c"], "j": {"b": 2}}


@pytest.mark.parametrize(
    ("options", "written", "inherited"),
    [
        row("per_environment: true", "x", False, id="marked"),
        row("secret: true", "{env: X}", False, id="secret"),
        row("", "{vault: secret/prod#x}", False, id="vault-reference"),
        row("secret: true, per_environment: false", "{env: X}", True, id="secret-that-is-shared"),
        row("", "{env: X}", True, id="os-variable"),
    ],
)
@pytest.mark.parametrize("file", ["g", "jobs/j"])
def test_what_belongs_to_one_environment_is_not_inherited(options, written, inherited, file):
    files = BASE | {"schemas/g.yaml": f"variables: {{x: {{{options}}}}}"}
    files[f"environments/Parent/{file}.yaml"] = f"x: {written}"

    if inherited:
        assert values(files, job="j", environ={"X": "x"}) == {"x": "x"}
    else:
        assert codes(refused(files, job="j", environ={"X": "x"})) == ["missing-value"]


def test_one_environments_values_do_not_linger_in_the_next():
    files = one_group("TRACE: {environments: [dev], default: on}\nurl: {default: u}", "")
    files |= {
        "schemas/debug.yaml": "environments: [Dev]\nvariables: {level: {default: 9}}",
        "schemas/jobs/j.yaml": "uses: [g, debug]",
        "environments/Prod.yaml": "extends: Dev",
    }

    assert values(files, job="j") == {"TRACE": "on", "level": "9", "url": "u"}
    assert values(files, "PROD", job="j") == values(files, "prod") == {"url": "u"}
    assert codes(refused(files, "Prod", groups=("debug",))) == ["not-in-environment"]
    assert codes(problems(files | {"environments/Prod/g.yaml": "TRACE: x"})) == ["not-in-environment"]
    computed = files | {"environments/Prod/g.yaml": 'url: {template: "${TRACE}"}'}
    assert codes(problems(computed)) == ["not-in-environment"]


class TestPerCustomer:
    files = one_group("db: {per_customer: true, distinct: true}\nurl: {default: {template: 'jdbc:${db}'}}") | {
        "environments/Dev/customers/acme.yaml": "g.db: a",
        "environments/Dev/customers/globex.yaml": "g.db: b",
    }

    def test_each_gets_its_own(self):
        assert (values(self.files, customer="globex"), problems(self.files)) == ({"db": "b", "url": "jdbc:b"}, [])

    def test_a_context_that_holds_it_needs_a_customer(self):
        (problem,) = refused(self.files | {"environments/Dev/g.yaml": "db: shared"})

        assert (problem.code, problem.hint) == ("customer-needed", "Add --customer (acme, globex).")

    def test_no_customer_falls_back_to_the_group_file(self):
        files = self.files | {"environments/Dev/g.yaml": "db: shared", "environments/Dev/customers/new.yaml": ""}

        assert codes(problems(files)) == codes(refused(files, customer="new")) == ["missing-value"]

    def test_no_two_customers_share_it(self):
        files = self.files | {"environments/Dev/customers/globex.yaml": "g.db: a"}

        assert codes(problems(files)) == ["not-distinct"] * 2
        assert codes(refused(files, customer="acme")) == ["not-distinct"]


@pytest.mark.parametrize(
    ("dev", "prod", "shared"),
    [
        row("db1", "db1", True, id="same-text"),
        row("DB1", "db1", True, id="other-letter-case"),
        row("db1", "db2", False, id="other-text"),
        row("{template: 'db${n}'}", "db1", True, id="computed-to-the-same"),
        row("{vault: s/p#k}", "{vault: s/p#k, version: 2}", True, id="same-vault-secret"),
        row("{vault: s/dev#k}", "{vault: s/p#k}", False, id="other-vault-secret"),
        row("{env: DB}", "{env: DB}", False, id="each-machine-has-its-own"),
    ],
)
def test_distinct_catches_one_environment_pointing_at_another(dev, prod, shared):
    files = one_group("x: {distinct: true}\nn: {default: 1}", f"x: {dev}") | {"environments/Prod/g.yaml": f"x: {prod}"}

    assert [(p.code, p.environment) for p in problems(files, "Dev")] == [("not-distinct", "Dev")] * shared
    if shared:
        assert "not-distinct" in codes(refused(files))


def test_distinct_also_sees_a_jobs_override():
    files = one_group("x: {distinct: true}", "x: dev") | {
        "schemas/jobs/j.yaml": "uses: [g]",
        "environments/Prod/g.yaml": "x: prod",
        "environments/Dev/jobs/j.yaml": "x: prod",
    }

    assert codes(problems(files, "Dev")) == codes(refused(files, job="j")) == ["not-distinct"]
    assert values(files) == {"x": "dev"}


def test_a_value_knows_its_origin():
    value = context(BASE | {"environments/Parent/g.yaml": "#\n\nx: p"}).values["x"]

    assert str(value.definition.origin) == "environments/Parent/g.yaml:3"
