"""Write a resolved connection as the fields of Airflow's Connection, in the way that each provider's hook reads them.

A TLS setting that the hook cannot be given is refused, unless the connection's `options` set TLS in the hook's terms.
Nothing here imports Airflow.
"""

import re
from typing import Any, TypeAlias

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.logins import Login, format_target, is_about_tls, libpq_options, parse_login
from configsvc.model.problems import BadValue
from configsvc.model.services import Service

_Fields: TypeAlias = dict[str, Any]

_OPTIONAL_TLS = (None, "disable", "prefer")
_MYSQL_MODES = {
    "disable": "DISABLED",
    "prefer": "PREFERRED",
    "require": "REQUIRED",
    "verify-ca": "VERIFY_CA",
    "verify-full": "VERIFY_IDENTITY",
}
_REQUEST_OPTIONS = (
    *("stream", "cert", "proxies", "proxy", "timeout", "verify", "verify_ssl"),
    *("allow_redirects", "max_redirects", "trust_env", "check_response"),
)
"""HttpHook sends every other extra as a header."""


def airflow_connection(connection: Login | Service) -> _Fields:
    """Return the arguments for Connection, apart from `conn_id`, or raise BadValue. They hold secrets in the clear."""
    if isinstance(connection, Service):
        own = _http(connection) if connection.type in ("http", "https") else _other_service(connection)
    else:
        own = _DATABASES.get(connection.dialect, _other_database)(connection)
    usual = {"host": connection.host, "port": connection.port, "schema": connection.database}
    fields = usual | {"login": connection.user, "password": connection.password} | own
    return fields | {"extra": as_json(fields["extra"]) if fields["extra"] else None}


def _postgresql(login: Login) -> _Fields:
    return {"conn_type": "postgres", "extra": {**login.extras, **libpq_options(login)}}


def _mysql(login: Login) -> _Fields:
    extra: dict[str, Data] = {**_pick(login, "charset"), **login.extras}
    if extra.get("client", "mysqlclient") != "mysqlclient":
        _refuse_lost_tls(login, "mysql with that client")
        return {"conn_type": "mysql", "extra": extra}
    files = {"ca": _ca_file(login), "cert": login.tls_cert, "key": login.tls_key}
    given = extra.pop("ssl", None)
    if ssl := (given if isinstance(given, dict) else {}) | {name: file for name, file in files.items() if file}:
        extra["ssl"] = ssl
    if login.tls:
        extra["ssl_mode"] = _MYSQL_MODES[login.tls]
    return {"conn_type": "mysql", "extra": extra}


def _mssql(login: Login) -> _Fields:
    _refuse_lost_tls(login, "mssql")
    extra = {**_pick(login, "charset", "tds_version", "appname"), **login.extras}
    extra.pop("instance", None)
    host = f"{login.host}\\{login.instance}" if login.instance else login.host
    return {"conn_type": "mssql", "host": host, "extra": extra}


def _oracle(login: Login) -> _Fields:
    """The hook takes `schema` for the session's schema, and reads `dsn` only if there is no service name or SID."""
    kind = "sid" if "sid" in login.options else "service_name"
    extra: dict[str, Data] = {kind: login.database} if login.database else {}
    has_own_encryption = login.options.get("oracle.net.encryption_client", "").lower() == "required"
    if (_has_files(login) or has_own_encryption) and "dsn" not in login.extras:
        raise _lost_tls("oracle")
    if "dsn" in login.extras:
        extra = {}
    elif login.tls not in _OPTIONAL_TLS:
        name = login.database or login.options.get(kind, "")
        if not re.fullmatch(r"[\w.:-]+", login.host) or not re.fullmatch(r"[\w.$#-]+", name):
            raise BadValue("bad-connection", "Oracle's host or service name is not valid.", "Correct it.")
        address = f"(ADDRESS=(PROTOCOL=TCPS)(HOST={login.host})(PORT={login.port}))"
        security = "(SECURITY=(SSL_SERVER_DN_MATCH=ON))" if login.tls == "verify-full" else ""
        dsn = f"(DESCRIPTION={address}(CONNECT_DATA=({kind.upper()}={name})){security})"
        others = {key: data for key, data in login.extras.items() if key not in ("sid", "service_name")}
        return {"conn_type": "oracle", "schema": None, "extra": others | {"dsn": dsn}}
    return {"conn_type": "oracle", "schema": None, "extra": extra | {**login.extras}}


def _other_database(login: Login) -> _Fields:
    if login.jdbc_url:
        if _has_files(login) or login.tls != parse_login({"url": login.jdbc_url}).tls:
            _refuse_lost_tls(login, "jdbc")
        return {"conn_type": "jdbc", "host": login.jdbc_url, "port": None, "schema": None, "extra": {**login.extras}}
    if not login.driver_sets_tls:
        _refuse_lost_tls(login, login.dialect)
    return {"conn_type": login.dialect, "extra": {**login.driver_options, **login.extras}}


_DATABASES = {"postgresql": _postgresql, "mysql": _mysql, "mariadb": _mysql, "mssql": _mssql, "oracle": _oracle}


def _http(service: Service) -> _Fields:
    extra = {name: data if name in _REQUEST_OPTIONS else as_text(data) for name, data in service.extras.items()}
    if service.tls_key and service.tls_key != service.tls_cert:
        message = "Airflow's HTTP hook takes a client's certificate and its key only from one file."
        raise BadValue("bad-connection", message, "Put both in the file of `tls_cert`, and remove `tls_key`.")
    if file := _ca_file(service):
        extra["verify"] = file
    elif service.tls == "require":
        extra["verify"] = False
    if service.tls_cert:
        extra["cert"] = service.tls_cert
    if not service.path:
        host = format_target(service.host or "", None)
        return {"conn_type": "http", "host": host, "schema": service.type, "extra": extra}
    # The hook would append the port to the path.
    url = f"{service.type}://{format_target(service.host or '', service.port)}/{service.path.removeprefix('/')}"
    return {"conn_type": "http", "host": url, "port": None, "schema": None, "extra": extra}


def _other_service(service: Service) -> _Fields:
    if service.type != "ftps":
        _refuse_lost_tls(service, service.type)
    elif _has_files(service):  # FTPSHook always verifies the server, against the system's certificates.
        raise _lost_tls("ftps", "Remove the files, and add the CA to the certificates of Airflow's machines.")
    return {"conn_type": service.type, "schema": service.path or service.database, "extra": {**service.extras}}


def _pick(login: Login, *names: str) -> dict[str, Data]:
    return {name: login.driver_options[name] for name in names if name in login.driver_options}


def _ca_file(connection: Login | Service) -> str | None:
    return None if connection.tls_ca == "system" else connection.tls_ca


def _has_files(connection: Login | Service) -> bool:
    return bool(_ca_file(connection) or connection.tls_cert or connection.tls_key)


def _refuse_lost_tls(connection: Login | Service, conn_type: str) -> None:
    needs_tls = connection.tls not in _OPTIONAL_TLS or _has_files(connection)
    if needs_tls and not any(map(is_about_tls, connection.extras)):
        raise _lost_tls(conn_type)


def _lost_tls(conn_type: str, hint: str = "Give the provider's own TLS extras under `options`.") -> BadValue:
    return BadValue("bad-connection", f"The TLS settings cannot be passed to Airflow's hook for {conn_type}.", hint)
