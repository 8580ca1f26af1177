"""Deliver plain data to a command, and see what it got."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal, unknown
from configsvc.model.values import Context
from configsvc.runner.delivery import Job, deliver
from tests.support.awkward import values_of
from tests.support.engines import as_fields

STAND_INS = Path(__file__).with_name("stand_ins")
SECRET = 's3cr3t, ="\u00e9" ${x} '


def _context(data):
    secrets = {name: item for name, item in data.items() if "password" in name.lower()}
    return Context("Test", values_of(data) | values_of(secrets, secret=True))


def delivered(kind, root, command, data, *, environ=(), children=(), allowed=(), private="private", **options):
    def context_of(name):
        if name not in children:
            raise Refusal(unknown("job", name, children))
        return _context(children[name])

    inherited = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), **dict(environ)}
    folder = Path(tempfile.mkdtemp(prefix=private, dir=root))
    job = Job(tuple(map(str, command)), _context(data), inherited, folder, context_of, frozenset(allowed))
    launch = deliver(kind, job, WriteOptions(**options))
    assert "s3cr3t" not in " ".join(launch.command)
    assert all(
        path.stat().st_mode & 0o077 == 0 for path in folder.rglob("*") if path.is_file() and not path.is_symlink()
    )
    return launch


def refusal(*args, **options):
    with pytest.raises(Refusal) as caught:
        delivered(*args, **options)
    assert "s3cr3t" not in repr(caught.value.problems)
    return caught.value.problems[0]


def printed(launch):
    done = subprocess.run(launch.command, env=launch.environ, stdout=subprocess.PIPE, check=True, timeout=120)
    return [json.loads(line) for line in done.stdout.splitlines()]


def in_fields(launch):
    return as_fields(printed(launch)[0])


def install_engine(folder, script, engine):
    line = f'exec "{sys.executable}" "{STAND_INS / "engine.py"}" {engine} "$@"'
    folder.write({script: f'#!/bin/sh\ncd "$(dirname "$0")"\n{line}\n'})
    (folder.root / script).chmod(0o755)


def flow(root, parameters, steps=""):
    listed = "".join(
        f"<parameter><name>{name}</name><default_value>{default}</default_value></parameter>"
        for name, default in parameters.items()
    )
    passed = "<entries><entry><parameters><parameter><name>PLAIN</name></parameter></parameters></entry></entries>"
    declared = f"<parameters>{listed}</parameters>"
    return f"<{root}>{declared if root in ('job', 'workflow') else f'<info>{declared}</info>'}{passed}{steps}</{root}>"


def entry(kind, file, passes_all="Y", values=(), more=""):
    """A job's entry or a workflow's action that runs another file."""
    rows = "".join(f"<parameter><name>{name}</name><value>{text}</value></parameter>" for name, text in values)
    parameters = f"<parameters><pass_all_parameters>{passes_all}</pass_all_parameters>{rows}</parameters>"
    body = f"<name>next</name><type>{kind}</type><filename>{file}</filename>{parameters}{more}"
    return (
        f"<entries><entry>{body}</entry></entries>"
        if kind in ("JOB", "TRANS")
        else f"<actions><action>{body}</action></actions>"
    )
