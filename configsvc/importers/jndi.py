"""Read the data sources of Kettle's `simple-jndi/jdbc.properties`. Each becomes a group with a connection.

Simple-JNDI reads the file as Java properties named `SOURCE/setting`, and expands nothing in them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path, PurePosixPath

from configsvc.formats.kettle_hop_settings import Setting, parse_settings
from configsvc.formats.kettle_hop_substitution import is_ciphertext
from configsvc.importers.environment_files import classify, with_endings
from configsvc.importers.jdbc import CONNECTION, split_url
from configsvc.importers.kettle_hop_variables import DEFAULT_ENVIRONMENT
from configsvc.importers.source_files import Source, open_source
from configsvc.importers.source_model import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.model import limits
from configsvc.model.database_url import parse_url
from configsvc.model.definitions import Reading
from configsvc.model.encoding import decode_for_search
from configsvc.model.problems import BadValue, Problem, Refusal

_FILE_NAME = re.compile(r"(?:.+[._-])?jdbc(?:[._-].+)?\.properties", re.IGNORECASE)
_DATA_SOURCE = re.compile(r"(?m)^[ \t]*+[^\s#!=]+/(?:type|url)[ \t]*[=: ][ \t]*(?:javax\.sql\.DataSource|jdbc\\?:)")


def read(source: Path, options: ReadOptions) -> Found:
    with open_source(source) as files:
        found = Found(left_out=files.left_out)
        names = with_endings(files, source, (".properties",), found)
        add_groups(found, files, [name for name in names if _has_data_sources(files, name)], options)
    if not found.groups:
        hint = "Give simple-jndi/jdbc.properties, which has lines such as Sales/url=jdbc:postgresql://HOST/DATABASE."
        raise Refusal(Problem("nothing-read", "The source contains no JNDI data source.", hint, str(source)))
    return found


def is_data_sources(files: Source, name: str) -> bool:
    """Return whether the file is Simple-JNDI's `jdbc.properties`. Other programs use that name too."""
    return _FILE_NAME.fullmatch(PurePosixPath(name).name) is not None and _has_data_sources(files, name)


def _has_data_sources(files: Source, name: str) -> bool:
    text = decode_for_search(files.read(name, limits.DOCUMENT_BYTES))
    return _DATA_SOURCE.search(text.replace("\r", "\n")) is not None


def add_groups(
    found: Found, files: Source, names: list[str], options: ReadOptions, environments: Sequence[str] = ()
) -> None:
    """Add a group for each data source. A file that names no environment is for those that have no other file."""
    options = replace(options, environments=(*options.environments, *environments))
    chosen: dict[str, str] = {}
    classified = classify(names, options)
    named = {file.environment.casefold() for file in classified if file.environment}
    others = [name for name in environments if name.casefold() not in named]
    for name, own, _ in classified:
        for environment in [own] if own else others or [options.environment or DEFAULT_ENVIRONMENT]:
            other = chosen.setdefault(environment, name)
            if other != name and files.read(other) != files.read(name):
                message = f"This file and {files.display_path(other)} are both for the environment {environment}."
                hint = "Move one out of the folder, and import it with `ctx import jndi FILE --env NAME`."
                raise Refusal(Problem("name-clash", message, hint, files.display_path(name)))
    sources = {name: _data_sources(files, name, found) for name in dict.fromkeys(chosen.values())}
    taken = set(found.groups)
    for environment, name in chosen.items():
        for label, settings in sources[name].items():
            group_name = f"{label}_jndi" if label in taken else label
            group = found.groups.setdefault(group_name, FoundGroup(group_name, connection=dict(CONNECTION)))
            for variable, value in _variables(settings):
                value = replace(value, file=settings["url"].file, line=value.line or settings["url"].line)
                group.variables.setdefault(variable.name, variable).values[environment] = value


def _data_sources(files: Source, name: str, found: Found) -> dict[str, dict[str, Setting]]:
    """Return the settings of each data source in a file, and report the other lines."""
    settings = parse_settings(files.read(name, limits.DOCUMENT_BYTES), files.display_path(name), found.suspicious)
    sources = defaultdict[str, dict[str, Setting]](dict)
    for key, setting in settings.items():
        label, _, option = key.rpartition("/")
        if label and f"{label}/url" in settings:
            sources[label][option] = setting
        else:
            message = "The line is not part of a data source with a URL."
            found.left_out.append(Problem("not-a-data-source", message, file=setting.file, line=setting.line))
    return sources


def _variables(settings: dict[str, Setting]) -> Iterator[tuple[FoundVariable, FoundValue]]:
    """Yield a data source's variables. The URL is split into parts unless one of them is also a setting."""
    text = settings["url"].reveal()
    try:
        url = parse_url(text)
    except BadValue:
        url = None  # It may be valid for a driver that ctx does not know, such as H2's.
    if url and settings.keys().isdisjoint({*url.parts, "host", "port", "database"}):
        parts, template = split_url(text, url)
        yield from (part for part in parts if part[0].name not in settings)
        yield FoundVariable("url", "string"), FoundValue(Reading(template), is_template=True)
    else:
        yield FoundVariable("url", "string"), FoundValue(Reading(text))
        for name in sorted({"user", "password"} - settings.keys()):
            yield FoundVariable(name, "string", secret=name == "password"), FoundValue(Reading(None))
    for name, setting in settings.items():
        value = FoundValue(setting.text, line=setting.line)
        if name == "password" and is_ciphertext(setting.reveal()):
            # Kettle decodes it before it connects, so the connection needs the real password.
            digest = sha256(setting.reveal().encode(errors="replace")).hexdigest()
            value = replace(value, text=Reading(None), is_needed=True, digest=digest, is_comparable=True)
        if name not in ("url", "type"):
            yield FoundVariable(name, "string" if name in CONNECTION else None, secret=name == "password"), value
