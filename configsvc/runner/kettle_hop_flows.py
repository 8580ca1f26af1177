"""Check that a context's values reach every step of a Kettle or Hop flow.

A flow is a job, transformation, workflow or pipeline file. This module follows the calls between flows, and reports
each parameter default, Java property or argument that would override or change a value.
"""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from configsvc.formats import properties
from configsvc.formats.kettle_hop_parameters import Parameter, declared_parameters, expand_path
from configsvc.formats.kettle_hop_substitution import engine_name, engine_text, escape_warnings, needs_escapes
from configsvc.formats.writing import WriteOptions, problem_for, render
from configsvc.formats.xml import Element, parse_xml
from configsvc.model.problems import Problem, Refusal
from configsvc.model.values import Value
from configsvc.model.variables import RUN, Variable
from configsvc.runner import RESULTS_VARIABLE
from configsvc.runner.delivery import Job
from configsvc.runner.launchers import read

_JOB_ENTRIES = ("JOB", "WORKFLOW")
_VARIABLE_PASSING_STEPS = (
    *("TRANS", "PIPELINE", "TransExecutor", "PipelineExecutor", "JobExecutor"),
    *("Mapping", "SimpleMapping", "MultiMapping"),
)
_PARAMETER_MAPPING_STEPS = (*_JOB_ENTRIES, *_VARIABLE_PASSING_STEPS, "WorkflowExecutor")
_CALLING_STEPS = (*_PARAMETER_MAPPING_STEPS, "Repeat", "MetaInject", "SingleThreader")
_OWN_FOLDER = re.compile(r"\$\{Internal\.(Entry\.Current|\w+\.Filename)\.(Directory|Folder)\}")
# These match text that no launcher, option parser or locale changes.
_PLAIN_VALUE = re.compile(r"[\w./:@+-]([\w ./:@+-]{0,4000}[\w./:@+-])?", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w.-]([\w .-]*[\w.-])?", re.ASCII)
_REFERENCE = re.compile(r"\$\{([^${}]*)\}|%%([^%]*)%%")
_RESERVED = re.compile(
    r"(java|os|sun)\.(home|name|version|arch)|user\.(dir|home|name)|(file|path|line)\.separator"
    r"|Internal\.(Entry|Job|Workflow|Transformation|Pipeline|Step|Transform)\..+"
)


class Flow(NamedTuple):
    file: Path
    root: Element
    parameters: dict[str, Parameter]

    @property
    def steps(self) -> list[Element]:
        """Return the flow's steps or transforms, and the entries or actions that an enabled hop leads to."""
        hops = self.root.findall("hops/hop")
        reached = {hop.findtext("to") for hop in hops if hop.findtext("enabled") != "N"}
        entries = (*self.root.each("entries/entry"), *self.root.each("actions/action"))
        started = (entry for entry in entries if not hops or entry.findtext("name") in reached)
        return [*started, *self.root.each("step"), *self.root.each("transform")]


class Call(NamedTuple):
    """A step that runs another flow."""

    caller: Flow
    step: Element
    child: Flow | None
    """None if the file is not known until run time."""

    def inherits(self, name: str) -> bool | None:
        """Return whether the child's parameter takes the caller's variable, or None if the step sets it itself."""
        kind = self.step.findtext("type")
        rows = (*self.step.findall("parameters/parameter"), *self.step.findall(".//variablemapping"))
        row = next((row for row in rows if name in (row.findtext("name"), row.findtext("variable"))), None)
        is_given = row is not None and any(map(row.findtext, ("value", "stream_name", "input", "field")))
        if is_given or kind not in _PARAMETER_MAPPING_STEPS:
            return None
        passes_all = "N" not in (self.step.findtext(f".//{tag}") for tag in ("pass_all_parameters", "inherit_all_vars"))
        if kind in _JOB_ENTRIES:  # These pass the caller's parameters, and none of its other variables.
            return passes_all and name in self.caller.parameters
        return kind in _VARIABLE_PASSING_STEPS and (passes_all or row is not None)


def discarded_settings(file: Path, what: str) -> Problem:
    """Return the warning that a GUI gets a private copy of one of the user's files."""
    message = "The GUI gets a private copy of this file, so changes to it are discarded when the GUI exits."
    return Problem("private-copy", message, f"To change {what}, start it without ctx.", str(file), warning=True)


def read_flow(file: Path) -> Flow:
    root = parse_xml(read(file), str(file), lambda path: path[-1] != "data")  # A data grid can be large.
    return Flow(file, root, declared_parameters(root, str(file)))


def _reachable_calls(first: Flow, variables: Mapping[str, str]) -> list[Call]:
    """Return every call that the run can make, as far as the files and the given variables show."""
    flows, calls = [first], []
    seen: dict[Path, Flow | None] = {first.file.resolve(): first}
    for flow in flows:
        known = {name: parameter.default for name, parameter in flow.parameters.items()} | dict(variables)
        for step in flow.steps:
            if step.findtext("type") not in _CALLING_STEPS:
                continue
            named = _OWN_FOLDER.sub("${.}", expand_path(step.findtext("filename") or "", known)).replace("\\", "/")
            file = Path(named.replace("${.}", str(flow.file.parent)).removeprefix("file://"))
            if file.is_absolute() and (file := Path(os.path.realpath(file))) not in seen:
                seen[file] = child = _read_if_present(file)
                flows += [child] if child else []
            calls.append(Call(flow, step, seen.get(file)))
    return calls


def _read_if_present(file: Path) -> Flow | None:
    try:
        return read_flow(file)
    except Refusal:  # An earlier step may write or fetch it.
        return None


def job_names(file: str) -> tuple[str, ...]:
    """Return the job names that an import may give a flow: its stem, its folder and stem, or its full file name."""
    path = Path(file)
    names = (path.stem, f"{path.parent.name}/{path.stem}", path.name)
    return tuple(dict.fromkeys(re.sub(r"[^\w-]+", "_", name).strip("-") for name in names))


class FlowValues:
    """A context's values as Kettle or Hop should get them, with the problems found so far."""

    def __init__(self, engine: str, job: Job, options: WriteOptions) -> None:
        values, text = job.context.values, partial(engine_text, engine, raw=options.raw)
        render(properties.writer()._replace(name=engine_name, data=text), values, options)
        self.warnings = () if options.raw else tuple(escape_warnings(values.values()))
        self.values = {options.adjusted(name): value for name, value in values.items()}
        self.problems: list[Problem] = []
        if RESULTS_VARIABLE in self.values:
            self.refuse(RESULTS_VARIABLE, "unwritable-name", "ctx sets this variable itself.", "Add a --prefix.")
        elif results := job.environ.get(RESULTS_VARIABLE):  # Neither engine turns OS variables into its own.
            self.values[RESULTS_VARIABLE] = Value(Variable(f"{RUN}.{RESULTS_VARIABLE}"), results)
        self.texts = {name: text(value) for name, value in self.values.items()}
        """The text to write to the private file for each name. None means null."""
        self.public = {name: text for name, text in self.texts.items() if text and not self.values[name].secret}
        """The values that are not secret. Only these may be expanded in a path, since messages show paths."""
        self.escaped = {name for name, value in self.values.items() if needs_escapes(value, options.raw)}
        """The names whose values a second substitution would change."""

    def refuse(self, name: str, code: str, message: str, hint: str) -> None:
        self.problems.append(problem_for(self.values[name], Problem(code, message, hint)))

    def is_plain(self, name: str) -> bool:
        """Return whether the value can safely be written in a command-line argument."""
        return not self.values[name].secret and _PLAIN_VALUE.fullmatch(self.texts[name] or "") is not None

    def check_flows(self, first: Flow, variables: Mapping[str, str]) -> list[Call]:
        """Report values that would not reach a field in this flow or in one that it calls, and return the calls."""
        self._refuse_defaults(first.parameters, first.file)
        calls = _reachable_calls(first, {**variables, **self.public})
        for call in calls:
            self._refuse_shadowed(call)
        if self.escaped:
            for flow in {flow.file: flow for flow in (first, *(call.child for call in calls)) if flow}.values():
                self._refuse_copies(flow)
        self.problems = list(dict.fromkeys(self.problems))
        return calls

    def _refuse_defaults(self, parameters: Mapping[str, Parameter], file: Path) -> None:
        for name, parameter in parameters.items():
            if name in self.values and not self.texts[name] and parameter.default:
                message = f"It is empty, so the default that {file.name} has for {name} would take its place."
                self.refuse(name, "default-wins", message, "Give it a value, or remove that default.")

    def _refuse_shadowed(self, call: Call) -> None:
        """Report values that a called flow's parameter default would override."""
        if not call.child:
            return
        child, step = call.child.file, f'"{call.step.findtext("name")}" in {call.caller.file.name}'
        for name, parameter in call.child.parameters.items():
            # With a null, the child is meant to use its default or a value that an earlier step sets.
            if self.texts.get(name) in (None, parameter.default):
                continue
            if inherits := call.inherits(name):
                self._refuse_defaults({name: parameter}, child)
            elif inherits is not None:
                message = (
                    f"{child.name} declares the parameter {name}, and {step} does not pass it, so its default wins."
                )
                hint = f"Remove the parameter from {child.name}, or give it the value ${{{name}}} in {step}."
                self.refuse(name, "default-wins", message, hint)

    def _refuse_copies(self, flow: Flow) -> None:
        """Report escaped values that a step copies.

        Copying substitutes once, which removes the escapes, so the next substitution would change the value.
        """
        for step in flow.steps:
            copies = [*step.findall("parameters/parameter/value"), *step.findall(".//variablemapping/input")]
            if step.findtext("replacevars") == "Y":
                copies += step.findall("fields/field/variable_value")
            mentioned = {found[1] or found[2] for copy in copies for found in _REFERENCE.finditer(copy.text or "")}
            for name in sorted(mentioned & self.escaped):
                place = f'"{step.findtext("name")}" in {flow.file.name}'
                message = f"{place} copies it, after which the engine would expand its ${{...}}, $[...] or %%...%%."
                hint = f"Use ${{{name}}} directly where the value is needed, or give a value without that text."
                self.refuse(name, "unwritable-value", message, hint)

    def refuse_properties(self, java: Mapping[str, tuple[str, str]]) -> None:
        """Report values that a Java system property or one of the engine's own variables would override."""
        for name in self.values:
            if name in java:
                message = f"The Java property {name} in {java[name][1]} would override it."
                self.refuse(name, "overriding-argument", message, "Remove it there.")
            elif _RESERVED.fullmatch(name):
                self.refuse(name, "unwritable-name", f"The engine's own {name} would override it.", "Add a --prefix.")

    def refuse_argument(self, name: str, option: str) -> None:
        if name in self.values:
            hint = f"Remove it, or give --set {name}=VALUE before --."
            self.refuse(
                name, "overriding-argument", f"The command's {option} would override the validated value.", hint
            )

    def argument(self, name: str) -> str:
        """Return NAME=VALUE. A value that is secret or unsafe in an argument becomes a reference into the file."""
        text = self.texts[name] or ""
        if not _PLAIN_NAME.fullmatch(name):
            hint = "Use ASCII letters, digits, _, . and -."
            self.refuse(name, "unwritable-name", f'The name "{name}" cannot be used in an argument.', hint)
        return f"{name}={text if self.is_plain(name) else self._alias(name)}"

    def offer_to_gui(self, flow: Flow | None) -> None:
        """Give each value a second name, which can be typed as the value of a parameter that hides the first.

        A GUI takes parameters only from its Run dialog. `flow` is the file that it opens, if any.
        """
        for name in self.values:
            alias = self._alias(name)
            if flow and name in flow.parameters:
                message = f"{flow.file.name} declares the parameter {name}, which takes its value from the Run dialog."
                problem = Problem("default-wins", message, f"Enter {alias} there.", warning=True)
                self.warnings += (problem_for(self.values[name], problem),)

    def _alias(self, name: str) -> str:
        """Add the value under another name, and return a reference to that."""
        alias = f"CTX_VALUE_{name}"
        while alias in self.texts:
            alias += "_"
        self.texts[alias] = self.texts[name] or ""
        return f"${{{alias}}}"
