"""Convert a connection URL to a group, with a variable for each part and a template that rebuilds the exact URL."""

import re
from urllib.parse import quote

from configsvc.importers.source_model import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.model.database_url import USUAL_PORTS, DatabaseUrl, Part, parse_url
from configsvc.model.definitions import Reading
from configsvc.model.passwords import may_be_secret
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.providers.url_argument import read_url_argument

CONNECTION = {"url": "${url}", "user": "${user}", "password": "${password}"}


def read(source: str, options: ReadOptions) -> Found:
    if options.environment is None:
        raise Refusal(
            Problem("needs-environment", "A URL does not name an environment.", "Add --env.", status=Status.USAGE)
        )
    try:
        text = read_url_argument(source, options.environ)
        url = parse_url(text)
    except BadValue as failure:
        raise Refusal(failure.problem) from None
    group = FoundGroup(options.group or "db", connection=dict(CONNECTION))
    found = Found({group.name: group})
    variables, template = split_url(text, url)
    for variable, value in variables:
        variable.values[options.environment] = value
        group.variables[variable.name] = variable
        if variable.name.startswith("url_") and not value.is_url_encoded:
            message = f"This is the {variable.name.removeprefix('url_')} as the URL has it, escaped or quoted."
            key = f"{group.name}.{variable.name}"
            found.to_do.append(Problem("two-spellings", message, "Change the two together.", variable=key))
        if value.text.reveal() is None and variable.name in ("user", "password"):
            key = f"{group.name}.{variable.name}"
            hint = "If the database asks for one, give it with `ctx set`."
            found.to_do.append(Problem("value-needed", f"The URL has no {variable.name}.", hint, variable=key))
    values = {options.environment: FoundValue(Reading(template), is_template=True)}
    group.variables["url"] = FoundVariable("url", "string", values=values)
    return found


def split_url(text: str, url: DatabaseUrl) -> tuple[list[tuple[FoundVariable, FoundValue]], str]:
    """Return a variable and a value for each part of the URL, and the template that joins them."""
    parts: dict[str, Part | None] = {name: url.parts.get(name) for name in ("host", "port", "database", "user")}
    secrets = {"password": url.parts.get("password")}
    for name, option in url.options.items():
        if option.text and option not in url.parts.values() and may_be_secret(name, option.text):
            secrets["option_" + re.sub(r"\W", "_", name)] = option
    variables: list[tuple[FoundVariable, FoundValue]] = []
    places = []
    for name, part in (parts | secrets).items():
        variable = FoundVariable(name, "port" if name == "port" else "string", secret=name in secrets)
        if part is None:
            has_default_port = name == "port" and url.dialect in USUAL_PORTS and "instance" not in url.options
            variables.append(
                (variable, FoundValue(Reading(str(USUAL_PORTS[url.dialect]) if has_default_port else None)))
            )
            continue
        value, written = str(int(part.text)) if name == "port" else part.text, text[part.start : part.end]
        variables.append((variable, FoundValue(Reading(value))))
        if written != value:
            variable = FoundVariable(f"url_{name}", "string", "As the URL spells it", secret=variable.secret)
            derived = FoundValue(Reading(f"${{{name}}}"), is_template=True, is_url_encoded=True)
            variables.append((variable, derived if quote(value, safe="") == written else FoundValue(Reading(written))))
        places.append((part.start, part.end, variable.name))
    template, position = "", 0
    for start, end, name in sorted(places):
        template += text[position:start].replace("$", "$$") + f"${{{name}}}"
        position = end
    return variables, template + text[position:].replace("$", "$$")
