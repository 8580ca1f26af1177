"""Run the `ctx` of release 0.2.0, from this repository's history."""

import subprocess
import sys

from tests.support.shared import ROOT
from tests.support.workspaces import clean_environ

_COMMIT = "577fcec"


def released_ctx(folder, environ):
    """Unpack the release in a folder, and return a function that runs its `ctx` there."""
    archive = subprocess.run(["git", "archive", _COMMIT, "configsvc"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)

    def ctx(*arguments):
        command = [sys.executable, "-m", "configsvc", *arguments]
        return subprocess.run(command, cwd=folder, env=clean_environ(environ), capture_output=True, text=True)

    return ctx
