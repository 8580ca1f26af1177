"""An edit changes the bytes of its own entry, or is refused."""

import codecs

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.editing import Editable
from configsvc.model.problems import Refusal
from tests.support.awkward import texts


def edited(text, changes):
    document = Editable("f.yaml", text.encode())
    document.change({tuple(path.split("/")): value for path, value in changes.items()})
    return document.content.decode()


def rows(**named):
    return pytest.mark.parametrize(("before", "changes", "after"), named.values(), ids=named)


@rows(
    aligned_with_comment=("a:    1   # why\nbb:   ~\n", {"a": "2"}, "a:    2   # why\nbb:   ~\n"),
    windows_lines=("a: 1\r\n", {"a": "2", "b": "3"}, "a: 2\r\nb: 3\r\n"),
    old_mac_lines=("a: 1\r", {"b": "3"}, "a: 1\rb: 3\r"),
    no_final_newline=("a: 1", {"b": "2"}, "a: 1\nb: 2"),
    non_ascii_before=("{é🔑: ü, a: 1}\n", {"a": "2"}, "{é🔑: ü, a: 2}\n"),
    ends_in_no_break_space=("a: x\xa0\n", {"a": "2"}, "a: 2\n"),
    empty_value=("a:\nb:  # later\n", {"a": "1", "b": "2", "c": "3"}, "a: 1\nb: 2  # later\nc: 3\n"),
    quoted_key=('"a" : 1\n', {"a": "2"}, '"a" : 2\n'),
    block_text=("a: | # pem\n  x\n  y\n\nb: 1\n", {"a": "2"}, "a: 2 # pem\n\nb: 1\n"),
    after_block_text=("a: >\n  x \n\n# end\n", {"b": "2"}, "a: >\n  x \nb: 2\n\n# end\n"),
    after_kept_blank_lines=("a: |+\n  x\n\n", {"b": "2"}, "a: |+\n  x\n\nb: 2\n"),
    block_reference=("a:  # why\n  env: X\nb: 1\n", {"a": "2"}, "a: 2  # why\nb: 1\n"),
    unindented_list=("a:\n- x\n- y\nb: 1\n", {"a": "[z]"}, "a: [z]\nb: 1\n"),
    unused_anchor=("a: &x 1\n", {"a": "2"}, "a: &x 2\n"),
    alias=("a: &x 1\nb: *x\n", {"b": "2"}, "a: &x 1\nb: 2\n"),
    merged_key=("a: &x {k: 1}\nb:\n  <<: *x\n", {"b/k": "2"}, "a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n"),
    json_file=('{"a":1}', {"a": "2", "b": "3"}, '{"a":2, b: 3}'),
    empty_file=("", {"a/b": "1"}, "a:\n  b: 1\n"),
    only_a_comment=("# none", {"a": "1"}, "# none\na: 1\n"),
    only_markers=("---\n# none\n...\n", {"a": "1"}, "---\n# none\na: 1\n...\n"),
    only_a_start=("---", {"a": "1"}, "---\na: 1\n"),
    only_braces=("# none\n{}\n", {"a": "1"}, "# none\na: 1\n"),
    before_end_marker=("---\na: 1\n...\n", {"b": "2"}, "---\na: 1\nb: 2\n...\n"),
    own_indentation=("v:\n    a: 1\n", {"v/b": "2", "w": "3"}, "v:\n    a: 1\n    b: 2\nw: 3\n"),
    into_nothing=("v:  # none\n", {"v/a": "1"}, "v:  # none\n  a: 1\n"),
    into_braces_in_braces=("v: {a: {}, b}\n", {"v/a/k": "1", "v/b": "2"}, "v: {a: {k: 1}, b: 2}\n"),
)
def test_set(before, changes, after):
    assert edited(before, changes) == after


@rows(
    comment_above_stays=("# about\na: 1  # why\nb: 2\n", {"a": None}, "# about\nb: 2\n"),
    mixed_line_ends=("a: 1\r\nb: 2\nc: 3\n", {"b": None}, "a: 1\r\nc: 3\n"),
    no_final_newline=("a: 1\r\nb: 2", {"b": None}, "a: 1"),
    last_after_block_text=("a: |\n  x\nb: 2", {"b": None}, "a: |\n  x\n"),
    block_text=("a: |\n  x\n\nb: 2\n", {"a": None}, "\nb: 2\n"),
    only_entry=("---\na: 1\n", {"a": None}, "---\n"),
    only_nested_entry=("v:  # why\n  a: 1\n", {"v/a": None}, "v: {}  # why\n"),
    first_in_braces=("{a: 1, b: 2}", {"a": None}, "{b: 2}"),
    last_two_in_braces=("{a: 1, b: 2, c: 3}", {"b": None, "c": None}, "{a: 1}"),
    all_in_braces=("v: {a: 1, b: 2,}", {"v/a": None, "v/b": None}, "v: {}"),
    braces_over_lines=("{\n a: 1, # one\n b: 2 # two\n}", {"b": None}, "{\n a: 1, # one\n}"),
    one_for_another=("v: {a: 1}\n", {"v/a": None, "v/b": "2"}, "v: {b: 2}\n"),
    not_there=("a: [1]\nb: |\n  x\n", {"c": None, "a/x": None, "b/x": None}, "a: [1]\nb: |\n  x\n"),
)
def test_remove(before, changes, after):
    assert edited(before, changes) == after


@rows(
    used_anchor=("a: &x 1\nb: *x\n", {"a": "2"}, "cannot-edit"),
    inside_an_alias=("a: &x {k: 1}\nb: *x\n", {"b/j": "2"}, "cannot-edit"),
    anchor_removed=("a: &x 1\nb: *x\n", {"c": "3", "a": None}, "cannot-edit"),
    merged_key_removed=("a: &x {k: 1}\nb: {<<: *x}\n", {"b/k": None}, "cannot-edit"),
    unended_block_text=("a: |\n  x", {"b": "2"}, "cannot-edit"),
    prose_instead_of_entries=("host=a\nport=1\n", {"a": "1"}, "bad-shape"),
    list_instead_of_entries=("- a\n", {"a": "1"}, "bad-shape"),
    too_large=(f"a: {'x' * 600_000}\n", {"b": "x" * 600_000}, "limit"),
)
def test_a_refused_change_leaves_the_document(before, changes, after):
    document = Editable("f.yaml", before.encode())
    with pytest.raises(Refusal) as caught:
        document.change({tuple(path.split("/")): value for path, value in changes.items()})
    assert [(problem.code, problem.file) for problem in caught.value.problems] == [(after, "f.yaml")]
    assert document.content == before.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_encoding_and_its_mark_stay(encoding):
    document = Editable("f.yaml", "\ufeffa: é\r\n".encode(encoding))
    document.change({("a",): "ü", ("b",): "🔑"})
    assert document.content == "\ufeffa: ü\r\nb: 🔑\r\n".encode(encoding)


def test_a_file_of_only_a_mark_takes_entries():
    document = Editable("f.yaml", codecs.BOM_UTF8)
    document.set(("a",), "1")
    assert document.content == codecs.BOM_UTF8 + b"a: 1\n"


@rows(
    as_typed=("a: {env:  'X'}\n", "a", "{env:  'X'}"),
    block_reference=("a:\n  env: X\n", "a", "{env: X}"),
    json_text_that_looks_like_a_number=('a:\n  x: "1"\n  y: 1\n', "a", '{x: "1", y: 1}'),
    comma=("a: x, y\n", "a", '"x, y"'),
    block_text=("a: |\n  x\n", "a", '"x\\n"'),
    alias=("b: &x [1]\na: {k: *x}\n", "a", "{k: [1]}"),
    merged=("b: &x {k: '1'}\na: {<<: *x}\n", "a/k", '"1"'),
    nothing=("a:\n", "a", "null"),
)
def test_source_is_one_line_that_means_the_same_anywhere(before, changes, after):
    assert Editable("f.yaml", before.encode()).source(tuple(changes.split("/"))) == after


@rows(
    quotes_and_anchor=("a: [&x 'Old', *x, Older]\n", "New", "a: [&x 'New', *x, Older]\n"),
    folded_text=("a: >\n  x ==\n  Old\n", "New", "a: >\n  x ==\n  New\n"),
    two_words=('a: x == "Old"\n', "New one", 'a: x == "New one"\n'),
    needs_quotes=("a: Old\n", "null", 'a: "null"\n'),
)
def test_rewrite_keeps_the_style(before, changes, after):
    document = Editable("f.yaml", before.encode())
    document.rewrite(lambda _, text: text if text == "Older" else text.replace("Old", changes))
    assert document.content.decode() == after


@settings(max_examples=300)
@given(texts | st.text("0123456789.:-_+eExob Tnul", max_size=10))
def test_any_text_reads_back_here_and_in_other_tools(text):
    written = edited("a: 1\nb: {c: 1}\n", dict.fromkeys(["a", "b/c"], yaml_text.string(text)))
    assert Editable("f.yaml", written.encode()).data == yaml.safe_load(written) == {"a": text, "b": {"c": text}}


VALUES = [
    *(" 1", "     ~   # aligned", "", "  # empty", " 'it''s # é🔑'", ' "two\n  lines"', " plain\n  folded"),
    *(" |\n  x\n\n  # no comment", " >- # folded\n  x", " {env: X,\n  default: y}", " [a, b]  # list"),
    *("\n  env: X  # why\n  default: y", "\n- a\n- b"),
]
ABOVE = ["", "", "# above\n", "\n", "\n# Łódź\n"]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from(ABOVE), st.sampled_from(VALUES), st.sampled_from("ksr")), max_size=5),
    st.sampled_from(["", "---\n", "%YAML 1.1\n--- # start\n"]),
    st.sampled_from(["", "# end\n", "...\n"]),
    st.sampled_from(["\n", "\r\n"]),
    texts,
)
def test_entries_that_are_kept_keep_every_byte(entries, head, tail, newline, text):
    """Each entry is kept, set or removed, and one is added."""
    assume(entries or head or tail != "...\n")  # YAML has no end without a start.
    pieces = [(above, f"k{n}:{value}\n", fate) for n, (above, value, fate) in enumerate(entries)]
    before = (head + "# top\n" + "".join(above + body for above, body, _ in pieces) + tail).replace("\n", newline)
    fates = {f"k{n}": fate for n, (_, _, fate) in enumerate(entries) if fate != "k"} | {"new": "s"}

    after = edited(before, {key: yaml_text.string(text) if fate == "s" else None for key, fate in fates.items()})

    expected = (yaml.safe_load(before) or {}) | dict.fromkeys(fates, text)
    assert list(yaml.safe_load(after).items()) == [item for item in expected.items() if fates.get(item[0]) != "r"]
    position = 0
    for piece in [head, "# top\n", *(above + (body if fate == "k" else "") for above, body, fate in pieces), tail]:
        position = after.index(piece.replace("\n", newline), position) + len(piece)
    assert "\n" not in after.replace(newline, "")


KEYS = st.sampled_from(["a", "b", "db.host", "é"])
TREES = st.recursive(st.sampled_from(["x", "y z", ["x"]]), lambda inner: st.dictionaries(KEYS, inner), max_leaves=8)


@settings(max_examples=300)
@given(st.dictionaries(KEYS, TREES), st.sampled_from([True, False, None]), st.sampled_from([12, 80]), st.data())
def test_a_run_of_nested_edits_agrees_with_a_dict(model, braces, width, data):
    document = Editable("f.yaml", yaml.dump(model, default_flow_style=braces, width=width, encoding="utf-8"))
    for keys in data.draw(st.lists(st.lists(KEYS, min_size=1, max_size=3), max_size=6)):
        value, parent = data.draw(st.none() | TREES), model
        for key in keys[:-1]:
            if not isinstance(parent.get(key), dict):
                parent = {} if value is None else parent
                parent[key] = {}
            parent = parent[key]
        parent.pop(keys[-1], None)
        parent.update({} if value is None else {keys[-1]: value})
        try:
            document.change({tuple(keys): None if value is None else yaml_text.flow(value)})
        except Refusal:
            assert b"*id" in document.content
            return
        assert (yaml.safe_load(document.content) or {}) == model


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param("", "k: [n]\n", id="empty-file"),
        pytest.param("k:\n", "k: [n]\n", id="empty-entry"),
        pytest.param("k: []  # why\n", "k: [n]  # why\n", id="empty-list"),
        pytest.param("k: a  # Ann\n", "k: [a, n]  # Ann\n", id="single-value"),
        pytest.param("k: [a,  b]  # why\n", "k: [a,  b, n]  # why\n", id="one-line"),
        pytest.param("k:\r\n  - a  # Ann\r\nz: 1\r\n", "k:\r\n  - a  # Ann\r\n  - n\r\nz: 1\r\n", id="block"),
        pytest.param("k:\n# Ann\n- a", "k:\n# Ann\n- a\n- n", id="block-without-indent-or-last-line-break"),
        pytest.param("k: [\n  a  # Ann\n]\n", "k: [\n  a,  # Ann\n  n\n]\n", id="brackets-over-lines"),
        pytest.param("k: [\n  a,  # Ann\n]\n", "k: [\n  a,  # Ann\n  n,\n]\n", id="trailing-comma"),
    ],
)
def test_appending_keeps_the_comments_of_a_list(before, after):
    document = Editable("f.yaml", before.encode())
    document.append("k", "n")

    assert document.content.decode() == after
