"""KV secrets and their mounts, on a real Vault with narrow tokens."""

import json
import logging
from decimal import Decimal

import pytest

from configsvc.model import limits
from configsvc.model.problems import Status
from tests.support.awkward import AWKWARD
from tests.support.references import PASSWORD, client, read, read_all


@pytest.mark.parametrize("mount", ["secret", "legacy"])
def test_awkward_values_arrive_unchanged(vault, mount):
    values = AWKWARD
    path = f"{mount}/{vault.unique()}"
    vault.write(path, values)
    assert read_all(vault.environ(path), *(f"{path}#{name}" for name in values)) == list(values.values())


@pytest.mark.parametrize("mount", ["secret", "legacy"])
def test_fields_keep_their_json_types(vault, mount):
    fields = {"int": 5432, "bool": False, "null": None, "empty": "", "nul": "a\0b", "a.b": "1e3", "list": [{"n": 1}]}
    path = f"{mount}/{vault.unique()}"
    vault.write(path, fields | {"ratio": 0.1})
    *found, ratio, absent = read_all(vault.environ(path), *(f"{path}#{key}" for key in [*fields, "ratio", "absent"]))
    assert repr(found) == repr(list(fields.values()))
    assert ratio == Decimal("0.1")
    assert absent.code == "vault-field-missing"


def test_number_that_v2_rounded_is_refused_and_v1_keeps_it(vault):
    name = vault.unique()
    for mount in ("secret", "legacy"):
        vault.write(f"{mount}/{name}", {"id": 9007199254740993})
    rounded, kept = read_all(vault.environ("secret/*", "legacy/*"), f"secret/{name}#id", f"legacy/{name}#id")
    assert (rounded.code, kept) == ("vault-number-rounded", 9007199254740993)


def test_field_past_a_limit_does_not_spoil_the_others(vault, app):
    vault.write(app, {"large": "x" * (limits.VALUE_BYTES + 1), "deep": json.loads("[" * 40 + "]" * 40), "ok": "yes"})
    large, deep, ok = read_all(vault.environ(app), f"{app}#large", f"{app}#deep", f"{app}#ok")
    assert (large.code, deep.code, ok) == ("limit", "limit", "yes")


def test_v1_secret_that_looks_like_a_v2_reply(vault):
    path = f"legacy/{vault.unique()}"
    vault.write(path, {"data": {"key": "inner"}, "metadata": {"version": 1}, "key": "outer"})
    assert read_all(vault.environ(path), f"{path}#key", f"{path}#data", leases=False) == ["outer", {"key": "inner"}]


@pytest.mark.parametrize("suffix", ["?version=1", "#b", " b", "%2Fb", "/%2e%2e", "-é"])
def test_url_syntax_in_a_path_is_only_a_name(vault, app, suffix):
    vault.write(app + suffix, {"password": "its own"})
    assert read(vault.environ(f"{app}*"), f"{app}{suffix}#password") == "its own"


@pytest.mark.parametrize(
    ("target", "code", "status", "words"),
    [
        pytest.param("APP/nope#password", "vault-secret-missing", Status.INVALID, "no secret", id="no-such-path"),
        pytest.param("legacy/nope#password", "vault-secret-missing", Status.INVALID, "no secret", id="no-such-v1-path"),
        pytest.param("APP#pasword", "vault-field-missing", Status.INVALID, 'mean "password"?', id="misspelt-field"),
        pytest.param("secret/payroll#password", "vault-denied", Status.DENIED, "policy", id="outside-policy"),
        pytest.param("secret/data/hr#password", "vault-denied", Status.DENIED, "mean secret/hr?", id="api-path-given"),
        pytest.param("secrets/hr#password", "vault-mount-denied", Status.DENIED, "no mount", id="misspelt-mount"),
        pytest.param("auth/token/lookup-self#id", "vault-unsupported", Status.INVALID, "only KV", id="own-token"),
        pytest.param("cubbyhole/a#b", "vault-unsupported", Status.INVALID, "only KV", id="cubbyhole"),
        pytest.param("APP/../other#password", "bad-vault-reference", Status.INVALID, "segment", id="climbing-path"),
    ],
)
def test_failed_read_names_its_cause_and_spares_the_others(vault, app, target, code, status, words):
    problem, other = read_all(vault.environ(f"{app}*", "legacy/*"), target.replace("APP", app), f"{app}#password")
    assert (problem.code, problem.status, other) == (code, status, PASSWORD)
    assert words in problem.message + problem.hint


def test_other_engines_are_never_read(vault, relay):
    mount = vault.unique("transit")
    vault.call("POST", f"sys/mounts/{mount}", {"type": "transit"})
    environ = vault.environ(f"{mount}/*") | {"VAULT_ADDR": relay.address}
    assert read(environ, f"{mount}/keys/a#keys").code == "vault-unsupported"
    assert relay.count(f"/v1/{mount}") == 0


def test_pinned_version(vault, app):
    vault.write(app, {"password": "second"})
    environ = vault.environ(app)
    assert [read(environ, f"{app}#password", version=pin) for pin in (1, 2, None)] == [PASSWORD, "second", "second"]


@pytest.mark.parametrize(
    ("action", "version", "code"),
    [
        pytest.param("delete", None, "vault-secret-deleted", id="deleted-latest-does-not-fall-back"),
        pytest.param("delete", 2, "vault-secret-deleted", id="deleted-pin"),
        pytest.param("destroy", 2, "vault-secret-destroyed", id="destroyed-pin"),
        pytest.param("undelete", 3, "vault-version-missing", id="never-written"),
        pytest.param("undelete", 0, "bad-vault-reference", id="zero-would-mean-latest"),
        pytest.param("undelete", -1, "bad-vault-reference", id="negative-would-mean-latest"),
    ],
)
def test_version_that_cannot_be_read(vault, app, action, version, code):
    vault.write(app, {"password": "second"})
    vault.call("POST", app.replace("/", f"/{action}/"), {"versions": [2]})
    problem = read(vault.environ(app), f"{app}#password", version=version)
    assert (problem.code, problem.status) == (code, Status.INVALID)


def test_pin_that_vault_has_pruned(vault, app):
    for number in range(10):
        vault.write(app, {"password": str(number)})
    assert read(vault.environ(app), f"{app}#password", version=1).code == "vault-version-missing"


def test_v1_would_ignore_a_pin(vault):
    assert read(vault.environ("legacy/*"), "legacy/app#password", version=1).code == "vault-not-versioned"


def test_version_with_a_future_deletion_time_is_alive(vault, app):
    vault.call("POST", app.replace("/", "/metadata/"), {"delete_version_after": "1h"})
    vault.write(app, {"password": "alive"})
    assert vault.call("GET", vault.api_path(app))["data"]["metadata"]["deletion_time"]
    assert read(vault.environ(app), f"{app}#password") == "alive"


def test_mounts_of_several_segments_side_by_side(vault):
    team = vault.unique("team")
    for mount, version in ((f"{team}/a/kv", 2), (f"{team}/a/kv1", 1)):
        vault.mount_kv(mount, version)
        vault.write(f"{mount}/app", {"engine": version})
    *found, mount_alone = read_all(
        vault.environ(f"{team}/*"), f"{team}/a/kv/app#engine", f"{team}/a/kv1/app#engine", f"{team}/a/kv#engine"
    )
    assert (found, mount_alone.code) == ([2, 1], "vault-secret-missing")


def test_one_request_a_mount_and_one_a_path_and_no_secret_is_kept(vault, app, relay):
    paths = [f"{app}/{number}" for number in range(12)]
    for path in paths:
        vault.write(path, {"a": 1, "b": 2})
    environ = vault.environ(f"{app}/*") | {"VAULT_ADDR": relay.address}
    providers = client(environ)
    assert read_all(environ, *(f"{path}#{key}" for path in paths for key in "ab"), through=providers) == [1, 2] * 12
    assert (relay.count("ui/mounts"), len(relay.requests)) == (1, 13)
    vault.write(paths[0], {"a": "rotated"})
    assert read(environ, f"{paths[0]}#a", through=providers) == "rotated"
    assert len(relay.requests) == 14


@pytest.mark.parametrize("seconds_later", [pytest.param(61, id="after-expiry"), pytest.param(1, id="after-a-failure")])
def test_mount_upgraded_under_a_running_process(vault, long_lived, seconds_later):
    mount = vault.unique("kv")
    vault.mount_kv(mount, 1)
    vault.write(f"{mount}/app", {"password": PASSWORD})
    server = long_lived(vault.environ(f"{mount}/*"))
    assert server.read(f"{mount}/app#password") == PASSWORD
    vault.upgrade_kv(mount)
    server.now = seconds_later
    if seconds_later == 1:
        assert server.read(f"{mount}/app#password").code == "vault-mount-mismatch"
    assert server.read(f"{mount}/app#password") == PASSWORD


def test_stated_mount_is_not_asked_for(vault, app, relay):
    environ = vault.environ(app) | {"VAULT_ADDR": relay.address, "CTX_VAULT_MOUNTS": "secret/ = kv2, legacy=kv1"}
    assert read(environ, f"{app}#password") == PASSWORD
    assert len(relay.requests) == 1


@pytest.mark.parametrize(
    ("mounts", "target"),
    [
        pytest.param("secret=kv1", "secret/app#password", id="v2-stated-as-v1"),
        pytest.param("gone=kv2", "gone/app#password", id="no-such-mount"),
        pytest.param("legacy=kv2", "legacy/nope#password", id="v1-stated-as-v2"),
    ],
)
def test_wrongly_stated_mount_is_pointed_out(vault, mounts, target):
    environ = vault.environ("*") | {"CTX_VAULT_MOUNTS": mounts}
    assert "CTX_VAULT_MOUNTS" in read(environ, target).hint


def test_debug_log_holds_no_secret(vault, app, caplog):
    environ = vault.approle(app)
    with caplog.at_level(logging.DEBUG):
        assert read(environ, f"{app}#password") == PASSWORD
    assert "approle/login" in caplog.text
    assert not any(secret in caplog.text for secret in (PASSWORD, environ["VAULT_SECRET_ID"], "hvs."))
