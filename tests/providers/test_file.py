"""References to files, and loaded files."""

import os
import threading

import pytest

from configsvc.model import limits
from configsvc.providers.registry import Providers
from tests.support.providers import read
from tests.support.workspaces import one_group


@pytest.mark.parametrize(
    ("data", "text"),
    [
        pytest.param(b"pw\n", "pw", id="written-by-echo"),
        pytest.param(b"pw\r\n", "pw", id="saved-on-windows"),
        pytest.param(b" pw ", " pw ", id="spaces-belong-to-it"),
        pytest.param(b"top\r\nend\n\n", "top\r\nend\n", id="only-the-last-line-end-goes"),
        pytest.param(b"", "", id="empty"),
        pytest.param(b"\xef\xbb\xbfpw\n", "pw", id="byte-order-mark"),
        pytest.param("Łódź\r\n".encode("utf-16"), "Łódź", id="redirected-in-powershell"),
        pytest.param("Zürich €".encode("cp1252"), "Zürich €", id="windows-code-page"),
        pytest.param(b"x" * limits.VALUE_BYTES + b"\n", "x" * limits.VALUE_BYTES, id="just-within-the-limit"),
    ],
)
def test_file_gives_its_text(tmp_path, data, text):
    (tmp_path / "value").write_bytes(data)
    assert read("file", "value", tmp_path).reveal() == text


@pytest.mark.parametrize(
    ("target", "code"),
    [
        pytest.param("nope", "file-missing", id="no-such-file"),
        pytest.param("large/inside", "file-missing", id="parent-is-a-file"),
        pytest.param(".", "file-is-folder", id="folder"),
        pytest.param("loop", "file-unreadable", id="link-to-itself"),
        pytest.param("a\0b", "file-unreadable", id="impossible-path"),
        pytest.param("large", "limit", id="too-large"),
        pytest.param("/dev/zero", "limit", id="endless"),
        pytest.param("keystore", "file-not-text", id="binary"),
        pytest.param("${env:UNSET}/large", "path-variable-unset", id="folder-variable-unset"),
        pytest.param("${env:EMPTY}/dev/null", "path-variable-empty", id="empty-variable-would-mean-the-root"),
        pytest.param("${host}/a", "bad-template", id="context-variable-in-path"),
    ],
)
def test_file_that_cannot_be_a_value(tmp_path, target, code):
    (tmp_path / "large").write_bytes(b"x" * (limits.VALUE_BYTES + 1))
    (tmp_path / "keystore").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    (tmp_path / "loop").symlink_to("loop")
    assert read("file", target, tmp_path, EMPTY="").code == code


def test_password_in_place_of_its_path_is_not_shown(tmp_path):
    problem = read("file", "${env:PASSWORD_FILE}", tmp_path, PASSWORD_FILE="hunter2")
    assert problem.message == "The file that PASSWORD_FILE names does not exist."
    assert "hunter2" not in repr(problem)


def test_pipe_without_a_writer_does_not_hang_the_job(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert read("file", "pipe", tmp_path, timeout=0.1).code == "file-timeout"


def test_loaded_file_gives_its_expanded_path_and_expands_only_once(tmp_path):
    (tmp_path / "${env:X}").mkdir()
    (tmp_path / "${env:X}/context.txt").write_bytes(b"a=1\r\n")
    providers = Providers({"DIR": "${env:X}"}, tmp_path)
    assert providers.read_file("${env:DIR}/context.txt") == ("${env:X}/context.txt", b"a=1\r\n")
    assert providers.read_file("${env:X}/context.txt", expand=False) == ("${env:X}/context.txt", b"a=1\r\n")


@pytest.mark.parametrize(
    ("path", "code"),
    [
        pytest.param("nope", "file-missing", id="absent"),
        pytest.param("${env:DIR}/nope", "path-variable-unset", id="variable-unset"),
        pytest.param(".", "file-is-folder", id="folder"),
        pytest.param("/dev/zero", "limit", id="endless"),
    ],
)
def test_only_an_absent_loaded_file_is_missing(tmp_path, path, code):
    assert Providers({}, tmp_path).read_file(path).code == code


def test_load_from_process_substitution_waits_for_its_writer(tmp_path):
    reader, writer = os.pipe()
    content = b"a=1\n" * 50_000

    def produce():
        with open(writer, "wb") as stream:
            stream.write(content)

    threading.Thread(target=produce, daemon=True).start()
    found = Providers({}, tmp_path, timeout=0).read_file(f"/dev/fd/{reader}", expand=False)
    os.close(reader)
    assert found == (f"/dev/fd/{reader}", content)


def test_an_encrypted_file_is_not_taken_for_its_value(folder):
    folder.write(
        one_group("pw: {secret: true}", "pw: {file: pw.enc}") | {"pw.enc": '{"data": "ENC[AES256_GCM,data:x]"}'}
    )
    assert "The file is encrypted with SOPS" in folder.run("get", "pw", "--env", "Dev", "--reveal").err
