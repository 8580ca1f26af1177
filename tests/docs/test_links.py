"""Every link of the manual leads somewhere, and the README leads to every page."""

import re

import pytest

from tests.docs.pages import PAGES, headings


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


def test_the_readme_leads_to_every_page():
    linked = {target for target, _ in links(PAGES["README"])}

    assert [page for page, path in PAGES.items() if path not in linked] == ["README"]
