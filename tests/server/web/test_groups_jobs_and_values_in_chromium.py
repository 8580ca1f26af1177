"""The pages of groups, jobs and values, as a person uses them."""

from pathlib import Path

import pytest

from configsvc.documents.contents import walk
from configsvc.documents.yaml.writer import quoted
from configsvc.workspace.folder import Workspace
from tests.support.awkward import AWKWARD
from tests.support.browser import assert_accessible, sign_in

_RESUBMIT = """([html, action]) => {
    const form = new DOMParser().parseFromString(html, "text/html").querySelector("form.edit");
    document.querySelector("main").replaceChildren(form);
    form.action = action;
    form.submit();
}"""


@pytest.fixture
def project(server):
    files = Workspace(Path(__file__).parents[3])
    return server.project().publish({path: files.read(path) for path in walk(files)})


def fetched(project, query):
    return project.request("GET", f"environments/Production/context?{query}").json()["values"]


def test_an_analyst_finds_a_value_mends_a_mistake_and_publishes(tab, project):
    sign_in(tab, project)
    assert_accessible(tab)
    tab.get_by_label("Search variables and values").fill("pool")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/search?q=pool")
    assert_accessible(tab)
    tab.get_by_role("link", name="hr_db.pool_max").click()
    tab.get_by_role("link", name="Show all").click()
    tab.wait_for_url("**/groups/hr_db")
    assert_accessible(tab)

    tab.goto(tab.url.replace("hr_db", "dwh_db"))
    tab.locator("td a[href$='dwh_port?env=Production']").click()
    tab.get_by_label("Value", exact=True).fill("70000")
    tab.get_by_role("button", name="Save").click()
    assert "1 to 65535" in tab.locator("#problems").inner_text()
    assert_accessible(tab)
    tab.get_by_label("Value", exact=True).fill("6432")
    tab.get_by_label("Message").fill("Through the pooler")
    tab.keyboard.press("Enter")
    assert "dwh_db.dwh_url" in tab.locator(".preview").inner_text()
    tab.get_by_role("button", name="Save").click()

    assert "Published as revision 2" in tab.get_by_role("status").inner_text()
    assert_accessible(tab)
    assert fetched(project, "group=dwh_db")["dwh_port"] == 6432


def test_a_jobs_context_opens_by_keyboard_and_leads_to_an_override(tab, project):
    sign_in(tab, project, path="jobs")
    assert_accessible(tab)
    tab.get_by_role("link", name="load_employees").click()
    tab.get_by_label("Environment").select_option("Production")
    tab.get_by_role("button", name="Show").click()
    tab.get_by_label("Customer").select_option("acme")
    tab.get_by_role("button", name="Show").click()
    tab.wait_for_url("**customer=acme**")
    tab.locator("#dwh_url summary").press("Enter")

    assert "dwh_db.dwh_schema = acme" in tab.locator("#dwh_url").inner_text()
    assert_accessible(tab)
    tab.get_by_role("link", name="dwh_db.dwh_schema").click()
    tab.get_by_label("Value", exact=True).fill("acme_hr")
    tab.get_by_role("button", name="Save").click()
    tab.locator(".preview").wait_for()
    tab.get_by_role("button", name="Save").click()
    tab.get_by_role("status").wait_for()
    assert "customer's job override" in tab.locator(".now").inner_text()
    assert project.direct.head().message.endswith("for job load_employees, customer acme")


def test_awkward_values_survive_the_form(tab, server):
    """Each value is shown in one form, and what the browser holds there is saved to another variable."""
    values = {f"v{n}": text for n, text in enumerate(AWKWARD.values()) if text != AWKWARD["drive_then_tab"]}
    project = server.project().publish(
        {
            "schemas/g.yaml": "variables:\n" + "".join(f"  {name}: {{default: x}}\n" for name in values),
            "environments/Source/g.yaml": "".join(f"{name}: {quoted(text)}\n" for name, text in values.items()),
            "environments/Production.yaml": "description: The copies\n",
        }
    )
    sign_in(tab, project)

    def stay_on_the_page(route):
        """Two page loads for each value would take most of the time."""
        route.fulfill(status=204, headers={"saved": str(route.fetch(max_redirects=0).status)})

    tab.route("**/values/*", stay_on_the_page)
    for name in values:
        address = f"{server.url}/ui/{project.name}/values/g.{name}"
        with tab.expect_response("**/values/*") as reply:
            tab.evaluate(_RESUBMIT, [tab.request.get(f"{address}?env=Source").text(), f"{address}?env=Production"])
        assert reply.value.headers["saved"] == "303", values[name]

    assert fetched(project, "group=g") == values


def test_the_form_shows_only_the_help_and_options_of_the_selected_kind(tab, project):
    sign_in(tab, project)
    tab.goto(f"{project.server.url}/ui/{project.name}/values/hr_db.host?env=Production")
    expected = {"vault": ["vault", "version"], "env": ["env", "default"], "file": ["file"], "expr": ["expr"]}

    for kind, shown in expected.items():
        tab.select_option("[name=kind]", kind)
        visible = tab.locator("form.edit [class*=for-]:visible").all()
        assert [element.get_attribute("class").partition("for-")[2] for element in visible] == shown
