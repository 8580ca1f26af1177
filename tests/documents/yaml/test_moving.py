"""Cutting, pasting and renaming YAML entries."""

import pytest

from configsvc.documents.yaml.moving import Movable
from configsvc.model.problems import Refusal


def document(text):
    return Movable("file.yaml", text.encode())


@pytest.mark.parametrize(
    ("text", "excerpt", "rest"),
    [
        pytest.param("v:\n  a: 1\n  # why\n  x: 2  # so\n", "# why\nx: 2  # so\n", "v:\n  a: 1\n", id="comments"),
        pytest.param("v:\n  # all\n\n  x: 2\n  a: 1\n", "x: 2\n", "v:\n  # all\n\n  a: 1\n", id="heading-stays"),
        pytest.param("v:\n  a: |\n    # t\n  x: 2\n", "x: 2\n", "v:\n  a: |\n    # t\n", id="text-that-looks-like-one"),
        pytest.param("v:\r\n  x:\r\n    b: 1 # in\r\n", "x:\n  b: 1 # in\n", "v: {}\r\n", id="nested-with-crlf"),
        pytest.param("v: {a: 1, x: '2'}\n", "x: '2'\n", "v: {a: 1}\n", id="in-braces"),
        pytest.param("v:\n  a: &n [1]\n  x: *n  # same\n", "# same\nx: [1]\n", "v:\n  a: &n [1]\n", id="alias"),
    ],
)
def test_an_entry_is_cut_with_its_comments(text, excerpt, rest):
    source = document(text)
    assert source.excerpt(("v", "x")) == excerpt
    source.cut([("v", "x")])
    assert source.text == rest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("", "v:\n  # why\n  x:\n    b: 1\n", id="new-document"),
        pytest.param("v:\r\n    a: 1\r\n", "v:\r\n    a: 1\r\n    # why\r\n    x:\r\n      b: 1\r\n", id="own-layout"),
        pytest.param("v: {a: 1}\n", "# why\nv: {a: 1, x: {b: 1}}\n", id="in-braces"),
    ],
)
def test_an_excerpt_is_pasted_in_the_layout_of_the_document(text, expected):
    target = document(text)
    target.paste({("v", "x"): "# why\nx:\n  b: 1\n"})
    assert target.text == expected


def test_a_renamed_key_keeps_its_column():
    edited = document("host:   a  # first\nport:   1\nuser: b\n")
    edited.rename_keys({("host",): "server", ("port",): "port_number", ("user",): "u"})
    assert edited.text == "server: a  # first\nport_number: 1\nu: b\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("u:\n- a # one\n- b # two\n", "# two\nu:\n- z # one\n# new\n- c\n", id="block"),
        pytest.param("u: [a, b]  # both\n", "# new\nu: [z, c]  # both\n", id="brackets"),
    ],
)
def test_items_are_replaced_removed_and_added(text, expected):
    edited = document(text)
    edited.change_items("u", {0: "z", 1: None}, ["# new\n- c\n"])
    assert edited.text == expected


def test_an_anchor_that_others_need_is_not_cut():
    with pytest.raises(Refusal, match="alter other entries"):
        document("a: &n 1\nb: *n\n").cut([("a",)])
