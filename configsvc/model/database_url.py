"""Parse a JDBC or SQLAlchemy URL, and record the position of each part. Errors never quote the URL."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_plus

from configsvc.model import limits
from configsvc.model.problems import BadValue

USUAL_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306, "mssql": 1433, "oracle": 1521}
MAX_URL_LENGTH = 8 * limits.KIB

_DIALECTS = {"postgres": "postgresql", "pgsql": "postgresql", "sqlserver": "mssql", "jtds:sqlserver": "mssql"}
_OPTION_PARTS = {
    **dict.fromkeys(("user", "username", "uid"), "user"),
    **dict.fromkeys(("password", "pwd"), "password"),
    **dict.fromkeys(("database", "databasename", "dbname", "pgdbname", "service_name"), "database"),
    **dict.fromkeys(("servername", "server", "host", "pghost"), "host"),
    **dict.fromkeys(("portnumber", "port", "pgport"), "port"),
}
_HOST = r"(?P<host>\[[0-9a-fA-F:.]+\]|[\w.-]+)"
_SERVER = rf"{_HOST}?(?:\\(?P<instance>[\w$]+))?(?::(?P<port>[0-9]+))?(?P<others>(?:,[\w.-]+(?::[0-9]+)?)+)?"
_SCHEME = re.compile(r"(?P<jdbc>jdbc:)?(?P<driver>jtds:sqlserver|[a-z][\w+]*)(?::[a-z]+)?://", re.IGNORECASE)
_REST = re.compile(
    rf"(?:(?P<user>[^:/?;]*)(?::(?P<password>[^/?]*))?@)?{_SERVER}(?:/(?P<database>[^?;@=]*))?(?=[?;]|\Z)"
)
_JDBC_REST = re.compile(rf"{_SERVER}(?:/(?P<database>[^?;@=:]*))?(?=[?;]|:\w+=|\Z)")
_ORACLE = re.compile(r'(?i:jdbc:oracle:\w+):(?:(?P<user>[^/@]+)(?:/(?P<password>"[^"]*"|[^@]*))?|/)?@')
_ORACLE_SERVER = re.compile(
    rf"(?:(?:(?P<protocol>(?i:tcps?)):)?//)?{_HOST}(?::(?P<port>[0-9]+))?"
    r"(?:(?P<kind>[:/])(?P<database>[\w.$#-]+)(?::\w+)?(?:/[\w.$#-]+)?)?(?=\?|\Z)"
)
_DESCRIPTOR_PART = re.compile(r'(?i)\(\s*(HOST|PORT|SERVICE_NAME|SID|PROTOCOL)\s*=\s*"?\[?([\w.$#:-]+)\]?"?\s*\)')
_ADDRESS = re.compile(r"(?i)\(\s*ADDRESS\s*=")
_DESCRIPTOR_URL = re.compile(r"(?i)jdbc:oracle:\w+:[^\x00-\x1f]*@\s*\(")
_QUERY_OPTION = re.compile(r"[?&]*([\w.-]+)(?:=([^&]*))?(?:&+|\Z)")
_LISTED_OPTION = re.compile(r"[;:\s]*(\w[\w. -]*)=\s*(\{(?:[^}]|\}\})*\}|[^;{][^;]*|)\s*(?:;[;\s]*|\Z)")


@dataclass(frozen=True)
class Part:
    text: str = field(repr=False)
    """The unescaped text."""
    start: int
    end: int


@dataclass
class DatabaseUrl:
    driver: str
    """A SQLAlchemy dialect, optionally followed by `+driver`."""
    is_jdbc: bool
    parts: dict[str, Part] = field(default_factory=dict)
    """The host, port, database, user and password, where present."""
    options: dict[str, Part] = field(default_factory=dict)
    """All other parts, by their names as written. They include `instance`, `others` (hosts), `protocol` and `sid`."""

    @property
    def dialect(self) -> str:
        return self.driver.partition("+")[0]


def driver_name(written: str) -> str:
    """Normalize a URL's scheme to SQLAlchemy's name for the dialect and driver."""
    dialect, plus, driver = written.lower().partition("+")
    return _DIALECTS.get(dialect, dialect) + plus + driver


def parse_url(text: str) -> DatabaseUrl:
    if len(text) > MAX_URL_LENGTH:
        raise limits.too_large("The database URL", MAX_URL_LENGTH)
    # An Oracle descriptor is often laid out over several lines.
    if not (re.sub("[\t\r\n]", " ", text) if _DESCRIPTOR_URL.match(text) else text).isprintable():
        raise _bad_url("it holds a line break or another control character")
    if start := _ORACLE.match(text):
        url = _parse_oracle(text, start)
    elif start := _SCHEME.match(text):
        url = _parse_standard(text, start)
    else:
        raise _bad_url("it does not start like one")
    if "host" not in url.parts:
        raise _bad_url("it names no server")
    if "port" in url.parts:
        port_number(url.parts["port"].text)
    return url


def port_number(text: str) -> int:
    if not (re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 65536):
        raise BadValue("bad-port", "A port is a number from 1 to 65535.", "Correct the port.")
    return int(text)


def _bad_url(reason: str) -> BadValue:
    hint = "Write it like jdbc:postgresql://HOST:PORT/DATABASE?user=USER or mysql://USER@HOST/DATABASE."
    return BadValue("bad-url", f"This is not a database URL that ctx can read: {reason}.", hint)


def _ambiguous_url() -> BadValue:
    hint = "In a password, write @ / ? & as %40 %2F %3F %26. For SQL Server, put it in braces."
    return BadValue("bad-url", "The database URL can be parsed in more than one way.", hint)


def _parse_standard(text: str, start: re.Match[str]) -> DatabaseUrl:
    url = DatabaseUrl(driver_name(start["driver"]), bool(start["jdbc"]))
    rest = (url.is_jdbc and _JDBC_REST.match(text, start.end())) or _REST.match(text, start.end())
    if not rest:
        raise _ambiguous_url()
    # Of the JDBC drivers, only these two undo percent escapes.
    is_escaped = not url.is_jdbc or url.dialect in ("postgresql", "mysql")
    _add_parts(url, rest, unquote if is_escaped else str)
    if url.dialect == "mssql" and not rest["port"] and re.fullmatch(",[0-9]+", rest["others"] or ""):
        comma = url.options.pop("others")  # SQL Server's own way to write a port.
        url.parts["port"] = Part(comma.text[1:], comma.start + 1, comma.end)
    if text.startswith("?", rest.end()):
        _add_options(url, _parse_options(text, rest.end(), _QUERY_OPTION, unquote_plus if is_escaped else str))
    else:
        _add_options(url, _parse_options(text, rest.end(), _LISTED_OPTION, _unbraced))
    return url


def _parse_oracle(text: str, start: re.Match[str]) -> DatabaseUrl:
    url = DatabaseUrl("oracle", is_jdbc=True)
    _add_parts(url, start, lambda written: written.strip('"'))
    if text[start.end() :].lstrip().startswith("("):
        addresses = [found.start() for found in _ADDRESS.finditer(text, start.end())]
        for found in _DESCRIPTOR_PART.finditer(text, start.end()):
            name, part = found[1].lower(), Part(found[2], *found.span(2))
            if name in ("host", "port", "protocol") and addresses[1:] and found.start() > addresses[1]:
                continue  # A part that the first address omits is not taken from another.
            if name in ("sid", "protocol"):
                url.options.setdefault(name, part)
            if name != "protocol":
                url.parts.setdefault(name if name in ("host", "port") else "database", part)
        return url
    server = _ORACLE_SERVER.match(text, start.end())
    if not server:
        raise _ambiguous_url()
    if not (server["port"] or server["database"] or "//" in server[0]):
        raise _bad_url("it names an entry of tnsnames.ora, and no server")
    _add_parts(url, server, str)
    if server["kind"] == ":":
        url.options["sid"] = url.parts["database"]
    _add_options(url, _parse_options(text, server.end(), _QUERY_OPTION, str))
    return url


def _add_parts(url: DatabaseUrl, match: re.Match[str], unescape: Callable[[str], str]) -> None:
    for name, written in match.groupdict().items():
        if not written or name == "kind":
            continue
        start, end = match.span(name)
        if name == "host" and written.startswith("["):
            url.parts[name] = Part(written[1:-1], start + 1, end - 1)
        else:
            (url.parts if name in _OPTION_PARTS else url.options)[name] = Part(unescape(written), start, end)


def _parse_options(
    text: str, position: int, pattern: re.Pattern[str], unescape: Callable[[str], str]
) -> Iterator[tuple[str, Part]]:
    while text[position:].strip("?&; "):
        found = pattern.match(text, position)
        # Any other name without a value is likely the tail of a password.
        if not found or (found[2] is None and found[1] != "ssl"):
            raise _ambiguous_url()
        position = found.end()
        yield found[1].strip(), Part(unescape(found[2] or ""), *found.span(2))


def _add_options(url: DatabaseUrl, options: Iterator[tuple[str, Part]]) -> None:
    for name, part in options:
        role = _OPTION_PARTS.get(name.lower())
        if url.dialect == "mssql" and name.lower() in ("instance", "instancename"):
            if part.text and url.options.setdefault("instance", part).text.lower() != part.text.lower():
                raise _bad_url("it names two instances")
            continue
        if role in url.parts or name in url.options:
            raise _bad_url(f"it gives {f'the {role}' if role else 'an option'} twice")
        if role is None or name == "service_name":
            url.options[name] = part
        if role and part.text:
            url.parts[role] = part


def _unbraced(written: str) -> str:
    return written[1:-1].replace("}}", "}") if written.startswith("{") else written.strip()
