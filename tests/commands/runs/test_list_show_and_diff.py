"""`ctx runs`, and the line after a failure, on real runs."""

import socket
import time

import pytest

from configsvc.commands.runs import after_failure
from configsvc.commands.runs.show import MAX_DESCENDANTS
from configsvc.model.runs import RunReport
from tests.commands.conftest import Team
from tests.support.sealing import Keyed
from tests.support.servers import CANARY
from tests.support.vault import unique

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {default: db1}
          pool: {type: int, default: 1}
          url: {default: {template: "pg://${host}"}}
    """,
    "schemas/jobs/load.yaml": """
        uses: [db]
        variables:
          region: {default: {env: REGION, default: north}}
          code: {parameter: true, required: false}
        returns: {rows: {type: int}}
    """,
    "schemas/jobs/child.yaml": "uses: [db]",
    "environments/Dev.yaml": "",
    "environments/Dev/customers/acme.yaml": "db.pool: 2",
}
FAIL = "exit 3"


def run(team, *flags, script="true", job="load", env=None):
    return team.run("run", "--env", "Dev", "--job", job, *flags, "--", "sh", "-c", script, env=env)


def listed(team, *flags):
    return team.report("runs", "list", *flags)["runs"]


def causes(team, *runs, key="differences"):
    found = team.report("runs", "diff", *(runs or ["last"]))[key]
    return {each["name"]: [cause["kind"] for cause in each["causes"]] for each in found}


def values(team, name="last"):
    return {each["name"] or each["variable"]: each for each in team.report("runs", "show", name)["values"]}


def change(team, message, *pairs, by="etl"):
    return team.publish(message, *pairs, env="Dev", by=by)


@pytest.fixture
def example(folder):
    return folder.write(FILES)


@pytest.fixture
def local(example, tmp_path):
    found = Team(example.root, {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/store.db"})
    found.publish("Start")
    return found


def test_a_failed_run_is_explained_by_its_revision_and_its_inputs(team):
    run(team)
    change(team, "Move the database", "db.host=db2", by="ann")
    change(team, "Something else", "db.pool=1")
    runner = team.elsewhere()

    failed = run(runner, "--set", "pool=5", script=FAIL, env={"REGION": "south"})

    [only] = listed(runner, "--failed")
    assert (failed.status, only["status"], only["revision"], only["host"]) == (3, 3, 3, socket.gethostname())
    assert failed.err.startswith("ctx: This run differs from the last success in host, pool, region and url.")
    assert failed.err.endswith(f"ctx runs diff {only['id']}\n")
    assert causes(runner) == {"host": ["revision"], "url": ["revision"], "pool": ["set"], "region": ["reference"]}
    text = runner.ok("runs", "diff", only["id"][:8]).out
    assert text.startswith("4 values differ.\n")
    assert "\nRevision 2, by ann at " in text
    assert ": Move the database\n  host  db1 -> db2\n  url   pg://db1 -> pg://db2\n" in text


def test_the_filters_of_the_list(local):
    run(local)
    run(local, "--customer", "acme", script=FAIL)
    run(local, "--set", "pool=many", job="child")

    def outcomes(*flags):
        return [each["outcome"] for each in listed(local, *flags)]

    assert outcomes() == outcomes("--env", "dev", "--since", "1h") == ["refused", "failed", "succeeded"]
    assert outcomes("--failed") == ["refused", "failed"]
    assert outcomes("--job", "load", "--customer", "acme") == ["failed"]
    assert outcomes("--until", "2020-01-01") == []
    assert local.report("runs", "list", "-n", "2")["more"]
    assert 'Did you mean "load"?' in local.ok("runs", "list", "--failed", "--job", "laod").err
    assert "failed (3)" in local.ok("runs", "list").out
    assert values(local)["pool"]["value"] == "many"


def test_show_gives_each_value_its_source_with_the_children_and_the_results(local):
    local.write({"extra.properties": "host=db9\n"})
    script = "ctx run --job child -- ctx run --job child -- true && ctx return rows=7"
    assert run(local, "--load", "extra.properties", "--set", "code=x", script=script).status == 0

    shown = local.report("runs", "show", "last")

    assert {each["name"]: (each["value"], each["source"]) for each in shown["values"]} == {
        "code": ("x", "set"),
        "host": ("db9", "load"),
        "pool": (1, "files"),
        "region": ("north", "files"),
        "url": ("pg://db9", "files"),
    }
    assert [(each["run"]["job"], each["depth"]) for each in shown["children"]] == [("child", 1), ("child", 2)]
    assert shown["results"][0]["values"] == {"rows": 7}
    assert values(local, shown["children"][0]["run"]["id"])["host"]["source"] == "parent"
    assert len(listed(local, "--parent", "last")) == 1
    text = local.ok("runs", "show", "last").out
    assert "schemas/jobs/load.yaml:3, env:REGION (default north), not set" in text
    assert text.endswith("Results\n  rows=7\n")


def test_a_rotated_secret_is_a_cause_and_is_never_read(local, vault):
    path = f"secret/{unique()}"
    vault.write(path, {"password": CANARY})
    variables = (
        f"{{pw: {{secret: true, default: {{vault: '{path}#password'}}}}, pin: {{secret: true, default: {{env: PIN}}}}}}"
    )
    local.write({"schemas/jobs/load.yaml": f"variables: {variables}"}).publish("Add secrets")
    environ = vault.environ(path) | {"PIN": f"{CANARY}-pin"}
    run(local, env=environ)
    assert (causes(local, "last", "last"), local.report("runs", "diff", "last", "last")["same"]) == ({}, None)
    vault.write(path, {"password": f"{CANARY}-2"})

    assert "last success in pw." in run(local, script=FAIL, env=environ).err

    text = local.ok("runs", "diff", "last").out + local.ok("runs", "show", "last").out
    assert f"Another version of vault:{path}#password: 1 -> 2\n" in text
    assert "Cannot tell\n  pin  env:PIN has no versions\n" in text
    assert f"vault:{path}#password, version 2" in text
    assert CANARY not in text


def test_a_value_that_is_resealed_is_a_cause(tmp_path):
    keyed = Keyed(tmp_path / "workspace")
    team = Team(keyed.root, keyed.holding("Dev"))
    for message in ("Start", "Rotate"):
        keyed.seal("g.s", CANARY + message)
        team.publish(message)
        run(team, job="j")

    assert causes(team) == {"s": ["sealed"]}
    assert "Resealed in revision 2, by etl" in team.ok("runs", "diff", "last").out
    assert team.report("runs", "diff", "last", "last")["same"] is True


def test_an_input_is_masked_once_its_variable_is_marked_secret(local):
    run(local, "--set", "code=first-4711", env={"REGION": "second-4711"})
    run(local)
    old = listed(local)[1]["id"]
    assert local.ok("runs", "show", old).out.count("-4711") == 2
    marked = "variables: {region: {secret: true, default: {env: REGION}}, code: {secret: true, parameter: true}}"
    local.write({"schemas/jobs/load.yaml": marked}).publish("Mark them")

    for command in (["show", old], ["diff", "last"]):
        assert "-4711" not in local.ok("runs", *command).both + local.ok("runs", *command, "--format", "json").both


def test_a_runner_gets_the_revision_and_a_viewer_also_its_message(server, folder):
    hosted = server.project().publish(FILES)
    runner, viewer, other = (
        Team(folder.root, hosted.environ | {"CTX_TOKEN": hosted.new_token(role, environments=["Dev"], jobs=jobs)})
        for role, jobs in (("runner", ["load"]), ("viewer", []), ("viewer", ["child"]))
    )
    run(runner)
    hosted.publish({"environments/Dev/db.yaml": "pool: 4"})

    assert "differs from the last success in pool." in run(runner, script=FAIL).err
    assert "\nRevision 2\n  pool  1 -> 4\n" in runner.ok("runs", "diff", "last").out
    assert "\nRevision 2, by etl" in viewer.ok("runs", "diff", "last").out
    assert values(viewer)["pool"]["value"] == 4
    assert "There is no run" in other.run("runs", "show", listed(viewer)[0]["id"]).err


def test_runs_from_unpublished_files_compare_their_inputs(local):
    local.ok("set", "db.pool=2", "--env", "Dev")
    run(local, "--draft")
    assert values(local)["pool"]["value"] == 2
    local.ok("set", "db.pool=3", "--env", "Dev")

    assert "read other files than the last success" in run(local, "--draft", script=FAIL).err
    assert local.report("runs", "diff", "last")["same"] is None
    run(local, "--draft", "--set", "code=x")
    assert causes(local) == {"job.code": ["set"]}
    compared = local.ok("runs", "diff", "last")
    assert "Only its inputs are known" in compared.err
    assert compared.out.startswith("1 value differs. The runs also read different files")


def test_the_diff_of_a_parent_leads_to_the_child_that_failed(local):
    run(local)
    run(local, script="ctx run --job child -- true; ctx run --job child --set pool=9 -- false")

    [child] = local.report("runs", "diff", "last")["failed_children"]

    assert local.ok("runs", "diff", "last").out.endswith(f"  Dev child, failed (1): ctx runs diff {child['id']}\n")
    assert causes(local, child["id"]) == {"pool": ["set"]}


def test_a_run_without_recorded_inputs_is_never_called_the_same(server, folder):
    hosted = server.project().publish(FILES)
    team = Team(folder.root, hosted.environ)
    hosted.direct.runs.record([RunReport("Dev", "child", None, None, (), 1, status=0, milliseconds=1)], "old")
    run(team, job="child")

    found = team.report("runs", "diff", "last")

    assert (found["same"], [each["code"] for each in found["warnings"]]) == (None, ["inputs-unknown"])


def test_the_time_and_state_that_moved_on_are_not_news_but_mended_state_is(local):
    variables = "{mark: {type: int, state: true, default: 0}, day: {type: datetime, default: {expr: run.now}}}"
    local.write({"schemas/jobs/load.yaml": f"variables: {variables}"}).publish("Add state")
    run(local, script='echo mark=5 > "$CTX_RESULTS_FILE"')

    assert run(local, script=FAIL).err == ""
    assert causes(local)["mark"] == ["state"]
    local.ok("state", "set", "mark=2", "--env", "Dev", "--job", "load", env={"CTX_AUTHOR": "ann"})
    assert "last success in mark." in run(local, script=FAIL).err
    assert "State, changed by ann with `ctx state`\n  mark  0 -> 2 (state)\n" in local.ok("runs", "diff", "last").out


def test_failed_rows_that_differ_alike_get_one_line(local):
    local.write({"rows.csv": "code\n" + "".join(f"row{number}\n" for number in range(5))})
    run(local, "--each", "rows.csv")
    assert "ctx runs diff" not in run(local, "--each", "rows.csv", script=FAIL).err
    change(local, "Larger", "db.pool=4")

    assert run(local, "--each", "rows.csv", "--keep-going", script=FAIL).err.count("last success in pool.") == 1
    assert causes(local, key="uncertain") == {"code": ["not-recorded"]}


@pytest.mark.parametrize("fault", [lambda *_, **__: time.sleep(30), lambda *_, **__: 1 / 0], ids=["hang", "crash"])
def test_a_fault_in_the_comparison_leaves_the_exit_status(local, monkeypatch, fault):
    run(local)
    monkeypatch.setattr(after_failure, "compare_runs", fault)
    monkeypatch.setattr(after_failure, "_MAX_SECONDS", 0.3)

    assert run(local, "--set", "pool=2", script=FAIL)[:3] == (3, "", "")


def test_without_a_success_the_diff_says_what_to_do(local):
    assert "There are no runs" in local.run("runs", "diff", "last").err
    assert run(local, script=FAIL).err == ""
    assert "No other run of Dev, job load has succeeded." in local.run("runs", "diff", "last").err


def test_without_a_store_nothing_is_created(folder):
    before = folder.write(FILES).tree()

    assert run(folder, script=FAIL)[:3] == (3, "", "")
    assert "`ctx push` creates one" in folder.ok("runs", "list").err
    assert folder.tree() == before


def test_a_large_tree_is_cut_short_and_says_how_to_see_the_rest(server, folder):
    hosted, root = server.project().publish(FILES), "f" * 16
    report = RunReport("Dev", "child", None, None, (), 1, root, status=0, milliseconds=1)
    children = [report._replace(run=f"{number:016x}", parent=root) for number in range(MAX_DESCENDANTS + 1)]
    hosted.direct.runs.record([report, *children], "etl")
    team = Team(folder.root, hosted.environ)

    assert len(team.report("runs", "show", root)["children"]) == MAX_DESCENDANTS
    assert f"ctx runs list --parent {root}" in team.ok("runs", "show", root).out


def test_control_characters_in_an_input_or_a_message_stay_text(local):
    run(local)
    change(local, "Clear \x1b[2J", "db.pool=4")
    run(local, "--set", "code=a\x1b[2Jb")

    text = local.ok("runs", "diff", "last").out + local.ok("runs", "show", "last").out

    assert (text.count("[2J"), text.count("\x1b")) == (3, 0)


@pytest.mark.parametrize("is_published", [False, True], ids=["unpublished", "published"])
def test_files_saved_on_windows_with_an_empty_folder_are_recognized(local, is_published):
    local.write({"environments/Dev/db.yaml": b"\xef\xbb\xbfpool: 9\r\n"})
    (local.root / "environments/Dev/customers/globex").mkdir()
    revision = local.publish("From Windows") if is_published else None
    run(local, "--draft")

    assert (listed(local)[0]["revision"], values(local)["pool"]["value"]) == (revision, 9)
