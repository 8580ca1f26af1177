"""Deliver a context to hop-run or Hop's GUI as an extra environment file, in a private copy of Hop's configuration.

A declared parameter takes the variable of the same name. Only the project's own variables override the file, so those
are also passed with `-p`. To find such conflicts, this module reads Hop's project and run configuration files.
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
from configsvc.runner.hop_audit import may_record_variables, private_audit
from configsvc.runner.kettle_hop_flows import Call, Flow, FlowValues, discarded_settings, job_names, read_flow
from configsvc.runner.launchers import (
    launcher_name,
    launcher_of,
    link_entries,
    read,
    refuse_odd_folder,
    system_properties,
    write,
)

_Json = dict[str, Any]

_RUN_CONFIGURATIONS = "pipeline-run-configuration"
_CONFIG_FILE = "hop-config.json"
_FOLDER_VARIABLE = "HOP_CONFIG_FOLDER"
_LONG_OPTIONS = {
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


class _Project(NamedTuple):
    home: Path
    own: set[str]
    """The names of the project's own variables, which override the environment's."""
    variables: dict[str, str]
    """All the variables that Hop has once the project is enabled."""


class _RunConfiguration(NamedTuple):
    file: Path
    is_default: bool
    variables: dict[str, str]


def _load_project(
    config: _Json, environment: _Json, ours: Mapping[str, str], install: Path, known: Mapping[str, str], file: Path
) -> _Project:
    """Load the environment's project and compute its variables.

    Hop applies the parent projects from the top down, then the environment's files and ours, then the project.
    """
    entries = _object_list(_section(config, "projectsConfig"), "projectConfigurations")
    names = {str(entry.get("projectName")).lower() for entry in entries}
    chain: dict[str, tuple[Path, _Json]] = {}
    name = str(environment.get("projectName"))
    while not chain or (name.lower() in names and name.lower() not in chain):
        entry = _find_entry(entries, "projectName", name, "project", file)
        home = install / expand_path(str(entry.get("projectHome")), known)
        if not chain and not home.is_dir():
            message = f"The home of the project {entry['projectName']} was not found, so its variables are unknown."
            raise Refusal(Problem("unknown-project", message, "Correct its projectHome.", str(file)))
        own = home / expand_path(str(entry.get("configFilename") or "project-config.json"), known)
        chain[name.lower()] = home, (settings := _read_json(own) if own.exists() else {})
        name = expand_path(str(settings.get("parentProjectName") or ""), known)

    variables, parents = dict(known), list(chain.values())[:0:-1]
    for depth, (home, settings) in enumerate((*parents, next(iter(chain.values())))):
        variables["PROJECT_HOME"] = str(home)
        if depth == len(parents):
            for path in _configuration_files(environment):
                variables |= _variables_if_readable(install / expand_path(str(path), variables).removeprefix("file://"))
            variables |= ours
        if metadata := settings.get("metadataBaseFolder", "${PROJECT_HOME}/metadata"):
            inherited = variables.get("HOP_METADATA_FOLDER", "") if depth else ""
            variables["HOP_METADATA_FOLDER"] = f"{inherited},{expand_path(str(metadata), variables)}".lstrip(",")
        variables |= _variables_of(settings)
        if depth < len(parents):
            variables["PARENT_PROJECT_HOME"] = str(home)
    return _Project(home, set(_variables_of(settings)), variables)


def _run_configurations(variables: Mapping[str, str], install: Path, export: str) -> dict[str, _RunConfiguration]:
    """Return the pipeline run configurations by name. Later metadata folders win, and then an export file."""
    return {
        str(entry.get("name") or file.stem): _RunConfiguration(
            file, entry.get("defaultSelection") is True, _by_name(_object_list(entry, "configurationVariables"))
        )
        for file, entry in _run_configuration_entries(variables, install, export)
    }


def _run_configuration_entries(
    variables: Mapping[str, str], install: Path, export: str
) -> Iterator[tuple[Path, _Json]]:
    folders = variables.get("HOP_METADATA_FOLDER") or f"{variables['HOP_CONFIG_FOLDER']}/metadata"
    for folder in (expand_path(folder.strip(), variables).removeprefix("file://") for folder in folders.split(",")):
        if "://" in folder:
            message = "The Hop project's metadata is not local, so ctx cannot see what its run configurations set."
            raise Refusal(Problem("unknown-project", message, "Point its metadataBaseFolder at a local folder."))
        yield from (
            (file, _read_json(file)) for file in sorted((install / folder / _RUN_CONFIGURATIONS).glob("*.json"))
        )
    if export:
        file = install / expand_path(export, variables).removeprefix("file://")
        yield from ((file, entry) for entry in _object_list(_read_json(file), _RUN_CONFIGURATIONS))


def _read_json(file: Path) -> _Json:
    try:
        found = json.loads(text_of(read(file, 16 * 2**20)))
    except (BadValue, ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise Refusal(Problem("bad-json", "The file is not the JSON object that Hop writes.", "Repair it.", str(file)))
    return found


def _section(parent: _Json, key: str) -> _Json:
    return found if isinstance(found := parent.get(key), dict) else {}


def _object_list(parent: _Json, key: str) -> list[_Json]:
    found = parent.get(key)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _find_entry(entries: list[_Json], key: str, name: str, kind: str, file: Path) -> _Json:
    """Find the entry that Hop uses: the first of that name. Only an environment's letter case matters to Hop."""
    matches = [entry for entry in entries if str(entry.get(key)).lower() == name.lower()]
    exact = [entry for entry in matches if kind == "environment" and entry.get(key) == name]
    found = next(iter(exact or matches), None)
    if found is None:
        names = [str(entry.get(key)) for entry in entries]
        raise Refusal(unknown(kind, name, names, "in Hop's configuration")._replace(file=str(file)))
    return found


def _configuration_files(environment: _Json) -> list[object]:
    return found if isinstance(found := environment.get("configurationFiles"), list) else []


def _variables_of(settings: _Json) -> dict[str, str]:
    return _by_name(_object_list(_section(settings, "config"), "variables") or _object_list(settings, "variables"))


def _by_name(entries: list[_Json]) -> dict[str, str]:
    return {str(entry.get("name")): str(entry.get("value") or "") for entry in entries}


def _variables_if_readable(file: Path) -> dict[str, str]:
    try:
        return _variables_of(_read_json(file))
    except Refusal:  # Hop logs the error and goes on.
        return {}


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    return () if _is_gui(command) else job_names(_file_option(command)[1])


def deliver(job: Job, options: WriteOptions) -> Launch:
    refuse_odd_folder(job.private, r"\s", "Hop's launcher")
    install, is_gui = launcher_of(job.command, job.environ).parent, _is_gui(job.command)
    if is_gui:  # Spell its -project= as hop-run's option.
        job = job._replace(command=tuple(f"-{word}" if word.startswith("-project=") else word for word in job.command))
    java = system_properties(job.environ, "HOP_OPTIONS")
    if _FOLDER_VARIABLE in java:
        message = f"{java[_FOLDER_VARIABLE][1]} sets {_FOLDER_VARIABLE}, so Hop might not see the context."
        raise Refusal(Problem("overriding-argument", message, f"Set the OS variable {_FOLDER_VARIABLE} instead."))
    # Hop runs in its install folder, so that is where its relative paths start.
    user_folder, ours = install / (job.environ.get(_FOLDER_VARIABLE) or "config"), job.private / "config"
    config = _read_json(user_folder / _CONFIG_FILE)
    environment = _environment(config, job, user_folder / _CONFIG_FILE)
    known = {
        **_variables_of(config),
        **{name: found[0] for name, found in java.items()},
        _FOLDER_VARIABLE: str(user_folder),
    }
    values = FlowValues("hop", job, options)
    project = _load_project(config, environment, values.public, install, known, user_folder / _CONFIG_FILE)
    known = project.variables | {name: text for name, text in values.public.items() if name in project.own}
    if is_gui:
        _refuse_for_gui(values, project, config, user_folder / _CONFIG_FILE)
        _refuse_overriding(values, _run_configurations(known, install, ""), {None})
        values.refuse_properties(java)
        values.offer_to_gui(None)
        values.warnings += (discarded_settings(user_folder / _CONFIG_FILE, "Hop's options, projects or environments"),)
        command, parameters = _without_options(job.command, "-e", "-j"), set[str]()
    else:
        command, parameters = _run_command(job, values, project, environment["name"], known, install, java)
    if values.problems:
        raise Refusal(*values.problems)

    writer, variables = hop.writer(), job.private / "environment.json"
    write(variables, writer.document([writer.entry(name, text) for name, text in values.texts.items()]).encode())
    environment["configurationFiles"] = [*_configuration_files(environment), str(variables)]
    # Up to Hop 2.18, a pipeline that is run directly applies these again, overriding the environment's.
    config["variables"] = [
        entry for entry in _object_list(config, "variables") if str(entry.get("name")) not in values.values
    ]
    write(ours / _CONFIG_FILE, json.dumps(config).encode())
    link_entries(user_folder, ours)
    environ = {**job.environ, _FOLDER_VARIABLE: str(ours)}
    secrets = {name for name, value in values.values.items() if value.secret}
    if is_gui or secrets & parameters or (secrets and may_record_variables(install)):
        opened = {"project": environment["projectName"], "environment": environment["name"]} if is_gui else {}
        environ |= private_audit(install, environ, job.private, opened)
    return Launch(command, environ, values.warnings)


def _run_command(
    job: Job,
    values: FlowValues,
    project: _Project,
    environment: str,
    known: Mapping[str, str],
    install: Path,
    java: dict[str, tuple[str, str]],
) -> tuple[tuple[str, ...], set[str]]:
    """Return hop-run's command and the parameters that its files declare. Report values that would not reach them."""
    place, given = _file_option(job.command)
    file = Path(expand_path(given, known))
    file = file.absolute() if file.exists() or not (project.home / file).exists() else project.home / file

    flow = read_flow(file)
    calls = values.check_flows(flow, known)
    used = _run_configurations_used(flow, calls, _last_value(job.command, "-r"), known)
    _refuse_overriding(values, _run_configurations(known, install, _last_value(job.command, "-m")), used)
    values.refuse_properties(java | dict.fromkeys(_names_given(job.command, "-s", ","), ("", "the command's -s")))
    separator = _last_value(job.command, "-ps") or ","
    for name in _names_given(job.command, "-p", separator):
        values.refuse_argument(name, "-p")
    arguments = ["-f", str(file), *_override_project_variables(values, project.own | _SET_BY_THE_PROJECT, separator)]
    if not _last_value(job.command, "-e"):
        arguments += ["-e", environment]
    parameters = {name for each in (flow, *(call.child for call in calls)) if each for name in each.parameters}
    return (*job.command[: place.start], *arguments, *job.command[place.stop :]), parameters


def _is_gui(command: Sequence[str]) -> bool:
    name = launcher_name(command)
    if name == "hop-gui-nolog":
        message = "This launcher returns at once, which would end the run and Hop with it."
        raise Refusal(Problem("unknown-launcher", message, "Start hop-gui.bat instead."))
    return name == "hop-gui"


def _refuse_for_gui(values: FlowValues, project: _Project, config: _Json, file: Path) -> None:
    """Report what would keep values from the GUI, which has no `-p` to override a project's variables."""
    if _section(config, "projectsConfig").get("enabled") is False:
        message = "Projects are turned off, so Hop's GUI would load no environment."
        values.problems.append(Problem("unknown-project", message, "Set projectsConfig.enabled to true.", str(file)))
    for name in sorted((project.own | _SET_BY_THE_PROJECT) & values.values.keys()):
        if project.variables.get(name) != values.texts[name]:
            message = f"The Hop project sets {name}, which would override it in the GUI."
            values.refuse(name, "overriding-file", message, "Remove it from the project's variables.")


def _without_options(command: Sequence[str], *options: str) -> tuple[str, ...]:
    dropped = {at for option in options for place, _ in _option_uses(command, option) for at in place}
    return tuple(word for at, word in enumerate(command) if at not in dropped)


def _option_uses(command: Sequence[str], option: str) -> list[tuple[range, str]]:
    """Return each use of an option, as the positions of its words and its value."""
    found = []
    for at, word in enumerate(command[1:], 1):
        name, equals, value = word.partition("=")
        if name in (option, _LONG_OPTIONS[option]):
            found.append(
                (range(at, at + 1), value) if equals else (range(at, at + 2), "".join(command[at + 1 : at + 2]))
            )
        elif name.startswith(option) and name not in _LONG_OPTIONS:
            found.append((range(at, at + 1), word.removeprefix(option)))
    return found


def _last_value(command: Sequence[str], option: str) -> str:
    return next((value for _, value in reversed(_option_uses(command, option))), "")


def _names_given(command: Sequence[str], option: str, separator: str) -> list[str]:
    return [
        pair.partition("=")[0].strip() for _, pairs in _option_uses(command, option) for pair in pairs.split(separator)
    ]


def _file_option(command: Sequence[str]) -> tuple[range, str]:
    found = _option_uses(command, "-f")
    if len(found) != 1 or not found[0][1].lower().endswith((".hwf", ".hpl")):
        message = "The command does not name one workflow or pipeline, so Hop would run nothing."
        raise Refusal(Problem("unknown-launcher", message, "Give -f with a file that ends in .hwf or .hpl."))
    return found[0]


def _override_project_variables(values: FlowValues, project_names: set[str], separator: str) -> list[str]:
    """Return the `-p` arguments that override the project's own variables."""
    arguments = []
    for name in sorted(project_names & values.values.keys()):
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
    """Return the run configurations that the pipelines name. An empty name means the default, and None means any."""
    names: set[str | None] = {expand_path(given, known)} if first.root.tag == "pipeline" else set()
    for _, step, child in calls:
        if child is None:
            names.add(None)
        elif child.root.tag == "pipeline":
            names.add(expand_path(step.findtext("run_configuration") or step.findtext("runConfiguration") or "", known))
    return names


def _refuse_overriding(values: FlowValues, configurations: dict[str, _RunConfiguration], used: set[str | None]) -> None:
    """Report values that a run configuration overrides. Hop applies its variables last to each pipeline it starts."""
    could_be_any = not used <= {"", *configurations}
    for label, configuration in configurations.items():
        if could_be_any or label in used or ("" in used and configuration.is_default):
            for name, text in configuration.variables.items():
                if name in values.values and text != values.texts[name]:
                    message = f'The Hop run configuration "{label}" sets {name}, which would override it.'
                    values.refuse(name, "overriding-file", message, f"Remove it from {configuration.file}.")


def _environment(config: _Json, job: Job, file: Path) -> _Json:
    """Return the environment entry that Hop would use, or add one for the project that Hop would use."""
    projects, project = _section(config, "projectsConfig"), _last_value(job.command, "-j")
    entries = _object_list(projects, "lifecycleEnvironments")
    if name := _last_value(job.command, "-e"):
        return _find_entry(entries, "name", name, "environment", file)
    if name := str(projects.get("defaultEnvironment") or ""):
        default = _find_entry(entries, "name", name, "environment", file)
        if project and project.lower() != str(default.get("projectName")).lower():
            message = f'Hop would ignore -j {project}, and run in the project of its default environment "{name}".'
            hint = f"Give -e with an environment of {project}, or remove defaultEnvironment."
            raise Refusal(Problem("unknown-environment", message, hint, str(file)))
        return default
    if not (project := project or str(projects.get("defaultProject") or "")):
        message = "Hop's configuration has no default project, and an environment needs a project."
        raise Refusal(Problem("unknown-project", message, "Give -j PROJECT or -e ENVIRONMENT.", str(file)))
    name = job.context.environment
    while any(str(entry.get("name")).lower() == name.lower() for entry in entries):
        name += "-ctx"
    environment = {"name": name, "purpose": job.context.environment, "projectName": project}
    projects["lifecycleEnvironments"] = [*entries, environment]
    return environment
