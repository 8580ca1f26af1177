"""Hand a `github-env` export to GitHub's runner: first the commands that mask its secrets, then the variables.

The runner prints every variable at the top of each later step, so a secret that cannot be masked is refused.
"""

import os
import stat
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TextIO

from configsvc.formats.github_env import mask_commands
from configsvc.formats.os_variables import os_name
from configsvc.formats.writing import WriteOptions, problem_for
from configsvc.model.data import Data
from configsvc.model.passwords import passwords_in
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.values import Value
from configsvc.runner import RUN_VARIABLE


def env_file(file: Path | None) -> Path | None:
    """Return the file that GITHUB_ENV names, if `-o FILE`, or else standard output, goes there."""
    if not (named := os.environ.get("GITHUB_ENV")):
        return None
    try:
        target = file.stat() if file else _status(sys.stdout)
        return Path(named) if target and os.path.samestat(target, os.stat(named)) else None
    except OSError:
        return Path(named) if file == Path(named) else None


def prepare(values: Mapping[str, Value], options: WriteOptions, masked: bool, prints_values: bool) -> None:
    """In a workflow, have the runner mask the secrets. Refuse what a later step would show or get wrong."""
    if not (os.environ.get("GITHUB_ENV") or os.environ.get("GITHUB_ACTIONS") == "true"):
        return
    message = "It is null, but an OS variable of its name is set, and GitHub Actions cannot unset one."
    stale = Problem("unwritable-value", message, "Add a --prefix, or start the job with `ctx run`.")
    nulls = {os_name(options.adjusted(name)): value for name, value in values.items() if value.reveal() is None}
    if problems := [problem_for(value, stale) for name, value in nulls.items() if os.environ.get(name)]:
        raise Refusal(*problems)
    try:
        commands = b"" if masked else mask_commands(_secrets(values))
    except BadValue as failure:
        raise Refusal(failure.problem) from None
    if commands:
        # The runner reads commands from both streams. Standard output is the one that scripts pipe and capture.
        _check_standard_error(prints_values)
        sys.stderr.buffer.write(commands)
        sys.stderr.buffer.flush()


def append(file: Path, content: bytes) -> None:
    """Add to the runner's file in place, since it belongs to the runner and may have this step's other variables."""
    with file.open("a+b") as opened:
        opened.seek(max(opened.tell() - 1, 0))
        opened.write(content if opened.read(1) in (b"", b"\n") else b"\n" + content)


def _secrets(values: Mapping[str, Value]) -> list[Data]:
    """Return what `ctx run` would mask: the secrets, and the passwords inside other values, such as a URL's."""
    plain = [value.reveal() for value in values.values() if not value.secret]
    return [*(value.reveal() for value in values.values() if value.secret), *passwords_in(plain)]


def _check_standard_error(prints_values: bool) -> None:
    """Raise Refusal if commands on standard error would clearly not reach the runner."""
    if os.environ.get(RUN_VARIABLE):
        raise _not_masked("`ctx run` stands between this command and the runner", "Export in a step of its own")
    status, output = _status(sys.stderr), _status(sys.stdout) if prints_values else None
    is_lost = status and (stat.S_ISREG(status.st_mode) or (stat.S_ISCHR(status.st_mode) and not sys.stderr.isatty()))
    # Pipes on Windows all have the inode 0.
    is_merged = status and output and status.st_ino != 0 and os.path.samestat(status, output)
    if sys.stderr is None or is_lost or is_merged:
        raise _not_masked("standard error does not go to the runner", "Do not redirect it")


def _status(stream: TextIO | None) -> os.stat_result | None:
    try:
        return os.fstat(stream.fileno()) if stream else None
    except OSError:
        return None


def _not_masked(reason: str, advice: str) -> Refusal:
    message = f"GitHub Actions cannot be told to mask the secrets, because {reason}."
    return Refusal(Problem("not-masked", message, f"{advice}, or add --skip-secrets.", status=Status.USAGE))
