"""`ctx check`, against servers of the tests' own on loopback."""

import socket
import sys
import threading

import pytest
import trustme

from tests.support.processes import free_port

SCHEMA = """
    variables:
      driver: {}
      host: {default: 127.0.0.1}
      port: {type: port}
      database: {}
      user: {default: admin}
      password: {secret: true, default: {env: DB_PASSWORD}}
      tls: {required: false}
      ca: {required: false}
      url: {default: {template: "jdbc:${driver}://${host}:${port}/${database}"}}
      unrelated: {default: {env: NOT_SET}}
    connection: {url: "${url}", user: "${user}", password: "${password}", tls: "${tls}", tls_ca: "${ca}"}
"""


def describe(folder, port, driver, group="db"):
    database = "postgres" if driver == "postgresql" else "mysql"
    values = f"{{driver: {driver}, port: {port}, database: {database}}}"
    folder.write({f"schemas/{group}.yaml": SCHEMA, f"environments/Test/{group}.yaml": values})


def check(folder, password, *flags, **env):
    result = folder.run("check", "--env=Test", "--format=json", *flags, env={"DB_PASSWORD": password, **env})
    assert password not in result.both
    return result.status, [found["step"] or found["result"] for found in result.json["connections"]]


@pytest.fixture
def described(folder, dbms):
    describe(folder, dbms.port, "postgresql" if dbms.kind == "postgres" else "mysql")
    return folder


@pytest.fixture(autouse=True)
def resolver(monkeypatch):
    """No name leaves this machine."""
    real, released = socket.getaddrinfo, threading.Event()

    def look_up(host, *args, **options):
        if host == "slow.test":
            released.wait()
        if host not in ("127.0.0.1", "alias.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    yield
    released.set()


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_each_step_is_named(described, dbms):
    assert check(described, dbms.password) == (0, ["ok"])
    assert check(described, dbms.password, "--set=host=typo.test") == (3, ["name"])
    assert check(described, dbms.password, f"--set=port={free_port()}") == (3, ["port"])
    assert check(described, dbms.password, "--set=tls=verify-full") == (1, ["tls"])
    assert check(described, "wröng-canary€") == (4, ["login"])
    assert check(described, dbms.password, "--set=user=nobody") == (4, ["login"])
    assert check(described, dbms.password, "--set=database=typo") == (1, ["database"])


def test_the_examples_of_the_help(example, postgres):
    """The example's own hosts are replaced, so that none is contacted."""
    hr = f"{{host: 127.0.0.1, port: {postgres.port}, database: postgres, user: admin, password: {{env: P}}}}"
    example.write({"environments/Production/hr_db.yaml": hr})

    result = example.ok("check", "--env=Production", "--group=hr_db", "--timeout=5", env={"P": postgres.password})

    assert result.out.split()[3:] == ["hr_db", f"127.0.0.1:{postgres.port}/postgres", "ok"]


def test_a_certificate_is_verified(folder, mariadb):
    describe(folder, mariadb.port, "mariadb")
    folder.write({"ca.pem": mariadb.authority.read_bytes(), "other.pem": trustme.CA().cert_pem.bytes()})

    assert check(folder, mariadb.password, "--set=ca=ca.pem") == (0, ["ok"])
    assert check(folder, mariadb.password, "--set=ca=other.pem") == (1, ["tls"])
    assert check(folder, mariadb.password, "--set=ca=missing.pem") == (1, ["tls"])
    assert check(folder, mariadb.password, "--set=ca=ca.pem", "--set=host=alias.test") == (1, ["tls"])
    assert check(folder, mariadb.password, "--set=ca=ca.pem", "--set=host=alias.test", "--set=tls=verify-ca")[0] == 0


def test_silent_servers_do_not_hold_up_the_others(folder, postgres, silent_port):
    for group, driver in (("a", "postgresql"), ("b", "mysql"), ("c", "mysql")):
        describe(folder, silent_port, driver, group)
    describe(folder, postgres.port, "postgresql")

    found = check(folder, postgres.password, "--timeout=2", "--set=c.host=slow.test")

    assert found == (3, ["port", "port", "name", "ok"])


def test_without_a_driver_only_the_port_is_checked(folder, silent_port, monkeypatch):
    for driver in ("pymssql", "pyodbc"):
        monkeypatch.setitem(sys.modules, driver, None)
    describe(folder, silent_port, "sqlserver")

    result = folder.ok("check", "--env=Test", env={"DB_PASSWORD": "x"})

    assert "Only the port was checked" in result.err
    assert "pip install" in result.err and "pymssql>=" in result.err


def test_a_missing_value_fails_only_its_group(folder, postgres):
    describe(folder, postgres.port, "postgresql")
    folder.write({"schemas/a.yaml": SCHEMA, "schemas/plain.yaml": "variables: {x: {default: 1}}"})

    assert check(folder, postgres.password) == (1, ["values", "ok"])
    assert "describes no connection" in folder.run("check", "--env=Test", "--group=plain").err


def test_a_secret_url_is_not_shown(folder, postgres):
    schema = 'variables: {url: {secret: true, default: {env: U}}}\nconnection: {url: "${url}"}'
    folder.write({"schemas/db.yaml": schema, "environments/Test.yaml": ""})

    result = folder.ok("check", "--env=Test", env={"U": postgres.url()})

    assert result.out.split()[3:] == ["db", "********", "ok"]


def test_a_jobs_overrides_and_a_revision_count(folder, postgres):
    describe(folder, postgres.port, "postgresql")
    job = {"schemas/jobs/j.yaml": "uses: [db]", "environments/Test/jobs/j.yaml": "database: typo"}
    folder.write(job).ok("push", "-m", "Start")
    describe(folder, free_port(), "postgresql")

    assert check(folder, postgres.password, "--at=1") == (0, ["ok"])
    assert check(folder, postgres.password, "--at=1", "--job=j") == (1, ["database"])


def test_a_runners_token_is_enough(folder, postgres, server):
    values = f"{{driver: postgresql, port: {postgres.port}, database: postgres}}"
    project = server.project().publish({"schemas/db.yaml": SCHEMA, "environments/Test/db.yaml": values})
    env = project.environ | {"CTX_TOKEN": project.new_token("runner", environments=["Test"])}

    assert check(folder, postgres.password, **env) == (0, ["ok"])
