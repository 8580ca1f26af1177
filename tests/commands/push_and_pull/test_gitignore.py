"""Secrets and state are kept out of git."""

import pytest

from tests.support.team import without_store


@pytest.fixture
def exporter(team):
    desk = without_store(team.desk("ann"))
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
