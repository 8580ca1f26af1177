"""`ctx log` and `ctx blame` after `ctx rename`, `move` and `merge`."""

import pytest

from tests.support.team import Team

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {default: one}
          pool: {type: int, default: 1}
          password: {secret: true}
          url: {default: {template: "${host}/${password}"}}
    """,
    "schemas/mail.yaml": "variables: {relay: {default: smtp}}",
    "schemas/jobs/load.yaml": "uses: [db, mail]\nvariables: {batch: {type: int, default: 5}}",
    "environments/Prod/db.yaml": "password: {env: PASSWORD}",
}
CHANGES = [
    ["db.host=two"],
    ["db.pool=2", "--job", "load"],
    ["batch=6", "--job", "load"],
]
ACME = "environments/Prod/customers/acme.yaml"


@pytest.fixture
def desk(tmp_path):
    desk = Team(tmp_path, f"sqlite:///{tmp_path}/store.db").founder(files=FILES)
    for change in CHANGES:
        desk.ok("set", *change, "--env", "Prod")
        desk.push()
    desk.write({ACME: "db.host: {template: 'acme-${mail.relay}'}"}).push()
    return desk


def refactor(desk, *commands):
    for command in commands:
        desk.ok(*command.split())
        desk.push(command)


def blamed(desk, *what):
    rows = desk.ok("blame", *what, "--env", "Prod", "--format", "json").json["variables"]
    return {(row["variable"].partition(".")[2], row["job"] or row["customer"]): row["revision"] for row in rows}


def logged(desk, *filters):
    return [entry["revision"] for entry in desk.ok("log", *filters, "--format", "json").json["revisions"]]


def test_blame_names_the_last_real_change_through_several_renames(desk):
    refactor(
        desk,
        "rename group db dwh",
        "rename variable dwh.host server",
        "rename job load nightly",
        "rename customer acme globex",
        "rename group mail post",
    )

    assert blamed(desk, "dwh") == {
        ("server", None): 2,
        ("server", "globex"): 5,
        ("pool", None): 1,
        ("pool", "nightly"): 3,
        ("password", None): 1,
        ("url", None): 2,
    }
    assert blamed(desk, "job", "--job", "nightly") == {("batch", "nightly"): 4}


@pytest.mark.parametrize("command", ["rename group db dwh", "move db.host --to dwh"])
def test_blame_goes_past_a_rename_whose_old_name_is_used_again(desk, command):
    refactor(desk, command)
    before = blamed(desk, "dwh")
    desk.write({"schemas/jobs/load.yaml": "uses: [dwh, mail]\nvariables: {batch: {type: int, default: 5}}"})
    refactor(desk, "declare db.host --default new")

    assert blamed(desk, "dwh") == before
    assert (before["host", None], blamed(desk, "db")["host", None]) == (2, 7)


def test_blame_follows_a_merge_but_names_an_edit_that_came_with_it(desk):
    desk.ok("merge", "db", "--into", "mail")
    desk.ok("set", "mail.pool=3", "--env", "Prod", "--job", "load")
    desk.push()

    rows = blamed(desk, "mail")
    assert [rows["host", None], rows["relay", None], rows["pool", None], rows["pool", "load"]] == [2, 1, 1, 6]


def test_the_log_goes_on_under_the_former_names(desk):
    refactor(desk, "rename group db dwh", "rename job load nightly", "rename customer acme globex")
    desk.write({"schemas/db.yaml": "variables: {unrelated: {default: x}}"}).push()

    assert logged(desk, "--group", "dwh", "--env", "Prod")[-5:] == [6, 5, 3, 2, 1]
    assert 9 not in logged(desk, "--group", "dwh")
    assert logged(desk, "--job", "nightly")[-5:] == [5, 4, 3, 2, 1]
    assert logged(desk, "--job", "nightly", "--customer", "globex")[-1] == logged(desk, "--customer", "globex")[-1] == 5


def test_the_log_covers_every_span_of_a_name_that_was_used_twice(desk):
    refactor(desk, "rename group db dwh", "rename group dwh db", "set db.host=three --env Prod", "rename group db dwh")

    assert logged(desk, "--group", "dwh") == [9, 8, 7, 6, 5, 3, 2, 1]


def test_a_merged_variable_is_masked_under_its_old_name_once_the_new_one_is_secret(tmp_path):
    files = {f"schemas/{group}.yaml": "variables: {k: {}}" for group in "ab"}
    files |= {f"environments/Dev/{group}.yaml": "k: canary-4711" for group in "ab"}
    desk = Team(tmp_path, f"sqlite:///{tmp_path}/store.db").founder(files=files | {"schemas/jobs/j.yaml": "uses: [a]"})
    refactor(desk, "merge a --into b")
    desk.write({"schemas/b.yaml": "variables: {k: {secret: true}}", "environments/Dev/b.yaml": "k: {env: K}"}).push()

    assert "canary" not in desk.ok("diff", "@1", "@3").both
    assert "canary" not in desk.ok("export", "--env", "Dev", "--at", "1", "--group", "a", "--mask").both
