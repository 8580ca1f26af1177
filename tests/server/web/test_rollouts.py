"""The group, job and value pages show what is in force, and name the rollout."""

import pytest

from tests.server.estate import FILES
from tests.server.web.test_groups_jobs_and_values import User, words

PAST, LATER = "2020-01-01T00:00Z", "2100-01-01T00:00Z"
ROLLOUTS = {
    "move": f"set: {{db.host: moved}}\nstages: [{{from: {PAST}, customers: [acme, globex]}}, {{from: {LATER}}}]",
    "port": f"set: {{db.port: 6543}}\nstages: [{{from: {PAST}}}]\nuntil: {LATER}",
    "later": f"set: {{db.ratio: 0.5}}\nstages: [{{from: {LATER}}}]",
    "ended": f"set: {{db.ratio: 0.7}}\nstages: [{{from: {PAST}}}]\nuntil: 2021-01-01T00:00Z",
}


@pytest.fixture(scope="module")
def project(server):
    customers = {f"environments/Prod/customers/{name}.yaml": "" for name in ("acme", "globex")}
    rollouts = {f"environments/Prod/rollouts/{name}.yaml": text for name, text in ROLLOUTS.items()}
    return server.project().publish(FILES | customers | rollouts)


def test_the_grid_shows_what_everyone_gets_and_names_the_other_rollouts(project):
    rows = User(project).open("groups/db").select("tbody tr")
    assert [words(row.select("td")[-1]) for row in rows[:3]] == [
        "prod rollout move, for some runs",
        "6543 rollout port",
        "0.10 default rollout later, not begun",
    ]


@pytest.mark.parametrize(("query", "shown"), [("", "host prod"), ("&customer=acme", "host moved rollout move")])
def test_a_job_has_the_rollouts_of_its_customer(project, query, shown):
    assert words(User(project).open(f"jobs/load?env=Prod{query}").select_one("#host summary")) == shown


def test_a_value_shows_the_stages_and_its_form_starts_from_the_ordinary_files(project):
    page = User(project).open("values/db.port?env=Prod")
    assert words(page.select_one(".now")) == "6543 rollout port"
    assert "from the rollout port" in words(page)
    assert "6543 Stage 1 everyone, from 2020-01-01 00:00 UTC in force" in words(page.select_one(".rollout"))
    assert page.select_one("#text").text.strip() == "5432"


def test_a_customers_viewer_sees_its_own_value_and_no_other_customer(project):
    user = User(project, project.new_token("viewer", customers=["acme"]))
    page = user.open("values/db.host?env=Prod&customer=acme")
    assert words(page.select_one(".now")) == "moved rollout move"
    assert "globex" not in str(page)
