"""Which of the files and the store a command reads, and what the history says."""

import socket
from datetime import datetime, timedelta

import pytest


def test_alone_reads_use_the_files_and_only_push_makes_a_store(example):
    before = example.tree()
    for command in (["log"], ["status"], ["diff"], ["tag"]):
        example.ok(*command)
    assert example.run("get", "port", "--env", "Production", "--at", "1").status == 1
    assert example.run("backup", "b").status == 1
    assert example.tree() == before

    example.ok("push", "-m", "Start")
    example.ok("set", "hr_db.port=1", "--env", "Production")

    assert example.ok("get", "port", "--env", "Production").out == "1\n"
    assert example.ok("get", "port", "--env", "Production", "--at", "1").out == "5432\n"
    assert example.text(".ctx/.gitignore") == "*\n"


def test_with_a_store_named_reads_use_what_is_published(team):
    team.ok("set", "hr_db.port=1", "--env", "Production")

    assert (team.value("port"), team.value("port", "--draft"), team.elsewhere().value("port")) == (5432, 1, 5432)
    assert team.report("show", "hr_db")["variables"]["port"]["environments"]["Production"]["value"] == 5432
    assert len(team.elsewhere().report("list", "jobs")["jobs"]) == 3


def test_a_named_store_never_falls_back_to_the_files(example, database_url):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"postgresql://u:canary4711@127.0.0.1:{unlistening.getsockname()[1]}/db"
        down = example.run("export", "--env", "Production", "--timeout", "1", env={"CTX_DATABASE_URL": url})
    empty = example.run("export", "--env", "Production", env={"CTX_DATABASE_URL": database_url})

    assert (down.status, down.out, empty.status, empty.out) == (3, "", 1, "")
    assert "canary4711" not in down.err
    assert "Nothing is published" in empty.err


def test_ctx_yaml_names_the_store_and_projects_stay_apart(example):
    example.write({"ctx.yaml": "store: sqlite:///shared.db\nproject: a"}).ok("push", "-m", "Start")
    below = type(example)(example.root / "schemas")

    assert below.ok("log", "--format", "json").json["revisions"][0]["message"] == "Start"
    assert below.ok("log", "--format", "json", env={"CTX_PROJECT": "b"}).json["revisions"] == []


@pytest.mark.parametrize(
    ("text", "said"), [("stor: x", '"store"'), ("store: postgresql://u:canary4711@h/db", "PGPASSWORD")]
)
def test_a_bad_ctx_yaml_is_refused(example, text, said):
    result = example.write({"ctx.yaml": text}).run("export", "--env", "Production")

    assert (result.status, said in result.err, "canary4711" in result.err) == (1, True, False)


def test_at_takes_a_revision_a_tag_or_a_time(team):
    team.publish("Two", "hr_db.port=2")
    team.ok("tag", "v2")
    team.publish("Three", "hr_db.port=3")
    second = datetime.fromisoformat(team.report("log")["revisions"][1]["time"])
    tomorrow = (second + timedelta(days=1)).strftime("%d %b %Y")

    logged = team.ok("log").out.split("  ")[1]

    found = [team.value("port", "--at", at) for at in ("1", "v2", second.isoformat(), tomorrow, logged)]

    assert found == [5432, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("at", "said"),
    [
        ("9", "1 to 1"),
        ("0", "1 to 1"),
        ("relase", '"release"'),
        ("2001-01-01", "by 2001"),
        ("03/04/2026", "more than one"),
    ],
)
def test_an_unknown_version_is_refused(team, at, said):
    team.ok("tag", "release")

    result = team.run("get", "port", "--env", "Production", "--at", at)

    # A server tells a runner no more than that, as it may not view the history.
    assert (result.status, said in result.err or team.authors is not None) == (1, True)
    assert said in team.run("show", "hr_db", "--at", at).err


def test_a_tag_never_moves_and_cannot_be_taken_for_a_revision_or_a_time(team):
    team.ok("tag", "v1")
    team.publish("Two", "hr_db.port=2")

    assert team.run("tag", "v1", "1").status == 0
    assert {team.run("tag", name).status for name in ("v1", "7", "2026-12-30", "draft", "a@b")} == {1}
    assert [(tag["name"], tag["revision"]) for tag in team.report("tag")["tags"]] == [("v1", 1)]


def test_each_group_has_its_own_version_in_each_environment_by_effect(team):
    team.publish("Inherited by Staging", "hr_db.port=2")
    team.publish("Only Test", "dwh_db.dwh_port=3", env="Test")
    team.write({"schemas/hr_db.yaml": "# A comment\n" + team.text("schemas/hr_db.yaml")}).publish("No effect")
    team.publish("An override", "hr_db.port=4", "--job", "load_employees", env="Staging")

    def versions(*flags):
        entries = team.report("log", *flags)["revisions"]
        return [(entry["revision"], [group["version"] for group in entry["groups"]]) for entry in entries]

    assert versions("--env", "staging", "--group", "hr_db") == [(5, [3]), (2, [2]), (1, [1])]
    assert versions("--env", "Test", "--group", "hr_db") == [(1, [1])]
    assert versions("-n", "2") == [(5, [3]), (4, [])]
    assert '"hr_db"' in team.run("log", "--group", "hr_bd").err


def test_blame_follows_inheritance_and_computation(team):
    team.publish("Move the port", "hr_db.port=2", by="dba")
    team.publish("Only for a job", "hr_db.pool_min=2", "--job", "load_employees", by="dev")

    found = team.report("blame", "hr_db", "--env", "Staging")["variables"]
    rows = {row["variable"]: row for row in found if not (row["job"] or row["customer"])}

    assert {name for name, row in rows.items() if row["author"] != "etl"} == {"hr_db.port", "hr_db.jdbc_url"}
    assert (rows["hr_db.port"]["revision"], rows["hr_db.port"]["message"]) == (2, "Move the port")
    assert rows["hr_db.password"]["value"] == "vault:secret/staging/hr#password"
    assert len(rows) == 9


def test_diff_sides(team):
    team.ok("tag", "first")
    team.publish("Two", "hr_db.pool_min=2")
    team.ok("set", "hr_db.pool_min=3", "--env", "Production")

    def changes(*sides):
        found = team.report("diff", *sides)["changes"]
        return [(c["environment"], c["old"], c["new"]) for c in found if c["variable"] == "hr_db.pool_min"]

    assert changes() == [("Production", 2, 3), ("Staging", 2, 3)]
    assert changes("production") == changes("--env", "Production") == [("Production", 2, 3)]
    assert changes("Staging@first", "@2") == [("Staging", 1, 2)]
    assert changes("Test", "Production") == [("Production", 1, 2)]
    assert changes("Test@1", "Production@draft") == [("Production", 1, 3)]
    assert [team.run("diff", "@1", side, "--exit-code").status for side in ("@first", "@2")] == [0, 1]


def test_users_text_in_the_history_stays_text(team):
    team.publish("\x1b[2J'); DROP TABLE ctx_revisions; --", "hr_db.port=2", by="\x1b]0;x")

    printed = team.ok("log").out + team.ok("blame", "hr_db", "--env", "Production").out

    assert "\x1b" not in printed
    assert "DROP TABLE" in printed
