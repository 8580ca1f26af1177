"""An import after a rename or a scan still gives each job its variables, or is refused."""

import json

import pytest

from configsvc.importers.source_model import FoundJob, FoundOverride
from configsvc.model.problems import Refusal
from tests.importers.test_kettle_and_hop import flow
from tests.importers.writer.test_repeated_import import edit
from tests.importers.writer.test_write import SECRET, bring, estate, given, group, value, variable

TO_PRODUCTION = [("prod", "Production")]


def source(*jobs, overrides=()):
    db = group("db", variable("host", dev="d", prod="p"), variable("pwd", dev=f"{SECRET}d", prod=SECRET))
    old = FoundJob("old", {"own": variable("own", prod="1")}, {"db": ["host"]})
    return estate(db, old, *jobs, overrides=overrides)


def environments(folder):
    return sorted({path.stem for path in (folder.root / "environments").iterdir()})


@pytest.mark.parametrize("prefix", [None, "secret/etl"])
@pytest.mark.parametrize("new", ["Production", "PROD"])
def test_a_new_map_renames_the_environment_with_its_edits_and_references(folder, prefix, new):
    first = bring(folder, source(), vault_prefix=prefix)
    edit(folder, {"environments/prod/db.yaml": ("host: p", "host: edited")})
    edited, tree = folder.text("environments/prod/db.yaml"), folder.tree()

    bring(folder, source(), renames=[("prod", new)], dry_run=True)
    assert folder.tree() == tree
    report = bring(folder, source(), renames=[("prod", new)])

    assert environments(folder) == [new, "dev"]
    assert folder.text(f"environments/{new}/db.yaml") == edited
    assert [problem.variable for problem in report.kept] == ["db.host"]
    assert {secret.reference for secret in report.secrets} == {secret.reference for secret in first.secrets}
    tree = folder.tree()
    bring(folder, source(), renames=[("prod", new)])
    bring(folder, source())
    assert folder.tree() == tree


def test_a_removal_is_kept_after_the_rename(folder):
    found = estate(group("g", variable("a", prod="1"), variable("b", dev=None, prod="2")))
    bring(folder, found)
    edit(folder, {"environments/prod/g.yaml": ("b: 2\n", "")})

    report = bring(folder, found, renames=TO_PRODUCTION)

    assert given(folder, report, "Production") == {"a": "1", "b": None}


def test_a_map_can_be_changed_and_undone(folder):
    bring(folder, source(), renames=TO_PRODUCTION)
    for new in ("Live", "prod"):
        report = bring(folder, source(), renames=[("prod", new)])
        assert (environments(folder), report.kept) == (sorted([new, "dev"]), [])


def test_one_rename_frees_the_name_for_another(folder):
    bring(folder, source())

    report = bring(folder, source(), renames=[("dev", "prod"), ("prod", "zone")])

    assert [given(folder, report, name)["host"] for name in environments(folder)] == ["d", "p"]


@pytest.mark.parametrize("renames", [[("prod", "dev")], [("prod", "dev"), ("dev", "prod")]], ids=["merge", "swap"])
def test_a_rename_to_a_name_that_is_taken_is_refused(folder, renames):
    bring(folder, source())
    tree = folder.tree()

    with pytest.raises(Refusal, match=r"exists already|two values"):
        bring(folder, source(), renames=renames)
    assert folder.tree() == tree


@pytest.mark.parametrize("second", ["a=2", "b=2"])
def test_another_file_with_another_map_is_another_environment(folder, second):
    for name, text in (("Dev", "a=1"), ("Test", second)):
        folder.write({"Default.properties": text})
        folder.ok("import", "properties", "Default.properties", f"--map=Default={name}")

    assert environments(folder) == ["Dev", "Test"]
    assert folder.ok("get", "a", "--env=Dev").out.strip() == "1"


def test_a_changed_map_with_other_values_asks_what_is_meant(folder):
    bring(folder, estate(group("g", variable("a", Default="1"))), renames=[("Default", "Dev")])
    other = estate(group("g", variable("a", Default="2")))

    with pytest.raises(Refusal, match="An earlier --map"):
        bring(folder, other, renames=[("Default", "Test")])
    folder.write({"environments/Test.yaml": ""})
    report = bring(folder, other, renames=[("Default", "Test")])

    assert [given(folder, report, name) for name in ("Dev", "Test")] == [{"a": "1"}, {"a": "2"}]


def with_new_job(**overrides):
    job = FoundJob("new", uses={"db": ["host", "pwd"]})
    return source(job, overrides=[FoundOverride(name, "db", "host", value(x), "new") for name, x in overrides.items()])


def test_imports_follow_ctx_env_rename(folder):
    bring(folder, source())
    folder.ok("env", "rename", "prod", "Production")

    report = bring(folder, with_new_job(prod="its-own"))

    assert (environments(folder), report.kept) == (["Production", "dev"], [])
    assert given(folder, report, "Production", job="new") == {"host": "its-own", "pwd": SECRET}


def test_a_new_job_does_not_run_without_its_overrides_where_a_folder_was_renamed(folder):
    bring(folder, estate(source().groups["db"]))
    (folder.root / "environments/prod").rename(folder.root / "environments/Live")
    found = with_new_job(prod="its-own")
    del found.jobs["old"]

    bring(folder, found)

    assert "environments: [dev]" in folder.text("schemas/jobs/new.yaml")


def rename_group(folder):
    for place in ("schemas", "environments/dev", "environments/prod"):
        (folder.root / place / "db.yaml").rename(folder.root / place / "dwh.yaml")
    edit(folder, {"schemas/jobs/old.yaml": ("db", "dwh")})


def test_a_new_job_that_uses_a_renamed_group_is_refused_until_it_has_its_values(folder):
    first = bring(folder, source())
    rename_group(folder)
    bring(folder, source())
    found, tree = with_new_job(prod="its-own"), folder.tree()

    with pytest.raises(Refusal) as refusal:
        bring(folder, found)
    assert folder.tree() == tree
    [problem] = refusal.value.problems
    folder.write({problem.file: problem.hint.split("`")[1]})
    with pytest.raises(Refusal, match="has its own value") as refusal:
        bring(folder, found)
    folder.write({refusal.value.problems[0].file: "dwh.host: its-own"})
    bring(folder, found)

    assert given(folder, first, "dev", job="new") == {"host": "d", "pwd": f"{SECRET}d"}
    assert given(folder, first, "prod", job="new")["host"] == "its-own"


def test_a_new_job_gets_its_own_copy_of_a_removed_variable(folder):
    bring(folder, source())
    edit(folder, {"schemas/jobs/old.yaml": None, "environments/prod/jobs": None, "schemas/db.yaml": None})
    edit(folder, {"environments/dev/db.yaml": None, "environments/prod/db.yaml": None})
    folder.write({"environments/dev.yaml": "", "environments/prod.yaml": ""})

    report = bring(folder, with_new_job(prod="its-own"))

    assert given(folder, report, "prod", job="new") == {"host": "its-own", "pwd": SECRET}
    assert [problem.code for problem in report.to_do] == ["use-removed"]
    tree = folder.tree()
    bring(folder, with_new_job(prod="its-own"))
    assert folder.tree() == tree
    assert SECRET not in str(tree)


@pytest.fixture
def scanned(folder):
    folder.write({"etl/load.ktr": flow("transformation", body="<step><a>${HOST} ${DAY} ${DIR}</a></step>")})
    folder.ok("import", "kettle", "etl")
    folder.ok("scan", "etl", "--add")
    return folder.write({"etl/kettle.properties": "HOST=h\nDIR=d\nIDLE=i\n"})


def load(folder, environment="Default"):
    return folder.ok("export", "--env", environment, "--job=load", "--set=DAY=1", "--format=json").json


@pytest.mark.parametrize(
    "commands",
    [
        pytest.param(["import kettle etl"], id="with-the-jobs"),
        pytest.param(["import kettle etl/kettle.properties", "scan etl --add"], id="alone"),
    ],
)
def test_a_group_takes_the_place_of_the_parameters_that_a_scan_added(scanned, commands):
    for command in commands:
        scanned.ok(*command.split())

    scanned.ok("validate")
    assert load(scanned) == {"DAY": "1", "DIR": "d", "HOST": "h"}
    assert all(scanned.ok(*command.split(), "--format=json").json["files"] == [] for command in commands)


def test_a_parameter_stays_where_the_group_has_no_value(scanned):
    scanned.ok("import", "kettle", "etl", "--env=prd")

    assert load(scanned, "prd")["HOST"] == "h"
    assert "job.HOST" in scanned.run("export", "--env=Default", "--job=load").err
    assert scanned.ok("import", "kettle", "etl", "--env=prd", "--format=json").json["files"] == []
    scanned.ok("import", "kettle", "etl/kettle.properties")
    assert load(scanned)["HOST"] == "h"


def test_a_parameter_that_was_given_a_value_is_kept_until_overwrite(scanned):
    scanned.ok("set", "HOST=mine", "--env=Default", "--job=load")

    kept = scanned.ok("import", "kettle", "etl", "--format=json").json["kept"]

    assert (load(scanned)["HOST"], [finding["variable"] for finding in kept]) == ("mine", ["job.HOST"])
    scanned.ok("import", "kettle", "etl", "--overwrite")
    assert load(scanned) == {"DAY": "1", "DIR": "d", "HOST": "h"}


@pytest.mark.parametrize("is_own_first", [True, False])
def test_a_variable_may_move_between_a_job_and_a_group_in_the_source(folder, is_own_first):
    shared = group("g", variable("a", dev="of-group"))
    sources = {
        "of-job": estate(shared, FoundJob("j", {"a": variable("a", dev="of-job")})),
        "of-group": estate(shared, FoundJob("j", uses={"g": ["a"]})),
    }
    first, second = sorted(sources, reverse=is_own_first)
    bring(folder, sources[first])

    report = bring(folder, sources[second])

    assert report.kept and given(folder, report, "dev", job="j") == {"a": first}
    assert given(folder, bring(folder, sources[second], overwrite=True), "dev", job="j") == {"a": second}


def test_a_record_without_former_names_is_left_as_it_is(folder):
    bring(folder, source())

    assert not {"renamed", "refactored", "prefer"} & json.loads(folder.text("imported.json")).keys()


def test_a_borrowed_password_keeps_its_reference_until_it_moves_to_vault(folder):
    job = FoundJob("j", uses={"db": ["pwd"]}, default_environment="dev")
    found = estate(source().groups["db"], job, overrides=[FoundOverride("dev", "db", "pwd", value(f"{SECRET}d"), "j")])
    first = bring(folder, found)
    assert [secret.reference.target for secret in first.secrets] == ["DEV_DB_PWD", "PROD_DB_PWD"]

    assert bring(folder, found, renames=[*TO_PRODUCTION, ("dev", "Development")]).kept == []
    assert given(folder, first, "Production", job="j") == {"pwd": f"{SECRET}d"}
    assert bring(folder, found, vault_prefix="secret/etl").kept == []
    assert "env:" not in str(folder.tree())


def test_a_job_is_not_added_to_an_environment_that_its_renamed_group_lacks(folder):
    found = source()
    found.jobs["old"].variables = {}
    bring(folder, found)
    rename_group(folder)
    found.groups["db"].variables["host"].values["test"] = value("t")

    report = bring(folder, found)

    assert [problem.code for problem in report.to_do] == ["use-removed"]
    assert folder.run("export", "--env=test", "--job=old").status == 1
    assert folder.ok("export", "--env=prod", "--job=old", "--format=json").json == {"host": "p"}
    tree = folder.tree()
    bring(folder, found)
    assert folder.tree() == tree


def test_a_variable_is_not_written_over_the_holder_of_a_password(folder):
    bring(folder, estate(group("g", variable("a", A=f"Server=h;Pwd={SECRET}"))))
    second = estate(group("g", variable("a_secret", B="x")))

    with pytest.raises(Refusal, match="holds the password inside another value"):
        bring(folder, second)
    edit(folder, dict.fromkeys(("schemas/g.yaml", "environments/A/g.yaml"), ("a_secret", "a_secret_")))

    assert given(folder, bring(folder, second), "B") == {"a_secret": "x"}


def test_importing_one_environment_leaves_alone_another_that_tidy_gave_the_same_fallback(folder):
    def run(environment, host, *options):
        folder.write({"db.properties": f"host={host}\nuser={environment}\n"})
        folder.ok("import", "properties", "db.properties", "--env", environment, "--group", "db", *options)

    run("Dev", "dev-db")
    run("Prod", "prod-db")
    folder.write({"environments/QA/db.yaml": folder.text("environments/Dev/db.yaml")})
    folder.ok("tidy", "--apply")
    assert "fallback" in folder.text("schemas/db.yaml")

    run("Dev", "new-db", "--overwrite")

    hosts = [json.loads(folder.ok("export", "--env", name, "--format", "json").out)["host"] for name in ("Dev", "QA")]
    assert hosts == ["new-db", "dev-db"]


def test_what_overwrite_replaced_is_reported_as_done(folder):
    for host in ("old", "new"):
        folder.write({"db.properties": f"host={host}\n"})
        said = folder.ok("import", "properties", "db.properties", "--env", "Dev", "--group", "db", "--overwrite").err

    assert "db.host: The value is replaced by the source's." in said and "To decide" not in said
