"""Find the Talend projects in a source, the project of each item, and the projects' implicit load settings."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from configsvc.importers.source_files import Source
from configsvc.model.encoding import decode
from configsvc.model.problems import BadValue, Problem, Refusal

ITEM_FOLDERS = ("process", "context", "metadata", "joblets")
"""The folders in which Studio stores a project's items. The user names the folders below them."""

_OUTPUT = re.compile(r"(?<![^/])(poms|\.Java|temp)/")
_SECTION = "implicitContextSettings"
_SETTINGS = (
    "IMPLICITCONTEXT_USE_PROJECT_SETTINGS",
    "IMPLICIT_TCONTEXTLOAD",
    "FROM_FILE_FLAG_IMPLICIT_CONTEXT",
    "FROM_DATABASE_FLAG_IMPLICIT_CONTEXT",
    "IMPLICIT_TCONTEXTLOAD_FILE",
    "FIELDSEPARATOR",
    "OVERRIDE_ENCODING_FLAG",
    "OVERRIDE_ENCODING_IN_EXTRA",
)


class Project(NamedTuple):
    label: str = ""
    """The label in lower case, as a build writes it. It is empty if the source does not have it."""
    settings: Mapping[str, str] = {}
    folder: str = ""


class Projects:
    def __init__(self, source: Source) -> None:
        names = set(source.names)
        roots = (name.removesuffix("talend.project") for name in names if posixpath.basename(name) == "talend.project")
        self._by_folder = {root: _project(source, root, names) for root in sorted(roots)}

    def of(self, name: str) -> Project:
        """Return the project whose folder contains the file."""
        while name:
            name = posixpath.dirname(name)
            if project := self._by_folder.get(name and f"{name}/"):
                return project
        return Project()


def leave_out_studio_output(source: Source) -> None:
    """Drop the files that Studio generates inside a project, since they are often out of date."""
    roots = {name.removesuffix("talend.project") for name in source.names if name.endswith("talend.project")}
    items = (name for name in source.names if name.lower().endswith(".item") and not _OUTPUT.search(name))
    with_items = {name[: end.end()] for name in items for end in re.finditer("^|/", name)}
    is_inside = os.path.basename(os.path.abspath(source.display_path(""))) in ITEM_FOLDERS

    def output_folder(name: str) -> str | None:
        for match in _OUTPUT.finditer(name):
            above = name[: match.start()]
            is_users = is_inside or not set(ITEM_FOLDERS).isdisjoint(above.split("/"))
            if above in roots or (above in with_items and match[1] != "temp" and not is_users):
                return name[: match.end()]
        return None

    folders = {name: folder for name in source.names if (folder := output_folder(name))}
    source.names = [name for name in source.names if name not in folders]
    message, hint = "Studio generated this folder.", "To use a built job from there, import only that job's folder."
    for folder in sorted(set(folders.values())):
        source.left_out.append(Problem("other-build", message, hint, source.display_path(folder)))


def implicit_settings(parameters: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Pick the settings of the implicit context load from a job's or a project's parameters."""
    return {entry["name"]: str(entry.get("value") or "") for entry in parameters if entry.get("name") in _SETTINGS}


def _project(source: Source, root: str, names: set[str]) -> Project:
    document = source.xml(f"{root}talend.project", lambda path: path[-1] == "Project" or _SECTION in path)
    label = next((element.get("technicalLabel", "") for element in document.iter("Project")), "")
    settings = implicit_settings(element.attrib for element in document.iter("elementParameter"))
    if (name := f"{root}.settings/project.settings") in names:
        try:
            section = json.loads(decode(source.read(name)).strip() or "{}").get(_SECTION) or {}
            settings = implicit_settings((section.get("parameters") or {}).get("elementParameter") or ()) or settings
        except (BadValue, ValueError, AttributeError, TypeError, RecursionError) as failure:
            message, hint = "The project's settings are not the JSON that Studio writes.", "Restore the file."
            line = failure.lineno if isinstance(failure, json.JSONDecodeError) else None
            raise Refusal(Problem("bad-item", message, hint, source.display_path(name), line)) from None
    return Project(label.lower(), settings, root)
