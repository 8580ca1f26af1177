"""A database connection in context mode, as the `connection:` of the group whose variables it names."""

import re
from collections.abc import Container, Mapping

from configsvc.importers.found import Found, FoundGroup
from configsvc.importers.talend.items import Item
from configsvc.model.problems import Problem

_ATTRIBUTES = {
    "url": "URL",
    "host": "ServerName",
    "port": "Port",
    "database": "SID",
    "user": "Username",
    "password": "Password",
}
_DRIVERS = {
    "mariadb": "mariadb",
    "mysql|aurora": "mysql",
    "postgres|greenplum|redshift": "postgresql",
    "oracle": "oracle",
    "sql server|mssql": "mssql",
    "db2": "db2",
}


def add_connection(item: Item, group: FoundGroup | None, found: Found) -> None:
    attributes, what = item.content.settings, f'The connection "{item.label}"'
    if attributes.get("ContextMode") != "true":
        found.left_out.append(Problem("connection", f"{what} is not in context mode.", file=item.file))
    elif group is None:
        message = f"{what} takes its values from a group that is not in the source."
        found.to_do.append(Problem("group-missing", message, "Import the whole project.", item.file))
    elif not (connection := _connection(attributes, group.variables)):
        message = f'{what} has no server or URL among the variables of "{group.name}".'
        found.left_out.append(Problem("connection", message, file=item.file))
    elif group.connection not in ({}, connection):
        message = f'{what} is a second one in the group "{group.name}", which can describe only one.'
        found.left_out.append(Problem("connection", message, file=item.file))
    else:
        group.connection = connection


def _connection(attributes: Mapping[str, str], variables: Container[str]) -> dict[str, str]:
    parts = {}
    for key, attribute in _ATTRIBUTES.items():
        text = attributes.get(attribute, "").strip()
        if (name := text.removeprefix("context.")) != text:
            if name in variables:
                parts[key] = f"${{{name}}}"
        elif key not in ("url", "password") and re.fullmatch(r"[0-9]+" if key == "port" else r"[\w.-]+", text):
            parts[key] = text
    login = {key: parts[key] for key in ("user", "password") if key in parts}
    if "url" in parts:
        return {"url": parts["url"]} | login
    kind = attributes.get("DatabaseType", "").lower()
    if "host" not in parts or not kind:
        return {}
    if kind == "oracle with sid" and "database" in parts:
        # `database` would be a service name.
        return {"url": f"jdbc:oracle:thin:@{parts['host']}:{parts.get('port', '1521')}:{parts['database']}"} | login
    product = "mariadb" if attributes.get("dbVersionString") == "MARIADB" else kind
    known = (driver for words, driver in _DRIVERS.items() if re.search(words, product))
    return {"driver": next(known, re.sub(r"\W", "", kind))} | parts
