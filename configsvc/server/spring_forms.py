"""A context in the shapes that Spring Cloud Config clients read. Names that would hide each other are refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from configsvc import formats
from configsvc.formats.writing import about
from configsvc.model.data import Data, as_json, as_text
from configsvc.model.problems import Problem, Refusal
from configsvc.model.values import Context, Value
from configsvc.server.forms import TEXT, Document, json_document
from configsvc.server.replies import JSON


@dataclass(frozen=True)
class Sources:
    """The main answer, with one property source."""

    name: str
    profiles: tuple[str, ...]
    environment: str
    label: str | None
    for_java: bool

    def write(self, project: str, context: Context) -> Document:
        spell = _for_java if self.for_java else Value.reveal
        source: Data = {name: spell(value) for name, value in _flat(context).items()}
        head = as_json({"name": self.name, "profiles": [*self.profiles], "label": self.label, "state": None})
        sources = as_json([{"name": f"{self.name}-{self.environment}", "source": source}])
        return json_document(head[:-1] + ',"version":"', f'","propertySources":{sources}}}\n')


@dataclass(frozen=True)
class Merged:
    extension: str

    def write(self, project: str, context: Context) -> Document:
        if self.extension == "properties":
            return Document(TEXT, (formats.write("properties", _flat(context)),))
        format, media_type = ("json", JSON) if self.extension == "json" else ("yaml", TEXT)
        return Document(media_type, (formats.write(format, _nested(context)),))


def _for_java(value: Value) -> Data:
    data = value.reveal()
    # No escape holds in every version of Spring, which also logs a value whose placeholder it cannot expand.
    if value.secret and isinstance(data, str) and "}" in data.partition("${")[2]:
        message = "It is a secret that holds ${...}, which a Spring application would expand."
        raise Refusal(about(value, Problem("unwritable-value", message, "Change the secret to one without ${.")))
    # @Value evaluates #{...}, and quotes the whole text in its error if the brace is never closed.
    if value.secret and isinstance(data, str) and "#{" in data:
        message = "It is a secret that holds #{, which a Spring application would read as an expression."
        raise Refusal(about(value, Problem("unwritable-value", message, "Change the secret to one without #{.")))
    # The client would read a number with a fraction as a double. Spring converts text to any type.
    return as_text(data) if isinstance(data, Decimal) else data


def _flat(context: Context) -> dict[str, Value]:
    flat: dict[str, Value] = {}
    for name, value in context.values.items():
        for key, data in _leaves(name, value.reveal()) if value.reveal() is not None else ():
            if key in flat:
                raise _collision(value)
            flat[key] = Value(value.variable, data, secret=value.secret, definition=value.definition)
    return flat


def _leaves(key: str, data: Data) -> Iterator[tuple[str, Data]]:
    """As Spring flattens YAML: an empty list or mapping, and a null inside one, is the empty text."""
    if isinstance(data, list) and data:
        for index, item in enumerate(data):
            yield from _leaves(f"{key}[{index}]", item)
    elif isinstance(data, dict) and data:
        for name, item in data.items():
            yield from _leaves(f"{key}{name}" if name.startswith("[") else f"{key}.{name}", item)
    else:
        yield key, "" if data is None or isinstance(data, list | dict) else data


def _nested(context: Context) -> dict[str, Value]:
    given = {name: value for name, value in context.values.items() if value.reveal() is not None}
    tree: dict[str, Data] = {}
    owners = {}
    for name, value in given.items():
        *parents, last = parts = name.split(".")
        if any(".".join(parts[:depth]) in given for depth in range(1, len(parts))):
            raise _collision(value)
        branch = tree
        for parent in parents:
            child = branch.setdefault(parent, {})
            assert isinstance(child, dict)
            branch = child
        branch[last] = value.reveal()
        owners[parts[0]] = value.variable
    return {name: Value(owners[name], data) for name, data in tree.items()}


def _collision(value: Value) -> Refusal:
    message = "In Spring's dotted names, it and another value would take the same place."
    return Refusal(about(value, Problem("name-collision", message, "Rename one of them.")))
