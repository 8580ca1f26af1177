"""Pushing from clones, branches and pipelines."""

import pytest

from configsvc.commands.shared.author import authorship
from configsvc.model.problems import Refusal
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import documents_at
from tests.support.team import PLAIN_GIT, SCHEMA, START, VALUES, Desk

DEPTHS = pytest.mark.parametrize("depth", [[], ["--depth=1"]], ids=["full", "shallow"])


def merged(team, origin, *flags, **values):
    """A commit on main, which CI pushes from a fresh clone."""
    if values:
        origin.set(**values).commit()
    return team.clone(origin, *flags).push()


@DEPTHS
def test_ci_pushes_from_fresh_clones_without_a_lock(any_team, depth):
    ann = any_team.repository()

    assert [merged(any_team, ann, *depth, a=value) for value in (2, 3, 1)] == [1, 2, 3]


def test_a_clone_too_shallow_to_see_its_base_is_told_to_fetch(team):
    ann = team.repository()
    merged(team, ann)
    ann.commit()
    ann.set(a=2).commit()
    ci = team.clone(ann, "--depth=1")

    assert "git fetch --unshallow" in ci.refused()
    ci.git("fetch", "--unshallow")
    assert ci.push() == 2


def test_a_shallow_clone_with_an_old_lock_does_not_undo_a_rollback(team):
    ann = team.repository()
    ann.push()
    ann.commit(with_lock=True)
    merged(team, ann, a=2)
    team.roll_back(1)
    ann.commit()
    ann.set(a=3).commit()

    assert "git fetch --unshallow" in team.clone(ann, "--depth=1").refused()


@DEPTHS
def test_ci_does_not_undo_a_rollback(any_team, depth):
    ann = any_team.repository()
    merged(any_team, ann)
    merged(any_team, ann, a=2)
    any_team.roll_back(1)
    ann.set(b=2).commit()

    assert "g.a\n  A push would undo revision 3 by night shift" in any_team.clone(ann, *depth).refused()
    ann.ok("pull")
    ann.commit(with_lock=True)
    assert any_team.published(merged(any_team, ann, *depth))[VALUES] == "a: 1\nb: 2\n"


@DEPTHS
def test_running_an_old_pipeline_again_does_not_bless_its_successors(team, depth):
    ann = team.repository()
    old = team.clone(ann)
    old.push()
    merged(team, ann, a=2)
    team.roll_back(1)

    assert [old.push(), old.push()] == [3, 3]
    ann.set(b=2).commit()
    assert "night shift" in team.clone(ann, *depth).refused()


@pytest.mark.parametrize("is_committed", [False, True], ids=["uncommitted", "committed"])
def test_a_lock_written_before_git_brought_the_rolled_back_commit_is_not_believed(team, is_committed):
    ann = team.repository()
    merged(team, ann)
    night = team.clone(ann)
    merged(team, ann, a=2)
    team.roll_back(1)
    night.ok("pull")
    night.commit(with_lock=is_committed)

    night.git("pull", "--no-rebase", "--no-edit")

    assert "night shift" in night.refused()


@pytest.mark.parametrize("is_committed", [False, True], ids=["uncommitted-lock", "committed-lock"])
def test_an_old_branch_is_stale(team, is_committed):
    ann = team.repository()
    ann.push()
    ann.commit(with_lock=is_committed)
    ann.git("branch", "old")
    ann.set(a=2).commit()
    ann.push("on main")

    ann.git("checkout", "old")

    assert '("on main")' in ann.set(b=2).refused()
    ann.ok("pull")
    assert team.published(ann.push())[VALUES] == "a: 2\nb: 2\n"


def test_a_push_from_a_dirty_tree_gives_a_colleagues_clone_no_base(team):
    ann = team.repository()
    ann.push()
    ann.set(a=2).push("not committed")

    assert '("not committed")' in team.clone(ann).set(b=2).refused()


def stash(desk):
    desk.git("stash")


def reset(desk):
    desk.git("reset", "--hard")


def leave_on_a_branch(desk):
    desk.git("checkout", "-b", "aside")
    desk.commit()
    desk.git("checkout", "main")


@pytest.mark.parametrize("take_away", [stash, reset, leave_on_a_branch])
def test_an_untracked_lock_does_not_vouch_for_files_that_git_put_back(team, take_away):
    ann = team.repository()
    ann.push()
    team.joiner().set(a=2).push("from bob")
    ann.ok("pull")

    take_away(ann)

    assert '("from bob")' in ann.set(b=2).refused()


@pytest.fixture
def pulled(team, request):
    """Ann has pulled Bob's a=2 into a clone whose files, and with the parameter the lock, are committed."""
    ann = team.repository()
    ann.push()
    ann.commit(with_lock=getattr(request, "param", True))
    team.joiner().set(a=2).push("from bob")
    ann.ok("pull")
    return ann


@pytest.mark.parametrize("pulled", [True, False], ids=["tracked-lock", "untracked-lock"], indirect=True)
@pytest.mark.parametrize("pushes_first", [False, True])
def test_git_restore_of_pulled_changes_is_no_edit(team, pulled, pushes_first):
    if pushes_first:
        pulled.write({"environments/Test.yaml": "extends: Dev\n"}).push()

    pulled.git("restore", "environments")

    assert '("from bob")' in pulled.set(b=2).refused()
    pulled.ok("pull")
    assert team.published(pulled.push())[VALUES] == "a: 2\nb: 2\n"


def test_ci_does_not_believe_a_lock_that_was_committed_without_the_pulled_changes(team, pulled):
    pulled.git("restore", "environments")
    pulled.set(b=2).commit(with_lock=True)

    assert '("from bob")' in team.clone(pulled).refused()


@pytest.mark.parametrize("with_lock", [True, False])
def test_a_pulled_change_that_was_committed_may_be_taken_back(team, pulled, with_lock):
    pulled.commit(with_lock)
    pulled.set(a=1).commit(with_lock)

    assert team.published(pulled.push()) == team.published(1)


def test_a_pulled_change_may_be_edited_further_or_overwritten(team, pulled):
    assert pulled.set(a=3).push() == 3
    assert pulled.set(a=1).push("meant", "--overwrite") == 4
    assert pulled.set(b=2).push() == 5


def test_what_a_pull_kept_is_not_taken_for_a_restored_file(team):
    ann = team.repository()
    ann.push()
    ann.set(a=5).commit(with_lock=True)
    team.joiner().set(a=2, b=2).push()
    ann.ok("pull", "--keep", "mine")

    assert team.published(ann.push())[VALUES] == "a: 5\nb: 2\n"


def test_a_popped_stash_keeps_its_base(team):
    ann = team.repository()
    ann.set(a=2).push()
    ann.git("stash")
    ann.git("stash", "pop")

    assert ann.set(b=2).push() == 2


def test_an_edit_may_be_taken_back_before_it_is_committed(team):
    ann = team.repository()

    assert [ann.set(a=value).push() for value in (1, 2, 1)] == [1, 2, 3]


def test_a_squash_merge_neither_stops_ci_nor_undoes_a_rollback(team):
    ann = team.repository()
    merged(team, ann)
    ann.git("checkout", "-b", "feature")
    merged(team, ann, a=2)
    ann.git("checkout", "main")
    ann.git("merge", "--squash", "feature")
    ann.set(b=2).commit()
    status = team.clone(ann).status()
    assert (status["base"], status["push_due"], status["pull_due"]) == (2, True, False)

    team.roll_back(1)

    assert "night shift" in team.clone(ann).refused()


@DEPTHS
def test_another_workspace_of_the_repository_has_no_base_in_this_project(team, depth):
    ann = team.repository()
    merged(team, ann)
    ann.write({"other/schemas/h.yaml": "variables: {}\n", "other/environments/Dev.yaml": ""}).commit()

    assert "Neither" in team.clone(ann, *depth).refused("push", "-m", "wrong project", "-C", "other")


def test_nothing_to_push_or_pull_leaves_a_committed_lock_alone(team):
    ann = team.repository()
    ann.set(a=2).push()
    ann.commit(with_lock=True)

    ann.push()
    ann.ok("pull")

    assert ann.git("status", "--porcelain") == ""


def test_a_revision_records_its_author_and_commit(team):
    ann = team.repository()
    ann.git("config", "user.name", "Ann Lee")
    commit = ann.git("rev-parse", "HEAD")

    assert authorship(PLAIN_GIT, Workspace(ann.root), "why")[:4] == ("Ann Lee", "why", commit, "ann <ann@example.com>")
    assert authorship({"CTX_AUTHOR": "ci"}, None, "why")[:4] == ("ci", "why", None, None)


def test_documents_are_read_at_a_ref_from_a_subfolder_through_links(team):
    ann = team.repository()
    inner = Desk(ann.root / "etl config", team.environ, "ann").write({SCHEMA: "x: 1\n", "environments/Empty/.keep": ""})
    (inner.root / "environments/Dev").symlink_to("../../environments/Dev")
    inner.write({"schemas/notes.txt": "", "schemas/Łódź.yaml": "y: 2\n"}).commit()
    inner.write({SCHEMA: "x: 2\n"}).commit()

    assert documents_at(inner.root, "HEAD~1") == {
        SCHEMA: b"x: 1\n",
        "schemas/Łódź.yaml": b"y: 2\n",
        VALUES: START[VALUES].encode(),
        "environments/Empty/": b"",
    }


@pytest.mark.parametrize("ref", ["nowhere", "--output=made", "main; touch made", "", "main\nmain", "^main", "a\0b"])
def test_a_ref_is_only_ever_text(team, ref):
    ann = team.repository()

    with pytest.raises(Refusal) as caught:
        documents_at(ann.root, ref)

    assert caught.value.problems[0].code == "unknown-git-ref"
    assert ann.git("status", "--porcelain") == ""


def test_without_git_a_ref_is_refused_and_a_push_works(team, monkeypatch):
    ann = team.repository()
    monkeypatch.setenv("PATH", str(ann.root))

    with pytest.raises(Refusal, match="cannot find a repository"):
        documents_at(ann.root, "main")
    assert [ann.push(), ann.set(a=2).push()] == [1, 2]


def test_a_git_revert_of_a_published_change_is_published(team):
    ann = team.repository()
    ann.push()
    ann.commit(with_lock=True)
    ann.set(a=2).push()
    ann.commit(with_lock=True)

    ann.git("revert", "--no-edit", "HEAD")
    ann.ok("pull")

    assert team.published(ann.push()) == team.published(1)


def test_ci_goes_on_once_git_has_followed_a_rollback(team):
    ann = team.repository()
    merged(team, ann)
    merged(team, ann, a=2)
    team.roll_back(1)

    assert (merged(team, ann, a=1), merged(team, ann, a=3)) == (3, 4)


def test_a_missing_ci_secret_does_not_publish_to_a_throwaway_store(team):
    ann = team.founder()

    assert "is empty" in ann.run("push", "-m", "from CI", env={"CTX_DATABASE_URL": ""}).err
    assert not (ann.root / ".ctx").exists()
