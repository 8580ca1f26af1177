"""The example plug-in, as it is installed, against the real sops."""

import json
import sys

import pytest
from pyrage import x25519

from tests.support.awkward import AWKWARD
from tests.support.servers import CANARY, running_server
from tests.support.workspaces import CTX, one_group


def workspace(folder, **targets):
    variables = "".join(f"{name}: {{secret: true}}\n" for name in targets)
    return folder.write(one_group(variables, "".join(f"{n}: {{sops: '{t}'}}\n" for n, t in targets.items())))


def export(folder, environ, *options):
    return folder.spawn("export", "--env=Dev", "--format=json", "--reveal", *options, env=environ)


def stand_in(folder, sops, script, version="sops 3.13.0"):
    """Return OS variables with which `sops` is this shell script."""
    folder.write({"bin/sops": f'#!/bin/sh\n[ "$2" = --version ] && exec echo {version}\n{script}\n'})
    (folder.root / "bin/sops").chmod(0o755)
    return sops.environ | {"PATH": f"{folder.root}/bin:{sops.environ['PATH']}"}


def test_keys_are_read_from_each_format_and_masked(folder, sops):
    sops.write(folder.root / "my secrets/prod.yaml", f"db:\n  password: {CANARY}\n  port: 5432\n")
    sops.write(folder.root / "prod.env", "TOKEN=a=b c\n")
    sops.write(folder.root / "key.pem", "one\ntwo\n")
    yaml = "my secrets/prod.yaml"
    workspace(folder, a=f"{yaml}#db.password", b=f"{yaml}#db.port", c="prod.env#TOKEN", d="key.pem#data")
    table = folder.spawn("export", "--env=Dev", env=sops.environ)

    assert export(folder, sops.environ).json == {"a": CANARY, "b": "5432", "c": "a=b c", "d": "one\ntwo\n"}
    assert table.out.count("********") == 4
    assert CANARY not in table.out + table.err


def test_awkward_text_arrives_unchanged(folder, sops):
    secrets = {f"v{at}": text for at, text in enumerate(AWKWARD.values()) if text.strip()}
    sops.write(folder.root / "prod.json", json.dumps(secrets, ensure_ascii=False))

    assert export(workspace(folder, **{name: f"prod.json#{name}" for name in secrets}), sops.environ).json == secrets


def test_each_failure_has_its_cause_and_quotes_nothing(folder, sops):
    sops.write(folder.root / "prod.yaml", f"password: {CANARY}\n")
    clear = {"clear.yaml": f"password: {CANARY}\n", "bad.env": f"{CANARY}\n"}
    folder.write(clear | {"edited.yaml": f"added_unencrypted: {CANARY}\n{folder.text('prod.yaml')}"})
    workspace(folder, a="prod.yaml#pasword", b="none.yaml#a", c="clear.yaml#a", d="bad.env#a", e="edited.yaml#a")
    result = export(folder, sops.environ)

    assert (result.status, result.out) == (1, "")
    assert 'Did you mean "password"?' in result.err
    assert "sops:none.yaml: there is no such file" in result.err
    assert result.err.count("Check that it is encrypted.") == 2
    assert "sops:edited.yaml: the file was changed without sops" in result.err
    assert CANARY not in result.err


def test_another_key_is_denied_and_a_missing_program_is_named(folder, sops):
    sops.write(folder.root / "prod.yaml", f"password: {CANARY}\n")
    workspace(folder, a="prod.yaml#password")
    denied = export(folder, sops.environ | {"SOPS_AGE_KEY": str(x25519.Identity.generate())})

    assert (denied.status, "no key here opens the file" in denied.err) == (4, True)
    assert "Install SOPS" in export(folder, sops.environ | {"PATH": str(folder.root)}).err


@pytest.mark.parametrize("name", ["--output=x", "//host/share/a.yaml", r"\\host\a.yaml", "https://host/a.yaml"])
def test_a_file_name_is_never_an_option_or_a_host(folder, sops, name):
    result = workspace(folder, a=f"{name}#key").spawn("validate", env=sops.environ)

    assert "Write FILE#KEY" in result.err


def test_a_version_is_refused(folder, sops):
    folder.write(one_group("a: {secret: true}", "a: {sops: prod.yaml#a, version: 2}"))

    assert "{sops: ...} does not take this key" in folder.spawn("validate", env=sops.environ).err


def test_a_file_cannot_choose_a_vault_unless_the_runner_lists_it(folder, sops):
    environ = stand_in(workspace(folder, a="prod.yaml"), sops, 'printf %s "$SOPS_HC_VAULT_ALLOWLIST"')
    folder.write({"prod.yaml": ""})

    assert export(folder, environ).json == {"a": "none"}
    assert export(folder, environ | {"SOPS_HC_VAULT_ALLOWLIST": "listed"}).json == {"a": "listed"}


@pytest.mark.parametrize("version", ["sops 3.12.2", "sops 3.9.0", "unknown flag"])
def test_a_sops_without_the_list_of_vaults_gets_no_file(folder, sops, version):
    environ = stand_in(workspace(folder, a="prod.yaml").write({"prod.yaml": ""}), sops, "echo decrypted", version)
    result = export(folder, environ)

    assert (result.status, result.out, "Install SOPS 3.13 or later" in result.err) == (1, "", True)


def test_a_sops_that_hangs_is_unreachable(folder, sops):
    environ = stand_in(workspace(folder, a="prod.yaml#a").write({"prod.yaml": ""}), sops, "exec sleep 60")

    assert export(folder, environ | {"CTX_TIMEOUT": "1"}).status == 3


def test_a_job_does_not_inherit_the_key_but_a_ctx_inside_it_has_it(folder, sops):
    sops.write(folder.root / "prod.yaml", f"password: {CANARY}\n")
    workspace(folder, a="prod.yaml#password").write({"schemas/plain.yaml": "variables:\n  b: {default: x}\n"})
    inner = [CTX, "get", "g.a", "--env=Dev", "--reveal"]
    job = f"import os, subprocess; print('SOPS_AGE_KEY' in os.environ, flush=True); subprocess.run({inner})"
    result = folder.spawn("run", "--env=Dev", "--group=plain", "--", sys.executable, "-c", job, env=sops.environ)

    assert result.out == f"False\n{CANARY}\n", result.err


def test_a_runner_without_the_plugin_gets_what_the_server_reads(folder, sops, tmp_path):
    sops.write(tmp_path / "prod.yaml", f"password: {CANARY}\n")
    workspace(folder, a=f"{tmp_path}/prod.yaml#password")
    with running_server(f"sqlite:///{tmp_path}/store.db", sops.environ) as server:
        project = server.project()
        assert folder.spawn("push", "-m", "Start", env=sops.environ | project.environ).status == 0

        assert 'Install the package that provides "sops"' in export(folder, project.environ, "--at=1").err
        assert export(folder, sops.environ | project.environ, "--at=1").json == {"a": CANARY}

        assert folder.spawn("allow", "--env=Dev", f"sops:{tmp_path}/*", env=project.environ).status == 0
        assert export(folder, project.environ, "--at=1").json == {"a": CANARY}
        assert CANARY not in folder.spawn("export", "--env=Dev", "--at=1", env=project.environ).out
