"""A context for hop-run: one more environment file, registered in a private copy of the user's configuration.

A declared parameter takes the variable of its name. Only the project's own variables beat the file, so those get `-p`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from configsvc.formats import hop
from configsvc.formats.kettle_hop_parameters import expand_path
from configsvc.formats.loading import text_of
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import BadValue, Problem, Refusal, unknown
from configsvc.runner.delivery import Job, Launch
from configsvc.runner.flows import Call, Flow, FlowValues, job_names, read_flow
from configsvc.runner.launchers import launcher_of, link_entries, read, refuse_odd_folder, system_properties, write

# Read a run's project, variables and run configurations from Hop's own configuration files.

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
        home = install / expand_path(str(entry.get("projectHome")), known)
        if not chain and not home.is_dir():
            message = f"The home of the project {entry['projectName']} is not found, so its variables are not known."
            raise Refusal(Problem("unknown-project", message, "Correct its projectHome.", str(file)))
        own = home / expand_path(str(entry.get("configFilename") or "project-config.json"), known)
        chain[name.lower()] = home, (settings := document(own) if own.exists() else {})
        name = expand_path(str(settings.get("parentProjectName") or ""), known)

    variables, parents = dict(known), list(chain.values())[:0:-1]
    for depth, (home, settings) in enumerate((*parents, next(iter(chain.values())))):
        variables["PROJECT_HOME"] = str(home)
        if depth == len(parents):
            for path in files_of(environment):
                variables |= _variables_if_readable(install / expand_path(str(path), variables).removeprefix("file://"))
            variables |= ours
        if metadata := settings.get("metadataBaseFolder", "${PROJECT_HOME}/metadata"):
            inherited = variables.get("HOP_METADATA_FOLDER", "") if depth else ""
            variables["HOP_METADATA_FOLDER"] = f"{inherited},{expand_path(str(metadata), variables)}".lstrip(",")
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
    for folder in (expand_path(folder.strip(), variables).removeprefix("file://") for folder in folders.split(",")):
        if "://" in folder:
            message = "The Hop project's metadata is not local, so ctx cannot see what its run configurations set."
            raise Refusal(Problem("unknown-project", message, "Point its metadataBaseFolder at a local folder."))
        yield from ((file, document(file)) for file in sorted((install / folder / _RUN_CONFIGURATIONS).glob("*.json")))
    if export:
        file = install / expand_path(export, variables).removeprefix("file://")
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


_CONFIG, _FOLDER = "hop-config.json", "HOP_CONFIG_FOLDER"
_LONG = {
    "-f": "--file",
    "-e": "--environment",
    "-j": "--project",
    "-p": "--parameters",
    "-ps": "--parameters-separator",
    "-s": "--system-properties",
    "-r": "--runconfig",
    "-m": "--metadata-export",
}
_SET_BY_THE_PROJECT = {"HOP_METADATA_FOLDER", "HOP_UNIT_TESTS_FOLDER", "HOP_DATASETS_FOLDER"}


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    return job_names(_file(command)[1])


def deliver(job: Job, options: WriteOptions) -> Launch:
    refuse_odd_folder(job.private, r"\s", "Hop's launcher")
    install = launcher_of(job.command, job.environ).parent
    java = system_properties(job.environ, "HOP_OPTIONS")
    if _FOLDER in java:
        message = f"{java[_FOLDER][1]} sets {_FOLDER}, so Hop might not see the context."
        raise Refusal(Problem("overriding-argument", message, f"Set the OS variable {_FOLDER} instead."))
    # Hop runs in its install folder, so that is where its relative paths start.
    theirs, ours = install / (job.environ.get(_FOLDER) or "config"), job.private / "config"
    config = document(theirs / _CONFIG)
    environment = _environment(config, job, theirs / _CONFIG)
    known = {
        **variables_of(config),
        **{name: found[0] for name, found in java.items()},
        _FOLDER: str(theirs),
    }
    values = FlowValues("hop", job.context.values, options)
    project = enabled_project(config, environment, values.public, install, known, theirs / _CONFIG)
    known = project.variables | {name: text for name, text in values.public.items() if name in project.own}
    place, given = _file(job.command)
    file = Path(expand_path(given, known))
    file = file.absolute() if file.exists() or not (project.home / file).exists() else project.home / file

    flow = read_flow(file)
    used = _run_configurations_used(flow, values.check_flows(flow, known), _last(job.command, "-r"), known)
    _refuse_overriding(values, run_configurations(known, install, _last(job.command, "-m")), used)
    values.refuse_properties(java | dict.fromkeys(_names_given(job.command, "-s", ","), ("", "the command's -s")))
    separator = _last(job.command, "-ps") or ","
    for name in _names_given(job.command, "-p", separator):
        values.refuse_argument(name, "-p")
    arguments = ["-f", str(file), *_over_project(values, project.own | _SET_BY_THE_PROJECT, separator)]
    if values.problems:
        raise Refusal(*values.problems)

    writer, variables = hop.writer(), job.private / "environment.json"
    write(variables, writer.document([writer.entry(name, text) for name, text in values.texts.items()]).encode())
    environment["configurationFiles"] = [*files_of(environment), str(variables)]
    # Up to 2.18, a pipeline that is run directly puts these back over the environment's.
    config["variables"] = [
        entry for entry in listed(config, "variables") if str(entry.get("name")) not in values.values
    ]
    write(ours / _CONFIG, json.dumps(config).encode())
    link_entries(theirs, ours)
    if not _last(job.command, "-e"):
        arguments += ["-e", environment["name"]]
    command = (*job.command[: place.start], *arguments, *job.command[place.stop :])
    return Launch(command, {**job.environ, _FOLDER: str(ours)}, values.warnings)


def _given(command: Sequence[str], option: str) -> list[tuple[range, str]]:
    """Each use of an option: the words that it takes, and its value."""
    found = []
    for at, word in enumerate(command[1:], 1):
        name, equals, value = word.partition("=")
        if name in (option, _LONG[option]):
            found.append(
                (range(at, at + 1), value) if equals else (range(at, at + 2), "".join(command[at + 1 : at + 2]))
            )
        elif name.startswith(option) and name not in _LONG:
            found.append((range(at, at + 1), word.removeprefix(option)))
    return found


def _last(command: Sequence[str], option: str) -> str:
    return next((value for _, value in reversed(_given(command, option))), "")


def _names_given(command: Sequence[str], option: str, separator: str) -> list[str]:
    return [pair.partition("=")[0].strip() for _, pairs in _given(command, option) for pair in pairs.split(separator)]


def _file(command: Sequence[str]) -> tuple[range, str]:
    found = _given(command, "-f")
    if len(found) != 1 or not found[0][1].lower().endswith((".hwf", ".hpl")):
        message = "The command does not name one workflow or pipeline, so Hop would run nothing."
        raise Refusal(Problem("unknown-launcher", message, "Give -f with a file that ends in .hwf or .hpl."))
    return found[0]


def _over_project(values: FlowValues, hiding: set[str], separator: str) -> list[str]:
    arguments = []
    for name in sorted(hiding & values.values.keys()):
        if values.texts[name] is None:
            message = f"It is null, so the Hop project's own {name} would take its place."
            values.refuse(name, "overriding-file", message, "Remove it from the project's variables.")
        elif separator in (pair := values.argument(name)):
            message = "It needs a -p, which the command's -ps would split."
            values.refuse(name, "bad-argument", message, "Use a separator such as ; or ~.")
        else:
            arguments += ["-p", pair]
    return arguments


def _run_configurations_used(first: Flow, calls: list[Call], given: str, known: Mapping[str, str]) -> set[str | None]:
    """The names that the run's pipelines ask for. Empty text is the default one, and None could be any."""
    names: set[str | None] = {expand_path(given, known)} if first.root.tag == "pipeline" else set()
    for _, step, child in calls:
        if child is None:
            names.add(None)
        elif child.root.tag == "pipeline":
            names.add(expand_path(step.findtext("run_configuration") or step.findtext("runConfiguration") or "", known))
    return names


def _refuse_overriding(values: FlowValues, configurations: dict[str, RunConfiguration], used: set[str | None]) -> None:
    """Hop applies a run configuration's variables to each pipeline that it starts, over all that it inherits."""
    could_be_any = not used <= {"", *configurations}
    for label, configuration in configurations.items():
        if could_be_any or label in used or ("" in used and configuration.is_default):
            for name, text in configuration.variables.items():
                if name in values.values and text != values.texts[name]:
                    message = f'The Hop run configuration "{label}" sets {name}, which would override it.'
                    values.refuse(name, "overriding-file", message, f"Remove it from {configuration.file}.")


def _environment(config: Json, job: Job, file: Path) -> Json:
    """The entry that Hop would use, else a new one for the project that it would use."""
    projects, project = section(config, "projectsConfig"), _last(job.command, "-j")
    entries = listed(projects, "lifecycleEnvironments")
    if name := _last(job.command, "-e"):
        return named(entries, "name", name, "environment", file)
    if name := str(projects.get("defaultEnvironment") or ""):
        default = named(entries, "name", name, "environment", file)
        if project and project.lower() != str(default.get("projectName")).lower():
            message = f'Hop would ignore -j {project}, and run in the project of its default environment "{name}".'
            hint = f"Give hop-run -e with an environment of {project}, or remove defaultEnvironment."
            raise Refusal(Problem("unknown-environment", message, hint, str(file)))
        return default
    if not (project := project or str(projects.get("defaultProject") or "")):
        message = "Hop's configuration has no default project, and an environment needs a project."
        raise Refusal(Problem("unknown-project", message, "Give hop-run -j PROJECT or -e ENVIRONMENT.", str(file)))
    name = job.context.environment
    while any(str(entry.get("name")).lower() == name.lower() for entry in entries):
        name += "-ctx"
    environment = {"name": name, "purpose": job.context.environment, "projectName": project}
    projects["lifecycleEnvironments"] = [*entries, environment]
    return environment
