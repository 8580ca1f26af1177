"""Implicit-load files as sources of `ctx import talend`."""

import pytest

from tests.support.import_sources import exported, import_files

SECRET = "hunter2-Zq8"
VALUES = {"path": "C:\\new\\€", "query": 'a="b";c', "zip": "007", "size": 4}


@pytest.mark.parametrize(
    ("separator", "encoding", "flags"),
    [
        (";", "iso-8859-15", []),
        ("=", "utf-8-sig", []),
        ("|", "utf-8", []),
        ("=>", "utf-16", ["--separator==>"]),
    ],
)
def test_values_have_no_quotes_or_escapes(folder, separator, encoding, flags):
    lines = ["# Note", f"key{separator}value", *(f"{name}{separator}{value}" for name, value in VALUES.items())]
    report = import_files(folder, "talend", {"context_prod.txt": "\r\n".join(lines).encode(encoding)}, *flags)

    assert exported(folder, "prod") == VALUES
    assert ("encoding" in [problem["code"] for problem in report["suspicious"]]) == (encoding == "utf-8")


def test_a_folder_has_a_file_for_each_environment(folder):
    report = import_files(folder, "talend", {f"{e}/db.csv": f"host;{e}\npassword;{SECRET}" for e in ("dev", "prod")})

    assert (report["environments"], report["groups"]) == (["dev", "prod"], {"context": ["host", "password"]})
    assert SECRET not in f"{report} {folder.tree()}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name;dev;prod\na;1;2"),
        ("a.csv", '"a";"1"'),
        ("a.txt", f"a;1\nb={SECRET}"),
        ("a.txt", f"a=>{SECRET}"),
        ("Default.properties", "a=C\\:\\\\new"),
    ],
)
def test_an_ambiguous_file_needs_its_separator(folder, name, text):
    (source := folder.root.parent / name).write_text(text)
    result = folder.run("import", "talend", source, "--env=Test")

    assert (result.status, folder.tree()) == (1, {})
    assert "--separator" in result.err
    assert SECRET not in result.err


def test_a_folder_of_other_files_is_refused(folder):
    (source := folder.root.parent / "notes").mkdir()
    (source / "readme.txt").write_text("Note: read this\na=1")
    (source / "log4j.properties").write_text("level=INFO")

    assert "no Talend context group" in folder.run("import", "talend", source).err
