"""The example SOPS plug-in, installed into a temporary folder, and the real `sops` with an age key."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from pyrage import x25519

from tests.support.processes import program
from tests.support.shared import ROOT


class Sops(NamedTuple):
    environ: dict
    """The OS variables with which a process finds the plug-in, the program and the key."""
    public_key: str

    def write(self, path, text):
        """Write an encrypted file. Its extension decides its format."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        command = [program("sops"), "--disable-version-check", "encrypt", "--age", self.public_key, "--in-place", path]
        subprocess.run(command, env=self.environ, cwd=path.parent, check=True, capture_output=True)


@pytest.fixture(scope="session")
def sops(tmp_path_factory):
    home, key = tmp_path_factory.mktemp("sops"), x25519.Identity.generate()
    path = os.pathsep.join([str(Path(program("sops")).parent), os.environ["PATH"]])
    # uv has its own build backend built in, so it needs no network.
    options = ["--offline", "--no-index", "--no-deps", "--no-cache", "--no-config", "--python", sys.executable]
    install = [sys.executable, "-m", "uv", "pip", "install", *options, "--target", home / "site"]
    subprocess.run([*install, ROOT / "examples/configsvc-sops"], check=True)
    environ = {"PYTHONPATH": str(home / "site"), "PATH": path, "HOME": str(home), "SOPS_AGE_KEY": str(key)}
    return Sops(environ, str(key.to_public()))
