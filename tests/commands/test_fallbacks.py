"""The commands and pages on a project whose schemas have fallbacks."""

import pytest

from tests.store.estate import desk, push
from tests.support.fallbacks import DB, FILES, JOB, replaced
from tests.support.forms import parsed
from tests.support.sign_in import signed_in
from tests.support.team import Team


@pytest.fixture
def estate(folder):
    return folder.write(FILES)


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path, f"sqlite:///{tmp_path / 'store.db'}")


@pytest.fixture
def ann(team):
    return team.founder(files=FILES)


def get(folder, name, environment, *flags):
    return folder.ok("get", name, "--env", environment, "--job", "load", *flags).out.strip()


def edit(folder, path, old, new):
    assert old in folder.text(path)
    return folder.write({path: folder.text(path).replace(old, new)})


def test_explain_and_show_say_that_a_value_is_a_fallback(estate):
    explain = "explain", "host", "--env", "Dev"
    assert f"{DB}:10 (the schema's fallback, which Dev takes)" in estate.ok(*explain).out
    assert estate.ok(*explain, "--format", "json").json["origin"]["fallback"] is True
    assert "dev-db (fallback)" in estate.ok("show", "db").out


def test_set_changes_one_environment_and_unset_says_what_takes_its_place(estate):
    estate.ok("set", "host=mine", "--env", "Dev")
    assert (get(estate, "host", "Dev"), estate.text(DB)) == ("mine", FILES[DB])
    assert "Dev gets the schema's fallback instead" in estate.ok("unset", "host", "--env", "Dev").err
    assert f"the fallback at {DB}:10. Use `ctx set`" in estate.run("unset", "host", "--env", "Dev").err


def test_renaming_an_environment_follows_into_fallbacks(estate):
    edit(estate, DB, "level: debug", """level: {expr: "run.environment == 'Dev' ? 'a' : 'b'"}""")
    estate.ok("env", "rename", "Prod", "Live")
    estate.ok("env", "rename", "Dev", "Local")
    assert [get(estate, "level", name) for name in ("Local", "QA", "Live")] == ["a", "b", "warn"]


def test_removing_an_environment_takes_it_out_of_except(estate):
    edit(estate, JOB, "[Prod]", "[Prod, QA]").ok("env", "remove", "Prod")
    assert "except" not in estate.text(DB)
    assert "except: [QA]" in estate.text(JOB)


def test_a_new_environment_takes_no_fallback(estate):
    assert "db.password" in estate.ok("env", "add", "New", "--extends", "Dev").err


@pytest.mark.parametrize(("source", "target"), [("Dev", "Prod"), ("Prod", "Dev"), ("Dev", "QA"), ("Prod", "QA")])
def test_promotion_reads_fallbacks_and_overrides_them_but_never_edits_them(estate, source, target):
    estate.ok("promote", source, target, "--all")
    for name in ("pool", "level", "batch"):
        assert get(estate, name, target) == get(estate, name, source)
    assert (estate.text(DB), estate.text(JOB)) == (FILES[DB], FILES[JOB])


def test_the_diff_shows_the_edit_and_every_environment_that_takes_it(ann):
    diff = edit(ann, DB, "level: debug", "level: info").ok("diff", "--format", "json").json
    assert [change["environment"] for change in diff["changes"]] == ["Dev", "QA"]
    assert [(item["option"], item["new"]) for item in diff["declarations"]] == [("fallback for level", "info")]


def test_a_fallback_that_becomes_secret_is_masked_in_the_diff(ann):
    edit(ann, DB, "level: {default: warn}", "level: {secret: true, required: false}")
    assert "debug" not in edit(ann, DB, "level: debug", "level: {env: LEVEL}").ok("diff").both


@pytest.mark.parametrize(
    ("protected", "changes", "status"),
    [
        pytest.param("QA", replaced(DB, "level: debug", "level: info"), 202, id="a-value-that-it-takes"),
        pytest.param("QA", replaced(JOB, "db.pool: 7", "db.pool: 8"), 202, id="a-jobs-override"),
        pytest.param("QA", replaced(DB, "dev-db", "other"), 200, id="a-value-that-it-replaces"),
        pytest.param("Prod", replaced(DB, "level: debug", "level: info"), 200, id="excepted"),
        pytest.param("Prod", replaced(DB, "  except: [Prod]\n", ""), 202, id="no-longer-excepted"),
        pytest.param("Prod", {"environments/Prod.yaml": ""}, 202, id="its-own-switch"),
    ],
)
def test_a_protection_sees_what_a_fallback_changes(server, tmp_path, protected, changes, status):
    hosted = server.project().publish(FILES)
    desk(tmp_path, hosted).ok("protect", protected)
    assert push(hosted, hosted.new_token("editor"), changes).status_code == status


@pytest.mark.parametrize(
    ("scope", "status"), [(["Dev"], 403), (["Dev", "QA"], 200)], ids=["taken-outside", "taken-only-inside"]
)
def test_a_scoped_token_cannot_edit_a_fallback_that_others_take_even_to_no_effect(server, scope, status):
    hosted = server.project().publish(FILES)
    token = hosted.new_token("editor", environments=scope)
    assert push(hosted, token, {DB: FILES[DB].replace("dev-db", "other")}).status_code == status


def test_a_partial_workspace_may_name_other_environments_in_except(server, tmp_path):
    partial = desk(tmp_path, server.project().publish(FILES), "editor", environments=["Dev"])
    partial.ok("pull")
    partial.ok("validate")
    assert get(partial, "host", "Dev", "--draft") == "dev-db"
    partial.ok("set", "host=mine", "--env", "Dev")
    assert partial.push() == 2


def test_rolling_a_group_back_restores_its_overrides_in_a_jobs_fallback(ann):
    edit(edit(edit(ann, DB, "dev-db", "new-db"), JOB, "db.pool: 7", "pool: 8\n    level: x"), JOB, "50", "51").push()
    ann.ok("rollback", "1", "--group", "db", "-m", "back")
    assert [get(ann, name, "Dev") for name in ("host", "pool", "level", "batch")] == ["dev-db", "7", "debug", "51"]


def test_a_rollback_that_cannot_restore_a_fallback_is_refused(ann):
    edit(ann, DB, "level: debug", "level: info").write({"environments/Dev/db.yaml": "pool: 3"}).push()
    assert DB in ann.refused("rollback", "1", "--env", "Dev", "-m", "back")
    edit(ann, JOB, "[Prod]", "[Prod, QA]").push()
    assert "QA gets the fallback of the job load" in ann.refused("rollback", "1", "--group", "db", "-m", "back")


def test_blame_follows_the_lines_of_a_fallback(ann):
    def rows(*args, kind="variables"):
        found = ann.ok("blame", *args, "--env", "Dev", "--format", "json").json[kind]
        return {(row["variable"], row["job"]): (row["value"], row["revision"]) for row in found}

    edit(edit(ann, DB, "dev-db", "new-db"), JOB, "50", "51").push()
    assert rows("db")["db.host", None] == ("new-db", 2)
    assert rows("db")["db.pool", "load"] == (7, 1)
    assert rows("job", "--job", "load")["job.batch", "load"] == (51, 2)
    edit(ann, JOB, "    db.pool: 7\n", "").push()
    assert rows("db", kind="removed") == {("db.pool", "load"): (None, 3)}


def test_a_pull_merges_edits_of_different_fallback_values_and_masks_a_conflicting_secret(team, ann):
    bob = team.joiner()
    edit(ann, DB, "dev-db", "new-db").push()
    edit(bob, DB, "level: debug", "level: info").ok("pull")
    assert bob.text(DB) == FILES[DB].replace("dev-db", "new-db").replace("debug", "info")
    edit(ann, DB, "DEV_PASSWORD", "OTHER").push()
    error = edit(bob, DB, "{env: DEV_PASSWORD}", "canary-4711").refused("pull")
    assert "db.password" in error
    assert "canary" not in error


def test_the_pages_mark_a_fallback(server):
    hosted = server.project().publish(FILES)
    browser = signed_in(hosted, None)

    def text(path):
        reply = browser.get(f"/ui/{hosted.name}/{path}")
        assert reply.status_code == 200
        return " ".join(parsed(reply).get_text().split())

    assert "dev-db fallback" in text("groups/db")
    assert "the values of Default" in text("groups/db")
    assert f"The schema's fallback in Dev {DB}:10" in text("values/db.host?env=Dev")
    assert f"The schema's fallback in Dev {JOB}:8" in text("values/db.pool?env=Dev&job=load")
    assert "job.batch" in text("search?q=50")
