"""A context as OS variables."""

import os
import sys

import pytest

from tests.runner.delivering import SECRET, delivered, printed, refusal
from tests.support.awkward import AWKWARD
from tests.support.workspaces import codes, problems, snapshot

SHOW = (
    sys.executable,
    "-c",
    "import json, os; print(json.dumps({k.decode(): v.decode() for k, v in os.environb.items()}))",
)


def test_awkward_values_arrive_exactly(tmp_path):
    data = {name: text for name, text in AWKWARD.items() if name != "nul"} | {"password": SECRET, "empty": ""}
    assert printed(delivered("env", tmp_path, SHOW, data))[0].items() >= data.items()


def test_null_unsets_what_is_inherited(tmp_path):
    launch = delivered("env", tmp_path, SHOW, {"db.host": None}, environ={"db_host": "old", "other": "kept"})
    assert ("db_host" in launch.environ, launch.environ["other"]) == (False, "kept")


@pytest.mark.parametrize("name", ["PATH", "LD_PRELOAD", "BASH_ENV", "CLASSPATH", "PWD", "CTX_ENV", "VAULT_ADDR"])
def test_steering_name_needs_the_schema_or_a_prefix(tmp_path, name):
    assert f"os_variables: [{name}]" in refusal("env", tmp_path, SHOW, {name.lower(): "x"}, upper=True).hint
    assert refusal("env", tmp_path, SHOW, {name: None}).code == "dangerous-name"
    assert delivered("env", tmp_path, SHOW, {name: "x"}, allowed=[name]).environ[name] == "x"
    assert delivered("env", tmp_path, SHOW, {name: "x"}, prefix="APP_").environ[f"APP_{name}"] == "x"


@pytest.mark.parametrize(
    ("data", "code"),
    [
        pytest.param({"password": "s3cr3t\0"}, "unwritable-value", id="nul"),
        pytest.param({"a.b": "1", "a-b": "2"}, "name-collision", id="two-names-become-one"),
        pytest.param({"a": "é" * 65535}, "too-large", id="one-huge-value"),
        pytest.param(
            {f"a{n}": "x" * 10**5 for n in range(os.sysconf("SC_ARG_MAX") // 10**5 + 1)},
            "too-large",
            id="many-large-values",
        ),
    ],
)
def test_what_no_process_could_get_is_refused(tmp_path, data, code):
    assert refusal("env", tmp_path, SHOW, data).code == code


def test_largest_value_still_starts(tmp_path):
    text = "x" * (128 * 1024 - 3)
    assert printed(delivered("env", tmp_path, SHOW, {"a": text}))[0]["a"] == text


def test_schema_lists_whole_names():
    files = {"environments/Dev/jobs/j.yaml": "", "schemas/jobs/j.yaml": "os_variables: [PATH]"}
    assert snapshot(files).job("j").os_variables == ("PATH",)
    assert codes(problems(files | {"schemas/jobs/j.yaml": "os_variables: [LD_*]"})) == ["bad-schema"]
