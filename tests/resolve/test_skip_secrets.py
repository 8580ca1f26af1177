"""Skipping secrets, from the files, through a server, over plain HTTP and in Python."""

import pytest
import yaml

import configsvc
from configsvc.model.revisions import Authorship
from configsvc.providers.registry import Providers
from configsvc.store.remote.connection import Connection
from tests.server.estate import refusal, values
from tests.support.servers import CANARY
from tests.support.workspaces import NOW, encoded, one_group

SKIP = "export", "--env=Dev", "--format=json", "--skip-secrets"
CONTEXT = "environments/Dev/context"
VARIABLES = """
    host: {default: db}
    folder: {}
    password: {secret: true}
    url: {default: {template: "pg://etl:${password}@${host}"}}
    is_long: {type: bool, default: {expr: "size(url) > 9"}}
    stored: {}
    unset: {secret: true}
"""
VALUES = "password: {env: PASSWORD}\nstored: {vault: 'secret/a#b'}\nfolder: {env: FOLDER}"
RULES = """
    rules:
      - {check: "password != host", message: Same}
      - {check: "host != 'bad'", message: Bad host}
"""
URL = "\nurl: {template: '${password}@${host}'}"
FILES = one_group(VARIABLES, VALUES, RULES)


def test_only_the_references_of_plain_values_are_read(folder, monkeypatch):
    asked, read = [], Providers.read
    monkeypatch.setattr(Providers, "read", lambda self, wanted, **kw: asked.extend(wanted) or read(self, wanted, **kw))

    result = folder.write(FILES).ok(*SKIP, env={"FOLDER": "/in"})

    assert result.json == {"folder": "/in", "host": "db"}
    assert [reference.target for reference in asked] == ["FOLDER"]


def test_the_rules_of_plain_values_still_hold(folder):
    assert "Bad host" in folder.write(FILES).run(*SKIP, "--set=host=bad", env={"FOLDER": "/in"}).err


def test_a_value_that_overrides_a_secret_is_skipped_too(folder):
    result = folder.write(FILES).ok(*SKIP, "--set=stored=x", "--set=url=y", "--set=folder=/in")

    assert result.json == {"folder": "/in", "host": "db"}


def test_a_plain_value_does_not_stand_in_for_a_secret_of_its_name(folder):
    folder.write(one_group("key: {default: plain}") | {"schemas/h.yaml": "variables: {key: {secret: true}}"})

    assert (folder.ok(*SKIP).json, folder.ok(*SKIP, "--qualify").json) == ({}, {"g.key": "plain"})


@pytest.mark.parametrize("flag", ["--reveal", "--mask"])
def test_it_contradicts_revealing_and_masking(folder, flag):
    assert folder.write(FILES).run(*SKIP, flag).status == 2


@pytest.fixture
def project(server):
    variables = "host: {default: db}\nfolder: {}\npassword: {secret: true}\nurl: {}"
    files = one_group(variables, "password: {env: SERVER_SECRET}\nfolder: {env: SERVER_FOLDER}" + URL)
    return server.project().publish(files).allow("Dev", "env:SERVER_SECRET", "env:SERVER_FOLDER")


def test_a_server_sends_no_secret_to_ctx_or_python(project, folder, monkeypatch):
    replies, request = [], Connection.request
    monkeypatch.setattr(Connection, "request", lambda *a, **kw: replies.append(request(*a, **kw)) or replies[-1])
    expected = {"folder": "/srv/talend", "host": "db"}

    assert folder.ok(*SKIP, env=project.environ).json == expected
    assert dict(configsvc.fetch("Dev", skip_secrets=True, environ=project.environ)) == expected
    assert not any(CANARY.encode() in reply.content for reply in replies)
    configsvc.fetch("Dev", environ=project.environ)
    assert CANARY.encode() in replies[-1].content


def test_over_http_it_does_not_share_a_cached_response(project):
    for _ in range(2):
        assert values(project.request("GET", CONTEXT))["password"] == CANARY
        skipped = project.request("GET", f"{CONTEXT}?skip_secrets=true")
        assert (values(skipped), skipped.json()["secrets"]) == ({"folder": "/srv/talend", "host": "db"}, [])


def test_over_http_a_secret_that_cannot_be_read_does_not_matter(project):
    project.publish({"environments/Dev/g.yaml": "password: {vault: 'secret/a#b'}\nfolder: /in" + URL})

    assert not project.request("GET", CONTEXT).ok
    reply = project.request("GET", f"{CONTEXT}?skip_secrets=true&format=kubernetes&name=etl")
    assert [(found["metadata"]["name"], found["data"]) for found in yaml.safe_load_all(reply.text)] == [
        ("etl", {"folder": "/in", "host": "db"})
    ]


def test_over_http_github_env_needs_it_since_nothing_would_be_masked(project):
    assert refusal(project.request("GET", f"{CONTEXT}?format=github-env")) == (400, "not-masked")
    assert project.request("GET", f"{CONTEXT}?format=github-env&skip_secrets=true").ok


def test_a_password_that_an_older_revision_holds_in_a_plain_value_is_skipped(server, folder):
    project = server.project()
    files = encoded(one_group("url: {}\nhost: {default: db}", "url: ftp://etl:s3cret@h"))
    server.database.history(project.name).commit(0, files, Authorship("etl", "Start"), [], NOW)

    assert folder.ok(*SKIP, env=project.environ).json == {"host": "db"}
    assert values(project.request("GET", f"{CONTEXT}?skip_secrets=true")) == {"host": "db"}
