"""Deliver a context as files in the run's private folder, for `ctx run --mount`.

The job finds them through an OS variable that names their folder, or through `{mount:NAME}` in its arguments.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from configsvc.formats import registry as formats
from configsvc.formats.os_variables import NAME, is_dangerous
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal, Status, suggest, unique
from configsvc.runner import delivery
from configsvc.runner.delivery import Job, Launch
from configsvc.runner.launchers import write

DIRECTORY_VARIABLE = "CTX_MOUNT_DIR"
MAX_MOUNTS = 100
MAX_LENGTH = 255

_PLACEHOLDER = re.compile(r"\{mount:([^{}]*)\}")
_NAME_PART = re.compile(r"[\w .@+-]*[\w@+-]")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class _File(NamedTuple):
    name: str
    format: str
    separator: str | None


class Mounts:
    """The files that each start of a run gets."""

    def __init__(self, given: Sequence[str], variable: str, command: Sequence[str]) -> None:
        """Each of `given` is `NAME=FORMAT` or `NAME=FORMAT:SEPARATOR`. A mistake raises Refusal."""
        if not given:
            raise _usage("--mount-dir-var and --as mount need --mount.", "Add --mount NAME=FORMAT.")
        if len(given) > MAX_MOUNTS or max(map(len, (*given, variable))) > MAX_LENGTH:
            raise _usage(f"A run takes up to {MAX_MOUNTS} mounts, with options of up to {MAX_LENGTH} characters.")
        if variable and not re.fullmatch(NAME, variable):
            raise _usage("--mount-dir-var needs the name of an OS variable.", "Use letters, digits and _, without $.")
        self._files = list(map(_parse, given))
        self._variable = variable or DIRECTORY_VARIABLE
        names = [file.name for file in self._files]
        _refuse_overlaps(names)
        _check_placeholders(" ".join(command), names)

    def deliver(self, kind: str, job: Job, options: WriteOptions, folder: Path) -> Launch:
        """Write the files into `folder`, and then make the delivery of this kind."""
        variable = self._variable
        if variable not in (DIRECTORY_VARIABLE, *job.allowed) and is_dangerous(variable, sys.platform == "win32"):
            hint = f"Choose another name, or allow it with `os_variables: [{variable}]` in the job's schema."
            raise Refusal(Problem("dangerous-name", f'Setting "{variable}" would change how the job runs.', hint))
        warnings = self._write(job, options, folder)
        command = tuple(_PLACEHOLDER.sub(lambda found: str(folder / found[1]), word) for word in job.command)
        environ = {**job.environ, variable: str(folder)}
        launch = delivery.deliver(kind, job._replace(command=command, environ=environ), options)
        if launch.environ.get(variable) != str(folder):
            message = f"Both --mount-dir-var and --as {kind} would set {variable}."
            raise Refusal(Problem("name-collision", message, "Choose another name, or use --as mount."))
        return launch._replace(warnings=(*warnings, *launch.warnings))

    def _write(self, job: Job, options: WriteOptions, folder: Path) -> list[Problem]:
        """Return the warnings, or raise Refusal with the problems of every file."""
        problems: list[Problem] = []
        warnings: list[Problem] = []
        # A dry run has no value for credentials that have yet to be created.
        values = {name: value for name, value in job.context.values.items() if value.known}
        for name, format, separator in self._files:
            own = options._replace(separator=separator)
            try:
                write(folder / name, formats.write(format, values, own, name))
                warnings += formats.warnings(format, values, own)
            except Refusal as refusal:
                problems += refusal.problems
        if problems:
            raise Refusal(*unique(problems))
        return warnings


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return no names, since an arbitrary command does not say which job it is."""
    return ()


def deliver(job: Job, options: WriteOptions) -> Launch:
    """Add nothing to the mounted files, so that no value is in the job's OS variables."""
    return Launch(job.command, job.environ)


def _parse(text: str) -> _File:
    name, _, rest = text.partition("=")
    format, has_separator, separator = rest.partition(":")
    if not format:
        raise _usage("--mount needs NAME=FORMAT.", "For example, write --mount context.json=json.")
    if not all(_NAME_PART.fullmatch(part) and not _WINDOWS_DEVICE.fullmatch(part) for part in name.split("/")):
        hint = "Give a name such as app.json or conf/app.json. ctx chooses the folder, which --mount-dir-var names."
        raise _usage(f"{name!r} is not a file name that --mount can use.", hint)
    if format.lower() not in formats.WRITABLE:
        raise _usage(f"--mount cannot write the format {format!r}.", suggest(format, formats.WRITABLE))
    return _File(name, format.lower(), separator if has_separator else None)


def _check_placeholders(command: str, names: list[str]) -> None:
    for name in _PLACEHOLDER.findall(command):
        if re.search(rf"""--mount[\s="']+{re.escape(name)}=""", command):
            message = f"The command starts a child with its own --mount {name}, but this run fills in {{mount:{name}}}."
            raise _usage(message, f"In the child's command, find the file through {DIRECTORY_VARIABLE}.")
        if name not in names:
            raise _usage(f"The command has {{mount:{name}}}, but no --mount has that name.", suggest(name, names))


def _refuse_overlaps(names: list[str]) -> None:
    """Refuse a name that is also another file's or its folder's. Some file systems ignore letter case."""
    paths = [PurePosixPath(name.casefold()) for name in names]
    for name, path in zip(names, paths, strict=True):
        if sum(other.is_relative_to(path) for other in paths) > 1:
            raise _usage(f"More than one --mount uses the name {name}.", "Give each file a name of its own.")


def _usage(message: str, hint: str = "") -> Refusal:
    return Refusal(Problem("usage", message, hint, status=Status.USAGE))
