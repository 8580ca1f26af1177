"""A draft is saved whole or not at all."""

import errno
import itertools
import os

import pytest

from configsvc.model.problems import Refusal
from configsvc.workspace.draft import Draft
from configsvc.workspace.folder import Workspace


def large_change(folder):
    draft = Draft(Workspace(folder.root))
    draft.move("environments/Test", "environments/QA")
    draft.write("environments/QA/hr_db.yaml", b"changed")
    draft.write("environments/New/jobs/x.yaml", b"new")
    draft.delete("environments/Staging")
    draft.write("schemas/common.yaml", b"changed")
    return draft


def state(folder):
    return folder.tree(), {path: path.lstat().st_mode for path in folder.root.rglob("*")}


@pytest.mark.parametrize(
    ("call", "failure", "lasts"),
    [
        pytest.param("fsync", OSError(errno.ENOSPC, "No space left on device"), True, id="disk-fills-up"),
        pytest.param("replace", OSError(errno.EACCES, "Permission denied"), False, id="file-is-held-open"),
        pytest.param("mkdir", OSError(errno.EACCES, "Permission denied"), True, id="folder-is-read-only"),
        pytest.param("replace", KeyboardInterrupt(), False, id="control-c"),
    ],
)
def test_a_failure_at_any_step_undoes_the_others(example, monkeypatch, call, failure, lasts):
    (example.root / "environments/Staging/hr_db.yaml").chmod(0o400)
    before, real = state(example), getattr(os, call)
    for step in itertools.count():
        calls = itertools.count()

        def failing(*args, calls=calls, step=step):
            if (number := next(calls)) == step or (lasts and number > step):
                raise failure
            return real(*args)

        monkeypatch.setattr(os, call, failing)
        try:
            large_change(example).save()
            break
        except (Refusal, KeyboardInterrupt):
            assert state(example) == before
    assert step > 1
    assert example.text("environments/QA/hr_db.yaml") == "changed"
    assert not [path for path in example.tree() if ".ctx-" in path or "Staging/" in path]


def test_a_file_that_cannot_be_put_back_is_not_lost(example, monkeypatch):
    before, real, calls = example.tree(), os.replace, itertools.count()

    def failing(*args):
        if next(calls) > 2:
            raise OSError(errno.EIO, "Input/output error")
        real(*args)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(OSError, match="Input/output"):
        large_change(example).save()
    assert set(before.values()) <= set(example.tree().values())


def test_a_file_keeps_its_permissions_and_its_link(example, tmp_path):
    link, target = example.root / "environments/Test/hr_db.yaml", tmp_path / "elsewhere.yaml"
    link.rename(target)
    link.symlink_to(target)
    target.chmod(0o640)
    example.ok("set", "port=1", "--env", "Test")
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)
    assert target.read_text().endswith("port: 1\n")


@pytest.mark.parametrize(
    ("link", "target", "command"),
    [
        pytest.param("B/g.yaml", "../A/g.yaml", "set x=2 --env B", id="set-through-a-link"),
        pytest.param("B/g.yaml", "../A/g.yaml", "set x=2 --env A", id="set-in-a-linked-file"),
        pytest.param("B/g.yaml", "../A/g.yaml", "env rename A C", id="rename-from-under-a-link"),
        pytest.param("B", "A", "env remove B", id="remove-a-linked-folder"),
        pytest.param("B", "A", "set x=2 --env B --customer acme", id="new-file-in-a-linked-folder"),
    ],
)
def test_a_link_does_not_carry_an_edit_to_another_environment(folder, link, target, command):
    folder.write({"schemas/g.yaml": "variables: {x: {}}", "environments/A/g.yaml": "x: 1"})
    (folder.root / "environments" / link).parent.mkdir(exist_ok=True)
    (folder.root / "environments" / link).symlink_to(target)
    before = folder.tree()
    result = folder.run(*command.split())
    assert (result.status, folder.tree()) == (1, before)
    assert "link" in result.err


def test_what_is_only_drafted_can_be_moved_but_not_onto_something(example):
    draft = Draft(Workspace(example.root))
    draft.write("environments/A/g.yaml", b"x")
    draft.move("environments/A", "environments/B")
    with pytest.raises(Refusal):
        draft.move("environments/Test.yaml", "environments/Staging.yaml")
    draft.save()
    assert (draft.changed, example.text("environments/B/g.yaml")) == (["environments/B/g.yaml"], "x")


def test_deleting_a_last_document_drops_its_folders_but_not_the_environment(folder):
    draft = Draft(Workspace(folder.write({"environments/A/customers/acme/j.yaml": ""}).root))
    draft.delete("environments/A/customers/acme/j.yaml")
    draft.save()
    assert set(folder.tree()) == {"schemas", "environments", "environments/A"}
