"""The server opens a sealed value only with a key that is allowed for its environment."""

import os
from contextlib import closing, contextmanager
from threading import Thread

import pytest

from configsvc.db.access import Access
from configsvc.db.database import Database
from configsvc.model.access import AuditQuery
from configsvc.model.sealed import key_ids, short_id
from configsvc.providers.sealed import generate_key, seal
from configsvc.resolve.plan_json import readings_from_json
from configsvc.server.dev import temporary_store
from configsvc.server.settings import SECRET_SECONDS
from configsvc.store.local.project import Project
from configsvc.workspace.folder import Workspace
from tests.server.estate import FILES, LOAD, audited, metric, refusal, unless, values, watching
from tests.support.servers import CANARY, running_server
from tests.support.sign_in import signed_in

PROD, DEV = generate_key(), generate_key()
IN_DEV = "environments/Dev/context?job=load"


@contextmanager
def holding(folder, *keys):
    environ = {"CTX_AGE_KEY": "\n".join(key.private for key in keys), "CTX_SERVER_SECRET_POLL_SECONDS": "0.1"}
    with running_server(f"sqlite:///{folder}/store.db", environ) as running:
        yield running
        assert "AGE-SECRET-KEY" not in running.log.read_text() + "".join(running.refusals)
    assert not [file for file in folder.glob("store.db*") if b"AGE-SECRET-KEY" in file.read_bytes().upper()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with holding(tmp_path_factory.mktemp("both"), PROD, DEV) as running:
        yield running


@pytest.fixture(scope="module")
def with_only_prods_key(tmp_path_factory):
    with holding(tmp_path_factory.mktemp("one"), PROD) as running:
        yield running


def sealed_in(environment, text, *public_keys):
    return {
        f"environments/{environment}.yaml": f"seal_to: [{', '.join(public_keys)}]",
        f"environments/{environment}/db.yaml": f'host: h\npassword: {{sealed: "{text}"}}',
    }


def in_prod(server, text):
    return server.project().publish(FILES | sealed_in("Prod", text, PROD.public)).allow("Prod", f"sealed:{PROD.public}")


def pasted(server, *claimed):
    """Development has Production's text, with these keys in its ids and in `seal_to`. Production has just read it."""
    text = seal(CANARY, [PROD.public])
    forged = f"{'.'.join(key_ids(claimed))}:{text.partition(':')[2]}"
    project = in_prod(server, text).allow("Dev", f"sealed:{DEV.public}")
    project.publish(sealed_in("Prod", seal("new", [PROD.public]), PROD.public) | sealed_in("Dev", forged, *claimed))
    assert values(project.request("GET", f"{LOAD}&at=1"))["password"] == CANARY
    return project, forged


def asked_for(project, text):
    body = {"job": "load", "revision": 2, "references": [{"kind": "sealed", "target": text}]}
    return project.request("POST", "environments/Dev/references", json=body)


def test_a_runner_without_a_key_gets_the_value_and_the_audit_has_its_short_id(server, folder):
    project = in_prod(server, text := seal(CANARY, [PROD.public]))

    assert (
        folder.ok("get", "password", "--env=Prod", "--job=load", "--reveal", env=project.environ).out == f"{CANARY}\n"
    )
    details = [entry.detail for entry in audited(project, "fetch", 2)]
    assert {"what": "references", "secrets": [f"sealed:{short_id(text)}"]} in details


def test_pasted_text_is_left_to_the_runner(server):
    project, text = pasted(server, PROD.public)

    assert refusal(project.request("GET", IN_DEV)) == (422, "not-allowed")
    assert asked_for(project, text).status_code == 403


@pytest.mark.parametrize("claimed", [[DEV.public], [DEV.public, PROD.public]], ids=["its-own-key", "both-keys"])
def test_forged_ids_open_nothing(server, with_only_prods_key, claimed):
    project, text = pasted(server, *claimed)
    [found] = readings_from_json(asked_for(project, text).json()["readings"]).values()

    assert refusal(project.request("GET", IN_DEV)) == (422, found.code) == (422, "sealed-damaged")
    assert refusal(pasted(with_only_prods_key, *claimed)[0].request("GET", IN_DEV)) == (503, "secret-denied")


def test_the_same_text_is_not_shared_between_environments_that_allow_different_keys(server):
    """Both claim both keys, but the text is sealed only to Production's."""
    both = DEV.public, PROD.public
    text = f"{'.'.join(key_ids(both))}:{seal(CANARY, [PROD.public]).partition(':')[2]}"
    prod = server.project().publish(FILES | sealed_in("Prod", text, *both)).allow("Prod", f"sealed:{PROD.public}")
    dev = server.project().publish(FILES | sealed_in("Dev", text, *both)).allow("Dev", f"sealed:{DEV.public}")

    for _ in range(3):
        assert values(prod.request("GET", LOAD))["password"] == CANARY
        assert refusal(dev.request("GET", IN_DEV)) == (422, "sealed-damaged")


def test_an_allowed_key_with_the_same_id_does_not_stand_for_productions(server):
    project, _ = pasted(server, PROD.public)
    # The store is written directly, since making a real key with a given id takes 2^40 attempts.
    entry = audited(project, "allow", 1)[0]
    Access(server.database.transactions, project.name).allow("Dev", [f"sealed:{PROD.public[:12]}{'q' * 50}"], entry)

    assert refusal(project.request("GET", IN_DEV)) == (503, "secret-denied")


def test_a_removed_allowance_ends_a_wait_and_the_next_fetch(server):
    project = in_prod(server, seal(CANARY, [PROD.public]))

    with watching(project, LOAD) as watcher:
        project.direct.admin.disallow("Prod", [f"sealed:{PROD.public}"], "etl")
        assert refusal(project.request("GET", LOAD)) == refusal(watcher.result()) == (422, "not-allowed")


def test_a_server_without_the_key_says_so_but_not_which_keys_it_has(with_only_prods_key, folder):
    project = with_only_prods_key.project().publish(FILES | sealed_in("Dev", seal(CANARY, [DEV.public]), DEV.public))
    project.allow("Dev", f"sealed:{DEV.public}")

    result = folder.run("export", "--env=Dev", "--job=load", "--reveal", "--timeout=1", env=project.environ)

    assert result.status == 3
    assert f"no allowed private key of {DEV.public[:12]}" in result.err
    assert "The server's log has the details." in result.err
    assert PROD.public[:12] not in result.err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes among its files")
def test_a_piped_key_reaches_the_workers(tmp_path):
    os.mkfifo(pipe := tmp_path / "key")
    Thread(target=pipe.write_text, args=[PROD.private], daemon=True).start()

    with running_server(f"sqlite:///{tmp_path}/store.db", {"CTX_AGE_KEY_FILE": str(pipe)}, ["--workers=2"]) as server:
        assert values(in_prod(server, seal(CANARY, [PROD.public])).request("GET", LOAD))["password"] == CANARY


def test_a_watched_value_is_never_opened_again(tmp_path):
    with holding(tmp_path, PROD) as server:
        project = in_prod(server, seal(CANARY, [PROD.public]))
        first = project.request("GET", LOAD)

        assert project.request("GET", f"{LOAD}&wait={SECRET_SECONDS + 0.5}", headers=unless(first)).status_code == 304
        assert metric(project, 'ctx_secret_reads_total{kind="sealed"') == 1


@pytest.mark.parametrize(
    "pattern",
    [PROD.private, f"sealed:{PROD.private}", f"sealed:# created: today\n{PROD.private.lower()}", f"env:{PROD.private}"],
    ids=["bare", "as-the-public-key", "a-key-file", "another-kind"],
)
def test_a_private_key_is_refused_without_being_quoted_or_stored(server, folder, pattern):
    project = server.project().publish(FILES)
    browser = signed_in(project)
    before = project.direct.admin.audit(AuditQuery())

    results = [folder.run("allow", "--env=Prod", *flag, pattern, env=project.environ) for flag in ([], ["--remove"])]
    posted = project.request("POST", "allowances", json={"environment": "Prod", "patterns": ["bad", pattern]})
    form = {"env": "Prod", "pattern": pattern, "csrf": browser.csrf}
    page = browser.post(f"/ui/{project.name}/access/allow", data=form)

    for text in (*(result.both for result in results), posted.text, page.text):
        assert "This is a private key" in text
        assert PROD.private[20:] not in text.upper()
    assert (project.direct.admin.allowances(), project.direct.admin.audit(AuditQuery())) == ([], before)


@pytest.mark.parametrize("key", ["*", "age1*", PROD.public[:12], f"{PROD.public[:-6]}qqqqqq"], ids=range(4))
def test_only_a_whole_public_key_can_be_allowed(server, folder, key):
    result = folder.run("allow", "--env=Prod", f"sealed:{key}", env=server.project().environ)

    assert result.status == 1
    assert "public key" in result.err


def test_allowing_another_environments_key_gives_a_warning(server, folder):
    files = FILES | sealed_in("Prod", seal(CANARY, [PROD.public]), PROD.public)
    project = server.project().publish(files | {"environments/Dev.yaml": f"seal_to: [{DEV.public}]"})

    assert folder.ok("allow", "--env=Dev", f"sealed:{DEV.public.upper()}", env=project.environ).err == ""
    err = folder.ok("allow", "--env=Dev", f"sealed:{PROD.public}", env=project.environ).err
    assert "This is a key of Prod." in err
    assert f"`ctx allow --env Dev --remove sealed:{PROD.public}`" in err


def test_a_key_that_no_environment_lists_is_new_unless_another_one_allows_it(server, folder):
    project, pattern = server.project().publish(FILES), f"sealed:{PROD.public}"

    assert "If it is new, push" in folder.ok("allow", "--env=Prod", pattern, env=project.environ).err
    assert "This is a key of Prod." in folder.ok("allow", "--env=Dev", pattern, env=project.environ).err


def test_a_runner_is_told_of_the_allowance_before_it_is_told_to_get_the_key(server, folder):
    project = server.project().publish(FILES | sealed_in("Prod", seal(CANARY, [PROD.public]), PROD.public))

    err = folder.run("get", "password", "--env=Prod", "--job=load", "--reveal", env=project.environ).err

    assert err.index("`ctx allow --env Prod sealed:KEY`") < err.index("Set CTX_AGE_KEY_FILE")


def test_a_development_server_allows_each_environments_own_keys(folder):
    files = FILES | {"ctx.yaml": "project: default"} | sealed_in("Prod", seal(CANARY, [PROD.public]), PROD.public)
    folder.write(files | {"environments/Dev/db.yaml": "host: h\npassword: {ssm: /dev/db#password}"})

    with (
        temporary_store(Workspace(folder.root), "default", {}) as store,
        closing(Database(store.database_url)) as opened,
    ):
        allowances = Project(opened, "default").admin.allowances()

    assert allowances == [("Dev", "ssm:/dev/db#password"), ("Prod", f"sealed:{PROD.public}")]


def test_a_rollouts_sealed_value_is_opened_only_for_the_runs_that_have_it(server, folder):
    value, stage = f'{{sealed: "{seal(CANARY, [PROD.public])}"}}', "{from: 2020-01-01T00:00Z, customers: [acme]}"
    project = in_prod(server, seal("old", [PROD.public])).publish(
        {f"environments/Prod/customers/{name}.yaml": "" for name in ("acme", "globex")}
        | {"environments/Prod/rollouts/rotate.yaml": f"set: {{db.password: {value}}}\nstages: [{stage}]"}
    )

    for customer, password in (("acme", CANARY), ("globex", "old")):
        assert values(project.request("GET", f"{LOAD}&customer={customer}"))["password"] == password
    got = folder.ok("get", "password", "--env=Prod", "--job=load", "--customer=acme", "--reveal", env=project.environ)
    assert got.out == f"{CANARY}\n"
    body = {"job": "load", "customer": "globex", "revision": 2, "stages": "rotate:1"}
    body["references"] = [{"kind": "sealed", "target": value.split('"')[1]}]
    assert refusal(project.request("POST", "environments/Prod/references", json=body)) == (403, "forbidden")
