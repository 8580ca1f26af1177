"""A context for hop-run, against a stand-in for its launcher."""

import json

import pytest

from configsvc.runner.deliveries import identify
from tests.runner.delivering import SECRET, delivered, flow, in_fields, install_engine, refusal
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
