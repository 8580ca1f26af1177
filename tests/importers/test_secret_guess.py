"""What is taken for a secret, and what is left alone."""

import pytest

from configsvc.importers.secret_guess import looks_secret

SECRET_NAMES = """password dbPassword DB_PASSWD db.pwd smtppass ftp_pass_2 adminPW clientSecret AWS_SECRET_ACCESS_KEY
    apiKey api-key authToken keyPassphrase motDePasse credentials secret_id
    PASSWORD_SQL_SERVER pwd_user mdp_user password_db_host"""
ORDINARY_NAMES = """bypass_cache passenger_count password_file compass secretary tokenizer token_url sort_key author
    code_passenger pass_through auth_method auth_user sas_library max_tokens shipping passwordMinLength secretName
    password_file_path credentials_file secret_key_file db_pass_file token_endpoint_url"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_secret_by_name(name):
    assert looks_secret(name, "x")


@pytest.mark.parametrize("name", ORDINARY_NAMES.split())
def test_ordinary_name(name):
    assert not looks_secret(name, "x")


def test_a_switch_is_no_secret():
    assert not looks_secret("use_password", "true")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("postgresql://etl:pw@db/hr", id="url"),
        pytest.param("redis://:pw@cache", id="url-without-user"),
        pytest.param("ftp://etl:p;w d@host", id="url-with-unescaped-password"),
        pytest.param("jdbc:mysql://db/hr?user=etl&password=pw", id="jdbc-query"),
        pytest.param("Server=db;Uid=etl;Pwd=pw;", id="odbc"),
        pytest.param("jdbc:oracle:thin:scott/tiger@db:1521:x", id="oracle-jdbc"),
        pytest.param("scott/tiger@//db:1521/x", id="sqlplus"),
        pytest.param("etl:pw@tcp(db:3306)/hr", id="go-mysql"),
        pytest.param("AccountName=a;AccountKey=abc==", id="azure-storage"),
        pytest.param("https://a.example.com/b?sv=1&sig=abc", id="signed-url"),
        pytest.param(f"https://ghp_{'a' * 36}@git.example.com/x", id="token-as-user"),
        pytest.param("Authorization: Basic ZXRsOnB3", id="header"),
        pytest.param('{"db_pass": "pw"}', id="json"),
        pytest.param("--user etl --password pw", id="command-line"),
        pytest.param("ftp://etl@corp.example:pw@host/", id="user-is-a-mail-address"),
        pytest.param("smb://DOM;etl:pw@h/x", id="user-in-a-windows-domain"),
        pytest.param(f"https://{'0a' * 16}@host/1", id="key-as-user"),
        pytest.param("sqlplus scott/pw@orcl", id="sqlplus-command"),
        pytest.param("sqlplus -s scott/pw @run.sql", id="sqlplus-local"),
        pytest.param("mysql -uroot -ppw", id="mysql-command"),
        pytest.param("curl -u etl:pw https://h", id="curl"),
        pytest.param("sqlcmd -S h -U etl -P pw", id="sqlcmd"),
        pytest.param("sshpass -p pw ssh h", id="sshpass"),
        pytest.param("CREATE USER etl IDENTIFIED BY pw", id="sql"),
        pytest.param("Encrypted 2be98afc86aa7f2e4", id="kettle"),
        pytest.param("-----BEGIN RSA PRIVATE KEY-----\nabc", id="private-key"),
    ],
)
def test_secret_by_value(text):
    assert looks_secret("setting", text)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("jdbc:sqlserver://db:1433;user=etl@corp", id="user-with-domain"),
        pytest.param("ssh://git@host:22/x", id="url-with-user"),
        pytest.param("mysql -u root -p hr", id="mysql-asks"),
        pytest.param("mkdir -p /data/in", id="other-command"),
        pytest.param("mailto:ops@example.com", id="mail"),
        pytest.param("Server=db;Password=;", id="empty-password"),
        pytest.param("bypass=1&design=2", id="similar-words"),
        pytest.param("/run/secrets/password", id="path"),
    ],
)
def test_ordinary_value(text):
    assert not looks_secret("setting", text)
