"""The `name=value` lines of a job's results."""

import json
import shutil
import subprocess

import pytest

from configsvc.formats.loading import text_of
from configsvc.formats.results import parse
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD

DATE = "#Fri Jan 02 03:04:05 CET 2026\n"

STORE = """
import java.io.*;
import java.nio.file.*;
import java.util.*;

class Store {
    public static void main(String[] arguments) throws IOException {
        Properties values = new Properties();
        String[] parts = Files.readString(Path.of("values")).split("\\u0001", -1);
        for (int at = 0; at < parts.length; at += 2) values.put(parts[at], parts[at + 1]);
        values.store(new FileOutputStream("stream"), null);
        values.store(new FileOutputStream("commented"), "r\\u00e9sultats\\nsecond=line");
        values.store(Files.newBufferedWriter(Path.of("writer")), "");
    }
}
"""


def values(text):
    return {name: line.value for name, line in parse(text).items()}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        pytest.param("a=1", "1", id="no-final-line-break"),
        pytest.param("a=1 \n", "1", id="cmd-echo-adds-a-space"),
        pytest.param("# note\n\n  a = x y\n", "x y", id="comment-and-padding"),
        pytest.param("a=1\na=2\n", "2", id="last-line-wins"),
        pytest.param("a=x=y # z\n", "x=y # z", id="rest-of-the-line"),
        pytest.param(DATE + 'a="5d8c72"\n', '"5d8c72"', id="etag-stored-by-java"),
        pytest.param('a="x" or "y"\n', '"x" or "y"', id="quotes-inside"),
        pytest.param("a=C:\\new\\table\n", "C:\\new\\table", id="windows-path"),
        pytest.param("a=C:\\out\\\n\n", "C:\\out\\", id="final-backslash"),
        pytest.param("a=\\\\nas\\raw\n", "\\\\nas\\raw", id="network-path"),
        pytest.param("a=D:\\u2026\\#1\n", "D:\\u2026\\#1", id="path-that-has-an-escape"),
        pytest.param('a=["\\u00e9"]\n', '["\\u00e9"]', id="json-keeps-its-escapes"),
        pytest.param(DATE + "a=C\\:\\\\new\n", "C:\\new", id="stored-by-java"),
        pytest.param(DATE + "a=C:\\new\n", "C:\\new", id="added-below-java"),
        pytest.param("a=data\\new\n" + DATE, "data\\new", id="added-above-java"),
    ],
)
def test_a_value_is_read_as_its_writer_meant_it(text, value):
    assert values(text) == {"a": value}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        pytest.param("a;hunter2", "bad-line", id="talends-default-separator"),
        pytest.param("=hunter2", "bad-line", id="no-name"),
        pytest.param('"a=hunter2"', "bad-line", id="cmd-echo-keeps-quotes"),
        pytest.param('a="hunter2=="', "ambiguous-quotes", id="kettles-enclosure"),
        pytest.param("a='hunter2' ", "ambiguous-quotes", id="single-quotes"),
        pytest.param("a=hunter2 03\\:04\\:05", "ambiguous-escape", id="java-without-its-date"),
        pytest.param("a=hunter2\\u00e9", "ambiguous-escape", id="unicode-escape"),
    ],
)
def test_a_line_that_is_not_clear_is_refused_and_not_quoted(line, code):
    with pytest.raises(Refusal) as caught:
        parse(f"b=1\n{line}\n")

    assert [(problem.code, problem.line) for problem in caught.value.problems] == [(code, 2)]
    assert "hunter2" not in repr(caught.value.problems)


def test_what_java_stores_is_read_exactly(tmp_path):
    if not shutil.which("javac"):
        pytest.skip("Java is not installed: this test needs java and javac, version 11 or later")
    data = {name: text for name, text in AWKWARD.items() if not {"\0", "\1"} & set(text)}
    data |= {"größe": "C:\\new\\u0041\\", "at": "2026-01-02 03:04:05", "json": json.dumps({"k": "é\n"})}
    (tmp_path / "values").write_bytes("\1".join(text for pair in data.items() for text in pair).encode())
    (tmp_path / "Store.java").write_text(STORE)

    subprocess.run(["java", "-XX:TieredStopAtLevel=1", "Store.java"], cwd=tmp_path, check=True, timeout=120)

    for name in ("stream", "commented", "writer"):
        assert values(text_of((tmp_path / name).read_bytes())) == data, name
