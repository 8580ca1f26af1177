"""A context for kitchen and pan, against a stand-in for their launcher."""

from pathlib import Path

import pytest

from configsvc.runner.deliveries import identify
from tests.runner.delivering import SECRET, delivered, flow, in_fields, install_engine, refusal
from tests.support.awkward import AWKWARD

COMMAND = ("pdi/kitchen.sh", "-level=Basic", "-file=etl/load orders.kjb")


@pytest.fixture
def root(folder, monkeypatch):
    install_engine(folder, "pdi/kitchen.sh", "kettle")
    folder.write(
        {
            "etl/load orders.kjb": flow("job", {"HOST": "default", "PASSWORD": "", "LIMIT": "10"}),
            "home/.kettle/kettle.properties": b"OWN=caf\xe9\r\nPLAIN=old\r\nGONE=old\r\nLAST=x\\",
            "home/.kettle/shared.xml": "<sharedobjects/>",
        }
    )
    monkeypatch.chdir(folder.root)
    return folder.root


def test_each_value_goes_by_the_channel_that_works(root, folder):
    before = folder.tree()
    launch = delivered("kettle", root, COMMAND, {"HOST": "db", "PASSWORD": SECRET, "PLAIN": "new", "GONE": None})
    got = in_fields(launch)
    assert got.items() >= {"HOST": "db", "PASSWORD": SECRET, "PLAIN": "new", "LIMIT": "10", "OWN": "café"}.items()
    assert "GONE" not in got
    assert [word for word in launch.command if "-param" in word] == [
        "-param:HOST=db",
        "-param:PASSWORD=${CTX_VALUE_PASSWORD}",
    ]
    assert Path(launch.environ["KETTLE_HOME"], ".kettle/shared.xml").read_text() == "<sharedobjects/>"
    assert folder.tree().items() >= before.items()


@pytest.mark.parametrize("declared", [True, False], ids=["parameters", "variables"])
def test_awkward_values_reach_a_field_exactly(root, folder, declared):
    data = {name: text for name, text in AWKWARD.items() if name != "nul" and (text or not declared)}
    folder.write({"t.ktr": flow("transformation", dict.fromkeys(data if declared else (), "default"))})
    assert in_fields(delivered("kettle", root, ("sh", "pdi/kitchen.sh", "/file:t.ktr"), data)).items() >= data.items()


def test_job_is_named_after_its_file():
    assert identify("kettle", COMMAND, {})[:2] == ("load_orders", "etl_load_orders")


@pytest.mark.parametrize(
    ("data", "arguments", "options", "code"),
    [
        pytest.param({"HOST": ""}, (), {}, "default-wins", id="empty-against-a-default"),
        pytest.param({"HOST": None}, (), {}, "default-wins", id="null-against-a-default"),
        pytest.param({"HOST": "db"}, ("-param:HOST=s3cr3t",), {}, "overriding-argument", id="param-beats-context"),
        pytest.param({}, ("-param:HOTS=x",), {}, "bad-argument", id="undeclared-param"),
        pytest.param({}, ("-param:HOST",), {}, "bad-argument", id="param-without-value"),
        pytest.param({"A": "1"}, (), {"environ": {"OPT": "-DA=2"}}, "overriding-argument", id="java-property"),
        pytest.param({"password": "Encrypted s3cr3t"}, (), {}, "unwritable-value", id="looks-encrypted"),
        pytest.param({}, (), {"private": "my files"}, "bad-private-folder", id="space-in-home"),
    ],
)
def test_what_kettle_would_get_wrong_is_refused(root, data, arguments, options, code):
    assert refusal("kettle", root, (*COMMAND, *arguments), data, **options).code == code


@pytest.mark.parametrize(
    ("files", "code"),
    [
        pytest.param({"pdi/kettle.properties": ""}, "overriding-file", id="install-folder-has-its-own"),
        pytest.param({"home/.kettle/kettle.properties": "A=C:\\users"}, "bad-line", id="broken-own-file"),
        pytest.param({"etl/load orders.kjb": "<job>"}, "bad-xml", id="cut-off-job"),
    ],
)
def test_files_in_the_way_are_named(root, folder, files, code):
    folder.write(files)
    problem = refusal("kettle", root, COMMAND, {})
    assert (problem.code, problem.file) == (code, str(root / next(iter(files))))


def test_job_in_a_repository_is_refused(root):
    assert "-file" in refusal("kettle", root, ("pdi/kitchen.sh", "-rep=main", "-job=load"), {}).message
