"""Read Hop's environment files in the order in which Hop applies them, and the workflows and pipelines.

An environment belongs to one project. As in Hop's `Project.modifyVariables`, its variables are those of
`hop-config.json`, then of the project's ancestors from the oldest down, then of its files, then the project's own.
"""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from configsvc.formats import kettle_hop_parameters
from configsvc.formats.loading import text_of
from configsvc.importers.environment_names import environment_in
from configsvc.importers.kettle_hop_flows import HOP_ENDINGS, Flow, read_flows
from configsvc.importers.kettle_hop_variables import DEFAULT_ENVIRONMENT, Environments, Setting, gather, refuse_nothing
from configsvc.importers.source_files import Source, folded, open_source
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.model import limits
from configsvc.model.data import Data, as_text, from_json
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.text import searchable

# Decide which environment each Hop file belongs to when no `hop-config.json` registers it.

_SUFFIX = re.compile(r"([._-](env|environment))?([._-]config)?$", re.IGNORECASE)
_NO_NAME = ("config", "env", "environment", "variables")


def environments_of(
    files: Mapping[str, Collection[str]], given: str | None, known: Collection[str]
) -> dict[str, str | None]:
    """Name each file's environment, or give None where that cannot be told.

    `files` has the names of each file's variables, `given` is `--env`, and `known` are the names that are
    environments whatever they look like. The variables tell the parts of one environment, which share none, from
    several environments, which do.
    """
    known = [given] if given else known
    paths = {file: PurePosixPath(file) for file in files}
    counts = Counter(path.name.lower() for path in paths.values())
    parallel = {path.parent for path in paths.values() if counts[path.name.lower()] > 1}
    words = {file: _word(path, known) for file, path in paths.items()}
    by_word = defaultdict(list)
    for file, word in words.items():
        by_word[word and word.casefold()].append(file)
    # `db-prd.json` and `ftp-prd.json` are parts of prd, but `eu-prd.json` and `us-prd.json` are two environments.
    are_parts = any(word and len(alike) > 1 and _are_disjoint(alike, files) for word, alike in by_word.items())
    stated: dict[str, str | None] = {}
    for file, path in paths.items():
        folders = (part for part in reversed(path.parent.parts) if environment_in(part, known))
        if words[file] and not (counts[path.name.lower()] > 1 and environment_in(path.parent.name, known)):
            stated[file] = words[file] if are_parts else _label(path)
        else:
            stated[file] = next(folders, path.parent.name if path.parent in parallel else None) or None
    rest = [file for file in files if stated[file] is None]
    if given and len(set(stated.values())) == 1:
        return dict.fromkeys(files, given)
    if given:
        return stated | dict.fromkeys(rest, given)
    # Hop proposes NAME-config.json for the file of the environment NAME.
    stated |= {file: _label(paths[file]) for file in rest if _SUFFIX.sub("", paths[file].stem) != paths[file].stem}
    rest = [file for file in rest if stated[file] is None]
    if len(rest) == len(files) > 1 and _are_disjoint(rest, files):
        return dict.fromkeys(files, DEFAULT_ENVIRONMENT)
    uses = Counter(name for names in files.values() for name in names)
    whole = (file for file in rest if len(rest) == len(files) or any(uses[name] > 1 for name in files[file]))
    return stated | {file: _label(paths[file]) for file in whole}


def _label(path: PurePosixPath) -> str:
    if path.stem.lower() in _NO_NAME:
        return path.parent.name or DEFAULT_ENVIRONMENT
    return _SUFFIX.sub("", path.stem) or DEFAULT_ENVIRONMENT


def _word(path: PurePosixPath, known: Collection[str]) -> str | None:
    """Find the environment that a file's name holds, as `prd` in `shop-prd-config.json`."""
    label = _SUFFIX.sub("", path.stem)
    return next((word for word in (label, *reversed(re.split(r"[._ -]+", label))) if environment_in(word, known)), None)


def _are_disjoint(some: list[str], files: Mapping[str, Collection[str]]) -> bool:
    return len({name for file in some for name in files[file]}) == sum(len(files[file]) for file in some)


# Find the projects and the files that a `hop-config.json` registers.
# Its paths are those of another machine. A file of the source is taken only where its folders agree with such a path,
# never because it has the same name.

PROJECT_FILE = "project-config.json"
EXACT = 1000
"""The score of a path whose place in the source is certain. Any other scores the number of its parts that agree."""

_CONFIG_FOLDER, _PROJECT_HOME = "${HOP_CONFIG_FOLDER}", "${PROJECT_HOME}"


@dataclass(eq=False)
class Project:
    name: str
    system: str | None = None
    """The hop-config.json that registers it."""
    home: str = ""
    """Its folder as it is registered."""
    file_name: str = PROJECT_FILE
    environments: dict[str, list[str]] = field(default_factory=dict)
    """The registered paths of each environment's files, in order."""
    folder: str | None = None
    """Its folder in the source, if that has it. The top folder is the empty text."""
    file: str | None = None
    """Its own configuration file in the source."""


class Match(NamedTuple):
    file: str
    score: int


def folders_above(name: str) -> list[str]:
    """List the folders that hold a file or a folder, from the nearest to the source's top folder."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in reversed(range(len(parts)))]


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """Replace the variables that are known, except the two folders that differ from machine to machine."""
    text = kettle_hop_parameters.expand_path(text, variables, but=("HOP_CONFIG_FOLDER", "PROJECT_HOME"))
    return re.sub(r"^file:/+", "/", text.replace("\\", "/"))


class Locator:
    def __init__(self, files: Source) -> None:
        self._top = os.path.abspath(files.shown("")).replace(os.sep, "/")
        self._names = set(files.names)
        self._by_folded: dict[str, list[str]] = defaultdict(list)
        for name in files.names:
            self._by_folded[folded(name)].append(name)
        self._folders = {"", *(folder for name in files.names for folder in folders_above(name))}

    def place(self, registered: list[Project], project_files: Iterable[str]) -> list[Project]:
        """Give each registered project its folder and file. Return them, and those that only have a file."""
        homes = {posixpath.dirname(name): name for name in project_files}
        claims = defaultdict(list)
        for project in registered:
            if match := self._home(project):
                claims[match.file].append((match.score, project))
        for folder, rivals in claims.items():
            best = max(score for score, _ in rivals)
            winners = [project for score, project in rivals if score == best]
            for project in winners if best == EXACT or len(winners) == 1 else ():
                project.folder = folder
        self._place_in_renamed_folder(registered, homes)
        for project in registered:
            if project.folder is not None:
                project.file = self._file(project.folder, project.file_name)
        taken = {project.file for project in registered}
        others = ((folder, file) for folder, file in homes.items() if file not in taken)
        return registered + [Project(self._parts(folder)[-1], folder=folder, file=file) for folder, file in others]

    def find(self, path: str, project: Project) -> Match | None:
        """Find the file that one of a project's environments registers."""
        path, system = path.replace(_PROJECT_HOME, project.home or _PROJECT_HOME), project.system or ""
        home = posixpath.normpath(project.home or _PROJECT_HOME)
        if project.folder is not None and posixpath.normpath(path).startswith(f"{home}/"):
            return self._exact(project.folder, posixpath.normpath(path).removeprefix(f"{home}/"))
        if path.startswith(f"{_PROJECT_HOME}/"):
            return None if project.folder is None else self._exact(project.folder, path.partition("/")[2])
        if path.startswith(f"{_CONFIG_FOLDER}/"):
            return self._exact(posixpath.dirname(system), path.partition("/")[2])
        parts = posixpath.normpath(path).split("/")
        bases = {*folders_above(system), *folders_above(f"{project.folder or ''}/")}
        for start in range(len(parts)):
            names = {name for base in bases if (name := self._file(base, "/".join(parts[start:])))}
            scores = {name: _agreement(parts, self._parts(name)) for name in names}
            if len(best := [name for name in names if scores[name] == max(scores.values())]) != 1:
                continue
            # The folders that the source lacks must not be what tells this file from another's.
            lacking = parts[: -scores[best[0]]]
            is_another = bool(lacking) and environment_in(lacking[-1], project.environments) is not None
            is_elsewhere = path.startswith(f"{home}/") and len(lacking) > len(home.split("/"))
            return None if is_another or is_elsewhere else Match(best[0], scores[best[0]])
        return None

    def _home(self, project: Project) -> Match | None:
        if project.home.startswith(_CONFIG_FOLDER):
            folder = _joined(posixpath.dirname(project.system or ""), project.home.removeprefix(_CONFIG_FOLDER))
            return Match(folder, EXACT) if folder in self._folders else None
        parts = posixpath.normpath(project.home).split("/") if project.home else [project.name]
        scores = {}
        for folder in self._folders:
            score = _agreement(parts, own := self._parts(folder))
            if score or folded(own[-1]) == folded(project.name):
                scores[folder] = self._file(folder, project.file_name) is not None, score
        best = [folder for folder in scores if scores[folder] == max(scores.values())]
        return Match(best[0], scores[best[0]][1]) if len(best) == 1 else None

    def _place_in_renamed_folder(self, registered: list[Project], homes: Mapping[str, str]) -> None:
        """A checkout need not be named as the project's folder was. It is known by its environments' files."""
        for project in registered:
            # Without a project's file, a folder of the project's name may only hold jobs or environments.
            if project.folder and project.folder not in homes and not self._file(project.folder, project.file_name):
                free = homes.keys() - {other.folder for other in registered}
                if not project.home.startswith(_CONFIG_FOLDER) and any(self._holds(f, project) for f in free):
                    project.folder = None
        lost = [p for p in registered if p.folder is None and not p.home.startswith(_CONFIG_FOLDER)]
        free = set(homes or {"", *(posixpath.dirname(project.system or "") for project in lost)})
        free -= {project.folder for project in registered}
        pairs = [(project, folder) for project in lost for folder in free if self._holds(folder, project)]
        if not pairs and homes and len(free) == 1:
            folder = min(free)
            pairs = [(p, folder) for p in lost if p.environments and folder in folders_above(p.system or "")]
        for project, folder in pairs:
            if sum(other is project or place == folder for other, place in pairs) == 1:
                project.folder = folder

    def _holds(self, folder: str, project: Project) -> bool:
        starts = [f"{start.rstrip('/')}/" for start in (_PROJECT_HOME, project.home) if start]
        paths = (expanded(path, {}) for paths in project.environments.values() for path in paths)
        return any(
            self._file(folder, path[len(start) :]) for path in paths for start in starts if path.startswith(start)
        )

    def _exact(self, folder: str, path: str) -> Match | None:
        return Match(name, EXACT) if (name := self._file(folder, path)) else None

    def _file(self, folder: str, path: str) -> str | None:
        if (name := _joined(folder, path)) in self._names:
            return name
        alike = self._by_folded.get(folded(name), [])
        return alike[0] if len(alike) == 1 else None

    def _parts(self, name: str) -> list[str]:
        """Split the whole path of something in the source, since the folders above the source count too."""
        return f"{self._top}/{name}".rstrip("/").split("/")


def _joined(folder: str, path: str) -> str:
    joined = posixpath.normpath(f"./{folder}/{path}")
    return "" if joined == "." else joined


def _agreement(one: list[str], other: list[str]) -> int:
    """Count the parts at the end of two paths that are the same."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if folded(a) != folded(b)), min(len(one), len(other)))


_SYSTEM = "hop-config.json"

Layer = dict[str, Setting | None]
"""None unsets a variable."""


def read(source: Path, options: ReadOptions) -> Found:
    found = Found()
    with open_source(source) as files:
        found.left_out += files.left_out
        alone = files.names == [source.name] and not source.name.lower().endswith(HOP_ENDINGS)
        names = files.names if alone else [name for name in files.names if _may_hold_variables(files, name, found)]
        flows = read_flows(files, HOP_ENDINGS, options.progress)
        setup = _Setup(files, names, flows, found)
        environments = setup.environments(options)
        only, apart = setup.scopes(environments)
    found.suspicious += files.doubts
    gather(found, "hop", options.group or "hop", environments, setup.flows, only, apart)
    if setup.missing and not (found.groups or found.jobs):
        raise Refusal(*setup.missing)
    found.to_do += setup.missing
    refuse_nothing(found, str(source), "an environment file, a .hwf or .hpl file, or a project's folder")
    return found


def parse_document(content: bytes, file: str, warnings: list[Problem]) -> Data:
    try:
        return from_json(text_of(content, lambda warning: warnings.append(warning._replace(file=file))))
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=file)) from None


def mentions_variables(content: bytes) -> bool:
    """Whether it may be an environment file."""
    return '"variables"' in searchable(content)


def parse_layer(document: Data, file: str) -> Layer | None:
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
    if len(content) > limits.DOCUMENT_BYTES and path.name not in (_SYSTEM, PROJECT_FILE):
        content = files.head(name)  # Most likely data. One that starts like an environment file is refused instead.
        message = "It is over the limit for an environment file, and is taken for data."
        found.left_out.append(Problem("too-large", message, file=files.shown(name)))
    return path.name in (_SYSTEM, PROJECT_FILE) or mentions_variables(content)


class _Setup:
    """The projects of a source, with their environments and their flows."""

    def __init__(self, files: Source, names: list[str], flows: list[Flow], found: Found) -> None:
        self.flows = flows
        self.missing: list[Problem] = []
        self._files = files
        self._found = found
        self._documents: dict[str, Data] = {}
        self._layers: dict[str, Layer] = {}
        self._chains: dict[Project, list[Project]] = {}
        self._owners: dict[str, Project] = {}
        """The project of each environment that is imported."""
        self._locator = Locator(files)
        self._systems = [name for name in names if posixpath.basename(name).lower() == _SYSTEM]
        registered = [project for system in self._systems for project in self._registered_in(system)]
        own_files = [name for name in names if posixpath.basename(name).lower() == PROJECT_FILE]
        self._projects = self._locator.place(registered, own_files)
        taken = {*self._systems, *(project.file for project in self._projects)}
        self._others = [n for n in names if n not in taken and parse_layer(self._read(n), files.shown(n)) is not None]
        self._by_folder = {project.folder: project for project in reversed(self._projects)}
        self._homes = {flow: self._project_at(flow.path) for flow in flows}
        self._no_project = Project("")

    def environments(self, options: ReadOptions) -> Environments:
        stacks = self._registered_files()
        registered = {name.casefold() for project in self._projects for name in project.environments}
        environments: Environments = {}
        for (project, name), stack in stacks.items():
            if None not in stack:
                environments[name] = self._claim(name, project, [match.file for match in stack if match])
        used = {match.file for stack in stacks.values() for match in stack if match}
        loose = {file: self._layer(file) for file in self._others if file not in used}
        for (project, name), files in self._unregistered_files(loose, options, registered).items():
            environments[name] = self._claim(name, project, files)
        if not environments:
            name, project = options.environment or DEFAULT_ENVIRONMENT, self._main_project() or self._no_project
            if self.missing and (options.environment or name.casefold() in registered):
                raise Refusal(*self.missing)
            environments[name] = self._claim(name, project, [])
        return environments

    def scopes(self, environments: Environments) -> tuple[dict[Flow, list[str]], dict[Flow, dict[str, Setting]]]:
        """Return the environments that each flow runs in, and the variables of each flow whose project has none.

        A flow runs in its own project's environments, and in those of the projects that inherit from that.
        """
        runs_in = defaultdict(list)
        for name, owner in self._owners.items():
            for project in self._chain(owner):
                runs_in[project].append(name)
        only, apart, variables = {}, {}, dict[Project, dict[str, Setting]]()
        for flow, home in self._homes.items():
            if home is None or len(runs_in[home]) == len(environments):
                continue
            if runs_in[home]:
                only[flow] = runs_in[home]
            elif home.environments:
                message = f"The job {flow.name} is left out, since every environment of its project lacks a file."
                self._found.left_out.append(Problem("file-missing", message, file=flow.file))
            else:
                if home not in variables:
                    variables[home] = self._variables(home, [], home.name)
                apart[flow] = variables[home]
        self.flows = [flow for flow, home in self._homes.items() if not home or runs_in[home] or flow in apart]
        reached = {project for home in variables for project in self._chain(home)}
        for project in self._projects:
            if project.file and self._layer(project.file) and not runs_in[project] and project not in reached:
                message = f"The project {project.name} has no environment and no job that is imported."
                self._found.left_out.append(Problem("unused-project", message, file=self._files.shown(project.file)))
        return only, apart

    def _read(self, name: str) -> Data:
        if name not in self._documents:
            content, file = self._files.read(name, limits.DOCUMENT_BYTES), self._files.shown(name)
            self._documents[name] = parse_document(content, file, self._found.suspicious)
        return self._documents[name]

    def _layer(self, name: str | None) -> Layer:
        if name is not None and name not in self._layers:
            self._layers[name] = parse_layer(self._read(name), self._files.shown(name)) or {}
        return {} if name is None else self._layers[name]

    def _texts(self, files: Iterable[str | None]) -> dict[str, str]:
        merged = {name: setting for file in files for name, setting in self._layer(file).items()}
        return {name: setting.reveal() for name, setting in merged.items() if setting}

    def _registered_in(self, system: str) -> list[Project]:
        """Hop compares the names of projects in any letter case, and takes the first entry of a name."""
        config, variables = _at(self._read(system), "projectsConfig"), self._texts([system])
        projects: dict[str, Project] = {}
        for entry in _listed(_at(config, "projectConfigurations")):
            name, home, file = (_text(entry, key) for key in ("projectName", "projectHome", "configFilename"))
            project = Project(name, system, expanded(home, variables), expanded(file, variables) or PROJECT_FILE)
            projects.setdefault(name.casefold(), project)
        for entry in _listed(_at(config, "lifecycleEnvironments")):
            name, paths = _text(entry, "projectName"), _listed(_at(entry, "configurationFiles"))
            project = projects.setdefault(name.casefold(), Project(name, system))
            project.environments.setdefault(_text(entry, "name"), [as_text(path) for path in paths])
        return list(projects.values())

    def _project_at(self, name: str) -> Project | None:
        return next((self._by_folder[folder] for folder in folders_above(name) if folder in self._by_folder), None)

    def _main_project(self) -> Project | None:
        """Find the project that is meant where none is named: the one with jobs, unless it is only a parent."""
        candidates = set(self._homes.values())
        if not any(candidates):
            candidates = {project for project in self._projects if project.file}
        candidates -= {parent for project in candidates if project for parent in self._chain(project)[:-1]}
        return candidates.pop() if len(candidates) == 1 else None

    def _system_of(self, project: Project) -> str | None:
        if project.system:
            return project.system
        beside = [name for name in self._systems if posixpath.dirname(name) == project.folder]
        systems = beside or [name for name in self._systems if self._layer(name)]
        if len(systems) > 1:
            message = f"It and {systems[0]} both have variables, and neither registers every project of the source."
            hint = "Import a folder that holds only one of them."
            raise Refusal(Problem("several-projects", message, hint, self._files.shown(systems[1])))
        return systems[0] if systems else None

    def _chain(self, project: Project) -> list[Project]:
        """List a project's ancestors from the oldest down, and then the project."""
        if project not in self._chains:
            chain = [project]
            while parent := self._parent(chain[0]):
                if parent in chain:
                    message, hint = f"The project {parent.name} is its own ancestor.", "Correct `parentProjectName`."
                    raise Refusal(Problem("cycle", message, hint, self._files.shown(chain[0].file or "")))
                chain.insert(0, parent)
            self._chains[project] = chain
        return self._chains[project]

    def _parent(self, project: Project) -> Project | None:
        if not project.file or not (name := _text(self._read(project.file), "parentProjectName")):
            return None
        name = expanded(name, self._texts([project.system]))
        alike = [other for other in self._projects if other.name.casefold() == name.casefold() and other.file]
        # Without a registration, a name is only a folder's, so the project's own folder may well have its parent's.
        alike = [other for other in alike if other is not project or project.system]
        alike = [other for other in alike if other.system == project.system] or alike
        if len(alike) == 1:
            return alike[0]
        message = f"The parent project {name} is not in the source, so its variables are not imported."
        hint = "If it has any, import a folder that holds both projects and hop-config.json."
        problem = Problem("parent-missing", message, hint, self._files.shown(project.file))
        # Hop gives every new project the parent `default`, which comes without variables.
        findings = self._found.left_out if name == "default" else self._found.to_do
        findings += [] if problem in findings else [problem]
        return None

    def _registered_files(self) -> dict[tuple[Project, str], list[Match | None]]:
        """Find each registered environment's files. One that is missing is None, and is reported."""
        stacks: dict[tuple[Project, str], list[tuple[str, Match | None]]] = {}
        claims = defaultdict(set)
        for project in self._projects:
            for name, paths in project.environments.items():
                variables = self._texts([project.system, *(parent.file for parent in self._chain(project)[:-1])])
                variables |= {"HOP_PROJECT_NAME": project.name, "HOP_ENVIRONMENT_NAME": name}
                stack = stacks[project, name] = []
                for path in paths:
                    meant = expanded(path, variables)
                    if match := self._locator.find(meant, project):
                        variables |= self._texts([match.file])
                        claims[match.file].add((match.score, meant.replace("${PROJECT_HOME}", project.home)))
                    stack.append((path, match))
        result: dict[tuple[Project, str], list[Match | None]] = defaultdict(list)
        for (project, name), stack in stacks.items():
            matches = result[project, name]
            for path, match in stack:
                # A file that fits two different paths can only be the one that it fits better.
                if match and match.score < EXACT and sum(score >= match.score for score, _ in claims[match.file]) > 1:
                    match = None
                matches.append(match)
                if match is None:
                    message = f"The environment {name} is not imported, since its file {path} is missing."
                    hint = "Copy the file and its folders into the source, or take it out of hop-config.json."
                    self.missing.append(Problem("file-missing", message, hint, self._files.shown(project.system or "")))
        return result

    def _unregistered_files(
        self, layers: dict[str, Layer], options: ReadOptions, registered: set[str]
    ) -> dict[tuple[Project, str], list[str]]:
        stacks = defaultdict(list)
        setters: dict[tuple[Project, str, str], str] = {}
        for file, name in environments_of(layers, options.environment, options.environments).items():
            shown, project = self._files.shown(file), self._project_at(file) or self._main_project()
            if name is None or name.casefold() in registered:
                message = "It is not imported, since no environment registers it and its name gives no new one."
                hint = "Register it in hop-config.json, or import it by itself with --env NAME."
                self._found.to_do.append(Problem("no-environment", message, hint, shown))
                continue
            if project is None and any(self._layer(other.file) for other in self._projects):
                message = "The source has several projects, and it is not clear which one this file belongs to."
                hint = "Move it into its project's folder, or register it in hop-config.json."
                raise Refusal(Problem("several-projects", message, hint, shown))
            project = project or self._no_project
            for variable in layers[file]:
                other = setters.setdefault((project, name, variable), file)
                one, two = (
                    setting and setting.reveal() for setting in (layers[other][variable], layers[file][variable])
                )
                if one != two:
                    message = f"It and {other} would both be in the environment {name}, and differ in {variable}."
                    hint = "Import each with its own --env, or register them in their order in hop-config.json."
                    raise Refusal(Problem("name-clash", message, hint, shown))
            stacks[project, name].append(file)
        return stacks

    def _claim(self, name: str, project: Project, files: list[str]) -> dict[str, Setting]:
        """Give an environment to its project, and return its variables."""
        if self._owners.setdefault(name, project) is not project:
            message = f"Two projects each have an environment {name}."
            hint = "Import one project at a time, each with its own --group."
            file = self._files.shown(project.system or project.file or files[0])
            raise Refusal(Problem("several-projects", message, hint, file))
        if project.home and project.folder is None:
            message = f"The project {project.name} is not in the source, so {name} lacks the project's own variables."
            hint = "If it has any, import a folder that also holds the project."
            self._found.to_do.append(Problem("project-missing", message, hint, self._files.shown(project.system or "")))
        return self._variables(project, files, name)

    def _variables(self, project: Project, files: list[str], environment: str) -> dict[str, Setting]:
        inherited = [self._system_of(project), *(parent.file for parent in self._chain(project)[:-1])]
        stated = {name: setting for file in files for name, setting in self._layer(file).items()}
        for name in self._layer(project.file):
            if hidden := stated.get(name):
                message = f"The project's own {name} hides the one of {environment}, as it does in Hop."
                self._found.suspicious.append(Problem("hidden-variable", message, file=hidden.file))
        merged = {name: setting for file in inherited for name, setting in self._layer(file).items()}
        return {name: setting for name, setting in (merged | stated | self._layer(project.file)).items() if setting}


def _text(data: Data, key: str) -> str:
    return as_text(_at(data, key) or "")
