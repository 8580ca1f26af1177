"""Connect to a database step by step, so that an error can name the step: host name, port, TLS, login or database."""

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

from configsvc.connections.errors import NO_INSTANCE, TLS_FILES, Failure, NoDriver, diagnose, timed_out
from configsvc.model.drivers import install_hint
from configsvc.model.logins import Login, libpq_options
from configsvc.model.services import Service

BROWSER_PORT = 1434
"""The UDP port of the SQL Server Browser."""
_BROWSER_REQUEST = b"\x04"
_BROWSER_REPLY = re.compile(rb"\x05..ServerName;.*?;tcp;([0-9]{1,5});", re.DOTALL | re.IGNORECASE)
_BROWSER_ATTEMPTS = 2

_MYSQL = ("mysql", "mariadb")

_DRIVERS = {"mssql": ("pymssql", "pyodbc"), "oracle": ("oracledb", "cx_oracle")}
_EXTRAS = {"mssql": "mssql", "oracle": "oracle"}


@contextmanager
def connected(login: Login, seconds: float, on_step: Callable[[str], object] = str) -> Iterator[sa.Connection]:
    """Open a connection, or raise Failure.

    `on_step` is called as each step starts. A name lookup or a driver may ignore the timeout, so a caller that stops
    waiting needs to know which step hung.
    """
    on_step("name")
    addresses = look_up(login.host, login.port)
    on_step("port")
    if login.instance:
        login = replace(login, port=_instance_port(addresses, login.instance, seconds / 2) or login.port)
        if login.port is None:
            raise Failure(*NO_INSTANCE)
        addresses = look_up(login.host, login.port)
    with closing(open_port(addresses, seconds)) as port:
        on_step("login")
        engine = _engine(login, port, seconds)
        failure = None
        try:
            connection = engine.connect()
        except Exception as error:  # A driver can raise anything if the server speaks another protocol.
            failure = diagnose(login.dialect, getattr(error, "orig", None) or error)
        if failure:
            raise failure  # Raised outside the handler, so that it is not chained to the driver's error.
        with connection:
            yield connection


def look_up(host: str | None, port: int | None) -> list[Any]:
    with suppress(OSError, UnicodeError):
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    raise Failure("name", "The server's host name cannot be resolved.", "Check its spelling, and this machine's DNS.")


def _instance_port(addresses: list[Any], instance: str, seconds: float) -> int | None:
    """Ask the SQL Server Browser for a named instance's port, as JDBC drivers do. It ignores unknown instances."""
    for family, _, _, _, (host, _, *scope) in addresses * _BROWSER_ATTEMPTS:
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as browser:
            browser.settimeout(seconds / (len(addresses) * _BROWSER_ATTEMPTS))
            browser.connect((host, BROWSER_PORT, *scope))
            browser.send(_BROWSER_REQUEST + instance.encode() + b"\0")
            if (found := _BROWSER_REPLY.match(browser.recv(4096))) and 0 < int(found[1]) < 65536:
                return int(found[1])
    return None


def open_port(addresses: list[Any], seconds: float) -> socket.socket:
    failure = timed_out("port", seconds)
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
                failure = Failure("port", message, "Check the port, and that the server is running.")
    raise failure


def _engine(login: Login, port: socket.socket, seconds: float) -> sa.Engine:
    settings: dict[str, Any] = {"poolclass": sa.NullPool, "hide_parameters": True}
    if login.dialect in _MYSQL:
        is_optional = login.tls == "disable" or (login.tls in (None, "prefer") and not login.tls_cert)
        context = None if is_optional else tls_context(login)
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
        message = f"ctx cannot pass TLS settings to a driver for {login.dialect}, so it will not send the password."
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
    ours = {
        "host": login.host,
        "port": str(login.port),
        "dbname": login.database,
        "user": login.user,
        "password": login.password,
        "connect_timeout": str(math.ceil(seconds)),
        "client_encoding": "utf8",
    }
    return libpq_options(login) | {name: text for name, text in ours.items() if text}


def tls_context(login: Login | Service) -> ssl.SSLContext:
    with suppress(OSError):
        context = ssl.create_default_context(cafile=None if login.tls_ca == "system" else login.tls_ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's own certificates do not pass it.
        context.check_hostname = login.tls == "verify-full"
        if login.tls not in ("verify-ca", "verify-full"):
            context.verify_mode = ssl.CERT_NONE
        if login.tls_cert:
            context.load_cert_chain(login.tls_cert, login.tls_key, password="")  # Otherwise OpenSSL prompts.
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
