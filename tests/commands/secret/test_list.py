"""`ctx secret list`."""

import re
from types import SimpleNamespace

import pytest

from configsvc.commands.secret import list as listing
from configsvc.model.problems import Problem
from tests.support.workspaces import one_group, snapshot

SECRET = "canary-Zq8"
ESTATE = {
    "schemas/db.yaml": """
        variables:
          host: {default: {env: DB_HOST}}
          password: {secret: true}
          url: {default: {template: "db://etl:${password}@x"}}
          unmarked: {default: plain}
        """,
    "schemas/erp.yaml": """
        variables:
          token: {secret: true, per_customer: true}
          note: {default: plain}
          spare: {secret: true, required: false}
        """,
    "schemas/jobs/load.yaml": "uses: [db.url]",
    "schemas/jobs/own.yaml": "uses: [db]\nvariables: {pin: {secret: true}}",
    "schemas/jobs/sync.yaml": "uses: [erp.token]",
    "schemas/jobs/notes.yaml": "uses: [erp.note]",
    "environments/Dev/db.yaml": "password: {env: DB_PASSWORD}",
    "environments/Dev/jobs/own.yaml": "password: {file: /run/own}\nunmarked: {vault: secret/dev/own#x}",
    "environments/Dev/jobs/load/night.yaml": "db.password: {env: NIGHT}",
    "environments/Dev/customers/acme.yaml": "erp.token: {env: ACME}",
    "environments/Dev/customers/acme/sync.yaml": "erp.token: {env: ACME_SYNC}",
    "environments/Dev/customers/zeta.yaml": 'erp.note: {template: "${db.password}"}',
}


def table(result):
    return [re.split(r"\s{2,}", line) for line in result.out.splitlines()[1:]]


def listed(folder, *args, env=None):
    return folder.run("secret", "list", "--env", "Dev", *args, env=env)


def test_every_secret_is_listed_with_its_place_and_its_jobs(folder):
    result = listed(folder.write(ESTATE))

    assert table(result) == [
        ["db.password", "env:DB_PASSWORD", "load and notes"],
        ["db.password", "job load, instance night", "env:NIGHT", "load"],
        ["db.password", "job own", "file:/run/own", "own"],
        ["db.unmarked", "job own", "vault:secret/dev/own#x", "own"],
        ["erp.spare", "(no value: optional)", "none"],
        ["erp.token", "customer acme", "env:ACME", "none"],
        ["erp.token", "customer zeta", "(no value yet)", "sync"],
        ["erp.token", "job sync, customer acme", "env:ACME_SYNC", "sync"],
        ["job.pin", "job own", "(no value yet)", "own"],
    ]
    assert (result.status, result.err) == (0, "Dev has 5 secrets with 9 values: 2 missing.\n")


def test_json_has_each_value(folder):
    secrets = listed(folder.write(ESTATE), "--format", "json").json["secrets"]

    assert secrets[1] == {
        "variable": "db.unmarked",
        "jobs": ["own"],
        "values": [
            {"job": "own", "instance": None, "customer": None, "kind": "vault", "from": ["vault:secret/dev/own#x"]}
            | {"file": "environments/Dev/jobs/own.yaml", "line": 2, "status": None, "rollout": None}
        ],
    }
    assert [value["status"] for value in secrets[3]["values"]] == [None, "missing", None]


def test_a_child_environment_does_not_have_its_parents_secret(folder):
    folder.write(
        one_group("password: {secret: true}", "password: {env: A}") | {"environments/Kid.yaml": "extends: Dev"}
    )

    assert table(folder.ok("secret", "list", "--env", "kid")) == [["g.password", "(no value yet)", "none"]]


@pytest.mark.parametrize(
    ("declared", "written", "text", "status"),
    [
        pytest.param("", "{env: A}", SECRET, "ok", id="set"),
        pytest.param("", "{env: B}", SECRET, "missing", id="unset"),
        pytest.param("", "{file: nowhere}", SECRET, "missing", id="no-file"),
        pytest.param("", "{vault: secret/a#b}", SECRET, "unreadable", id="no-address"),
        pytest.param("", "null", SECRET, "missing", id="no-value"),
        pytest.param("", "{env: A}", "", "invalid", id="empty"),
        pytest.param("type: int", "{env: A}", SECRET, "invalid", id="wrong-type"),
        pytest.param("", SECRET, "", "invalid", id="in-clear-text"),
        pytest.param("required: false", "{env: B}", SECRET, "ok", id="optional"),
        pytest.param("", '{template: "x${env:B}"}', SECRET, "missing", id="in-a-template"),
    ],
)
def test_live_says_what_a_run_would_lack(folder, declared, written, text, status):
    folder.write(one_group(f"s: {{secret: true, {declared}}}", f"s: {written}"))
    result, as_json = (listed(folder, "--live", "--format", form, env={"A": text}) for form in ("table", "json"))

    assert table(result)[0][2] == as_json.json["secrets"][0]["values"][0]["status"] == status
    assert result.status == as_json.status == len(as_json.json["problems"]) == int(status != "ok")
    assert SECRET not in result.both + as_json.both


def test_live_tells_denied_from_missing(folder, vault):
    vault.write("secret/listed/a", {"password": SECRET})
    declared = "\n".join(f"{name}: {{secret: true}}" for name in "abc")
    folder.write(one_group(declared, "".join(f"{name}: {{vault: secret/listed/{name}#password}}\n" for name in "abc")))
    result = listed(folder, "--live", env=vault.environ("secret/listed/a", "secret/listed/b"))

    assert [row[2] for row in table(result)] == ["ok", "missing", "denied"]
    assert result.status == 4
    assert SECRET not in result.both


def test_a_sealed_value_is_listed_by_its_id_even_while_it_waits_to_be_resealed(keyed):
    keyed.seal("s", SECRET)
    keyed.keygen("new", "--env", "Dev")

    assert re.fullmatch("sealed:[0-9a-f]{12}", table(listed(keyed))[0][1])
    assert [table(listed(keyed, "--live", env=keyed.holding(key)))[0][2] for key in ("Dev", "new")] == [
        "ok",
        "no private key",
    ]


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("secret-missing", "missing"),
        ("secret-deleted", "deleted or disabled"),
        ("vault-secret-destroyed", "deleted"),
        ("secret-key-missing", "wrong #KEY"),
        ("vault-field-missing", "wrong #KEY"),
    ],
)
def test_live_says_in_what_way_a_secret_is_absent(code, status):
    files = one_group("s: {secret: true}", "s: {aws: prod/hr#password}")
    providers = SimpleNamespace(read=lambda wanted, leases: dict.fromkeys(wanted, Problem(code, "Cannot read it.")))

    assert listing.list_secrets(snapshot(files), "Dev", providers)[0].values[0].status == status


def test_a_row_for_many_computed_values_says_where_their_inputs_are_kept(folder):
    files = {f"environments/Dev/customers/c{at}.yaml": f'g.s: {{template: "${{env:C{at}}}"}}' for at in range(4)}
    result = listed(folder.write(one_group("s: {secret: true, per_customer: true}", "") | files))

    assert table(result)[0][1:3] == ["4 customers", "computed from env:..."]


def test_live_creates_no_credentials():
    class Leasing:
        def read(self, references, leases):
            assert not leases
            return {}

    files = one_group("s: {secret: true}", "s: {vault: database/creds/etl#password}")

    assert listing.list_secrets(snapshot(files), "Dev", Leasing())[0].values[0].status == "not checked"


def test_a_revision_is_listed_without_a_password_that_it_holds(folder):
    folder.write(one_group("s: {}", f"s: {SECRET}")).ok("push", "-m", "One", env={"CTX_AUTHOR": "ann"})
    folder.write(one_group("s: {secret: true}", "s: {env: A}")).ok("push", "-m", "Two", env={"CTX_AUTHOR": "ann"})

    assert table(listed(folder, "--at", "1")) == [["g.s", "(literal, at environments/Dev/g.yaml:1)", "none"]]
    assert SECRET not in listed(folder, "--at", "1", "--live", "--format", "json").both


def test_a_broken_file_is_refused_since_it_may_hide_a_secret(folder):
    result = listed(folder.write(ESTATE | {"environments/Dev/db.yaml": "password: {"}))

    assert (result.status, result.out) == (1, "")
    assert "environments/Dev/db.yaml" in result.err


def large_estate(size):
    files = {"schemas/erp.yaml": "variables: {token: {secret: true, per_customer: true}}"}
    for at in range(size):
        files[f"schemas/g{at}.yaml"] = "variables: {password: {secret: true}}"
        files[f"schemas/jobs/j{at}.yaml"] = f"uses: [erp, g{at}]"
        files[f"environments/Dev/g{at}.yaml"] = "" if at == 9 else f"password: {{env: P{at}}}"
        files[f"environments/Dev/customers/c{at}.yaml"] = f"erp.token: {{env: C{at}}}"
    return files


def test_a_large_estate_fits_a_screen_and_leads_with_what_is_missing(folder):
    result = listed(folder.write(large_estate(60)))

    assert table(result)[:2] == [
        ["g9.password", "(no value yet)", "j9"],
        ["erp.token", "60 customers", "env:...", "j0, j1 and 58 more"],
    ]
    assert result.err == "Dev has 61 secrets with 120 values: 1 missing.\nTo see 21 more rows, add --all.\n"
    assert len(listed(folder, "--live").both.splitlines()) < 60
    assert len(table(listed(folder, "--all"))) == 120


def test_jobs_are_not_planned_for_each_customer(monkeypatch):
    planned, plan_for = [], listing.plan_for
    monkeypatch.setattr(listing, "plan_for", lambda *args: planned.append(args) or plan_for(*args))
    listing.list_secrets(snapshot(large_estate(30)), "Dev")

    assert len(planned) == 1 + 30 + 30
