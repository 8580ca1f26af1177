"""The merge of one document, written with `|` for each line break and `¦` for YAML's own bar."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from configsvc.review.merge.documents import merge, missing_changes

VALUES, SCHEMA = "environments/Dev/g.yaml", "schemas/g.yaml"


def versions(file, *texts):
    return [{} if text is None else {file: text.replace("|", "\n").replace("¦", "|").encode()} for text in texts]


CLEAN = {
    "neighbours": (VALUES, "a: 1|b: 1|", "a: 2|b: 1|", "a: 1|b: 3|", "a: 2|b: 3|"),
    "both-append": (VALUES, "a: 1|", "a: 1||# B|b: 2|", "a: 1||# C|c: 3|", "a: 1||# B|b: 2||# C|c: 3|"),
    "both-prepend": (VALUES, "# Top|a: 1|", "# Top|b: 2|a: 1|", "# Top|c: 3|a: 1|", "# Top|b: 2|c: 3|a: 1|"),
    "both-create": (VALUES, None, "a: 1|", "b: 2|", "a: 1|b: 2|"),
    "both-empty-it": (VALUES, "a: 1|b: 1|", "a: 1|", "b: 1|", ""),
    "comment-and-value": (VALUES, "a: 1|", "a: 1  # why|", "a: 010|", "a: 010  # why|"),
    "two-comments": (VALUES, "a: 1|", "a: 1 # mine|", "a: 1 # theirs|", "# theirs|a: 1 # mine|"),
    "comment-removed": (VALUES, "# Old|a: 1 # old|", "# Old|a: 2 # old|", "a: 1|", "a: 2|"),
    "comment-on-a-deleted-line": (VALUES, "a: 1|b: 1|", "a: 1 # note|b: 1|", "b: 1|", "# note|b: 1|"),
    "reordered": (VALUES, "a: 1|b: 1|c: 1|", "a: 2|b: 1|c: 1|", "c: 1|b: 1|a: 1|", "c: 1|b: 1|a: 2|"),
    "hash-in-a-value": (VALUES, "a: x|", "a: x # c|", 'a: "y # z"|', 'a: "y # z" # c|'),
    "block-text": (VALUES, "a: ¦|  x|b: 1|", "a: ¦ # c|  x|b: 2|", "a: ¦|  # y|  z|b: 1|", "a: ¦ # c|  # y|  z|b: 2|"),
    "comment-in-a-list": (VALUES, "a:|- x|", "a:|- x # c|", "a:|- x|- y|", "a:|- x # c|- y|"),
    "no-final-break": (VALUES, "a: 1", "a: 1|b: 2", "a: 1|c: 3", "a: 1|b: 2|c: 3"),
    "same-value-respelt": (VALUES, "a: x|", "a: y|", "a: 'y'|", "a: y|"),
    "indented": (VALUES, "a: 1|", "a: 1|b: 2|", "---|  a: 3|", "---|  a: 3|  b: 2|"),
    "braces": (VALUES, "{a: 1}|", "{a: 1, b: 2}|", "# c|{a: 3}|", "# c|{a: 3, b: 2}|"),
    "anchor": (VALUES, "a: &x 1|b: *x|", "a: &x 1|b: *x|c: 5|", "a: &x 2|b: *x|", "a: &x 2|b: *x|c: 5|"),
    "lost-anchor": (VALUES, "a: &x 1|", "a: &x 1|b: *x # c|", "a: 2|", "# c|a: 2|b: 1|"),
    "options-in-braces": (
        SCHEMA,
        "variables:|  a: {type: int}|",
        "variables:|  a: {type: int, min: 1} # mine|",
        "variables:|  a: {type: port}|",
        "variables:|  a: {type: port, min: 1} # mine|",
    ),
    "options-in-blocks-reindented": (
        SCHEMA,
        "variables:|  a:|    type: int|",
        "variables:|  a:|    type: int|    # Why|    min: 1|  b: {}|",
        "variables:|    a:|        max: 9|        type: int|",
        "variables:|    a:|        max: 9|        type: int|        # Why|        min: 1|    b: {}|",
    ),
    "rules": (
        SCHEMA,
        "rules:|- check: a|  message: A|- check: b|",
        "rules:|- check: a > 1|  message: A|- check: b|- check: c|",
        "rules:|- check: a # why|  message: A|# D|-|  check: d|  message: D|- check: b|  message: B|",
        "rules:|- check: a > 1 # why|  message: A|# D|-|  check: d|  message: D|- check: b|  message: B|- check: c|",
    ),
    "first-rules": (SCHEMA, "", "rules:|  - check: a|", "rules:|- check: b|", "rules:|  - check: a|  - check: b|"),
    "uses-in-brackets": (SCHEMA, "uses: [a, b]|", "uses: [a, b, c]|", "uses: [b, d] # c|", "uses: [b, c, d] # c|"),
    "no-variable-left": (SCHEMA, "variables:|  a:|  b:|", "variables:|  a:|", "variables:|  b:|", "variables: {}|"),
}


@pytest.mark.parametrize("case", CLEAN)
def test_changes_to_different_things_merge(case):
    base, mine, theirs, expected = versions(*CLEAN[case])

    assert merge(base, mine, theirs) == (expected, [], [])
    assert missing_changes(base, expected, theirs) == []


CONFLICTS = {
    "value": (VALUES, "a: 1|", "a: 2|", "a: 3|", ("a",)),
    "both-add": (VALUES, "", "a: 2|", "a: 3|", ("a",)),
    "deleted": (VALUES, "a: 1|b: 1|", "b: 1|", "a: 3|b: 1|", ("a",)),
    "null-is-not-deleted": (VALUES, "a: 1|", "", "a:|", ("a",)),
    "list-is-one-value": (VALUES, "a: [x]|", "a: [x, y]|", "a: [w, x]|", ("a",)),
    "reference-is-one-value": (VALUES, "a: {env: A}|", "a: {env: B}|", "a: {env: A, default: x}|", ("a",)),
    "quotes-in-json": (VALUES, "a: {n: 1}|", "a: {n: '1'}|", "a: {n: 2}|", ("a",)),
    "file-deleted": (VALUES, "a: 1|", None, "a: 1|b: 2|", ()),
    "option": (
        SCHEMA,
        "variables:|  a: {}|",
        "variables:|  a: {min: 1}|",
        "variables:|  a: {min: 2}|",
        ("variables", "a", "min"),
    ),
    "variable-deleted": (SCHEMA, "variables:|  a:|", "variables: {}|", "variables:|  a: {min: 2}|", ("variables", "a")),
    "rule": (SCHEMA, "rules:|- check: a<5|", "rules:|- check: a<6|", "rules:|- check: a<7|", ("rules", "a<5")),
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_different_changes_to_one_thing_conflict(case):
    *texts, keys = CONFLICTS[case]
    base, mine, theirs = versions(*texts)

    assert [conflict.keys for conflict in merge(base, mine, theirs).conflicts] == [keys]
    assert merge(base, mine, theirs, "mine").documents == mine
    assert merge(base, mine, theirs, "theirs").documents == theirs
    assert missing_changes(base, mine, theirs)


SPELLINGS = ["1", "'x # y'", "[p, q]", "|\n  text\n  # more", "\n  - p\n  - q", "{env: A}", ">+\n  kept\n", "~"]
ENTRY = st.tuples(st.sampled_from(SPELLINGS), st.booleans(), st.booleans())
EDITS = st.dictionaries(st.sampled_from("abcde"), st.none() | ENTRY, max_size=3)


def written(entries, indent):
    lines = []
    for name, (author, (value, is_above, is_beside)) in entries.items():
        first, *rest = f"{name}: {value}".split("\n")
        lines += [f"# {author} above {name}"] * is_above + [first + f" # {author} on {name}" * is_beside, *rest]
    return "".join(f"{' ' * indent * bool(line)}{line}\n" for line in lines)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from("abcd"), ENTRY), EDITS, EDITS, st.randoms(), st.sampled_from(["mine", "theirs"]))
def test_any_merge_has_the_right_data_and_every_new_comment(start, my_edits, their_edits, random, keep):
    def edited(author, edits):
        entries = [(name, (author, entry)) for name, entry in edits.items()]
        entries = list(({name: ("base", entry) for name, entry in start.items()} | dict(entries)).items())
        if edits and random.random() < 0.3:
            random.shuffle(entries)
        return written({name: entry for name, entry in entries if entry[1]}, random.choice([0, 0, 0, 2]))

    texts = edited("base", {}), edited("mine", my_edits), edited("theirs", their_edits)
    base, mine, theirs = ({name: (yaml.safe_load(text) or {}).get(name, ...) for name in "abcde"} for text in texts)
    clashing = {name for name in base if base[name] != mine[name] != theirs[name] != base[name]}
    taken = {name for name in base if mine[name] == base[name] or (name in clashing and keep == "theirs")}
    expected = {name: (theirs if name in taken else mine)[name] for name in base}

    result = merge(*({VALUES: text.encode()} for text in texts), keep)

    text = result.documents[VALUES].decode()
    assert (yaml.safe_load(text) or {}) == {name: value for name, value in expected.items() if value is not ...}
    assert {conflict.keys[0] for conflict in result.conflicts} == clashing
    for author, source in zip(("mine", "theirs"), texts[1:], strict=True):
        assert all(line[line.index(f"# {author}") :] in text for line in source.split("\n") if f"# {author}" in line)
