import pytest

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from tests.support.workspaces import codes, encoded, problems, refused, values

row = pytest.param
FILES = {
    "schemas/hr.yaml": """
        variables:
          host: {default: hr}
          port: {type: int, default: 1}
          low: {type: int, default: 1}
          high: {type: int, default: 2}
          url: {default: {template: "${host}:${port}"}}
        rules: [{check: low <= high}]
    """,
    "schemas/dwh.yaml": "variables: {host: {default: dwh}, port: {type: int, default: 1}}",
    "schemas/jobs/both.yaml": "uses: [hr.host, {group: dwh, prefix: dwh_}]\nvariables: {n: {default: 5}}",
    "schemas/jobs/narrow.yaml": "uses: [hr.url, hr.low]",
    "environments/Dev/customers/acme.yaml": "",
    "environments/Dev/jobs/both/night.yaml": "",
}


def test_a_job_gets_what_it_uses_and_its_own_variables():
    assert values(FILES, job="both") == {"dwh_host": "dwh", "dwh_port": 1, "host": "hr", "n": "5"}
    assert list(values(FILES, job="both", qualify=True)) == ["dwh.host", "dwh.port", "hr.host", "job.n"]


def test_a_used_variable_brings_its_inputs_and_rules_unexported():
    assert values(FILES, job="narrow", sets={"host": "other"}) == {"low": 1, "url": "other:1"}
    assert codes(refused(FILES, job="narrow", sets={"low": "3"})) == ["rule-broken"]


def test_two_variables_with_one_name_in_a_job_are_offered_a_prefix():
    files = FILES | {"schemas/jobs/both.yaml": "uses: [hr.port, dwh]"}

    (problem,) = problems(files)
    assert (problem.code, problem.file, problem.line) == ("name-clash", "schemas/jobs/both.yaml", 1)
    assert "prefix" in problem.hint
    assert codes(refused(files, job="both")) == ["name-clash"]


def test_groups_may_share_a_name_only_while_the_values_agree():
    (problem,) = refused(FILES)

    assert "hr.host" in problem.message
    assert all(flag in problem.hint for flag in ("--job", "--group", "--qualify"))
    assert values(FILES, groups=("dwh",)) == {"host": "dwh", "port": 1}
    assert values(FILES, qualify=True)["hr.host"] == "hr"
    assert values(FILES, sets={"dwh.host": "hr"})["host"] == "hr"


@pytest.mark.parametrize(
    ("selection", "hint"),
    [
        row({"environment": "Dve"}, "Dev", id="environment"),
        row({"job": "boht"}, "both", id="job"),
        row({"job": "both", "instance": "nigth"}, "night", id="instance"),
        row({"customer": "ACME"}, "acme", id="customer"),
        row({"groups": ("dhw",)}, "dwh", id="group"),
        row({"job": "both", "sets": {"dwh_hots": "x"}}, "dwh_host", id="variable"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(selection, hint):
    assert [problem.hint for problem in refused(FILES, **selection)] == [f'Did you mean "{hint}"?']


@pytest.mark.parametrize(
    ("name", "changed"),
    [("host", "host"), ("hr.host", "host"), ("dwh_host", "dwh_host"), ("dwh.host", "dwh_host"), ("port", "dwh_port")],
)
def test_a_job_file_and_set_name_a_variable_alike(name, changed):
    in_file = values(FILES | {"environments/Dev/jobs/both.yaml": f"{name}: 7"}, job="both")

    assert in_file == values(FILES, job="both", sets={name: "7"})
    assert [name for name, value in in_file.items() if str(value) == "7"] == [changed]


def test_a_bare_name_that_two_used_groups_have_is_refused():
    files = FILES | {"schemas/jobs/both.yaml": "uses: [{group: hr, prefix: a_}, {group: dwh, prefix: b_}]"}

    assert codes(refused(files, job="both", sets={"host": "x"})) == ["ambiguous-name"]
    assert codes(problems(files | {"environments/Dev/jobs/both.yaml": "host: x"})) == ["ambiguous-name"]


def test_a_dotted_name_is_a_variable_unless_it_has_two_readings():
    kettle = "variables: {db.host: {default: own}, x: {default: {template: '${db.host}'}}}"
    files = {"schemas/k.yaml": kettle, "environments/Dev.yaml": ""}

    assert values(files) == {"db.host": "own", "x": "own"}
    assert codes(problems(files | {"schemas/db.yaml": "variables: {host: {default: h}}"})) == ["ambiguous-name"]


def test_an_override_that_its_job_never_sees_is_warned_of():
    (problem,) = problems(FILES | {"environments/Dev/jobs/narrow.yaml": "hr.host: h\ndwh.host: d"})

    assert (problem.code, problem.warning, problem.line) == ("unused-override", True, 2)


def test_a_job_reads_only_the_documents_that_it_needs():
    read = []

    class Watched(InMemory):
        def read(self, path):
            read.append(path)
            return super().read(path)

    files = FILES | {"environments/Dev/hr.yaml": "", "environments/Dev/dwh.yaml": "[", "environments/Prod/hr.yaml": "["}
    plan = select(Snapshot(Watched(encoded(files))), Selection("Dev", "narrow"))

    assert plan.problems == ()
    assert sorted(read) == ["environments/Dev/hr.yaml", "schemas/hr.yaml", "schemas/jobs/narrow.yaml"]


def test_the_order_of_files_decides_nothing():
    backwards = dict(reversed(FILES.items()))

    assert list(values(backwards, qualify=True).items()) == list(values(FILES, qualify=True).items())
