"""Which roles and scopes may use each route. The routes come from OpenAPI, so one without a row here fails."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from configsvc.model.access import ROLES, Grant
from configsvc.store.local.project import Project
from tests.store.estate import FILES, codes

VIEW = {"viewer", "editor", "approver", "admin"}
FETCH, EDIT, ADMIN = {"runner", "admin"}, {"editor", "admin"}, {"admin"}

SCOPES = {
    "none": {},
    "this-environment": {"environments": ["Production"]},
    "another-environment": {"environments": ["Development"]},
    "this-job": {"environments": ["Production"], "jobs": ["load"]},
    "another-job": {"environments": ["Production"], "jobs": ["otherjob"]},
    "this-customer": {"environments": ["Production"], "customers": ["acme"]},
    "another-customer": {"environments": ["Production"], "customers": ["othercustomer"]},
}
ANY = set(SCOPES)
"""For a route that answers with what the scope takes in."""
ENVIRONMENT = ANY - {"another-environment"}
SELECTION = ENVIRONMENT - {"another-job", "another-customer"}
SPRING = SELECTION - {"this-customer"}
"""These requests name no customer."""


class Row(NamedTuple):
    """A request that concerns the job load and the customer acme in Production, and who may make it."""

    roles: set
    scopes: set = ANY
    query: str = ""
    body: dict | None = None
    allowed: tuple = (200,)


WHO = "job=load&customer=acme"
PATTERN = {"environment": "Production", "patterns": ["env:A"]}
BACK = {"at": "1", "message": "Back", "environment": "Production"}
REFERENCES = {"job": "load", "customer": "acme", "revision": 1, "references": []}
RUNS = {"runs": [{"environment": "Production", "job": "load", "customer": "acme", "status": 0}]}
OWNER = {"environment": "Production", "job": "load", "customer": "acme"}
SAVE = {"report": OWNER | {"run": "5" * 16, "status": 0}, "changes": [{"name": "mark", "value": 1, "replaces": 0}]}
P = "/v1/projects/{project}"
RENAME = {"kind": "job", "old": "first", "new": "second"}
TRUST = {"issuer": "https://issuer.test", "audience": "ctx", "claims": {"sub": "nightly"}}
ROWS = {
    f"GET {P}/head": Row(VIEW),
    f"GET {P}/revision": Row(VIEW),
    f"GET {P}/revisions": Row(VIEW, ENVIRONMENT, "environment=Production"),
    f"GET {P}/revisions/{{revision}}/tree": Row(VIEW),
    f"POST {P}/revisions/{{revision}}/contents": Row(VIEW, body={"hashes": []}),
    f"GET {P}/secrets": Row(VIEW),
    f"GET {P}/sources": Row(VIEW),
    f"GET {P}/blame": Row(VIEW, ENVIRONMENT, "environment=Production&group=db"),
    f"GET {P}/diff": Row(VIEW, ENVIRONMENT, "old=Production@1"),
    f"GET {P}/tags": Row(VIEW),
    f"GET {P}/audit": Row(VIEW, ENVIRONMENT, "environment=Production"),
    f"POST {P}/tags": Row(EDIT, {"none"}, body={"name": "v1"}),
    f"POST {P}/revisions": Row(EDIT, body={"parent": 1, "message": "Nothing", "changes": {}}),
    f"GET {P}/rollback": Row(EDIT, ENVIRONMENT, "parent=1&at=1&environment=Production"),
    f"POST {P}/rollback": Row(EDIT, ENVIRONMENT, body=BACK),
    f"GET {P}/protections": Row(VIEW),
    f"POST {P}/protections": Row(ADMIN, body={"environment": "Production", "approvals": 0}, allowed=(204,)),
    f"GET {P}/changes": Row(VIEW),
    f"GET {P}/changes/{{id}}": Row(VIEW, allowed=(404,)),
    f"POST {P}/changes/{{id}}/approve": Row({"approver", "admin"}, body={}, allowed=(404,)),
    f"POST {P}/changes/{{id}}/reject": Row(VIEW - {"viewer"}, body={}, allowed=(404,)),
    f"POST {P}/changes/{{id}}/comments": Row(VIEW - {"viewer"}, body={"text": "Why?"}, allowed=(404,)),
    f"GET {P}/tokens": Row(ADMIN),
    f"POST {P}/tokens": Row(ADMIN, body={"name": "new", "roles": ["viewer"]}, allowed=(201,)),
    f"DELETE {P}/tokens/{{name}}": Row(ADMIN, allowed=(204, 404)),
    f"POST {P}/rotations": Row(ADMIN, body={"name": "nobody"}, allowed=(201, 404)),
    f"POST {P}/revocations": Row(ADMIN, body={"token": "nobody"}, allowed=(200, 404)),
    f"GET {P}/trusts": Row(ADMIN),
    f"POST {P}/trusts": Row(ADMIN, body=TRUST | {"name": "new", "roles": ["viewer"]}, allowed=(201,)),
    f"DELETE {P}/trusts/{{name}}": Row(ADMIN, allowed=(204, 404)),
    f"GET {P}/allowances": Row(ADMIN),
    f"POST {P}/allowances": Row(ADMIN, body=PATTERN, allowed=(204,)),
    f"DELETE {P}/allowances": Row(ADMIN, query="environment=Production&patterns=env:A", allowed=(204, 404)),
    f"GET {P}/webhooks": Row(ADMIN),
    f"POST {P}/webhooks": Row(ADMIN, body={"name": "new", "address": "env:UNSET_HOOK"}, allowed=(201,)),
    f"DELETE {P}/webhooks/{{name}}": Row(ADMIN, allowed=(204, 404)),
    f"GET {P}/backup": Row(ADMIN),
    f"GET {P}/environments/{{env}}/context": Row(FETCH, SELECTION, WHO),
    f"POST {P}/environments/{{env}}/context": Row(FETCH, SELECTION, WHO, {}),
    f"GET {P}/environments/{{env}}/plan": Row(FETCH, SELECTION, WHO),
    f"POST {P}/environments/{{env}}/references": Row(FETCH, SELECTION, body=REFERENCES),
    f"POST {P}/environments/{{env}}/renewals": Row(FETCH, ENVIRONMENT, body={"ticket": "made-up"}, allowed=(400,)),
    f"POST {P}/runs": Row(FETCH, SELECTION, body=RUNS, allowed=(204,)),
    f"GET {P}/state": Row(FETCH | VIEW, ENVIRONMENT, "environment=Production"),
    f"GET {P}/state/current": Row(FETCH | VIEW, SELECTION, f"environment=Production&{WHO}"),
    f"POST {P}/state/save": Row(FETCH, SELECTION, body=SAVE),
    f"POST {P}/state/set": Row(EDIT, SELECTION, body=OWNER | {"values": {"undeclared": "1"}}, allowed=(422,)),
    f"POST {P}/state/reset": Row(EDIT, SELECTION, body=OWNER | {"names": ["undeclared"]}, allowed=(422,)),
    f"GET {P}/runs": Row(VIEW | FETCH, SELECTION, f"environment=Production&{WHO}"),
    f"GET {P}/runs/{{run}}": Row(VIEW | FETCH, allowed=(404,)),
    f"GET {P}/runs/{{run}}/last-success": Row(VIEW | FETCH, allowed=(404,)),
    f"GET {P}/run-retention": Row(VIEW | FETCH),
    f"POST {P}/run-retention": Row(ADMIN, body={"days": 90}, allowed=(204,)),
    f"GET {P}/rollouts": Row(FETCH | VIEW, ENVIRONMENT, "environment=Production&with_runs=true"),
    f"POST {P}/rollouts/resume": Row(
        VIEW - {"viewer"}, ENVIRONMENT, body={"environment": "Production", "name": "none"}, allowed=(404, 422)
    ),
    f"GET {P}/renames": Row(FETCH | VIEW),
    f"POST {P}/renames": Row(EDIT, {"none"}, body={"renames": [RENAME]}, allowed=(204,)),
    f"POST {P}/renames/cancel": Row(EDIT, body=RENAME | {"old": "never"}, allowed=(422,)),
    f"POST {P}/state/move": Row(EDIT, {"none"}, body=RENAME, allowed=(422,)),
    f"GET {P}/whoami": Row(set(ROLES)),
    f"POST {P}/logout": Row(set(ROLES), allowed=(400,)),
    "GET /spring/{project}/{job}/{env}": Row(FETCH, SPRING),
    "GET /spring/{project}/{job}/{env}/{label}": Row(FETCH, SPRING),
    "GET /spring/{project}/{file}": Row(FETCH, SPRING),
    "GET /metrics": Row(set(ROLES), query="project={project}"),
}
OPEN = {"GET /healthz", "GET /readyz", f"GET {P}/login", f"POST {P}/login"}
NAMES = {"revision": "1", "name": "nobody", "env": "Production", "job": "load", "label": "1"}
NAMES["id"] = "1"
NAMES["run"] = "0123456789abcdef"
NAMES["file"] = "load-Production.properties"


@pytest.fixture(scope="module")
def hosted(server):
    return server.project().publish(FILES)


@pytest.fixture(scope="module")
def tokens(hosted):
    """Return a token for every role in every scope that it can have."""
    pairs = [(role, scope) for role in ROLES for scope in SCOPES if (role, scope) != ("runner", "none")]
    return {(r, s): hosted.new_token(r, **SCOPES[s]) for r, s in pairs if r != "admin" or s == "none"}


def ask(hosted, route, token):
    method, path = route.split()
    row, names = ROWS[route], NAMES | {"project": hosted.name}
    path, query = (re.sub(r"\{(\w+)\}", lambda found: names[found[1]], text) for text in (path, row.query))
    return hosted.request(method, f"{path}?{query}", token, json=row.body)


def test_every_route_has_a_row(server):
    paths = server.request("GET", "/openapi.json").json()["paths"]

    assert {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods} == {*ROWS, *OPEN}


@pytest.mark.parametrize("route", ROWS)
def test_a_route_answers_exactly_its_roles_and_scopes(hosted, tokens, route):
    row = ROWS[route]

    statuses = {pair: ask(hosted, route, token).status_code for pair, token in tokens.items()}

    assert {pair: "allowed" if status in row.allowed else status for pair, status in statuses.items()} == {
        (role, scope): "allowed" if role in row.roles and scope in row.scopes else 403 for role, scope in tokens
    }


@pytest.fixture(scope="module")
def strangers(hosted, server):
    """Return tokens that must fail: former admins, another project's admin, and lookalikes."""
    then = Project(server.database, hosted.name, clock=lambda: datetime.now(UTC) - timedelta(days=2))
    revoked = hosted.new_token("admin", name="revoked")
    assert hosted.request("GET", "head", revoked).ok
    hosted.direct.admin.revoke_token("revoked", "etl")
    return {
        "none": "",
        "made-up": "ctx_" + "A" * 20,
        "another-case": hosted.token.swapcase(),
        "cut-short": hosted.token[:-1],
        "another-project": server.project().token,
        "expired": then.admin.create_token("expired", Grant(("admin",)), timedelta(days=1), "etl")[1],
        "revoked": revoked,
    }


@pytest.mark.parametrize("route", ROWS)
def test_no_route_answers_without_a_live_token_of_its_project(hosted, strangers, route):
    replies = {kind: ask(hosted, route, token) for kind, token in strangers.items()}

    assert {kind: (reply.status_code, codes(reply)) for kind, reply in replies.items()} == dict.fromkeys(
        strangers, (401, ["unauthenticated"])
    )
