"""Read Hop's environment files in the order in which Hop applies them, and the workflows and pipelines."""

import re
from pathlib import Path, PurePosixPath

from configsvc.formats.loading import text_of
from configsvc.importers.engine_flows import HOP_ENDINGS, read_flows
from configsvc.importers.engine_variables import DEFAULT_ENVIRONMENT, Environments, Setting, gather, refuse_nothing
from configsvc.importers.found import Found, ReadOptions
from configsvc.importers.sources import Source, folded, open_source
from configsvc.model import limits
from configsvc.model.data import Data, as_text, from_json
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.text import decode

_SYSTEM, _PROJECT = "hop-config.json", "project-config.json"
_SUFFIX = re.compile(r"([._-](env|environment))?([._-]config)?$", re.IGNORECASE)

Layer = dict[str, Setting | None]
"""None unsets a variable."""


def read(source: Path, options: ReadOptions) -> Found:
    found = Found()
    with open_source(source) as files:
        found.left_out += files.left_out
        alone = files.names == [source.name] and not source.name.lower().endswith(HOP_ENDINGS)
        names = files.names if alone else [name for name in files.names if _may_hold_variables(files, name, found)]
        documents = {
            name: document_in(files.read(name, limits.DOCUMENT_BYTES), files.shown(name), found.suspicious)
            for name in names
        }
        environments = _environments(files, documents, options.environment, found)
        flows = read_flows(files, HOP_ENDINGS, options.progress)
    found.suspicious += files.doubts
    gather(found, "hop", options.group or "hop", environments, flows)
    refuse_nothing(found, str(source), "an environment file, a .hwf or .hpl file, or a project's folder")
    return found


def document_in(content: bytes, file: str, warnings: list[Problem]) -> Data:
    try:
        return from_json(text_of(content, lambda warning: warnings.append(warning._replace(file=file))))
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=file)) from None


def mentions_variables(content: bytes) -> bool:
    """Whether it may be an environment file."""
    return '"variables"' in decode(content)


def layer_in(document: Data, file: str) -> Layer | None:
    """None for JSON that is no environment file."""
    entries = _at(document, "config", "variables") or _at(document, "variables")
    if not isinstance(entries, list):
        return None
    layer: Layer = {}
    for position, entry in enumerate(entries, 1):
        name, value = _at(entry, "name"), _at(entry, "value")
        if not isinstance(entry, dict) or isinstance(value, list | dict):
            hint = 'Write it like {"name": "DB_HOST", "value": "db.example.com"}.'
            raise Refusal(Problem("bad-shape", f"Variable {position} is not a name and a text.", hint, file))
        if name:
            description = as_text(entry.get("description") or "")
            layer[as_text(name)] = None if value is None else Setting(Reading(as_text(value)), file, None, description)
    return layer


def _at(data: Data, *keys: str) -> Data:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _listed(data: Data) -> list[Data]:
    return data if isinstance(data, list) else []


def _may_hold_variables(files: Source, name: str, found: Found) -> bool:
    path = PurePosixPath(name.lower())
    if path.suffix != ".json" or {"metadata", "audit"} & set(path.parts):
        return False
    content = files.head(name, limits.DOCUMENT_BYTES + 1)
    if len(content) > limits.DOCUMENT_BYTES and path.name not in (_SYSTEM, _PROJECT):
        content = files.head(name)  # Most likely data. One that starts like an environment file is refused instead.
        message = "It is over the limit for an environment file, and is taken for data."
        found.left_out.append(Problem("too-large", message, file=files.shown(name)))
    return path.name in (_SYSTEM, _PROJECT) or mentions_variables(content)


def _environments(files: Source, documents: dict[str, Data], given: str | None, found: Found) -> Environments:
    layers = {name: layer for name in documents if (layer := layer_in(documents[name], files.shown(name))) is not None}
    systems, projects = ([n for n in documents if PurePosixPath(n).name.lower() == k] for k in (_SYSTEM, _PROJECT))
    if len(holding := [name for name in projects if layers.get(name)]) > 1:
        message = f"It and {holding[0]} are two projects, each with variables of its own."
        raise Refusal(Problem("several-projects", message, "Import one at a time.", files.shown(holding[1])))
    own = [name for name in layers if name not in (*systems, *projects)]
    stacks: dict[str, list[str]] = {}
    for system in systems:
        for entry in _listed(_at(documents[system], "projectsConfig", "lifecycleEnvironments")):
            environment = as_text(_at(entry, "name"))
            stack = [_registered(as_text(path), own) for path in _listed(_at(entry, "configurationFiles"))]
            stacks[environment] = list(filter(None, stack))
            if None in stack:
                message = f"A file of the environment {environment} is not in the source."
                hint = "Import it with --env and that name."
                found.to_do.append(Problem("file-missing", message, hint, files.shown(system)))
    registered = {name for stack in stacks.values() for name in stack}
    for name in (name for name in own if name not in registered):
        environment = (given if len(own) == 1 else None) or _named(PurePosixPath(name))
        if other := stacks.get(environment):
            message = f"It and {other[0]} would both be the environment {environment}."
            raise Refusal(Problem("name-clash", message, "Import each with its own --env.", files.shown(name)))
        stacks[environment] = [name]
    if not stacks and any(layers.values()):
        stacks[given or DEFAULT_ENVIRONMENT] = []
    environments: Environments = {}
    for environment, stack_of_files in stacks.items():
        merged: Layer = {}
        for name in (*systems, *stack_of_files, *projects):
            for variable, setting in layers.get(name, {}).items():
                if name in projects and (hidden := merged.get(variable)):
                    message = f"The project's own {variable} hides the one of {environment}, as it does in Hop."
                    found.suspicious.append(Problem("hidden-variable", message, file=hidden.file))
                merged[variable] = setting
        environments[environment] = {variable: setting for variable, setting in merged.items() if setting}
    return environments


def _registered(path: str, names: list[str]) -> str | None:
    """The file whose path ends most like one that Hop's configuration gives, for the machine that it was on."""
    parts = path.replace("\\", "/").split("/")
    for start in range(len(parts)):
        ending = "/".join(["", *parts[start:]])
        exact = [name for name in names if f"/{name}".endswith(ending)]
        if alike := exact or [name for name in names if folded(f"/{name}").endswith(folded(ending))]:
            return alike[0] if len(alike) == 1 else None
    return None


def _named(path: PurePosixPath) -> str:
    if path.stem.lower() in ("config", "env", "environment", "variables"):
        return path.parent.name or DEFAULT_ENVIRONMENT
    return _SUFFIX.sub("", path.stem) or DEFAULT_ENVIRONMENT
