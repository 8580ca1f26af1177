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

from configsvc.connections.failures import NO_INSTANCE, TLS_FILES, Failure, NoDriver, diagnosis, silence
from configsvc.connections.instances import instance_port
from configsvc.connections.logins import Login
from configsvc.model.drivers import install_hint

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
            from configsvc.store.pooling import PoolableConnection, apply_settings_on_begin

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
