"""A context for hop-run: one more environment file, registered in a private copy of the user's configuration.

A declared parameter takes the variable of its name. Only the project's own variables beat the file, so those get `-p`.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from configsvc.formats import hop
from configsvc.formats.flows import expanded
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal
from configsvc.runner import hop_projects
from configsvc.runner.flow_calls import Call, Flow, read_flow
from configsvc.runner.flow_values import FlowValues, job_names
from configsvc.runner.hop_projects import Json, RunConfiguration, listed, named, section
from configsvc.runner.launch import Job, Launch
from configsvc.runner.launchers import launcher_of, link_entries, refuse_odd_folder, system_properties, write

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
    config = hop_projects.document(theirs / _CONFIG)
    environment = _environment(config, job, theirs / _CONFIG)
    known = {
        **hop_projects.variables_of(config),
        **{name: found[0] for name, found in java.items()},
        _FOLDER: str(theirs),
    }
    values = FlowValues("hop", job.context.values, options)
    project = hop_projects.enabled_project(config, environment, values.public, install, known, theirs / _CONFIG)
    known = project.variables | {name: text for name, text in values.public.items() if name in project.own}
    place, given = _file(job.command)
    file = Path(expanded(given, known))
    file = file.absolute() if file.exists() or not (project.home / file).exists() else project.home / file

    flow = read_flow(file)
    used = _run_configurations_used(flow, values.check_flows(flow, known), _last(job.command, "-r"), known)
    _refuse_overriding(values, hop_projects.run_configurations(known, install, _last(job.command, "-m")), used)
    values.refuse_properties(java | dict.fromkeys(_names_given(job.command, "-s", ","), ("", "the command's -s")))
    separator = _last(job.command, "-ps") or ","
    for name in _names_given(job.command, "-p", separator):
        values.refuse_argument(name, "-p")
    arguments = ["-f", str(file), *_over_project(values, project.own | _SET_BY_THE_PROJECT, separator)]
    if values.problems:
        raise Refusal(*values.problems)

    writer, variables = hop.writer(), job.private / "environment.json"
    write(variables, writer.document([writer.entry(name, text) for name, text in values.texts.items()]).encode())
    environment["configurationFiles"] = [*hop_projects.files_of(environment), str(variables)]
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
    names: set[str | None] = {expanded(given, known)} if first.root.tag == "pipeline" else set()
    for _, step, child in calls:
        if child is None:
            names.add(None)
        elif child.root.tag == "pipeline":
            names.add(expanded(step.findtext("run_configuration") or step.findtext("runConfiguration") or "", known))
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
