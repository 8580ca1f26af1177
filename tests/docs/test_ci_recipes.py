"""The workflow and the hook of docs/guides/reviewing.md, taken from the page and run in a real git repository."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.shared import ROOT
from tests.support.workspaces import CTX, Folder, clean_environ

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/guides/reviewing.md").read_text(), re.MULTILINE | re.DOTALL)
VALUES = "environments/Test/dwh_db.yaml"
GOOD, BAD = ({VALUES: f"dwh_host: dwh.test.example.com\ndwh_port: {port}\n"} for port in (6000, "none"))
GIT = {f"GIT_{role}_{field}": "ann@example.com" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
GIT |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def blocks(language):
    return [text for found, text in BLOCKS if found == language]


def shell(folder, script, check=True, **variables):
    path = f"{Path(CTX).parent}{os.pathsep}{os.environ['PATH']}"
    env = clean_environ(GIT | {"PATH": path} | variables)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 120}
    done = subprocess.run(["sh", "-ec", script], cwd=folder.root, env=env, **options)
    assert done.returncode == 0 or not check, done.stdout
    return done


@pytest.fixture
def repository(example):
    shell(example, "git init -q -b main && git add -A && git commit -q -m Start")
    return example


def run_job(name, repository, temporary, commit, **variables):
    """A job's `git` and `ctx` steps, in a fresh checkout that has no local branch."""
    steps = yaml.safe_load(blocks("yaml")[0])["jobs"][name]["steps"]
    assert steps[0]["with"] == {"fetch-depth": 0}
    checkout = Folder(temporary / "checkout")
    fetch = 'git init -q && git remote add origin "$ORIGIN" && git fetch -q origin'
    shell(checkout, f"{fetch} && git checkout -q --detach origin/{commit}", ORIGIN=str(repository.root))
    script = "\n".join(step["run"] for step in steps if step.get("run", "").startswith(("git ", "ctx ")))
    return shell(checkout, script, check=False, RUNNER_TEMP=str(temporary), **variables)


def test_a_pull_request_gets_its_diff(repository, tmp_path):
    shell(repository.write(GOOD), "git checkout -q -b topic && git commit -q -am Change")

    done = run_job("review", repository, tmp_path, "topic")

    assert done.returncode == 0, done.stdout
    assert "| `dwh_db.dwh_port` | `5432` → `6000` |" in (tmp_path / "diff.md").read_text(encoding="utf-8")


def test_an_invalid_pull_request_is_annotated(repository, tmp_path):
    shell(repository.write(BAD), "git checkout -q -b topic && git commit -q -am Break")

    done = run_job("review", repository, tmp_path, "topic")

    assert (done.returncode, f"::error file={VALUES},line=2," in done.stdout) == (1, True)


def test_each_merge_is_published_from_a_fresh_checkout(repository, tmp_path):
    store = {"CTX_DATABASE_URL": f"sqlite:///{tmp_path / 'store.db'}"}
    first = run_job("publish", repository, tmp_path / "first", "main", **store)
    shell(repository.write(GOOD), "git checkout -q -b topic && git commit -q -am Change")
    shell(repository, "git checkout -q main && git merge -q --no-ff -m Merge topic")

    second = run_job("publish", repository, tmp_path / "second", "main", **store)

    assert (first.returncode, second.returncode) == (0, 0), first.stdout + second.stdout
    runner = store | {"TALEND_CONTEXT_DIRECTORY": str(tmp_path)}
    ports = [repository.ok("get", "dwh_db.dwh_port", "--env=Test", f"--at={n}", env=runner).out for n in (1, 2)]
    assert ports == ["5432\n", "6000\n"]


@pytest.mark.parametrize(
    ("staged", "unstaged", "status"),
    [pytest.param(BAD, GOOD, 1, id="mended but not staged"), pytest.param(GOOD, BAD, 0, id="broken but not staged")],
)
def test_the_hook_judges_what_is_staged(repository, staged, unstaged, status):
    repository.write({".git/hooks/pre-commit": blocks("sh")[-1]} | staged)
    shell(repository, "chmod +x .git/hooks/pre-commit && git add -A")

    done = shell(repository.write(unstaged), "git commit -q -m Change", check=False)

    assert (done.returncode, f"{VALUES}:2" in done.stdout) == (status, bool(status))
