"""Comparing, promoting, approving, rolling back, auditing and granting, as a release manager does in a browser."""

import csv
import io
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from configsvc.documents.contents import walk
from configsvc.model.access import AuditEntry
from configsvc.model.revisions import Authorship
from configsvc.review.diff.display import format_value
from configsvc.workspace.folder import Workspace
from tests.support.awkward import AWKWARD
from tests.support.browser import assert_accessible, sign_in

TEST_DB = "environments/Test/dwh_db.yaml"
PRODUCTION_DB = "environments/Production/dwh_db.yaml"


@pytest.fixture
def project(server):
    """The example, and a second revision in which Test has another port."""
    example = Workspace(Path(__file__).parents[3])
    hosted = server.project().publish({path: example.read(path).decode() for path in walk(example)})
    return hosted.publish({TEST_DB: "dwh_host: dwh.test.example.com\ndwh_port: 6000\n"})


def press(tab, name, role="button"):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name).first.press("Enter")


def text(tab):
    return tab.locator("main").inner_text()


def published(project, group="dwh_db", environment="Production"):
    return {line.name: line.value for line in project.direct.blame(environment, group)}


def request_port(project, port):
    changes = {PRODUCTION_DB: f"dwh_host: dwh.prod.example.com\ndwh_port: {port}\n".encode()}
    return project.direct.push(project.direct.head().number, changes, Authorship("ann", "Move the warehouse")).request


def test_promote_into_a_protected_environment_approve_and_roll_back(tab, project):
    values = AWKWARD
    project.publish(
        {
            "schemas/odd.yaml": "variables:\n" + "".join(f"  {name}: {{default: plain}}\n" for name in values),
            "environments/Test/odd.yaml": "".join(f"{n}: {{literal: {as_yaml(v)}}}\n" for n, v in values.items()),
        }
    )
    project.direct.changes.protect("Production", 1, "etl")
    ann = project.new_token("editor", "approver", name="ann")
    sign_in(tab, project, ann, "compare?old=Test&new=Production")
    assert {*map(format_value, values.values())} <= {*tab.locator("code.value").all_text_contents()}
    assert tab.locator(".expected").get_by_text("dwh_db.dwh_host", exact=True).first.is_hidden()
    tab.locator("[name=names][value^='odd.']").evaluate_all("boxes => boxes.forEach(box => box.click())")
    press(tab, "Promote selected")
    press(tab, "Request approval")
    assert tab.url.endswith("/changes/1")
    assert not tab.get_by_role("button", name="Approve").count()
    assert set(published(project, "odd").values()) == {"plain"}

    sign_in(tab, project, project.new_token("approver", name="bob"), "changes/1")
    tab.get_by_label("Your comment").fill("<b>Fine</b>\nby me")
    press(tab, "Comment")
    assert "<b>Fine</b>\nby me" in text(tab)
    press(tab, "Approve and publish")
    assert "Published as revision 4" in text(tab)
    assert published(project, "odd") == values
    assert published(project)["dwh_port"] == 5432

    sign_in(tab, project, ann, "blame/odd?env=Production")
    press(tab, "Roll the group back to 3", "link")
    assert project.direct.head().number == 4
    press(tab, "Roll back")
    assert "Published." in text(tab)
    assert set(published(project, "odd").values()) == {"plain"}
    assert published(project, "odd", "Test") == values


def as_yaml(value):
    return json.dumps(value) if value.isascii() else '"' + "".join(f"\\U{ord(c):08x}" for c in value) + '"'


def test_each_page_is_accessible(tab, project):
    project.direct.changes.protect("Production", 1, "etl")
    request_port(project.allow("Production", "vault:secret/prod/*"), 7000)
    sign_in(tab, project)
    paths = ["history", "history/2", "blame/hr_db", "rollback?to=1", "changes", "changes/1", "audit", "access"]
    for path in [*paths, "compare?old=Test&new=Production"]:
        assert tab.goto(f"{project.server.url}/ui/{project.name}/{path}").ok, path
        tab.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        assert_accessible(tab)
    tab.get_by_label("dwh_db.dwh_port").check()
    tab.get_by_label("hr_db.pool_max").first.check()
    press(tab, "Promote selected")
    assert_accessible(tab)


def test_a_promotion_says_what_it_leaves(tab, project):
    sign_in(tab, project, path="compare?old=Production&new=Test")
    press(tab, "Promote everything")
    assert re.search(r"Not changed in Test.*A secret, or a reference to one\s+hr_db.password", text(tab), re.S)


@pytest.mark.parametrize("kind", ["promotion", "rollback"])
def test_a_preview_that_another_push_has_overtaken_is_shown_again(tab, project, kind):
    sign_in(tab, project, path="rollback?to=1" if kind == "rollback" else "compare?old=Test&new=Production")
    if kind == "promotion":
        tab.get_by_label("dwh_db.dwh_port").check()
        press(tab, "Promote selected")
    project.publish({TEST_DB: "dwh_host: dwh.test.example.com\ndwh_port: 6001\n"})
    button = "Roll back" if kind == "rollback" else "Publish"
    press(tab, button)
    assert "Nothing was published" in text(tab)
    assert "6001" in text(tab)
    assert project.direct.head().number == 3
    press(tab, button)
    ports = [published(project, environment=name)["dwh_port"] for name in ("Test", "Production")]
    assert ports == ([5432, 5432] if kind == "rollback" else [6001, 6001])


def test_an_approval_from_a_stale_page_approves_nothing_and_a_rejection_closes(tab, project):
    project.direct.changes.protect("Production", 1, "etl")
    request_port(project, 7000)
    sign_in(tab, project, path="changes/1")
    project.direct.changes.protect("Production", 0, "etl")
    project.publish({"environments/Production/customers/acme.yaml": "dwh_db.dwh_schema: other\n"})
    project.direct.changes.protect("Production", 1, "etl")
    press(tab, "Approve and publish")
    assert "nothing is approved" in text(tab)
    assert "currentSchema=other" in text(tab)
    tab.get_by_text("Reject…").click()
    tab.get_by_label("Reason").fill("Not this week")
    press(tab, "Reject the request")
    assert "Rejected by admin. Not this week" in text(tab)
    assert published(project)["dwh_port"] == 5432


def test_a_scoped_viewer_sees_its_part_and_no_controls(tab, project):
    sign_in(tab, project, path="history/1")
    assert "prod.example.com" in text(tab)
    sign_in(tab, project, project.new_token("viewer", environments=["Test"]))
    for path in ("compare?old=Test&old_at=1", "history", "history/1", "history/2", "blame/hr_db", "changes", "audit"):
        assert tab.goto(f"{project.server.url}/ui/{project.name}/{path}").ok, path
        assert not re.search("Production|prod.example.com|Roll |Promote", tab.content()), path
        assert not tab.locator("main form[method=post]").count()
    for path in ("compare?old=Test&new=Production", "blame/hr_db?env=Production", "rollback?to=1", "access"):
        assert tab.goto(f"{project.server.url}/ui/{project.name}/{path}").status == 403, path
        assert "prod.example.com" not in tab.content()


def test_no_page_holds_a_secret(tab, project):
    sign_in(tab, project)
    project.allow("Production", "file:*")
    for path in ("compare?old=Test&new=Production", "history/1", "blame/hr_db?env=Production"):
        tab.goto(f"{project.server.url}/ui/{project.name}/{path}")
        assert "file:environments/demo-password.txt" in tab.locator("main").text_content()
        assert "demo-not-a-real-password" not in tab.content()


def test_the_audit_has_pages_and_its_download_keeps_names_as_text(tab, project):
    names = {"=1+1": "'=1+1", "@x": "'@x", "007": "'007", "MAR1": "'MAR1", "a;=1": "a;'=1", 'é,"b"': 'é,"b"'}
    entries = [AuditEntry(datetime.now(UTC), name, "run", job=f"j{n}") for name in names for n in range(10)]
    project.server.database.audit(project.name).add(entries)
    sign_in(tab, project, path="audit?action=run")
    press(tab, "Older", "link")
    assert tab.locator("tbody tr").count() == 10
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download as CSV").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig"))))
    assert len(rows) == 60
    assert {row["actor"] for row in rows} == {*names.values()}


def test_an_admin_makes_and_revokes_a_token_and_sets_allowances_and_protection(tab, project):
    sign_in(tab, project, path="access")
    tab.get_by_text("New token…").click()
    tab.get_by_label("Name", exact=True).fill("nightly")
    tab.get_by_label("runner", exact=True).check()
    press(tab, "Create the token")
    assert "A runner's token needs" in text(tab)
    tab.get_by_role("checkbox", name="Test").check()
    press(tab, "Create the token")
    token = tab.locator(".token").inner_text()
    assert project.request("GET", "diff?old=Test@1", token).ok
    assert token not in tab.url
    tab.get_by_label("Pattern").fill("vault:secret/dev/*")
    press(tab, "Allow")
    assert token not in tab.content()
    assert project.direct.admin.allowances() == [("Development", "vault:secret/dev/*")]
    press(tab, "Remove")
    assert not project.direct.admin.allowances()
    press(tab, "Save the protection")
    assert [item[:2] for item in project.direct.changes.protections()] == [("Development", 1)]
    tab.get_by_role("row", name="nightly").get_by_text("Revoke…").click()
    press(tab, "Revoke nightly")
    assert [t.name for t in project.direct.admin.tokens() if t.revoked] == ["nightly"]


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("compare?old=Prod&new=Test", 404, "There is no environment"),
        ("compare?old=Test&old_at=99", 404, "99"),
        ("compare?old=Test&new=Test", 200, "Both sides are the same"),
        ("history?group=hr", 404, "There is no group"),
        ("history?page=999999999999", 200, "latest"),
        ("rollback?to=2", 200, "nothing to roll back"),
        ("changes/7", 404, "There is no change request 7"),
        ("audit?since=yesterday", 400, "That is not a valid date"),
    ],
)
def test_a_mistaken_address_is_explained(tab, project, path, status, said):
    assert sign_in(tab, project, path=path).status == status
    assert said in text(tab)


def test_an_empty_project_has_every_page(tab, server):
    project = server.project()
    sign_in(tab, project)
    for path in ("compare", "history", "changes", "audit", "access"):
        assert tab.goto(f"{server.url}/ui/{project.name}/{path}").ok, path
