"""The github-env format and its mask commands, as a stand-in for GitHub's runner reads them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configsvc.formats import github_env
from configsvc.formats.registry import read, write
from configsvc.model.problems import BadValue, Refusal
from tests.support.awkward import AWKWARD, texts, values_of
from tests.support.github_runner import masks_and_log, variables_in
from tests.support.workspaces import codes

CARRIED = {name: text for name, text in AWKWARD.items() if name != "nul"}
DELIMITERS = st.lists(st.sampled_from(["CTX_EOF", "1", "2", "\n", "\r\n", "B=", "B<<", "%0A", "::"])).map("".join)


def refusal(data):
    with pytest.raises(Refusal) as caught:
        write("github-env", values_of(data))
    return codes(caught.value.problems)


@pytest.mark.parametrize("windows", [False, True], ids=["linux", "windows"])
def test_the_runner_gets_awkward_values(windows):
    assert variables_in(write("github-env", values_of(CARRIED)), windows) == CARRIED


@given((DELIMITERS | texts).filter(lambda text: "\0" not in text and not text.endswith("\r")), st.booleans())
def test_no_value_adds_a_variable_or_a_command(text, windows):
    masks, log = masks_and_log(github_env.mask_commands([text]))

    assert variables_in(write("github-env", values_of({"a": text, "z": "1"})), windows) == {"a": text, "z": "1"}
    assert (text in masks, log) == (bool(text.strip()), [])


def test_lines_and_parts_of_a_secret_are_masked():
    secrets = ["one\r\n  two\n\n", {"key": ["inner", "no"]}, "postgres://etl:hunter2@db/hr", 4711, None, " "]

    assert masks_and_log(github_env.mask_commands(secrets))[0] == [
        *("one\r\n  two\n\n", "one", "two"),
        *('{"key":["inner","no"]}', '["inner","no"]', "inner"),
        *("postgres://etl:hunter2@db/hr", "hunter2"),
        "4711",
    ]


@pytest.mark.parametrize(
    "name",
    ["node_options", "GITHUB_SHA", "RUNNER_TEMP", "ACTIONS_STEP_DEBUG", "BASH_ENV", "PATH", "RUBYOPT", "CTX_URL"],
)
def test_a_name_that_github_blocks_or_that_runs_code_is_refused(name):
    assert refusal({name: "x", "GITHUB_TOKEN": "x", "path": "x"}) == ["unwritable-name"]


def test_values_that_a_runner_would_change_are_refused():
    assert refusal({"a": "x\r", "b": "\0", "c": "x" * 2**17}) == ["unwritable-value"] * 3


def test_windows_ignores_case_and_masks_only_ascii(monkeypatch):
    monkeypatch.setattr(github_env, "_WINDOWS", True)

    assert sorted(refusal({"path": "x", "a": "x", "A": "x"})) == ["name-collision", "name-collision", "unwritable-name"]
    with pytest.raises(BadValue, match="non-ASCII"):
        github_env.mask_commands(["Łódź"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(encoding):
    content = "a=x<<y\r\n \r\nb<<END\r\né=1\r\n\r\nEND\r\n".encode(encoding)

    assert {name: item.reveal() for name, item, _ in read(content, "f", "github-env")[0]} == {"a": "x<<y", "b": "é=1\n"}


@pytest.mark.parametrize("rest", ["hunter2", "b<<END\nhunter2\n"], ids=["no-name", "no-end"])
def test_a_bad_line_is_refused(rest):
    with pytest.raises(Refusal) as caught:
        read(f"a=1\n{rest}".encode(), "f", "github-env")

    assert [(problem.code, problem.line) for problem in caught.value.problems] == [("bad-line", 2)]
