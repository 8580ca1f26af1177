"""Turn a database URL or a resolved `connection:` into login settings, whichever driver's option names it uses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from configsvc.model.data import Data, as_text
from configsvc.model.database_url import USUAL_PORTS, driver_name, parse_url, port_number
from configsvc.model.problems import BadValue
from configsvc.model.types import TLS_MODES

_MODES = {mode: mode for mode in TLS_MODES} | {
    "disabled": "disable",
    "allow": "prefer",
    "preferred": "prefer",
    "required": "require",
    "trust": "require",
    "verify-identity": "verify-full",
    # jTDS, and Derby.
    "request": "prefer",
    "authenticate": "verify-ca",
    "basic": "require",
    "peerauthentication": "verify-ca",
    # SQL Server, and MariaDB's sslMode.
    **dict.fromkeys(("strict", "mandatory", "true", "1"), "verify-full"),
    **dict.fromkeys(("false", "0"), "disable"),
}
_ON = ("", "true", "1", "yes", "on", "mandatory")
_OFF = ("false", "0", "no", "off", "optional", "none", "noencryption", "default")
_SWITCHES = ("ssl", "usessl", "requiressl", "encrypt", "encryption")
_ABOUT_TLS = re.compile("ssl|tls|^encrypt|^secure$")
_OTHER_ROUTES = (
    *("socketfactory", "socketfactoryclass", "cloudsqlinstance", "socksproxyhost", "dnssrv", "odbcconnect"),
    *("unixsocket", "localsocket", "pipe", "namedpipe", "sharedmemory"),
)
"""With one of these, a driver does not simply connect to the URL's host and port."""
_TLS_FILES = {
    "tls_ca": ("sslrootcert", "sslca", "serversslcert"),
    "tls_cert": ("sslcert",),
    "tls_key": ("sslkey",),
}


@dataclass(frozen=True, repr=False)
class Login:
    driver: str
    host: str
    port: int | None
    """It is None only if a SQL Server instance is named."""
    database: str | None = None
    user: str | None = None
    password: str | None = None
    tls: str | None = None
    """None leaves it to the driver."""
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    """The options of the URL, and the `extras` as text."""
    driver_options: Mapping[str, str] = field(default_factory=dict)
    """The options that are meant for a Python driver. A JDBC URL has none."""
    driver_sets_tls: bool = False
    """Whether `driver_options` alone give the required TLS settings."""
    instance: str | None = None
    """The SQL Server instance whose port is to be looked up."""
    extras: Mapping[str, Data] = field(default_factory=dict)
    """The connection's `options`. They are meant for the program that uses it, and are not given to a driver here."""
    jdbc_url: str | None = None

    @property
    def dialect(self) -> str:
        return self.driver.partition("+")[0]

    @property
    def target(self) -> str:
        server = format_target(self.host, None if self.instance else self.port)
        server += f"\\{self.instance}" if self.instance else ""
        return server + (f"/{self.database}" if self.database else "")


def format_target(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def is_database(name: str) -> bool:
    """Return whether this is the name of a dialect whose settings are known here."""
    return driver_name(name).partition("+")[0] in USUAL_PORTS


def is_about_tls(option: str) -> bool:
    return bool(_ABOUT_TLS.search(option.lower()))


def parse_login(connection: Mapping[str, str], extras: Mapping[str, Data] = MappingProxyType({})) -> Login:
    """Return the login settings, or raise BadValue. A separate field overrides the same part of the URL."""
    given = {key: text for key, text in connection.items() if text}
    options: dict[str, str] = {}
    is_jdbc, is_jtds = False, given.get("url", "").lower().startswith("jdbc:jtds:")
    if "url" in given:
        url = parse_url(given.pop("url"))
        options, is_jdbc = {name: part.text for name, part in url.options.items()}, url.is_jdbc
        given = {name: part.text for name, part in url.parts.items()} | {"driver": url.driver} | given
    driver_options = {} if is_jdbc else {k: v for k, v in options.items() if k not in ("instance", "others")}
    options |= {name: as_text(data) for name, data in extras.items() if not isinstance(data, dict | list)}
    if "path" in given:
        raise BadValue("bad-connection", "A database has no `path`.", "Use `database`.")
    if "driver" not in given or "host" not in given:
        raise BadValue("bad-connection", "The connection has no URL, or no driver and host.", "Give them values.")
    if any("\0" in text for text in (*given.values(), *options.values())):
        raise BadValue("bad-connection", "A part of the connection holds a NUL character.", "Remove it.")
    driver = driver_name(given.pop("driver"))
    dialect = driver.partition("+")[0]
    if not re.fullmatch(r"\w+(\+\w+)?", driver):
        raise BadValue("bad-connection", "The driver is not a SQLAlchemy dialect.", "Write one like postgresql.")
    instance = options.get("instance")
    if dialect == "mssql" and "\\" in given["host"]:
        given["host"], _, instance = given["host"].partition("\\")
    if "port" in given and not is_jtds:  # Only jTDS prefers the instance to the port.
        instance = None
    if "port" not in given and dialect not in USUAL_PORTS:
        raise BadValue(
            "bad-connection", "The connection names no port, and its driver has no default.", "Add the port."
        )
    port = port_number(given.pop("port")) if "port" in given else None if instance else USUAL_PORTS[dialect]
    plain = {re.sub("[_-]", "", name.lower()): text for name, text in options.items()}
    routes = [name for name in _OTHER_ROUTES if plain.get(name, "false").lower() not in ("", *_OFF)]
    if route := "+srv" if driver.endswith("+srv") else next(iter(routes), None):
        message = f"The URL connects through {route}, and ctx connects only to a host and a port."
        raise BadValue("bad-connection", message, "Use a URL that names the server directly.")
    has_own_tls = any(key in given for key in _TLS_FILES) or any(map(is_about_tls, extras))
    for key, names in _TLS_FILES.items():
        if file := next(filter(None, map(plain.get, names)), None):
            given.setdefault(key, file)
    url_mode = _tls_mode_in_url(dialect, {name: text.lower() for name, text in plain.items()}, is_jdbc)
    tls = tls_mode(given.pop("tls", None) or url_mode or ("verify-full" if "tls_ca" in given else None))
    return Login(
        driver,
        port=port,
        tls=tls,
        options=options,
        driver_options=driver_options,
        driver_sets_tls=not is_jdbc and not has_own_tls and tls == _MODES.get(url_mode or ""),
        extras=extras,
        jdbc_url=connection["url"] if is_jdbc else None,
        instance=instance if dialect == "mssql" else None,
        **given,
    )


def libpq_options(login: Login) -> dict[str, str]:
    """Return a PostgreSQL login's settings as libpq names them, apart from the address, the user and the password."""
    given = login.options
    startup = given.get("options", "")
    if schema := given.get("currentSchema"):
        startup += " -csearch_path=" + re.sub(r"[\\\s]", r"\\\g<0>", schema)
    ours = {
        "options": startup,
        "channel_binding": given.get("channelBinding"),
        "gssencmode": given.get("gssEncMode", "").lower().replace("allow", "disable"),
        "sslnegotiation": given.get("sslNegotiation"),
        "sslmode": login.tls,
        "sslrootcert": login.tls_ca,
        "sslcert": login.tls_cert,
        "sslkey": login.tls_key,
    }
    passed_on = {name: text for name, text in login.driver_options.items() if name not in ("ssl", "currentSchema")}
    return passed_on | {name: text for name, text in ours.items() if text}


def tls_mode(text: str | None) -> str | None:
    mode = text and _MODES.get(text.lower().replace("_", "-"))
    if text and not mode:
        raise BadValue("bad-connection", "The TLS mode is unknown.", f"Use one of {', '.join(TLS_MODES)}.")
    return mode


def _tls_mode_in_url(dialect: str, options: Mapping[str, str], is_jdbc: bool) -> str | None:
    """Return the TLS mode that a URL's options ask for, possibly under a driver's own name for it."""

    def is_on(*names: str) -> bool:
        return any(options.get(name) in _ON for name in names)

    if mode := options.get("sslmode") or options.get("tlsmode"):
        return mode
    if is_on("ssldisabled") or options.get("usessl") in _OFF:
        return "disable"
    if is_on("sslverifyidentity") or options.get("protocol") == "tcps":
        return "verify-full"
    if is_on("sslverifycert", "verifyservercertificate"):
        return "verify-ca"
    if mode := next((options[name] for name in _SWITCHES if options.get(name, "") not in (*_ON, *_OFF)), None):
        return mode
    # SQL Server's driver turns TLS on whenever an authentication method is named.
    if is_on(*_SWITCHES) or (dialect == "mssql" and options.get("authentication", "notspecified") != "notspecified"):
        if is_on("trustservercertificate") or "nonvalidating" in options.get("sslfactory", "") or dialect == "mysql":
            return "require"
        return "verify-ca" if is_on("disablesslhostnameverification") else "verify-full"
    is_known = dialect == "postgresql" or (dialect in ("mysql", "mariadb") and (is_jdbc or "sslca" in options))
    if is_known or any(name in options for name in _SWITCHES):
        return None
    # Other drivers have their own option names, such as Db2's sslConnection. If in doubt, require TLS.
    return "require" if any(_ABOUT_TLS.search(name) and text not in _OFF for name, text in options.items()) else None
