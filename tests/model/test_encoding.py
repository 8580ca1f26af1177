"""Files that are not UTF-8, through each kind of reader."""

import codecs

import pytest

import configsvc
from configsvc.model.encoding import decode, decode_for_search
from configsvc.model.problems import BadValue

CZECH = "Ťuk žluťoučký"  # Windows-1252 has no letter for two of its bytes.
FILES = {
    "schemas/g.yaml": "variables: {name: {parameter: true}, text: {required: false}}",
    "schemas/jobs/j.yaml": "uses: [g]",
    "environments/Dev/g.yaml": "name: x",
    "environments/File/g.yaml": "name: {file: value.txt}",
    "value.txt": CZECH.encode("cp1250"),
    "a.properties": f"name={CZECH}".encode("cp1250"),
    "rows.csv": f"name\n{CZECH}".encode("cp1250"),
}
READERS = {
    "loaded": ["get", "name", "--env", "Dev", "--load", "a.properties"],
    "referenced": ["get", "name", "--env", "File"],
    "rows": ["run", "--env", "Dev", "--job", "j", "--each", "rows.csv", "--", "printenv", "name"],
    "imported": ["import", "properties", "a.properties", "--env", "Dev", "--group", "h"],
}


@pytest.mark.parametrize("command", READERS.values(), ids=READERS)
def test_a_file_that_is_not_windows_1252_either_is_refused(folder, command):
    result = folder.write(FILES).spawn(*command)
    assert result.status
    assert "neither UTF-8 nor valid Windows-1252" in result.err
    assert "ctx.yaml" in result.err


@pytest.mark.parametrize("command", READERS.values(), ids=READERS)
@pytest.mark.parametrize(
    ("files", "env"), [({"ctx.yaml": "encoding: windows-1250"}, {}), ({}, {"CTX_ENCODING": "cp1250"})]
)
def test_the_configured_code_page_applies_to_every_reader(folder, command, files, env):
    result = folder.write(FILES | files).spawn(*command, env=env)
    assert "not UTF-8" not in result.err
    assert CZECH in (folder.text("environments/Dev/h.yaml") if command[0] == "import" else result.out)


def test_python_callers_get_the_same_code_page(folder, monkeypatch):
    monkeypatch.chdir(folder.write(FILES | {"ctx.yaml": "encoding: windows-1250"}).root)
    assert configsvc.fetch("File")["name"] == next(configsvc.watch("File"))["name"] == CZECH
    (folder.root / "ctx.yaml").unlink()
    with pytest.raises(configsvc.Refusal, match="neither UTF-8"):
        configsvc.fetch("File")


def test_a_call_with_its_own_environ_ignores_the_code_page_of_the_process(folder, monkeypatch):
    monkeypatch.chdir(folder.write(FILES).root)
    monkeypatch.setenv("CTX_ENCODING", "cp1250")
    assert configsvc.fetch("File")["name"] == CZECH
    with pytest.raises(configsvc.Refusal, match="neither UTF-8"):
        configsvc.fetch("File", environ={})


def test_an_unknown_code_page_is_refused(folder):
    result = folder.write(FILES).run(*READERS["loaded"], env={"CTX_ENCODING": "cp125"})
    assert 'CTX_ENCODING: Unknown encoding "cp125".' in result.err


@pytest.mark.parametrize("data", [codecs.BOM_UTF8 + b"caf\xe9", codecs.BOM_UTF16_LE + b"a\0b"], ids=["utf-8", "utf-16"])
def test_text_that_does_not_match_its_byte_order_mark_is_refused(data):
    with pytest.raises(BadValue, match="marked as UTF"):
        decode(data)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"host=\x81\x8d\n", id="bytes-of-another-code-page"),
        pytest.param("host=a".encode("utf-16") + b"\n", id="utf-16-with-a-byte-appended"),
        pytest.param("host=です".encode()[:-1], id="utf-8-cut-inside-a-character"),
    ],
)
def test_a_keyword_is_found_in_a_file_that_cannot_be_decoded(data):
    with pytest.raises(BadValue):
        decode(data)
    assert decode_for_search(data).startswith("host=")


def test_a_file_that_no_encoding_fits_gives_only_our_error(folder):
    cut_off = ("name=" + "ジョブの説明です。" * 400).encode()[:-1]
    result = folder.write(FILES | {"a.properties": cut_off}).spawn(*READERS["loaded"])
    assert result.err.startswith("error: ")
    assert "neither UTF-8 nor valid Windows-1252" in result.err
