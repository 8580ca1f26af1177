"""Choose the parts of a Spring Boot file that apply to one profile. In properties, `#---` lines separate the parts."""

import re
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import NamedTuple

from configsvc.model.problems import BadValue

_SEPARATOR = r"[#!]---\s*"
_CONDITION = r"spring\.config\.activate\.on-?[pP]rofile(?:\[\d+\]|\.\d+)?"
_OLD_CONDITION = "spring.profiles"
_PLATFORM = "spring.config.activate.on-cloud-platform"
_PROFILE = r"\w[\w.@+-]*"
_SPLIT_HINT = "Give each profile a file of its own."


class Entry(NamedTuple):
    line: int
    name: str
    value: str


def unused_lines(lines: list[str], entries: list[Entry], profile: str) -> set[int]:
    """Return the line numbers of the entries that do not apply to this profile, and of the conditions themselves."""
    part_at, separators = [0], 0
    for number, line in enumerate(lines, 1):
        is_separator = re.fullmatch(_SEPARATOR, line) is not None
        part_at.append(number if is_separator else part_at[-1])
        separators += is_separator
    conditions = set(conditions_in(entries, separators > 0))
    if not conditions:
        return set()
    parts: list[list[Entry]] = []
    for start, group in groupby(entries, lambda entry: part_at[entry.line]):
        part = list(group)
        if parts and conditions.isdisjoint(part) and _is_in_a_comment(lines, start):
            parts[-1] += part
        else:
            parts.append(part)
    active = active_profiles(profile, [entry for part in parts if conditions.isdisjoint(part) for entry in part])
    unused = set(conditions)
    for part in parts:
        if not applies([entry for entry in part if entry in conditions], active):
            unused.update(part)
    named = named_profiles(conditions)
    is_known = profile.casefold() == "default" or any(name.casefold() in active for name in named)
    if not is_known and all(unused.issuperset(part) for part in parts if not conditions.isdisjoint(part)):
        message = f'The file has parts for the Spring profiles {", ".join(named)}, and none for "{profile}".'
        hint = (
            f"To import one, add --env {''.join(named[:1]) or 'PROFILE'}, or --env default for the shared part alone. "
            "--map gives the environment another name. To load the file, give each profile a file of its own."
        )
        raise BadValue("spring-profiles", message, hint)
    replaced: set[str] = set()
    for part in reversed(parts):  # A later part is meant to override an earlier one.
        unused.update(entry for entry in part if entry.name in replaced)
        replaced.update(entry.name for entry in part if entry not in unused)
    return {entry.line for entry in unused}


def conditions_in(entries: list[Entry], has_parts: bool) -> list[Entry]:
    """Return the entries that restrict their part to some profiles. `has_parts` says that the file has several."""
    if has_parts and any(entry.name == _PLATFORM for entry in entries):
        message = "A part of the file applies only on one cloud platform."
        raise BadValue("spring-profiles", message, f"Remove that part, or its {_PLATFORM} line if it applies.")
    return [e for e in entries if re.fullmatch(_CONDITION, e.name) or (has_parts and e.name == _OLD_CONDITION)]


def named_profiles(entries: Iterable[Entry]) -> list[str]:
    return sorted({name for entry in entries for name in re.findall(_PROFILE, entry.value)})


def _is_in_a_comment(lines: list[str], number: int) -> bool:
    """Return whether a separator has a comment next to it. Spring then treats it as part of that comment."""
    neighbours = (*lines[max(number - 2, 0) : number - 1], *lines[number : number + 1])
    return any(line.startswith(lines[number - 1][0]) for line in neighbours)


def active_profiles(profile: str, shared: Iterable[Entry]) -> dict[str, int]:
    """Return the profiles that the file always includes, this one, and their groups' members, with Spring's order."""
    listed: dict[str, list[str]] = {}
    for entry in shared:
        key = re.sub(r"\[\d+\]$", "", entry.name).casefold()
        listed.setdefault(key, []).extend(re.findall(_PROFILE, entry.value.casefold()))
    waiting, active = [profile.casefold(), *reversed(listed.get("spring.profiles.include", ()))], dict[str, int]()
    while waiting:
        active.setdefault(name := waiting.pop(), len(active))
        waiting += reversed(listed.pop(f"spring.profiles.group.{name}", ()))
    return active


def applies(conditions: list[Entry], active: Collection[str]) -> bool:
    """Return whether a part with these conditions is used when these profiles are active."""
    if len({entry.name for entry in conditions}) < len(conditions):
        message = f"Lines {conditions[0].line} and {conditions[-1].line} each name a profile for the same part."
        raise BadValue("spring-profiles", message, "Put a line of only #--- before each profile's part.")
    return not conditions or any(
        _matches(expression, active, entry.line) for entry in conditions for expression in entry.value.split(",")
    )


def _matches(expression: str, active: Collection[str], line: int) -> bool:
    """Evaluate profile names joined by !, &, | and parentheses. As in Spring, mixing & and | needs parentheses."""
    text = re.sub(_PROFILE, lambda name: "01"[name[0].casefold() in active], expression)
    groups = [""]
    for piece in re.split(r"([()])", re.sub(r"\s", "", text)):
        if piece == "(":
            groups.append("")
        elif piece == ")" and len(groups) > 1:
            inner = _evaluate(groups.pop())
            groups[-1] += inner
        else:
            groups[-1] += piece
    if len(groups) > 1 or (truth := _evaluate(groups[0])) == "?":
        raise BadValue("spring-profiles", f"The profile expression on line {line} cannot be read.", _SPLIT_HINT)
    return truth == "1"


def _evaluate(flat: str) -> str:
    """Reduce an expression without parentheses to 1 or 0, or to ? if it is malformed."""
    flat = flat.replace("!!", "").replace("!0", "1").replace("!1", "0")
    if re.fullmatch(r"[01](&[01])*", flat):
        return "0" if "0" in flat else "1"
    return "01"["1" in flat] if re.fullmatch(r"[01](\|[01])*", flat) else "?"
