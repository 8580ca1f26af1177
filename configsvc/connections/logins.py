"""All that it takes to log in, from a URL or a filled-in `connection:`, whichever driver's words those use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from configsvc.model.connection import TLS_MODES
from configsvc.model.database_url import USUAL_PORTS, driver_name, parse_url, port_number
from configsvc.model.problems import BadValue

_MODES = {mode: mode for mode in TLS_MODES} | {
    "disabled": "disable",
    "allow": "prefer",
    "preferred": "prefer",
    "required": "require",
    "trust": "require",
    "verify-identity": "verify-full",
}
_TLS_FILES = {
    "tls_ca": ("sslrootcert", "sslca", "serversslcert"),
    "tls_cert": ("sslcert",),
    "tls_key": ("sslkey",),
}


@dataclass(frozen=True, repr=False)
class Login:
    driver: str
    host: str
    port: int
    database: str | None = None
    user: str | None = None
    password: str | None = None
    tls: str | None = None
    """None leaves it to the driver."""
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    """The rest of its URL."""
    is_jdbc: bool = False

    @property
    def dialect(self) -> str:
        return self.driver.partition("+")[0]

    @property
    def target(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" + (f"/{self.database}" if self.database else "")


def login_of(connection: Mapping[str, str]) -> Login:
    """What stands beside a URL wins over what stands in it. Raises BadValue."""
    given = {key: text for key, text in connection.items() if text}
    options: dict[str, str] = {}
    is_jdbc = False
    if "url" in given:
        url = parse_url(given.pop("url"))
        options, is_jdbc = {name: part.text for name, part in url.options.items()}, url.is_jdbc
        given = {name: part.text for name, part in url.parts.items()} | {"driver": url.driver} | given
    if "driver" not in given or "host" not in given:
        raise BadValue("bad-connection", "The connection has no URL, or no driver and host.", "Give them values.")
    if any("\0" in text for text in (*given.values(), *options.values())):
        raise BadValue("bad-connection", "A part of the connection holds a NUL character.", "Remove it.")
    driver = driver_name(given.pop("driver"))
    dialect = driver.partition("+")[0]
    if not re.fullmatch(r"\w+(\+\w+)?", driver):
        raise BadValue("bad-connection", "The driver is not a SQLAlchemy dialect.", "Write one like postgresql.")
    if "port" not in given and (dialect not in USUAL_PORTS or "instance" in options):
        raise BadValue("bad-connection", "The connection names no port, and has no usual one.", "Add the port.")
    port = port_number(given.pop("port")) if "port" in given else USUAL_PORTS[dialect]
    plain = {re.sub("[_-]", "", name.lower()): text for name, text in options.items()}
    for key, names in _TLS_FILES.items():
        if file := next(filter(None, map(plain.get, names)), None):
            given.setdefault(key, file)
    spelled = given.pop("tls", None) or _tls(dialect, {name: text.lower() for name, text in plain.items()})
    spelled = spelled or ("verify-full" if "tls_ca" in given else None)
    tls = spelled and _MODES.get(spelled.lower().replace("_", "-"))
    if spelled and not tls:
        raise BadValue("bad-connection", "The TLS mode is unknown.", f"Use one of {', '.join(TLS_MODES)}.")
    return Login(driver, port=port, tls=tls, options=options, is_jdbc=is_jdbc, **given)


def _tls(dialect: str, options: Mapping[str, str]) -> str | None:
    def is_on(*names: str) -> bool:
        return any(options.get(name) in ("", "true", "1", "yes", "on", "strict", "mandatory") for name in names)

    if "sslmode" in options:
        return options["sslmode"]
    if is_on("ssldisabled") or options.get("usessl") == "false":
        return "disable"
    if is_on("sslverifyidentity") or options.get("protocol") == "tcps":
        return "verify-full"
    if is_on("sslverifycert", "verifyservercertificate"):
        return "verify-ca"
    if is_on("ssl", "usessl", "requiressl", "encrypt"):
        trusts = is_on("trustservercertificate") or "nonvalidating" in options.get("sslfactory", "")
        return "require" if trusts or dialect == "mysql" else "verify-full"
    return None
