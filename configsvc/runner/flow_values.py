"""What Kettle and Hop deliveries share: the file's parameters, and values as the engine is to get them."""

import re
from collections.abc import Mapping
from pathlib import Path

from configsvc import formats
from configsvc.formats.bounded_xml import parse_xml
from configsvc.formats.flows import Parameter, declared_parameters
from configsvc.formats.substitution import engine_text
from configsvc.formats.writing import WriteOptions, about
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.runner.launchers import read

# What no launcher, option parser or locale changes.
_PLAIN_VALUE = re.compile(r"[\w./:@+-]([\w ./:@+-]{0,4000}[\w./:@+-])?", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w.-]([\w .-]*[\w.-])?", re.ASCII)
_JAVAS_OWN = re.compile(r"(java|os|sun)\.(home|name|version|arch)|user\.(dir|home|name)|(file|path|line)\.separator")


def parameters_of(file: Path) -> dict[str, Parameter]:
    root = parse_xml(read(file), str(file), lambda path: path[1] in ("info", "parameters"))
    return declared_parameters(root, str(file))


def job_names(file: str) -> tuple[str, ...]:
    """As an import names a flow: by its file, then with its folder, then with its ending."""
    path = Path(file)
    spelled = (path.stem, f"{path.parent.name}/{path.stem}", path.name)
    return tuple(dict.fromkeys(re.sub(r"[^\w-]+", "_", name).strip("-") for name in spelled))


class FlowValues:
    def __init__(self, engine: str, values: Mapping[str, Value], options: WriteOptions) -> None:
        formats.write(engine, values, options)
        self.warnings = tuple(formats.warnings(engine, values, options))
        self.values = {options.adjusted(name): value for name, value in values.items()}
        self.texts = {name: engine_text(engine, value, options.raw) for name, value in self.values.items()}
        """What goes into the private file. None is null."""
        self.problems: list[Problem] = []

    def refuse(self, name: str, code: str, message: str, hint: str) -> None:
        self.problems.append(about(self.values[name], Problem(code, message, hint)))

    def refuse_defaults(self, parameters: Mapping[str, Parameter], file: Path) -> None:
        for name, parameter in parameters.items():
            if name in self.values and not self.texts[name] and parameter.default:
                message = f"It is empty, so the default that {file.name} has for {name} would take its place."
                self.refuse(name, "default-wins", message, "Give it a value, or remove that default.")

    def refuse_properties(self, properties: Mapping[str, tuple[str, str]]) -> None:
        for name in self.values:
            if name in properties:
                message = f"The Java property {name} in {properties[name][1]} would override it."
                self.refuse(name, "overriding-argument", message, "Remove it there.")
            elif _JAVAS_OWN.fullmatch(name):
                self.refuse(name, "unwritable-name", f"Java's own {name} would override it.", "Add a --prefix.")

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
        if self.values[name].secret or not _PLAIN_VALUE.fullmatch(text):
            alias = f"CTX_VALUE_{name}"
            while alias in self.texts:
                alias += "_"
            self.texts[alias], text = text, f"${{{alias}}}"
        return f"{name}={text}"
