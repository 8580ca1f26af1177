"""Read `kettle.properties` files as Kettle does, one for each environment, with Kettle's jobs and data sources."""

from pathlib import Path, PurePosixPath

from configsvc.formats.kettle_hop_settings import KETTLE_FILE_NAME, is_kettle_properties, parse_settings
from configsvc.importers import jndi
from configsvc.importers.environment_files import SPARE_COPY, spare_copy
from configsvc.importers.environment_names import environment_in
from configsvc.importers.kettle_hop_flows import KETTLE_ENDINGS, read_flows
from configsvc.importers.kettle_hop_variables import (
    DEFAULT_ENVIRONMENT,
    Environments,
    add_group_and_jobs,
    refuse_if_empty,
)
from configsvc.importers.source_files import open_source
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.model import limits
from configsvc.model.problems import Problem, Refusal


def read(source: Path, options: ReadOptions) -> Found:
    found = Found()
    environments: Environments = {}
    with open_source(source) as files:
        found.left_out += files.left_out
        is_single_file = files.names == [source.name] and not source.name.lower().endswith(KETTLE_ENDINGS)
        is_single_file = is_single_file and not jndi.is_data_sources(files, source.name)
        names = files.names if is_single_file else [name for name in files.names if is_kettle_properties(name)]
        backups = [] if is_single_file else [name for name in names if SPARE_COPY.fullmatch(_environment_label(name))]
        found.left_out += (spare_copy(files.display_path(name)) for name in backups)
        taken: dict[str, str] = {}
        for name, environment in _environments([n for n in names if n not in backups], options.environment).items():
            if (other := taken.setdefault(environment.casefold(), file := files.display_path(name))) != file:
                message = f"This file and {other} are both for the environment {environment}. Kettle reads only one."
                raise Refusal(Problem("name-clash", message, "Import each with its own --env.", file))
            environments[environment] = parse_settings(files.read(name, limits.DOCUMENT_BYTES), file, found.suspicious)
        flows = read_flows(files, KETTLE_ENDINGS, options.progress)
        add_group_and_jobs(found, "kettle", options.group or "kettle", environments, flows)
        data_sources = [name for name in files.names if jndi.is_data_sources(files, name)]
        jndi.add_groups(found, files, data_sources, options, list(environments))
    found.suspicious += files.warnings
    refuse_if_empty(found, str(source), "a kettle.properties, a .kjb or .ktr file, or a folder of them")
    return found


def _environment_label(name: str) -> str:
    match = KETTLE_FILE_NAME.fullmatch(PurePosixPath(name).name)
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
