"""`ctx rollout add`, `list`, `finish` and `cancel`."""

from datetime import UTC, datetime, timedelta

import pytest

FILE = "environments/Production/rollouts/pool.yaml"
PAST, LATER, LAST = "2020-01-01T00:00Z", "2090-01-01T00:00Z", "2091-01-01T00:00Z"
CANARY = ("--first-customer=acme", f"--from={PAST}")
PRODUCTION = "--env=Production"


@pytest.fixture
def named(example):
    """The example, published to a store that its runs read."""
    example.write({"ctx.yaml": "store: sqlite:///../named.db\n"}).ok("push", "-m", "Start")
    return example


def add(folder, *options, value="hr_db.pool_max=12"):
    return folder.run("rollout", "add", "pool", value, PRODUCTION, *options)


def listed(folder, **options):
    return folder.ok("rollout", "list", "--format=json", **options).json["rollouts"]


def pool(folder, *options):
    return int(folder.ok("get", "hr_db.pool_max", PRODUCTION, *options).out)


def refused(folder, *words):
    before = folder.tree()
    result = folder.run("rollout", *words)
    assert result.status
    assert folder.tree() == before
    return result.err


def test_add_writes_the_document(example):
    options = "--from=2090-01-09 03:00+01:00", "--first-customer=acme", "--first-job=export_payroll", "--then=1d"
    result = add(example, *options, "--after-successes=3", "--for=2w", "--description=yes", "hr_db.database=007")

    assert result.status == 0, result.err
    assert example.text(FILE) == (
        'description: "yes"\n'
        "set:\n"
        "  hr_db.pool_max: 12\n"
        '  hr_db.database: "007"\n'
        "stages:\n"
        "  - {from: 2090-01-09T03:00+01:00, jobs: [export_payroll], customers: [acme]}\n"
        "  - {from: 2090-01-10T03:00+01:00, after_successes: 3}\n"
        "until: 2090-01-23T03:00+01:00\n"
    )
    example.ok("validate")


def test_add_takes_times_from_the_present(example):
    add(example, "--from=+1h", "--first-customer=acme", "--then=+1h", "--until=+3h")

    [found] = listed(example)
    times = [*(stage["from"] for stage in found["stages"]), found["until"]]
    assert [round((datetime.fromisoformat(t) - datetime.now(UTC)) / timedelta(hours=1)) for t in times] == [1, 2, 3]


def test_add_says_that_a_jobs_variable_needs_the_job(example):
    assert "name the job" in refused(example, "add", "pool", "batch_size=7", PRODUCTION)


def test_a_temporary_override_begins_at_once(example):
    add(example, "--job=load_employees", "--for=6h", value="batch_size=7")

    [found] = listed(example)
    assert timedelta(hours=5) < datetime.fromisoformat(found["until"]) - datetime.now(UTC) <= timedelta(hours=6)
    assert example.ok("get", "batch_size", PRODUCTION, "--job=load_employees").out == "7\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        pytest.param(
            "--from=2090-01-01T02:00", "needs a zone. For this machine's, write 2090-01-01T02:00", id="no-zone"
        ),
        pytest.param("--until=2090-01-01", "needs a zone", id="date-alone"),
        pytest.param("--from=Saturday", "write a time like", id="not-a-time"),
        pytest.param(f"--until={LATER} --for=1h", "not both", id="two-ends"),
        pytest.param(f"--from={PAST} --for=1h", "in the past", id="already-over"),
        pytest.param("--for=999999y", "too far", id="overflow"),
        pytest.param("--first-customer=acme --then=2d --for=1d", "before its last stage", id="ends-too-soon"),
        pytest.param(f"--first-customer=acme --then={PAST}", "before --from", id="out-of-order"),
        pytest.param("--after-successes=1", "need --first-customer", id="no-first-stage"),
        pytest.param("--first-customer=acne", 'Did you mean "acme"', id="misspelt-customer"),
        pytest.param("hr_db.prot=1", "hr_db.port", id="misspelt-variable"),
        pytest.param("hr_db.port=x", "hr_db.port", id="wrong-type"),
        pytest.param("hr_db.log_level=DEBUG", "No debug logging here", id="broken-rule"),
        pytest.param("hr_db.password=canary4711", "--rollout pool", id="clear-secret"),
    ],
)
def test_add_refuses_and_writes_nothing(example, words, said):
    err = refused(example, "add", "pool", "hr_db.pool_max=12", PRODUCTION, *words.split())
    assert said in err
    assert "canary4711" not in err


@pytest.mark.parametrize(
    ("name", "said"), [("POOL", "already has"), ("../x", "cannot be the name"), ("a=b", "name before the values")]
)
def test_add_refuses_a_name(example, name, said):
    add(example)
    assert said in refused(example, "add", name, "hr_db.port=1", PRODUCTION)


@pytest.mark.parametrize(
    ("options", "cells"),
    [
        pytest.param([f"--from={LATER}"], ["0 of 1", "nobody", "everyone at 20"], id="scheduled"),
        pytest.param([*CANARY, f"--then={LATER}"], ["1 of 2", "customer acme", "everyone at 20"], id="first-stage"),
        pytest.param([*CANARY, "--after-successes=2"], ["everyone after 2 more good runs"], id="waiting"),
        pytest.param([*CANARY, "--then=1d"], ["2 of 2", "everyone", "rollout finish"], id="everyone"),
        pytest.param(["--job=export_payroll", f"--until={LAST}"], ["job export_payroll", "ends at 209"], id="override"),
    ],
)
def test_list_says_who_has_it_and_what_is_next(example, options, cells):
    add(example, *options)
    row = example.ok("rollout", "list", PRODUCTION).out.splitlines()[1]
    assert [cell for cell in cells if cell not in row] == []
    assert not (example.root / ".ctx/store.db").exists()


def test_list_tells_published_and_unpublished_apart(named):
    def versions():
        return [(each["published"], each["in_files"], each["stages_begun"]) for each in listed(named)]

    add(named)
    assert versions() == [(False, True, 0)]
    named.ok("push", "-m", "Roll out")
    named.write({FILE: f"# Only a comment.\n{named.text(FILE)}"})
    assert versions() == [(True, True, 1)]
    named.write({FILE: named.text(FILE).replace("pool_max: 12", "pool_max: 13")})
    assert versions() == [(True, False, 1), (False, True, 0)]
    assert "is not published as it is" in refused(named, "finish", "pool", PRODUCTION)


def test_list_shows_runs_and_a_pause(named):
    run = ("run", PRODUCTION, "--job=load_employees", "--customer=acme", "--")
    named.ok(*run, "true")
    add(named, "--first-customer=acme", f"--then={LATER}", value="hr_db.port=1")
    named.ok("push", "-m", "Roll out")
    named.ok(*run, "true")
    named.run(*run, "false")

    [found] = listed(named)
    assert (found["runs"]["succeeded"], found["runs"]["failed"]) == (1, 1)
    assert f"paused by the run {found['paused']['run']}" in named.ok("rollout", "list").out


def test_finish_changes_no_value_and_names_the_environments_that_inherit(named):
    add(named, f"--until={LAST}")
    named.ok("push", "-m", "Roll out")
    before = pool(named), pool(named, "--job=load_employees")

    said = named.ok("rollout", "finish", "pool", PRODUCTION).err
    named.ok("push", "-m", "Finish")

    assert "the values no longer end at 209" in said
    assert "Staging now inherits the new values." in said
    assert (pool(named), pool(named, "--job=load_employees")) == before == (12, 20)
    assert listed(named) == []


def test_finish_names_no_environment_that_has_its_own_value(example):
    add(example, value="hr_db.host=new.example.com")
    assert "inherit" not in example.ok("rollout", "finish", "pool", PRODUCTION).err


def test_a_customers_override_has_reached_everyone_with_that_customer(example):
    add(example, "--customer=acme", *CANARY, value="hr_db.port=1")
    example.ok("rollout", "finish", "pool", PRODUCTION)
    assert "hr_db.port: 1\n" in example.text("environments/Production/customers/acme.yaml")


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        pytest.param(f"stages: [{{from: {LATER}}}]", "not reached everyone", id="not-begun"),
        pytest.param(f"stages: [{{from: {PAST}, customers: [acme, globex]}}]", "no stage for everyone", id="canary"),
        pytest.param(
            f"stages: [{{from: {PAST}, customers: [acme]}}, {{from: {PAST}, after_successes: 1}}]",
            "not reached everyone",
            id="waiting",
        ),
        pytest.param(f"stages: [{{from: {PAST}}}]\nuntil: 2021-01-01T00:00Z", "has ended", id="ended"),
        pytest.param(f"stages: [{{from: {PAST}}}]\nuntill: {LAST}", "untill", id="invalid"),
    ],
)
def test_finish_refuses_unless_everyone_has_it(example, rest, said):
    example.write({FILE: f"set: {{hr_db.pool_max: 12}}\n{rest}\n"})
    assert said in refused(example, "finish", "pool", PRODUCTION)


def test_finish_refuses_a_fold_that_would_change_a_value(example, monkeypatch):
    add(example)
    monkeypatch.setattr("configsvc.commands.rollout.finish.folded", lambda *_: {FILE: None})
    assert "would change this value" in refused(example, "finish", "pool", PRODUCTION)


def test_cancel_says_who_goes_back(named):
    add(named, *CANARY)
    named.ok("push", "-m", "Roll out")

    said = named.ok("rollout", "cancel", "pool", PRODUCTION).err

    assert "Once you push this, the old values are back for customer acme." in said
    assert pool(named, "--customer=acme") == 12
    named.ok("push", "-m", "Cancel")
    assert pool(named, "--customer=acme") == 10


def test_cancel_needs_neither_a_valid_document_nor_the_store(named):
    named.write({FILE: "set: ["})
    (named.root.parent / "named.db").unlink()
    assert "could not say who has" in named.ok("rollout", "cancel", "pool", PRODUCTION).err
    assert FILE not in named.tree()


def test_an_unknown_name_gets_a_suggestion(example):
    add(example)
    assert 'Did you mean "pool"' in refused(example, "cancel", "pol", PRODUCTION)


def test_list_cancel_and_finish_through_a_server(example, server):
    served = {"env": server.project().environ}
    add(example, *CANARY)
    example.ok("rollout", "add", "port", "hr_db.port=1", PRODUCTION, f"--from={PAST}")
    example.ok("push", "-m", "Roll out", **served)
    assert [(each["published"], each["stages_begun"]) for each in listed(example, **served)] == [(True, 1), (True, 1)]

    assert "no stage for everyone" in example.run("rollout", "finish", "pool", PRODUCTION, **served).err
    assert "back for customer acme" in example.ok("rollout", "cancel", "pool", PRODUCTION, **served).err
    example.ok("rollout", "finish", "port", PRODUCTION, **served)
    example.ok("push", "-m", "Finish", **served)

    assert listed(example, **served) == []
    assert example.ok("get", "hr_db.port", PRODUCTION, **served).out == "1\n"
