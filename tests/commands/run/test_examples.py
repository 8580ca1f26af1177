"""Each pattern's example prints what it promises."""

import subprocess
import sys

import pytest

from tests.support.shared import ROOT
from tests.support.trees import ENVIRON
from tests.support.workspaces import clean_environ

FOLDER = ROOT / "examples/trees"
PRINTED = {
    "parameters.sh": "Hello, Acme\n",
    "each.sh": "Mathew earns 20000\nZoë earns 31500\n",
    "results.sh": '{"nb_line":3}\n{"nb_line":0,"code":4}\n',
    "variables.sh": "The parent has 3\nA later child has 3\n",
    "tree.py": "0 [{'nb_line': 4}]\n",
}


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.iterdir() if path.suffix in (".sh", ".py")))
def test_an_example_runs_from_any_folder(name, tmp_path):
    command = [sys.executable if name.endswith(".py") else "sh", FOLDER / name]

    done = subprocess.run(command, cwd=tmp_path, env=clean_environ(ENVIRON), capture_output=True, encoding="utf-8")

    assert (done.returncode, done.stdout) == (0, PRINTED[name]), done.stderr
