"""Parse XML within limits. No entity is expanded, each element has its line number, and no message quotes content."""

import re
from collections.abc import Callable
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from configsvc.model.encoding import decode_file
from configsvc.model.problems import BadValue, Problem, Refusal

MAX_XML_DEPTH = 200
MAX_XML_ELEMENTS = 2_000_000

_OTHER_ENCODING = re.compile(rb"""<\?xml[^>]{0,80}encoding=["'](?!utf-?(8|16))""", re.IGNORECASE)


class Element(ElementTree.Element):
    """An element that has a line number, and a tag without a namespace."""

    __slots__ = ("line",)
    line: int

    def each(self, path: str) -> list["Element"]:
        """Return what `findall` does, typed as elements that have a line number."""
        return [element for element in self.iterfind(path) if isinstance(element, Element)]


def parse_xml(
    content: bytes,
    file: str,
    keep: Callable[[list[str]], bool] | None = None,
    warn: Callable[[Problem], object] = lambda _: None,
) -> Element:
    """Parse a document.

    `keep` is called with the tags from the root down to each element. If it returns False, the element is dropped with
    all its content.
    """
    builder = _Builder(file, keep)
    parser = DefusedXMLParser(target=builder)
    expat = parser.parser
    builder.line = lambda: expat.CurrentLineNumber
    # Use expat's events directly. ElementTree's layer would rewrite every name, even those of dropped elements.
    expat.StartElementHandler, expat.EndElementHandler, expat.ordered_attributes = builder.start, builder.end, False
    try:
        # An editor that saves in another encoding leaves the UTF-8 declaration unchanged.
        text, warning = (content, None) if _OTHER_ENCODING.match(content) else decode_file(content)
        if warning:
            warn(warning._replace(file=file))
        parser.feed(text)
        root = parser.close()
    except ElementTree.ParseError as failure:
        message = f"The file is not well-formed XML: {ErrorString(failure.code)}."
        hint = "Repair it, looking for a merge conflict or a cut-off end, or use a copy without it."
        raise Refusal(Problem("bad-xml", message, hint, file, failure.position[0])) from None
    except DefusedXmlException:
        message = "The file declares XML entities, which are never expanded."
        raise Refusal(Problem("bad-xml", message, "Remove its DOCTYPE.", file, builder.line())) from None
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=file)) from None
    except (LookupError, ValueError):
        raise Refusal(
            Problem("bad-xml", "The file declares an unknown encoding.", "Save it as UTF-8.", file, 1)
        ) from None
    finally:
        builder.line = int  # Otherwise a reference cycle keeps the parser's buffers until the next collection.
    assert isinstance(root, Element)
    return root


class _Builder:
    def __init__(self, file: str, keep: Callable[[list[str]], bool] | None) -> None:
        self.line: Callable[[], int] = int
        self._file, self._keep = file, keep
        self._tree = ElementTree.TreeBuilder(Element)
        self._path: list[str] = []
        self._dropped = self._count = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._path.append(tag.rpartition("}")[2])
        if len(self._path) > MAX_XML_DEPTH:
            raise self._too_large(f"{MAX_XML_DEPTH} levels")
        if self._dropped or (self._keep and len(self._path) > 1 and not self._keep(self._path)):
            self._dropped += 1
            return
        self._count += 1
        if self._count > MAX_XML_ELEMENTS:
            raise self._too_large(f"{MAX_XML_ELEMENTS:,} elements")
        element = self._tree.start(self._path[-1], {"{" * ("}" in k) + k: v for k, v in attributes.items()})
        assert isinstance(element, Element)
        element.line = self.line()

    def end(self, _tag: str) -> None:
        tag = self._path.pop()
        if self._dropped:
            self._dropped -= 1
        else:
            self._tree.end(tag)

    def data(self, text: str) -> None:
        if not self._dropped:
            self._tree.data(text)

    def close(self) -> ElementTree.Element:
        return self._tree.close()

    def _too_large(self, limit: str) -> Refusal:
        message = f"The XML is over the limit of {limit}."
        return Refusal(Problem("too-large", message, "Use a copy without this file.", self._file, self.line()))
