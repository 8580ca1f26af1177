"""Every route of the pages, taken from their router, so that a new one cannot forget its guards."""

import re

import pytest

from configsvc.model.revisions import Authorship
from configsvc.server.web import routes as web
from tests.support.sign_in import Browser, signed_in

PROJECT = "/ui/{project}/"
OPEN_TO_ALL = re.compile(r"/|/ui/?|/ui/-/[\w.]+|/ui/sign-in(/\w+)?|/ui/\{project\}")
PARAMETERS = {"id": "1", "at": "1", "group": "app", "job": "load", "key": "app.size"}
FORM = {
    **dict.fromkeys(("env", "new"), "Prod"),
    "old": "Dev",
    "names": "app.size///",
    "parent": "2",
    "base": "2",
    "to": "1",
    "effect": "0" * 64,
    "name": "admin",
    "roles": "viewer",
    "pattern": "env:X",
    "text": "3",
    "value": "3",
    "message": "Try",
}


def routes(router):
    for route in router.routes:
        if hasattr(route, "original_router"):
            yield from routes(route.original_router)
        else:
            yield from ((method, route.path) for method in route.methods)


ROUTES = sorted(route for route in routes(web.router) if not OPEN_TO_ALL.fullmatch(route[1]))
POSTS = [path for method, path in ROUTES if method != "GET"]


@pytest.fixture(scope="module")
def project(server):
    files = {"schemas/app.yaml": "variables: {size: {default: 1}}", "schemas/jobs/load.yaml": "uses: [app]"}
    hosted = server.project().publish(files | {"environments/Dev.yaml": "", "environments/Prod.yaml": ""})
    hosted.publish({"environments/Dev/app.yaml": "size: 2"}).allow("Prod", "env:X")
    hosted.direct.changes.protect("Prod", 1, "etl")
    hosted.direct.push(2, {"environments/Prod/app.yaml": b"size: 9"}, Authorship("ann", "Grow"))
    return hosted


def send(project, method, path, token=None, with_csrf=False):
    with signed_in(project, token) if token else Browser(project.server.url) as browser:
        form = FORM | ({"csrf": browser.csrf} if with_csrf else {})
        path = re.sub(r"\{(\w+)[^}]*\}", lambda m: (PARAMETERS | {"project": project.name}).get(m[1], "x"), path)
        before = state(project)
        reply = browser.request(
            method, f"{path}?env=Prod", data=form if method != "GET" else None, allow_redirects=False
        )
        assert state(project) == before
        return reply


def state(project):
    store = project.direct
    return (
        store.head(),
        store.changes.list(),
        store.changes.protections(),
        [token._replace(last_used=None) for token in store.admin.tokens()],
        store.admin.allowances(),
    )


def test_the_routes_are_found_and_all_lie_within_a_project():
    assert {f"{PROJECT}promote", f"{PROJECT}access/tokens"} <= set(POSTS)
    assert {method for method, _ in ROUTES} == {"GET", "POST"}
    assert all(path.startswith(PROJECT) for _, path in ROUTES)


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_without_a_sign_in_it_leads_to_the_sign_in(project, method, path):
    reply = send(project, method, path)
    assert reply.status_code == 303
    assert reply.headers["location"].startswith("/ui/sign-in?")


@pytest.mark.parametrize("path", POSTS)
def test_a_form_without_its_csrf_field_is_refused(project, path):
    reply = send(project, "POST", path, project.token)
    assert reply.status_code == 403
    assert "not from your current sign-in" in reply.text


@pytest.mark.parametrize("path", [path for path in POSTS if not path.endswith(("/sign-out", "/login"))])
def test_a_viewer_changes_nothing(project, path):
    reply = send(project, "POST", path, project.new_token("viewer"), with_csrf=True)
    assert reply.status_code == 403
    assert "This needs the role" in reply.text
