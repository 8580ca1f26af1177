"""A database connection in context mode, as the `connection:` of the group whose variables it names."""

import re
from collections.abc import Mapping

from configsvc.importers.found import Found, FoundGroup, FoundVariable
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
_URLS = {
    "mariadb": "jdbc:mariadb://{host}:{port}/{database}?",
    "mysql": "jdbc:mysql://{host}:{port}/{database}?",
    "postgresql": "jdbc:postgresql://{host}:{port}/{database}?",
    "mssql": "jdbc:sqlserver://{host}:{port};databaseName={database};",
    "jtds": "jdbc:jtds:sqlserver://{host}:{port}/{database};",
}
_ABOUT_TLS = re.compile("ssl|encrypt", re.IGNORECASE)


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


def _connection(attributes: Mapping[str, str], variables: Mapping[str, FoundVariable]) -> dict[str, str]:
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
    driver = next(known, re.sub(r"\W", "", kind))
    form = _URLS.get("jtds" if attributes.get("dbVersionString") == "JTDS" else driver)
    if form and {"port", "database"} <= parts.keys() and (options := _tls_options(attributes, variables)):
        return {"url": form.format(**parts) + options} | login
    return {"driver": driver} | parts


def _tls_options(attributes: Mapping[str, str], variables: Mapping[str, FoundVariable]) -> str | None:
    """Return the template for a connection's additional parameters if they concern TLS, so that a login obeys them."""
    variable = variables.get(attributes.get("AdditionalParams", "").strip().removeprefix("context."))
    texts = (str(value.text.reveal()) for value in variable.values.values()) if variable else ()
    return f"${{{variable.name}}}" if variable and any(map(_ABOUT_TLS.search, texts)) else None
