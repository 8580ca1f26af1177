"""Decide which environment each Hop file belongs to when no `hop-config.json` registers it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from configsvc.importers.engine_variables import DEFAULT_ENVIRONMENT
from configsvc.importers.sheet_headings import environment_in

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
