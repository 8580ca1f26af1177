"""`ctx import table` and `ctx sync table`, on real MariaDB and PostgreSQL."""

from hashlib import sha256

import pytest

COLUMNS = 'project, job, job_instance, customer, "key", value'
FILES = {
    "schemas/g.yaml": "variables: {region: {default: eu}, day: {type: date, default: 2026-01-02}}",
    "schemas/jobs/load.yaml": "uses: [g]\nvariables: {batch: {type: int, default: 5}, run_id: {parameter: true}}",
    "schemas/jobs/send.yaml": "uses: [g.region]",
    "environments/Test/g.yaml": "",
    "environments/Live/g.yaml": "region: us",
}


class Table:
    def __init__(self, dbms):
        self.dbms, self.url = dbms, dbms.create_database()
        self.is_mysql = self.url.startswith("mysql")
        number = "int AUTO_INCREMENT" if self.is_mysql else "serial"
        columns = ", ".join(f"{name} varchar(45)" for name in COLUMNS.split(", "))
        unique = 'UNIQUE (project, job, job_instance, "key")'
        self.sql(f"CREATE TABLE talend_context (idtalend_context {number} PRIMARY KEY, {columns}, {unique})")

    def sql(self, statement, parameters=None):
        statement = statement.replace('"', "`") if self.is_mysql else statement
        return self.dbms.query(statement, parameters, self.url.rpartition("/")[2])

    def add(self, *rows):
        for row in rows:
            self.sql(f"INSERT INTO talend_context ({COLUMNS}) VALUES (%s, %s, %s, %s, %s, %s)", row)

    def rows(self):
        return self.sql("SELECT * FROM talend_context ORDER BY 1")

    def of(self, job, instance="", project="default"):
        return {row[5]: row[6] for row in self.rows() if row[1:4] == (project, job, instance)}

    def run(self, folder, verb, *flags, **env):
        usual = [] if any(flag.startswith("--env=") for flag in flags) else ["--env=Test"]
        result = folder.run(verb, "table", "env:DB", *usual, *flags, env={"DB": self.url, **env})
        assert self.dbms.password not in result.both
        return result

    def sync(self, folder, *flags, **env):
        result = self.run(folder, "sync", *flags, **env)
        assert result.status == 0, result.err
        return result

    def refusal(self, folder, *flags, **env):
        before = self.rows()
        result = self.run(folder, "sync", *flags, **env)
        assert result.status != 0
        assert self.rows() == before
        return result.err


@pytest.fixture
def table(dbms):
    return Table(dbms)


@pytest.fixture
def files(folder):
    return folder.write(FILES)


def test_a_state_variable_gets_its_current_value(files, table):
    files.write({"schemas/jobs/load.yaml": "variables: {mark: {type: int, state: true, default: 0}}"})
    files.ok("state", "set", "mark=7", "--env=Test", "--job=load")

    table.sync(files)
    assert table.of("load") == {"mark": "7"}


def test_each_job_gets_its_rows_once(files, table):
    awkward = "a'b\\c%s :x\n\U0001f600 "
    files.ok("set", f"g.region={awkward}", "--env=Test")

    assert "4 added" in table.sync(files, "--dry-run").out
    assert table.rows() == []
    table.sync(files)
    rows = table.rows()

    assert table.of("load") == {"region": awkward, "day": "2026-01-02 00:00:00", "batch": "5"}
    assert table.sync(files, "--format=json").json == {"dry_run": False, "changes": [], "unchanged": 4}
    assert table.rows() == rows


def test_only_our_own_rows_change_or_go(files, table):
    table.add(("other", "x", "", "", "region", "1"), ("default", "load", "", "", "by_hand", "2"))
    table.add(("default", "load", None, None, "batch", "5"))
    table.sync(files)
    files.write({"schemas/jobs/load.yaml": "uses: [g.region]", "environments/Test/g.yaml": "region: ch"})

    table.sync(files, "--job=load")
    assert (table.of("load"), table.of("send")) == ({"by_hand": "2", "region": "ch"}, {"region": "eu"})

    (files.root / "schemas/jobs/send.yaml").unlink()
    assert "send" in table.sync(files, "--overwrite").err
    assert table.of("send") == {"region": "eu"}
    table.sync(files, "--prune")
    assert [row[5] for row in table.rows()] == ["region", "by_hand", "batch", "region"]


def test_others_rows_are_taken_over_only_when_asked(files, table):
    table.add(("default", "send", "", "", "region", "canary"))

    assert "ctx did not write it" in (said := table.refusal(files)) and "canary" not in said
    table.sync(files, "--overwrite")
    assert "default/Test" in table.refusal(files, "--env=Live")
    table.sql("UPDATE talend_context SET value = 'x' WHERE job = 'send'")
    assert "Somebody changed" in table.refusal(files)
    (files.root / "schemas/jobs/send.yaml").unlink()
    assert "its row stays" in table.sync(files, "--prune").err
    assert table.of("send") == {"region": "x"}


@pytest.mark.parametrize("value", ["x" * 46, "x" * 45 + " "], ids=["long", "trailing-space"])
def test_nothing_is_truncated(files, table, value):
    files.ok("set", f"g.region={value}", "--env=Test")

    assert "45 characters" in table.refusal(files)


def test_customers_do_not_collide(files, table):
    files.write({f"environments/Test/customers/{name}.yaml": f"g.region: {name}" for name in "ab"})

    assert "unique key" in table.refusal(files, "--customer=a", "--customer=b")
    table.sync(files, "--customer=a")
    assert "unique key" in table.refusal(files, "--customer=b", "--overwrite", "--dry-run")


@pytest.mark.parametrize(
    ("change", "extra", "said"),
    [
        pytest.param(
            "CONVERT TO CHARACTER SET latin1", {"environments/Test/g.yaml": "region: Ж"}, "exactly", id="latin1"
        ),
        pytest.param("MODIFY value char(45)", {"environments/Test/g.yaml": "region: 'a '"}, "exactly", id="char"),
        pytest.param("ENGINE=MyISAM", {}, "no transactions", id="myisam"),
        pytest.param(
            "FORCE",
            {"schemas/jobs/send.yaml": "variables: {a: {default: 1}, A: {default: 2}}"},
            "unique key",
            id="keys",
        ),
        pytest.param("FORCE", {"schemas/jobs/LOAD.yaml": "variables: {a: {default: 1}}"}, "letter case", id="jobs"),
    ],
)
def test_mysqls_traps_are_refused(files, mariadb, change, extra, said):
    table = Table(mariadb)
    table.sql(f"ALTER TABLE talend_context {change}")

    assert said in table.refusal(files.write(extra))
    assert table.sql("SHOW TABLES") == [("talend_context",)]


def test_a_secret_is_written_only_when_asked(files, table):
    files.write({"schemas/jobs/send.yaml": "variables: {pw: {secret: true, default: {env: PW}}}"})

    assert "--write-secrets" in table.refusal(files, PW="canary")
    assert "canary" not in table.sync(files, "--write-secrets", PW="canary").both
    assert "are unchanged: pw." in table.sync(files, "--skip-secrets").err
    assert table.of("send") == {"pw": "canary"}


def test_a_password_rotated_in_the_table_is_not_reverted(files, table):
    files.write({"schemas/jobs/send.yaml": "variables: {pw: {secret: true, default: {env: PW}}}"})
    table.sync(files, "--write-secrets", PW="first")
    table.sync(files, "--write-secrets", PW="second")
    table.sql("UPDATE talend_context SET value = 'canary' WHERE job = 'send'")

    assert "Somebody changed" in table.refusal(files, "--write-secrets", PW="second")
    assert sha256(b"second").hexdigest() not in repr(table.sql("SELECT * FROM talend_context_ctx"))
    table.sync(files, "--write-secrets", "--overwrite", PW="second")
    assert table.of("send") == {"pw": "second"}


@pytest.mark.parametrize("flags", [["--prune"], ["--shared"]], ids=["jobs", "groups"])
def test_two_unnamed_workspaces_keep_each_others_rows(folder, table, flags):
    for name in "ab":
        own = {"schemas/g.yaml": f"variables: {{{name}: {{default: 1}}}}", f"schemas/jobs/{name}.yaml": "uses: [g]"}
        table.sync(type(folder)(folder.root / name).write(own | {"environments/Test/g.yaml": ""}), *flags)

    assert [row[5] for row in table.rows()] == ["a", "b"]


def test_a_shared_row_follows_its_group(folder, table):
    table.add(("default", "", "", "", "host", "h1"), ("default", "load", "", "", "batch", "5"))
    table.run(folder, "import")
    folder.ok("set", "context.host=h2", "--env=Test")

    assert "--overwrite" in table.refusal(folder)
    assert "row for all jobs" in table.refusal(folder, "--job=load", "--overwrite")
    table.sync(folder, "--overwrite")
    folder.ok("set", "context.host=h3", "--env=Test")
    table.sync(folder)
    assert (table.of(""), table.of("load")) == ({"host": "h3"}, {"host": "h3", "batch": "5"})

    folder.ok("set", "context.host=own", "--env=Test", "--job=load")
    assert "--job-wins" in table.refusal(folder, "--overwrite")
    table.sync(folder, "--job-wins")
    table.sync(folder)
    assert (table.of("")["host"], table.of("load")["host"]) == ("h3", "own")


def test_no_row_gives_a_value_to_a_job_with_null(files, table):
    files.write({"schemas/g.yaml": "variables: {region: {default: eu, required: false}}"})
    files.ok("set", "g.region={literal: null}", "--env=Test", "--job=send")
    table.add(("default", "", "", "", "region", "eu"), ("default", "send", "", "", "region", "us"))

    assert "It is null" in table.refusal(files, "--overwrite", "--job-wins")
    assert "ctx did not write it" in table.refusal(files, "--prune")
    table.sync(files, "--prune", "--overwrite")
    assert (table.of(""), table.of("send"), table.of("load")["region"]) == ({}, {}, "eu")


def test_a_forgotten_env_prefix_is_named(folder):
    result = folder.run("import", "table", "U", "--env=Test")

    assert "env:U" in result.err and "no workspace" not in result.err


def test_a_plain_table_with_an_awkward_name_is_reached_through_a_group(files, table):
    table.sql('CREATE TABLE "a b;%:x" ("KEY" text, "Value" text)')
    group = 'variables: {url: {secret: true, default: {env: DB}}}\nconnection: {url: "${url}"}'
    files.write({"schemas/db.yaml": group})
    flags = ["table", "db", "--env=Test", "--table=a b;%:x"]

    files.ok("sync", *flags, env={"DB": table.url})
    files.ok("set", "g.region=ch", "--env=Test")
    files.ok("sync", *flags, env={"DB": table.url})
    files.ok("import", *flags, "--group=back", env={"DB": table.url})

    assert sorted(table.sql('SELECT * FROM "a b;%:x"')) == [
        ("batch", "5"),
        ("day", "2026-01-02 00:00:00"),
        ("region", "ch"),
    ]
    assert files.ok("get", "back.region", "--env=Test").out == "ch\n"


def test_import_then_sync_gives_each_job_what_it_got(folder, table):
    table.add(
        (None, None, None, None, "region", "world"),
        ("dwh", "*", "", " ", "region", "eu"),
        ("dwh", "", "", "", "since", "2026-01-02"),
        ("dwh", "", "", "", "code", "007"),
        ("dwh", "load", "", "", "region", "us"),
        ("dwh", "load", "", "", " batch ", "5"),
        ("dwh", "load", "night", "", "batch", "50"),
        ("dwh", "load", "night", "", "quiet", "yes"),
        ("dwh", "send", "", "", "to", ""),
        ("dwh", "send", "", "acme", "code", "8"),
        ("crm", "call", "", "", "region", "asia"),
    )
    assert "crm, dwh" in table.run(folder, "import").err
    imported = table.run(folder, "import", "--project=dwh")
    assert imported.status == 0, imported.err
    folder.ok("validate")
    assert "--project" in table.refusal(folder)

    table.sync(folder, "--project=copy", "--job-wins")

    shared = {"region": "eu", "since": "2026-01-02", "code": "007"}
    assert table.of("send", project="copy") == shared | {"to": ""}
    assert table.of("load", project="copy") == shared | {"region": "us", "batch": "5"}
    assert table.of("load", "night", "copy") == shared | {"region": "us", "batch": "50", "quiet": "yes"}
    assert folder.ok("get", "code", "--env=Test", "--job=send", "--customer=acme").out == "8\n"


def test_rows_that_fill_every_column_are_an_instances(folder, table):
    table.add(("dwh", "load", "one", "acme", "region", "eu"), ("dwh", "load", "two", "zeta", "region", "us"))

    assert table.run(folder, "import").status == 0
    assert folder.ok("get", "region", "--env=Test", "--job=load", "--instance=two").out == "us\n"


def test_rows_that_disagree_are_refused(folder, table):
    table.add(("dwh", "load", None, None, "region", "canary"), ("dwh", "load", "", "", "region", "us"))

    result = table.run(folder, "import")

    assert (result.status, folder.tree()) == (1, {})
    assert "two rows" in result.err and "canary" not in result.err


def test_a_servers_revision_is_synced(folder, table, server):
    table.sync(folder, "--project=dwh", **server.project().publish(FILES).environ)

    assert table.of("send", project="dwh") == {"region": "eu"}


def test_an_imported_password_stays_out_of_the_files(folder, table):
    table.add(("dwh", "load", "", "", "db_password", "canary"), ("dwh", "load", "one", "", "db_password", "canary2"))

    result = table.run(folder, "import")

    assert result.status == 0, result.err
    assert "canary" not in result.both + repr(folder.tree())


def test_a_token_for_one_job_leaves_the_others_rows(folder, table, server):
    project = server.project().publish(FILES)
    table.sync(folder, **project.environ)
    rows, token = table.rows(), project.new_token("viewer", "runner", environments=["Test"], jobs=["send"])

    table.sync(folder, **project.environ | {"CTX_TOKEN": token})

    assert table.rows() == rows


def test_the_rows_get_the_rollouts_in_force_and_a_time_to_sync_again(files, table):
    stages = "stages: [{from: 2020-01-01T00:00Z, jobs: [send]}, {from: 2999-01-01T02:00Z}]"
    files.write({"environments/Test/rollouts/move.yaml": f"set: {{g.region: asia}}\n{stages}"})

    synced = table.sync(files)

    assert (table.of("load")["region"], table.of("send")["region"]) == ("eu", "asia")
    assert "Sync again at 2999-01-01 02:00 UTC." in synced.err
