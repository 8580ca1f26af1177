"""Read Hop projects: their environment files, workflows and pipelines.

An environment belongs to one project. As in Hop's `Project.modifyVariables`, its variables are applied in this order:
`hop-config.json`, the project's ancestors from the oldest down, the environment's files, and the project itself.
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
from configsvc.formats.kettle_hop_settings import (
    Layer,
    Setting,
    mentions_variables,
    parse_document,
    parse_layer,
    value_at,
)
from configsvc.importers.environment_names import environment_in
from configsvc.importers.kettle_hop_flows import HOP_ENDINGS, Flow, read_flows
from configsvc.importers.kettle_hop_variables import (
    DEFAULT_ENVIRONMENT,
    Environments,
    add_group_and_jobs,
    refuse_if_empty,
)
from configsvc.importers.source_files import Source, folded, open_source
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.model import limits
from configsvc.model.data import Data, as_text
from configsvc.model.problems import Problem, Refusal

_SUFFIX = re.compile(r"([._-](env|environment))?([._-]config)?$", re.IGNORECASE)
_GENERIC_NAMES = ("config", "env", "environment", "variables")
_PROJECT_FILE = "project-config.json"
_EXACT = 1000
"""The score of a path whose location in the source is certain. Other paths score one for each matching part."""

_CONFIG_FOLDER, _PROJECT_HOME = "${HOP_CONFIG_FOLDER}", "${PROJECT_HOME}"
_HOP_CONFIG = "hop-config.json"


@dataclass(eq=False)
class _Project:
    """A Hop project, as it is registered and as it is found in the source."""

    name: str
    hop_config: str | None = None
    """The hop-config.json that registers it."""
    home: str = ""
    """The project's folder, as registered."""
    file_name: str = _PROJECT_FILE
    environments: dict[str, list[str]] = field(default_factory=dict)
    """The registered paths of each environment's files, in order."""
    folder: str | None = None
    """The project's folder in the source, if it is there. The top folder is the empty string."""
    file: str | None = None
    """The project's configuration file in the source."""


class _Match(NamedTuple):
    file: str
    score: int


def read(source: Path, options: ReadOptions) -> Found:
    """Read an environment file, a workflow or pipeline, or a folder or zip of projects."""
    found = Found()
    with open_source(source) as files:
        found.left_out += files.left_out
        is_single_file = files.names == [source.name] and not source.name.lower().endswith(HOP_ENDINGS)
        names = (
            files.names if is_single_file else [name for name in files.names if _may_hold_variables(files, name, found)]
        )
        flows = read_flows(files, HOP_ENDINGS, options.progress)
        installation = _Installation(files, names, flows, found)
        environments = installation.environments(options)
        only, standalone = installation.scopes(environments)
    found.suspicious += files.warnings
    add_group_and_jobs(found, "hop", options.group or "hop", environments, installation.flows, only, standalone)
    if installation.missing and not (found.groups or found.jobs):
        raise Refusal(*installation.missing)
    found.to_do += installation.missing
    refuse_if_empty(found, str(source), "an environment file, a .hwf or .hpl file, or a project's folder")
    return found


def _may_hold_variables(files: Source, name: str, found: Found) -> bool:
    path = PurePosixPath(name.lower())
    if path.suffix != ".json" or {"metadata", "audit"} & set(path.parts):
        return False
    content = files.head(name, limits.DOCUMENT_BYTES + 1)
    if len(content) > limits.DOCUMENT_BYTES and path.name not in (_HOP_CONFIG, _PROJECT_FILE):
        # It is most likely data. A file that starts like an environment file is refused instead.
        content = files.head(name)
        message = "The file is too large for an environment file, so it is treated as data."
        found.left_out.append(Problem("too-large", message, file=files.display_path(name)))
    return path.name in (_HOP_CONFIG, _PROJECT_FILE) or mentions_variables(content)


class _Installation:
    """The projects of a source, with their environments and their flows."""

    def __init__(self, files: Source, names: list[str], flows: list[Flow], found: Found) -> None:
        self.flows = flows
        self.missing: list[Problem] = []
        self._files = files
        self._found = found
        self._documents: dict[str, Data] = {}
        self._layers: dict[str, Layer] = {}
        self._ancestries: dict[_Project, list[_Project]] = {}
        self._owners: dict[str, _Project] = {}
        """The project of each environment that is imported."""
        self._locator = _Locator(files)
        self._hop_configs = [name for name in names if posixpath.basename(name).lower() == _HOP_CONFIG]
        registered = [project for hop_config in self._hop_configs for project in self._registered_in(hop_config)]
        own_files = [name for name in names if posixpath.basename(name).lower() == _PROJECT_FILE]
        self._projects = self._locator.locate(registered, own_files)
        taken = {*self._hop_configs, *(project.file for project in self._projects)}
        self._others = [
            n for n in names if n not in taken and parse_layer(self._read(n), files.display_path(n)) is not None
        ]
        self._by_folder = {project.folder: project for project in reversed(self._projects)}
        self._homes = {flow: self._project_at(flow.path) for flow in flows}
        self._no_project = _Project("")

    def environments(self, options: ReadOptions) -> Environments:
        """Return the variables of each environment, whether it is registered or guessed from file names."""
        stacks = self._registered_files()
        registered = {name.casefold() for project in self._projects for name in project.environments}
        environments: Environments = {}
        for (project, name), stack in stacks.items():
            if None not in stack:
                environments[name] = self._add_environment(name, project, [match.file for match in stack if match])
        used = {match.file for stack in stacks.values() for match in stack if match}
        unregistered = {file: self._layer(file) for file in self._others if file not in used}
        for (project, name), files in self._unregistered_files(unregistered, options, registered).items():
            environments[name] = self._add_environment(name, project, files)
        if not environments:
            name, project = options.environment or DEFAULT_ENVIRONMENT, self._main_project() or self._no_project
            if self.missing and (options.environment or name.casefold() in registered):
                raise Refusal(*self.missing)
            environments[name] = self._add_environment(name, project, [])
        return environments

    def scopes(self, environments: Environments) -> tuple[dict[Flow, list[str]], dict[Flow, dict[str, Setting]]]:
        """Return the environments that each flow runs in, and the variables of each flow whose project has none.

        A flow runs in its own project's environments, and in those of the projects that inherit from that.
        """
        runs_in = defaultdict(list)
        for name, owner in self._owners.items():
            for project in self._ancestry(owner):
                runs_in[project].append(name)
        only, standalone, variables = {}, {}, dict[_Project, dict[str, Setting]]()
        for flow, home in self._homes.items():
            if home is None or len(runs_in[home]) == len(environments):
                continue
            if runs_in[home]:
                only[flow] = runs_in[home]
            elif home.environments:
                message = f"The job {flow.name} is skipped, because every environment of its project lacks a file."
                self._found.left_out.append(Problem("file-missing", message, file=flow.file))
            else:
                if home not in variables:
                    variables[home] = self._variables(home, [], home.name)
                standalone[flow] = variables[home]
        self.flows = [flow for flow, home in self._homes.items() if not home or runs_in[home] or flow in standalone]
        reached = {project for home in variables for project in self._ancestry(home)}
        for project in self._projects:
            if project.file and self._layer(project.file) and not runs_in[project] and project not in reached:
                message = f"The project {project.name} has no environment and no job that is imported."
                self._found.left_out.append(
                    Problem("unused-project", message, file=self._files.display_path(project.file))
                )
        return only, standalone

    def _read(self, name: str) -> Data:
        if name not in self._documents:
            content, file = self._files.read(name, limits.DOCUMENT_BYTES), self._files.display_path(name)
            self._documents[name] = parse_document(content, file, self._found.suspicious)
        return self._documents[name]

    def _layer(self, name: str | None) -> Layer:
        if name is not None and name not in self._layers:
            self._layers[name] = parse_layer(self._read(name), self._files.display_path(name)) or {}
        return {} if name is None else self._layers[name]

    def _texts(self, files: Iterable[str | None]) -> dict[str, str]:
        merged = {name: setting for file in files for name, setting in self._layer(file).items()}
        return {name: setting.reveal() for name, setting in merged.items() if setting}

    def _registered_in(self, hop_config: str) -> list[_Project]:
        """List the projects in a hop-config.json. As in Hop, names ignore case and the first entry of a name wins."""
        config, variables = value_at(self._read(hop_config), "projectsConfig"), self._texts([hop_config])
        projects: dict[str, _Project] = {}
        for entry in _as_list(value_at(config, "projectConfigurations")):
            name, home, file = (_text(entry, key) for key in ("projectName", "projectHome", "configFilename"))
            project = _Project(name, hop_config, _expand(home, variables), _expand(file, variables) or _PROJECT_FILE)
            projects.setdefault(name.casefold(), project)
        for entry in _as_list(value_at(config, "lifecycleEnvironments")):
            name, paths = _text(entry, "projectName"), _as_list(value_at(entry, "configurationFiles"))
            project = projects.setdefault(name.casefold(), _Project(name, hop_config))
            project.environments.setdefault(_text(entry, "name"), [as_text(path) for path in paths])
        return list(projects.values())

    def _project_at(self, name: str) -> _Project | None:
        return next((self._by_folder[folder] for folder in _folders_above(name) if folder in self._by_folder), None)

    def _main_project(self) -> _Project | None:
        """Find the project to use where none is named: the one that has jobs and is not just a parent."""
        candidates = set(self._homes.values())
        if not any(candidates):
            candidates = {project for project in self._projects if project.file}
        candidates -= {parent for project in candidates if project for parent in self._ancestry(project)[:-1]}
        return candidates.pop() if len(candidates) == 1 else None

    def _hop_config_of(self, project: _Project) -> str | None:
        """Find the hop-config.json whose variables the project inherits."""
        if project.hop_config:
            return project.hop_config
        beside = [name for name in self._hop_configs if posixpath.dirname(name) == project.folder]
        hop_configs = beside or [name for name in self._hop_configs if self._layer(name)]
        if len(hop_configs) > 1:
            message = f"This file and {hop_configs[0]} both have variables, and neither registers every project."
            hint = "Import a folder that contains only one of them."
            raise Refusal(Problem("several-projects", message, hint, self._files.display_path(hop_configs[1])))
        return hop_configs[0] if hop_configs else None

    def _ancestry(self, project: _Project) -> list[_Project]:
        """List a project's ancestors from the oldest down, and then the project."""
        if project not in self._ancestries:
            chain = [project]
            while parent := self._parent(chain[0]):
                if parent in chain:
                    message, hint = f"The project {parent.name} is its own ancestor.", "Correct `parentProjectName`."
                    raise Refusal(Problem("cycle", message, hint, self._files.display_path(chain[0].file or "")))
                chain.insert(0, parent)
            self._ancestries[project] = chain
        return self._ancestries[project]

    def _parent(self, project: _Project) -> _Project | None:
        if not project.file or not (name := _text(self._read(project.file), "parentProjectName")):
            return None
        name = _expand(name, self._texts([project.hop_config]))
        alike = [other for other in self._projects if other.name.casefold() == name.casefold() and other.file]
        # An unregistered project is named after its folder, which may well have the same name as its parent.
        alike = [other for other in alike if other is not project or project.hop_config]
        alike = [other for other in alike if other.hop_config == project.hop_config] or alike
        if len(alike) == 1:
            return alike[0]
        message = f"The parent project {name} is not in the source, so its variables are not imported."
        hint = "If it has any, import a folder that contains both projects and hop-config.json."
        problem = Problem("parent-missing", message, hint, self._files.display_path(project.file))
        # Hop gives every new project the parent `default`, which comes without variables.
        findings = self._found.left_out if name == "default" else self._found.to_do
        findings += [] if problem in findings else [problem]
        return None

    def _registered_files(self) -> dict[tuple[_Project, str], list[_Match | None]]:
        """Find each registered environment's files. A missing file is reported, and is None in the result."""
        stacks: dict[tuple[_Project, str], list[tuple[str, _Match | None]]] = {}
        claims = defaultdict(set)
        for project in self._projects:
            for name, paths in project.environments.items():
                variables = self._texts([project.hop_config, *(parent.file for parent in self._ancestry(project)[:-1])])
                variables |= {"HOP_PROJECT_NAME": project.name, "HOP_ENVIRONMENT_NAME": name}
                stack = stacks[project, name] = []
                for path in paths:
                    expanded_path = _expand(path, variables)
                    if match := self._locator.find(expanded_path, project):
                        variables |= self._texts([match.file])
                        claims[match.file].add((match.score, expanded_path.replace("${PROJECT_HOME}", project.home)))
                    stack.append((path, match))
        result: dict[tuple[_Project, str], list[_Match | None]] = defaultdict(list)
        for (project, name), stack in stacks.items():
            matches = result[project, name]
            for path, match in stack:
                # If a file matches two different paths, only the better match counts.
                if match and match.score < _EXACT and sum(score >= match.score for score, _ in claims[match.file]) > 1:
                    match = None
                matches.append(match)
                if match is None:
                    message = f"The environment {name} is not imported, since its file {path} is missing."
                    hint = "Copy the file and its folders into the source, or take it out of hop-config.json."
                    self.missing.append(
                        Problem("file-missing", message, hint, self._files.display_path(project.hop_config or ""))
                    )
        return result

    def _unregistered_files(
        self, layers: dict[str, Layer], options: ReadOptions, registered: set[str]
    ) -> dict[tuple[_Project, str], list[str]]:
        """Group the files that no environment registers by project and guessed environment."""
        stacks = defaultdict(list)
        setters: dict[tuple[_Project, str, str], str] = {}
        for file, name in _guess_environments(layers, options.environment, options.environments).items():
            display_path, project = self._files.display_path(file), self._project_at(file) or self._main_project()
            if name is None or name.casefold() in registered:
                message = "The file is skipped: no environment registers it, and its name suggests no new one."
                hint = "Register it in hop-config.json, or import it by itself with --env NAME."
                self._found.to_do.append(Problem("no-environment", message, hint, display_path))
                continue
            if project is None and any(self._layer(other.file) for other in self._projects):
                message = "The source has several projects, and it is not clear which one this file belongs to."
                hint = "Move it into its project's folder, or register it in hop-config.json."
                raise Refusal(Problem("several-projects", message, hint, display_path))
            project = project or self._no_project
            for variable in layers[file]:
                other = setters.setdefault((project, name, variable), file)
                one, two = (
                    setting and setting.reveal() for setting in (layers[other][variable], layers[file][variable])
                )
                if one != two:
                    message = f"This file and {other} are both for the environment {name}, but differ in {variable}."
                    hint = "Import each with its own --env, or register them in their order in hop-config.json."
                    raise Refusal(Problem("name-clash", message, hint, display_path))
            stacks[project, name].append(file)
        return stacks

    def _add_environment(self, name: str, project: _Project, files: list[str]) -> dict[str, Setting]:
        """Assign an environment to its project, and return its variables."""
        if self._owners.setdefault(name, project) is not project:
            message = f"Two projects each have an environment {name}."
            hint = "Import one project at a time, each with its own --group."
            file = self._files.display_path(project.hop_config or project.file or files[0])
            raise Refusal(Problem("several-projects", message, hint, file))
        if project.home and project.folder is None:
            message = f"The project {project.name} is not in the source, so {name} lacks the project's own variables."
            hint = "If it has any, import a folder that also contains the project."
            self._found.to_do.append(
                Problem("project-missing", message, hint, self._files.display_path(project.hop_config or ""))
            )
        return self._variables(project, files, name)

    def _variables(self, project: _Project, files: list[str], environment: str) -> dict[str, Setting]:
        """Merge the variables of an environment in Hop's order."""
        inherited = [self._hop_config_of(project), *(parent.file for parent in self._ancestry(project)[:-1])]
        stated = {name: setting for file in files for name, setting in self._layer(file).items()}
        for name in self._layer(project.file):
            if hidden := stated.get(name):
                message = f"The project's own {name} hides the one of {environment}, as it does in Hop."
                self._found.suspicious.append(Problem("hidden-variable", message, file=hidden.file))
        merged = {name: setting for file in inherited for name, setting in self._layer(file).items()}
        return {name: setting for name, setting in (merged | stated | self._layer(project.file)).items() if setting}


class _Locator:
    """Finds the projects and files that a `hop-config.json` registers.

    The registered paths are from another machine. A file in the source matches only if its folders agree with such a
    path, never just because it has the same name.
    """

    def __init__(self, files: Source) -> None:
        self._top = os.path.abspath(files.display_path("")).replace(os.sep, "/")
        self._names = set(files.names)
        self._by_folded: dict[str, list[str]] = defaultdict(list)
        for name in files.names:
            self._by_folded[folded(name)].append(name)
        self._folders = {"", *(folder for name in files.names for folder in _folders_above(name))}

    def locate(self, registered: list[_Project], project_files: Iterable[str]) -> list[_Project]:
        """Locate each registered project's folder and file. Return these projects, plus the unregistered ones."""
        homes = {posixpath.dirname(name): name for name in project_files}
        claims = defaultdict(list)
        for project in registered:
            if match := self._home(project):
                claims[match.file].append((match.score, project))
        for folder, candidates in claims.items():
            best = max(score for score, _ in candidates)
            winners = [project for score, project in candidates if score == best]
            for project in winners if best == _EXACT or len(winners) == 1 else ():
                project.folder = folder
        self._locate_in_renamed_folder(registered, homes)
        for project in registered:
            if project.folder is not None:
                project.file = self._file(project.folder, project.file_name)
        taken = {project.file for project in registered}
        others = ((folder, file) for folder, file in homes.items() if file not in taken)
        return registered + [_Project(self._parts(folder)[-1], folder=folder, file=file) for folder, file in others]

    def find(self, path: str, project: _Project) -> _Match | None:
        """Find the file that one of a project's environments registers."""
        path, hop_config = path.replace(_PROJECT_HOME, project.home or _PROJECT_HOME), project.hop_config or ""
        home = posixpath.normpath(project.home or _PROJECT_HOME)
        if project.folder is not None and posixpath.normpath(path).startswith(f"{home}/"):
            return self._exact(project.folder, posixpath.normpath(path).removeprefix(f"{home}/"))
        if path.startswith(f"{_PROJECT_HOME}/"):
            return None if project.folder is None else self._exact(project.folder, path.partition("/")[2])
        if path.startswith(f"{_CONFIG_FOLDER}/"):
            return self._exact(posixpath.dirname(hop_config), path.partition("/")[2])
        parts = posixpath.normpath(path).split("/")
        bases = {*_folders_above(hop_config), *_folders_above(f"{project.folder or ''}/")}
        for start in range(len(parts)):
            names = {name for base in bases if (name := self._file(base, "/".join(parts[start:])))}
            scores = {name: _common_suffix_length(parts, self._parts(name)) for name in names}
            if len(best := [name for name in names if scores[name] == max(scores.values())]) != 1:
                continue
            # Reject the match if the folders that the source lacks are what distinguishes it from another file.
            lacking = parts[: -scores[best[0]]]
            is_another = bool(lacking) and environment_in(lacking[-1], project.environments) is not None
            is_elsewhere = path.startswith(f"{home}/") and len(lacking) > len(home.split("/"))
            return None if is_another or is_elsewhere else _Match(best[0], scores[best[0]])
        return None

    def _home(self, project: _Project) -> _Match | None:
        """Find the folder in the source that best matches the project's registered home."""
        if project.home.startswith(_CONFIG_FOLDER):
            folder = _joined(posixpath.dirname(project.hop_config or ""), project.home.removeprefix(_CONFIG_FOLDER))
            return _Match(folder, _EXACT) if folder in self._folders else None
        parts = posixpath.normpath(project.home).split("/") if project.home else [project.name]
        scores = {}
        for folder in self._folders:
            score = _common_suffix_length(parts, own := self._parts(folder))
            if score or folded(own[-1]) == folded(project.name):
                scores[folder] = self._file(folder, project.file_name) is not None, score
        best = [folder for folder in scores if scores[folder] == max(scores.values())]
        return _Match(best[0], scores[best[0]][1]) if len(best) == 1 else None

    def _locate_in_renamed_folder(self, registered: list[_Project], homes: Mapping[str, str]) -> None:
        """Locate a project whose checkout has another name than its registered folder, by its environments' files."""
        for project in registered:
            # A folder with the project's name but no project file may contain only jobs or environments.
            if project.folder and project.folder not in homes and not self._file(project.folder, project.file_name):
                free = homes.keys() - {other.folder for other in registered}
                if not project.home.startswith(_CONFIG_FOLDER) and any(
                    self._has_environment_file(f, project) for f in free
                ):
                    project.folder = None
        lost = [p for p in registered if p.folder is None and not p.home.startswith(_CONFIG_FOLDER)]
        free = set(homes or {"", *(posixpath.dirname(project.hop_config or "") for project in lost)})
        free -= {project.folder for project in registered}
        pairs = [
            (project, folder) for project in lost for folder in free if self._has_environment_file(folder, project)
        ]
        if not pairs and homes and len(free) == 1:
            folder = min(free)
            pairs = [(p, folder) for p in lost if p.environments and folder in _folders_above(p.hop_config or "")]
        for project, folder in pairs:
            if sum(other is project or locate == folder for other, locate in pairs) == 1:
                project.folder = folder

    def _has_environment_file(self, folder: str, project: _Project) -> bool:
        """Return whether the folder contains a file of one of the project's environments."""
        starts = [f"{start.rstrip('/')}/" for start in (_PROJECT_HOME, project.home) if start]
        paths = (_expand(path, {}) for paths in project.environments.values() for path in paths)
        return any(
            self._file(folder, path[len(start) :]) for path in paths for start in starts if path.startswith(start)
        )

    def _exact(self, folder: str, path: str) -> _Match | None:
        return _Match(name, _EXACT) if (name := self._file(folder, path)) else None

    def _file(self, folder: str, path: str) -> str | None:
        if (name := _joined(folder, path)) in self._names:
            return name
        alike = self._by_folded.get(folded(name), [])
        return alike[0] if len(alike) == 1 else None

    def _parts(self, name: str) -> list[str]:
        """Split the whole path of something in the source, since the folders above the source count too."""
        return f"{self._top}/{name}".rstrip("/").split("/")


def _folders_above(name: str) -> list[str]:
    """List the folders that hold a file or a folder, from the nearest to the source's top folder."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in reversed(range(len(parts)))]


def _expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace the variables that are known, except the two folders that differ from machine to machine."""
    text = kettle_hop_parameters.expand_path(text, variables, but=("HOP_CONFIG_FOLDER", "PROJECT_HOME"))
    return re.sub(r"^file:/+", "/", text.replace("\\", "/"))


def _joined(folder: str, path: str) -> str:
    joined = posixpath.normpath(f"./{folder}/{path}")
    return "" if joined == "." else joined


def _common_suffix_length(one: list[str], other: list[str]) -> int:
    """Count the trailing parts that two paths have in common."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if folded(a) != folded(b)), min(len(one), len(other)))


def _guess_environments(
    files: Mapping[str, Collection[str]], given: str | None, known: Collection[str]
) -> dict[str, str | None]:
    """Guess the environment of each file that no `hop-config.json` registers. It is None where that is unclear.

    `files` has each file's variable names, `given` is `--env`, and `known` lists names that are certainly environments.
    Files that share no variables can be parts of one environment. Files that share some are different environments.
    """
    known = [given] if given else known
    paths = {file: PurePosixPath(file) for file in files}
    counts = Counter(path.name.lower() for path in paths.values())
    parallel = {path.parent for path in paths.values() if counts[path.name.lower()] > 1}
    words = {file: _environment_word(path, known) for file, path in paths.items()}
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
    """Derive an environment name from the file's name, or from its folder if the file's name is generic."""
    if path.stem.lower() in _GENERIC_NAMES:
        return path.parent.name or DEFAULT_ENVIRONMENT
    return _SUFFIX.sub("", path.stem) or DEFAULT_ENVIRONMENT


def _environment_word(path: PurePosixPath, known: Collection[str]) -> str | None:
    """Find an environment name inside a file's name, such as `prd` in `shop-prd-config.json`."""
    label = _SUFFIX.sub("", path.stem)
    return next((word for word in (label, *reversed(re.split(r"[._ -]+", label))) if environment_in(word, known)), None)


def _are_disjoint(some: list[str], files: Mapping[str, Collection[str]]) -> bool:
    return len({name for file in some for name in files[file]}) == sum(len(files[file]) for file in some)


def _as_list(data: Data) -> list[Data]:
    return data if isinstance(data, list) else []


def _text(data: Data, key: str) -> str:
    return as_text(value_at(data, key) or "")
