"""Pages say who did what and how much of it they show, and find what exists, over HTTP."""

import pytest

from configsvc.model.revisions import Authorship
from tests.server.web.test_bad_input import requested
from tests.server.web.test_groups_jobs_and_values import DB, FILES, User, words


@pytest.fixture
def project(server):
    return server.project().publish(FILES).allow("Prod", "env:SERVER_SECRET")


def results(user, asked):
    rows = user.open(f"search?q={asked}").select("tbody tr")
    return {row.a.text: [words(part) for part in row.select("dt, dd")] for row in rows}


def test_a_revision_names_its_approver_and_request_to_those_who_may_see_it(project):
    requested(project)
    project.direct.changes.approve(1, None, "bob")
    user = User(project)
    facts = user.open("history/2").select_one(".facts")
    assert "by bob in change request 1" in words(facts)
    assert facts.a["href"].endswith("/changes/1")
    assert "Approved" not in words(user.open("history/1"))
    assert "bob" not in words(User(project, project.new_token("viewer", environments=["Stage"])).open("history/2"))


def test_a_long_revision_says_at_the_top_what_the_page_covers(project):
    project.publish({f"schemas/g{n:02}.yaml": "variables: {x: {default: 1}}" for n in range(25)})
    user = User(project)
    page = user.open("history/2?page=2")
    assert "only 10 of 25 groups and jobs, from g10 to g19" in words(page.select_one(".part"))
    links = {link.text: link["href"].partition("/history/")[2] for link in page.select(".part a")}
    assert links == {"First": "2", "Previous": "2?page=1", "Next": "2?page=3", "Last": "2?page=3"}
    assert "Prod 10 on this page" in map(words, page.select("summary"))
    narrowed = user.open("history/2?group=G24")
    assert narrowed.select_one("form[action$='history/2'] [name=group]")["value"] == "G24"
    assert not narrowed.select(".part")


def test_a_long_request_says_so_above_its_rows(project):
    project.direct.changes.protect("Prod", 1, "etl")
    schema = "variables:\n" + "".join(f"  x{n}: {{default: 1}}\n" for n in range(150))
    project.direct.push(1, {"schemas/big.yaml": schema.encode()}, Authorship("ann", "Many"))
    first = User(project).open("changes/1?page=2").select_one(".part, .differences")
    assert "only changes 201 to 300 of 300" in words(first)


def test_search_finds_jobs_and_their_own_variables(project):
    user = User(project)
    assert [*results(user, "month")] == ["job.month"]
    project.publish({"schemas/jobs/other.yaml": "uses: [db]\nvariables: {batch_size: {default: 9, type: int}}"})
    assert results(user, "batch_size") == {"job.batch_size": ["Default", "9"]}
    assert results(user, "OTHER") == {"db.high": ["Prod, job other", "77"], "job.batch_size": ["Default", "9"]}
    assert user.open("search?q=OTHER").select_one(".chips a")["href"].endswith("/jobs/other")
    assert not results(User(project, project.new_token("viewer", jobs=["load"])), "batch_size")


@pytest.mark.parametrize(
    ("asked", "values"),
    [
        pytest.param("db.host", ["Prod", "prod.example", "Stage", "stage.example"], id="by name"),
        pytest.param("Stage db.host", ["Stage", "stage.example"], id="in an environment"),
        pytest.param("db.low prod", ["Default", "1"], id="a default"),
        pytest.param("stage db.note", ["Prod, customer acme", "for-acme"], id="inherited"),
    ],
)
def test_a_match_shows_its_values(project, asked, values):
    assert next(iter(results(User(project), asked).values())) == values


def test_a_secrets_form_offers_no_default(project):
    user = User(project)
    page = user.open("values/db.password?env=Prod")
    assert not page.select("[name=fallback]")
    assert "HR_PASSWORD" in words(page.select_one("#help"))
    assert user.open("values/db.host?env=Prod").select("[name=fallback]")


def test_a_conflict_names_who_changed_the_entry_and_not_who_published_last(project):
    content = FILES[DB]
    for number, (author, old, new) in enumerate([("cy", "big", "old"), ("bob", "10", "11"), ("di", "old", "big")], 1):
        content = content.replace(old, new)
        project.direct.push(number, {DB: content.encode()}, Authorship(author, "Edit"))
    page = User(project).save("db.high?env=Prod", 409, text="12")
    assert "bob changed this value in revision 3" in words(page)


def test_a_value_that_only_follows_its_inputs_has_no_tick(project):
    project.publish({"environments/Stage/db.yaml": FILES["environments/Stage/db.yaml"] + "high: 12\n"})
    project.publish({"environments/Stage/customers/solo.yaml": "db.high: 13\n"})
    page = User(project).open("compare?old=Stage&new=Prod")
    assert "db.url" in [code.text for code in page.select(".differences:not(.expected) th code")]
    assert {box["value"].partition("/")[0] for box in page.select("[name=names]")} == {"db.high"}


@pytest.mark.parametrize(
    ("typed", "subject"), [("DB", ["db", ""]), ("load", ["", "load"]), ("jobs/LOAD", ["", "load"])]
)
def test_history_takes_a_group_or_job_in_any_letter_case(project, typed, subject):
    page = User(project).open(f"history?group={typed}")
    assert [page.select_one(f"[name={field}]")["value"] for field in ("group", "job")] == subject
    assert page.select("tbody tr")
