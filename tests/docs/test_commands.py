"""The command reference is current, and every command has help with an example that works."""

import re
import shlex
import subprocess

import pytest

from scripts.command_reference import PAGE, commands, page
from tests.support.import_sources import write_sources

AUTHOR = {"CTX_AUTHOR": "etl"}
STATE = "variables:\n  mark: {type: int, state: true, default: 0}\n"

# `serve` never ends, and the others would contact the example's hosts. tests/server and tests/connections run them.
RUN_ELSEWHERE = [("ctx", *command.split()) for command in ("serve", "check", "sync", "sync table", "import table")]
RUN_ELSEWHERE += [("ctx", "login"), ("ctx", "logout")]  # tests/commands/login has a server and a provider for them.


@pytest.fixture
def example(example):
    """The example in git, with two revisions published."""
    example.ok("push", "-m", "Start", env=AUTHOR)
    example.ok("set", "hr_db.pool_max=6", "--env", "Test")
    example.ok("push", "-m", "Give Test a larger pool", env=AUTHOR)
    for command in ("init -q -b main", "add .", "-c user.name=etl -c user.email=etl@example.com commit -qm Start"):
        subprocess.run(["git", *command.split()], cwd=example.root, check=True)
    return example


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run: .venv/bin/python scripts/command_reference.py"


@pytest.mark.parametrize(("path", "command"), [pytest.param(*found, id=" ".join(found[0])) for found in commands()])
def test_each_command_has_examples_that_run(example, vault, path, command):
    vault.write("secret/staging/hr", {"password": "canary4711"})
    env = vault.environ("secret/staging/hr")
    example.write({"old.properties": "rate=1\n"})
    example.write({"etl/load.kjb": "<job><entries><entry><sql>${region}</sql></entry></entries></job>"})
    if path[1:2] in (("import",), ("verify",)):
        write_sources(example)
    if path[1:2] == ("verify",):
        example.ok("import", "talend", "talend-project", "--map", "PRD=Production")
    if path[1:3] in (("secret", "set"), ("secret", "reseal")):
        example.ok("secret", "keygen", "-o", "../test.key", "--env", "Test")
    if path[1:2] == ("change",):
        example.ok("protect", "Production")
        example.ok("set", "hr_db.pool_max=19", "--env", "Production")
        assert example.run("push", "-m", "A larger pool", env={"CTX_AUTHOR": "colleague"}).status == 5
    if path[1:] == ("rename", "cancel"):
        example.write({"schemas/jobs/load_orders.yaml": STATE})
        env["CTX_DATABASE_URL"] = f"sqlite:///{example.root}/../named.db"
        example.ok("push", "-m", "Keep state", "--overwrite", env=env)
        example.ok("rename", "customer", "acme", "acme_group", env=env)
    if path[1:] == ("state", "move"):
        example.write({"schemas/jobs/load_orders.yaml": STATE})
        example.ok("state", "set", "mark=1", "--env", "Test", "--job", "load_orders")
        (example.root / "schemas/jobs/load_orders.yaml").rename(example.root / "schemas/jobs/load_sales.yaml")
    if path[1:] == ("rollout", "resume"):
        job = ("run", "--env", "Production", "--job", "load_employees", "--customer", "acme")
        job += ("--set", "hr_db.password=unused", "--")
        example.ok(*job, "true")
        stages = ("--env", "Production", "--first-customer", "acme", "--then", "1d")
        example.ok("rollout", "add", "new_warehouse", "hr_db.port=6432", *stages)
        assert example.run(*job, "false").status == 1
    lines = re.findall(r"^\s+ctx (.*)$", example.ok(*path[1:], "--help").out.partition("Example")[2], re.MULTILINE)

    assert lines
    for line in lines if path not in RUN_ELSEWHERE else ():
        example.ok(*shlex.split(line.partition("&&")[0]), env=env, stdin="canary4711")
