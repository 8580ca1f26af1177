"""A context for Spoon and Hop's GUI, against stand-ins that read and save their settings as the GUIs do."""

import json
from pathlib import Path

import pytest

from configsvc.runner.delivery import identify
from tests.runner.delivering import SECRET, delivered, flow, in_fields, install_engine, refusal
from tests.runner.test_hop import PROJECT, configure, variables
from tests.runner.test_kettle import install
from tests.support.awkward import AWKWARD

SPOON, HOP_GUI = ("pdi/spoon.sh",), ("hop/hop-gui.sh",)
DATA = {name: text for name, text in AWKWARD.items() if name != "nul"} | {"HOST": "db", "PASSWORD": SECRET}


@pytest.fixture
def root(folder, monkeypatch):
    install(folder, "kettle")
    install_engine(folder, SPOON[0], "spoon")
    install_engine(folder, HOP_GUI[0], "hop_gui")
    projects = {
        "defaultProject": "shop",
        "projectConfigurations": [{"projectName": "shop", "projectHome": "${HOP_CONFIG_FOLDER}/projects/shop"}],
        "lifecycleEnvironments": [{"name": "Live", "projectName": "shop", "configurationFiles": ["live.json"]}],
    }
    last_opened = {"group": "projects", "type": "environment", "name": "Live", "operation": "open", "date": 2**50}
    folder.write(
        {
            "home/.kettle/kettle.properties": "OWN=own\nHOST=old\n",
            "home/.kettle/db.cache-9.4": "",
            "load.kjb": flow("job", {"HOST": "default", "LIMIT": "10"}),
            "hop/config/hop-config.json": json.dumps({"projectsConfig": projects}),
            "hop/live.json": json.dumps(variables(OWN="own", HOST="old")),
            "hop/audit/projects/environment/1-open.event": json.dumps(last_opened),
            "hop/audit/executions/earlier.json": "{}",
            "hop/audit/shop/tabs.json": "",
            f"{PROJECT}/project-config.json": json.dumps({"config": variables(REGION="eu")}),
        }
    )
    monkeypatch.chdir(folder.root)
    return folder.root


def files_with_the_secret(root):
    """The user's own files, outside the private folder."""
    files = [path for name in ("home", "pdi", "hop") for path in (root / name).rglob("*") if path.is_file()]
    return [path for path in files if b"s3cr3t" in path.read_bytes()]


def test_spoon_gets_the_context_and_keeps_its_settings_but_no_password(root, folder):
    launch = delivered("kettle", root, SPOON, DATA)

    assert in_fields(launch).items() >= (DATA | {"OWN": "own", "CTX_VALUE_PASSWORD": SECRET}).items()
    assert (launch.command, launch.environ["SPOON_CONSOLE"]) == (SPOON, "1")
    assert folder.text("home/.kettle/.spoonrc") == "saved"
    assert Path(launch.environ["KETTLE_HOME"], ".kettle/db.cache-9.4").read_text().count("s3cr3t")
    assert files_with_the_secret(root) == []
    assert "private-copy" in [warning.code for warning in launch.warnings]


def test_spoon_gets_no_param_and_the_user_is_told_what_to_enter(root):
    launch = delivered("kettle", root, (*SPOON, "-file", "load.kjb"), {"HOST": "db"})

    assert launch.command == (*SPOON, f"-file={root / 'load.kjb'}")
    assert [w.hint for w in launch.warnings if w.code == "default-wins"] == ["Enter ${CTX_VALUE_HOST} there."]


def test_spoons_script_with_another_main_class_is_no_gui(root):
    command = (*SPOON, "-main", "org.pentaho.di.kitchen.Kitchen", "-file=load.kjb")
    assert "-param:HOST=db" in delivered("kettle", root, command, {"HOST": "db"}).command


@pytest.mark.parametrize(
    ("kind", "command", "names"),
    [
        pytest.param("kettle", ("cmd", "/c", "C:\\pdi\\Spoon.bat"), (), id="spoon"),
        pytest.param("kettle", ("sh", "spoon.sh", "-file=load.kjb"), ("load",), id="spoon-with-a-file"),
        pytest.param("hop", HOP_GUI, (), id="hop"),
    ],
)
def test_only_a_file_names_a_job(kind, command, names):
    assert identify(kind, command, {})[:1] == names


@pytest.mark.parametrize(
    "arguments", [(), ("-j", "shop"), ("-project=shop",), ("-e", "Live")], ids=["default", "j", "project", "e"]
)
def test_hops_gui_opens_the_context_and_keeps_its_tabs_but_no_password(root, folder, arguments):
    launch = delivered("hop", root, (*HOP_GUI, *arguments), DATA | {"REGION": "eu"})
    got = in_fields(launch)

    assert got.items() >= (DATA | {"REGION": "eu", "CTX_VALUE_PASSWORD": SECRET}).items()
    assert (launch.command, got.get("OWN")) == (HOP_GUI, "own" if "-e" in arguments else None)
    assert folder.text("hop/audit/shop/tabs.json") == "saved"
    assert Path(launch.environ["HOP_AUDIT_FOLDER"], "executions/run.json").read_text().count("s3cr3t")
    assert files_with_the_secret(root) == []


def test_what_would_override_the_context_in_a_gui_is_refused(root, folder):
    assert "project sets REGION" in refusal("hop", root, HOP_GUI, {"REGION": "us"}).message
    assert refusal("kettle", root, SPOON, {"A": "1"}, environ={"OPT": "-DA=2"}).code == "overriding-argument"
    local = {"name": "local", "configurationVariables": [{"name": "HOST", "value": "other"}]}
    folder.write({f"{PROJECT}/metadata/pipeline-run-configuration/local.json": json.dumps(local)})
    assert "run configuration" in refusal("hop", root, HOP_GUI, {"HOST": "db"}).message


def test_a_gui_that_would_get_no_context_is_refused(root, folder):
    folder.write({"hop/hop-gui-nolog.bat": ""})
    assert "hop-gui.bat" in refusal("hop", root, ("hop/hop-gui-nolog.bat",), {}).hint
    configure(folder, enabled=False)
    assert "turned off" in refusal("hop", root, HOP_GUI, {}).message
