"""The parameters that a Kettle or Hop file declares, as opposed to those that it passes to a child."""

from typing import NamedTuple

from configsvc.formats.bounded_xml import Element
from configsvc.model.problems import Problem, Refusal

_DECLARED = {
    "job": "parameters/parameter",
    "workflow": "parameters/parameter",
    "transformation": "info/parameters/parameter",
    "pipeline": "info/parameters/parameter",
}


class Parameter(NamedTuple):
    default: str
    description: str
    line: int


def declared_parameters(root: Element, file: str) -> dict[str, Parameter]:
    if root.tag not in _DECLARED:
        message = "The file is no job, transformation, workflow or pipeline."
        raise Refusal(Problem("not-a-flow", message, "Move it away, or correct its ending.", file))
    return {
        label: Parameter(element.findtext("default_value") or "", element.findtext("description") or "", element.line)
        for element in root.each(_DECLARED[root.tag])
        if (label := element.findtext("name"))
    }
