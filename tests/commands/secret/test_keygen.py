"""`ctx secret keygen`."""

import os
import stat
import subprocess

import pytest

from configsvc.workspace.draft import Draft
from tests.support.processes import program
from tests.support.sealing import SECRET


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder.root, check=True, capture_output=True, text=True).stdout


def test_the_file_is_private_and_age_reads_it(folder):
    previous = os.umask(0)
    try:
        result = folder.ok("secret", "keygen", "-o", "new.key")
    finally:
        os.umask(previous)
    path = folder.root / "new.key"

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert result.out == subprocess.check_output([program("age-keygen"), "-y", path], text=True)
    assert f"\n# public key: {result.out}AGE-SECRET-KEY-1" in path.read_text()
    assert "AGE-SECRET-KEY" not in result.both
    assert list(folder.tree()) == ["new.key"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(("-o", "../Dev.key"), "already exists", id="existing-key"),
        pytest.param(("-o", "../link"), "already exists", id="dangling-link"),
        pytest.param(("-o", "schemas"), "already exists", id="folder"),
        pytest.param(("-o", "-"), "never printed", id="standard-output"),
        pytest.param(("-o", "nowhere/new.key", "--env", "Dev"), "cannot be written", id="no-folder"),
        pytest.param(("-o", "environments/Dev/key.yaml"), "a document", id="what-a-push-would-publish"),
        pytest.param(("-o", "new.key", "--env", "Dve"), 'Did you mean "Dev"', id="unknown-environment"),
        pytest.param(("-o", "new.key", "--env", "Broken"), "Broken.yaml", id="broken-environment"),
        pytest.param(("-o", ".gitignore"), "git would add", id="the-ignore-file-itself"),
    ],
)
def test_a_refusal_leaves_nothing_behind(keyed, arguments, message):
    keyed.write({"environments/Broken.yaml": "seal_to: ["})
    (keyed.root.parent / "link").symlink_to("elsewhere")

    assert message in keyed.refusal("keygen", *arguments)


def test_the_key_is_removed_if_the_environment_cannot_be_written(keyed, monkeypatch):
    keyed.write({".gitignore": "*.log"})
    before = keyed.tree()
    monkeypatch.setattr(Draft, "save", lambda _: os.close(-1))
    with pytest.raises(OSError, match="Bad file descriptor"):
        keyed.run("secret", "keygen", "-o", "new.key", "--env", "Dev")

    assert keyed.tree() == before


@pytest.mark.parametrize("name", ["new.key", "#1 [a]*.key ", "environments/new.key"])
@pytest.mark.parametrize("is_in_git", [True, False], ids=["in-git", "in-git-later"])
def test_git_does_not_pick_up_a_key_in_the_workspace(keyed, name, is_in_git):
    keyed.write({".gitignore": "*.log", "run.log": ""})
    if is_in_git:
        git(keyed, "init", "-q")
    assert "to keep it out of git" in keyed.ok("secret", "keygen", "-o", name, "--env", "Dev").err
    git(keyed, "init", "-q")
    git(keyed, "add", ".")

    assert not any(word in git(keyed, "ls-files") for word in (".key", ".log"))


def test_a_name_that_git_tracks_is_refused(keyed):
    git(keyed.write({"old.key": ""}), "init", "-q")
    git(keyed, "add", ".")
    (keyed.root / "old.key").unlink()

    assert "git would add" in keyed.refusal("keygen", "-o", "old.key")


def test_a_further_key_keeps_the_comments_and_names_the_next_steps(keyed):
    keyed.seal("s", SECRET)
    before = f"seal_to:\n  - {keyed.public['Dev']}  # Ann\n"
    result = keyed.write({"environments/Dev.yaml": before}).ok("secret", "keygen", "-o", "../ben.key", "--env", "dev")

    assert keyed.text("environments/Dev.yaml") == f"{before}  - {result.out}"
    assert result.err.splitlines()[1:] == [
        "Changed environments/Dev.yaml",
        "With a key that opens the 1 sealed value, run: ctx secret reseal --env Dev",
        f"To let a server use the key, run: ctx allow --env Dev sealed:{result.out.strip()}",
    ]


def test_the_default_environment_gets_no_key(keyed):
    before = keyed.tree()
    keyed.ok("secret", "keygen", "-o", "../new.key", env={"CTX_ENV": "Prod"})

    assert keyed.tree() == before
