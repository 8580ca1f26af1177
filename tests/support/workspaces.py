"""Workspaces in memory and on disk, and the `ctx` command run on them."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from configsvc.cli.main import ctx
from configsvc.commands import export
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import DraftPlanner
from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal
from configsvc.providers.registry import Providers
from configsvc.resolve.plan import Selection
from configsvc.resolve.validate import validate

NOW = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
CTX = str(Path(sys.executable).with_name("ctx"))
OWN_VARIABLES = ("CTX_", "VAULT_", "TALEND_", "GITHUB_")
# The client also runs on click 8.1, which has to be told.
_SEPARATE_STREAMS = {"mix_stderr": False} if hasattr(CliRunner(), "mix_stderr") else {}


def encoded(files):
    return {
        path: text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode() for path, text in files.items()
    }


def snapshot(files):
    return Snapshot(InMemory(encoded(files)))


def context(files, environment="Dev", *, sets=(), environ=None, folder=None, qualify=False, **selection):
    run = Run(Providers(environ or {}, folder or Path()), NOW, dict(sets).items())
    return export.export(
        DraftPlanner(snapshot(files)), Selection(environment, **selection), run, export.Secrets.REVEAL, qualify
    )


def values(*args, **options):
    return {name: value.reveal() for name, value in context(*args, **options).values.items()}


def refused(*args, **options):
    with pytest.raises(Refusal) as caught:
        context(*args, **options)
    return caught.value.problems


def problems(files, *environments):
    return validate(snapshot(files), environments)


def codes(found):
    return [problem.code for problem in found]


def one_group(variables, values="", rules=""):
    """The group `g` in the environment Dev."""
    lines = "".join(f"  {line}\n" for line in dedent(variables).strip().splitlines())
    return {"schemas/g.yaml": f"variables:\n{lines}{dedent(rules)}", "environments/Dev/g.yaml": values}


class Result(NamedTuple):
    status: int
    out: str
    err: str
    both: str = ""

    @property
    def json(self):
        return json.loads(self.out)


class Folder:
    """A folder in which to run ctx."""

    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for path, content in encoded(files).items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(content)
        return self

    def text(self, path):
        return (self.root / path).read_bytes().decode()

    def tree(self):
        found = {path.relative_to(self.root).as_posix(): path for path in self.root.rglob("*")}
        return {name: path.read_bytes() if path.is_file() else None for name, path in found.items()}

    def run(self, *args, env=None, stdin=None):
        """In this process, which is quick."""
        cleared = {name: None for name in os.environ if name.startswith(OWN_VARIABLES)}
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root)
            result = CliRunner(**_SEPARATE_STREAMS).invoke(
                ctx, [str(arg) for arg in args], stdin, env=cleared | (env or {}), catch_exceptions=False
            )
        return Result(result.exit_code, result.stdout, result.stderr, result.output)

    def ok(self, *args, env=None, stdin=None):
        result = self.run(*args, env=env, stdin=stdin)
        assert result.status == 0, result.err
        return result

    def spawn(self, *args, env=None, **options):
        """As a process of its own."""
        done = subprocess.run(
            [CTX, *map(str, args)], cwd=self.root, env=clean_environ(env), capture_output=True, text=True, **options
        )
        return Result(done.returncode, done.stdout, done.stderr)


def clean_environ(extra=None):
    return {name: value for name, value in os.environ.items() if not name.startswith(OWN_VARIABLES)} | (extra or {})


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "workspace")


@pytest.fixture
def example(folder):
    folder.ok("init")
    return folder
