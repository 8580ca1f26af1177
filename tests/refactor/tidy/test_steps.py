"""What each step of `ctx tidy` changes, and what it must leave alone."""

import json
import shlex

import pytest

from tests.support.workspaces import encoded

DB = "variables:\n  host: {type: string}\n"
JOB = {"schemas/db.yaml": DB, "schemas/jobs/load.yaml": "uses: [db]\n", "environments/Prod/db.yaml": "host: a\n"}
CHILD = {"environments/Stage.yaml": "extends: Prod\n"}


def documents(folder):
    return {path: content.decode() for path, content in folder.tree().items() if path.endswith(".yaml")}


def changes(folder, files):
    """Tidy the files, and return the new text of those that changed, or None for a deleted one."""
    before = documents(folder.write(files))
    folder.ok("tidy", "--apply")
    after = documents(folder)
    assert not [each for each in folder.ok("tidy", "--format", "json").json["findings"] if each["automatic"]]
    return {path: after.get(path) for path in before | after if before.get(path) != after.get(path)}


def found(folder, files, kind):
    findings = folder.write(files).ok("tidy", "--format", "json").json["findings"]
    return [finding for finding in findings if finding["kind"] == kind]


def in_each(environments, stem, text):
    return {f"environments/{name}/{stem}.yaml": text for name in environments.split()}


def jobs(count, text):
    return {f"schemas/jobs/job{number}.yaml": text for number in range(count)}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param({"Prod/jobs/load": "host: a\n"}, {"Prod/jobs/load": None}, id="job-repeats-group"),
        pytest.param({"Stage/db": "host: a\n"}, {"Stage/db": None}, id="child-repeats-parent"),
        pytest.param({"Prod/jobs/load/eu": "host: a\n"}, {"Prod/jobs/load/eu": ""}, id="instance-still-exists"),
        pytest.param({"Prod/customers/c": "db.host: a\n"}, {"Prod/customers/c": ""}, id="customer-still-exists"),
        pytest.param(
            {"Prod/customers/c": "", "Prod/customers/c/load": "host: b\n"},
            {"Prod/customers/c": None},
            id="customer-exists-through-another-file",
        ),
        pytest.param({"Prod/jobs/load": "host: b\n", "Prod/jobs/load/eu": "host: a\n"}, {}, id="instance-undoes-job"),
        pytest.param({"Prod/jobs/load": "host: b\n", "Stage/db": "host: a\n"}, {}, id="child-hides-parents-override"),
        pytest.param({"Prod/jobs/load": "host: a\n", "Prod/customers/c": "db.host: b\n"}, {}, id="side-of-a-conflict"),
        pytest.param(
            {"Prod/jobs/load": "host: b\n", "Prod/customers/c": "db.host: c\n", "Prod/customers/c/load": "host: c\n"},
            {},
            id="decides-a-conflict",
        ),
        pytest.param(
            {"Prod/jobs/load": "# Asked for.\nhost: a  # By the DBA.\n"},
            {"Prod/jobs/load": "# Asked for.\n# By the DBA.\n"},
            id="comments-stay",
        ),
        pytest.param({"Prod/jobs/load": "host: &h a\n"}, {}, id="anchor"),
    ],
)
def test_an_override_goes_only_if_it_changes_nothing(folder, files, expected):
    files, expected = ({f"environments/{stem}.yaml": text for stem, text in each.items()} for each in (files, expected))
    assert changes(folder, JOB | CHILD | files) == expected


@pytest.mark.parametrize(
    ("declaration", "files"),
    [
        pytest.param("{per_environment: true}", in_each("Prod Stage", "db", "x: a\n"), id="not-inherited"),
        pytest.param("{type: decimal, default: 1.5}", in_each("Prod", "db", "x: 1.50\n"), id="trailing-zero"),
        pytest.param("{type: json, default: [1]}", in_each("Prod", "db", "x: [true]\n"), id="one-is-not-true"),
        pytest.param("{per_customer: true, default: a}", in_each("Prod", "customers/c", "db.x: a\n"), id="customer"),
    ],
)
def test_a_value_that_only_looks_redundant_stays(folder, declaration, files):
    assert changes(folder, {"schemas/db.yaml": f"variables:\n  x: {declaration}\n"} | CHILD | files) == {}


def test_a_value_that_every_environment_has_becomes_the_default_with_its_comments(folder):
    files = JOB | {"environments/Dev/db.yaml": "host: a  # The only server.\n"}
    assert changes(folder, files) == {
        "schemas/db.yaml": "variables:\n  # The only server.\n  host: {type: string, default: a}\n",
        **in_each("Dev Prod", "db", None),
        "environments/Dev.yaml": "",
        "environments/Prod.yaml": "",
    }


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        pytest.param("{secret: true}", "{env: PW}", id="secret"),
        pytest.param("{secret: true, per_environment: false}", "{env: PW}", id="inherited-secret"),
        pytest.param("{per_environment: true}", "a", id="per-environment"),
        pytest.param("{distinct: false}", "{vault: kv/db#x}", id="vault"),
    ],
)
def test_a_later_environment_must_still_give_its_own(folder, declaration, value):
    files = {"schemas/db.yaml": f"variables:\n  x: {declaration}\n"} | in_each("A B C", "db", f"x: {value}\n")
    assert "fallback:" in changes(folder, files)["schemas/db.yaml"]
    folder.write({"environments/Later.yaml": ""})
    problems = folder.run("validate", "--format", "json").json["problems"]
    assert [(problem["code"], problem["environment"]) for problem in problems] == [("missing-value", "Later")]


TWO_GROUPS = {
    "schemas/db.yaml": "variables:\n  host: {}\n  user: {}\n  pw: {secret: true}\n",
    "schemas/ftp.yaml": "variables:\n  server: {}\n",
    **{f"environments/{name}/db.yaml": f"host: dev\nuser: me\npw: {{env: {name}_PW}}\n" for name in "ABC"},
    "environments/Prod/db.yaml": "host: prod\nuser: etl\npw: {env: PROD_PW}\n",
    **in_each("A B Prod", "ftp", "server: one\n"),
    **in_each("C", "ftp", "server: two\n"),
}


def test_environments_that_are_alike_share_a_fallback_and_keep_their_own_secrets(folder):
    result = changes(folder, TWO_GROUPS)
    assert result["schemas/db.yaml"].endswith("fallback:\n  except: [Prod]\n  values:\n    host: dev\n    user: me\n")
    assert result["schemas/ftp.yaml"].endswith("fallback:\n  except: [C]\n  values:\n    server: one\n")
    assert result["environments/A/db.yaml"] == "pw: {env: A_PW}\n"
    assert result["environments/A.yaml"] == "fallbacks: true\n"


def test_an_environment_without_fallbacks_stays_so_once_others_have_them(folder):
    result = changes(folder, TWO_GROUPS | {f"environments/{name}.yaml": "fallbacks: true\n" for name in "AB"})
    assert not [path for path in result if path.startswith(("environments/C", "environments/Prod"))]
    assert result["environments/A/ftp.yaml"] is None


def test_a_vault_secret_that_is_shared_by_mistake_is_not_hidden_in_a_fallback(folder):
    files = {"schemas/db.yaml": "variables:\n  pw: {secret: true}\n"} | in_each("A B C", "db", "pw: {vault: k/a#p}\n")
    assert changes(folder, files) == {}


TWINS = JOB | {"schemas/db_copy.yaml": DB, "environments/Prod/db_copy.yaml": "host: a\n"}


def test_identical_groups_become_one(folder):
    files = (
        TWINS | {"schemas/jobs/other.yaml": "uses: [db_copy]\n"} | in_each("Prod", "jobs/other", "db_copy.host: b\n")
    )
    assert changes(folder, files) == {
        "schemas/db_copy.yaml": None,
        "environments/Prod/db_copy.yaml": None,
        "schemas/jobs/other.yaml": "uses: [db]\n",
        "environments/Prod/jobs/other.yaml": "db.host: b\n",
    }


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"schemas/jobs/both.yaml": "uses: [db, {group: db_copy, prefix: to_}]\n"}, id="a-job-uses-both"),
        pytest.param(in_each("Prod", "customers/c", "db.host: b\n"), id="a-customer-overrides-one"),
        pytest.param({"schemas/db_copy.yaml": f"{DB}rules: [{{check: host != 'b'}}]\n"}, id="one-has-a-rule"),
    ],
)
def test_groups_that_only_look_identical_stay(folder, files):
    assert changes(folder, TWINS | files) == {}


SMTP = "variables:\n  smtp_host: {default: mail}\n  smtp_port: {type: port, default: 25}\n"
PROD = {"environments/Prod.yaml": ""}


def test_variables_that_many_jobs_declare_alike_move_to_a_group_named_after_them(folder):
    result = changes(folder, PROD | jobs(3, f"{SMTP}  day: {{parameter: true}}\n"))
    assert result["schemas/smtp.yaml"] == SMTP
    assert "smtp_host" not in result["schemas/jobs/job0.yaml"]
    exported = folder.ok("export", "--env", "Prod", "--job", "job2", "--set", "day=1", "--format", "json").json
    assert exported == {"day": "1", "smtp_host": "mail", "smtp_port": 25}


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(jobs(2, SMTP), id="two-jobs"),
        pytest.param(
            jobs(9, "variables:\n  day: {default: a}\n")
            | {"schemas/jobs/p.yaml": "variables: {day: {parameter: true}}"},
            id="a-parent-could-not-pass-its-parameter",
        ),
        pytest.param(jobs(9, "variables:\n  note: {required: false}\n"), id="a-use-for-each-declaration"),
        pytest.param(jobs(9, 'variables:\n  n: {parameter: true}\n  log: {default: {template: "${n}"}}\n'), id="input"),
        pytest.param(
            jobs(3, SMTP) | {"schemas/old.yaml": SMTP.replace("mail", "old").replace("25", "26")},
            id="the-environment-could-not-be-exported",
        ),
    ],
)
def test_jobs_keep_their_variables_if_a_group_is_no_simpler(folder, files):
    assert changes(folder, PROD | files) == {}


def test_an_empty_file_that_makes_an_environment_exist_stays(folder):
    assert changes(folder, {"schemas/db.yaml": "variables:\n  x: {default: a}\n"} | in_each("Prod", "db", "")) == {}


def test_what_no_job_gets_is_only_listed(folder):
    files = PROD | {
        "schemas/db.yaml": 'variables:\n  a: {default: a}\n  b: {default: {template: "${a}"}}\n  c: {default: c}\n',
        "schemas/old.yaml": "variables:\n  x: {default: x}\n",
        "schemas/jobs/load.yaml": "uses: [db.b]\n",
        "environments/Prod/jobs/load.yaml": "db.c: d\n",
    }
    assert [finding["message"] for finding in found(folder, files, "unused")] == [
        "The job load overrides db.c, but does not get it.",
        "No job gets db.c.",
        "No job uses the group old.",
    ]
    assert changes(folder, files) == {}


def imported(files):
    brought = {path.removesuffix(".yaml"): ["db.pw"] for path in files if path.startswith("environments/")}
    return encoded(files | {"imported.json": json.dumps({"brought": brought, "jobs": {"load": "talend"}})})


COPIES = {
    "schemas/db.yaml": "variables:\n  host: {per_environment: true}\n  pw: {secret: true}\n",
    "schemas/jobs/load.yaml": "uses: [db]\n",
    **{f"environments/{n}/db.yaml": f"host: dev\npw: {{env: {n.upper()}_DB_PW}}\n" for n in ("A", "Default", "QA")},
    "environments/Prod/db.yaml": "host: prod\npw: {env: PROD_DB_PW}\n",
    "environments/Prod/jobs/load.yaml": "db.host: dev\ndb.pw: {env: PROD_DB_FROM_DEFAULT_PW}\n",
}


def test_only_a_reference_that_names_its_original_is_listed_as_a_copy(folder):
    commands = [command for each in found(folder, imported(COPIES), "copied-secret") for command in each["commands"]]
    assert commands == ["ctx set 'db.pw={env: DEFAULT_DB_PW}' --env Prod --job load"]
    folder.ok("tidy", "--apply")
    assert "{env: QA_DB_PW}" in folder.text("environments/QA/db.yaml")
    folder.ok(*shlex.split(commands[0])[1:])
    assert found(folder, {}, "copied-secret") == []


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(in_each("Default", "db", "host: dev\npw: {env: OTHER}\n"), id="the-original-was-replaced"),
        pytest.param(
            in_each("a-b a_b", "db", "host: dev\npw: {env: A_B_DB_PW}\n")
            | in_each("Prod", "jobs/load", "db.pw: {env: PROD_DB_FROM_A_B_PW}\n"),
            id="two-environments-have-that-spelling",
        ),
    ],
)
def test_a_copy_whose_original_is_uncertain_is_not_listed(folder, files):
    assert found(folder, imported(COPIES | files), "copied-secret") == []


def missing(folder):
    problems = folder.run("validate", "--format", "json").json["problems"]
    return {(each["environment"], each["variable"]) for each in problems if each["code"] == "missing-value"}


@pytest.mark.parametrize(
    ("schema", "stem", "key"), [("db", "db", "db.host"), ("jobs/load", "jobs/load", "job.host")], ids=["group", "job"]
)
def test_what_an_import_may_have_copied_from_one_environment_is_no_default(folder, schema, stem, key):
    files = {f"schemas/{schema}.yaml": DB} | in_each("Dev Prod QA", stem, "host: dev-db\n")
    assert "fallback:" in changes(folder, imported(files))[f"schemas/{schema}.yaml"]
    assert missing(folder.write({"environments/Later.yaml": ""})) == {("Later", key)}


def test_what_imported_environments_that_differ_have_in_common_is_a_default(folder):
    files = {"schemas/db.yaml": f"{DB}  user: {{}}\n"}
    files |= in_each("Dev", "db", "host: a\nuser: etl\n") | in_each("Prod", "db", "host: b\nuser: etl\n")
    assert "default: etl" in changes(folder, imported(files))["schemas/db.yaml"]


@pytest.mark.parametrize(
    "schema",
    [
        pytest.param("environments: [Dev, Test]\nvariables:\n  pw: {secret: true}\n", id="group"),
        pytest.param("variables:\n  pw: {secret: true, environments: [Dev, Test]}\n", id="variable"),
    ],
)
def test_an_environment_that_a_schema_is_extended_to_gets_no_fallback(folder, schema):
    files = {"schemas/db.yaml": schema} | in_each("Dev Test", "db", "pw: {env: DEV_PW}\n")
    files |= {f"environments/{name}.yaml": "fallbacks: true\n" for name in ("Dev", "Test", "Prod")}
    tidied = changes(folder, files).get("schemas/db.yaml", schema)
    folder.write({"schemas/db.yaml": tidied.replace("[Dev, Test]", "[Dev, Test, Prod]")})
    assert missing(folder) == {("Prod", "db.pw")}


def test_a_value_that_a_job_replaces_in_every_environment_is_no_default(folder):
    changes(folder, JOB | in_each("Dev", "db", "host: a\n") | in_each("Dev Prod", "jobs/load", "host: b\n"))
    assert missing(folder.write({"environments/Later.yaml": ""})) == {("Later", "db.host")}
