"""Every link in the manual has a target, and its home page links to every page."""

import re

import pytest

from tests.docs.pages import PAGES, headings
from tests.support.shared import ROOT


def links(path):
    found = re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', path.read_text(encoding="utf-8"))
    return [((path.parent / file).resolve() if file else path, anchor) for file, anchor in found]


def anchors(path):
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings(path)]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(PAGES[page])
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_home_page_links_to_every_page():
    linked = {target for target, _ in links(PAGES["index"])}

    assert [page for page, path in PAGES.items() if path.parent != ROOT and path not in linked] == ["index"]
