"""The options with which a JDBC URL asks for TLS or says where to connect."""

import socket
import threading

import pytest

from configsvc.model.logins import parse_login
from configsvc.model.problems import BadValue

SCHEMA = """
    variables:
      url: {type: url, default: {env: URL}}
      tls: {required: false}
    connection: {url: "${url}", tls: "${tls}"}
"""
DESCRIPTOR = """jdbc:oracle:thin:@(DESCRIPTION =
  (ADDRESS = (PROTOCOL = TCP)(HOST = db.test)(PORT = 1521)) (CONNECT_DATA = (SERVICE_NAME = hr)))"""


@pytest.fixture
def described(folder):
    return folder.write({"schemas/db.yaml": SCHEMA, "environments/Test.yaml": ""})


@pytest.fixture
def open_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def browser(open_port, monkeypatch):
    """A stand-in for the SQL Server Browser, which knows one instance."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        monkeypatch.setattr("configsvc.connections.connect.BROWSER_PORT", listener.getsockname()[1])
        text = f"ServerName;DB;InstanceName;SQLEXPRESS;IsClustered;No;Version;16.0.1000.6;tcp;{open_port};;".encode()

        def serve():
            while (asked := listener.recvfrom(100))[0]:
                if asked[0].upper() == b"\x04SQLEXPRESS\0":
                    listener.sendto(b"\x05" + len(text).to_bytes(2, "little") + text, asked[1])

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield
        listener.sendto(b"", listener.getsockname())
        thread.join()


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("jdbc:jtds:sqlserver://h/d;ssl=require", "require"),
        ("jdbc:jtds:sqlserver://h/d;SSL=Authenticate", "verify-ca"),
        ("jdbc:jtds:sqlserver://h/d;ssl=request", "prefer"),
        ("jdbc:jtds:sqlserver://h/d;ssl=off", None),
        ("jdbc:sqlserver://h;encrypt=strict;trustServerCertificate=true", "verify-full"),
        ("jdbc:sqlserver://h;encrypt=true;trustServerCertificate=true", "require"),
        ("jdbc:sqlserver://h;encrypt=false;sslProtocol=TLSv1.2", None),
        ("jdbc:sqlserver://h;authentication=ActiveDirectoryPassword", "verify-full"),
        ("jdbc:sqlserver://h;columnEncryptionSetting=Enabled", None),
        ("jdbc:mariadb://h/d?sslMode=true", "verify-full"),
        ("jdbc:mariadb://h/d?useSsl=true&disableSslHostnameVerification=true", "verify-ca"),
        ("jdbc:mysql://h/d?enabledTLSProtocols=TLSv1.2", None),
        ("jdbc:oracle:thin:@TCPS://h:2484/d", "verify-full"),
        ("jdbc:oracle:thin:@(DESCRIPTION = (ADDRESS = (PROTOCOL = TCPS)(HOST = h)))", "verify-full"),
        ("jdbc:db2://h:50001/d:sslConnection=true;", "require"),
        ("jdbc:db2://h:50000/d:sslConnection=false;", None),
        ("jdbc:vertica://h:5433/d?TLSmode=verify-ca", "verify-ca"),
        ("jdbc:as400://h:9471;secure=true", "require"),
        ("postgresql+asyncpg://h/d?ssl=verify-ca", "verify-ca"),
        ("mssql+pymssql://h/d?encryption=require", "require"),
    ],
)
def test_option_that_asks_for_tls(url, tls):
    assert parse_login({"url": url}).tls == tls


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("jdbc:sqlserver://h;instanceName=SQLEXPRESS", r"h\SQLEXPRESS"),
        (r"jdbc:sqlserver://h\SQLEXPRESS;databaseName=d", r"h\SQLEXPRESS/d"),
        (r"jdbc:sqlserver://;serverName=h\SQLEXPRESS", r"h\SQLEXPRESS"),
        ("jdbc:sqlserver://;server=h;port=1500;instanceName=SQLEXPRESS", "h:1500"),
        ("jdbc:jtds:sqlserver://h:1433/d;Instance=SQLEXPRESS", r"h\SQLEXPRESS/d"),
        ("jdbc:jtds:sqlserver://h/d;instance=", "h:1433/d"),
        ("mssql+pyodbc://h,1500/d", "h:1500/d"),
        ("jdbc:postgresql://h/?PGPORT=6432&PGDBNAME=d", "h:6432/d"),
        ("jdbc:oracle:thin:@//h:1522/d:dedicated/node1", "h:1522/d"),
        ('jdbc:oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST="a"))(ADDRESS=(HOST=b)(PORT=9))(SID=d))', "a:1521/d"),
        (DESCRIPTOR, "db.test:1521/hr"),
    ],
)
def test_option_that_says_where_to_connect(url, target):
    assert parse_login({"url": url}).target == target


@pytest.mark.parametrize(
    "url",
    [
        "jdbc:jtds:sqlserver://h/d;ssl=requird",
        r"jdbc:sqlserver://h\A;instanceName=B",
        "jdbc:postgresql://h/d?PGHOST=other",
        "jdbc:postgresql://h/d?socketFactory=com.google.cloud.sql.postgres.SocketFactory",
        "jdbc:mysql+srv://h/d",
        "jdbc:mariadb://h/d?localSocket=/run/mysqld.sock",
    ],
)
def test_option_that_cannot_be_followed_is_refused(url):
    with pytest.raises(BadValue):
        parse_login({"url": url})


@pytest.mark.parametrize("url", [DESCRIPTOR, DESCRIPTOR.replace("\n", "")])
def test_oracle_descriptor_is_a_url(described, url):
    assert described.ok("export", "--env=Test", "--format=json", env={"URL": url}).json["url"] == url


@pytest.mark.parametrize(
    ("url", "result"),
    [
        ("jdbc:sqlserver://127.0.0.1;instanceName=SQLEXPRESS;encrypt=true", "port-only"),
        ("jdbc:jtds:sqlserver://127.0.0.1:1;instance=sqlexpress;ssl=require", "port-only"),
        ("jdbc:sqlserver://127.0.0.1;instanceName=OTHER", "failed"),
    ],
)
def test_port_of_a_named_instance_is_looked_up(described, browser, url, result):
    found = described.run("check", "--env=Test", "--format=json", "--timeout=3", env={"URL": url})

    assert [check["result"] for check in found.json["connections"]] == [result]
    assert ("SQL Server Browser" in found.both) == (result == "failed")


@pytest.mark.parametrize(
    ("url", "flags"),
    [
        ("jdbc:jtds:sqlserver://127.0.0.1:PORT/d;ssl=require", []),
        ("mssql+pymssql://127.0.0.1:PORT/d?charset=utf8", ["--set=tls=require"]),
        ("mssql+pymssql://127.0.0.1:PORT/d?encryption=require", ["--set=tls=verify-full"]),
    ],
)
def test_no_login_is_tried_without_the_tls_that_is_asked_for(described, open_port, url, flags):
    result = described.ok("check", "--env=Test", *flags, env={"URL": url.replace("PORT", str(open_port))})

    assert "cannot pass TLS settings" in result.err


def test_channel_binding_is_required_of_postgresql(described, postgres):
    url = f"jdbc:postgresql://127.0.0.1:{postgres.port}/postgres?user={postgres.user}"
    schema = SCHEMA.replace('tls: "${tls}"', 'password: "${pw}"').replace(
        "tls: {required: false}", "pw: {secret: true}"
    )
    described.write({"schemas/db.yaml": schema, "environments/Test/db.yaml": "pw: {env: PW}"})

    def check(url):
        return described.run("check", "--env=Test", env={"URL": url, "PW": postgres.password}).status

    assert (check(url), check(url + "&channelBinding=require")) == (0, 1)
