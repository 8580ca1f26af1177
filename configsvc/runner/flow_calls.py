"""The Kettle or Hop files that a run reaches, and how each one calls the next."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.bounded_xml import Element, parse_xml
from configsvc.formats.flows import Parameter, declared_parameters, expanded
from configsvc.model.problems import Refusal
from configsvc.runner.launchers import read

_JOB_ENTRIES = ("JOB", "WORKFLOW")
_PASSING_VARIABLES = (
    *("TRANS", "PIPELINE", "TransExecutor", "PipelineExecutor", "JobExecutor"),
    *("Mapping", "SimpleMapping", "MultiMapping"),
)
_MAPPING_PARAMETERS = (*_JOB_ENTRIES, *_PASSING_VARIABLES, "WorkflowExecutor")
_CALLING = (*_MAPPING_PARAMETERS, "Repeat", "MetaInject", "SingleThreader")
_OWN_FOLDER = re.compile(r"\$\{Internal\.(Entry\.Current|\w+\.Filename)\.(Directory|Folder)\}")


class Flow(NamedTuple):
    file: Path
    root: Element
    parameters: dict[str, Parameter]

    @property
    def steps(self) -> list[Element]:
        """Its steps or transforms, or the entries or actions that an enabled hop leads to."""
        hops = self.root.findall("hops/hop")
        reached = {hop.findtext("to") for hop in hops if hop.findtext("enabled") != "N"}
        entries = (*self.root.each("entries/entry"), *self.root.each("actions/action"))
        started = (entry for entry in entries if not hops or entry.findtext("name") in reached)
        return [*started, *self.root.each("step"), *self.root.each("transform")]


class Call(NamedTuple):
    caller: Flow
    step: Element
    child: Flow | None
    """None if only the run can tell which file it is."""

    def inherits(self, name: str) -> bool | None:
        """Whether the child's parameter takes the caller's variable. None if the step decides its value itself."""
        kind = self.step.findtext("type")
        rows = (*self.step.findall("parameters/parameter"), *self.step.findall(".//variablemapping"))
        row = next((row for row in rows if name in (row.findtext("name"), row.findtext("variable"))), None)
        is_given = row is not None and any(map(row.findtext, ("value", "stream_name", "input", "field")))
        if is_given or kind not in _MAPPING_PARAMETERS:
            return None
        passes_all = "N" not in (self.step.findtext(f".//{tag}") for tag in ("pass_all_parameters", "inherit_all_vars"))
        if kind in _JOB_ENTRIES:  # These pass the caller's parameters, and none of its other variables.
            return passes_all and name in self.caller.parameters
        return kind in _PASSING_VARIABLES and (passes_all or row is not None)


def read_flow(file: Path) -> Flow:
    root = parse_xml(read(file), str(file), lambda path: path[-1] != "data")  # A data grid can be large.
    return Flow(file, root, declared_parameters(root, str(file)))


def calls_from(first: Flow, variables: Mapping[str, str]) -> list[Call]:
    """Every call that the run can come to make, as far as the files and these variables tell."""
    flows, calls = [first], []
    seen: dict[Path, Flow | None] = {first.file.resolve(): first}
    for flow in flows:
        known = {name: parameter.default for name, parameter in flow.parameters.items()} | dict(variables)
        for step in flow.steps:
            if step.findtext("type") not in _CALLING:
                continue
            named = _OWN_FOLDER.sub("${.}", expanded(step.findtext("filename") or "", known)).replace("\\", "/")
            file = Path(named.replace("${.}", str(flow.file.parent)).removeprefix("file://"))
            if file.is_absolute() and (file := Path(os.path.realpath(file))) not in seen:
                seen[file] = child = _child(file)
                flows += [child] if child else []
            calls.append(Call(flow, step, seen.get(file)))
    return calls


def _child(file: Path) -> Flow | None:
    try:
        return read_flow(file)
    except Refusal:  # An earlier step may write or fetch it.
        return None
