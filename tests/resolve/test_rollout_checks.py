"""What validation says about rollouts."""

from unittest.mock import patch

import pytest

from benchmarks.estate import documents
from configsvc.model import limits
from configsvc.model.problems import errors
from configsvc.resolve import rollout_contexts
from configsvc.review.scope.affected import affected_by_edit
from tests.support import workspaces
from tests.support.workspaces import codes, encoded, snapshot

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {}
          url: {max_length: 12, default: {template: "db://${host}"}}
          low: {type: int, default: 1}
          high: {type: int, default: 5}
          password: {secret: true, required: false}
        rules: [{check: low <= high}]
    """,
    "schemas/mail.yaml": "variables: {server: {default: smtp}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/report.yaml": "uses: [db]\nrules: [{check: db.host != 'banned'}]",
    "schemas/jobs/send.yaml": "uses: [mail]",
    "environments/Prod/db.yaml": "host: old",
    "environments/Prod/customers/acme.yaml": "",
    "environments/Prod/customers/globex.yaml": "",
    "environments/Test/db.yaml": "host: test\npassword: {vault: test/db#password}",
}
ACME, GLOBEX, EVERYONE = "customers: [acme]", "customers: [globex]", ""


def path(name):
    return f"environments/Prod/rollouts/{name}.yaml"


def rollout(name, values, *stages, first=10, until=None, more=""):
    listed = ", ".join(f"{{from: 2027-01-{day}T00:00Z, {whom}}}" for day, whom in enumerate(stages or [""], first))
    end = f"until: 2027-01-{until}T00:00Z\n" if until else ""
    return {path(name): f"stages: [{listed}]\nset: {{{values}}}\n{end}{more}"}


def problems(files):
    """Return the problems of the whole project, which must also be those of adding its rollouts."""
    found = workspaces.problems(FILES | files)
    before = snapshot({name: text for name, text in (FILES | files).items() if "/rollouts/" not in name})
    assert affected_by_edit(before, before.edited(encoded(files))).problems() == found
    return found


@pytest.mark.parametrize(
    ("values", "code"),
    [
        pytest.param("db.low: many", "wrong-type", id="type"),
        pytest.param("db.hots: new", "unknown-variable", id="misspelt"),
        pytest.param("db.low: 9", "rule-broken", id="rule-of-the-group"),
        pytest.param("db.host: banned", "rule-broken", id="rule-of-a-job"),
        pytest.param("db.host: null", "missing-value", id="null"),
        pytest.param("db.host: {expr: db.url}", "cycle", id="cycle"),
        pytest.param("db.password: hunter2Zq", "secret-literal", id="secret-in-clear"),
    ],
)
@pytest.mark.parametrize("whom", [ACME, EVERYONE], ids=["one-customer", "everyone"])
def test_a_bad_value_is_reported_once_at_its_line(values, code, whom):
    found = problems(rollout("move", values, whom))

    assert [(p.code, p.file, p.line, p.warning) for p in found] == [(code, path("move"), 2, False)]
    assert "hunter2Zq" not in repr(found)


def test_a_problem_of_a_computed_value_names_the_rollout_and_the_formula():
    (found,) = problems(rollout("move", "db.host: much-too-long"))

    assert (found.variable, found.file, found.line) == ("db.url", path("move"), 2)
    assert found.message.endswith("This happens with the rollout move.")
    assert found.hint.endswith("See also schemas/db.yaml:3.")


def test_a_context_that_no_stage_includes_is_not_held_against_a_rollout():
    files = {"environments/Prod/customers/acme.yaml": "db.high: 9"}

    assert problems(rollout("move", "db.host: banned", "jobs: [load]")) == []
    assert problems(files | rollout("move", "db.low: 9", ACME)) == []
    assert [p.context for p in problems(files | rollout("move", "db.low: 9", ACME, GLOBEX))] == ["customer globex"]


def test_a_rollout_for_a_customer_conflicts_with_the_override_of_a_job():
    files = {"environments/Prod/jobs/load.yaml": "host: own"} | rollout("move", "db.host: new", more="customer: acme")

    assert [(p.code, p.context) for p in problems(files)] == [("override-conflict", "job load, customer acme")]


def test_a_rollout_cannot_supply_a_value_that_is_missing_without_it():
    files = FILES | {"environments/Prod/db.yaml": ""} | rollout("move", "db.host: new")

    assert codes(workspaces.problems(files)) == ["missing-value"]


@pytest.mark.parametrize(
    ("second", "is_refused"),
    [
        pytest.param(rollout("b", "db.host: b", ACME, first=19), True, id="overlapping"),
        pytest.param(rollout("b", "db.host: b", "jobs: [load]"), True, id="a-job-of-that-customer"),
        pytest.param(rollout("b", "db.host: b", more="customer: acme"), True, id="as-an-override"),
        pytest.param(rollout("b", "db.host: b", GLOBEX, EVERYONE), True, id="in-a-later-stage"),
        pytest.param(rollout("b", "db.host: b", ACME, first=20), False, id="begins-at-the-end"),
        pytest.param(rollout("b", "db.host: b", GLOBEX, EVERYONE, first=19), False, id="spreads-after-the-end"),
        pytest.param(rollout("b", "db.host: b", GLOBEX), False, id="another-customer"),
        pytest.param(rollout("b", "db.low: 2", ACME), False, id="another-variable"),
    ],
)
def test_two_rollouts_may_not_set_one_variable_for_the_same_run(second, is_refused):
    found = problems(rollout("a", "db.host: a", ACME, until=20) | second)

    assert [(p.code, p.file) for p in found] == [("rollout-conflict", path(name)) for name in "ab" * is_refused]


def test_two_rollouts_that_are_valid_alone_are_checked_together():
    (found,) = problems(rollout("a", "db.low: 4") | rollout("b", "db.high: 3", first=15))

    assert found.message.endswith("This happens with the rollouts a, b together.")
    assert problems(rollout("a", "db.low: 4", until=15) | rollout("b", "db.high: 3", first=15)) == []


def test_a_rollout_may_rely_only_on_a_stage_that_no_pause_can_delay():
    low = rollout("low", "db.low: 9", first=15)

    assert problems(low | rollout("high", "db.high: 9")) == []
    assert codes(problems(low | rollout("high", "db.high: 9", ACME, EVERYONE))) == ["rule-broken"]
    assert codes(problems(low | rollout("high", "db.high: 9", until=20))) == ["rule-broken"]


@pytest.mark.parametrize("whom", [ACME, "jobs: [load]", EVERYONE], ids=["customer", "job", "everyone"])
@pytest.mark.parametrize("variable", ["host", "url"])
def test_a_distinct_value_of_a_rollout_is_compared_with_other_environments(variable, whom):
    schema = {"schemas/db.yaml": FILES["schemas/db.yaml"].replace(f"{variable}: {{", f"{variable}: {{distinct: true, ")}
    files = schema | rollout("move", "db.host: test", whom)

    assert [(p.code, p.file) for p in problems(files) if p.environment == "Prod"] == [("not-distinct", path("move"))]
    assert codes(workspaces.problems(FILES | files, "Test")) == ["not-distinct"]


def test_a_run_from_the_files_is_refused_a_distinct_value_that_a_rollout_shares():
    schema = {"schemas/db.yaml": FILES["schemas/db.yaml"].replace("host: {", "host: {distinct: true")}
    begun = {name: text.replace("2027", "2020") for name, text in rollout("move", "db.host: test").items()}

    assert codes(workspaces.refused(FILES | schema | begun, "Prod", job="load")) == ["not-distinct"]


def test_a_rollout_may_not_refer_to_the_secret_of_another_environment():
    files = rollout("move", "db.password: {vault: test/db#password}")
    files = {name: text.replace("2027", "2020") for name, text in files.items()}

    assert [(p.code, p.file) for p in errors(problems(files))] == [
        ("shared-secret", path("move")),
        ("shared-secret", "environments/Test/db.yaml"),
    ]
    assert "shared-secret" in codes(workspaces.refused(FILES | files, "Prod", job="load"))


def test_a_stage_that_cannot_match_the_customer_of_the_rollout_is_an_error():
    (found,) = problems(rollout("move", "db.host: new", GLOBEX, more="customer: acme"))

    assert (found.message.startswith("This stage reaches no run"), found.line, found.warning) == (True, 1, False)


def test_a_rollout_for_a_job_of_another_environment_is_an_error():
    files = {"schemas/jobs/load.yaml": "uses: [db]\nenvironments: [Test]"}

    assert codes(problems(files | rollout("move", "db.host: new", more="job: load"))) == ["not-in-environment"]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        pytest.param(rollout("move", "db.host: new", "jobs: [send]"), "unused-stage", id="job-without-the-group"),
        pytest.param(rollout("move", "db.host: new", "jobs: [send]", more="job: load"), "unused-stage", id="other-job"),
        pytest.param(rollout("move", "db.host: new", more="job: send"), "unused-override", id="unused-override"),
        pytest.param(
            rollout("move", "db.host: new", "jobs: [load]") | {"environments/Prod/jobs/load.yaml": "host: own"},
            "hidden-rollout",
            id="hidden-for-a-job",
        ),
        pytest.param(
            rollout("move", "db.host: new", ACME) | {"environments/Prod/customers/acme.yaml": "db.host: own"},
            "hidden-rollout",
            id="hidden-for-a-customer",
        ),
    ],
)
def test_a_rollout_that_seems_to_have_no_effect_gets_a_warning(files, code):
    assert [(p.code, p.file, p.warning) for p in problems(files)] == [(code, path("move"), True)]


def test_an_override_that_only_a_rollout_reads_is_not_unused():
    files = {"environments/Prod/jobs/load.yaml": "mail.server: own"} | rollout("move", "db.host: {expr: mail.server}")

    assert problems(files) == []


def many(count, *stages, meet):
    """Return rollouts of different variables, which one template reads if they are to meet."""
    names = [f"v{number}" for number in range(count)]
    variables = ", ".join(f"{name}: {{default: a}}" for name in names)
    template = "".join(f"${{{name}}}" for name in names) if meet else "text"
    files = {"schemas/wide.yaml": f"variables: {{{variables}, all: {{default: {{template: '{template}'}}}}}}"}
    return files | {p: text for name in names for p, text in rollout(name, f"wide.{name}: b", *stages).items()}


def combinations_checked(files):
    with patch.object(rollout_contexts, "Variations", wraps=rollout_contexts.Variations) as spy:
        assert workspaces.problems(FILES | files) == []
    return spy.call_count


def test_only_rollouts_that_meet_are_combined():
    customers = {}
    for name in (f"c{number}" for number in range(20)):
        customers |= rollout(name, f"db.host: {name}", f"customers: [{name}]")
        customers[f"environments/Prod/customers/{name}.yaml"] = ""

    assert combinations_checked(many(20, ACME, EVERYONE, meet=False)) == 20
    assert combinations_checked(customers) == 20
    assert combinations_checked(many(20, meet=True)) == 1
    assert combinations_checked(many(3, ACME, EVERYONE, meet=True)) == 7


def test_too_many_rollouts_or_combinations_are_refused():
    assert codes(problems(many(40, ACME, EVERYONE, meet=True))) == ["limit"]
    assert codes(problems(many(limits.ROLLOUTS + 1, meet=False))) == ["limit"]


def test_adding_a_rollout_to_a_large_project_parses_few_documents():
    old = snapshot(documents())
    added = {"environments/Test/rollouts/move.yaml": "set: {g7.g7_host: h}\nstages: [{from: 2027-01-09T02:00Z}]"}
    new = old.edited(encoded(added))
    part = affected_by_edit(old, new)

    assert (list(part.new.group_names), part.problems(["Test"])) == (["g7"], [])
    assert len(new._jobs) < 50


def test_an_edit_or_a_push_that_breaks_a_rollout_is_refused(folder):
    folder.write(FILES | rollout("move", "db.low: 4"))
    folder.ok("push", "-m", "Add a rollout")

    edited = folder.run("set", "db.high=3", "--env", "Prod")
    folder.write({"environments/Prod/db.yaml": "host: old\nhigh: 3"})
    pushed = folder.run("push", "-m", "Lower the limit")

    for result in (edited, pushed):
        assert (result.status, "with the rollout move" in result.err, path("move") in result.err) == (1, True, True)


def test_removing_a_customer_that_a_stage_names_is_refused():
    old = snapshot(FILES | rollout("move", "db.low: 4", ACME))
    new = old.edited({"environments/Prod/customers/acme.yaml": None})

    assert codes(affected_by_edit(old, new).problems()) == ["unknown-customer"]


@pytest.mark.parametrize(("year", "status"), [("2999", 1), ("2020", 0)], ids=["to-come", "ended"])
def test_live_validation_reads_the_references_of_a_rollout_until_it_has_ended(folder, year, status):
    text = rollout("move", "db.host: {env: NEW_HOST}", until=20)[path("move")].replace("2027", year)
    folder.write(FILES | {path("move"): text})

    result = folder.run("validate", "--live", "--env", "Prod")

    assert (result.status, "NEW_HOST" in result.both) == (status, bool(status))
    folder.ok("validate", "--live", "--env", "Prod", env={"NEW_HOST": "new"})
