"""A context for kitchen and pan, against a stand-in for their launcher."""

import json
import os
import subprocess
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from configsvc.runner.delivery import identify
from tests.runner.delivering import SECRET, delivered, entry, flow, in_fields, install_engine, refusal
from tests.support.awkward import AWKWARD
from tests.support.engines import as_fields
from tests.support.workspaces import CTX

COMMAND = ("pdi/kitchen.sh", "-level=Basic", "-file=etl/load orders.kjb")


def install(folder, engine):
    """The class that loads kettle.properties names the methods that it calls."""
    install_engine(folder, "pdi/kitchen.sh", engine)
    (folder.root / "pdi/lib").mkdir(exist_ok=True)
    with zipfile.ZipFile(folder.root / "pdi/lib/kettle-core-1.jar", "w", zipfile.ZIP_DEFLATED) as jar:
        calls = "setVariable environmentSubstitute" if engine == "old_kettle" else "setVariable"
        jar.writestr("org/pentaho/di/core/util/EnvUtil.class", calls)


@pytest.fixture
def root(folder, monkeypatch):
    install(folder, "kettle")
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
@pytest.mark.parametrize("engine", ["kettle", "old_kettle"])
def test_awkward_values_reach_a_field_exactly(root, folder, declared, engine):
    install(folder, engine)
    data = {name: text for name, text in AWKWARD.items() if name != "nul" and (text or not declared)}
    data |= {"hex": "Pa$[w0rd]!", "unix": "x${user.name}y", "windows": "%%hex%%", "open": "$[${"}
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


def test_raw_reference_to_an_escaped_value_survives_loading(root, folder):
    install(folder, "old_kettle")
    folder.write({"ctx.yaml": "", "environments/Test.yaml": "", "t.ktr": flow("transformation", {})})
    folder.write(
        {"schemas/jobs/t.yaml": "variables: {A: {default: 'x$[y]'}, B: {raw: true, default: {literal: '<${A}>'}}}"}
    )
    run = [CTX, "run", "--env", "Test", "--as", "kettle", "--", "pdi/kitchen.sh", "-file=t.ktr"]
    done = subprocess.run(run, env={"PATH": os.environ["PATH"], "HOME": root}, capture_output=True, check=True)
    got = as_fields(json.loads(done.stdout))
    assert (got["B"], Path(got["CTX_RESULTS_FILE"]).name) == ("<x$[y]>", "results")


def test_escape_for_an_unknown_release_is_refused(root):
    (root / "pdi/lib/kettle-core-1.jar").write_text("cut off")
    assert "kettle-core" in refusal("kettle", root, COMMAND, {"A": "Pa$[w0rd]!"}).hint
    assert in_fields(delivered("kettle", root, COMMAND, {"A": "50%% of $[a"}))["A"] == "50%% of $[a"


def test_parameters_survive_a_batch_file(root, folder):
    install_engine(folder, "pdi/Kitchen.bat", "kettle_bat")
    folder.write({"a,b=c.kjb": flow("job", {"DB": "dev", "PASSWORD": "", "LIMIT": "10"})})
    data = {"DB": "prod", "PASSWORD": "s3cr3t;x"}
    launch = delivered("kettle", root, ("pdi/Kitchen.bat", "/file:a,b=c.kjb", "-param:LIMIT=5"), data)
    assert in_fields(launch).items() >= (data | {"LIMIT": "5"}).items()


def test_files_are_copied_where_links_are_not_allowed(root, monkeypatch):
    monkeypatch.setattr(Path, "symlink_to", Mock(side_effect=PermissionError))
    launch = delivered("kettle", root, COMMAND, {})
    assert Path(launch.environ["KETTLE_HOME"], ".kettle/shared.xml").read_text() == "<sharedobjects/>"


def test_launchers_java_properties_do_not_beat_the_context(root, folder):
    options = "-DKETTLE_JNDI_ROOT=$KETTLE_JNDI_ROOT -DKETTLE_PASSWORD=$KETTLE_PASSWORD -DREGION=us"
    install_engine(folder, "pdi/spoon.sh", f"kettle {options}")
    folder.write({"pdi/kitchen.sh": '#!/bin/sh\n# -DA=unused\n"$(dirname "$0")/spoon.sh" "$@"\n'})
    data = {"KETTLE_JNDI_ROOT": "/etc/jndi", "A": "1"}
    assert in_fields(delivered("kettle", root, COMMAND, data)).items() >= data.items()
    for name in ("REGION", "KETTLE_PASSWORD"):
        assert f"{name} in spoon.sh" in refusal("kettle", root, COMMAND, {name: "s3cr3t"}).message


CHILD = "${Internal.Entry.Current.Directory}/child"
DISABLED = "<hops><hop><to>next</to><enabled>N</enabled></hop></hops>"


@pytest.mark.parametrize(
    ("declared", "call", "is_hidden"),
    [
        pytest.param({}, entry("JOB", f"{CHILD}.kjb"), True, id="job-gets-no-plain-variable"),
        pytest.param({"DB": ""}, entry("JOB", f"{CHILD}.kjb"), False, id="job-gets-a-parameter"),
        pytest.param({"DB": ""}, entry("JOB", f"{CHILD}.kjb", "N"), True, id="job-not-passed-all"),
        pytest.param({}, entry("JOB", f"{CHILD}.kjb", "N", [("DB", "${DB}")]), False, id="job-given-it"),
        pytest.param({}, entry("TRANS", f"{CHILD}.ktr"), False, id="transformation-gets-a-variable"),
        pytest.param({}, entry("TRANS", f"{CHILD}.ktr", "N"), True, id="transformation-not-passed-all"),
        pytest.param({}, entry("JOB", "${ETL}/middle.kjb"), True, id="grandchild"),
        pytest.param({}, entry("JOB", f"{CHILD}.kjb") + DISABLED, False, id="never-run"),
        pytest.param({}, entry("JOB", "${ETL}/load orders.kjb"), False, id="calls-itself"),
        pytest.param({}, entry("JOB", "${LATER}/child.kjb"), False, id="known-only-to-the-run"),
    ],
)
def test_childs_default_may_not_hide_the_context(root, folder, declared, call, is_hidden):
    folder.write(
        {
            "etl/load orders.kjb": flow("job", declared, call),
            "etl/middle.kjb": flow("job", {}, entry("JOB", f"{CHILD}.kjb")),
            "etl/child.kjb": flow("job", {"DB": "dev"}),
            "etl/child.ktr": flow("transformation", {"DB": "dev"}),
        }
    )
    data = {"DB": "prod", "ETL": str(root / "etl")}
    if is_hidden:
        assert "declares the parameter DB" in refusal("kettle", root, COMMAND, data).message
        data["DB"] = "dev"
    assert in_fields(delivered("kettle", root, COMMAND, data))["DB"] == data["DB"]


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(entry("TRANS", "other.ktr", values=[("COPY", "-${A}-")]), id="parameter"),
        pytest.param(
            "<entries><entry><replacevars>Y</replacevars>"
            "<fields><field><variable_value>%%A%%</variable_value></field></fields></entry></entries>",
            id="set-variables",
        ),
    ],
)
def test_copy_that_would_use_up_an_escape_is_refused(root, folder, step):
    folder.write({"etl/load orders.kjb": flow("job", {}, step)})
    assert "copies it" in refusal("kettle", root, COMMAND, {"A": "Pa$[w0rd]!"}).message
    assert in_fields(delivered("kettle", root, COMMAND, {"A": "plain", "B": "$[b]"}))["B"] == "$[b]"


@pytest.mark.parametrize("declared", [True, False], ids=["parameter", "variable"])
def test_the_results_file_is_a_variable_without_the_prefix(root, folder, declared):
    folder.write({"etl/load orders.kjb": flow("job", {"CTX_RESULTS_FILE": "out.txt"} if declared else {})})
    environ = {"CTX_RESULTS_FILE": "/run/zo\u00eb/results"}
    got = in_fields(delivered("kettle", root, COMMAND, {"A": "1"}, environ=environ, prefix="X_"))
    assert got.items() >= (environ | {"X_A": "1"}).items()
