"""The search and the overrides on a page are those that parsing every document gives."""

import sys

import pytest
from hypothesis import given

from benchmarks import estate
from configsvc.model.definitions import describe
from configsvc.model.problems import errors
from configsvc.review.overriding import overriding
from configsvc.server.web import finding
from configsvc.server.web.spellings import FOLDING_TO_ASCII
from tests.support.estates import KEYS, estates
from tests.support.workspaces import problems, snapshot

SPELLED = [
    ("{type: bool}", "yes"),
    ("{type: bool}", "Off"),
    ("{type: int}", "12 345"),
    ("{type: decimal}", "25e3"),
    ("{type: decimal}", ".5"),
    ("{type: decimal, thousands: .}", "1.234,56"),
    ("{type: date}", "3rd March 2031"),
    ("{type: datetime}", "3 Feb 2031 4:05 pm UTC"),
    ("{required: false}", "~"),
    ("{}", "Straße"),
    ("{}", "ПРИВЕТ"),
    ("{}", "'it''s'"),
    ("{}", r'"\x51ui\/ck"'),
    ("{}", '"one\nx: two"'),
    ("{}", "{env: 'HOME_DIR', default: Else}"),
    ("{}", "{vault: 'kv/db#pw', version: 007}"),
    ("{type: list}", "\n  - Alpha # first\n  - beta"),
    ("{type: list}", "\n  - |\n    up\n    down\tleft"),
    ("{type: list}", r'["\eXit\0q"]'),
    ("{type: json}", "{Key: [2E2, ~]}"),
]


def by_parsing_all(whole, words):
    places = [place for name in whole.environment_names.values() for place in whole.places(name)]
    found = []
    for group in whole.groups():
        for variable in group.variables.values():
            layers = [*((place, whole.settings(place)) for place in places), (None, whole.defaults(group))]
            written = [(p, s.definitions[variable.key]) for p, s in layers if variable.key in s.definitions]
            texts = [variable.key, variable.description, group.description, *(describe(d) for _, d in written)]
            if all(word in "\n".join(texts).casefold() for word in words):
                found.append(
                    (variable, [(p, d) for p, d in written if any(w in describe(d).casefold() for w in words)])
                )
    return sorted(found, key=lambda each: words[0] not in each[0].key.casefold())


@pytest.mark.parametrize(("declaration", "spelling"), SPELLED)
@pytest.mark.parametrize(("stem", "key"), [("Gr", "x"), ("jobs/j", "my_x"), ("customers/c", "Gr.x")])
def test_every_part_of_a_shown_value_finds_it(declaration, spelling, stem, key):
    files = {
        "schemas/Gr.yaml": f"variables: {{x: {declaration}}}",
        "schemas/jobs/j.yaml": "uses: [{group: Gr, prefix: my_}]",
        f"environments/Dev/{stem}.yaml": f"{key}: {spelling}\n".encode(),
    }
    assert {problem.code for problem in errors(problems(files))} <= {"missing-value"}
    whole = snapshot(files)
    [(_, [(_, definition)])] = by_parsing_all(whole, [""])
    shown = f"Gr.x {describe(definition)}".casefold().split()

    for word in {w[start : start + size] for w in shown for start in range(len(w)) for size in (1, 4, 99)}:
        assert finding.search(whole, [word], 9) == by_parsing_all(whole, [word]) != [], word


@given(estates())
def test_nothing_is_missed_or_out_of_order(files):
    whole = snapshot(files)
    for words in ["a.x", "b", "3", "expr", "b.u 2", "job a.y", "=="]:
        assert finding.search(whole, words.split(), 9) == by_parsing_all(whole, words.split())
    for key in KEYS:
        setting = [p for p in whole.places("Dev") if not p.group and key in whole.settings(p).definitions]
        assert [p for p in overriding(whole, [key]).values() if p in setting] == setting


@pytest.mark.parametrize(
    ("words", "groups"), [("g7.production", 1), ("pool", 32), ("customer17", 1), ("5433", 0), ("nowhere", 0)]
)
def test_a_search_parses_only_enough_for_its_page(words, groups):
    files = estate.documents()
    whole, read = snapshot(files), set()
    whole.documents.read = lambda path: read.add(path) or whole.contents[path]

    found = finding.search(whole, [words], 51)

    assert sum(path.startswith("schemas/g") for path in read) <= groups
    assert found == by_parsing_all(whole, [words])[:51]


def test_the_letters_that_fold_to_ascii_are_all_known():
    letters = map(chr, range(128, sys.maxunicode + 1))

    assert "".join(letter for letter in letters if min(letter.casefold()) < "\x80") == FOLDING_TO_ASCII
