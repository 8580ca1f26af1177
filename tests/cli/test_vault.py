"""The commands against a real Vault."""

import socket

import pytest

from tests.support.workspaces import one_group

CANARY = "canary4711"
EXPORT = ("export", "--env", "Dev", "--format", "json")


def test_the_examples_staging_reads_vault(example, vault):
    vault.write("secret/staging/hr", {"password": CANARY})
    env = vault.environ("secret/staging/hr")

    assert example.spawn("get", "password", "--env", "Staging", "--reveal", env=env).out == f"{CANARY}\n"


def test_what_comes_from_vault_is_secret_unasked_and_typed_by_the_schema(folder, vault):
    path = f"secret/{vault.unique()}"
    vault.write(path, {"port": "010", "text": "1e3", "number": 5, "list": ["a"]})
    schema = "port: {type: port}\ntext: {}\nnumber: {}\nlist: {type: list}"
    folder.write(
        one_group(schema, "".join(f"{k}: {{vault: {path}#{k}}}\n" for k in ("port", "text", "number", "list")))
    )
    env = vault.environ(path)

    assert folder.ok(*EXPORT, "--reveal", env=env).json == {"list": ["a"], "number": "5", "port": 10, "text": "1e3"}
    assert set(folder.ok(*EXPORT, "--mask", env=env).json.values()) == {"********"}


@pytest.mark.parametrize(
    ("situation", "status", "said"),
    [("missing", 1, "no secret"), ("denied", 4, "does not let"), ("sealed", 3, "sealed"), ("unreachable", 3, "reach")],
)
def test_each_failure_has_its_status_and_its_place(folder, vault, situation, status, said):
    path = f"secret/{vault.unique()}"
    folder.write(one_group("x: {required: false, default: d}", f"x: {{vault: {path}#k}}"))
    env = vault.environ("secret/other" if situation == "denied" else path)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        if situation == "unreachable":
            env["VAULT_ADDR"] = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        if situation == "sealed":
            with vault.sealed():
                result = folder.run(*EXPORT, "--reveal", env=env)
        else:
            result = folder.run(*EXPORT, "--reveal", env=env)

    assert (result.status, result.out) == (status, "")
    assert "environments/Dev/g.yaml:1: g.x in Dev" in result.err
    assert said in result.err
    assert env["VAULT_TOKEN"] not in result.err


def test_credentials_are_created_once_and_only_for_a_runner_that_gets_them(folder, vault, postgres):
    mount = vault.mount_database(postgres)
    references = f"user: {{vault: {mount}/creds/etl#username}}\npassword: {{vault: {mount}/creds/etl#password}}"
    folder.write(one_group("user: {}\npassword: {secret: true}\nn: {type: int, default: 1}", references))
    env = vault.environ(f"{mount}/creds/etl")

    def users():
        return postgres.query(f"SELECT rolname FROM pg_roles WHERE rolname LIKE '{mount}%'")

    for looking in (["validate", "--live"], EXPORT[:3], [*EXPORT, "--mask"], ["explain", "user", "--env", "Dev"]):
        folder.ok(*looking, env=env)
    assert folder.run(*EXPORT, env=env).status == 2
    assert folder.run(*EXPORT, "--reveal", "--set", "n=x", env=env).status == 1
    assert users() == []

    found = folder.ok(*EXPORT, "--reveal", env=env).json
    assert postgres.accepts(found["user"], found["password"])
    assert len(users()) == 1
