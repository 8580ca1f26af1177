"""One password in the source is one reference, with a short name that later imports keep."""

import json
import re

import pytest

from configsvc.cli.shared.import_report import Commands, print_summary
from configsvc.commands.shared.save import Saved
from configsvc.importers.source_model import FoundJob, FoundVariable
from tests.importers.writer.test_repeated_import import edit
from tests.importers.writer.test_write import SECRET, bring, estate, given, group, value, variable
from tests.support import talend


def targets(report):
    return [secret.reference.target for secret in report.secrets]


def jobs(**passwords):
    return estate(*(FoundJob(name, {"pwd": FoundVariable("pwd", values={"Dev": v})}) for name, v in passwords.items()))


def encrypted(digest):
    return value(None, is_needed=True, digest=digest)


@pytest.mark.parametrize("password", [value, encrypted])
def test_copies_of_a_password_share_a_reference(folder, password):
    report = bring(folder, jobs(a=password(SECRET), b=password(SECRET), c=password("other")))

    assert targets(report) == ["DEV_A_PWD", "DEV_C_PWD"]
    assert "DEV_A_PWD" in folder.text("environments/Dev/jobs/b.yaml")


@pytest.mark.parametrize(
    ("environments", "scopes"),
    [
        pytest.param(["Dev", "Test"], ["Dev", "Test"], id="two"),
        pytest.param(["Dev", "Test", "Prod"], ["shared", "Prod"], id="production-keeps-its-own"),
        pytest.param(["Dev", "Prod", "Live"], ["Dev", "shared_prod"], id="two-productions"),
    ],
)
def test_a_password_that_environments_repeat_has_at_most_two_references(folder, environments, scopes):
    found = estate(group("g", variable("pwd", **dict.fromkeys(environments, SECRET))))

    report = bring(folder, found, vault_prefix="secret/etl")

    assert targets(report) == [f"secret/etl/{scope}/g#pwd" for scope in scopes]
    assert ("distinct: false" in folder.text("schemas/g.yaml")) == (len(environments) > 2)
    assert "shared-password" in [problem.code for problem in report.suspicious]
    folder.ok("validate")


def test_long_names_are_cut_short_and_stay_apart(folder):
    stem = "Load_all_the_customers_from_the_old_warehouse"
    found = jobs(**{f"{stem}_{number}": value(f"{SECRET}{number}") for number in range(3)})
    found.groups["g"] = group("g", variable(f"{stem}_password", Development_in_the_cloud=SECRET))
    found.groups["Warehouse_db"] = group("Warehouse_db", variable("Warehouse_db_admin_password", Dev="x9y8"))

    names = targets(bring(folder, found))

    assert len(set(names)) == 5 and max(map(len, names)) <= 40
    assert [name.rpartition("_")[0] for name in names] == [
        "DEV_WAREHOUSE_DB_ADMIN",
        "DEVELOPMENT_IN_WAREHOUSE_PASSWORD",
        *["DEV_PWD"] * 3,
    ]


def test_a_new_job_shares_the_reference_that_its_password_has(folder):
    bring(folder, jobs(b=value(SECRET)))

    assert targets(bring(folder, jobs(a=value(SECRET), b=value(SECRET)))) == ["DEV_B_PWD"]


def test_a_copy_that_changed_gets_its_own_reference_with_overwrite(folder):
    bring(folder, jobs(b=value(SECRET)))
    bring(folder, jobs(a=value(SECRET), b=value(SECRET)))
    changed = jobs(a=value("other"), b=value(SECRET))

    assert [problem.file for problem in bring(folder, changed).kept] == ["environments/Dev/jobs/a.yaml"]
    report = bring(folder, changed, overwrite=True)

    assert targets(report) == ["DEV_A_PWD", "DEV_B_PWD"]
    assert [given(folder, report, "Dev", job=job)["pwd"] for job in "ab"] == ["other", SECRET]


def test_a_holder_that_was_renamed_is_kept(folder):
    found = estate(group("g", variable("url", Dev=f"ftp://u:{SECRET}@h")))
    bring(folder, found)
    edit(folder, dict.fromkeys(("schemas/g.yaml", "environments/Dev/g.yaml"), ("url_secret", "login")))
    schema, values = folder.text("schemas/g.yaml"), folder.text("environments/Dev/g.yaml")

    assert bring(folder, found, overwrite=True).replaced == []
    assert (folder.text("schemas/g.yaml"), folder.text("environments/Dev/g.yaml")) == (schema, values)


@pytest.fixture
def copied(folder):
    """A workspace as 0.2.0 imported it, with a copy of the group db, and a reference, in each environment."""
    schema = ["exists", "in Dev", "in Prod", "variable host", "variable pwd"]
    brought = {"schemas/db": schema, "schemas/mail": ["exists", "in Dev", "in Prod", "variable server"]}
    for name in ("Dev", "Prod"):
        brought |= {f"environments/{name}": ["exists"], f"environments/{name}/db": ["db.host", "db.pwd"]}
        brought |= {f"environments/{name}/mail": ["mail.server"]}
        folder.write({f"environments/{name}/db.yaml": f"host: h\npwd: {{env: {name.upper()}_DB_PWD}}\n"})
        folder.write({f"environments/{name}/mail.yaml": f"server: {name}\n"})
    return folder.write(
        {
            "schemas/db.yaml": "variables:\n  host: {type: string}\n  pwd: {type: string, secret: true}\n",
            "schemas/mail.yaml": "variables:\n  server: {type: string, per_environment: true}\n",
            "imported.json": json.dumps({"brought": brought}),
        }
    )


def copied_source(*environments):
    db = group("db", variable("host", Dev="h"), variable("pwd", Dev=SECRET), default_environment="Dev")
    return estate(db, group("mail", variable("server", **{name: name for name in ("Dev", "Prod", *environments)})))


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_workspace_from_0_2_0_keeps_its_references(copied, overwrite):
    files = {path: text for path, text in copied.tree().items() if path != "imported.json"}

    report = bring(copied, copied_source(), overwrite=overwrite)

    assert (report.kept, report.replaced) == ([], [])
    assert [(s.environment, s.reference.target) for s in report.secrets] == [
        ("Dev", "DEV_DB_PWD"),
        ("Prod", "PROD_DB_PWD"),
    ]
    assert files.items() <= copied.tree().items()


def test_a_new_environment_of_a_workspace_from_0_2_0_needs_no_new_reference(copied):
    report = bring(copied, copied_source("QA"))

    assert targets(report) == ["DEV_DB_PWD", "PROD_DB_PWD"]
    assert given(copied, report, "QA", groups=("db",)) == {"host": "h", "pwd": SECRET}
    assert "environments/QA/db.yaml" not in copied.tree()


def test_the_references_of_0_2_0_stay_apart_in_vault(copied):
    """Someone may have given Prod a password of its own, by setting its OS variable."""
    report = bring(copied, copied_source(), vault_prefix="secret/etl")

    assert (targets(report), report.kept) == (["secret/etl/Dev/db#pwd", "secret/etl/Prod/db#pwd"], [])


@pytest.mark.parametrize("prefix", [None, "secret/etl"])
def test_the_references_of_0_2_0_can_be_joined(copied, prefix):
    old = [f"{{vault: '{prefix}/{n}/db#pwd'}}" if prefix else f"{{env: {n.upper()}_DB_PWD}}" for n in ("Dev", "Prod")]
    copied.write({"environments/Dev/db.yaml": f"host: h\npwd: {old[0]}\n"})
    copied.write({"environments/Prod/db.yaml": f"host: h\npwd: {old[1]}\n"})

    report = bring(copied, copied_source(), join_references=True, vault_prefix=prefix)

    assert targets(report) == ["secret/etl/Dev/db#pwd" if prefix else "DEV_DB_PWD"]
    assert targets(report)[0] in copied.text("environments/Prod/db.yaml")
    [joined] = report.joined
    assert ("secret/etl/Prod/db#pwd" if prefix else "PROD_DB_PWD") in joined.message.partition(" is ")[0]
    assert targets(report)[0] in joined.message.partition(" is ")[2]
    assert targets(bring(copied, copied_source())) == targets(report)
    copied.ok("validate")


@pytest.mark.parametrize("edit", ["db.host=edited", "db.added=1"])
def test_an_environment_that_was_edited_is_not_joined(copied, edit):
    copied.ok("declare", "db.added", "--type=int", "--default=0")
    copied.ok("set", edit, "--env=Prod")
    before = copied.text("environments/Prod/db.yaml")

    report = bring(copied, copied_source(), join_references=True)

    assert (targets(report), report.joined) == (["DEV_DB_PWD", "PROD_DB_PWD"], [])
    assert [problem.environment for problem in report.notes if problem.code == "not-joined"] == ["Prod"]
    assert copied.text("environments/Prod/db.yaml") == before


def test_nothing_is_joined_to_an_environment_that_was_edited(copied):
    copied.ok("set", "db.host=edited", "--env=Dev")

    bring(copied, copied_source(), join_references=True)

    assert "DEV_DB_PWD}" not in copied.text("environments/Prod/db.yaml")


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_summary_lists_each_joined_reference(copied, capsys, dry_run):
    report = bring(copied, copied_source(), join_references=True, dry_run=dry_run)

    print_summary(report, Saved([], []), dry_run, Commands([], []))

    assert re.search(r"PROD_DB_PWD is replaced by \S*DEV_DB_PWD", capsys.readouterr().err)


@pytest.mark.parametrize("added", [(), ("QA",)])
def test_all_users_of_a_joined_reference_move_to_vault(copied, added):
    bring(copied, copied_source(*added), join_references=not added)

    report = bring(copied, copied_source(*added), vault_prefix="secret/etl")

    assert (targets(report)[0], len(targets(report)), report.kept) == ("secret/etl/Dev/db#pwd", 1 + len(added), [])
    assert [path for path, text in copied.tree().items() if path.endswith(".yaml") and "DEV_DB_PWD" in str(text)] == []


def test_joining_keeps_a_reference_that_someone_chose(copied):
    copied.write({"environments/Prod/db.yaml": "host: h\npwd: {env: PROD_OWN}\n"})

    assert targets(bring(copied, copied_source(), join_references=True)) == ["DEV_DB_PWD", "PROD_OWN"]


@pytest.mark.parametrize(("changed", "other"), ["ab", "ba"])
def test_a_job_that_is_imported_alone_leaves_a_reference_to_the_job_that_shared_it(folder, changed, other):
    first = bring(folder, jobs(a=value(SECRET), b=value(SECRET)))
    found = jobs(**{changed: value("other"), other: value(SECRET)})

    assert [p.file for p in bring(folder, found, only_jobs=[changed]).kept] == [f"environments/Dev/jobs/{changed}.yaml"]
    report = bring(folder, found, only_jobs=[changed], overwrite=True)

    report.secrets[:0] = first.secrets
    assert [given(folder, report, "Dev", job=job)["pwd"] for job in (changed, other)] == ["other", SECRET]


def test_a_reference_that_also_serves_a_job_outside_the_source_is_reported(folder):
    both = jobs(a=value(SECRET), b=value(SECRET))
    bring(folder, both)
    assert bring(folder, both).to_do == []

    report = bring(folder, jobs(b=value("other")))

    assert (
        "DEV_A_PWD also serves a value outside this source, in environments/Dev/jobs/a.yaml" in report.to_do[0].message
    )
    assert ([secret.state for secret in report.secrets], report.kept) == (["shared"], [])


@pytest.mark.parametrize(("changed", "other"), ["ab", "ba"])
def test_a_source_with_one_of_two_jobs_leaves_their_reference_to_the_other(folder, changed, other):
    first = bring(folder, jobs(a=value(SECRET), b=value(SECRET)))

    report = bring(folder, jobs(**{changed: value("other")}), overwrite=True)

    assert targets(bring(folder, jobs(**{changed: value("other")}), overwrite=True)) == targets(report)
    report.secrets[:0] = first.secrets
    assert [given(folder, report, "Dev", job=job)["pwd"] for job in (changed, other)] == ["other", SECRET]


def test_a_source_with_one_of_two_variables_leaves_their_reference_to_the_other(folder):
    first = bring(folder, estate(group("g", variable("a_pwd", Dev=SECRET), variable("b_pwd", Dev=SECRET))))

    report = bring(folder, estate(group("g", variable("b_pwd", Dev="other"))), overwrite=True)

    report.secrets[:0] = first.secrets
    assert given(folder, report, "Dev", groups=("g",)) == {"a_pwd": SECRET, "b_pwd": "other"}


def test_a_new_job_gets_no_reference_that_may_stand_for_an_older_password(folder):
    first = bring(folder, jobs(a=value(SECRET), b=value(SECRET)))

    report = bring(folder, jobs(b=value("other"), c=value("other")))

    report.secrets += first.secrets
    assert [given(folder, report, "Dev", job=job)["pwd"] for job in "ac"] == [SECRET, "other"]


def test_a_reference_that_someone_chose_to_share_is_kept(folder):
    bring(folder, jobs(a=value(SECRET)))
    folder.write({"schemas/own.yaml": "variables:\n  pwd: {secret: true, default: {env: DEV_A_PWD}}\n"})

    report = bring(folder, jobs(a=value(SECRET)), overwrite=True)

    assert (targets(report), [problem.code for problem in report.to_do]) == (["DEV_A_PWD"], ["shared-reference"])


def test_a_shared_reference_is_kept_when_only_some_of_its_environments_are_imported(folder):
    found = estate(group("g", variable("pwd", dev=SECRET, qa=SECRET, test=SECRET)))
    bring(folder, found)

    alone = bring(folder, found, only_environments=["qa"])
    folder.ok("env", "remove", "qa")
    remaining = bring(folder, found)

    for report in (alone, remaining):
        assert (targets(report), [problem for problem in report.kept if problem.variable]) == (["SHARED_G_PWD"], [])


def test_the_report_names_each_environment_of_a_shared_reference(folder, tmp_path):
    contexts = {name: [talend.variable("password", SECRET)] for name in ("dev", "qa", "test")}
    talend.save(tmp_path / "source", talend.project("P") | talend.job("j", contexts))

    result = folder.ok("import", "talend", str(tmp_path / "source"))

    assert "password in dev, qa and test" in result.both and "dev, qa and test share this" in result.both


def test_the_report_names_the_environments_that_get_a_reference_through_a_fallback(folder, tmp_path):
    one = talend.job("j", {"Default": [talend.variable("password", SECRET)]})
    both = talend.job("k", {name: [talend.variable("password", f"{name}-Zq8")] for name in ("Default", "Production")})
    talend.save(tmp_path / "source", talend.project("P") | one | both)
    command = "import", "talend", str(tmp_path / "source")

    rows = {line.split()[0]: line for line in folder.ok(*command, "--list", "secrets").both.splitlines() if line}
    found = {
        each["reference"]: each["environments"] for each in folder.ok(*command, "--format=json").json["references"]
    }

    assert "in Default and Production, job j" in rows["env:DEFAULT_J_PASSWORD"]
    assert found == {
        "env:DEFAULT_J_PASSWORD": ["Default", "Production"],
        "env:DEFAULT_K_PASSWORD": ["Default"],
        "env:PRODUCTION_K_PASSWORD": ["Production"],
    }
