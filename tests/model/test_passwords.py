"""Which names and values are certainly secret, which may be, and which are not."""

import pytest

from configsvc.model.passwords import holds_password, is_password_name, may_be_secret, may_hold_secret
from tests.support.workspaces import codes, one_group, problems, refused, values

CLEAR_NAMES = """password dbPassword DB_PASSWD db.pwd ftp_pass_2 adminPW clientSecret AWS_SECRET_ACCESS_KEY apiKey
    api-key authToken keyPassphrase motDePasse PASSWORD_SQL_SERVER pwd_user mdp_user password_db_host password_prod
    PGPASSWORD DB_CLAVE HOP_AES_ENCODER_KEY token private_key api_key_test Kennwort senha_db DB_PASS
    DB_PASSW sas_token"""
LIKELY_NAMES = """smtppass credentials secret_id page_token license_key FERNET_KEY storage_key pin first_pass_x
    clave_acceso hide_password"""
ORDINARY_NAMES = """bypass_cache passenger_count password_file compass secretary tokenizer token_url sort_key author
    code_passenger pass_through auth_method auth_user sas_library max_tokens shipping passwordMinLength secretName
    password_file_path credentials_file secret_key_file db_pass_file token_endpoint_url KETTLE_PASSWORD_ENCODER_PLUGIN
    HOP_PASSWORD_ENCODER_PLUGIN password_encoding token_header secret_server customer_key enclave clave_primaria
    keystore_type public_key partition_key"""

CLEAR_VALUES = {
    "url": "postgresql://etl:pw@db/hr",
    "url-without-user": "redis://:pw@cache",
    "url-password-starts-with-a-mark": "ftp://etl:!x9@host",
    "url-password-with-a-slash": "ftp://etl:a/b@host",
    "url-user-is-a-mail-address": "ftp://etl@corp.example:pw@host/",
    "url-user-in-a-windows-domain": "smb://DOM;etl:pw@h/x",
    "jdbc-query": "jdbc:mysql://db/hr?user=etl&password=pw",
    "jdbc-db2": "jdbc:db2://h:50000/d:password=pw;",
    "jdbc-trust-store": "jdbc:sqlserver://h;trustStorePassword=pw",
    "jdbc-teradata": "jdbc:teradata://h/USER=u,PASSWORD=pw",
    "odbc": "Server=db;Uid=etl;Pwd=pw;",
    "odbc-with-spaces": "Server=h; Password = abc",
    "odbc-in-braces": "Server=h;PWD={a;b}",
    "odbc-password-first": "Password=abc;Server=h",
    "libpq": "host=db user=etl password=pw",
    "oracle-jdbc": "jdbc:oracle:thin:scott/tiger@db:1521/x",
    "oracle-easy-connect": "scott/tiger@//db:1521/x",
    "oracle-host-and-port": "scott/tiger@db:1521/x",
    "go-mysql": "etl:pw@tcp(db:3306)/hr",
    "azure-storage": "AccountName=a;AccountKey=abc==",
    "signed-url": f"https://a.example.com/b?sv=1&sig={'a1' * 12}",
    "token-as-user": f"https://ghp_{'a' * 36}@git.example.com/x",
    "basic-header": "Authorization: Basic ZXRsOnB3",
    "bearer-header": f"Bearer {'a1' * 12}",
    "json": '{"user": "etl", "password": "pw"}',
    "xml": "<login><password>pw</password></login>",
    "option": "--user etl --password pw",
    "option-with-equals": "load --db-password=pw",
    "java-option": "-Xmx1g -Djavax.net.ssl.keyStorePassword=pw",
    "sqlplus": "sqlplus -s scott/pw @run.sql",
    "data-pump": "expdp scott/pw directory=d",
    "mysql": "mysql -uroot -ppw",
    "curl": "curl -u etl:pw https://h",
    "sqlcmd": "sqlcmd -S h -U etl -P pw",
    "sshpass": "sshpass -p pw ssh h",
    "sql": "CREATE USER etl IDENTIFIED BY pw",
    "kettle": "Encrypted 2be98afc86aa7f2e4",
    "post-quantum-age-key": "AGE-SECRET-KEY-PQ-1" + "Q" * 58,
    "private-key": "-----BEGIN RSA PRIVATE KEY-----\nabc",
    "slack-webhook": f"https://hooks.slack.com/services/T0/B0/{'a' * 24}",
    "partly-a-placeholder": "Server=h;Password=abc${suffix}",
}
LIKELY_VALUES = {
    "url-with-unescaped-password": "ftp://etl:p;w d@host",
    "key-as-user": f"https://{'0a' * 16}@host/1",
    "json-with-a-short-name": '{"db_pass": "pw"}',
    "version-of-a-repository": "actions/checkout@v4",
    "image-with-a-digest": "docker://tool:1.2@sha256:0a1b",
    "mail-address-in-a-query": "jdbc:mysql://h1:3306,h2:3306/db?user=etl@corp",
    "kettle-placeholder": "ftp://etl:${PW}@host",
    "kettle-percent-placeholder": "Server=h;Password=%%PW%%",
    "shell-placeholder": "mysql -uroot -p$MYSQL_PWD",
    "windows-placeholder": "sqlcmd -S h -P %SQL_PW%",
    "format-placeholder": "Server=h;Password={0};Pwd=%s",
    "jinja-placeholder": "ftp://etl:{{ pw }}@host",
    "example": "Server=h;Password=<password>",
    "masked": "Server=h;Password=*****",
    "switch": "jdbc:x://h;usePassword=true",
    "sql-parameter": "SELECT 1 FROM users WHERE password = ? AND pwd=:pwd",
    "sql-join": "SELECT 1 FROM a, b WHERE a.password = b.password",
    "option-that-asks": "load --password --verbose",
    "prose": "Forgot your password: ask the service desk",
}
ORDINARY_VALUES = {
    "user-with-domain": "jdbc:sqlserver://db:1433;user=etl@corp",
    "oracle-without-login": "jdbc:oracle:thin:@//db:1521/x",
    "url-with-user": "ssh://git@host:22/x",
    "azure-container": "abfss://data@account.dfs.core.windows.net/in",
    "mysql-asks": "mysql -u root -p hr",
    "other-command": "mkdir -p /data/in",
    "mail": "mailto:ops@example.com",
    "empty-password": "Server=db;Password=;",
    "password-file": "load --password-file /run/pw",
    "similar-words": "bypass=1&design=2",
    "path": "/run/secrets/password",
}


def rows(clear, likely, ordinary):
    levels = (clear, True, True), (likely, False, True), (ordinary, False, False)
    return [pytest.param(text, *verdict, id=name) for cases, *verdict in levels for name, text in cases.items()]


@pytest.mark.parametrize(
    ("name", "is_clear", "is_likely"),
    rows(*({name: name for name in names.split()} for names in (CLEAR_NAMES, LIKELY_NAMES, ORDINARY_NAMES))),
)
def test_names(name, is_clear, is_likely):
    assert (is_password_name(name), may_be_secret(name, "x")) == (is_clear, is_likely)


@pytest.mark.parametrize(("text", "is_clear", "is_likely"), rows(CLEAR_VALUES, LIKELY_VALUES, ORDINARY_VALUES))
def test_values(text, is_clear, is_likely):
    assert (holds_password(text), may_hold_secret(text)) == (is_clear, is_likely)


def test_a_boolean_is_not_a_secret():
    assert not may_be_secret("use_password", "true")


def test_a_key_of_unknown_purpose_is_judged_by_its_value():
    assert may_be_secret("vendor_key", "9f86d081884c7d659a2feaa0")
    assert not may_be_secret("vendor_key", "vendor_number_2026")


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        pytest.param("{}", "jdbc:oracle:thin:scott/canary@db:1521/x", id="plain"),
        pytest.param("{}", '{template: "Server=${run.job}; Password=canary"}', id="template"),
        pytest.param("{secret: true}", '{template: "ftp://u:canary@${env:HOST}"}', id="template-of-a-secret"),
        pytest.param("{}", """{expr: "'ftp://u:canary@' + run.environment"}""", id="expression"),
        pytest.param("{}", '{env: URL, default: "ftp://u:canary@h"}', id="default-of-an-os-variable"),
        pytest.param("{type: list}", '[a, "ftp://u:canary@h"]', id="list"),
        pytest.param("{type: json}", "{db: {user: etl, password: canary}}", id="json"),
    ],
)
def test_a_password_inside_a_value_is_refused(declaration, value):
    found = problems(one_group(f"v: {declaration}", f"v: {value}"))
    assert [(problem.code, problem.warning) for problem in found] == [("open-password", False)]
    assert "canary" not in repr(found)


def test_a_value_of_the_wrong_type_is_not_quoted_if_it_holds_a_password():
    found = problems(one_group("v: {type: url}", "v: Server=h; Password=canary"))
    assert found
    assert "canary" not in repr(found)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param('{template: "ftp://u:${pw}@h"}', id="template"),
        pytest.param("""{expr: "'ftp://u:' + urlencode(pw) + '@h'"}""", id="expression"),
        pytest.param('{literal: "ftp://u:anonymous@h"}', id="literal"),
    ],
)
def test_a_value_may_be_built_from_a_secret_or_marked_as_literal(value):
    assert problems(one_group("v: {}\npw: {secret: true, default: {env: PW}}", f"v: {value}")) == []


@pytest.mark.parametrize("default", ["canary", "{env: PW}", "{vault: kv/db#pw}"])
def test_a_variable_named_like_a_password_must_say_whether_it_is_secret(default):
    [problem] = refused(one_group(f"db_password: {{default: {default}}}"), environ={"PW": "canary"})[:1]
    assert (problem.code, problem.line, problem.warning) == ("unmarked-secret", 2, False)
    assert "`secret: true`" in problem.hint
    assert "`secret: false`" in problem.hint


@pytest.mark.parametrize("text", ["Server=h;Password=${env:PW}", "ftp://${env:USER}:${env:PW}@h"])
def test_a_template_that_reads_a_password_from_an_os_variable_must_be_secret(text):
    value = f'v: {{template: "{text}"}}'
    assert codes(problems(one_group("v: {}", value))) == ["unmarked-secret"]
    assert problems(one_group("v: {secret: true}", value)) == []


def test_other_os_variables_in_a_url_are_not_secret():
    assert problems(one_group("v: {}", 'v: {template: "http://${env:HOST}:${env:PORT}/x?to=a@b"}')) == []


def test_it_may_say_that_it_is_not_secret_and_a_switch_need_not():
    files = one_group("ftp_password: {secret: false, default: anonymous}\nsend_password: {type: bool, default: no}")
    assert values(files) == {"ftp_password": "anonymous", "send_password": False}


@pytest.mark.parametrize("text", ["jdbc:oracle:thin:scott/tiger@db:1521/x", "jdbc:sqlserver://h; Password=abc"])
def test_a_connection_and_the_settings_use_the_same_detector(folder, text):
    assert codes(problems(one_group("v: {default: 1}", rules=f'connection: {{url: "{text}"}}'))) == ["secret-literal"]
    folder.write(one_group("v: {default: 1}") | {"ctx.yaml": f'store: "{text}"'})
    assert "cannot hold a password" in folder.run("status").err


def test_an_import_tells_keys_from_settings_about_them(folder):
    lines = "HOP_AES_ENCODER_KEY=orange-tree-42\nDB_CLAVE=naranja\nKETTLE_PASSWORD_ENCODER_PLUGIN=Kettle\n"
    folder.write({"kettle.properties": f"{lines}SEND_PASSWORD=TRUE\n"})
    folder.ok("import", "kettle", "kettle.properties", "--env", "Test")
    folder.ok("validate")
    written = b"".join(content or b"" for name, content in folder.tree().items() if name != "kettle.properties")
    assert b"orange" not in written
    assert b"naranja" not in written
    assert folder.ok("get", "KETTLE_PASSWORD_ENCODER_PLUGIN", "--env", "Test").out == "Kettle\n"
