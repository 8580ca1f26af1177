"""Tell from the paths of a source's files which environment and which group each one is for.

`prod.json`, `db-prod.json` and `prod/db.json` are all for `prod`. A file that names no environment is for all of them.
"""

import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from configsvc.importers.environment_names import environment_in
from configsvc.importers.source_files import Source
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.model.problems import Problem

SPARE_COPY = re.compile(r"bak|backup|old|orig|sample|example|template|dist|j2", re.IGNORECASE)

_SEPARATOR = r"[._ -]"
_GENERIC = re.compile(
    rf"(?:(?:app|application|bootstrap|settings?|conf|config|configuration|contexts?|defaults?|common|base|shared|secrets"
    rf"|values|airflow|var|vars|variables|params|parameters|env|appsettings|jdbc)(?:{_SEPARATOR}|\Z))*+",
    re.IGNORECASE,
)
_MAX_WORDS = 3


class EnvironmentFile(NamedTuple):
    name: str
    """The file's name in the source."""
    environment: str | None
    subject: str
    """The rest of its name, such as `db`. It is empty if that is only a word such as `settings`."""


def spare_copy(file: str) -> Problem:
    return Problem("spare-copy", "The file's name suggests a backup or a template.", file=file)


def with_endings(files: Source, source: Path, endings: tuple[str, ...], found: Found) -> list[str]:
    """Return the file that the user named, or else the files with these endings, without backups and hidden folders."""
    if source.name in files.names and source.is_file():
        return [source.name]
    names = []
    for name in files.names:
        path = PurePosixPath(name)
        if name.lower().endswith(endings) and not re.search(r"(?:^|/)(?:\.[^/]*|node_modules)/", name):
            if any(map(SPARE_COPY.fullmatch, re.split(_SEPARATOR, path.stem))):
                found.left_out.append(spare_copy(files.display_path(name)))
            else:
                names.append(name)
    return names


def classify(names: Collection[str], options: ReadOptions) -> list[EnvironmentFile]:
    """Find each file's environment and subject. The files for all environments come first."""
    known = [name for name in (*options.environments, options.environment) if name and name.casefold() != "default"]
    files = [_classify(name, known) for name in names]
    if len(files) == 1:
        [(name, environment, subject)] = files
        return [EnvironmentFile(name, options.environment or environment or subject or None, "")]
    if not (options.environment or any(file.environment or not file.subject for file in files)):
        has_folders = len({PurePosixPath(name).parent for name in names}) > len({file.subject for file in files})
        if not has_folders:
            return [EnvironmentFile(file.name, file.subject, "") for file in files]
    # An unfamiliar name is an environment where other files have a familiar one, as in db-blue.json and db-prod.json.
    shapes = {tuple(file.name.rsplit(file.environment, 1)): file for file in files if file.environment}
    for position, file in enumerate(files):
        if file.environment is None and (like := _like_another(file, shapes)):
            files[position] = like
    return sorted(files, key=lambda file: (file.environment is not None, "secrets" in file.name, file.name))


def _classify(name: str, known: list[str]) -> EnvironmentFile:
    path = PurePosixPath(name)
    stem = path.stem.lstrip(".")
    cuts = [cut.start() for cut in re.finditer(_SEPARATOR, stem)]
    splits = [
        (stem, ""),
        *((stem[cut + 1 :], stem[:cut]) for cut in cuts[-_MAX_WORDS:]),
        *((stem[:cut], stem[cut + 1 :]) for cut in reversed(cuts[:_MAX_WORDS])),
        *((folder, stem) for folder in reversed(path.parts[:-1])),
    ]
    environment, rest = next(
        ((text, rest) for text, rest in splits if environment_in(text, known) == text), (None, stem)
    )
    return EnvironmentFile(name, environment, "" if _GENERIC.fullmatch(rest) else rest)


def _like_another(file: EnvironmentFile, shapes: dict[tuple[str, ...], EnvironmentFile]) -> EnvironmentFile | None:
    name = file.name
    cuts = [cut.start() for cut in re.finditer(r"[._ /-]", name)][-2 * _MAX_WORDS :]
    for start in (0, *(cut + 1 for cut in cuts)):
        for end in cuts:
            other, text = shapes.get((name[:start], name[end:])), name[start:end]
            if other and text and "/" not in text and not _GENERIC.fullmatch(text.lstrip(".")):
                return EnvironmentFile(name, text, other.subject)
    return None
