"""A data team's first month, through `ctx` alone, on a real Vault and two servers on PostgreSQL.

Ann leads the team, Bob reviews, CI publishes what is merged, and a runner starts the jobs.
"""

from contextlib import ExitStack

from tests.support import talend
from tests.support.processes import wait_until
from tests.support.servers import running_server
from tests.support.team import Desk
from tests.support.workspaces import Folder
from tests.walk.company import FIRST_PASSWORDS, LOAD_TABLE, SCRIPTS, TALEND_PROJECT

PRODUCTION = ("--env", "Production")
ROTATED, ACMES = "rotated-pw-4711", "acmes-own-pw-4711"


def test_a_team_moves_from_talend_to_reviewed_releases(tmp_path, vault, postgres):
    with ExitStack() as running:
        team = Team(tmp_path, vault, postgres.create_database(), running)
        team.imports_its_talend_project()
        team.moves_its_passwords_to_vault()
        team.publishes_to_two_replicas()
        team.adds_a_required_variable()
        team.onboards_a_customer()
        team.gives_a_job_a_parameter()
        team.releases_from_test_to_production()
        team.rotates_a_password()
        team.runs_a_parent_job_with_children()
        team.asks_who_changed_it_and_which_jobs_got_it()
        team.rolls_back_and_then_pushes_from_ci()
        team.runs_with_the_servers_down()
        team.has_let_no_password_out()


class Team:
    def __init__(self, root, vault, database_url, running):
        self.root, self.vault, self.database_url, self.running = root, vault, database_url, running
        self.secrets = f"secret/{vault.unique('etl')}"
        self.ann = Desk(root / "ann", {}, "Ann Lee")

    def imports_its_talend_project(self):
        self.studio = talend.save(self.root / "studio", TALEND_PROJECT)

        report = self.ann.ok("import", "talend", self.studio, "--map", "TST=Test", "--map", "PRD=Production")

        assert "env:PRODUCTION_WAREHOUSE_DB_PASSWORD" in report.both
        assert self.ann.ok("get", "host", "--env", "Test").out == "dwh.test.example.com\n"

    def moves_its_passwords_to_vault(self):
        ann, login = self.ann, {"VAULT_ADDR": self.vault.address, "VAULT_TOKEN": self.vault.root_token}

        ann.ok("import", "talend", self.studio, "--vault-prefix", self.secrets, "--write-secrets", env=login)

        ann.ok("validate", "--live", env=login)
        assert ann.ok("export", *PRODUCTION, "--job", "load_table", "--format", "json", "--reveal", env=login).json == {
            "host": "dwh.production.example.com",
            "schema": "public",
            "db_password": FIRST_PASSWORDS["Production"],
            "table": "orders",
        }
        ann.git("init", "--initial-branch=main")
        ann.commit()

    def publishes_to_two_replicas(self):
        ann, database = self.ann, {"CTX_DATABASE_URL": self.database_url}
        ann.ok("push", "-m", "Import from Talend", env=database)
        ann.commit(with_lock=True)
        ann.ok("allow", *PRODUCTION, f"vault:{self.secrets}/Production/*", env=database)
        ann.ok("protect", "Production", env=database)
        login = self.vault.approle(f"{self.secrets}/Production/*")
        self.replicas = [self.running.enter_context(running_server(self.database_url, login)) for _ in range(2)]

        def access(name, *role):
            token = ann.ok("token", "create", name, "--role", *role, env=database).out.strip()
            return {"CTX_URL": ",".join(replica.url for replica in self.replicas), "CTX_TOKEN": token}

        self.ci_access, self.runner_access = access("ci", "editor"), access("scheduler", "runner", *PRODUCTION)
        self.runner_access["CTX_CACHE_DIR"] = str(self.root / "cache")
        self.runner = Folder(self.root / "runner").write(SCRIPTS)
        self.bob = Desk(self.root / "bob", access("bob.ray", "approver"), "Bob Ray")
        ann.environ |= access("ann.lee", "admin")

        for replica in self.replicas:
            assert self.gets("host", CTX_URL=replica.url) == "dwh.production.example.com"

    def adds_a_required_variable(self):
        ann, schema = self.ann, "schemas/warehouse.yaml"
        ann.write({schema: ann.text(schema) + "  batch_size: {type: int, min: 1}\n"})
        assert "Add batch_size to environments/Production/warehouse.yaml" in ann.refused()

        ann.ok("set", "batch_size=100", "--env", "Test")
        ann.ok("set", "batch_size=100", *PRODUCTION)

        assert "--draft" in ann.refused("get", "batch_size", *PRODUCTION)
        self.is_reviewed("Load in batches")
        assert self.gets("batch_size") == "100"

    def onboards_a_customer(self):
        path = f"{self.secrets}/Production/customers/acme"
        self.vault.write(path, {"db_password": ACMES})

        self.ann.ok(
            "set", "schema=acme", f"db_password={{vault: {path}#db_password}}", *PRODUCTION, "--customer", "acme"
        )

        assert "+ customer acme" in self.is_reviewed("Onboard Acme")
        assert self.gets("db_password", "--customer", "acme") == ACMES
        assert self.gets("schema") == "public"

    def gives_a_job_a_parameter(self):
        self.ann.write({"schemas/jobs/load_table.yaml": LOAD_TABLE})

        self.is_reviewed("Let the parent choose the table")

    def releases_from_test_to_production(self):
        ann = self.ann
        ann.ok("set", "batch_size=500", "--env", "Test")
        ann.ok("set", "batch_size=900", "--env", "Test", "--job", "load_table")
        ann.commit()
        self.before_release = ann.push("Try larger batches")
        ann.ok("tag", "tested")

        ann.ok("promote", "Test@tested", "Production", "warehouse")

        assert "100 -> 900  override of job load_table" in self.is_reviewed("Release larger batches")
        self.release = self.before_release + 1
        assert (self.gets("batch_size"), self.gets("host")) == ("500", "dwh.production.example.com")

    def rotates_a_password(self):
        path = f"{self.secrets}/Production/warehouse"
        assert self.ann.ok("impact", f"vault:{path}", "--format", "json").json["jobs"] == ["load_table", "nightly"]

        self.vault.write(path, {"db_password": ROTATED})

        for replica in self.replicas:
            wait_until(lambda url=replica.url: self.gets("db_password", CTX_URL=url) == ROTATED, "it has the new one")
        assert self.ann.status()["head"] == self.release

    def runs_a_parent_job_with_children(self):
        night = self.runs("--customer", "acme", "--", "sh", "nightly.sh")

        assert night.out.splitlines() == [
            "acme.orders in batches of 900 with ********",
            "acme.items in batches of 900 with ********",
            '{"rows":900}',
            '{"rows":900}',
        ], night.err

    def asks_who_changed_it_and_which_jobs_got_it(self):
        def report(*command):
            return self.ann.ok(*command, "--format", "json").json

        rows = report("blame", "warehouse.batch_size", *PRODUCTION)["variables"]
        assert [(row["job"], row["value"], row["revision"], row["author"]) for row in rows] == [
            (None, 500, self.release, "ann.lee"),
            ("load_table", 900, self.release, "ann.lee"),
        ]
        entries = report("audit", "--revision", f"{self.release}..")["entries"]
        assert [entry["actor"] for entry in entries if entry["action"] == "approve"] == ["bob.ray"]
        assert sorted((entry["job"], entry["customer"]) for entry in entries if entry["action"] == "run") == [
            ("load_table", "acme"),
            ("load_table", "acme"),
            ("nightly", "acme"),
        ]

    def rolls_back_and_then_pushes_from_ci(self):
        ann, at_night = self.ann, Desk(self.root / "laptop", self.ann.environ, "Ann Lee")
        preview = at_night.ok("rollback", "tested", *PRODUCTION, "--dry-run")
        assert ("500 -> 100" in preview.out, "published at once" in preview.err) == (True, True)
        assert self.gets("batch_size") == "500"

        at_night.ok("rollback", "tested", *PRODUCTION, "-m", "The batches lock the tables")

        assert self.gets("batch_size") == "100"
        ann.ok("set", "batch_size=300", "--env", "Test")
        ann.commit(with_lock=True)
        assert "The batches lock the tables" in self.ci("refused").refused()

        ann.ok("pull")
        ann.commit(with_lock=True)
        self.ci("accepted").push("Try smaller batches")

        assert (self.gets("batch_size"), ann.ok("get", "batch_size", "--env", "Test").out) == ("100", "300\n")
        assert "Nothing to push or pull" in ann.ok("status").out

    def runs_with_the_servers_down(self):
        night = "--customer", "acme", "--", "sh", "nightly.sh"
        self.replicas[0].stop()
        usual = self.runs("--max-stale", "24h", *night)
        assert (usual.status, "batches of 100" in usual.out, "warning" in usual.err) == (0, True, False), usual.err

        self.replicas[1].stop()

        kept = self.runs("--max-stale", "24h", "--timeout", "0.5", *night)
        assert (kept.status, kept.out, "These values are" in kept.err) == (0, usual.out, True), kept.err
        assert self.runs("--timeout", "0.5", *night)[:2] == (125, "")

    def has_let_no_password_out(self):
        self.ann.ok("backup", "../backup", env={"CTX_URL": None, "CTX_DATABASE_URL": self.database_url})
        files = [path for path in self.root.rglob("*") if path.is_file() and "studio" not in path.parts]
        written = b"".join(path.read_bytes() for path in [*files, *(replica.log for replica in self.replicas)])
        written += self.ann.git("log", "--patch").encode()

        assert b"batch_size" in written
        assert [secret for secret in (*FIRST_PASSWORDS.values(), ROTATED, ACMES) if secret.encode() in written] == []

    def is_reviewed(self, message):
        """Ann pushes her files, and Bob approves. Gives what he was shown."""
        self.ann.commit(with_lock=True)
        pushed = self.ann.run("push", "-m", message, "--format", "json")
        assert pushed.status == 5, pushed.err
        request = pushed.json["id"]
        assert self.ann.status()["requests"] == [request]
        assert self.ann.run("change", "approve", request).status == 4
        shown = self.bob.ok("change", "show", request).out
        assert "published as revision" in self.bob.ok("change", "approve", request).out
        return shown

    def gets(self, name, *flags, **environ):
        """What the job `nightly` gets in Production."""
        selection = *PRODUCTION, "--job", "nightly", *flags
        return self.runner.ok("get", name, *selection, "--reveal", env=self.runner_access | environ).out.strip()

    def runs(self, *args):
        return self.runner.spawn("run", *PRODUCTION, "--job", "nightly", *args, env=self.runner_access)

    def ci(self, name):
        """A fresh clone, as a pipeline has."""
        clone = Desk(self.root / name, self.ci_access, "CI")
        clone.git("clone", self.ann.root.as_uri(), ".")
        return clone
