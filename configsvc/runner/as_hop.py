"""A context for hop-run: one more environment file, registered in a private copy of the user's configuration.

A declared parameter takes the variable of its name. Only the project's own variables beat the file, so those get `-p`.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from configsvc.formats import hop
from configsvc.formats.loading import text_of
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import BadValue, Problem, Refusal, unknown
from configsvc.runner.flow_values import FlowValues, job_names, parameters_of
from configsvc.runner.launch import Job, Launch
from configsvc.runner.launchers import launcher_of, link_entries, read, refuse_odd_folder, system_properties, write

Json = dict[str, Any]

_CONFIG, _FOLDER = "hop-config.json", "HOP_CONFIG_FOLDER"
_LONG = {
    "-f": "--file",
    "-e": "--environment",
    "-j": "--project",
    "-p": "--parameters",
    "-ps": "--parameters-separator",
    "-s": "--system-properties",
}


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
    config = _document(theirs / _CONFIG)
    environment = _environment(config, job, theirs / _CONFIG)
    known = {**_variables(config), **{name: found[0] for name, found in java.items()}, _FOLDER: str(theirs)}
    home, hiding = _project(config, environment, install, known, theirs / _CONFIG)
    place, named = _file(job.command)
    file = Path(_expanded(named, known | {"PROJECT_HOME": str(home)}))
    file = file.absolute() if file.exists() or not (home / file).exists() else home / file

    values = FlowValues("hop", job.context.values, options)
    values.refuse_defaults(parameters_of(file), file)
    values.refuse_properties(java | dict.fromkeys(_names_given(job.command, "-s", ","), ("", "the command's -s")))
    separator = _last(job.command, "-ps") or ","
    for name in _names_given(job.command, "-p", separator):
        values.refuse_argument(name, "-p")
    arguments = ["-f", str(file), *_over_project(values, hiding, separator)]
    if values.problems:
        raise Refusal(*values.problems)

    writer, variables = hop.writer(), job.private / "environment.json"
    write(variables, writer.document([writer.entry(name, text) for name, text in values.texts.items()]).encode())
    files = environment.get("configurationFiles")
    environment["configurationFiles"] = [*(files if isinstance(files, list) else ()), str(variables)]
    # Up to 2.18, a pipeline that is run directly puts these back over the environment's.
    config["variables"] = [
        entry for entry in _listed(config, "variables") if str(entry.get("name")) not in values.values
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


def _document(file: Path) -> Json:
    try:
        document = json.loads(text_of(read(file, 2**20)))
    except (BadValue, ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise Refusal(Problem("bad-json", "The file is not the JSON object that Hop writes.", "Repair it.", str(file)))
    return document


def _section(document: Json, key: str) -> Json:
    return found if isinstance(found := document.get(key), dict) else {}


def _listed(document: Json, key: str) -> list[Json]:
    found = document.get(key)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _variables(document: Json) -> dict[str, str]:
    entries = _listed(_section(document, "config"), "variables") or _listed(document, "variables")
    return {str(entry.get("name")): str(entry.get("value") or "") for entry in entries}


def _expanded(text: str, known: Mapping[str, str]) -> str:
    return re.sub(r"\$\{([^}]*)\}", lambda found: known.get(found[1], found[0]), text)


def _named(entries: list[Json], key: str, name: str, kind: str, file: Path) -> Json:
    by_name = {str(entry.get(key)): entry for entry in entries}
    found = by_name.get(name) or next(
        (entry for known, entry in by_name.items() if known.lower() == name.lower()), None
    )
    if found is None:
        raise Refusal(unknown(kind, name, by_name, "in Hop's configuration")._replace(file=str(file)))
    return found


def _environment(config: Json, job: Job, file: Path) -> Json:
    """The entry that Hop would use, else a new one for the project that it would use."""
    projects, project = _section(config, "projectsConfig"), _last(job.command, "-j")
    entries = _listed(projects, "lifecycleEnvironments")
    if name := _last(job.command, "-e") or (not project and projects.get("defaultEnvironment")):
        return _named(entries, "name", str(name), "environment", file)
    if not (project := project or str(projects.get("defaultProject") or "")):
        message = "Hop's configuration has no default project, and an environment needs a project."
        raise Refusal(Problem("unknown-project", message, "Give hop-run -j PROJECT or -e ENVIRONMENT.", str(file)))
    name = job.context.environment
    while any(str(entry.get("name")).lower() == name.lower() for entry in entries):
        name += "-ctx"
    environment = {"name": name, "purpose": job.context.environment, "projectName": project}
    projects["lifecycleEnvironments"] = [*entries, environment]
    return environment


def _project(
    config: Json, environment: Json, install: Path, known: Mapping[str, str], file: Path
) -> tuple[Path, set[str]]:
    """Its home, and the names of its own variables."""
    entries = _listed(_section(config, "projectsConfig"), "projectConfigurations")
    project = _named(entries, "projectName", str(environment.get("projectName")), "project", file)
    home = install / _expanded(str(project.get("projectHome")), known)
    if not home.is_dir():
        message = f"The home of the project {project['projectName']} is not found, so its variables are not known."
        raise Refusal(Problem("unknown-project", message, "Correct its projectHome.", str(file)))
    own = home / _expanded(str(project.get("configFilename") or "project-config.json"), known)
    return home, set(_variables(_document(own))) if own.exists() else set()
