"""`ctx blame` of what jobs and customers set."""

import pytest

from tests.support.workspaces import Folder

JOB, ACME = "environments/Prod/jobs/load.yaml", "environments/Prod/customers/acme.yaml"
GLOBEX, SCHEMA = "environments/Prod/customers/globex.yaml", "schemas/jobs/load.yaml"
REVISIONS = [
    {
        "schemas/db.yaml": """
            variables:
              pool: {type: int, default: 1}
              owner: {per_customer: true}
              port: {default: x}
        """,
        SCHEMA: "uses: [db]\nvariables:\n  batch: {type: int, default: 5}\n  mode: {default: a}",
        "schemas/jobs/other.yaml": "uses: [db]",
        "environments/Stage.yaml": "extends: Prod",
        JOB: "pool: 2\nport: y",
        ACME: "db.owner: a",
        GLOBEX: "db.owner: g",
    },
    {JOB: "# Moved\nport: z\npool: 2", "environments/Prod/jobs/other.yaml": "pool: 1"},
    {ACME: "db.owner: {env: OWNER}", "environments/Prod/jobs/other.yaml": None},
    {JOB: "port: z\npool: 2\nmode: b", "environments/Prod/jobs/other.yaml": "pool: 1"},
    {SCHEMA: "uses: [db]\nvariables:\n  batch: {type: int, default: 5, min: 1}\n  mode: {default: c}"},
]


@pytest.fixture(scope="module")
def project(server):
    hosted = server.project()
    for files in REVISIONS:
        hosted.publish(files)
    return hosted


@pytest.fixture
def blame(project, tmp_path):
    def rows(*args, env="Prod", token=project.token):
        environ = project.environ | {"CTX_TOKEN": token}
        found = Folder(tmp_path).ok("blame", *args, "--env", env, "--format", "json", env=environ).json["variables"]
        return [(row["variable"], row["job"] or row["customer"], row["value"], row["revision"]) for row in found]

    return rows


@pytest.mark.parametrize("environment", ["Prod", "Stage"])
def test_each_override_has_the_revision_since_which_it_has_stood(blame, environment):
    assert blame("db", env=environment) == [
        ("db.pool", None, 1, 1),
        ("db.pool", "load", 2, 1),
        ("db.pool", "other", 1, 4),
        ("db.owner", "acme", "env:OWNER", 3),
        ("db.owner", "globex", "g", 1),
        ("db.port", None, "x", 1),
        ("db.port", "load", "z", 2),
    ]


def test_it_narrows_to_a_variable_a_job_or_a_customer(blame):
    assert [row[1] for row in blame("db.pool", "--job", "load")] == [None, "load"]
    assert [row[1] for row in blame("owner", "--customer", "acme")] == ["acme"]


def test_a_jobs_own_variables(blame):
    assert blame("job", "--job", "load") == [("job.batch", "load", 5, 1), ("job.mode", "load", "b", 4)]


def test_a_scope_hides_the_overrides_of_others(project, blame):
    token = project.new_token("viewer", jobs=["load"], customers=["acme"])

    assert {row[1] for row in blame("db", token=token)} == {None, "load", "acme"}
    assert project.request("GET", "blame?environment=Prod&group=jobs/other", token).status_code == 404


@pytest.mark.parametrize(("args", "meant"), [(["db.poll"], "db.pool"), (["db", "--job", "laod"], "load")])
def test_a_misspelt_name_is_refused(project, folder, args, meant):
    assert f'Did you mean "{meant}"?' in folder.run("blame", *args, "--env", "Prod", env=project.environ).err
