"""Work out what Spring Boot gives each profile from `application.yml`, its documents and `application-PROFILE.yml`."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from configsvc.formats.spring_profiles import Entry, active_profiles, applies, conditions_in, named_profiles
from configsvc.importers.environment_names import environment_in
from configsvc.importers.structured.documents import Document, Item
from configsvc.importers.structured.layers import Budget, flatten
from configsvc.model.data import as_text
from configsvc.model.problems import BadValue, Problem, Refusal

FILE_NAME = re.compile(r"(?:application|bootstrap)(?:-(.+))?\.ya?ml")
BASE_FILES = ("application.yml", "application.yaml")

_GROUP = "spring.profiles.group."


class _Part(NamedTuple):
    file: str
    profile: str | None
    """The profile in the file's name."""
    conditions: list[Entry]
    settings: list[Entry]
    """The settings that make further profiles active."""
    values: dict[str, Item]


def is_spring(name: str, documents: list[Document]) -> bool:
    keys = (key for document in documents for key in document.items)
    return bool(FILE_NAME.fullmatch(PurePosixPath(name).name)) or any(key.split(".")[0] == "spring" for key in keys)


def profiles(
    files: Mapping[str, list[Document]], only: str | None, is_one_file: bool, to_do: list[Problem]
) -> dict[str, dict[str, Item]]:
    """Return the values of each profile that the files name, or of `only`. Without profiles, the result has Default."""
    parts = [_part(name, each, len(documents) > 1, to_do) for name, documents in files.items() for each in documents]
    settings = [entry for part in parts if not (part.profile or part.conditions) for entry in part.settings]
    in_names = {part.profile for part in parts if part.profile}
    groups = {entry.name.removeprefix(_GROUP) for entry in settings if entry.name.startswith(_GROUP)}
    named = {*in_names, *groups, *named_profiles(entry for part in parts for entry in part.conditions)}
    members = {name for name in named_profiles(settings) if not environment_in(name, ())} - groups
    # For one profile's file, --env only names the environment, as it does for a properties file.
    own = min(in_names) if is_one_file and in_names else None
    chosen = [only or own] if only or own else sorted(named - members) or ["Default"]
    result, budget = {}, Budget()
    for environment in filter(None, chosen):
        active = active_profiles(own or environment, settings)
        budget.spend(len(parts) + len(settings))
        used = [part for part in parts if _is_used(part, active)]
        is_unknown = named and environment.casefold() not in ("default", *map(str.casefold, named))
        if is_unknown and not any(part.profile or part.conditions for part in used):
            message = f'The source has the Spring profiles {", ".join(sorted(named))}, and not "{environment}".'
            hint = "Leave out --env to import them all, or use --env default for the shared part. --map renames one."
            raise Refusal(Problem("spring-profiles", message, hint, parts[0].file))
        used.sort(key=lambda part: active[part.profile.casefold()] if part.profile else -1)
        budget.spend(sum(len(part.values) for part in used))
        result[environment] = {name: item for part in used for name, item in part.values.items()}
    return result


def _part(name: str, document: Document, has_parts: bool, to_do: list[Problem]) -> _Part:
    file = next(iter(document.items.values())).file
    # Spring has no null: it reads an empty value as empty text.
    values = {
        ".".join(keys): item._replace(data="") if item.data is None else item
        for keys, item in flatten(document.items, to_do).items()
    }
    entries = [
        Entry(item.line or 1, key, ",".join(map(as_text, item.data if isinstance(item.data, list) else [item.data])))
        for key, item in values.items()
        if key.startswith("spring.")
    ]
    try:
        conditions = conditions_in(entries, has_parts)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=file)) from None
    for entry in conditions:
        del values[entry.name]
    named = FILE_NAME.fullmatch(PurePosixPath(name).name)
    settings = [entry for entry in entries if entry.name.startswith((_GROUP, "spring.profiles.include"))]
    return _Part(file, named[1] if named else None, conditions, settings, values)


def _is_used(part: _Part, active: Mapping[str, int]) -> bool:
    try:
        return (part.profile is None or part.profile.casefold() in active) and applies(part.conditions, active)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=part.file)) from None
