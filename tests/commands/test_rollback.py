from contextlib import closing
from datetime import UTC, datetime

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship
from tests.support.workspaces import encoded


def test_a_rollback_is_a_new_revision_with_the_old_content(team):
    before = team.text("environments/Production/hr_db.yaml")
    team.publish("Two", "hr_db.pool_max=6")

    result = team.ok("rollback", "1")

    assert [entry["revision"] for entry in team.report("log")["revisions"]] == [3, 2, 1]
    assert (team.value("pool_max"), team.value("pool_max", "--at", "2")) == (10, 6)
    assert team.text("environments/Production/hr_db.yaml") == before
    assert "Other references read what their store" in result.err
    assert team.report("rollback", "1")["new"] is False


def test_a_dry_run_shows_what_the_rollback_then_does_and_changes_nothing(team):
    team.publish("Two", "hr_db.pool_max=6")
    files = team.tree()

    preview = team.report("rollback", "1", "--env", "Production", "--dry-run")

    assert (team.value("pool_max"), team.tree(), preview["revision"]) == (6, files, 2)
    assert "Nothing to roll back" in team.ok("rollback", "2", "--dry-run").err
    assert preview["changes"] == team.report("rollback", "1", "--env", "Production")["changes"] != []


def test_it_works_without_a_workspace_and_creates_none(team):
    team.publish("Two", "hr_db.pool_max=6")

    team.elsewhere().ok("rollback", "1", "-m", "At night")

    assert (team.value("pool_max"), team.elsewhere().tree()) == (10, {})
    assert team.run("push", "-m", "Again").status == 1


def test_local_edits_in_the_way_of_the_pull_do_not_stop_it_and_are_not_lost(team):
    team.publish("Two", "hr_db.pool_max=6")
    team.ok("set", "hr_db.pool_max=7", "--env", "Production")

    assert "--keep" in team.ok("rollback", "1").err
    assert (team.value("pool_max"), team.value("pool_max", "--draft")) == (10, 7)


def test_one_environment_goes_back_with_its_overrides_and_the_others_stay(team):
    team.ok("set", "dwh_db.dwh_port=7", "--env", "Development")
    team.ok("set", "keep_days=1", "--job", "archive_files", "--env", "Production")
    team.write({"schemas/jobs/new.yaml": "uses: [hr_db]"}).publish("Two", "hr_db.pool_max=6")

    team.ok("rollback", "1", "--env", "production")

    assert (team.value("pool_max"), team.value("keep_days", "--job", "archive_files")) == (10, 30)
    assert (team.value("dwh_port", env="Development"), team.value("pool_max", "--job", "new")) == (7, 10)


def test_one_environment_leaves_a_newer_job_and_group_their_values(team):
    team.write(
        {
            "schemas/mail.yaml": "variables: {server: {default: localhost}}",
            "schemas/jobs/new.yaml": "uses: [hr_db, mail]",
            "environments/Production/mail.yaml": "server: smtp",
            "environments/Production/jobs/new.yaml": "database: archive",
            "environments/Production/customers/acme/new.yaml": "database: acme",
        }
    ).publish("Two", "hr_db.pool_max=6")

    team.ok("rollback", "1", "--env", "Production")

    found = [team.value(name, "--job", "new") for name in ("pool_max", "server", "database")]
    assert (found, team.value("database", "--job", "new", "--customer", "acme")) == ([10, "smtp", "archive"], "acme")


def test_a_shared_schema_in_the_way_is_named_and_nothing_is_published(team):
    team.write({"schemas/hr_db.yaml": team.text("schemas/hr_db.yaml").replace("5432", "6432")})
    team.write({"schemas/common.yaml": "# Harmless\n" + team.text("schemas/common.yaml")})
    team.publish("Two", "dwh_db.dwh_port=6")

    result = team.run("rollback", "1", "--env", "Production")

    assert (result.status, len(team.report("log")["revisions"])) == (1, 2)
    assert "schemas/hr_db.yaml" in result.err
    assert "common" not in result.err
    team.ok("rollback", "1", "--env", "Production", "--group", "dwh_db")
    assert (team.value("dwh_port"), team.value("port")) == (5432, 6432)


def test_a_parent_in_the_way_is_named(team):
    team.publish("Two", "hr_db.pool_max=6")

    said = " ".join(team.run("rollback", "1", "--env", "Staging").err.split())

    assert "environments/Production/hr_db.yaml" in said
    assert "First roll back Production," in said
    assert "without --env" not in said
    team.ok("rollback", "1", "--env", "Production")
    assert team.value("pool_max", env="Staging") == 10


def test_a_schema_that_the_old_values_no_longer_fit_is_named(team):
    team.write({"schemas/hr_db.yaml": team.text("schemas/hr_db.yaml").replace("max: 100", "max: 9")})
    team.ok("set", "hr_db.pool_max=9", "--job", "load_employees", "--env", "Production")
    team.publish("Two", "hr_db.pool_max=6")

    assert "changed since: schemas/hr_db.yaml" in team.run("rollback", "1", "--env", "Production").err


def test_one_group_goes_back_with_its_schema_and_only_its_own_overrides(team):
    team.write({"schemas/hr_db.yaml": team.text("schemas/hr_db.yaml").replace("5432", "6432")})
    team.publish("Two", "pool_max=30", "pool_min=3", "batch_size=1", "dwh_port=2", "--job", "load_employees")

    team.ok("rollback", "1", "--group", "hr_db")

    found = [
        team.value(name, "--job", "load_employees")
        for name in ("port", "pool_max", "pool_min", "batch_size", "dwh_port")
    ]
    assert found == [5432, 20, 1, 1, 2]


@pytest.mark.parametrize("where", [[], ["--env", "Prod"]], ids=["everywhere", "in-one-environment"])
def test_a_group_leaves_those_who_came_since_on_their_own_database(folder, where):
    folder.write(
        {
            "schemas/db.yaml": "variables: {name: {default: shared}, login: {default: etl}, pool: {default: small}}",
            "schemas/jobs/old.yaml": "uses: [db]",
            "environments/Prod.yaml": "",
        }
    ).ok("push", "-m", "One")
    folder.write(
        {
            "schemas/jobs/new.yaml": "uses: [db]",
            "environments/Prod/db.yaml": "pool: large",
            "environments/Prod/customers/acme.yaml": "db.name: acme",
            "environments/Prod/jobs/new.yaml": "login: new",
            "environments/Prod/jobs/old/weekly.yaml": "login: weekly",
        }
    ).ok("push", "-m", "Two")

    folder.ok("rollback", "1", "--group", "db", *where)

    def gets(*whose):
        return folder.ok("export", "--env", "Prod", "--at", "3", "--customer", "acme", *whose, "--format", "json").json

    assert gets("--job", "new") == {"name": "acme", "login": "new", "pool": "small"}
    assert gets("--job", "old", "--instance", "weekly")["login"] == "weekly"


@pytest.mark.parametrize("file", ["customers/zed", "jobs/new", "jobs/load/weekly"])
def test_a_group_is_refused_where_a_newcomer_would_lose_its_value(folder, file):
    path = f"environments/Prod/{file}.yaml"
    folder.write(
        {
            "schemas/db.yaml": "variables: {host: {default: shared}}",
            "schemas/jobs/load.yaml": "uses: [db]",
            "environments/Prod.yaml": "",
        }
    ).ok("push", "-m", "One")
    folder.write(
        {
            "schemas/db.yaml": "variables: {server: {default: shared}}",
            "schemas/jobs/new.yaml": "uses: [db]",
            path: "# Its own\ndb.server: own\n",
        }
    ).ok("push", "-m", "Two")

    result = folder.run("rollback", "1", "--group", "db")

    assert (result.status, len(folder.ok("log", "--format", "json").json["revisions"])) == (1, 2)
    assert f"{path}:2" in result.err
    assert "would be lost" in " ".join(result.err.split())


@pytest.mark.parametrize("before", ["acme.yaml", "acme.yml", "acme/load.yaml"])
def test_one_environment_keeps_a_newer_groups_lines_in_a_customers_file(folder, before):
    folder.write(
        {
            "schemas/db.yaml": "variables: {host: {default: shared}}",
            "schemas/jobs/load.yaml": "uses: [db]",
            f"environments/Prod/customers/{before}": "db.host: old\n",
        }
    ).ok("push", "-m", "One")
    (folder.root / "environments/Prod/customers" / before).unlink()
    folder.write(
        {
            "schemas/bill.yaml": "variables: {bucket: {default: shared}}",
            "schemas/jobs/invoice.yaml": "uses: [bill]",
            "environments/Prod/customers/acme.yaml": "db.host: new\nbill.bucket: private\n",
            "environments/Prod/customers/zed.yaml": "bill.bucket: zed\n",
        }
    ).ok("push", "-m", "Two")

    folder.ok("rollback", "1", "--env", "Prod")

    def export(job, customer):
        return folder.run(
            "export", "--env", "Prod", "--at", "3", "--job", job, "--customer", customer, "--format", "json"
        )

    assert (export("load", "acme").json, export("invoice", "acme").json) == ({"host": "old"}, {"bucket": "private"})
    assert export("invoice", "zed").status != 0
    assert folder.ok("rollback", "1", "--env", "Prod", "--format", "json").json["new"] is False


def test_a_described_group_is_checked_like_any_other(team):
    schema = team.text("schemas/hr_db.yaml").replace("5432", "6432").replace("The HR", "Our HR")
    team.write({"schemas/hr_db.yaml": schema}).publish("Two")

    assert "hr_db.port" in team.run("rollback", "1", "--env", "Production", "--group", "hr_db").err


def test_a_group_does_not_bring_back_a_deleted_instance(team):
    team.publish("Two", "pool_max=3", "--job", "load_employees", "--instance", "weekly")
    (team.root / "environments/Production/jobs/load_employees/weekly.yaml").unlink()
    team.publish("Three")

    assert team.report("rollback", "2", "--group", "hr_db")["new"] is False


def test_ctx_env_neither_narrows_it_nor_is_ignored(team):
    assert team.run("rollback", "1", env={"CTX_ENV": "Test"}).status == 2


def test_a_revision_may_be_written_as_in_a_diff(team):
    team.publish("Two", "hr_db.pool_max=6")

    team.ok("tag", "first", "@1")
    team.ok("rollback", "@1")

    assert [team.value("pool_max", "--at", at) for at in ("@first", "@2", "@head")] == [10, 6, 10]
    pushes = [team.report("audit", "--action", "push", "--revision", given) for given in ("@2..@3", "2..3")]
    assert pushes[0] == pushes[1] != {"entries": []}
    assert team.run("rollback", "@").status == 1


@pytest.mark.parametrize("only", [[], ["--env=Prod"], ["--group=g"]], ids=["all", "environment", "group"])
@pytest.mark.parametrize("text", ["x: “a”", "<<: {x: '“a”'}\n<<: {x: b}"], ids=["curly-quotes", "two-merges"])
def test_what_a_draft_may_not_hold_is_restored_with_a_warning(folder, text, only):
    files, url = (
        {"schemas/g.yaml": "variables: {x: {}}", "environments/Prod/g.yaml": text},
        f"sqlite:///{folder.root}/s.db",
    )
    with closing(Database(url)) as database:
        for parent, changes in enumerate([files, {"environments/Prod/g.yaml": "x: b"}]):
            database.history("default").commit(
                parent, encoded(changes), Authorship("etl", "Old"), [], datetime.now(UTC)
            )
    store = {"CTX_DATABASE_URL": url}

    folder.ok("rollback", "1", "--dry-run", *only, env=store)
    assert "warning" in folder.ok("rollback", "1", *only, env=store).err
    assert folder.ok("export", "--env=Prod", "--at=3", "--format=json", env=store).json == {"x": "“a”"}


def test_such_a_rollback_can_be_approved(folder):
    path, url = "environments/Prod/g.yaml", f"sqlite:///{folder.root}/s.db"
    with closing(Database(url)) as database:
        for parent, changes in enumerate([{"schemas/g.yaml": "variables: {x: {}}", path: "x: “a”"}, {path: "x: b"}]):
            database.history("default").commit(
                parent, encoded(changes), Authorship("etl", "Old"), [], datetime.now(UTC)
            )
    ann, ben = ({"CTX_DATABASE_URL": url, "CTX_AUTHOR": name} for name in ("ann", "ben"))
    folder.ok("protect", "Prod", env=ann)

    assert folder.run("rollback", "1", env=ann).status == 5
    assert "revision 3" in folder.ok("change", "approve", "1", env=ben).out
