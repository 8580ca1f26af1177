"""`ctx secret set`."""

import os
import subprocess
import sys

import pytest

from configsvc.model import limits
from tests.support.sealing import SECRET, Keyed
from tests.support.workspaces import CTX, clean_environ

PEM = "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n"


@pytest.mark.parametrize(
    ("given", "value"),
    [
        pytest.param(b"pw", "pw", id="printf"),
        pytest.param(b"pw\n", "pw", id="echo"),
        pytest.param(b"pw\r\n", "pw", id="windows-pipe"),
        pytest.param(b"pw\r\n\r\n", "pw", id="powershell-piping-a-file"),
        pytest.param("pä\r\n".encode("utf-8-sig"), "pä", id="byte-order-mark"),
        pytest.param("pä\r\n".encode("utf-16"), "pä", id="powershell-file"),
        pytest.param(PEM.encode(), PEM, id="pem"),
        pytest.param(b"a\r\nb", "a\r\nb", id="several-windows-lines"),
        pytest.param(b"{env: HOME}\n", "{env: HOME}", id="like-a-reference"),
        pytest.param(b"null", "null", id="the-word-null"),
        pytest.param(b"x" * limits.VALUE_BYTES + b"\n", "x" * limits.VALUE_BYTES, id="longest"),
    ],
)
def test_a_job_gets_what_was_piped(keyed, given, value):
    assert keyed.seal("s", given).both == "Changed environments/Dev/g.yaml\n"
    assert keyed.opened("s") == value


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        pytest.param("", b"", "is empty", id="nothing"),
        pytest.param("", b" \r\n", "only white space", id="blank"),
        pytest.param("", b"a\0b", "not text", id="binary"),
        pytest.param("", "pä".encode("cp850"), "not in UTF-8", id="code-page"),
        pytest.param("", b"x" * (limits.VALUE_BYTES + 1), "limit", id="too-long"),
        pytest.param("", b"-----BEGIN AGE ENCRYPTED FILE-----\n", "encrypted with age", id="encrypted-already"),
        pytest.param("type: int", SECRET, "whole number", id="type"),
        pytest.param("type: list, items: int", f"1, {SECRET}", "item 2", id="item"),
        pytest.param("min_length: 20", SECRET, "min_length", id="length"),
        pytest.param("pattern: '[0-9]+'", SECRET, "pattern", id="pattern"),
    ],
)
@pytest.mark.parametrize("marked", ["true", "false"])
def test_a_bad_value_is_refused_without_being_quoted(tmp_path, marked, declared, given, message):
    keyed = Keyed(tmp_path / "workspace", f"s: {{secret: {marked}, required: false, {declared}}}")

    assert message in keyed.refusal("set", "s", "--env", "Dev", stdin=given)


def test_a_named_code_page_is_used(keyed):
    keyed.ok("secret", "set", "s", "--env", "Dev", stdin="pä".encode("cp850"), env={"CTX_ENCODING": "cp850"})

    assert keyed.opened("s") == "pä"


def test_a_rule_of_a_job_is_checked(keyed):
    rule = "{check: 'g.s == null || !g.s.contains(\"-\")', message: No hyphens}"
    keyed.write({"schemas/jobs/j.yaml": f"uses: [g]\nrules: [{rule}]"})

    assert "No hyphens" in keyed.refusal("set", "s", "--env", "Dev", stdin=SECRET)
    keyed.seal("s", "plain")


@pytest.mark.parametrize(
    "arguments",
    [(f"s={SECRET}",), ("s", SECRET), ("s", f"--value={SECRET}"), ("s", f"--{SECRET}"), ("s", "--", SECRET)],
)
def test_a_value_in_an_argument_is_refused_and_not_echoed(keyed, arguments):
    assert "standard input" in keyed.refusal("set", "--env", "Dev", *arguments, stdin="other")


@pytest.mark.parametrize(
    ("selection", "file"),
    [
        ((), "g"),
        (("--job", "j"), "jobs/j"),
        (("--job", "j", "--instance", "night"), "jobs/j/night"),
        (("--customer", "acme"), "customers/acme"),
        (("--customer", "acme", "--job", "j"), "customers/acme/j"),
    ],
)
def test_it_writes_where_ctx_set_does_and_keeps_comments(keyed, selection, file):
    keyed.ok("set", "s={env: OLD}", "--env", "Dev", *selection)
    path = f"environments/Dev/{file}.yaml"
    keyed.write({path: keyed.text(path).replace("\n", "  # why\n")}).seal("s", SECRET, *selection)

    assert keyed.text(path).endswith("}  # why\n")
    assert keyed.opened("s", *selection) == SECRET
    assert not any(SECRET.encode() in (content or b"") for content in keyed.tree().values())


def test_a_variable_that_is_not_secret_is_sealed_with_a_warning(tmp_path):
    keyed = Keyed(tmp_path / "workspace", "s: {required: false}")

    assert "Add `secret: true`" in keyed.seal("s", SECRET).err
    assert keyed.opened("s") == SECRET


def test_a_json_variable_must_be_secret(tmp_path):
    keyed = Keyed(tmp_path / "workspace", "s: {type: json, required: false}, t: {type: json, secret: true}")

    assert "Add `secret: true`" in keyed.refusal("set", "s", "--env", "Dev", stdin="{}")
    assert "JSON" in keyed.refusal("set", "t", "--env", "Dev", stdin="{" + SECRET)
    keyed.seal("t", '{\n "a": 1\n}\n')
    assert keyed.opened("t") == {"a": 1}


def test_the_space_that_windows_echo_adds_is_kept_with_a_warning(keyed):
    assert "white space" in keyed.seal("s", "pw \r\n").err
    assert keyed.opened("s") == "pw "


def test_keys_are_not_inherited(keyed):
    keyed.write({"environments/Kid.yaml": "extends: Dev"})

    assert "ctx secret keygen --env Kid" in keyed.refusal("set", "s", "--env", "Kid", stdin=SECRET)


def test_a_mistyped_key_is_not_skipped(keyed):
    keyed.write({"environments/Dev.yaml": f"seal_to: [{keyed.public['Dev']}, {keyed.public['Prod'][:-1]}]"})

    assert "public key" in keyed.refusal("set", "s", "--env", "Dev", stdin=SECRET)


def typed_at_a_terminal(folder, *lines):
    """Answer each prompt in a pseudo-terminal, and return the exit status and all that the terminal showed."""
    ours, theirs = os.openpty()
    command = [CTX, "secret", "set", "s", "--env", "Dev"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    # The leader of a new session takes the first terminal that it opens as its own.
    own_terminal = f"import os, sys; open({os.ttyname(theirs)!r}, 'r+b', 0); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", own_terminal, *command],
        cwd=folder.root,
        env=clean_environ(),
        start_new_session=True,
        **streams,
    ) as process:
        os.close(theirs)
        shown = b""
        try:
            for prompt, line in zip((b"Value of g.s:", b"Repeat it:"), lines, strict=True):
                while prompt not in shown:
                    shown += os.read(ours, 1024)
                os.write(ours, f"{line}\n".encode())
            while chunk := os.read(ours, 1024):
                shown += chunk
        except OSError:
            pass  # The command has closed the terminal.
    os.close(ours)
    return process.returncode, shown.decode()


def test_the_prompt_hides_and_confirms_the_value(keyed):
    status, shown = typed_at_a_terminal(keyed, SECRET, SECRET)

    assert (status, SECRET in shown, keyed.opened("s")) == (0, False, SECRET)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        pytest.param((SECRET, "other"), "differ", id="typo"),
        pytest.param((PEM, PEM), "got several", id="pasted-key"),
        pytest.param((f"a\n{SECRET}\x16",) * 2, "got several", id="pasted-without-a-last-line-break"),
        pytest.param(("", ""), "is empty", id="empty"),
        pytest.param(("x" * 5000,) * 2, "cut it short", id="longer-than-a-terminal-takes"),
    ],
)
def test_the_prompt_refuses(keyed, lines, message):
    before = keyed.tree()
    status, shown = typed_at_a_terminal(keyed, *lines)

    assert (status, keyed.tree()) == (1, before)
    assert message in shown
    assert SECRET not in shown


def test_a_password_in_the_place_of_the_name_is_not_quoted(keyed):
    assert "no variable of that name" in keyed.refusal("set", SECRET, "--env", "Dev", stdin="x")


def test_the_command_that_sets_an_empty_value_works(keyed):
    refusal = keyed.refusal("set", "s", "--env", "Dev", "--job", "j", stdin="")

    keyed.ok(*refusal.split("`")[1].split()[1:])
    assert "s:" in keyed.text("environments/Dev/jobs/j.yaml")


def test_one_value_is_sealed_for_each_of_several_environments(keyed):
    keyed.seal("s", SECRET, "--env", "Prod", "--env", "dev")

    for name in ("Dev", "Prod"):
        assert keyed.ok("get", "g.s", "--env", name, "--reveal", env=keyed.holding(name)).out == f"{SECRET}\n"
    keyed.ok("validate")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        pytest.param({"environments/Prod.yaml": ""}, "seal_to", id="no-key"),
        pytest.param(
            {"schemas/g.yaml": "variables: {s: {secret: true}}\nrules: [{check: size(s) > 20, environments: [Prod]}]"},
            "size(s) > 20",
            id="rule",
        ),
    ],
)
def test_no_environment_gets_a_value_that_one_of_them_refuses(keyed, files, message):
    assert message in keyed.write(files).refusal("set", "s", "--env", "Dev", "--env", "Prod", stdin=SECRET)
