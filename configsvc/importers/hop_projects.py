"""Find the projects and the files that a `hop-config.json` registers.

Its paths are those of another machine. A file of the source is taken only where its folders agree with such a path,
never because it has the same name.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from configsvc.formats import flows
from configsvc.importers.sheet_headings import environment_in
from configsvc.importers.sources import Source, folded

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
    text = flows.expanded(text, variables, but=("HOP_CONFIG_FOLDER", "PROJECT_HOME"))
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
