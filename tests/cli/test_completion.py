"""`ctx completion`, in real shells."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import program
from tests.support.workspaces import CTX, clean_environ


def in_shell(example, shell, script):
    env = clean_environ({"PATH": f"{Path(CTX).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(example.root)})
    done = subprocess.run([program(shell), "-c", script], cwd=example.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split()[0] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ctx exp", ["export", "explain"]),
        ("ctx export --env pro", ["Production"]),
        ("ctx export --job l", ["load_employees"]),
        ("ctx export --job load_employees --instance w", ["weekly"]),
        ("ctx export --group d", ["dwh_db"]),
        ("ctx export --customer a", ["acme"]),
        ("ctx get hr_db.h", ["hr_db.host"]),
        ("ctx rollout finish p", ["pool"]),
        ("ctx -C / show h", []),
    ],
)
def test_bash_completes(example, typed, offered):
    example.ok("rollout", "add", "pool", "hr_db.pool_max=12", "--env=Production")
    script = f"""
        eval "$(ctx completion bash)"; COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        _ctx_completion ctx; for word in "${{COMPREPLY[@]}}"; do echo "$word"; done
    """

    assert in_shell(example, "bash", script) == offered


def test_fish_completes(example):
    assert in_shell(example, "fish", "ctx completion fish | source; complete -C 'ctx show hr'") == ["hr_db"]


def test_zsh_takes_the_script(example):
    script = 'autoload -U compinit; compinit -u; eval "$(ctx completion zsh)"; echo $_comps[ctx]'

    assert in_shell(example, "zsh", script) == ["_ctx_completion"]
