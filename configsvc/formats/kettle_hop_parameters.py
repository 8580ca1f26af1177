"""Read the parameters that a Kettle or Hop file declares, and expand the variables in its paths.

Both `ctx run` and `ctx import` use this.
"""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from configsvc.formats.xml import Element
from configsvc.model.problems import Problem, Refusal

_DECLARED = {
    "job": "parameters/parameter",
    "workflow": "parameters/parameter",
    "transformation": "info/parameters/parameter",
    "pipeline": "info/parameters/parameter",
}
_MAX_EXPANSIONS, _MAX_PATH = 10, 4096


class Parameter(NamedTuple):
    default: str
    description: str
    line: int


def declared_parameters(root: Element, file: str) -> dict[str, Parameter]:
    if root.tag not in _DECLARED:
        message = "The file is not a job, transformation, workflow or pipeline."
        raise Refusal(Problem("not-a-flow", message, "Move it away, or correct its extension.", file))
    return {
        label: Parameter(element.findtext("default_value") or "", element.findtext("description") or "", element.line)
        for element in root.each(_DECLARED[root.tag])
        if (label := element.findtext("name"))
    }


def expand_path(path: str, known: Mapping[str, str], but: Container[str] = ()) -> str:
    """Replace each known `${NAME}` in a path, except those in `but`. The replacements are expanded too."""

    def value(match: re.Match[str]) -> str:
        return match[0] if match[1] in but else known.get(match[1], match[0])[:_MAX_PATH]

    for _ in range(_MAX_EXPANSIONS):
        path = re.sub(r"\$\{([^${}]*)\}", value, path[:_MAX_PATH])
    return path[:_MAX_PATH]
