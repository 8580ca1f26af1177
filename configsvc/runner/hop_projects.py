"""Read a run's project, variables and run configurations from Hop's own configuration files."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from configsvc.formats.flows import expanded
from configsvc.formats.loading import text_of
from configsvc.model.problems import BadValue, Problem, Refusal, unknown
from configsvc.runner.launchers import read

Json = dict[str, Any]

_RUN_CONFIGURATIONS = "pipeline-run-configuration"


class Project(NamedTuple):
    home: Path
    own: set[str]
    """The names of its own variables, which beat the environment's."""
    variables: dict[str, str]
    """All that Hop has once the project is enabled."""


class RunConfiguration(NamedTuple):
    file: Path
    is_default: bool
    variables: dict[str, str]


def enabled_project(
    config: Json, environment: Json, ours: Mapping[str, str], install: Path, known: Mapping[str, str], file: Path
) -> Project:
    """Hop applies the parent projects from the top down, then the environment's files and ours, then the project."""
    entries = listed(section(config, "projectsConfig"), "projectConfigurations")
    names = {str(entry.get("projectName")).lower() for entry in entries}
    chain: dict[str, tuple[Path, Json]] = {}
    name = str(environment.get("projectName"))
    while not chain or (name.lower() in names and name.lower() not in chain):
        entry = named(entries, "projectName", name, "project", file)
        home = install / expanded(str(entry.get("projectHome")), known)
        if not chain and not home.is_dir():
            message = f"The home of the project {entry['projectName']} is not found, so its variables are not known."
            raise Refusal(Problem("unknown-project", message, "Correct its projectHome.", str(file)))
        own = home / expanded(str(entry.get("configFilename") or "project-config.json"), known)
        chain[name.lower()] = home, (settings := document(own) if own.exists() else {})
        name = expanded(str(settings.get("parentProjectName") or ""), known)

    variables, parents = dict(known), list(chain.values())[:0:-1]
    for depth, (home, settings) in enumerate((*parents, next(iter(chain.values())))):
        variables["PROJECT_HOME"] = str(home)
        if depth == len(parents):
            for path in files_of(environment):
                variables |= _variables_if_readable(install / expanded(str(path), variables).removeprefix("file://"))
            variables |= ours
        if metadata := settings.get("metadataBaseFolder", "${PROJECT_HOME}/metadata"):
            inherited = variables.get("HOP_METADATA_FOLDER", "") if depth else ""
            variables["HOP_METADATA_FOLDER"] = f"{inherited},{expanded(str(metadata), variables)}".lstrip(",")
        variables |= variables_of(settings)
        if depth < len(parents):
            variables["PARENT_PROJECT_HOME"] = str(home)
    return Project(home, set(variables_of(settings)), variables)


def run_configurations(variables: Mapping[str, str], install: Path, export: str) -> dict[str, RunConfiguration]:
    """Return the pipeline run configurations by name. Later metadata folders win, and then an export file."""
    return {
        str(entry.get("name") or file.stem): RunConfiguration(
            file, entry.get("defaultSelection") is True, _by_name(listed(entry, "configurationVariables"))
        )
        for file, entry in _run_configuration_entries(variables, install, export)
    }


def _run_configuration_entries(variables: Mapping[str, str], install: Path, export: str) -> Iterator[tuple[Path, Json]]:
    folders = variables.get("HOP_METADATA_FOLDER") or f"{variables['HOP_CONFIG_FOLDER']}/metadata"
    for folder in (expanded(folder.strip(), variables).removeprefix("file://") for folder in folders.split(",")):
        if "://" in folder:
            message = "The Hop project's metadata is not local, so ctx cannot see what its run configurations set."
            raise Refusal(Problem("unknown-project", message, "Point its metadataBaseFolder at a local folder."))
        yield from ((file, document(file)) for file in sorted((install / folder / _RUN_CONFIGURATIONS).glob("*.json")))
    if export:
        file = install / expanded(export, variables).removeprefix("file://")
        yield from ((file, entry) for entry in listed(document(file), _RUN_CONFIGURATIONS))


def document(file: Path) -> Json:
    try:
        found = json.loads(text_of(read(file, 16 * 2**20)))
    except (BadValue, ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise Refusal(Problem("bad-json", "The file is not the JSON object that Hop writes.", "Repair it.", str(file)))
    return found


def section(parent: Json, key: str) -> Json:
    return found if isinstance(found := parent.get(key), dict) else {}


def listed(parent: Json, key: str) -> list[Json]:
    found = parent.get(key)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def named(entries: list[Json], key: str, name: str, kind: str, file: Path) -> Json:
    """Find the entry that Hop uses: the first of that name. Only an environment's letter case matters to Hop."""
    alike = [entry for entry in entries if str(entry.get(key)).lower() == name.lower()]
    exact = [entry for entry in alike if kind == "environment" and entry.get(key) == name]
    found = next(iter(exact or alike), None)
    if found is None:
        names = [str(entry.get(key)) for entry in entries]
        raise Refusal(unknown(kind, name, names, "in Hop's configuration")._replace(file=str(file)))
    return found


def files_of(environment: Json) -> list[object]:
    return found if isinstance(found := environment.get("configurationFiles"), list) else []


def variables_of(settings: Json) -> dict[str, str]:
    return _by_name(listed(section(settings, "config"), "variables") or listed(settings, "variables"))


def _by_name(entries: list[Json]) -> dict[str, str]:
    return {str(entry.get("name")): str(entry.get("value") or "") for entry in entries}


def _variables_if_readable(file: Path) -> dict[str, str]:
    try:
        return variables_of(document(file))
    except Refusal:  # Hop logs the error and goes on.
        return {}
