"""Refactorings follow their new names in rollouts, and change nothing that a run gets in any stage."""

from itertools import product

import pytest

from configsvc.model.renames import Renames
from configsvc.review import equivalence
from configsvc.review.equivalence import differences
from tests.support.workspaces import snapshot

MOVE, OWN = "environments/Prod/rollouts/move.yaml", "environments/Prod/rollouts/own.yaml"
GROUP = "variables: {host: {}, port: {default: '1'}, url: {default: {template: 'db://${host}'}}}"
FILES = {
    "schemas/db.yaml": GROUP,
    "schemas/twin.yaml": GROUP,
    "schemas/jobs/load.yaml": "uses: [db]\nvariables: {mode: {default: slow}}",
    "schemas/jobs/report.yaml": "uses: [twin]",
    "environments/Prod/db.yaml": "host: old",
    "environments/Prod/twin.yaml": "host: old",
    "environments/Prod/customers/acme.yaml": "",
    "environments/Prod/customers/globex.yaml": "",
    MOVE: """
        set:
          db.host: new  # The new warehouse.
          db.url: {template: 'tls://${host}:${db.port}'}
        stages:
          - {from: 2098-01-01T00:00Z, customers: [acme]}
          - from: 2098-02-01T00:00Z
            jobs: load
    """,
    OWN: """
        job: load
        customer: globex
        set:
          mode: {expr: "run.job == 'load' && run.customer == 'globex' && run.environment == 'Prod' ? port : 'no'"}
        stages: [{from: 2098-01-01T00:00Z}]
    """,
}


def exports(folder, renamed=()):
    names = dict(renamed)
    runs = product(["2097-01-01", "2098-01-15", "2098-03-01"], ["load", "report"], ["acme", "globex"])
    return [
        folder.ok(
            *("export", "--format=json", f"--now={day}T00:00Z", "--env", names.get("Prod", "Prod")),
            *("--job", names.get(job, job), "--customer", names.get(customer, customer)),
        ).json
        for day, job, customer in runs
    ]


@pytest.mark.parametrize(
    ("command", "renamed"),
    [
        pytest.param("rename group db warehouse", {}, id="group"),
        pytest.param("rename variable db.host server", {}, id="variable-that-it-sets"),
        pytest.param("rename variable db.port number", {}, id="variable-that-it-reads"),
        pytest.param("rename variable mode speed --job load", {}, id="jobs-own-variable"),
        pytest.param("rename job load import", {"load": "import"}, id="job"),
        pytest.param("rename customer acme ace", {"acme": "ace"}, id="customer-of-a-stage"),
        pytest.param("rename customer globex glob", {"globex": "glob"}, id="customer-of-an-override"),
        pytest.param("move db.host --to network", {}, id="move"),
        pytest.param("move mode --job load --to tuning", {}, id="move-from-a-job"),
        pytest.param("env rename Prod Live", {"Prod": "Live"}, id="environment"),
    ],
)
def test_every_run_gets_the_same_in_every_stage(folder, command, renamed):
    before = exports(folder.write(FILES))

    folder.ok(*command.split())

    assert exports(folder, renamed) == before
    assert {"tls://new:1", "db://old"} == {each["url"] for each in before}
    assert {"1", "slow"} == {each["mode"] for each in before if "mode" in each}
    assert "# The new warehouse." in folder.text(MOVE.replace("Prod", renamed.get("Prod", "Prod")))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        pytest.param("db.host: new", "with the rollout move in force", id="it-would-reach-the-other-groups-jobs"),
        pytest.param("db.host: new, twin.host: other", "gives different values", id="it-sets-both-differently"),
    ],
)
def test_groups_that_differ_only_during_a_rollout_are_not_merged(folder, values, message):
    before = folder.write(FILES | {MOVE: f"set: {{{values}}}\nstages: [{{from: 2098-01-01T00:00Z}}]"}).tree()

    assert message in folder.run("merge", "twin", "--into", "db").err
    assert folder.tree() == before


def test_groups_that_a_rollout_changes_alike_are_merged(folder):
    folder.write(FILES | {MOVE: "set:\n  twin.host: new\n  db.host: new\nstages: [{from: 2098-01-01T00:00Z}]"})
    before = exports(folder)

    folder.ok("merge", "twin", "--into", "db")

    assert exports(folder) == before


def test_tidy_keeps_what_a_rollout_needs_and_tidies_the_rest(folder):
    hidden = FILES["schemas/db.yaml"].replace("{host:", "{tls: {default: x, export: false}, host:")
    folder.write(FILES | {"schemas/db.yaml": hidden, MOVE: FILES[MOVE].replace("tls:", "${tls}:")})
    folder.write(
        {"environments/Prod/jobs/load.yaml": "host: old\n", "environments/Prod/jobs/report.yaml": "host: old\n"}
    )
    before = exports(folder)

    tidied = folder.ok("tidy", "--apply")

    assert exports(folder) == before
    assert not (folder.root / "environments/Prod/jobs/report.yaml").exists()
    assert "db.tls" not in tidied.both


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        pytest.param(MOVE, "new ", "other ", id="value"),
        pytest.param(MOVE, "02-01", "02-02", id="time"),
        pytest.param(MOVE, "[acme]", "[globex]", id="stage"),
        pytest.param(OWN, "'no'", "'yes'", id="value-for-a-job-and-customer"),
        pytest.param(OWN, "customer: globex", "customer: acme", id="whose-override"),
    ],
)
def test_the_proof_notices_a_change_to_a_rollout(path, old, new):
    assert differences(snapshot(FILES), snapshot(FILES), Renames()) == []
    assert differences(snapshot(FILES), snapshot(FILES | {path: FILES[path].replace(old, new)}), Renames())


def rollouts(*values):
    """Return rollouts with these values, each for a day of its own."""
    schedule = "stages: [{{from: 2098-01-0{}T00:00Z}}]\nuntil: 2098-01-0{}T00:00Z"
    files = {path: text for path, text in FILES.items() if path not in (MOVE, OWN)}
    for day, value in enumerate(values, 1):
        files[f"environments/Prod/rollouts/r{day}.yaml"] = f"set: {{{value}}}\n" + schedule.format(day, day + 1)
    return snapshot(files)


def test_the_proof_notices_a_change_that_another_rollout_hides():
    found = differences(rollouts("db.host: a", "db.host: z"), rollouts("db.host: b", "db.host: z"), Renames())

    assert found
    assert all("with the rollout r1 in force" in problem.message for problem in found)


def test_independent_rollouts_share_one_proof(monkeypatch):
    proofs, proof = [], equivalence.Proof
    monkeypatch.setattr(equivalence, "Proof", lambda *arguments: proofs.append(arguments) or proof(*arguments))
    project = rollouts("db.host: a", "db.port: '2'", "twin.host: b", "twin.port: '3'")

    assert (differences(project, project, Renames()), len(proofs)) == ([], 2)


def test_tidy_keeps_a_future_rollout_whose_end_has_the_wrong_year(folder):
    before = folder.write(FILES | {OWN: FILES[OWN].replace("job:", "until: 2020-01-01T00:00Z\n        job:")}).tree()

    assert "ends before its last stage begins" in folder.run("tidy", "--apply").err
    assert folder.tree() == before
