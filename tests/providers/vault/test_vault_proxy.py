"""A real Vault Proxy, which logs in by itself and adds its token to requests that have none."""

import json
import os
import signal
from contextlib import contextmanager

import pytest

from tests.support.processes import program, serving, wait_until
from tests.support.references import PASSWORD, client, read, read_all


@contextmanager
def running_proxy(folder, login, adds_token=True):
    """Gives the OS variables of its clients."""
    (folder / "role").write_text(login["VAULT_ROLE_ID"])
    (folder / "secret").write_text(login["VAULT_SECRET_ID"])
    files = {"role_id_file_path": f"{folder}/role", "secret_id_file_path": f"{folder}/secret"}
    log = folder / "proxy.log"

    def command(port):
        settings = {
            "vault": {"address": login["VAULT_ADDR"]},
            "auto_auth": {
                "method": [{"type": "approle", "config": files | {"remove_secret_id_file_after_reading": False}}],
                "sinks": [{"sink": {"type": "file", "config": {"path": f"{folder}/sink"}}}],
            },
            "api_proxy": {"use_auto_auth_token": adds_token},
            "listener": [
                {"tcp": {"address": f"127.0.0.1:{port}", "tls_disable": True, "require_request_header": True}}
            ],
        }
        (folder / "proxy.json").write_text(json.dumps(settings))
        return [program("vault"), "proxy", f"-config={folder}/proxy.json"]

    environ = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with serving(command, lambda _: (folder / "sink").exists(), log, signal.SIGKILL, env=environ) as port:
        yield {"VAULT_ADDR": f"http://127.0.0.1:{port}"}


def test_proxy_with_auto_auth_needs_no_token(vault, postgres, app, tmp_path):
    mount = vault.mount_database(postgres)
    creds = f"{mount}/creds/etl"
    with running_proxy(tmp_path, vault.approle(app, creds)) as environ:
        assert read(environ, f"{app}#password") == PASSWORD
        assert read(environ, "secret/payroll#password").code == "vault-denied"
        assert read(environ, f"{app}#typo").code == "vault-field-missing"
        assert read(environ, "typo/app#password").code == "vault-mount-denied"

        providers, warnings = client(environ), []
        with providers.renewing_leases(warnings.append):
            assert postgres.accepts(*read_all(environ, f"{creds}#username", f"{creds}#password", through=providers))
            [lease] = vault.call("LIST", f"sys/leases/lookup/{creds}")["data"]["keys"]
            about = {"lease_id": f"{creds}/{lease}"}
            wait_until(lambda: vault.call("PUT", "sys/leases/lookup", about)["data"]["last_renewal"], "it is renewed")
        assert warnings == []


@pytest.mark.parametrize("mounts", ["", "secret=kv2"])
def test_vault_itself_still_needs_a_login(vault, app, mounts):
    public = vault.unique("public")
    vault.call("POST", f"sys/mounts/{public}", {"type": "kv", "config": {"listing_visibility": "unauth"}})
    assert read({"VAULT_ADDR": vault.address, "CTX_VAULT_MOUNTS": mounts}, f"{app}#password").code == "vault-no-login"


def test_proxy_that_adds_no_token_is_named(vault, app, tmp_path):
    with running_proxy(tmp_path, vault.approle(app), adds_token=False) as environ:
        problem = read(environ, f"{app}#password")
    assert (problem.code, "use_auto_auth_token" in problem.hint) == ("vault-no-login", True)
