"""What Kettle and Hop deliveries share: values as the engine is to get them, and what would keep them from it."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from configsvc.formats import properties
from configsvc.formats.flows import Parameter
from configsvc.formats.substitution import engine_name, engine_text, escape_warnings, needs_escapes
from configsvc.formats.writing import WriteOptions, about, render
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.runner.flow_calls import Call, Flow, calls_from

# What no launcher, option parser or locale changes.
_PLAIN_VALUE = re.compile(r"[\w./:@+-]([\w ./:@+-]{0,4000}[\w./:@+-])?", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w.-]([\w .-]*[\w.-])?", re.ASCII)
_REFERENCE = re.compile(r"\$\{([^${}]*)\}|%%([^%]*)%%")
_RESERVED = re.compile(
    r"(java|os|sun)\.(home|name|version|arch)|user\.(dir|home|name)|(file|path|line)\.separator"
    r"|Internal\.(Entry|Job|Workflow|Transformation|Pipeline|Step|Transform)\..+"
)


def job_names(file: str) -> tuple[str, ...]:
    """As an import names a flow: by its file, then with its folder, then with its ending."""
    path = Path(file)
    spelled = (path.stem, f"{path.parent.name}/{path.stem}", path.name)
    return tuple(dict.fromkeys(re.sub(r"[^\w-]+", "_", name).strip("-") for name in spelled))


class FlowValues:
    def __init__(self, engine: str, values: Mapping[str, Value], options: WriteOptions) -> None:
        text = partial(engine_text, engine, raw=options.raw)
        render(properties.writer()._replace(name=engine_name, data=text), values, options)
        self.warnings = () if options.raw else tuple(escape_warnings(values.values()))
        self.values = {options.adjusted(name): value for name, value in values.items()}
        self.texts = {name: text(value) for name, value in self.values.items()}
        """What goes into the private file. None is null."""
        self.public = {name: text for name, text in self.texts.items() if text and not self.values[name].secret}
        """The values that may go into a path, which a message can show."""
        self.escaped = {name for name, value in self.values.items() if needs_escapes(value, options.raw)}
        """The names whose values a second substitution would change."""
        self.problems: list[Problem] = []

    def refuse(self, name: str, code: str, message: str, hint: str) -> None:
        self.problems.append(about(self.values[name], Problem(code, message, hint)))

    def is_plain(self, name: str) -> bool:
        """Whether its value may stand in an argument."""
        return not self.values[name].secret and _PLAIN_VALUE.fullmatch(self.texts[name] or "") is not None

    def check_flows(self, first: Flow, variables: Mapping[str, str]) -> list[Call]:
        """Refuse what would not reach a field in this file or in one that it calls. Gives the calls."""
        self._refuse_defaults(first.parameters, first.file)
        calls = calls_from(first, {**variables, **self.public})
        for call in calls:
            self._refuse_hidden(call)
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

    def _refuse_hidden(self, call: Call) -> None:
        if not call.child:
            return
        child, step = call.child.file, f'"{call.step.findtext("name")}" in {call.caller.file.name}'
        for name, parameter in call.child.parameters.items():
            # A null leaves the child to its default, or to what an earlier step sets.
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
        """A copy is made by a substitution, which uses up the escapes. The next one would change the value."""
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
        """NAME=VALUE. A value that is secret, or that an argument could damage, is a reference into the file."""
        text = self.texts[name] or ""
        if not _PLAIN_NAME.fullmatch(name):
            hint = "Use ASCII letters, digits, _, . and -."
            self.refuse(name, "unwritable-name", f'An argument cannot carry the name "{name}".', hint)
        if not self.is_plain(name):
            alias = f"CTX_VALUE_{name}"
            while alias in self.texts:
                alias += "_"
            self.texts[alias], text = text, f"${{{alias}}}"
        return f"{name}={text}"
