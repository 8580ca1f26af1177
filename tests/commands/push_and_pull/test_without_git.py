"""Editors who share a store, without git."""

import codecs
import shutil

import pytest

from configsvc.model import limits
from configsvc.store.local.project import Project
from configsvc.workspace import transaction
from tests.support.team import SCHEMA, START, VALUES


def test_two_editors_keep_both_edits(any_team):
    ann, bob = any_team.founder(), any_team.joiner()
    ann.set(a=2).push("more of a")

    refusal = bob.set(b=3).refused()
    bob.ok("pull")

    assert f'{VALUES}: g.a\n  A push would undo revision 2 by ann ("more of a").' in refusal
    assert "g.b" not in refusal
    assert bob.push() == 3
    assert any_team.published()[VALUES] == "a: 2\nb: 3\n"


def test_a_refusal_names_the_revision_of_each_change(team):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push("first")
    ann.set(b=2).push("second")
    ann.write({"environments/Test.yaml": "extends: Dev\n"}).push("third")

    refusal = bob.refused()

    assert 'g.a\n  A push would undo revision 2 by ann ("first")' in refusal
    assert 'g.b\n  A push would undo revision 3 by ann ("second")' in refusal
    assert 'Test.yaml\n  A push would undo revision 4 by ann ("third"), which added this file' in refusal


def test_a_comment_is_an_edit_too(team):
    ann, bob = team.founder(), team.joiner()
    ann.write({VALUES: "a: 1  # Agreed with finance.\nb: 1\n"}).push()

    assert "comments" in bob.set(a=5).refused()
    bob.ok("pull")
    assert bob.text(VALUES) == "a: 5  # Agreed with finance.\nb: 1\n"


def test_stale_files_that_hold_the_stores_change_may_be_pushed(team):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push()

    assert bob.set(a=2, b=3).push() == 3


def test_overwrite_undoes_on_purpose(team):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push("from ann")

    pushed = bob.set(b=3).ok("push", "-m", "mine", "--overwrite")

    assert f'warning: {VALUES}: g.a\n  This undoes revision 2 by ann ("from ann").' in pushed.err
    assert team.published()[VALUES] == "a: 1\nb: 3\n"
    ann.set(c=4).write({"environments/Mine.yaml": ""}).ok("pull", "--overwrite")
    assert ann.files() == bob.files()


def test_files_without_a_base_are_pushed_only_if_they_are_the_head(team):
    team.founder()

    assert "Neither ctx.lock nor git" in team.desk("bob").write(START).set(c=1).refused()
    assert team.desk("cat").write(START).push() == 1
    assert team.desk("cat").set(c=1).push() == 2


@pytest.mark.parametrize(("keep", "merged"), [("mine", "a: 3\nb: 2\nc: 7\n"), ("theirs", "a: 2\nb: 2\nc: 7\n")])
def test_a_conflict_writes_nothing_until_it_is_settled(team, keep, merged):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2, b=2).push()

    refusal = bob.set(a=3, c=7).refused("pull")
    pulled = bob.ok("pull", "--keep", keep, "--format", "json").json

    assert f"{VALUES}:1: g.a in Dev\n  It is 3 here, and 2 in the store." in refusal
    assert [conflict["variable"] for conflict in pulled["conflicts"]] == ["g.a"]
    assert bob.text(VALUES) == merged
    assert bob.push() == 3


@pytest.mark.parametrize(
    "mistake",
    ["hunter2", "{literal: hunter2}", "{env: P, default: hunter2}", "{template: hunter2}", "{vault: hunter2}"],
)
def test_a_conflict_never_shows_a_secret(team, mistake):
    ann, bob = team.founder(), team.joiner()
    ann.set(password="{env: DB_PASSWORD}").push()
    bob.write({VALUES: f"a: 1\nb: 1\npassword: {mistake}\n", SCHEMA: "broken: ["})

    results = [bob.run(*command) for command in (["pull"], ["status"], ["push", "-m", "x"], ["pull", "--keep", "mine"])]

    assert "******** here, and {env: DB_PASSWORD} in the store" in results[0].err
    assert "hunter2" not in repr(results)


def test_a_pull_warns_of_edits_that_are_invalid_together(team):
    ann, bob = team.founder(), team.joiner()
    ann.write({SCHEMA: ann.text(SCHEMA) + "rules:\n  - {check: a < 5, message: Too many}\n"}).push()

    warning = bob.set(a=9).ok("pull").err

    assert "The merged files are invalid" in warning
    assert "Too many" in warning
    assert "Too many" in bob.refused()


def test_a_file_that_cannot_be_parsed_is_never_merged_away(team):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push()
    bob.write({VALUES: "a: 1\nb: [3\n"})

    assert "not valid YAML" in bob.refused("pull", "--keep", "theirs")
    assert "not valid YAML" in bob.refused()
    assert bob.status()["pull_due"]


def test_an_invalid_push_publishes_nothing(any_team):
    ann = any_team.founder()
    before = any_team.published()

    assert "g.b" in ann.write({VALUES: "a: 2\nb: many\n"}).refused()
    assert (any_team.published(), ann.status()["head"]) == (before, 1)


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_windows_checkout_pushes_nothing_new_and_keeps_its_spelling(team, mark, encoding):
    def saved(text):
        return mark + text.replace("\n", "\r\n").encode(encoding)

    ann, bob = team.founder(), team.joiner()
    bob.write({path: saved(bob.text(path)) for path in START})
    assert bob.push() == 1
    ann.set(a=2).write({"environments/Test.yaml": "extends: Dev\n"}).push()

    bob.write({VALUES: saved("a: 1\nb: 3  # Łódź\n")}).ok("pull")

    assert bob.files()[VALUES] == saved("a: 2\nb: 3  # Łódź\n")
    assert bob.text("environments/Test.yaml") == "extends: Dev\r\n"
    assert team.published(bob.push())[VALUES] == "a: 2\nb: 3  # Łódź\n"


def test_an_oversized_document_is_not_published_cut_short(team):
    ann = team.founder()

    assert "limit" in ann.write({VALUES: b"a: 1\r\nb: 1\r\n" + b"#\r\n" * (limits.MIB // 3) + b"c: 5\r\n"}).refused()


def test_empty_folders_are_published_and_removed(team):
    ann = team.founder(files={SCHEMA: "variables:\n  a: {default: x}\n", "environments/Dev/g.yaml": "a: y\n"})
    bob = team.joiner()
    for folder in ("environments/Empty", "environments/Dev/customers/acme"):
        (ann.root / folder).mkdir(parents=True)

    assert team.published(ann.push()).keys() >= {"environments/Empty.yaml", "environments/Dev/customers/acme.yaml"}
    assert ann.status()["files"] == []
    bob.ok("pull")
    for path in ("environments/Empty.yaml", "environments/Dev/customers/acme.yaml"):
        (bob.root / path).unlink()
    bob.push()
    ann.ok("pull")
    assert [path for path in ann.files() if "Empty" in path or "acme" in path] == []


def test_an_empty_folder_that_a_colleague_fills_is_level_after_a_pull(team):
    ann = team.founder(files={SCHEMA: "variables:\n  a: {default: x}\n", "environments/Dev/.keep": ""})
    team.joiner().set(a="y").push()

    ann.ok("pull")

    assert ann.status()["files"] == []


@pytest.mark.parametrize("extra", [{}, {"environments/Test/notes.txt": "mine"}], ids=["documents", "notes"])
def test_a_removed_environment_goes_or_is_warned_of(team, extra):
    ann = team.founder(files=START | {"environments/Test/g.yaml": "a: 2\nb: 2\n"})
    bob = team.joiner().write(extra)
    shutil.rmtree(ann.root / "environments/Test")
    ann.push()

    warnings = bob.ok("pull", "--format", "json").json["warnings"]

    assert [warning["file"] for warning in warnings] == ["environments/Test"] * len(extra)
    assert (bob.root / "environments/Test").exists() == bool(extra)


def test_a_failed_write_leaves_files_and_lock_as_they_were(team, monkeypatch):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push()
    swap = transaction.Transaction._swap

    def full_disk(self, step):
        if step.path == "ctx.lock":
            raise OSError(28, "No space left on device")
        swap(self, step)

    monkeypatch.setattr(transaction.Transaction, "_swap", full_disk)

    assert "No space" in bob.refused("pull")
    assert "warning: ctx.lock cannot be written" in ann.set(a=3).ok("push", "-m", "published all the same").err


@pytest.mark.parametrize(("theirs", "status"), [({"b": 2}, 1), ({"a": 2}, 0)], ids=["another-edit", "the-same-edit"])
def test_a_push_that_is_overtaken_is_decided_again(direct_team, monkeypatch, theirs, status):
    ann, bob = direct_team.founder(), direct_team.joiner().set(**theirs)
    push = Project.push

    def overtaken(*args):
        monkeypatch.setattr(Project, "push", push)
        assert bob.spawn("push", "-m", "quicker", env=bob.environ).status == 0
        return push(*args)

    monkeypatch.setattr(Project, "push", overtaken)

    assert ann.set(a=2, c=2).run("push", "-m", "slower").status == status
    assert direct_team.published()[VALUES] == ("a: 1\nb: 2\n" if status else "a: 2\nb: 1\nc: 2\n")


def test_a_crash_before_the_lock_is_written_loses_nothing(team):
    ann = team.founder()
    old_lock = {"ctx.lock": ann.text("ctx.lock")}
    ann.set(a=2).push()

    assert ann.write(old_lock).push() == 2
    team.roll_back(1)
    assert "revision 3 by night shift" in ann.write(old_lock).set(b=2).refused()
    ann.ok("pull")
    assert ann.text(VALUES) == "a: 1\nb: 2\n"


def test_a_workspace_pointed_at_another_project_changes_neither(team):
    ann = team.founder()
    other = team.desk("bob").write(START).set(c=5)
    other.environ["CTX_PROJECT"] = ann.environ["CTX_PROJECT"] = "other"
    other.push()

    assert "another store or project" in ann.refused()
    assert "another store or project" in ann.refused("pull")
    assert ann.status()["base"] is None


@pytest.mark.parametrize(
    ("lock", "complaint"),
    [
        pytest.param("<<<<<<< HEAD\nrevision: 1\n=======\nrevision: 2\n>>>>>>> x\n", "conflict markers", id="conflict"),
        pytest.param("", '"revision" is missing', id="empty"),
        pytest.param("revision: [", "not valid YAML", id="cut-short"),
    ],
)
def test_a_broken_lock_is_explained_and_can_be_overwritten(team, lock, complaint):
    ann = team.founder().set(a=2).write({"ctx.lock": lock})

    assert complaint in ann.refused()
    assert ann.push("anyway", "--overwrite") == 2
    assert ann.write({"ctx.lock": lock}).ok("pull", "--overwrite").status == 0
    assert ann.status()["base"] == 2


def test_status_says_what_is_due(team):
    ann, bob = team.founder(), team.joiner()
    ann.write({"environments/Test.yaml": "extends: Dev\n"}).push()
    assert "A pull is due: " in bob.ok("status").out

    assert bob.set(a=2).status() == {
        "store": team.url,
        "project": "default",
        "base": 1,
        "head": 2,
        "files": [
            {"file": VALUES, "here": "changed", "store": None},
            {"file": "environments/Test.yaml", "here": None, "store": "added"},
        ],
        "push_due": True,
        "pull_due": True,
        "requests": [],
    }
    assert "Nothing to push or pull" in ann.ok("status").out


def test_alone_only_a_push_creates_anything(example):
    before = example.tree()

    assert "A push is due" in example.ok("status").out
    assert example.run("pull").status == 1
    assert example.tree() == before
    assert example.ok("push", "-m", "the start").out.startswith("Published revision 1.\n")
    assert example.ok("push", "-m", "again").out == "Nothing to push: the files are revision 1.\n"
