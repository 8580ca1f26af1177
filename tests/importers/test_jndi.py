"""Kettle's JNDI data sources, imported alone and with a Kettle folder."""

import pytest

from configsvc.documents.snapshot import Snapshot
from configsvc.workspace.folder import Workspace
from tests.support.import_sources import exported, import_files

SECRET = "hunter2-Zq8"
SOURCES = f"""
Sales/type=javax.sql.DataSource
Sales/driver=org.postgresql.Driver
Sales/url=jdbc\\:postgresql://db.prod/sales?ssl=true
Sales/user=etl
Sales/password={SECRET}
Sample/type=javax.sql.DataSource
Sample/url=jdbc:h2:file:samples/db;IFEXISTS=TRUE
Sample/user=sa
Sample/password=
"""


@pytest.mark.parametrize("kind", ["jndi", "kettle"])
def test_each_data_source_becomes_a_group_with_a_connection(folder, kind):
    report = import_files(folder, kind, {"simple-jndi/jdbc.properties": SOURCES}, "--env=Test")
    [secret] = report["references"]
    environ = {secret["reference"].split(":")[1].strip(" }"): SECRET}

    assert exported(folder, "Test", "--group=Sales", **environ) == {
        "driver": "org.postgresql.Driver",
        "url": "jdbc:postgresql://db.prod/sales?ssl=true",
        "host": "db.prod",
        "port": 5432,
        "database": "sales",
        "user": "etl",
        "password": SECRET,
    }
    sample = {"url": "jdbc:h2:file:samples/db;IFEXISTS=TRUE", "user": "sa", "password": ""}
    assert exported(folder, "Test", "--group=Sample") == sample
    assert all(group.connection for group in Snapshot(Workspace(folder.root)).groups())
    assert SECRET not in f"{report} {folder.tree()}"


def test_a_file_is_for_the_environments_that_have_none_of_their_own(folder):
    files = {f"{name}/kettle.properties": "a=1" for name in ("dev", "qa", "prod")}
    files["simple-jndi/jdbc.properties"] = "db/url=jdbc:mysql://shared/d"
    files["prod/simple-jndi/jdbc.properties"] = "db/url=jdbc:mysql://own/d"
    files["web/jdbc.properties"] = "jdbc.url=jdbc:mysql://other/d"
    import_files(folder, "kettle", files)

    hosts = [exported(folder, name, "--group=db")["host"] for name in ("dev", "qa", "prod")]
    assert hosts == ["shared", "shared", "own"]


@pytest.mark.parametrize(
    ("lines", "states"),
    [
        pytest.param(
            "a/url=jdbc:mysql://h/d\na/password=Encrypted 2be98afc86aa7f2e4", ["value needed"], id="encrypted"
        ),
        pytest.param(f"a/url=jdbc:mysql://h/d?password={SECRET}", ["to copy"], id="in-the-url"),
        pytest.param(f"a/url=jdbc:h2:mem:d;PASSWORD={SECRET}", ["to copy"], id="in-an-unknown-url"),
        pytest.param(f"a/url=jdbc:mysql://h/d\n{SECRET}\nb/password={SECRET}", [], id="stray-lines"),
    ],
)
def test_no_password_reaches_the_files_or_the_report(folder, lines, states):
    report = import_files(folder, "jndi", {"jdbc.properties": lines}, "--env=Test")

    assert [secret["state"] for secret in report["references"]] == states
    assert not any(text in f"{report} {folder.tree()}" for text in (SECRET, "2be98afc"))
