"""A scoped token can pull and push its part of a project, and its workspace never undoes the other parts."""

import pytest

from configsvc.documents.contents import PARTIAL
from tests.store.estate import DEV, DEVELOPMENT, FILES, PROD, desk, published


@pytest.fixture
def developer(tmp_path, hosted):
    return desk(tmp_path / "desk", hosted, "editor", **DEVELOPMENT)


@pytest.fixture
def admin(tmp_path, hosted):
    """At the developer's desk."""
    return desk(tmp_path / "desk", hosted)


def edit(desk, port, *place):
    desk.ok("set", f"db.port={port}", *(place or ("--env", "Development")))
    return desk


def changes(desk):
    report = desk.ok("diff", "--format", "json").json
    return [(change["variable"], change["new"]) for change in report["changes"]] + report["declarations"]


@pytest.mark.parametrize("is_whole", [False, True], ids=["its-own-pull", "a-whole-workspace"])
@pytest.mark.parametrize(
    ("scope", "place", "hidden"),
    [
        pytest.param(DEVELOPMENT, "--env Development", "prodword", id="environment"),
        pytest.param({"jobs": ["load"]}, "--env Production --job load", "otherjob", id="job"),
        pytest.param({"customers": ["acme"]}, "--env Production --customer acme", "othercustomer", id="customer"),
    ],
)
def test_a_scoped_editor_works_on_its_own_part(tmp_path, hosted, admin, scope, place, hidden, is_whole):
    editor, before = desk(tmp_path / "desk", hosted, "editor", **scope), published(hosted)
    (admin if is_whole else editor).ok("pull")
    assert (hidden in repr(editor.tree())) == is_whole
    assert (editor.status()["files"], changes(editor)) == ([], [])

    edit(editor, 7, *place.split()).ok("validate")

    assert changes(editor) == [("db.port", 7)]
    assert (editor.push(), edit(editor, 8, *place.split()).push(), editor.push()) == (2, 3, 3)
    assert len([path for path in {*before, *published(hosted)} if before.get(path) != published(hosted).get(path)]) == 1
    assert admin.run("push", "-m", "As an admin").status == (0 if is_whole else 1)


def test_ci_with_a_scoped_token_finds_its_base_in_git(hosted, admin, developer):
    edit(admin.write(FILES), 6).git("init", "--initial-branch=main")
    admin.commit()
    admin.push("From git", "--overwrite")

    for port in (7, 8):
        (admin.root / "ctx.lock").unlink()
        edit(developer, port).commit()
        developer.push()

    assert published(hosted)[DEV].endswith("port: 8\n")
    assert admin.status()["base"] == 4


def test_an_edit_outside_the_scope_is_refused_or_told_of(hosted, admin, developer):
    admin.ok("pull")
    edit(developer, 7, "--env", "Production")

    assert developer.run("push", "-m", "Both").status == 4
    developer.ok("pull")
    assert "neither pulled nor pushed" in edit(developer, 7).ok("push", "-m", "Mine").err
    assert ("port: 7" in developer.text(PROD), "port" in published(hosted)[PROD]) == (True, False)


def test_a_scoped_pull_merges_and_a_stale_push_is_refused(hosted, developer):
    developer.ok("pull")
    hosted.publish({DEV: "host: moved\npool: 1\n", PROD: "host: prodword2\n"})

    assert "db.host" in edit(developer, 7).refused()
    developer.ok("pull")
    developer.push()
    assert published(hosted)[DEV] == "host: moved\npool: 1\nport: 7\n"


@pytest.mark.parametrize("is_whole", [False, True], ids=["into-an-empty-folder", "into-a-whole-workspace"])
@pytest.mark.parametrize("keeps_mark", [True, False], ids=["marked", "mark-lost"])
def test_after_a_scoped_pull_an_admins_push_undoes_nothing(hosted, admin, developer, is_whole, keeps_mark):
    if is_whole:
        admin.ok("pull")
    hosted.publish({PROD: "host: prodword2\n", "environments/Production/customers/acme.yaml": None})
    developer.ok("pull")
    before = published(hosted)
    if not keeps_mark:
        (admin.root / PARTIAL).unlink()

    admin.refused()
    admin.refused("pull")
    admin.ok("pull", "--overwrite")

    assert (admin.push(), published(hosted), PARTIAL in admin.tree()) == (2, before, False)


def test_a_commit_of_the_lock_without_the_mark_does_not_let_ci_undo_the_rest(tmp_path, hosted, admin, developer):
    admin.write(FILES).git("init", "--initial-branch=main")
    admin.commit()
    admin.push()
    admin.commit(with_lock=True)
    hosted.publish({PROD: "host: prodword2\n"})
    developer.ok("pull")
    edit(developer, 7).git("commit", "--all", "-m", "Only what git tracks")
    ci = desk(tmp_path / "ci", hosted)
    ci.git("clone", admin.root.as_uri(), ".")

    assert "would undo revision 2" in ci.refused()


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_a_wider_token_does_not_take_a_part_for_all_of_its_own(tmp_path, hosted, developer, flags):
    developer.ok("pull")
    wider = desk(tmp_path / "desk", hosted, "editor", environments=["Development", "Hiddenenv"])

    assert "another scope" in wider.refused("push", "-m", "Wider", *flags)


def test_another_token_of_the_same_scope_goes_on(tmp_path, hosted, developer):
    developer.ok("pull")

    assert edit(desk(tmp_path / "desk", hosted, "editor", environments=["development"]), 7).push() == 2


def test_a_child_can_be_pushed_without_seeing_its_parent(tmp_path, hosted):
    hosted.publish({"environments/Hiddenenv.yaml": "extends: Development\n"})
    child = desk(tmp_path / "desk", hosted, "editor", environments=["Hiddenenv"])
    child.ok("pull")

    assert child.write({"environments/Hiddenenv/db.yaml": "host: moved\n"}).push() == 3
    assert "localhost" not in repr(child.tree())
