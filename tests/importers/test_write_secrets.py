"""`ctx import --write-secrets`, against a real Vault, with a dotenv file as the source."""

import pytest
from hvac.api.secrets_engines import KvV2

from tests.support.vault import unique

SECRET = "hunter2-Zq8"


@pytest.fixture
def run(folder, vault):
    source = folder.root.parent / ".env.production"
    source.write_text(f"HOST=db\nDB_PASSWORD='{SECRET}'\nURL=ftp://u:{SECRET}2@h\n")
    root = {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.root_token}

    def run(prefix, *flags, env=root):
        result = folder.run("import", "dotenv", source, "--vault-prefix", prefix, "--write-secrets", *flags, env=env)
        assert SECRET not in str((result, folder.tree()))
        return result

    return run


def exported(folder, vault, prefix):
    flags = "--env", "production", "--format", "json", "--reveal"
    return folder.ok("export", *flags, env=vault.environ(f"{prefix}/*")).json


@pytest.mark.parametrize("version", [1, 2])
def test_secrets_are_added_and_never_replaced(folder, vault, run, version):
    vault.mount_kv(mount := unique("kv"), version)
    path = f"{mount}/etl/production/context"
    vault.write(path, {"DB_PASSWORD": "rotated", "ratio": 0.5})

    states = [entry["state"] for entry in run(f"{mount}/etl", "--format", "json").json["references"]]

    assert states == ["Vault has another", "stored"]
    assert exported(folder, vault, mount) == {"HOST": "db", "DB_PASSWORD": "rotated", "URL": f"ftp://u:{SECRET}2@h"}
    assert "'ratio': 0.5" in str(vault.call("GET", vault.api_path(path)))


def test_the_remembered_prefix_is_the_place(folder, vault, run):
    (source := folder.root.parent / "more.env").write_text(f"FTP_PASSWORD={SECRET}3\n")
    again = "import", "dotenv", source, "--env=production", "--write-secrets"
    root = {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.root_token}
    before = folder.tree()
    assert "needs a Vault path" in folder.run(*again, env=root).err
    assert folder.tree() == before

    run(prefix := f"secret/{unique()}")
    folder.ok(*again, env=root)

    assert exported(folder, vault, prefix)["FTP_PASSWORD"] == f"{SECRET}3"


def test_a_changed_password_is_not_stored_where_another_variable_reads_the_old_one(folder, vault):
    source, prefix = folder.root.parent / ".env.production", f"secret/{unique()}"
    root = {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.root_token}
    source.write_text(f"A_PASSWORD={SECRET}\nB_PASSWORD={SECRET}\n")
    folder.ok("import", "dotenv", source, "--vault-prefix", prefix)
    source.write_text("B_PASSWORD=changed-1\n")

    folder.ok("import", "dotenv", source, "--write-secrets", env=root)
    folder.ok("import", "dotenv", source, "--write-secrets", "--overwrite", env=root)
    source.write_text(f"A_PASSWORD={SECRET}\n")
    folder.ok("import", "dotenv", source, "--write-secrets", env=root)

    assert exported(folder, vault, prefix) == {"A_PASSWORD": SECRET, "B_PASSWORD": "changed-1"}


def test_another_writers_secret_is_not_lost(folder, vault, run, monkeypatch):
    prefix, write, raced = f"secret/{unique()}", KvV2.create_or_update_secret, []

    def racing(*arguments, **options):
        if not raced:
            raced.append(vault.write(f"{prefix}/production/context", {"DB_PASSWORD": "theirs"}))
        return write(*arguments, **options)

    monkeypatch.setattr(KvV2, "create_or_update_secret", racing)
    assert run(prefix).status == 0
    assert exported(folder, vault, prefix)["DB_PASSWORD"] == "theirs"


@pytest.mark.parametrize("cause", ["dry-run", "refused", "read-only-login"])
def test_nothing_is_written_anywhere(folder, vault, run, cause):
    prefix = f"secret/{unique()}"
    folder.write({"schemas/context.yaml": "variables: {HOST: {type: url}}"} if cause == "refused" else {})
    before = folder.tree()
    login = {"env": vault.environ(f"{prefix}/*")} if cause == "read-only-login" else {}

    result = run(prefix, *["--dry-run"][: cause == "dry-run"], **login)

    assert result.status == {"dry-run": 0, "refused": 1, "read-only-login": 4}[cause]
    assert folder.tree() == before
    assert vault.request("GET", vault.api_path(f"{prefix}/production/context")).status_code == 404


def test_a_plain_env_file_needs_an_environment(folder):
    (source := folder.root.parent / ".env").write_text("A=1\n")
    assert "--env" in folder.run("import", "dotenv", source).err
