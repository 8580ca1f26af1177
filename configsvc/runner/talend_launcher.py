"""What a built job's launcher tells, without running it: the job, its class path, and its arguments."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from configsvc.model.problems import Problem, Refusal
from configsvc.runner.launchers import launcher_of, script_lines

JOB_CLASS = re.compile(r"(?<![\w./])(\w+)[./](\w+?)(_\d+_\d+)[./]((?i:\2))(?![\w$./;])")
"""Its project, its name in lower case, its version and its name."""
_FORWARDS = {".bat": ("%*",), ".cmd": ("%*",), ".ps1": ("$args", "@args")}
"""How each kind of Windows launcher forwards its arguments. The %* in a .ps1 of Talend 7.2 forwards nothing."""
_SHELL_FORWARDS = ("$@", "${@}", "$*")
_OWN_FOLDER = re.compile(r"\$\{?ROOT_PATH\}?|%cd%")
_DROPS_OPTIONS = re.compile(
    r"\bJAVA_TOOL_OPTIONS *=(?!.*[$%]\{?(env:)?JAVA_TOOL_OPTIONS)"
    r"|(\bunset|\s-u|\bRemove-Item)\b.*\bJAVA_TOOL_OPTIONS|\benv -i?\s",
    re.IGNORECASE,
)


class JobName(NamedTuple):
    project: str
    package: str
    """As a folder: `project/job_0_1`."""
    name: str

    @classmethod
    def of(cls, match: re.Match[str]) -> "JobName":
        return cls(match[1], f"{match[1]}/{match[2]}{match[3]}", match[4])

    @property
    def candidates(self) -> tuple[str, ...]:
        """What an import may have called it."""
        return tuple(dict.fromkeys((self.name, self.name.lower(), f"{self.name}_{self.project}")))


class Launcher(NamedTuple):
    file: str
    folder: Path
    job: JobName
    class_path: list[Path]
    fixed: Sequence[str]
    """The job's arguments that the launcher gives."""
    given: Sequence[str]
    """Those that the command gives."""
    forwards: bool
    """Whether the command's arguments reach the job, after the launcher's."""


def read_launcher(command: Sequence[str], environ: Mapping[str, str]) -> Launcher:
    path = launcher_of(command, environ)
    if path.stem == "java":
        before, job, after = _around_job([list(command)], path)
        return Launcher(str(path), Path.cwd(), job, _class_path(before, Path.cwd()), (), after, True)
    lines = script_lines(path)
    if any(map(_DROPS_OPTIONS.search, lines)):
        message = "The launcher replaces JAVA_TOOL_OPTIONS, so the job would run on its built-in values."
        hint = "Set it before `ctx run` instead, or let the launcher keep $JAVA_TOOL_OPTIONS in it."
        raise Refusal(Problem("unknown-launcher", message, hint, str(path)))
    before, job, after = _around_job([_words(line, path) for line in lines if JOB_CLASS.search(line)], path)
    forwarding = _FORWARDS.get(path.suffix.lower(), _SHELL_FORWARDS)
    last = max((at for at, word in enumerate(after) if word in forwarding), default=None)
    forwards = last is not None and not any(word.startswith("--context_param") for word in after[last:])
    return Launcher(str(path), path.parent, job, _class_path(before, path.parent), after, command[1:], forwards)


def _words(line: str, path: Path) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "/") if path.suffix.lower() in _FORWARDS else line)
    except ValueError:
        return line.split()


def _around_job(lines: list[list[str]], path: Path) -> tuple[list[str], JobName, list[str]]:
    found = [
        (words[:at], JobName.of(match), words[at + 1 :])
        for words in lines
        for at, word in enumerate(words)
        if (match := JOB_CLASS.fullmatch(word))
    ]
    if len(found) != 1:
        message = f"It starts {'several Talend jobs' if found else 'no Talend job that ctx can see'}."
        hint = "Give the built job's own launcher, such as load_orders/load_orders_run.sh."
        raise Refusal(Problem("unknown-launcher", message, hint, str(path)))
    return found[0]


def _class_path(words: list[str], folder: Path) -> list[Path]:
    listed = next((words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-cp", "-classpath")), ".")
    return [folder / _OWN_FOLDER.sub(".", entry) for entry in listed.split(";" if ";" in listed else os.pathsep)]
