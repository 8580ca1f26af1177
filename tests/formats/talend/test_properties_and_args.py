"""The formats that a built job reads: its own file, and its arguments."""

import json
import sys

import pytest

from configsvc.formats.registry import write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD, values_of
from tests.support.java import java_properties

ARGS = ("export", "--env", "Dev", "--format", "talend-args")


def workspace(folder, variables):
    return folder.write({"schemas/g.yaml": f"variables: {variables}", "environments/Dev.yaml": ""})


def test_java_reads_every_awkward_value(tmp_path):
    content = write("talend-properties", values_of(AWKWARD | {"nothing": None}))
    (tmp_path / "Dev.properties").write_bytes(content)

    assert content.isascii()
    assert java_properties(tmp_path / "Dev.properties") == AWKWARD


def test_arguments_double_each_backslash_and_escape_nothing_else():
    arguments = json.loads(write("talend-args", values_of({"a": "C:\\new\n'é\" b", "b": ""})))

    assert arguments == ["--context_param", "a=C:\\\\new\n'é\" b", "--context_param", "b="]


@pytest.mark.parametrize("format", ["talend-properties", "talend-args"])
@pytest.mark.parametrize(
    "data", [{"class": "x"}, {"a.b": "x"}, {"a": "<TALEND_NULL>"}, {"a": "ENC:[AAAA]"}, {"a": 2**63}], ids=str
)
def test_what_a_job_would_misread_is_refused(format, data):
    with pytest.raises(Refusal, match=r"cannot (carry|name)"):
        write(format, values_of(data))


@pytest.mark.parametrize(("platform", "text"), [("linux", "a\0"), ("linux", "a" * 2**17), ("win32", "50%")], ids=len)
def test_what_no_launcher_can_pass_is_refused(monkeypatch, platform, text):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(Refusal, match="cannot carry"):
        write("talend-args", values_of({"a": text}), WriteOptions())


def test_a_secret_is_an_argument_only_when_allowed(folder):
    workspace(folder, "{pwd: {secret: true, per_environment: false, default: {env: PW}}}")
    environ = {"PW": "hunter2"}

    for way in (["-o", "args.json"], ["--reveal"]):
        refused = folder.run(*ARGS, *way, env=environ)
        assert (refused.status, "--allow secrets" in refused.err, "hunter2" in refused.both) == (1, True, False)
    assert "args.json" not in folder.tree()
    assert "hunter2" not in folder.ok(*ARGS, "--mask", env=environ).out
    assert folder.ok(*ARGS, "--reveal", "--allow", "secrets", env=environ).json == ["--context_param", "pwd=hunter2"]


def test_a_null_number_is_empty_and_null_text_must_be_allowed(folder):
    workspace(folder, "{n: {type: int, required: false}, s: {required: false}}")

    assert "--allow null" in folder.run(*ARGS).err
    assert folder.ok(*ARGS, "--allow", "null").json[1::2] == ["n=", "s=<TALEND_NULL>"]


def test_a_jobs_file_is_not_replaced_by_a_part_of_it(folder):
    workspace(folder, "{a: {default: new}, b: {required: false}}").write({"Dev.properties": "a=1\nb=2\nc=3\n"})
    export = ("export", "--env", "Dev", "--format", "talend-properties", "-o", "Dev.properties")

    assert "sets c, which" in folder.run(*export).err
    assert folder.text("Dev.properties") == "a=1\nb=2\nc=3\n"
    folder.write({"Dev.properties": "a=1\\\n  c=3\nb=2\n"}).ok(*export)
    assert folder.text("Dev.properties").startswith("a=new\n# ctx export:")
