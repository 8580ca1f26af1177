"""The manual's examples work, and every command has help with an example that works."""

import re
import shlex
import subprocess

import click
import pytest

from configsvc.cli.main import ctx
from tests.support.import_sources import write_sources
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

AUTHOR = {"CTX_AUTHOR": "etl"}

# `serve` never ends, and the others would contact the example's hosts. tests/server and tests/connections run them.
RUN_ELSEWHERE = [("ctx", *command.split()) for command in ("serve", "check", "sync", "sync table", "import table")]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def timeless(text):
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}|(?<=git )[0-9a-f]{10}", "...", text)


def commands(group=ctx, path=("ctx",)):
    yield path, group
    for name in group.list_commands(None) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(None, name), (*path, name))


@pytest.fixture
def example(example):
    """The example in git, with two revisions published."""
    example.ok("push", "-m", "Start", env=AUTHOR)
    example.ok("set", "hr_db.pool_max=6", "--env", "Test")
    example.ok("push", "-m", "Give Test a larger pool", env=AUTHOR)
    for command in ("init -q -b main", "add .", "-c user.name=etl -c user.email=etl@example.com commit -qm Start"):
        subprocess.run(["git", *command.split()], cwd=example.root, check=True)
    return example


@pytest.mark.parametrize(
    "page", ["docs/publishing.md", "README.md", "docs/files.md", "docs/editing.md", "docs/formats.md"]
)
def test_a_pages_transcripts_are_what_the_commands_print(example, page):
    """A YAML block that starts with its path is added to the example. Then come the page's console blocks."""
    expected, printed = [], []
    for language, text in blocks(ROOT / page):
        if language == "yaml" and (named := re.match(r"# (\S+\.yaml)\n", text)):
            example.write({named[1]: text})
        for line, output in (
            re.findall(r"^\$ ctx (.*)\n((?:(?!\$ ).*\n)*)", text, re.M) if language == "console" else ()
        ):
            result = example.run(*shlex.split(line), env=AUTHOR)
            expected.append((line, timeless(output)))
            printed.append((line, timeless(result.both)))

    assert expected
    assert printed == expected


def test_the_files_pages_documents_resolve(example):
    documents = {text.split()[1]: text for language, text in blocks(ROOT / "docs/files.md") if language == "yaml"}
    example.write(documents)

    found = example.ok(
        "export", "--env=Production", "--job=send_report", "--set=title=T", "--format=json", "--mask"
    ).json
    todo = example.run("validate", "--format", "json").json["problems"]

    assert (found["server"], found["retries"], found["hr_pool_max"]) == ("smtp.example.com", 5, 2)
    assert {(problem["environment"], problem["code"]) for problem in todo} == {("Training", "missing-value")}


@pytest.mark.parametrize(("path", "command"), [pytest.param(*found, id=" ".join(found[0])) for found in commands()])
def test_each_command_is_in_the_manual_and_its_examples_run(example, vault, path, command):
    vault.write("secret/staging/hr", {"password": "canary4711"})
    env = vault.environ("secret/staging/hr")
    example.write({"old.properties": "rate=1\n"})
    example.write({"etl/load.kjb": "<job><entries><entry><sql>${region}</sql></entry></entries></job>"})
    if path[1:2] == ("import",):
        write_sources(example)
    if path[1:2] == ("change",):
        example.ok("protect", "Production")
        example.ok("set", "hr_db.pool_max=19", "--env", "Production")
        assert example.run("push", "-m", "A larger pool", env={"CTX_AUTHOR": "colleague"}).status == 5
    lines = re.findall(r"^\s+ctx (.*)$", example.ok(*path[1:], "--help").out.partition("Example")[2], re.MULTILINE)

    assert " ".join(path) in (ROOT / "docs/commands.md").read_text()
    assert lines
    for line in lines if path not in RUN_ELSEWHERE else ():
        example.ok(*shlex.split(line.partition("&&")[0]), env=env)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
        if not target.exists() or (
            anchor and anchor not in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
        ):
            broken.append(f"{file}#{anchor}")

    assert broken == []
