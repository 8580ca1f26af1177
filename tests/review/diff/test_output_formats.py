"""Every output format shows the same content, and none lets a value be read as markup."""

import json
import os
import re
import shutil
import subprocess
from datetime import date
from decimal import Decimal

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from markdown_it import MarkdownIt

from configsvc.cli.shared.diff_output import print_diff
from configsvc.model.definitions import Layer, Origin
from configsvc.model.diff import Change, Declaration, Diff
from configsvc.review.diff.display import format_pair, format_value
from configsvc.review.diff.html import html
from configsvc.review.diff.markdown import markdown
from configsvc.store.wire import to_json
from tests.support.awkward import AWKWARD, texts

MARKUP = [
    "@octocat #1 :smile: www.example.test a@example.test",
    "![a](a.png) [b](b) <b.html>",
    "<img src=a.png onerror=\"document.title='ran'\">",
    "</code></td></table></details><script>document.title='ran'</script><!--",
    "a|b \\| \\\\| `c` ``d`` ` |",
    "`" * 100,
    "&lt; &#124; **a** $x$ {{ 1 + 1 }}",
    "\x1b]0;title\x07",
]
SAME = (("Dev", "Dev"), ("Prod", "Prod"))
READER = MarkdownIt().enable(["table", "strikethrough"])


def change(variable="g.x", old="a", new="b", kind="changed", environment="Prod", job=None, customer=None, **rest):
    return Change(environment, customer, job, None, variable, kind, old, new, **rest)


def everywhere(text):
    """Build a diff with this text in every place that a user controls."""
    origin = Origin(Layer.CUSTOMER_JOB, text, 1, f"{text}.")
    changes = (change(text, text, "b", "changed", text, text, text, via=(text,), origin=origin),)
    declarations = (Declaration("changed", "variable", text, text, text, None, (text,)),)
    return Diff(changes, declarations, (text,), (*SAME, (text, text)), {("Dev", text): text})


def of_values(values):
    return Diff(tuple(change(f"g.v{n}", None, text, "added") for n, text in enumerate(values)), environments=SAME)


def read_back(shown):
    return json.loads(shown) if shown.startswith('"') else shown


@pytest.fixture
def awkward():
    return [*AWKWARD.values(), *MARKUP]


@pytest.fixture(params=["terminal", "markdown", "html"])
def words(request, capsys):
    """Return the visible text of a diff, without the markup."""

    def render(diff):
        if request.param == "terminal":
            print_diff(diff, "Test", "Prod", unfold=True)
            return capsys.readouterr().out
        page = html(diff, "Test", "Prod") if request.param == "html" else READER.render(markdown(diff, "Test", "Prod"))
        return BeautifulSoup(page, "html.parser").get_text()

    return render


def test_json_has_the_documented_shape():
    origin = Origin(Layer.JOB, "f.yaml", 3, "Prod")
    diff = Diff((change(job="j", old=1, new=None, via=("g.y",), origin=origin),), (), ("j",), SAME)

    assert to_json(diff) == {
        "changes": [
            {"environment": "Prod", "customer": None, "job": "j", "instance": None, "variable": "g.x"}
            | {"kind": "changed", "old": 1, "new": None, "expected": False}
            | {"reference": False, "via": ["g.y"], "file": "f.yaml", "line": 3}
        ],
        "declarations": [],
        "jobs": ["j"],
    }


def test_different_values_look_different():
    typed = [None, 1, True, Decimal("1.0"), date(2026, 1, 2), [], ["a"], {"a": 1}, "", " ", "a", "a ", "a\n", "a\u3164"]
    values = [*typed, *(format_value(value) for value in typed if value != "a")]

    assert len({format_value(value) for value in values}) == len(values)


def test_letters_that_differ_only_in_their_encoding_are_escaped():
    assert [value.text for value in format_pair("\u00e9", "e\u0301")] == ['"\\u00e9"', '"e\\u0301"']


@given(texts, texts)
def test_formatted_text_can_be_read_back(old, new):
    for text, value in zip((old, new), format_pair(old, new), strict=True):
        assert read_back("".join(piece for piece, _ in value.pieces)) == text
        assert value.text.isprintable()


@pytest.mark.parametrize("start", ["", "word " * 200], ids=["short", "long"])
def test_the_words_that_differ_are_marked(start):
    pair = format_pair(f"{start}db.test.example:1/x", f"{start}db.prod.example:1/x")

    assert [[piece for piece, differs in value.pieces if differs] for value in pair] == [["test"], ["prod"]]


def test_between_environments_the_missing_come_first_and_the_expected_last(words):
    changes = [change("g.host", expected=True), change("g.odd"), change("g.lost", new=None, kind="removed")]
    text = words(Diff(tuple(changes), jobs=("nightly",), environments=(("Test", "Prod"),)))

    assert re.search("Missing in Prod.*g.lost.*Unexpected.*g.odd.*Expected.*g.host.*nightly", text, re.DOTALL)


def test_expected_differences_are_folded(capsys):
    diff = Diff((change("g.host", expected=True), change("g.odd")), environments=(("Test", "Prod"),))
    print_diff(diff, "Test", "Prod")
    terminal = capsys.readouterr().out

    assert "Expected differences (1): --all shows them" in terminal
    assert "g.host" not in terminal
    for page in (html(diff, "Test", "Prod"), READER.render(markdown(diff, "Test", "Prod"))):
        (folded,) = BeautifulSoup(page, "html.parser").select("details:not([open])")
        assert ("g.host" in folded.text, "g.odd" in folded.text) == (True, False)


@pytest.mark.parametrize(
    ("found", "note"),
    [
        pytest.param(
            change(job="j", origin=Origin(Layer.JOB, "f", 1, "Base")),
            "override of job j; inherited from Base",
            id="inherited override",
        ),
        pytest.param(
            change(job="j", customer="c", origin=Origin(Layer.CUSTOMER, "f", 1, "Prod")),
            "for job j, customer c; override of customer c",
            id="whose override",
        ),
        pytest.param(change(via=("g.a", "g.b")), "computed from g.a, g.b", id="computed"),
        pytest.param(change(reference=True), "reference changed", id="reference"),
    ],
)
def test_a_change_says_where_it_comes_from(words, found, note):
    assert note in words(Diff((found,), environments=SAME))


def test_declarations_are_listed(words):
    rule = Declaration("removed", "rule", "g", None, "a < b", None, ("Prod",))
    text = words(Diff(declarations=(rule, Declaration("added", "customer", "acme")), environments=SAME))

    assert re.search("customer acme.*rule of g.*a < b.*in Prod", text, re.DOTALL)


def test_an_empty_diff_says_so(words):
    assert "No differences." in words(Diff(environments=SAME))


def test_the_terminal_gets_one_printable_line_for_a_value(awkward, capsys):
    print_diff(of_values(awkward), "a", "b")
    shown = re.findall(r"^  \+ g\.v\d+ +(.*)$", capsys.readouterr().out, re.MULTILINE)
    for text in awkward:
        print_diff(everywhere(text), text, text)

    assert [read_back(text) for text in shown] == awkward
    assert capsys.readouterr().out.replace("\n", "").isprintable()


def outside_code(text):
    """Return a rendered comment without its code spans and without the markers of long values."""
    page = BeautifulSoup(READER.render(markdown(everywhere(text), text, text)), "html.parser")
    for code in page.select("code"):
        code.clear()
    return re.sub(r"\s|…|<br/>|\([\d,]+ characters\)", "", str(page))


def test_no_text_changes_the_structure_of_markdown(awkward):
    for text in filter(None, awkward):
        assert outside_code(text) == outside_code("plain"), text


@given(texts.filter(bool))
def test_no_generated_text_changes_the_structure_of_markdown(text):
    assert outside_code(text) == outside_code("plain")


def test_markdown_shows_each_value_exactly(awkward):
    values = [text for text in awkward if len(text) < 100]
    page = BeautifulSoup(READER.render(markdown(of_values(values), "a", "b")), "html.parser")

    assert [read_back(cell.text) for cell in page.select("td:nth-child(3)")] == values


def test_markdown_shows_where_long_values_differ():
    text = markdown(Diff((change(old=f"{'x' * 9000}OLD{'y' * 9000}", new=f"{'x' * 9000}NEW{'y' * 9000}"),)), "a", "b")

    assert re.search(r"xOLDy.*xNEWy.*\(18,003 characters\)", text)
    assert len(text) < 1000


@pytest.mark.parametrize("environments", [2, 1500])
def test_a_long_comment_is_cut_and_counts_what_it_leaves_out(environments):
    changes = [change(f"g.v{n}", new="\U0001f511" * 20, environment=f"E{n % environments}") for n in range(6000)]
    changes.append(change("g.password", environment="E1", reference=True))
    text = markdown(Diff(tuple(changes), jobs=tuple(f"job{n}" for n in range(4000))), "a", "b")
    page = BeautifulSoup(READER.render(text), "html.parser")
    shown = len(page.select("tbody tr")) + len(page.select("details code"))

    assert 60_000 < len(text.encode()) <= 65_536
    assert f"{10_001 - shown:,} entries are not shown" in page.blockquote.text
    assert text.count("<details>") == text.count("</details>")
    assert environments > 2 or ("`E0`" in text and "g.password" in text and "job0" in text)


def test_the_grid_has_each_variable_by_environment():
    diff = Diff((change(),), environments=SAME, unchanged={("Dev", "g.x"): "stays"})
    grid = BeautifulSoup(html(diff, "a", "b"), "html.parser").select_one(".grid")

    assert [list(row.stripped_strings) for row in grid.select("tr")] == [
        ["Variable", "Dev", "Prod"],
        ["g.x", "stays", "a", "b"],
    ]


def in_chromium(page, folder):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (folder / "diff.html").write_text(page, encoding="utf-8")
    off = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={folder / 'profile'}", *(f"--disable-{o}" for o in off)]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *flags, "--dump-dom", (folder / "diff.html").as_uri()]
    return BeautifulSoup(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout, "html.parser")


def test_in_a_browser_values_are_text_and_nothing_is_fetched(awkward, tmp_path):
    hostile = everywhere(" ".join(MARKUP))
    diff = hostile._replace(changes=(*of_values(awkward).changes, *hostile.changes))

    page = in_chromium(html(diff, "</title><img src=a.png>", "b"), tmp_path)

    (section,) = [found for found in page.select("details") if found.h2.bdi and found.h2.bdi.text == "Prod"]
    assert [read_back(value.text) for value in section.select("ins")] == awkward
    assert page.title.text == "</title><img src=a.png> → b"
    assert page.select("script, img, iframe, [src], [onerror]") == []
    assert all(link["href"].startswith(("#", "data:")) for link in page.select("[href]"))
    assert not re.search(r"url\(|@import", page.style.string)
