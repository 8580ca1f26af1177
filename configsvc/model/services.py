"""Turn a resolved `connection:` that is not a database into its parts. Errors never quote a part."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from configsvc.model.data import Data
from configsvc.model.database_url import port_number
from configsvc.model.logins import format_target, tls_mode
from configsvc.model.problems import BadValue

_USUAL_PORTS = {"http": 80, "https": 443, "ftp": 21, "ftps": 21, "sftp": 22, "ssh": 22}
"""The types that a `url` may name. FTPS is the explicit kind, which starts TLS on FTP's own port."""
_WITH_TLS = {"http": "https", "ftp": "ftps"}


@dataclass(frozen=True, repr=False)
class Service:
    type: str
    host: str | None = None
    """As it is written. Some programs want a whole URL here."""
    port: int | None = None
    path: str | None = None
    database: str | None = None
    user: str | None = None
    password: str | None = None
    tls: str | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    extras: Mapping[str, Data] = field(default_factory=dict)
    """The connection's `options`, and those of its URL."""

    def address(self) -> tuple[str | None, int | None]:
        """Return the host's name and the port to connect to, as far as they are known."""
        if self.host and "://" in self.host:
            url = _split(self.host)
            return url.hostname, self.port or url.port or _USUAL_PORTS.get(url.scheme)
        return self.host, self.port or _USUAL_PORTS.get(self.type)

    @property
    def target(self) -> str:
        """Return the address for display. The path is left out, since a webhook's is a secret."""
        host, port = self.address()
        return f"{self.type}://{format_target(host, port)}" if host else self.type


def is_service(connection: Mapping[str, str]) -> bool:
    return bool(connection.get("type")) or connection.get("url", "").partition("://")[0].lower() in _USUAL_PORTS


def parse_service(connection: Mapping[str, str], extras: Mapping[str, Data]) -> Service:
    """Return the parts, or raise BadValue. A separate field overrides the same part of the URL."""
    given = {key: text for key, text in connection.items() if text}
    if any("\0" in text for text in given.values()):
        raise _bad("A part of the connection holds a NUL character.", "Remove it.")
    if "url" in given:
        parts, options = _parse_url(given.pop("url"))
        given, extras = parts | given, {**options, **extras}
    kind = given.pop("type").lower()
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", kind):
        raise _bad("The connection's type is not a name.", "Write one like sftp or http.")
    if kind in _USUAL_PORTS and not re.fullmatch(
        r"[\w.-]+|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*", given.get("host", "")
    ):
        raise _bad(f"A connection of the type {kind} needs a host's name.", "Give only that in `host`, or use `url`.")
    has_files = any(key in given for key in ("tls_ca", "tls_cert", "tls_key"))
    is_secure = kind in _WITH_TLS.values()
    tls = tls_mode(given.pop("tls", None)) or ("verify-full" if has_files or is_secure else None)
    if (tls == "disable" and is_secure) or (tls not in (None, "disable") and kind in ("ssh", "sftp")):
        raise _bad(f"The TLS settings do not fit the type {kind}.", "Remove them, or change the type.")
    if tls not in (None, "disable"):
        kind = _WITH_TLS.get(kind, kind)
    port = port_number(given.pop("port")) if "port" in given else None
    service = Service(kind, port=port, tls=tls, extras=extras, **given)
    service.address()  # This refuses a URL in `host` that cannot be read.
    return service


def _parse_url(text: str) -> tuple[dict[str, str], dict[str, str]]:
    url = _split(text)
    query = parse_qsl(url.query, keep_blank_values=True)
    is_http = url.scheme in ("http", "https")
    if "#" in text or ("@" in url.path and ":" in url.netloc and "@" not in url.netloc) or "@" in url.query:
        raise _bad_url()
    if len(dict(query)) < len(query) or (is_http and query):
        message = "A connection's URL cannot have a query." if is_http else "The URL gives an option twice."
        raise _bad(message, "Remove it.")
    parts = {
        "type": url.scheme,
        "host": url.hostname,
        "port": None if url.port is None else str(url.port),
        "path": url.path if is_http else unquote(url.path),
        "user": unquote(url.username or ""),
        "password": unquote(url.password or ""),
    }
    return {name: part for name, part in parts.items() if part}, dict(query)


def _split(text: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text)
        if text.isprintable() and url.hostname and url.port != 0:
            return url
    raise _bad_url()


def _bad_url() -> BadValue:
    hint = (
        "Write it like sftp://USER@HOST:PORT/PATH. Give a password in `password`, or write @ / ? # as %40 %2F %3F %23."
    )
    return BadValue("bad-url", "The connection's URL cannot be read.", hint)


def _bad(message: str, hint: str) -> BadValue:
    return BadValue("bad-connection", message, hint)
