"""What follows from the definition of a kind, shown with a plug-in."""

import pytest

from configsvc.model.definitions import reads_secret
from configsvc.model.problems import Refusal
from configsvc.resolve.plan_json import reference_from_json
from configsvc.store.local.allowances import is_allowed
from tests.support.forms import filled, parsed
from tests.support.mock_kind import install
from tests.support.servers import CANARY, running_server
from tests.support.sign_in import signed_in
from tests.support.workspaces import codes, one_group, refused

FILES = {
    "schemas/db.yaml": "variables:\n  login: {}\n  url: {default: {template: 'db://${login}'}}\n",
    "environments/Prod/db.yaml": "login: {mock: locker/prod/db, version: 2}\n",
}


@pytest.fixture(scope="module")
def environ(tmp_path_factory):
    return install(tmp_path_factory.mktemp("site")) | {"MOCK_SECRET": CANARY}


@pytest.fixture
def ctx(folder, environ):
    folder.write(FILES)
    return lambda *args, **env: folder.spawn(*args, env=environ | env)


@pytest.fixture(scope="module")
def mock_server(environ, tmp_path_factory):
    with running_server(f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db", environ) as server:
        yield server


@pytest.fixture
def project(mock_server, ctx):
    project = mock_server.project()
    pushed = ctx("push", "-m", "Add the database", **project.environ)
    assert pushed.status == 0, pushed.err
    return project


def test_a_new_kind_is_read_and_masked_with_what_is_computed_from_it(ctx):
    table = ctx("export", "--env=Prod")
    revealed = ctx("export", "--env=Prod", "--format=json", "--reveal")

    assert table.out.count("********") == 2
    assert CANARY not in table.out + table.err
    assert revealed.json == {"login": f"{CANARY}-2", "url": f"db://{CANARY}-2"}


def test_its_target_is_checked(ctx, folder):
    folder.write({"environments/Prod/db.yaml": "login: {mock: elsewhere}\n"})

    assert "Write locker/NAME, as in locker/hr." in ctx("validate").err


def test_it_is_not_inherited(ctx, folder):
    folder.write({"environments/Child.yaml": "extends: Prod\n"})
    result = ctx("export", "--env=Child")

    assert (result.status, result.out) == (1, "")
    assert "db.login in Child\n  It is required, but has no value." in result.err


def test_two_environments_may_not_share_it(ctx, folder):
    folder.write({"environments/Test/db.yaml": FILES["environments/Prod/db.yaml"]})

    assert "Test refers to the same secret as Prod" in ctx("validate").err


def test_it_is_in_the_json_schema(ctx):
    keys = ctx("json-schema", "values").json["additionalProperties"]["properties"]

    assert keys["mock"]["description"].startswith("Mock secret: locker/NAME.")
    assert keys["version"]["description"].endswith("With mock: the version to pin.")


def test_it_is_in_the_diff_and_the_impact(ctx, folder, project):
    folder.write({"environments/Prod/db.yaml": "login: {mock: locker/prod/other}\n"})
    diff = ctx("diff", **project.environ).out

    assert "mock:locker/prod/db (version 2)" in diff
    assert "mock:locker/prod/other" in diff
    assert CANARY not in diff
    assert "db.url" in ctx("impact", "mock:locker/prod", "--draft").out
    assert "db.url" not in ctx("impact", "mock:locker/test", "--draft").out


def test_the_server_refuses_it_until_it_is_allowed(ctx, project):
    def fetch():
        return project.request("GET", "environments/Prod/context")

    assert ctx("allow", "--env=Prod", "file:*", "mock:locker/test/*", **project.environ).status == 0
    assert {problem["code"] for problem in fetch().json()["problems"]} == {"not-allowed"}

    assert ctx("allow", "--env=Prod", "mock:locker/prod/*", **project.environ).status == 0
    assert fetch().json()["values"]["login"] == f"{CANARY}-2"
    assert fetch().json()["secrets"] == ["login", "url"]
    from_the_server = ctx("get", "login", "--env=Prod", "--at=1", "--reveal", MOCK_SECRET="own", **project.environ)
    assert from_the_server.out == f"{CANARY}-2\n"


def test_no_wildcard_lets_the_server_read_its_credentials(project):
    project.publish({"environments/Prod/db.yaml": "login: {env: MOCK_SECRET}\n"}).allow("Prod", "env:*")

    assert CANARY not in project.request("GET", "environments/Prod/context").text
    assert CANARY in project.allow("Prod", "env:MOCK_SECRET").request("GET", "environments/Prod/context").text


def test_it_is_in_the_form(project):
    browser, address = signed_in(project), f"/ui/{project.name}/values/db.login?env=Prod"
    page = parsed(browser.get(address))

    assert page.select_one("[name=kind] [selected]").text == "Mock secret"
    assert page.select_one(".for-mock").text == "locker/NAME, such as locker/hr."
    assert page.select_one("[name=version]")["value"] == "2"
    assert "[value=mock]:checked)) .for-version" in browser.get("/ui/-/style.css").text

    preview = parsed(filled(page, "Save", text="locker/prod/new", version="3").send(browser))
    assert "db.url" in preview.text
    assert filled(preview, "Save").send(browser).ok
    page = parsed(browser.get(address))
    assert page.select_one("[name=version]")["value"] == "3"
    assert "mock:locker/prod/new (version 3)" in page.text


def test_an_unknown_kind_is_refused_in_a_document():
    assert codes(refused(one_group("a: {}", "a: {unheard_of: x}"))) == ["unknown-key"]


def test_the_form_refuses_a_password_in_the_place_of_its_name(project):
    project.publish({"schemas/api.yaml": "variables:\n  key: {secret: true, default: {env: KEY}}\n"})
    browser = signed_in(project)
    page = parsed(browser.get(f"/ui/{project.name}/values/api.key?env=Prod"))
    saved = filled(page, "Save", kind="mock", text="hunter2").send(browser)

    assert "it may be the secret itself" in saved.text
    assert "hunter2" not in saved.text


def test_a_conflict_of_a_secret_shows_the_reference(ctx, folder, project):
    file = "environments/Prod/db.yaml"
    folder.write({"schemas/db.yaml": FILES["schemas/db.yaml"].replace("login: {}", "login: {secret: true}")})
    assert ctx("push", "-m", "Mark it", **project.environ).status == 0
    folder.write({file: "login: {mock: locker/mine#user}\n"})
    project.publish({file: "login: {env: THEIRS}\n"})

    assert "locker/mine#user" in ctx("pull", **project.environ).err


def test_ctx_set_writes_it_as_a_reference(ctx, folder):
    assert ctx("set", "db.login={mock: locker/prod/new}", "--env=Prod").status == 0
    assert folder.text("environments/Prod/db.yaml") == "login: {mock: locker/prod/new}\n"


def test_a_name_that_no_kind_can_have_is_refused_in_a_plan():
    with pytest.raises(Refusal) as caught:
        reference_from_json({"kind": "Not a kind", "target": "x"})

    assert codes(caught.value.problems) == ["bad-plan"]


def test_a_kind_whose_plugin_is_missing_is_secret_and_needs_its_own_allowance():
    reference = reference_from_json({"kind": "unheard_of", "target": "x"})

    assert reads_secret(reference)
    assert not is_allowed(reference, ["file:*"], {})


def test_the_server_refuses_an_unknown_kind(project):
    wanted = {"revision": 1, "references": [{"kind": "unheard_of", "target": "locker/prod/db"}]}
    browser = signed_in(project)
    page = parsed(browser.get(f"/ui/{project.name}/values/db.login?env=Prod"))
    saved = filled(page, "Save", kind="unheard_of", text=CANARY).send(browser)

    assert project.request("POST", "environments/Prod/references", json=wanted).status_code == 403
    assert "There is no such kind of value." in saved.text
    assert CANARY not in saved.text
    assert project.direct.head().number == 1
