"""The log, the audit and blame show every revision that changed what a job or a customer gets."""

import random
import re
from contextlib import closing

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.review.diff.previews import previews
from configsvc.store.local.project import Project
from tests.support.workspaces import encoded

PRODUCTION = ("--env", "Production")
JOB, ACME = ("--job", "export_payroll"), ("--customer", "acme")


@pytest.fixture
def busy(team):
    for verb, *what in [
        ("set", "hr_db.pool_min=2", *JOB),  # 2
        ("set", "hr_db.pool_min=3", "--job", "load_employees"),  # 3
        ("unset", "hr_db.pool_min", *JOB),  # 4
        ("set", "dwh_db.dwh_port=1", *ACME),  # 5
        ("set", "dwh_db.dwh_port=2", "--customer", "globex"),  # 6
        ("unset", "dwh_db.dwh_port", *ACME),  # 7
        ("set", "hr_db.port=9"),  # 8
    ]:
        team.ok(verb, *what, *PRODUCTION)
        team.publish(f"{verb} {what[0]}")
    return team


def logged(team, *flags):
    return [entry["revision"] for entry in team.report("log", *flags)["revisions"]]


def test_the_log_the_audit_and_blame_follow_an_override_that_came_and_went(busy):
    assert logged(busy, *JOB) == [8, 4, 2, 1]
    assert logged(busy, *JOB, "-n", "2") == [8, 4]
    assert logged(busy, *JOB, "--env", "Test") == [1]
    assert logged(busy, *ACME, "--group", "dwh_db") == [7, 5, 1]
    assert logged(busy, *ACME) == [8, 7, 5, 4, 3, 2, 1]
    assert logged(busy, *ACME, *JOB) == [8, 4, 2, 1]
    for flags, expected in ((JOB, [8, 4, 2, 1]), (ACME, [8, 7, 5, 4, 3, 2, 1])):
        assert [entry["revision"] for entry in busy.report("audit", *flags, *PRODUCTION)["entries"]] == expected
    (removed,) = busy.report("blame", "hr_db", *PRODUCTION, *JOB)["removed"]
    assert (removed["variable"], removed["job"], removed["revision"]) == ("hr_db.pool_min", "export_payroll", 4)
    assert re.search(r"customer acme +\(override removed\) +7 ", busy.ok("blame", "dwh_db", *PRODUCTION, *ACME).out)


def test_a_name_that_never_existed_is_refused_and_one_that_is_gone_is_not(team):
    (team.root / "schemas/jobs/export_payroll.yaml").unlink()
    for path in team.root.glob("environments/**/export_payroll.yaml"):
        path.unlink()
    team.publish("Retire")

    assert logged(team, *JOB) == [2, 1]
    assert 'Did you mean "load_employees"' in team.run("log", "--job", "load_employes").err
    assert 'Did you mean "acme"' in team.run("log", "--customer", "acmee").err


def test_a_token_cannot_ask_about_a_job_outside_its_scope(server):
    project = server.project().publish(START)
    token = project.new_token("viewer", jobs=["one"])

    statuses = [project.request("GET", f"revisions?job={job}", token).status_code for job in ("one", "two", "none")]

    assert statuses[0] == 200
    assert statuses[1] == statuses[2] != 200


START = {
    "schemas/a.yaml": 'variables: {x: {default: "0"}, y: {default: {template: "${b.z}!"}}}\n',
    "schemas/b.yaml": 'variables: {z: {default: "0"}, w: {default: "0"}}\n',
    "schemas/jobs/one.yaml": "uses: [a]\n",
    "schemas/jobs/two.yaml": "uses: [b.w]\n",
    "environments/Dev/customers/acme.yaml": "",
    "environments/Dev/customers/globex.yaml": "",
}
EDITS = {
    "environments/Dev/a.yaml": ["x"],
    "environments/Dev/b.yaml": ["z", "w"],
    "environments/Dev/jobs/one.yaml": ["a.x"],
    "environments/Dev/jobs/two.yaml": ["b.w"],
    "environments/Dev/customers/acme.yaml": ["a.y", "b.z"],
    "environments/Dev/customers/globex.yaml": ["b.z"],
    "environments/Dev/customers/acme/two.yaml": ["b.w"],
}


@pytest.mark.parametrize("seed", range(4))
def test_the_log_equals_a_walk_of_every_context(tmp_path, seed):
    chance = random.Random(seed)
    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        project, head = Project(database, "default"), 1
        project.push(0, encoded(START), Authorship("ann", "Start"))
        for step in range(25):
            path = chance.choice(list(EDITS))
            text = "".join(f"{name}: v{step}\n" for name in EDITS[path] if chance.random() < 0.6)
            head = project.push(head, {path: text.encode()}, Authorship("ann", "Edit")).revision.number

        def given(number, job, customer):
            plan = select(project.open_revision(number).snapshot, Selection("Dev", job, customer=customer))
            values = previews(plan)
            return {name: values[key].fingerprint for name, key in plan.selected}

        for job, customer in [("one", None), ("two", None), (None, "acme"), (None, "globex"), ("two", "acme")]:
            jobs, customers = (
                [job] if job else [None, "one", "two"],
                [customer] if customer else [None, "acme", "globex"],
            )
            states = [None, *([given(n, j, c) for j in jobs for c in customers] for n in range(1, head + 1))]
            expected = [number for number in range(head, 0, -1) if states[number] != states[number - 1]]
            assert [e.revision.number for e in project.log(None, None, 99, job=job, customer=customer)] == expected
