"""A group's `connection:`: how its variables make up a database login. It never holds a password itself."""

import re
from collections.abc import Collection

from configsvc.model.definitions import Name, Reference
from configsvc.model.fields import Fields, as_mapping
from configsvc.model.passwords import HOLE, holds_password
from configsvc.model.problems import SECRET_LITERAL, BadValue, Problem, suggest, unknown
from configsvc.model.templates import parse_template

CONNECTION_KEYS = {
    "url": "A JDBC or SQLAlchemy URL.",
    "driver": "Without url: postgresql, mysql, mariadb, mssql, oracle or another SQLAlchemy dialect.",
    "host": "Without url: the server's name.",
    "port": "Without url: its port, if it is not the usual one.",
    "database": "Without url: the database, or Oracle's service name.",
    "user": "Who logs in.",
    "password": "The variable that holds the password, as ${name}.",
    "tls": "disable, prefer, require, verify-ca or verify-full.",
    "tls_ca": "The file of the authorities that may sign the server's certificate.",
    "tls_cert": "The file of the client's certificate.",
    "tls_key": "The file of that certificate's key.",
}
TLS_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")

_ADDRESS = ("driver", "host", "port", "database")


def read_connection(group: Fields, variables: Collection[str]) -> tuple[tuple[str, str], ...]:
    """Its sound entries, each a template's text. The others are reported."""
    node = group.node("connection")
    if node is None:
        return ()
    mapping = as_mapping(node, '"connection"', 'connection: {url: "${jdbc_url}"}', group.reporter)
    fields = Fields(mapping, CONNECTION_KEYS, group.reporter)
    given = mapping.entries
    if mapping is node and "url" not in given and not ("driver" in given and "host" in given):
        group.invalid("connection", "A connection needs `url`, or `driver` and `host`.", 'Add `url: "${jdbc_url}"`.')
    for key in _ADDRESS:
        if key in given and "url" in given:
            fields.invalid(key, f"A connection with `url` takes its {key} from there.", "Remove one of the two.")
    entries = []
    for key in CONNECTION_KEYS:
        if (text := fields.text(key)) is not None:
            try:
                _check(key, text, variables, fields)
                entries.append((key, text))
            except BadValue as failure:
                fields.reporter.add(failure.problem, fields.line(key))
    return tuple(entries)


def _check(key: str, text: str, variables: Collection[str], fields: Fields) -> None:
    parts = parse_template(text, str).parts
    fixed = "".join(part if isinstance(part, str) else HOLE for part in parts)
    if fixed.strip(HOLE) if key == "password" else holds_password(fixed):
        message = f"The connection's {key} spells out a password."
        hint = 'Declare a variable with `secret: true`, and write `password: "${password}"`.'
        fields.reporter.add(Problem(SECRET_LITERAL, message, hint, warning=key != "password"), fields.line(key))
    for part in parts:
        if isinstance(part, Reference):
            hint = f"Declare one with `default: {{env: {part.target}}}`."
            raise BadValue("bad-template", "A connection uses only its group's variables.", hint)
        if isinstance(part, Name) and part.key not in variables:
            raise BadValue.of(unknown("variable", part.key, variables, "in this group"))
    if HOLE in fixed:
        return
    if key == "tls" and fixed not in TLS_MODES:
        raise BadValue("bad-schema", f'There is no tls "{fixed}".', suggest(fixed, TLS_MODES))
    if key == "port" and not (re.fullmatch("[0-9]{1,5}", fixed) and 0 < int(fixed) < 65536):
        raise BadValue("bad-schema", "A port is a number from 1 to 65535.", 'For a variable, write "${port}".')
