"""Write and read Kubernetes manifests: a ConfigMap with the plain values, and a Secret of the same name with the rest.

The keys are names of OS variables, for a container's `envFrom`. Both objects are written even if they are empty, so
that applying them removes a key that has gone, or that has moved to the other object.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from configsvc.formats.backslashes import check_quoted_path, quoted_path_lines
from configsvc.formats.loading import Findings
from configsvc.formats.os_variables import os_name, size_checked_text
from configsvc.formats.writing import WriteOptions, Writer, rendered_entries
from configsvc.formats.yaml import entry
from configsvc.model import limits
from configsvc.model.passwords import holds_password
from configsvc.model.problems import BadValue, Problem
from configsvc.model.values import Value

if TYPE_CHECKING:
    from configsvc.documents.yaml.parser import Node

_MAX_NAME_LENGTH = 253
_MAX_DATA_BYTES = limits.MIB
_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_FIELDS = {"ConfigMap": {"data": False, "binaryData": True}, "Secret": {"data": True, "stringData": False}}
"""Whether each field of values is in Base64."""


def document(values: Mapping[str, Value], options: WriteOptions) -> str:
    name = _object_name(options)
    objects: dict[str, dict[str, str]] = {"ConfigMap": {}}
    if not options.skip_secrets:  # Applying an empty Secret would erase the one that is there.
        objects["Secret"] = {}
    writer = Writer(lambda key, data: size_checked_text("kubernetes", key, data), _key)
    for key, value, text in rendered_entries(writer, values, options):
        kind = "Secret" if value.secret or holds_password(value.reveal()) else "ConfigMap"
        if kind not in objects:
            message = f"{key} seems to hold a password, which does not belong in a ConfigMap."
            raise BadValue("holds-secret", message, "Mark the variable `secret: true`, or leave out --skip-secrets.")
        objects[kind][key] = text
    return "---\n".join(_manifest(kind, name, texts) for kind, texts in objects.items())


def _object_name(options: WriteOptions) -> str:
    name = options.name
    if name is None:
        name = re.sub(r"[ _.-]+", "-", "-".join(options.context_names).lower()).strip("-") or "context"
    if len(name) > _MAX_NAME_LENGTH or not re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})*", name):
        hint = f"Give a --name of up to {_MAX_NAME_LENGTH} characters from a-z, 0-9, - and ., such as load-employees."
        raise BadValue("bad-name", f'"{name}" cannot name a Kubernetes object.', hint)
    return name


def _key(given: str) -> str:
    if len(given) > _MAX_NAME_LENGTH:
        message = f"A key in Kubernetes has at most {_MAX_NAME_LENGTH} characters."
        raise BadValue("unwritable-name", message, "Shorten the name, or use the json format.")
    return os_name(given)


def _manifest(kind: str, name: str, texts: dict[str, str]) -> str:
    if (size := sum(len(text.encode()) for text in texts.values())) > _MAX_DATA_BYTES:
        message = f"The {kind} would hold {size:,} bytes. Kubernetes' limit is {_MAX_DATA_BYTES:,}."
        raise BadValue("too-large", message, "Narrow the context with --job or --group.")
    header = f"apiVersion: v1\nkind: {kind}\nmetadata:\n  {entry('name', name)}"
    if kind == "Secret":  # With `stringData`, applying it again would not remove a key.
        header += "type: Opaque\n"
        texts = {key: b64encode(text.encode()).decode() for key, text in texts.items()}
    lines = (line for key, text in texts.items() for line in entry(key, text).split("\n")[:-1])
    return header + ("data:\n" + "".join(f"  {line}\n" for line in lines) if texts else "data: {}\n")


def read(text: str, findings: Findings) -> None:
    """Read each ConfigMap and Secret, also from the List that `kubectl get -o yaml` prints."""
    from configsvc.documents.yaml import parser as nodes

    roots, problems = nodes.parse_all(text.encode(), findings.file)
    for problem in problems:
        findings.report(problem)
    suspects = quoted_path_lines(text)
    for values, is_base64 in (field for root in roots for field in _fields(root, findings)):
        if not isinstance(values, nodes.Mapping):
            if not (isinstance(values, nodes.Scalar) and values.null):
                findings.report(_bad_manifest("Expected `name: value` lines."), values.line)
            continue
        for name, node in values.entries.items():
            line = values.lines[name]
            if not isinstance(node, nodes.Scalar) or node.null:
                findings.report(_bad_manifest("Expected text in quotes."), line)
            elif (data := _decoded(node.text) if is_base64 else node.text) is None:
                hint = "Encode it, or put it in a Secret's `stringData`."
                findings.report(Problem("bad-manifest", "The value is not UTF-8 text in Base64.", hint), line)
            else:
                if line in suspects:
                    check_quoted_path(name, data, line, findings)
                findings.assign(name, data, line)


def _fields(root: "Node", findings: Findings) -> Iterator[tuple["Node", bool]]:
    """Yield each field of values in a manifest, and whether it is in Base64."""
    from configsvc.documents.yaml import parser as nodes

    entries = root.entries if isinstance(root, nodes.Mapping) else {}
    kind = found.text if isinstance(found := entries.get("kind"), nodes.Scalar) else None
    if kind == "List" and isinstance(items := entries.get("items"), nodes.Sequence):
        for item in items.items:
            yield from _fields(item, findings)
    elif kind in _FIELDS:
        yield from ((entries[field], is_base64) for field, is_base64 in _FIELDS[kind].items() if field in entries)
    elif not (isinstance(root, nodes.Scalar) and root.null):
        findings.report(_bad_manifest("Expected a ConfigMap or a Secret."), root.line)


def _decoded(text: str) -> str | None:
    try:
        return b64decode(text.replace("\n", ""), validate=True).decode()
    except ValueError:
        return None


def _bad_manifest(message: str) -> Problem:
    return Problem("bad-manifest", message, "Write it as `ctx export --format kubernetes` does.")
