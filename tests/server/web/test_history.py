"""The pages mask what was ever a secret, and show every revision that changed what a job or a customer gets."""

import pytest

from configsvc.model.definitions import MASK
from configsvc.model.revisions import Authorship
from tests.server.web.test_groups_jobs_and_values import User, words
from tests.support.sign_in import signed_in

SCHEMA, VALUES = "schemas/db.yaml", "environments/Prod/db.yaml"
JOB, ACME = "environments/Prod/jobs/load.yaml", "environments/Prod/customers/acme.yaml"
OPEN = {
    SCHEMA: 'variables: {pin: {default: leak-default}, size: {default: 1}, url: {default: {template: "x/${pin}"}}}',
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/other.yaml": "uses: [db]",
    VALUES: 'pin: "leak-${nothing}"',
    JOB: 'pin: {template: "leak-${db.size}"}',
    ACME: "",
    "environments/Test/db.yaml": "pin: {env: UNSET, default: leak-test}",
}
MARKED = {
    SCHEMA: "variables: {pin: {secret: true}, size: {default: 1}}",
    VALUES: "pin: {env: PIN}",
    JOB: "",
    "environments/Test/db.yaml": "pin: {env: TEST_PIN}",
}
PAGES = [
    "groups/db",
    "jobs/load?env=Prod",
    "values/db.pin?env=Prod",
    "values/db.pin?env=Test",
    "values/db.pin?env=Prod&job=load",
    "values/db.pin?env=Test&job=other",
    "values/db.url?env=Prod",
    "search?q=pin",
    "blame/db?env=Prod",
    "history/1",
    "history/3",
    "compare?old=Prod&new=Test",
    "rollback?to=2",
]


def test_no_page_shows_a_secret_that_a_rollback_has_brought_back(server):
    project = server.project().publish(OPEN)
    user = User(project)
    assert all("leak" in str(user.open(page)) for page in ("search?q=pin", "groups/db", "history/1"))

    project.publish(MARKED).direct.rollback("1", Authorship("ann", "Back"), None, None)

    texts = {page: str(user.open(page)) for page in PAGES}
    assert [page for page, text in texts.items() if "leak" in text or MASK not in text] == []
    assert not user.open("search?q=leak").select("tbody tr")


def test_spring_is_refused_an_old_value_that_it_would_expand_and_log(server):
    project = server.project().publish(OPEN)

    def fetch():
        return project.request(
            "GET",
            f"/spring/{project.name}/other/Prod/1",
            headers={"accept": "application/vnd.spring-cloud.config-server."},
        )

    assert fetch().status_code == 200
    project.publish(MARKED)

    assert ("unwritable-value" in fetch().text, "leak" in fetch().text) == (True, False)


@pytest.fixture
def busy(server):
    """Revisions 2 and 3 set and remove a job's override, and 4 and 5 a customer's for another job."""
    project, special = server.project().publish(OPEN | {JOB: ""}), "environments/Prod/customers/globex/other.yaml"
    for files in ({JOB: "size: 2"}, {JOB: ""}, {special: "size: 3"}, {special: ""}):
        project.publish(files)
    return User(project)


@pytest.mark.parametrize(
    ("query", "numbers"),
    [("job=load", [3, 2, 1]), ("group=LOAD", [3, 2, 1]), ("job=other", [5, 4, 1]), ("customer=globex", [5, 4])],
)
def test_the_history_has_the_revisions_of_a_job_or_a_customer(busy, query, numbers):
    assert [int(cell.text) for cell in busy.open(f"history?{query}").select("tbody td.number")] == numbers


def test_the_audit_and_blame_have_an_override_that_was_removed(busy):
    links = busy.open("audit?job=load&env=Prod").select("tbody a[href*='/history/']")
    assert [link["href"].rpartition("/")[2] for link in links] == ["3", "2", "1"]
    rows = (" ".join(map(words, row("td"))) for row in busy.open("blame/db?env=Prod").select("tbody tr"))
    assert [row.partition(":")[0] for row in rows if "removed" in row] == [
        "job load override removed 3",
        "job other, customer globex override removed 5",
    ]


def test_blame_starts_in_an_environment_that_has_the_group(server):
    files = {"schemas/creds.yaml": "environments: [Prod]\nvariables: {user: {default: etl}}"}
    project = server.project().publish(files | {"environments/Dev.yaml": "", "environments/Prod.yaml": ""})
    browser, address = signed_in(project), f"/ui/{project.name}/blame/creds"

    first, elsewhere = browser.get(address), browser.get(f"{address}?env=Dev")

    assert (first.status_code, elsewhere.status_code) == (200, 200)
    assert "creds in Prod" in first.text
    assert "This group has no values here" in elsewhere.text
