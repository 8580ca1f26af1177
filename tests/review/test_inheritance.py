"""What a refactoring says about child jobs, compared with what real parent and child runs get."""

import os
import subprocess

import pytest

from tests.support.trees import lines, run
from tests.support.workspaces import CTX, clean_environ

X = "variables: {x: {default: one}}\n"
PARENT, CHILD = "schemas/jobs/parent.yaml", "schemas/jobs/child.yaml"
OWN = {"environments/Dev.yaml": "", PARENT: X, CHILD: X}
TWINS = OWN | {"schemas/a.yaml": X, "schemas/b.yaml": X, PARENT: "uses: [a]", CHILD: "uses: [b]"}
SHARED = OWN | {"schemas/a.yaml": X, PARENT: "uses: [a]", CHILD: "uses: [a]"}
OVERRIDES = {"environments/Dev/jobs/parent.yaml": "x: two", "environments/Dev/jobs/child.yaml": "x: one"}
MOVE_BOTH = "move x --job parent --job child --to g"


def of_child(folder, flags=""):
    return lines(run(folder, "ctx get x --job child", "--draft", *flags.split()))


def as_parameter(files):
    return {path: text.replace("{default", "{parameter: true, default") for path, text in files.items()}


@pytest.mark.parametrize(
    ("files", "command", "flags", "words"),
    [
        pytest.param(OWN, MOVE_BOTH, "--set=x=two", "begin to inherit g.x", id="move"),
        pytest.param(TWINS, "merge b --into a", "--set=x=two", "begin to inherit a.x", id="merge"),
        pytest.param(TWINS, "tidy --apply", "--set=x=two", "begin to inherit a.x", id="tidy"),
        pytest.param(OWN, "move x --job child --to g", "--set=x=two --inherit=all", "stop inheriting g.x", id="split"),
        pytest.param(SHARED | OVERRIDES, "tidy --apply", "--inherit=all", "another value for a.x", id="override"),
    ],
)
def test_a_change_for_a_child_is_stated_by_the_command_and_the_diff(folder, files, command, flags, words):
    before = of_child(folder.write(files), flags)
    folder.ok("push", "-m", "Start", env={"CTX_AUTHOR": "etl"})

    shown = folder.ok(*command.split()).both

    assert {*before, *of_child(folder, flags)} == {"one", "two"}
    assert all(text in shown for text in ("jobs child and parent", words, "unless another job runs it"))
    assert f"unless another job runs it and passes {words[-3:]}." in folder.ok("diff").out


@pytest.mark.parametrize(
    ("files", "command"),
    [
        pytest.param(SHARED, "move a.x --to g", id="same-jobs"),
        pytest.param(as_parameter(OWN), MOVE_BOTH, id="parameter"),
    ],
)
def test_a_child_inherits_the_same_if_nothing_is_stated(folder, files, command):
    before = of_child(folder.write(files), "--set=x=two")

    assert "another" not in folder.ok(*command.split()).both
    assert of_child(folder, "--set=x=two") == before == ["two"]


def test_a_move_may_not_change_whose_value_of_a_parameter_wins(folder):
    result = folder.write(as_parameter(OWN | {PARENT: X.replace("one", "two")})).run(*MOVE_BOTH.split())

    assert (result.status, "its parent's value" in result.err, of_child(folder)) == (1, True, ["two"])


@pytest.mark.parametrize("files", [OWN, SHARED])
def test_tidy_keeps_the_override_that_protects_a_childs_parameter(folder, files):
    folder.write(as_parameter(files) | OVERRIDES).ok("tidy", "--apply")

    assert of_child(folder) == ["one"]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="It needs a pseudo-terminal.")
@pytest.mark.parametrize(
    ("command", "answer", "status"),
    [
        ("merge b --into a", "", 1),
        ("merge b --into a", "y", 0),
        ("tidy --apply", "n", 1),
        ("tidy --apply --yes", "n", 0),
    ],
)
def test_on_a_terminal_the_user_must_agree(folder, command, answer, status):
    folder.write(TWINS)
    user, terminal = os.openpty()
    with open(user, "wb", buffering=0) as keyboard, open(terminal, "wb") as screen:
        keyboard.write(f"{answer}\n".encode())
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        done = subprocess.run([CTX, *command.split()], cwd=folder.root, env=clean_environ(), check=False, **streams)

    assert (done.returncode, (folder.root / "schemas/b.yaml").exists()) == (status, bool(status))
