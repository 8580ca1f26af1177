"""The manual's pages, and the fenced examples on them."""

import re
from typing import NamedTuple

from tests.support.shared import ROOT

_PATHS = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path.stem: path for path in _PATHS}
assert len(PAGES) == len(_PATHS), "Tests identify a page by its file name, so each name must be unique."

_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    heading: str
    language: str
    text: str


def headings(path):
    return [found[1] for found in _HEADING_OR_BLOCK.finditer(path.read_text(encoding="utf-8")) if found[1]]


def blocks(page):
    heading = ""
    for found in _HEADING_OR_BLOCK.finditer(PAGES[page].read_text(encoding="utf-8")):
        if found[1]:
            heading = found[1]
        else:
            yield Block(heading, found[2], found[3])
