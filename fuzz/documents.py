"""Properties of reading, writing, editing and merging any YAML text."""

import yaml

from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.writer import Plain, flow, one_line, plain, string
from configsvc.model.problems import Refusal
from configsvc.review.merge import data as merge_parts
from configsvc.review.merge.documents import merge
from fuzz.workspaces import SEPARATOR


def builder(data: bytes) -> None:
    """Check that the parser agrees with PyYAML's composer on text that both accept, and that output reads back."""
    text = data.decode(errors="replace")
    assert _read(f"{flow(text[:100])}: {string(text)}\n".encode()) == {text[:100]: text}
    try:
        root, problems = nodes.parse(data, "f")
    except Refusal:
        return
    if problems:
        return
    for written in (flow(plain(root)), one_line(root)):
        assert _read(f"v: {written}".encode()) == {"v": plain(root)} or len(written) > 1000  # YAML's limit for a key.
    try:
        composed = yaml.compose(data, yaml.CSafeLoader)
    except yaml.YAMLError:
        return
    assert plain(root) == _composed(composed)


def splice(data: bytes) -> None:
    """Check that only the edited entry changes. The input is a document, an entry's dotted keys and any new text."""
    content, keys, value, *_ = [*data.split(SEPARATOR), b"a", b""]
    path = (*map(str, keys.decode(errors="replace").split(".")),)
    text = value.decode(errors="replace")
    try:
        editable = Editable("f", content)
        before = editable.data
    except Refusal:
        return
    for key, item in before.items():
        assert _read(f"v: {editable.source((key,))}\n".encode()) == {"v": item} or len(content) > 1000
    try:
        editable.change({path: flow(text) if text else None})
    except Refusal:
        assert editable.content == content
    else:
        assert (_read(editable.content) or {}) == _changed(before, path, text)
    try:
        editable.rewrite(lambda _, old: old.replace("a", "b"))
    except Refusal:
        return


def three_way(data: bytes) -> None:
    """Check that a merge's text holds exactly the merged data, and that without conflicts the sides can be swapped."""
    try:
        texts = [text.encode() for text in data.decode().replace("\r", "").replace("\ufeff", "").split("\f")[:3]]
        for text in texts:
            merge_parts.read("f", text)
    except (UnicodeDecodeError, Refusal):
        return
    for file in ("schemas/g.yaml", "environments/Dev/g.yaml") if len(texts) == 3 else ():
        base, mine, theirs = ({file: text} for text in texts)
        one, other = merge(base, mine, theirs), merge(base, theirs, mine)
        assert not one.unreadable and len(one.conflicts) == len(other.conflicts)
        results = [merge_parts.read(file, result.documents[file]) for result in (one, other)]
        assert one.conflicts or merge_parts.same(*results)
        if not one.conflicts and file.startswith("environments/"):
            old, ours, others = (_read(text) or {} for text in texts)
            merged = _read(one.documents[file]) or {}
            for key in old | ours | others:
                was, *now = (side.get(key, ...) for side in (old, ours, others))
                assert merged.get(key, ...) == next((value for value in now if value != was), was)


def _read(content: bytes) -> Plain:
    root, problems = nodes.parse(content, "f")
    assert not problems
    return plain(root)


def _composed(node: yaml.Node | None) -> Plain:
    if isinstance(node, yaml.MappingNode):
        yaml.constructor.SafeConstructor().flatten_mapping(node)
        return {key.value: _composed(item) for key, item in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_composed(item) for item in node.value]
    return None if node is None or (not node.style and node.value in ("", "~", "null")) else node.value


def _changed(data: Plain, path: tuple[str, ...], text: str) -> Plain:
    key, *rest = path
    if not text and not (isinstance(data, dict) and key in data):
        return data
    result = dict(data) if isinstance(data, dict) else {}
    if rest or text:
        return result | {key: _changed(result.get(key), tuple(rest), text) if rest else text}
    del result[key]
    return result
