"""A runner with no workspace, and a server that it reaches through a relay which records and can fail."""

import json

import pytest

from configsvc.store.remote import connection
from tests.support.servers import SERVER_ENVIRON, running_server
from tests.support.stand_in import HANG_UP, Answer, running_stand_in
from tests.support.workspaces import Folder

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {}
          port: {type: port, default: 5432}
          ratio: {type: decimal, default: 1.50}
          user: {default: etl}
          password: {secret: true}
          folder: {default: {env: SERVER_FOLDER, default: /var/talend}}
          url: {default: {template: "db://${host}:${port}"}}
        rules:
          - check: port != 1
        """,
    "schemas/jobs/load.yaml": "uses: [db]\nvariables:\n  day: {type: date, default: 2026-01-31}\n",
    "schemas/jobs/other.yaml": "uses: [db]\n",
    "environments/Prod/db.yaml": "host: one\npassword: {env: SERVER_SECRET}\n",
}


class Runner(Folder):
    def __init__(self, root, project, relay):
        super().__init__(root / "runner")
        self.project, self.relay = project, relay
        self.cache = root / "cache"
        token = project.new_token("runner", name="nightly", environments=["Prod"])
        self.environ = project.environ | {"CTX_URL": relay.address, "CTX_TOKEN": token, "CTX_ENV": "Prod"}
        self.environ["CTX_CACHE_DIR"] = str(self.cache)
        self.options = {"environ": self.environ, "directory": self.root, "job": "load"}
        self.forwarded_headers = ["Authorization", "If-None-Match", "Content-Type", "Prefer"]
        self.interfere = lambda request: None
        """Gives what the relay answers in the server's stead, or None."""
        relay.answer = lambda request: self.interfere(request) or self.forward(request)

    def forward(self, request):
        headers = {name: request.headers[name] for name in self.forwarded_headers}
        reply = self.project.server.request(request.method, request.path, headers=headers, data=request.body)
        kept = tuple((name, reply.headers[name]) for name in ["ETag", "Ctx-Revision"] if name in reply.headers)
        return Answer(reply.status_code, reply.content, kept)

    def cut_off(self):
        self.interfere = lambda request: HANG_UP

    def reconnect(self):
        self.interfere = lambda request: None

    def run(self, *args, env=None, **options):
        return super().run(*args, env=self.environ | (env or {}), **options)

    def export(self, *args, env=None):
        job = [] if any(word.startswith("--job=") for word in args) else ["--job=load"]
        return self.run("export", *job, "--format=json", "--reveal", *args, env=env)

    def posted(self):
        return [json.loads(request.body) for request in self.relay.requests if request.path.endswith("/references")]

    def without_prefetch(self):
        """Makes the server ignore the preference, so that references take a second request."""
        self.forwarded_headers.remove("Prefer")

    def kept(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def relay():
    with running_stand_in(None) as running:
        yield running


@pytest.fixture
def runner(tmp_path, server, relay):
    """The server reads the password."""
    return Runner(tmp_path, server.project().publish(FILES).allow("Prod", "env:SERVER_SECRET"), relay)


@pytest.fixture(scope="session")
def server_with_vault(tmp_path_factory, vault):
    environ = SERVER_ENVIRON | {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.root_token}
    with running_server(f"sqlite:///{tmp_path_factory.mktemp('served')}/store.db", environ) as running:
        yield running


@pytest.fixture
def vault_runner(tmp_path, server_with_vault, relay):
    """The server reads all that is in Vault."""
    project = server_with_vault.project().publish(FILES).allow("Prod", "vault:*", "env:SERVER_SECRET")
    return Runner(tmp_path, project, relay)


@pytest.fixture
def leases(vault_runner, vault, postgres):
    """Makes the user and the password dynamic. Gives a function that counts the credentials created so far."""
    mount = vault.mount_database(postgres)
    values = "".join(
        f"{name}: {{vault: {mount}/creds/etl#{key}}}\n"
        for name, key in [("user", "username"), ("password", "password")]
    )
    vault_runner.project.publish({"environments/Prod/db.yaml": f"host: one\n{values}"})

    def count():
        reply = vault.request("LIST", f"sys/leases/lookup/{mount}/creds/etl")
        return len(reply.json()["data"]["keys"]) if reply.ok else 0

    return count


@pytest.fixture(autouse=True)
def few_retries(monkeypatch):
    """An outage is given up on after two rounds, so that no test needs a timeout short enough to hit a live server."""
    spend = connection._Budget.spend
    monkeypatch.setattr(
        connection._Budget,
        "spend",
        lambda self, seconds, on_waiting: spend(self, seconds if on_waiting else 9, on_waiting),
    )
