"""`ctx export --mask`, `get --mask` and `explain` through a server, with a token that may only view."""

import pytest

from configsvc.model.access import AuditQuery
from tests.support.processes import wait_until
from tests.support.servers import CANARY

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {default: localhost}
          port: {type: int}
          folder: {}
          password: {secret: true}
          url: {default: {template: "${host}:${port}${folder}"}}
    """,
    "schemas/jobs/load.yaml": "uses: [db]\n",
    "schemas/jobs/other.yaml": "uses: [db]\n",
    "environments/Production/db.yaml": """
        host: prod.example.com
        port: {env: DB_PORT, default: 5432}
        folder: {env: SERVER_FOLDER}
        password: {env: SERVER_SECRET}
    """,
    "environments/Staging.yaml": "extends: Production\n",
    "environments/Staging/db.yaml": "password: {env: STAGING_SECRET}\n",
}
LOAD = ("--env", "Production", "--job", "load")
MASKED = ("export", *LOAD, "--mask", "--format", "json")


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES).allow("Production", "env:SERVER_*")


def login(hosted, *roles, **scope):
    return hosted.environ | {"CTX_TOKEN": hosted.new_token(*roles, **scope), "DB_PORT": "1"}


@pytest.mark.parametrize("role", ["viewer", "editor", "approver"])
def test_references_and_what_is_computed_from_them_are_shown_as_unread(hosted, folder, role):
    assert folder.ok(*MASKED, env=login(hosted, role)).json == {
        "folder": "(not read: env:SERVER_FOLDER)",
        "host": "prod.example.com",
        "password": "********",
        "port": "(not read: env:DB_PORT)",
        "url": "(not read: env:DB_PORT, env:SERVER_FOLDER)",
    }


def test_the_table_get_and_explain_need_no_more_than_viewing(hosted, folder):
    viewer = login(hosted, "viewer")
    explained = folder.ok("explain", "url", *LOAD, "--set", "port=2", env=viewer).out

    assert "(not read: env:DB_PORT)" in folder.ok("export", *LOAD, env=viewer).out
    assert folder.ok("get", "host", *LOAD, "--mask", env=viewer).out == "prod.example.com\n"
    assert explained.startswith("db.url = (not read: env:SERVER_FOLDER)\n")
    assert "db.port = 2\n" in explained


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(("export", *LOAD, "--reveal"), id="export-reveal"),
        pytest.param(("export", *LOAD, "--format", "json"), id="export-for-a-program"),
        pytest.param(("export", *LOAD, "-o", "out.json"), id="export-to-a-file"),
        pytest.param(("get", "host", *LOAD), id="get"),
        pytest.param(("explain", "password", *LOAD, "--reveal"), id="explain-reveal"),
        pytest.param(("run", *LOAD, "--", "true"), id="run"),
    ],
)
def test_a_program_never_gets_a_placeholder_for_a_value(hosted, folder, command):
    result = folder.run(*command, env=login(hosted, "viewer"))

    assert result.status != 0
    assert "may not fetch contexts" in result.err
    assert not (result.out or folder.tree())


def test_the_server_reads_nothing_for_a_viewer_even_after_a_runner_has_fetched(hosted):
    def plan(role):
        token = hosted.new_token(role, name=role, environments=["Production"])
        headers = {"Prefer": "readings, view"}
        return hosted.request("GET", "environments/Production/plan?job=load", token, headers=headers)

    def audited():
        return [entry.detail for entry in hosted.direct.admin.audit(AuditQuery(actor="viewer", action="fetch"))]

    of_runner, of_viewer = plan("runner"), plan("viewer")

    assert CANARY in of_runner.text
    assert CANARY not in of_viewer.text
    assert of_viewer.json()["served"] == []
    wait_until(audited, "the fetch is audited")
    assert audited() == [{"what": "view"}]


def test_asking_to_view_does_not_open_a_context(hosted):
    path, token = "environments/Production/context?job=load", hosted.new_token("viewer")

    assert hosted.request("GET", path, token, headers={"Prefer": "view"}).status_code == 403


def test_a_runner_who_may_also_view_has_references_read(hosted, folder):
    both = login(hosted, "viewer", "runner", environments=["Production"])

    assert folder.ok(*MASKED, env=both).json["url"] == "prod.example.com:1/srv/talend"


@pytest.mark.parametrize(
    "scope",
    [{"environments": ["Staging"]}, {"jobs": ["other"]}, {"customers": ["acme"]}],
    ids=["env", "job", "customer"],
)
def test_the_scope_holds(hosted, folder, scope):
    result = folder.run(*MASKED, env=login(hosted, "viewer", **scope))

    assert (result.status, result.out) == (4, "")


def test_a_parent_environment_must_be_in_the_scope(hosted, folder):
    command = ("get", "host", "--env", "Staging", "--mask")
    refused = folder.run(*command, env=login(hosted, "viewer", environments=["Staging"]))
    wider = login(hosted, "viewer", environments=["Staging", "Production"])

    assert (refused.status, refused.out) == (4, "")
    assert folder.ok(*command, env=wider).out == "prod.example.com\n"


def test_a_cached_plan_is_refused_once_it_inherits_from_outside_the_scope(hosted, folder):
    viewer = login(hosted, "viewer", environments=["Production"])
    folder.ok(*MASKED, env=viewer)
    base = {"environments/Base/db.yaml": FILES["environments/Production/db.yaml"].replace("SERVER_SECRET", "BASE")}
    hosted.publish(base | {"environments/Production.yaml": "extends: Base\n"})

    assert folder.run(*MASKED, env=viewer).status == 4


def test_an_implicit_load_is_named_and_not_read(hosted, folder):
    folder.write({"site.txt": "host;mine"})
    hosted.publish({"environments/Production.yaml": f"load:\n  - file: {folder.root}/site.txt\n"})
    result = folder.ok(*MASKED, env=login(hosted, "viewer"))

    assert result.json["host"] == "prod.example.com"
    assert "site.txt was not read" in result.err


def test_nothing_is_kept_in_the_offline_cache(hosted, folder):
    folder.ok(*MASKED, "--max-stale", "1h", env=login(hosted, "viewer") | {"CTX_CACHE_DIR": str(folder.root / "cache")})

    assert not folder.tree()


def test_state_is_shown_as_it_is_now(hosted, folder):
    hosted.publish({"schemas/jobs/load.yaml": "variables:\n  until: {type: int, state: true, default: 0}\n"})
    folder.ok("state", "set", "until=5", *LOAD, env=hosted.environ)

    assert folder.ok(*MASKED, env=login(hosted, "viewer")).json["until"] == 5
