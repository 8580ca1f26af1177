"""A stand-in for GitHub's runner, which cannot run without GitHub: it runs steps and reads what they hand to it.

It follows the behaviour of FileCommandManager.cs and ActionCommand.cs in actions/runner.
"""

import os
import re
import subprocess
from pathlib import Path

from tests.support.processes import program
from tests.support.workspaces import CTX, clean_environ


def variables_in(content, windows=False):
    """The variables that the runner takes from the file that GITHUB_ENV names."""
    pieces = re.split("(\r?\n)" if windows else "(\n)", content.decode("utf-8-sig"))
    found, position = {}, 0
    while position < len(pieces):
        if line := pieces[position]:
            name, form, rest = re.split("(=|<<)", line, maxsplit=1)
            if form == "<<":
                end = pieces.index(rest, position + 2)
                rest, position = "".join(pieces[position + 2 : end - 1]), end
            found[name] = rest
        position += 2
    return found


def masks_and_log(output):
    """The texts that a step's output asks the runner to mask, and its other lines."""
    masks, log = [], []
    for line in re.split(r"\r\n|\r|\n", output.decode()):
        if line.startswith("::add-mask::"):
            masks.append(line[12:].replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%"))
        elif line:
            log.append(line)
    return masks, log


class Job:
    """The steps of one job. `variables` and `masks` carry over to the later ones."""

    def __init__(self, folder, environ=None):
        self.variables, self.masks, self.log = {}, [], ""
        self._folder = folder
        self._environ = {"PATH": f"{Path(CTX).parent}{os.pathsep}{os.environ['PATH']}"} | (environ or {})

    def step(self, script):
        """Run a step, and return its exit status."""
        file = self._folder.root.parent / "set_env"
        file.write_bytes(b"")
        own = {"GITHUB_ACTIONS": "true", "GITHUB_ENV": str(file)}
        environ = clean_environ(self._environ | self.variables | own)
        done = subprocess.run(
            [program("bash"), "-ec", script], cwd=self._folder.root, env=environ, capture_output=True, timeout=120
        )
        masks, log = masks_and_log(done.stdout + b"\n" + done.stderr)
        self.masks += masks
        self.log += "".join(f"{line}\n" for line in log)
        self.variables |= variables_in(file.read_bytes())
        return done.returncode
