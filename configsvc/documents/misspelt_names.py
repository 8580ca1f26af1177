"""Recognise a misspelt file or environment name, whose values would otherwise be ignored silently."""

import re
from collections.abc import Collection

from configsvc.model.problems import Problem

STRAY_FILE = "stray-file"

_OTHER_MARKUP = ("xml", "eml", "kml", "sml", "uml", "xaml", "haml", "raml", "saml")
_ADDED_BY_EDITORS = r"(?i)\.(txt|text|rtf|docx?)$|[. ]+$"
_OTHER_FORMATS = ("", "json", "toml", "properties", "env", "ini", "conf", "cfg", "txt")


def misspelt_yaml(name: str) -> str | None:
    """Return the intended name of a file such as `db.yam` or `db.yaml.txt`. Backups (`db.yaml~`) do not count."""
    parts = re.fullmatch(r"([^.#~].*)[.,;]\s*([A-Za-z]{2,5})", re.sub(_ADDED_BY_EDITORS, "", name))
    if parts is None or (extension := parts[2].lower()) in _OTHER_MARKUP:
        return None
    if extension == "yml":
        return f"{parts[1]}.yml"
    is_near = with_one_letter_deleted(extension) & with_one_letter_deleted("yaml") or set(extension) <= set("yml")
    return f"{parts[1]}.yaml" if is_near else None


def in_another_format(name: str, stems: Collection[str]) -> str | None:
    """Return the intended YAML name of a file such as `db` or `db.json`, if `db` is one of these stems."""
    stem, _, extension = (name, "", "") if name in stems else name.rpartition(".")
    return f"{stem}.yaml" if stem in stems and extension.lower() in _OTHER_FORMATS else None


def unread_file(path: str, meant: str) -> Problem:
    hint = f"Rename it to {meant} and write it in YAML. If it is not configuration, move it to another folder."
    return Problem(STRAY_FILE, "Nothing reads this file, so its values would be lost.", hint, path)


def is_typo_of(name: str, other: str) -> bool:
    """Return whether a name drops, adds or swaps one letter inside another. `test2` and `prod_b` are not typos."""
    name, other = name.casefold(), other.casefold()
    if name == other or min(len(name), len(other)) < 4 or re.findall(r"\d", name) != re.findall(r"\d", other):
        return False
    is_swap = sorted(name) == sorted(other) and bool(with_one_letter_deleted(name) & with_one_letter_deleted(other))
    is_inside = name[0] == other[0] and not (name.startswith(other) or other.startswith(name))
    return is_swap or (is_inside and (name in with_one_letter_deleted(other) or other in with_one_letter_deleted(name)))


def with_one_letter_deleted(word: str) -> set[str]:
    """Return the word, and each variant of it with one letter deleted."""
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
