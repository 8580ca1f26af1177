"""Log in step by step, so that a failure has a name: the server's name, its port, TLS, the login, the database."""

import math
import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from configsvc.connections.logins import Login
from configsvc.model.drivers import install_hint
from configsvc.model.problems import Problem, Status

# Which step of a login failed, in our own words: a driver's may quote a secret, so they are never passed on.

_STATUSES = {"name": Status.UNREACHABLE, "port": Status.UNREACHABLE, "login": Status.DENIED}

_REFUSED = ("login", "The server refused the user or the password.", "Check both, and that the user may log in here.")
_NO_DATABASE = ("database", "The server has no such database.", "Check its name.")
_CLOSED = ("database", "The user may not open the database, or there is none.", "Check its name and the grants.")
_NO_TLS = ("tls", "The server offers no TLS.", "Turn it on there, or ask for less with `tls`.")
_NEEDS_TLS = ("tls", "The server takes no login without TLS from here.", "Set `tls: require` or more.")
_OTHER_NAME = ("tls", "The server's certificate is for another name.", "Use the name that is in the certificate.")
_UNTRUSTED = ("tls", "The server's certificate is not trusted, or has expired.", "Name its authority in `tls_ca`.")
TLS_FILES = ("tls", "A certificate or key file cannot be used.", "Check `tls_ca`, `tls_cert` and `tls_key`.")
_HANDSHAKE = ("tls", "The TLS handshake failed.", "Check the server's TLS settings, and the client's certificate.")
_BUSY = ("port", "The server is starting, stopping or full.", "Try again later.")
_STARTUP_OPTIONS = (
    "database",
    "The pooler accepts no startup options.",
    "Remove `options` from the URL, or PGOPTIONS.",
)
NO_INSTANCE = (
    "port",
    "The SQL Server Browser gave no port for the named instance.",
    "Check the instance's name and that the browser answers on UDP port 1434, or add the instance's port to the URL.",
)
_STRANGER = ("port", "The port is open, but no such database server answers there.", "Check the port and the driver.")

_POSTGRESQL = (
    (r"database \S+ does not exist|no such database", _NO_DATABASE),
    (r"permission denied for database|not currently accepting connections", _CLOSED),
    (r"authentication failed|no password supplied|no such user|role \S+ (does not exist|is not permitted)", _REFUSED),
    (r"pg_hba.*SSL (encryption|on)", _REFUSED),
    (r"pg_hba", ("login", "No rule in pg_hba.conf admits this login without TLS.", "Add one, or use TLS.")),
    (r"database system is|too many|connection slots|no more connections|query_wait_timeout|for a session", _BUSY),
    (r"unsupported startup parameter", _STARTUP_OPTIONS),
    (r"does not support SSL|channel binding", _NO_TLS),
    (r"does not match host name", _OTHER_NAME),
    (r"certificate verify failed", _UNTRUSTED),
    (r"(certificate|key) file", TLS_FILES),
    (r"invalid response|expected authentication request|closed the connection|timeout expired", _STRANGER),
    (r"SSL|certificate", _HANDSHAKE),
)
_MYSQL = {
    **dict.fromkeys((1045, 1130, 1698, 1820, 1862, 3118, 4151), _REFUSED),
    **dict.fromkeys((1049, 1102), _NO_DATABASE),
    **dict.fromkeys((1040, 1053, 1203, 1226), _BUSY),
    **dict.fromkeys((2003, 2006, 2013), _STRANGER),
    1044: _CLOSED,
    2026: _NO_TLS,
    3159: _NEEDS_TLS,
}
_OTHERS = (
    (r"ORA-125(05|14)|DPY-600[13]|Cannot open database", _CLOSED),
    (r"ORA-(01017|2800[01])|Login failed", _REFUSED),
    (r"SSL|TLS|certificate", _HANDSHAKE),
)


class Failure(Exception):
    def __init__(self, step: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.step = step
        self.problem = Problem(f"{step}-failed", message, hint, status=_STATUSES.get(step, Status.INVALID))


class NoDriver(Failure):
    """The port is open, and there is nothing to log in with."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__("driver", message, hint)


def silence(step: str, seconds: float) -> Failure:
    """After the time ran out in this step."""
    if step == "login":
        message = f"The port is open, but the server did not finish a login in {seconds:g} s."
        return Failure("port", message, "Check the port and the driver, or raise --timeout.")
    what = "The name was not looked up" if step == "name" else "The port did not answer"
    return Failure(step, f"{what} in {seconds:g} s.", "Check the network and its firewalls, or raise --timeout.")


def diagnosis(dialect: str, error: BaseException) -> Failure:
    code = error.args[0] if error.args and isinstance(error.args[0], int) else None
    if dialect in ("mysql", "mariadb"):
        cause = getattr(error, "original_exception", None) or error.__context__ or error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Failure(*(_OTHER_NAME if "mismatch" in cause.verify_message else _UNTRUSTED))
        if isinstance(cause, ssl.SSLError):
            return Failure(*_HANDSHAKE)
        if code is None or code in _MYSQL:
            return Failure(*_MYSQL.get(code or 0, _STRANGER))
    else:
        text = re.sub(r'"[^"]*"', '""', str(error)) if dialect == "postgresql" else str(error)
        for pattern, finding in _POSTGRESQL if dialect == "postgresql" else _OTHERS:
            if re.search(pattern, text):
                return Failure(*finding)
    kind = type(error).__name__ + (f" {code}" if code else "")
    return Failure("login", f"The driver could not log in ({kind}).", "The server's log may say why.")


# Ask a machine's SQL Server Browser on which port a named instance listens, as the JDBC drivers do.

BROWSER_PORT = 1434

_ASK_FOR_INSTANCE = b"\x04"
_ANSWER = re.compile(rb"\x05..ServerName;.*?;tcp;([0-9]{1,5});", re.DOTALL | re.IGNORECASE)
_ATTEMPTS = 2


def instance_port(addresses: list[Any], instance: str, seconds: float) -> int | None:
    """`addresses` are from getaddrinfo. The browser does not answer for an instance that it does not know."""
    for family, _, _, _, (host, _, *scope) in addresses * _ATTEMPTS:
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as browser:
            browser.settimeout(seconds / (len(addresses) * _ATTEMPTS))
            browser.connect((host, BROWSER_PORT, *scope))
            browser.send(_ASK_FOR_INSTANCE + instance.encode() + b"\0")
            if (found := _ANSWER.match(browser.recv(4096))) and 0 < int(found[1]) < 65536:
                return int(found[1])
    return None


MYSQL = ("mysql", "mariadb")

_DRIVERS = {"mssql": ("pymssql", "pyodbc"), "oracle": ("oracledb", "cx_oracle")}
_EXTRAS = {"mssql": "mssql", "oracle": "oracle"}


@contextmanager
def connected(login: Login, seconds: float, begin: Callable[[str], object] = str) -> Iterator[sa.Connection]:
    """Raises Failure. `begin` hears of each step, since a lookup or a driver may not keep to the time."""
    begin("name")
    addresses = _addresses(login)
    begin("port")
    if login.instance:
        login = replace(login, port=instance_port(addresses, login.instance, seconds / 2) or login.port)
        if login.port is None:
            raise Failure(*NO_INSTANCE)
        addresses = _addresses(login)
    with closing(_open_port(addresses, seconds)) as port:
        begin("login")
        engine = _engine(login, port, seconds)
        failure = None
        try:
            connection = engine.connect()
        except Exception as error:  # Faced with another protocol, drivers raise anything.
            failure = diagnosis(login.dialect, getattr(error, "orig", None) or error)
        if failure:
            raise failure  # Out here, it does not keep the driver's error as its context.
        with connection:
            yield connection


def _addresses(login: Login) -> list[Any]:
    with suppress(OSError, UnicodeError):
        return socket.getaddrinfo(login.host, login.port, type=socket.SOCK_STREAM)
    raise Failure("name", "The server's name is not known here.", "Check its spelling, and this machine's DNS.")


def _open_port(addresses: list[Any], seconds: float) -> socket.socket:
    failure = silence("port", seconds)
    for family, kind, protocol, _, address in addresses:
        port = None
        try:
            port = socket.socket(family, kind, protocol)
            port.settimeout(seconds / len(addresses))
            port.connect(address)
            port.settimeout(seconds)
            port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return port
        except OSError as error:
            if port:
                port.close()
            if error.strerror:
                message = f"The port cannot be reached: {error.strerror}."
                failure = Failure("port", message, "Check the port, and that the server runs.")
    raise failure


def _engine(login: Login, port: socket.socket, seconds: float) -> sa.Engine:
    settings: dict[str, Any] = {"poolclass": sa.NullPool, "hide_parameters": True}
    if login.dialect in MYSQL:
        context = _tls_context(login)
        with suppress(ImportError):
            return sa.create_engine("mysql+pymysql://", creator=lambda: _mysql(login, context, port), **settings)
        raise NoDriver("No driver for MySQL is installed.", install_hint("mysql"))
    port.close()
    if login.dialect == "postgresql":
        with suppress(ImportError):
            from configsvc.db.pooling import PoolableConnection, apply_settings_on_begin

            creator = partial(PoolableConnection.open, _postgresql_options(login, seconds), seconds)
            return apply_settings_on_begin(sa.create_engine("postgresql+psycopg://", creator=creator, **settings))
        raise NoDriver("No driver for postgresql is installed.", install_hint("postgres"))
    query = dict(login.driver_options)
    database = login.database
    if login.tls not in (None, "disable", "prefer") and not login.driver_sets_tls:
        message = f"ctx cannot pass TLS settings to a driver for {login.dialect}, and sends no password without."
        raise NoDriver(message, "Give a SQLAlchemy URL with that driver's own options.")
    if login.dialect == "oracle" and database and "sid" not in login.options:
        query, database = query | {"service_name": database}, None
    names = [f"{login.dialect}+{driver}" for driver in _DRIVERS.get(login.dialect, ())]
    for name in names if names and "+" not in login.driver else [login.driver]:
        url = sa.URL.create(name, login.user, login.password, login.host, login.port, database, query)
        with suppress(ImportError, sa.exc.ArgumentError):
            return sa.create_engine(url, **settings)
    extra = _EXTRAS.get(login.dialect)
    hint = install_hint(extra) if extra else "Install its SQLAlchemy dialect."
    raise NoDriver(f"No driver for {login.dialect} is installed.", hint)


def _postgresql_options(login: Login, seconds: float) -> dict[str, str]:
    given = login.options
    startup = given.get("options", "")
    if schema := given.get("currentSchema"):
        startup += " -csearch_path=" + re.sub(r"[\\\s]", r"\\\g<0>", schema)
    ours = {
        "host": login.host,
        "port": str(login.port),
        "dbname": login.database,
        "user": login.user,
        "password": login.password,
        "options": startup,
        "channel_binding": given.get("channelBinding"),
        "gssencmode": given.get("gssEncMode", "").lower().replace("allow", "disable"),
        "sslnegotiation": given.get("sslNegotiation"),
        "sslmode": login.tls,
        "sslrootcert": login.tls_ca,
        "sslcert": login.tls_cert,
        "sslkey": login.tls_key,
        "connect_timeout": str(math.ceil(seconds)),
        "client_encoding": "utf8",
    }
    kept = {name: text for name, text in login.driver_options.items() if name not in ("ssl", "currentSchema")}
    return kept | {name: text for name, text in ours.items() if text}


def _tls_context(login: Login) -> ssl.SSLContext | None:
    if login.tls == "disable" or (login.tls in (None, "prefer") and not login.tls_cert):
        return None
    with suppress(OSError):
        context = ssl.create_default_context(cafile=login.tls_ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's own certificates do not pass it.
        context.check_hostname = login.tls == "verify-full"
        if login.tls not in ("verify-ca", "verify-full"):
            context.verify_mode = ssl.CERT_NONE
        if login.tls_cert:
            context.load_cert_chain(login.tls_cert, login.tls_key, password="")  # Or OpenSSL would prompt.
        return context
    raise Failure(*TLS_FILES)


def _mysql(login: Login, context: ssl.SSLContext | None, port: socket.socket) -> Any:
    import pymysql
    from pymysql.constants import CLIENT

    connection = pymysql.Connection(
        host=login.host,
        user=login.user,
        password=(login.password or "").encode(),  # PyMySQL would use Latin-1.
        database=login.database,
        charset="utf8mb4",
        sql_mode="STRICT_ALL_TABLES",
        client_flag=CLIENT.FOUND_ROWS,
        ssl=context,
        ssl_disabled=login.tls == "disable",
        read_timeout=port.gettimeout(),
        defer_connect=True,
    )
    # MySQL blocks a host that keeps opening its port without logging in, so the probe's socket is used.
    connection.connect(port)
    return connection
