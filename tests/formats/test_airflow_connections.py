"""A group's `connection:` as the fields of Airflow's Connection."""

import json

import pytest

from configsvc.formats.airflow_connections import airflow_connection
from configsvc.model.logins import parse_login
from configsvc.model.problems import BadValue
from configsvc.model.services import is_service, parse_service


def fields(options=None, **given):
    parse = parse_service if is_service(given) else parse_login
    found = airflow_connection(parse(given, options or {}))
    return tuple(found[name] for name in ("conn_type", "host", "port", "schema")), json.loads(found["extra"] or "{}")


TCPS = "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCPS)(HOST=h)(PORT=2484))(CONNECT_DATA=(SERVICE_NAME=hr))"
CASES = {
    "postgres-jdbc": (
        {"url": "jdbc:postgresql://h/hr?ssl=true&currentSchema=pay&prepareThreshold=0", "tls_ca": "/ca.pem"},
        ("postgres", "h", 5432, "hr"),
        {"sslmode": "verify-full", "sslrootcert": "/ca.pem", "options": " -csearch_path=pay"},
    ),
    "tls-wins-over-an-option": (
        {"driver": "postgresql", "host": "h", "tls": "require", "options": {"sslmode": "disable", "cursor": "x"}},
        ("postgres", "h", 5432, None),
        {"sslmode": "require", "cursor": "x"},
    ),
    "mariadb": (
        {"url": "mariadb+pymysql://h:3307/hr?charset=utf8mb4&ssl_ca=/ca.pem"},
        ("mysql", "h", 3307, "hr"),
        {"charset": "utf8mb4", "ssl": {"ca": "/ca.pem"}, "ssl_mode": "VERIFY_IDENTITY"},
    ),
    "mysql-jdbc": ({"url": "jdbc:mysql://h/hr?useSSL=true"}, ("mysql", "h", 3306, "hr"), {"ssl_mode": "REQUIRED"}),
    "mssql-instance": ({"url": "jdbc:sqlserver://h\\X;databaseName=hr"}, ("mssql", "h\\X", None, "hr"), {}),
    "mssql-own-tls": (
        {"url": "jdbc:sqlserver://h;encrypt=true", "options": {"dbapi_driver": "mssql_python", "Encrypt": "yes"}},
        ("mssql", "h", 1433, None),
        {"dbapi_driver": "mssql_python", "Encrypt": "yes"},
    ),
    "oracle-sid": ({"url": "jdbc:oracle:thin:@h:1522:hr"}, ("oracle", "h", 1522, None), {"sid": "hr"}),
    "oracle-service": ({"url": "jdbc:oracle:thin:@//h/hr"}, ("oracle", "h", 1521, None), {"service_name": "hr"}),
    "oracle-tls": (
        {"url": "jdbc:oracle:thin:@tcps://h:2484/hr"},
        ("oracle", "h", 2484, None),
        {"dsn": TCPS + "(SECURITY=(SSL_SERVER_DN_MATCH=ON)))"},
    ),
    "other-jdbc": (
        {"url": "jdbc:db2://h:50000/hr:sslConnection=true;"},
        ("jdbc", "jdbc:db2://h:50000/hr:sslConnection=true;", None, None),
        {},
    ),
    "other-dialect": ({"url": "redis://h:6379/0?ssl=true"}, ("redis", "h", 6379, "0"), {"ssl": "true"}),
    "https": (
        {"url": "https://h:8443", "tls_ca": "/ca.pem", "options": {"X-Version": 2, "timeout": 5}},
        ("http", "h", 8443, "https"),
        {"verify": "/ca.pem", "X-Version": "2", "timeout": 5},
    ),
    "http-with-a-path": ({"url": "http://[::1]:81/a%2Fb"}, ("http", "http://[::1]:81/a%2Fb", None, None), {}),
    "http-with-tls": ({"type": "http", "host": "h", "tls": "verify-full"}, ("http", "h", None, "https"), {}),
    "sftp": (
        {"url": "sftp://h:2222/in?key_file=/k", "options": {"no_host_key_check": False}},
        ("sftp", "h", 2222, "/in"),
        {"key_file": "/k", "no_host_key_check": False},
    ),
    "ftp-with-tls": ({"type": "ftp", "host": "h", "tls": "require"}, ("ftps", "h", None, None), {}),
    "no-host": ({"type": "aws", "options": {"region_name": "x"}}, ("aws", None, None, None), {"region_name": "x"}),
}


@pytest.mark.parametrize(("given", "address", "extra"), CASES.values(), ids=CASES)
def test_each_hook_gets_the_fields_that_it_reads(given, address, extra):
    assert fields(**given) == (address, extra)


def test_the_login_in_a_url_is_unescaped():
    found = airflow_connection(parse_service({"url": "sftp://a%40b:p%2F%23@h"}, {}))

    assert (found["login"], found["password"]) == ("a@b", "p/#")


LOST = {
    "mssql": {"url": "jdbc:sqlserver://h;encrypt=true"},
    "mysql-connector": {"url": "mysql://h", "tls": "require", "options": {"client": "mysql-connector-python"}},
    "oracle-ca": {"url": "jdbc:oracle:thin:@tcps://h:2484/hr", "tls_ca": "/ca.pem"},
    "oracle-native": {"url": "jdbc:oracle:thin:@//h/hr?oracle.net.encryption_client=REQUIRED"},
    "jdbc": {"url": "jdbc:db2://h:50000/hr", "tls": "require"},
    "dialect": {"url": "redis://h:6379", "tls": "verify-full"},
    "type": {"type": "smtp", "host": "h", "tls": "verify-full"},
    "ftps-ca": {"url": "ftps://h", "tls_ca": "/ca.pem"},
    "https-key": {"url": "https://h", "tls_cert": "/c.pem", "tls_key": "/k.pem"},
}


@pytest.mark.parametrize("given", LOST.values(), ids=LOST)
def test_tls_that_a_hook_would_ignore_is_refused(given):
    with pytest.raises(BadValue, match="Airflow's"):
        fields(**given)
