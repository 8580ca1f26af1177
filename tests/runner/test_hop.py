"""A context for hop-run, against a stand-in for its launcher."""

import json

import pytest

from configsvc.runner.delivery import identify
from tests.runner.delivering import SECRET, delivered, entry, flow, in_fields, install_engine, refusal
from tests.support.awkward import AWKWARD

COMMAND = ("hop/hop-run.sh", "-r", "local", "-f", "${PROJECT_HOME}/load.hpl")
PROJECT = "hop/config/projects/shop"


def variables(**values):
    return {"variables": [{"name": name, "value": value} for name, value in values.items()]}


@pytest.fixture
def root(folder, monkeypatch):
    install_engine(folder, "hop/hop-run.sh", "hop")
    projects = {
        "defaultProject": "shop",
        "projectConfigurations": [{"projectName": "shop", "projectHome": "${HOP_CONFIG_FOLDER}/projects/shop"}],
        "lifecycleEnvironments": [{"name": "Test", "projectName": "shop", "configurationFiles": ["test.json"]}],
    }
    folder.write(
        {
            "hop/config/hop-config.json": json.dumps(
                variables(SYSTEM="own", PLAIN="old") | {"projectsConfig": projects}
            ),
            "hop/test.json": json.dumps(variables(OWN="own", GONE="old", HOST="old")),
            f"{PROJECT}/project-config.json": json.dumps({"config": variables(PASSWORD="old", REGION="old")}),
            f"{PROJECT}/load.hpl": flow("pipeline", {"HOST": "default", "LIMIT": "10"}),
        }
    )
    monkeypatch.chdir(folder.root)
    return folder.root


@pytest.mark.parametrize("arguments", [("-e", "Test"), ("-j", "shop"), ()], ids=["environment", "project", "default"])
def test_context_beats_the_users_configuration_and_keeps_the_rest(root, folder, arguments):
    before, data = folder.tree(), {"HOST": "db", "PASSWORD": SECRET, "PLAIN": "new", "REGION": "eu"}
    got = in_fields(delivered("hop", root, (*COMMAND, *arguments), data | {"GONE": None}))
    assert got.items() >= (data | {"SYSTEM": "own", "LIMIT": "10"}).items()
    assert (got.get("OWN"), got.get("GONE")) == ("own" if "-e" in arguments else None, None)
    assert folder.tree().items() >= before.items()


@pytest.mark.parametrize("hidden", [True, False], ids=["also-in-the-project", "plain"])
def test_awkward_values_reach_a_field_exactly(root, folder, hidden):
    data = {name: text for name, text in AWKWARD.items() if name != "nul"} | {"empty": "", "commas": "a,b=c"}
    folder.write(
        {f"{PROJECT}/project-config.json": json.dumps(variables(**dict.fromkeys(data if hidden else (), "old")))}
    )
    assert in_fields(delivered("hop", root, COMMAND, data)).items() >= data.items()


@pytest.mark.parametrize(
    ("release", "data", "declared", "is_private"),
    [
        pytest.param("2.11.0", {"PASSWORD": SECRET}, {}, True, id="release-that-records-variables"),
        pytest.param("2.11.0", {"HOST": "db"}, {}, False, id="no-secret"),
        pytest.param(None, {"PASSWORD": SECRET}, {}, True, id="unknown-release"),
        pytest.param("2.12.0", {"PASSWORD": SECRET}, {}, False, id="later-release"),
        pytest.param("2.12.0", {"PASSWORD": SECRET}, {"PASSWORD": ""}, True, id="secret-parameter"),
    ],
)
def test_executions_are_private_if_hop_would_record_a_secret(root, folder, release, data, declared, is_private):
    jars = {f"hop/lib/core/hop-engine-{release}.jar": ""} if release else {}
    folder.write({**jars, f"{PROJECT}/load.hpl": flow("pipeline", declared)})
    launch = delivered("hop", root, COMMAND, data)
    assert launch.environ.get("HOP_AUDIT_FOLDER", "").startswith(str(root / "private")) == is_private


def test_job_is_named_after_its_file():
    assert identify("hop", ("hop-run.sh", "--file=etl/load.hwf"), {})[0] == "load"


@pytest.mark.parametrize(
    ("data", "arguments", "code"),
    [
        pytest.param({"HOST": ""}, (), "default-wins", id="empty-against-a-default"),
        pytest.param({"REGION": None}, (), "overriding-file", id="null-against-the-project"),
        pytest.param({"HOST": "db"}, ("-p", "A=1,HOST=s3cr3t"), "overriding-argument", id="p-beats-context"),
        pytest.param({"HOST": "db"}, ("--system-properties=HOST=x",), "overriding-argument", id="s-beats-context"),
        pytest.param({"REGION": "a:b"}, ("-ps", ":"), "bad-argument", id="separator-in-value"),
        pytest.param({"A": "#{vault:a:b}"}, (), "unwritable-value", id="resolver"),
        pytest.param({}, ("-e", "Tset"), "unknown-environment", id="misspelt-environment"),
        pytest.param({}, ("-j", "shpo"), "unknown-project", id="misspelt-project"),
    ],
)
def test_what_hop_would_get_wrong_is_refused(root, data, arguments, code):
    assert refusal("hop", root, (*COMMAND, *arguments), data).code == code


def test_file_that_hop_would_not_run_is_refused(root):
    assert ".hwf" in refusal("hop", root, ("hop/hop-run.sh", "-f", "load.xml"), {}).hint


def test_broken_configuration_is_named(root, folder):
    folder.write({"hop/config/hop-config.json": '{"variables": ['})
    assert refusal("hop", root, COMMAND, {}).file == str(root / "hop/config/hop-config.json")


def configure(folder, **settings):
    config = json.loads(folder.text("hop/config/hop-config.json"))
    config["projectsConfig"] |= settings
    folder.write({"hop/config/hop-config.json": json.dumps(config)})


@pytest.mark.parametrize("arguments", [("-j", "shop"), ("-j", "Shop"), ()], ids=["project", "other-case", "default"])
def test_default_environments_files_apply_under_the_context(root, folder, arguments):
    configure(folder, defaultEnvironment="Test")
    got = in_fields(delivered("hop", root, (*COMMAND, *arguments), {"HOST": "db"}))
    assert (got["OWN"], got["HOST"]) == ("own", "db")


def test_project_that_the_default_environment_would_replace_is_refused(root, folder):
    configure(folder, defaultEnvironment="Test")
    assert "ignore -j other" in refusal("hop", root, (*COMMAND, "-j", "other"), {}).message


def test_first_of_two_entries_with_one_name_counts_as_in_hop(root, folder):
    projects = [("SHOP", "${HOP_CONFIG_FOLDER}/projects/shop"), ("shop", "elsewhere")]
    configure(
        folder,
        projectConfigurations=[{"projectName": name, "projectHome": home} for name, home in projects],
        lifecycleEnvironments=[
            {"name": "Test", "projectName": "shop", "configurationFiles": files} for files in (["test.json"], [])
        ],
    )
    got = in_fields(delivered("hop", root, (*COMMAND, "-e", "Test"), {"HOST": "db"}))
    assert (got["OWN"], got["HOST"]) == ("own", "db")


def run_configuration(name, is_default=False, **values):
    return {"name": name, "defaultSelection": is_default, "configurationVariables": variables(**values)["variables"]}


def metadata(home, name, **values):
    return {f"{home}/pipeline-run-configuration/{name}.json": json.dumps(run_configuration(name, **values))}


def test_run_configuration_may_not_override_the_context(root, folder):
    folder.write(metadata(f"{PROJECT}/metadata", "local", HOST="old", MODE="fast"))
    folder.write(metadata(f"{PROJECT}/metadata", "spark", PLAIN="old"))
    assert '"local" sets HOST' in refusal("hop", root, COMMAND, {"HOST": "db"}).message
    assert '"local" sets MODE' in refusal("hop", root, COMMAND, {"MODE": None}).message
    data = {"HOST": "old", "PLAIN": "new"}
    assert in_fields(delivered("hop", root, COMMAND, data)).items() >= (data | {"MODE": "fast"}).items()


@pytest.mark.parametrize(
    ("file", "asked", "is_used"),
    [
        pytest.param("${PROJECT_HOME}/load.hpl", "spark", True, id="named"),
        pytest.param("${PROJECT_HOME}/load.hpl", "", True, id="default"),
        pytest.param("${PROJECT_HOME}/load.hpl", "${LATER}", True, id="named-by-the-run"),
        pytest.param("${LATER}.hpl", "local", True, id="file-named-by-the-run"),
        pytest.param("${PROJECT_HOME}/load.hpl", "local", False, id="another"),
    ],
)
def test_run_configuration_of_a_workflows_pipeline_counts(root, folder, file, asked, is_used):
    action = entry("PIPELINE", file, more=f"<run_configuration>{asked}</run_configuration>")
    folder.write({f"{PROJECT}/all.hwf": flow("workflow", {}, action), **metadata(f"{PROJECT}/metadata", "local")})
    folder.write(metadata(f"{PROJECT}/metadata", "spark", is_default=True, PLAIN="old"))
    command = (*COMMAND[:-1], "all.hwf")
    if is_used:
        assert refusal("hop", root, command, {"PLAIN": "new"}).hint.endswith("spark.json.")
    else:
        assert in_fields(delivered("hop", root, command, {"PLAIN": "new"}))["PLAIN"] == "new"


@pytest.mark.parametrize(
    ("settings", "arguments", "place"),
    [
        pytest.param({"parentProjectName": "base"}, (), "hop/base/metadata", id="parent-project"),
        pytest.param({"metadataBaseFolder": "${OWN}/meta"}, ("-e", "Test"), "hop/own/meta", id="from-the-environment"),
        pytest.param({"metadataBaseFolder": ""}, (), "hop/config/metadata", id="configuration-folder"),
        pytest.param({}, ("-m", "export.json"), None, id="export-file"),
    ],
)
def test_run_configuration_is_found_where_hop_looks(root, folder, settings, arguments, place):
    homes = {"shop": "${HOP_CONFIG_FOLDER}/projects/shop", "base": "base"}
    configure(folder, projectConfigurations=[{"projectName": n, "projectHome": home} for n, home in homes.items()])
    export = {"pipeline-run-configuration": [run_configuration("local", PLAIN="old")]}
    folder.write(metadata(place, "local", PLAIN="old") if place else {"hop/export.json": json.dumps(export)})
    folder.write({f"{PROJECT}/project-config.json": json.dumps(settings)})
    assert '"local" sets PLAIN' in refusal("hop", root, (*COMMAND, *arguments), {"PLAIN": "new"}).message


def test_metadata_folder_that_the_context_names_is_checked(root, folder):
    folder.write({f"{PROJECT}/project-config.json": json.dumps({"metadataBaseFolder": "${OWN}/meta"})})
    folder.write(metadata("hop/ours/meta", "local", PLAIN="old"))
    assert '"local" sets' in refusal("hop", root, (*COMMAND, "-e", "Test"), {"OWN": "ours", "PLAIN": "new"}).message


def test_child_workflows_default_may_not_hide_the_context(root, folder):
    folder.write({f"{PROJECT}/all.hwf": flow("workflow", {}, entry("WORKFLOW", "${PROJECT_HOME}/child.hwf"))})
    folder.write({f"{PROJECT}/child.hwf": flow("workflow", {"HOST": ""})})
    assert "child.hwf declares" in refusal("hop", root, (*COMMAND[:-1], "all.hwf"), {"HOST": "db"}).message


@pytest.mark.parametrize("declared", [True, False], ids=["parameter", "variable"])
def test_the_results_file_is_a_variable_without_the_prefix(root, folder, declared):
    folder.write({f"{PROJECT}/load.hpl": flow("pipeline", {"CTX_RESULTS_FILE": "out.txt"} if declared else {})})
    environ = {"CTX_RESULTS_FILE": "/run/zo\u00eb/results"}
    got = in_fields(delivered("hop", root, COMMAND, {"A": "1"}, environ=environ, prefix="X_"))
    assert got.items() >= (environ | {"X_A": "1"}).items()
