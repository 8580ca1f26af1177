"""`connection:` in a schema, and `ctx import jdbc`. Nothing here opens a connection."""

import pytest

from configsvc.model.logins import parse_login
from tests.support.workspaces import codes, one_group, problems

VARIABLES = "host: {default: h}\npassword: {secret: true, default: {env: P}}"


@pytest.mark.parametrize(
    ("connection", "expected"),
    [
        pytest.param('{driver: mysql, host: "${host}", port: 3307, password: "${password}"}', [], id="parts"),
        pytest.param('{url: "mysql://etl:${password}@${host}/x"}', [], id="variable-in-url"),
        pytest.param('{url: "jdbc:mysql://${host}/x", password: canary}', ["secret-literal"], id="literal-password"),
        pytest.param('{url: "mysql://etl:canary@${host}/x"}', ["secret-literal"], id="password-in-url"),
        pytest.param('{url: "jdbc:sqlserver://h;password={canary}"}', ["secret-literal"], id="password-option"),
        pytest.param('{url: "jdbc:oracle:thin:etl/canary@h:1:x"}', ["secret-literal"], id="oracle-password"),
        pytest.param('{driver: mysql, host: "${hots}"}', ["unknown-variable"], id="misspelt-variable"),
        pytest.param('{host: "${host}"}', ["bad-schema"], id="no-driver"),
        pytest.param('{url: "mysql://h", port: 1}', ["bad-schema"], id="url-and-port"),
        pytest.param('{url: "mysql://h", tls: always}', ["bad-schema"], id="unknown-tls"),
    ],
)
def test_a_connection_is_validated(connection, expected):
    found = problems(one_group(VARIABLES, rules=f"connection: {connection}"))

    assert codes(found) == expected
    assert "canary" not in repr(found)


def test_a_changed_connection_is_in_the_diff(example):
    example.ok("push", "-m", "Start")
    example.write({"schemas/dwh_db.yaml": example.text("schemas/dwh_db.yaml") + "  tls: verify-full\n"})

    assert "tls: verify-full" in example.ok("diff").out


@pytest.mark.parametrize(
    ("url", "port", "password"),
    [
        ("jdbc:postgresql://db.test:5433/hr?user=etl&password=canary&sslmode=require", 5433, "canary"),
        ("jdbc:postgresql://db.test/hr?password=canary%26%2B&user=etl&ApplicationName=${x}$$", 5432, "canary&+"),
        ("jdbc:mysql://etl:canary@db.test:3307/hr?useSSL=true", 3307, "canary"),
        ("jdbc:mariadb://db.test:3306,b.test:3306/hr?user=etl&password=canary%41", 3306, "canary%41"),
        (
            "jdbc:sqlserver://db.test\\X:1434;databaseName=hr;user=etl;password={canary;}}@};encrypt=true;",
            1434,
            "canary;}@",
        ),
        ("jdbc:jtds:sqlserver://db.test/hr;user=etl;password=canary", 1433, "canary"),
        ("jdbc:oracle:thin:etl/canary@db.test:1522:hr", 1522, "canary"),
        ('jdbc:oracle:thin:etl/"canary@"@//db.test/hr', 1521, "canary@"),
        (
            "jdbc:oracle:thin:etl/canary@(DESCRIPTION=(ADDRESS=(HOST=db.test)(PORT=1))(CONNECT_DATA=(SID=hr)))",
            1,
            "canary",
        ),
        ("jdbc:db2://db.test:50000/hr:user=etl;password=canary;", 50000, "canary"),
        ("postgresql+psycopg://etl:canary%2F@db.test:5432/hr", 5432, "canary/"),
    ],
)
def test_an_imported_url_comes_back_as_it_was(folder, vault, url, port, password):
    prefix = f"secret/jdbc/{folder.root.parent.name}"
    env = {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.root_token, "DB": url}
    flags = ["--env=Test", "--vault-prefix", prefix, "--write-secrets"]

    imported = folder.ok("import", "jdbc", "env:DB", *flags, env=env)

    found = folder.ok("export", "--env=Test", "--format=json", "--reveal", env=env).json
    expected = {"url": url, "host": "db.test", "port": port, "database": "hr", "user": "etl", "password": password}
    assert {name: found[name] for name in expected} == expected
    assert folder.ok("get", "url", "--env=Test", "--set=host=x", "--reveal", env=env).out.strip() == url.replace(
        "db.test", "x"
    )
    assert "canary" not in imported.both + repr(folder.tree())
    assert "connection:" in folder.text("schemas/db.yaml")
    assert "left out" not in imported.both and "declared as a string" not in imported.both


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_url_without_a_login_comes_from_standard_input(folder, start, ending):
    url = "jdbc:postgresql://[::1]/hr"

    assert folder.spawn("import", "jdbc", "-", "--env=Test", input=start + url + ending).status == 0
    assert folder.ok("get", "url", "--env=Test").out.strip() == url
    folder.ok("validate")


@pytest.mark.parametrize(
    "url",
    [
        pytest.param("postgresql://etl:12/canary@db.test/hr", id="slash-in-password"),
        pytest.param("postgresql://etl:12?canary@db.test/hr", id="question-mark-in-password"),
        pytest.param("jdbc:mysql://db.test/hr?password=a&canary", id="ampersand-in-password"),
        pytest.param("jdbc:sqlserver://db.test;password=a;canary", id="semicolon-in-password"),
        pytest.param("jdbc:oracle:thin:etl/canary@PROD", id="tnsnames"),
        pytest.param("mysql://etl:canary@db.test:99999/hr", id="no-such-port"),
        pytest.param("env:mysql://etl:canary@db.test/hr", id="expanded-by-the-shell"),
        pytest.param("canary", id="no-url"),
    ],
)
def test_a_doubtful_url_is_refused_without_being_shown(folder, url):
    result = folder.run("import", "jdbc", url, "--env=Test")

    assert (result.status, folder.tree()) == (1, {})
    assert "canary" not in result.both


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("jdbc:postgresql://h/d?ssl=true", "verify-full"),
        ("jdbc:mysql://h/d?sslMode=VERIFY_IDENTITY", "verify-full"),
        ("jdbc:mysql://h/d?useSSL=true", "require"),
        ("jdbc:mariadb://h/d?useSSL=false", "disable"),
        ("mysql://h/d?ssl_ca=ca.pem", "verify-full"),
        ("mysql://h/d", None),
    ],
)
def test_each_drivers_words_for_tls_count(url, tls):
    assert parse_login({"url": url}).tls == tls
