"""The `vault` fixture: a real dev server on loopback, with KV v2 at `secret/` and KV v1 at `legacy/`.

It is shared by a worker's tests, so each test writes under a name of its own, from `unique`.
"""

import json
import os
import re
import secrets
import signal
from contextlib import contextmanager

import pytest
import requests

from tests.support.processes import program, serving, wait_until


def unique(stem="app"):
    return f"{stem}-{secrets.token_hex(4)}"


class Vault:
    unique = staticmethod(unique)

    def __init__(self, port, root_token, log):
        self.address = f"http://127.0.0.1:{port}"
        self.root_token = root_token
        self._log = log
        self._versioned = {"secret"}

    def request(self, method, path, body=None, token=None, wrap_ttl=None):
        with requests.Session() as session:
            session.trust_env = False
            headers = {"X-Vault-Token": token or self.root_token, "X-Vault-Wrap-TTL": wrap_ttl}
            return session.request(method, f"{self.address}/v1/{path}", json=body, headers=headers, timeout=60)

    def call(self, method, path, body=None, token=None):
        """A request, as root unless a token is given, that must succeed. Gives the reply's JSON."""
        reply = self.request(method, path, body, token)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def api_path(self, path):
        """A path as a reference spells it, as the HTTP API and policies spell it."""
        mount = next((mount for mount in self._versioned if path.startswith(f"{mount}/")), None)
        return f"{mount}/data{path.removeprefix(mount)}" if mount else path

    def write(self, path, fields):
        """Writes a KV secret, such as `write("secret/prod/hr", {"password": "..."})`."""
        api_path = self.api_path(path)
        self.call("POST", requests.utils.quote(api_path), fields if api_path == path else {"data": fields})

    def policy(self, *paths):
        """The name of a new policy that may read these paths, spelled as in references; a last `*` is a wildcard."""
        name = unique("policy")
        rules = {self.api_path(path): {"capabilities": ["read"]} for path in paths or ["nothing"]}
        self.call("PUT", f"sys/policies/acl/{name}", {"policy": json.dumps({"path": rules}, ensure_ascii=False)})
        return name

    def token(self, *paths, **options):
        """A token that may read only these paths. Options, such as `ttl`, go to `auth/token/create`."""
        body = {"policies": [self.policy(*paths)], **options}
        return self.call("POST", "auth/token/create", body)["auth"]["client_token"]

    def environ(self, *paths, **options):
        """The OS variables of a client that may read only these paths."""
        return {"VAULT_ADDR": self.address, "VAULT_TOKEN": self.token(*paths, **options)}

    def approle(self, *paths, mount="approle", **options):
        """The OS variables of a client that logs in with a new AppRole. Options are the role's."""
        if f"{mount}/" not in self.call("GET", "sys/auth")["data"]:
            self.call("POST", f"sys/auth/{mount}", {"type": "approle"})
        role = f"auth/{mount}/role/{unique('role')}"
        self.call("POST", role, {"token_policies": [self.policy(*paths)], **options})
        return {
            "VAULT_ADDR": self.address,
            "VAULT_ROLE_ID": self.call("GET", f"{role}/role-id")["data"]["role_id"],
            "VAULT_SECRET_ID": self.call("POST", f"{role}/secret-id")["data"]["secret_id"],
        }

    def enable_auth(self, method):
        """The name of a new mount of that auth method."""
        mount = unique(method)
        self.call("POST", f"sys/auth/{mount}", {"type": method})
        return mount

    def wrapped_approle(self, *paths, **options):
        """As `approle`, but with a wrapped secret ID. Also gives a function that wraps another."""
        environ = self.approle(*paths)
        del environ["VAULT_SECRET_ID"]
        role = f"auth/approle/role/{unique('role')}"
        self.call("POST", role, {"token_policies": [self.policy(*paths)], "role_id": role, **options})

        def wrap(path=f"{role}/secret-id", body=None):
            return self.request("POST", path, body, wrap_ttl="5m").json()["wrap_info"]["token"]

        return environ | {"VAULT_ROLE_ID": role, "CTX_VAULT_WRAPPED_SECRET_ID": wrap()}, wrap

    def mount_kv(self, mount, version):
        self.call("POST", f"sys/mounts/{mount}", {"type": "kv"})
        if version == 2:
            self.upgrade_kv(mount)

    def upgrade_kv(self, mount):
        self.call("POST", f"sys/mounts/{mount}/tune", {"options": {"version": "2"}})
        self._wait_for_upgrade(mount)
        self._versioned.add(mount)

    def _wait_for_upgrade(self, mount):
        wait_until(lambda: self.request("GET", f"{mount}/config").ok, f"{mount} is KV v2")

    def mount_database(self, postgres):
        """The name of a new database mount. Each read of `MOUNT/creds/etl` creates a user named `MOUNT-...`."""
        mount = unique("database")
        self.call("POST", f"sys/mounts/{mount}", {"type": "database"})
        connection = {
            "plugin_name": "postgresql-database-plugin",
            "connection_url": f"postgresql://{{{{username}}}}:{{{{password}}}}@127.0.0.1:{postgres.port}/postgres",
            "username": postgres.user,
            "password": postgres.password,
            "username_template": mount + "-{{random 8}}",
            "allowed_roles": "*",
        }
        self.call("POST", f"{mount}/config/main", connection)
        create = """CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'"""
        self.call("POST", f"{mount}/roles/etl", {"db_name": "main", "creation_statements": create, "default_ttl": "1h"})
        return mount

    @contextmanager
    def sealed(self):
        self.call("PUT", "sys/seal")
        try:
            yield
        finally:
            self.call("PUT", "sys/unseal", {"key": re.search(r"Unseal Key: (\S+)", self._log.read_text())[1]})
            self._wait_for_upgrade("secret")


@contextmanager
def running_vault(folder, *arguments):
    """A dev server of one's own."""
    root_token, log = f"root-{secrets.token_hex(8)}", folder / "vault.log"
    command = [program("vault"), "server", "-dev", "-dev-no-store-token", f"-dev-root-token-id={root_token}"]
    with serving(
        lambda port: [*command, f"-dev-listen-address=127.0.0.1:{port}", *arguments],
        lambda _port: "Root Token:" in log.read_text(),
        log,
        signal.SIGKILL,
        # Vault's own AWS library would otherwise fall back to a metadata service for its credentials.
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"},
    ) as port:
        server = Vault(port, root_token, log)
        server._wait_for_upgrade("secret")
        server.mount_kv("legacy", 1)
        yield server


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    with running_vault(tmp_path_factory.mktemp("vault")) as server:
        yield server
