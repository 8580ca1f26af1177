"""Add to a list of a document where it stands, so that the comments inside it stay."""

from collections.abc import Iterator

from configsvc.model.patches import Patch, patched
from configsvc.model.problems import Refusal
from configsvc.model.spans import Outline, Span
from configsvc.model.splice import Editable
from configsvc.model.text import decode
from configsvc.model.yaml_text import Plain, flow


def grown(document: Editable, key: str, items: list[Plain]) -> bytes | None:
    """The document with these items under the key, or None if that takes more than patching them."""
    text = decode(document.content)
    if not document.content.endswith(text.encode()) or key not in document.data:
        return None
    outline = Outline(text)
    if not outline.root.entries or key not in outline.root.entries:
        return None
    patches = list(_patches(outline, outline.root.entries[key].value, document.data[key], items))
    content = document.content.removesuffix(text.encode()) + patched(text, patches).encode()
    try:
        return content if Editable(document.file, content).data == document.data | {key: items} else None
    except Refusal:
        return None


def _patches(outline: Outline, span: Span, old: Plain, new: Plain) -> Iterator[Patch]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys() == (span.entries or {}).keys():
        for key, entry in (span.entries or {}).items():
            yield from _patches(outline, entry.value, old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list) and 0 < len(span.items) <= len(new):
        for item, was, now in zip(span.items, old, new, strict=False):
            yield from _patches(outline, item, was, now)
        end, start = span.items[-1].end, ", "
        if span.block:
            newline = "\r\n" if "\r\n" in outline.text else "\n"
            end, start = outline.line_end(end), f"{newline}{' ' * (span.start - outline.line_start(span.start))}- "
        yield Patch(end, end, "".join(start + flow(item) for item in new[len(old) :]))
    else:
        yield Patch(span.start, span.end, flow(new))
