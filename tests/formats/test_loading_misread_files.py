"""A loaded file whose reader would give a job another value than the one that is meant is refused."""

import pytest

from tests.support.workspaces import one_group

SECRET = "hunter2"
SOPS = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]"


@pytest.fixture
def load(folder):
    folder.write(one_group("a: {default: old}\nport: {default: 1}"))

    def run(file, text):
        return folder.write({file: text.encode()}).run("export", "--env=Dev", "--format=json", "--load", file)

    return run


@pytest.mark.parametrize(
    ("file", "text", "advice"),
    [
        pytest.param("f.env", r'a="D:\bin\tools"', "Double each", id="backspace-and-tab"),
        pytest.param("f.env", r'a="C:\new"', "Double each", id="line-feed-after-a-drive"),
        pytest.param("f.env", r'a="data\in\temp"', "Double each", id="relative-path"),
        pytest.param("f.env", r'a="CORP\tom"', "Double each", id="login"),
        pytest.param("f.env", r'a="%TEMP%\run"', "Double each", id="under-a-windows-variable"),
        pytest.param("f.env", r'a="-Dout=C:\\x -Din=C:\temp"', "Double each", id="inside-a-command"),
        pytest.param("f.env", r"a='\\nas\share'", "Double each", id="share-in-single-quotes"),
        pytest.param("f.env", 'a="C:\\\\out\\"\nport=7"', "Double each", id="escaped-closing-quote"),
        pytest.param("f.properties", "a=C:\\\\out\\\nport=7", "Double it", id="path-swallows-a-line"),
        pytest.param("f.properties", "other=C:\\\\out\\\nport=7", "Double it", id="only-the-swallowed-is-a-variable"),
        pytest.param("f.properties", "a=out\\\n  port: 7", "Double it", id="relative-path-swallows-a-line"),
        pytest.param("f.properties", "a=C:\\\\out\\\n\nport=7", "Double it", id="last-backslash-of-a-path"),
        pytest.param("f.properties", "a=C:\\\\out\\", "Double it", id="at-the-end-of-the-file"),
        pytest.param("f.properties", r"a=C:\\out\temp", "Double each", id="half-doubled"),
        pytest.param("f.properties", r"a=CORP\svc", "Double each", id="dropped-before-a-letter"),
        pytest.param("f.sh", r"a=C:\temp", "NAME='value'", id="shell-drops-it"),
        pytest.param("f", "# Written by ctx in the systemd format\na=CORP\\svc", "drops a backslash", id="systemd"),
        pytest.param("f", '# Written by ctx in the compose format\na="C:\\new"', "each backslash", id="compose"),
        pytest.param("f.env", "a=${HOME}/in", "single quotes", id="reference"),
        pytest.param("f.env", "BASE=/srv\na=$BASE/in", "single quotes", id="bare-reference"),
        pytest.param("f.sh", f"a=$({SECRET})", "does not run", id="command"),
        pytest.param("f.ps1", f'$env:a = "${SECRET}"', "does not run", id="powershell-variable"),
        pytest.param("f.env", f"a={SOPS}\nsops_version=3.13.0", "sops decrypt", id="sops-dotenv"),
        pytest.param("f.json", f'{{"a": "{SOPS}"}}', "sops decrypt", id="sops-json"),
        pytest.param("f.yaml", f"a: {SOPS}", "sops decrypt", id="sops-yaml"),
        pytest.param("f.properties", f'{{\n"data": "{SOPS}"\n}}', "sops decrypt", id="sops-binary"),
        pytest.param("f.env", f'a="encrypted:{"B" * 130}"', "dotenvx decrypt", id="dotenvx"),
        pytest.param("f.properties", "$ANSIBLE_VAULT;1.1;AES256\n6162", "ansible-vault", id="ansible"),
        pytest.param("f.properties", "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl", "age --decrypt", id="age"),
        pytest.param("f.properties", f"dev:\n  a: {SECRET}\nprod:\n  a: y", "ctx import yaml", id="nested-yaml"),
        pytest.param("f.txt", f"[dev]\na={SECRET}\n[prod]\na=y", "file of its own", id="ini-sections"),
        pytest.param("f.properties", "a=x\n#---\nspring.config.activate.on-profile=prod\na=y", '"Dev"', id="profile"),
    ],
)
def test_refused(load, file, text, advice):
    result = load(file, text)

    assert (result.status, result.out) == (1, "")
    assert advice in result.err
    assert SECRET not in result.err


@pytest.mark.parametrize(
    ("file", "text", "value"),
    [
        pytest.param("f.env", r'a="D:\\bin\\tools"', r"D:\bin\tools", id="doubled"),
        pytest.param("f.env", r"a=D:\bin\tools", r"D:\bin\tools", id="without-quotes"),
        pytest.param("f.env", r"a='D:\bin\tools'", r"D:\bin\tools", id="single-quotes"),
        pytest.param("f.env", r'a="D:\data\in"', r"D:\data\in", id="no-escape-in-it"),
        pytest.param(
            "f.env", r'a="-----BEGIN-----\nMII\n-----END-----\n"', "-----BEGIN-----\nMII\n-----END-----\n", id="pem"
        ),
        pytest.param("f.env", r'a="C:\\in\nD:\\in"', "C:\\in\nD:\\in", id="one-path-a-line"),
        pytest.param("f.env", "a='${HOME}'", "${HOME}", id="reference-in-single-quotes"),
        pytest.param("f.env", "a=pa$word", "pa$word", id="dollar-in-a-password"),
        pytest.param("f.env", f"#{SOPS}\na=x", "x", id="encrypted-comment"),
        pytest.param("f.properties", "a=jdbc:x?u=1&\\\n  port=2", "jdbc:x?u=1&port=2", id="continued-url"),
        pytest.param("f.properties", "a=x=1,\\\ny=2", "x=1,y=2", id="continued-list"),
        pytest.param("f.properties", "a=dGV\\\nzdA==", "dGVzdA==", id="continued-base64"),
        pytest.param("f.properties", "a=C:\\\\lo\\\n  ng", "C:\\long", id="continued-path"),
        pytest.param("f.properties", r"a=C:\u0009x", "C:\tx", id="tab-that-is-meant"),
        pytest.param("f.properties", "other:\na: x", "x", id="colons-without-nesting"),
        pytest.param("f.txt", "[db]\na=x\n[web]\nport=1", "x", id="sections-as-headings"),
        pytest.param(
            "f.properties",
            "#---\nspring.config.activate.on-profile=dev\na=x\n#---\nspring.config.activate.on-profile=prod\na=y",
            "x",
            id="profile-of-the-environment",
        ),
    ],
)
def test_read(load, file, text, value):
    assert load(file, text).json == {"a": value, "port": "1"}


def test_a_damaged_line_of_another_job_is_only_a_warning(load):
    result = load("f.env", 'a=x\nother="D:\\bin"')

    assert (result.json["a"], "f.env:2" in result.err) == ("x", True)
