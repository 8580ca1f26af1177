"""Everyday slips: a forgotten store, an uncommitted edit, an exported secret."""

import pytest

from tests.commands.sync.team import START, VALUES

UNNAMED = ("CTX_DATABASE_URL", "CTX_URL", "CTX_PROJECT")


def unnamed(desk):
    desk.environ = {name: value for name, value in desk.environ.items() if name not in UNNAMED}
    return desk


def test_a_forgotten_store_is_not_replaced_by_a_new_one(team):
    ann = unnamed(team.founder()).set(a=2)

    refusal, status = ann.refused(), ann.ok("status")

    assert all(text in refusal and text in status.err for text in ("another store", "CTX_URL", "--overwrite"))
    assert "A push would be refused" in status.out
    assert not (ann.root / ".ctx/store.db").exists()
    assert ann.push("on my own", "--overwrite") == 1
    assert ann.set(a=3).push() == 2


def test_a_misspelt_project_is_not_started(any_team):
    ann = any_team.founder()
    ann.environ = ann.environ | {"CTX_URL": "", "CTX_DATABASE_URL": any_team.url, "CTX_PROJECT": "misspelt"}

    assert "project misspelt, is empty" in ann.refused()


@pytest.mark.parametrize("project", ["default", "warehouse"])
def test_files_move_from_the_embedded_store_to_a_named_one(team, project):
    ann = unnamed(team.desk("ann").write(START))
    ann.push()
    ann.set(a=2).push()
    ann.environ |= team.environ | {"CTX_PROJECT": project}

    assert ann.ok("status").err == ""
    assert ann.push() == 1


@pytest.fixture
def ben(team):
    """Whose commit is HEAD, and published."""
    desk = team.repository("ben")
    desk.push()
    desk.commit(with_lock=True)
    return desk


def requested_by_cleo(desk):
    desk.ok("protect", "Dev")
    assert desk.run("push", "-m", "mine", env={"CTX_AUTHOR": "cleo"}).status == 5
    return desk.ok("change", "show", "1").out


@pytest.mark.parametrize("earlier", [[], [2]], ids=["commit-is-published", "commit-is-behind"])
def test_the_author_of_an_unrelated_commit_may_approve(team, ben, earlier):
    for value in earlier:
        ben.set(a=value).push()

    assert "written by" not in requested_by_cleo(ben.set(a=3))
    ben.ok("change", "approve", "1")
    with team.store() as store:
        assert (store.head().author, store.head().git_commit, store.head().git_author) == ("cleo", None, None)


@pytest.mark.parametrize(
    "uncommitted",
    [
        pytest.param({VALUES: "# Fine.\na: 2\nb: 1\n"}, id="a-comment"),
        pytest.param({VALUES: "a: 2\nb: 2\n"}, id="another-variable"),
        pytest.param({VALUES: "a: 3\nb: 1\n"}, id="the-same-variable"),
        pytest.param({"environments/Dev.yaml": "description: Ours\n"}, id="another-file"),
    ],
)
def test_an_uncommitted_edit_does_not_hide_who_committed_the_change(team, ben, uncommitted):
    commit = ben.set(a=2).commit()

    assert "written by ben" in requested_by_cleo(ben.write(uncommitted))
    assert "cannot approve" in ben.run("change", "approve", "1").err
    ben.ok("change", "approve", "1", env={"CTX_AUTHOR": "dan"})
    with team.store() as store:
        assert store.head().git_commit == commit


def test_a_commit_that_returns_to_a_published_value_is_recorded(team, ben):
    ben.set(a=2).push()
    ben.commit(with_lock=True)
    commit = ben.set(a=1).commit()
    ben.write({VALUES: "# Fine.\na: 1\nb: 1\n"}).push()

    with team.store() as store:
        assert store.head().git_commit == commit


def test_taking_back_an_uncommitted_pull_is_told_what_a_pull_does(team, ben):
    team.joiner().set(a=2).push()
    ben.ok("pull")

    refusal = ben.set(a=1).refused()

    assert "uncommitted pull of revision 2" in refusal
    assert "problems" not in refusal
    assert "`ctx pull` brings the pulled values back" in refusal
    assert "`ctx pull` brings the pulled values back" in ben.ok("status").err
    ben.ok("pull")
    ben.commit(with_lock=True)
    assert ben.set(a=1).push() == 3


@pytest.mark.parametrize("command", [(), ("pull",)], ids=["push", "pull"])
def test_a_headline_is_not_counted_as_a_problem(team, command):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push()
    assert "problems" not in bob.set(a=3).refused(*command)
    ann.set(b=2).push()
    assert bob.set(b=3).refused(*command).endswith("\n2 problems\n")


@pytest.fixture
def exporter(team):
    desk = unnamed(team.desk("ann"))
    desk.ok("init")
    desk.write({"schemas/mail.yaml": "variables:\n  password: {secret: true, default: {env: MAIL}}\n"})
    desk.write({"schemas/plain.yaml": "variables:\n  port: {default: 25}\n"})
    desk.environ["MAIL"] = "correct-horse"
    desk.git("init")
    return desk


@pytest.mark.parametrize(
    ("arguments", "env", "warns"),
    [
        pytest.param("mail -o mail.json", {}, True, id="not-ignored"),
        pytest.param("mail -o context.properties", {}, False, id="ignored-by-init"),
        pytest.param("mail -o ../mail.json", {}, False, id="outside"),
        pytest.param("mail -o mail.json --mask", {}, False, id="masked"),
        pytest.param("plain -o plain.json", {}, False, id="no-secret"),
        pytest.param("mail -o mail.json", {"PATH": "/nowhere"}, False, id="no-git"),
    ],
)
def test_an_export_warns_of_a_secret_that_git_would_add(exporter, arguments, env, warns):
    result = exporter.ok("export", "--env", "Production", "--group", *arguments.split(), env=env)

    assert ("git does not ignore it" in result.err) == warns
    assert "correct-horse" not in result.err


def test_an_export_warns_of_an_ignored_name_that_git_tracks(exporter):
    exporter.write({"context.sh": ""}).git("add", "--force", "context.sh")

    assert "git rm --cached" in exporter.ok("export", "--env", "Production", "--group", "mail", "-o", "context.sh").err


def test_init_keeps_a_gitignore(team):
    ann = team.desk("ann").write({".gitignore": "mine\n"})
    ann.ok("init")

    assert ann.text(".gitignore") == "mine\n"
