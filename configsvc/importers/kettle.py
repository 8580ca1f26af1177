"""Read `kettle.properties` files as Kettle does, one for each environment, and Kettle's jobs and transformations."""

import re
from pathlib import Path, PurePosixPath

from configsvc.formats import registry as formats
from configsvc.importers.environment_names import environment_in
from configsvc.importers.kettle_hop_flows import KETTLE_ENDINGS, read_flows
from configsvc.importers.kettle_hop_variables import (
    DEFAULT_ENVIRONMENT,
    Environments,
    Setting,
    add_group_and_jobs,
    refuse_if_empty,
)
from configsvc.importers.source_files import open_source
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.model import limits
from configsvc.model.encoding import unicode_encoding
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import is_garbled

_FILE_NAME = re.compile(r"(?:(.+)[._-])?kettle(?:[._-](.+))?\.properties(?:[._-](.+))?", re.IGNORECASE)
_NO_ENVIRONMENT = re.compile(r"bak|backup|old|orig|sample|example|template|dist|j2", re.IGNORECASE)


def read(source: Path, options: ReadOptions) -> Found:
    found = Found()
    environments: Environments = {}
    with open_source(source) as files:
        found.left_out += files.left_out
        is_single_file = files.names == [source.name] and not source.name.lower().endswith(KETTLE_ENDINGS)
        names = files.names if is_single_file else [name for name in files.names if is_properties(name)]
        backups = (
            [] if is_single_file else [name for name in names if _NO_ENVIRONMENT.fullmatch(_environment_label(name))]
        )
        message = "The file's name suggests a backup or a template."
        found.left_out += (Problem("spare-copy", message, file=files.display_path(name)) for name in backups)
        taken: dict[str, str] = {}
        for name, environment in _environments([n for n in names if n not in backups], options.environment).items():
            if (other := taken.setdefault(environment.casefold(), file := files.display_path(name))) != file:
                message = f"This file and {other} are both for the environment {environment}. Kettle reads only one."
                raise Refusal(Problem("name-clash", message, "Import each with its own --env.", file))
            environments[environment] = parse_settings(files.read(name, limits.DOCUMENT_BYTES), file, found.suspicious)
        flows = read_flows(files, KETTLE_ENDINGS, options.progress)
    found.suspicious += files.warnings
    add_group_and_jobs(found, "kettle", options.group or "kettle", environments, flows)
    refuse_if_empty(found, str(source), "a kettle.properties, a .kjb or .ktr file, or a folder of them")
    return found


def is_properties(name: str) -> bool:
    """Return whether the file is named like a `kettle.properties`, such as `kettle-prod.properties`."""
    return _FILE_NAME.fullmatch(PurePosixPath(name).name) is not None


def parse_settings(content: bytes, file: str, warnings: list[Problem]) -> dict[str, Setting]:
    """Parse a `kettle.properties` file as Kettle does, and warn where its encoding changes the values."""
    encoding = unicode_encoding(content)
    if encoding.codec != "utf-8":
        warnings.append(Problem("encoding", "Kettle cannot read UTF-16, so it has none of these values.", file=file))
    else:
        if encoding.mark:
            message = "Kettle reads the byte-order mark as part of the first line. It is ignored here."
            warnings.append(Problem("encoding", message, file=file, line=1))
        # Kettle reads ISO-8859-1 whatever the file was saved as, and its jobs are to get what they got before.
        content = content.removeprefix(encoding.mark).decode("latin-1").encode()
    assignments, problems = formats.read(content, file, "properties")
    warnings += problems
    settings = {item.name: Setting(item.value, file, item.origin.line) for item in assignments}
    for setting in settings.values():
        if is_garbled(setting.reveal()):
            message = "The value is saved as UTF-8, which Kettle garbles. It is imported as Kettle reads it."
            warnings.append(Problem("encoding", message, "Correct it with `ctx set`.", file, setting.line))
    return settings


def _environment_label(name: str) -> str:
    match = _FILE_NAME.fullmatch(PurePosixPath(name).name)
    return (match[3] or match[2] or match[1] or "") if match else PurePosixPath(name).stem


def _environments(names: list[str], given: str | None) -> dict[str, str]:
    """Choose an environment name for each file."""
    if len(names) == 1:
        return {names[0]: given or _environment_label(names[0]) or DEFAULT_ENVIRONMENT}
    named = {name: _environment_from_path(name, given) for name in names}
    if given and given not in named.values():
        # --env applies to the files whose names do not identify an environment.
        return {name: own if environment_in(own, ()) else given for name, own in named.items()}
    return named


def _environment_from_path(name: str, given: str | None) -> str:
    folders = [part for part in PurePosixPath(name).parts[:-1] if part.lower() not in (".kettle", "kettle")]
    return _environment_label(name) or (folders[-1] if folders else given or DEFAULT_ENVIRONMENT)
