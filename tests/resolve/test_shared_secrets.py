"""A secret that a copied file shares, and one that is empty."""

import pytest

from configsvc.model.problems import errors
from configsvc.review.scope.affected import affected_by_edit
from tests.support.workspaces import codes, encoded, one_group, problems, refused, snapshot, values

REFERENCES = ["{vault: kv/acme#pw}", "{env: ACME_PW}", "{file: /run/acme}", '{template: "${env:ACME_PW}"}']


def customers(options, acme, globex):
    return one_group(f"pw: {{secret: true, {options}}}") | {
        "environments/Dev/customers/acme.yaml": f"g.pw: {acme}",
        "environments/Dev/customers/globex.yaml": f"g.pw: {globex}",
    }


def environments(options, dev, prod):
    return one_group(f"pw: {{secret: true, {options}}}", f"pw: {dev}") | {"environments/Prod/g.yaml": f"pw: {prod}"}


@pytest.mark.parametrize("options", ["per_customer: true", "required: false"])
@pytest.mark.parametrize("reference", REFERENCES)
def test_two_customers_may_not_share_a_reference(options, reference):
    files = customers(options, reference, reference)
    found = problems(files)
    assert [(problem.code, problem.warning) for problem in found] == [("shared-secret", False)] * 2
    assert found[1].message == "globex refers to the same secret as acme (environments/Dev/customers/acme.yaml:1)."
    assert "shared-secret" in codes(refused(files, customer="globex", environ={"ACME_PW": "x"}))


@pytest.mark.parametrize("reference", REFERENCES)
def test_distinct_covers_every_kind_of_reference_and_reports_each_entry_once(reference):
    assert len(errors(problems(customers("per_customer: true, distinct: true", reference, reference)))) == 2


@pytest.mark.parametrize("other", ["{vault: kv/a#pw}", "{vault: kv/a#pw, version: 3}"])
def test_two_environments_may_not_share_a_vault_secret(other):
    files = environments("", "{vault: kv/a#pw}", other)
    assert codes(problems(files)) == ["shared-secret"] * 2
    assert codes(problems(files, "Dev")) == ["shared-secret"]
    assert "shared-secret" in codes(refused(files))


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(customers("per_customer: true", "{env: A}", "{env: B}"), id="their-own"),
        pytest.param(customers("per_customer: true, distinct: false", "{env: A}", "{env: A}"), id="customers-meant"),
        pytest.param(environments("distinct: false", "{vault: kv/a#k}", "{vault: kv/a#k}"), id="environments-meant"),
        pytest.param(environments("default: {vault: kv/a#k}", "{vault: kv/a#k}", "{vault: kv/a#k}"), id="the-default"),
        pytest.param(environments("", "{env: PW}", "{env: PW}"), id="each-machine-has-its-own"),
        pytest.param(environments("", "{vault: kv/a#dev}", "{vault: kv/a#prod}"), id="other-key"),
        pytest.param(customers("per_customer: true", *['{template: "${env:A}-${run.customer}"}'] * 2), id="computed"),
    ],
)
def test_what_is_not_shared_or_is_meant_to_be(files):
    assert problems(files) == []


def test_an_edit_is_checked_against_groups_that_it_does_not_reach():
    other = {
        "schemas/h.yaml": "variables: {key: {required: false}}",
        "environments/Prod/h.yaml": "key: {vault: kv/p#k}",
    }
    old = snapshot(environments("", "{vault: kv/a#k}", "{vault: kv/b#k}") | other)
    part = affected_by_edit(old, old.edited(encoded({"environments/Dev/g.yaml": "pw: {vault: kv/p#k}"})))
    assert list(part.new.group_names) == ["g"]
    assert codes(errors(part.problems(["Dev"]))) == ["shared-secret"]


@pytest.mark.parametrize(
    ("value", "given"),
    [
        pytest.param("{env: PW}", {"environ": {"PW": ""}}, id="os-variable"),
        pytest.param("{env: PW}", {"environ": {"PW": " "}}, id="blank"),
        pytest.param("{file: empty}", {}, id="file"),
        pytest.param('{template: "etl:${env:PW}"}', {"environ": {"PW": ""}}, id="inside-a-template"),
        pytest.param("{env: PW}", {"environ": {"PW": "x"}, "sets": {"pw": ""}}, id="set"),
    ],
)
def test_a_required_secret_may_not_be_empty(tmp_path, value, given):
    (tmp_path / "empty").write_text("\n")
    assert codes(refused(one_group("pw: {secret: true}", f"pw: {value}"), folder=tmp_path, **given)) == ["empty-secret"]


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        pytest.param("{secret: true, required: false}", "{env: PW}", id="optional"),
        pytest.param("{secret: true}", '{env: PW, default: ""}', id="empty-default"),
        pytest.param("{secret: true}", '""', id="written-as-empty"),
        pytest.param("{secret: false}", "{env: PW}", id="not-secret"),
    ],
)
def test_the_documents_may_allow_an_empty_secret(declaration, value):
    assert values(one_group(f"pw: {declaration}", f"pw: {value}"), environ={"PW": ""}) == {"pw": ""}


def test_one_shared_secret_is_found_among_thousands():
    names = [f"v{number}" for number in range(2_001)]
    files = one_group(
        "\n".join(f"{name}: {{required: false}}" for name in names),
        "\n".join(f"{name}: {{vault: kv/dev#{name}}}" for name in names),
    )
    found = problems(files | {"environments/Prod/g.yaml": "v0: {vault: kv/dev#v7}"}, "Dev")
    assert [(problem.code, problem.variable) for problem in found] == [("shared-secret", "g.v7")]
