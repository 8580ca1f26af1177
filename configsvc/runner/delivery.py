"""Choose how a context is delivered to a job: as OS variables, only as mounted files, or to Talend, Kettle or Hop.

A delivery gives the job exactly the context's values, or raises a Refusal before anything starts. It never puts a
secret in a command-line argument, and it writes only inside the job's private folder.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.values import Context

# Each module defines `identify` and `deliver`. Only the one in use is imported, to keep start-up fast.
_MODULES = {
    "env": "configsvc.runner.env",
    "talend": "configsvc.runner.talend.deliver",
    "kettle": "configsvc.runner.kettle",
    "hop": "configsvc.runner.hop",
    "mount": "configsvc.runner.mount",
}
KINDS = tuple(_MODULES)
_DEFAULT_OPTIONS = WriteOptions()


class Job(NamedTuple):
    """The input of a delivery: the user's command and the context that it should get."""

    command: tuple[str, ...]
    context: Context
    environ: Mapping[str, str]
    """The OS variables that the job would inherit, with Vault's credentials already removed."""
    private: Path
    """An empty folder that only its owner can read. It is removed when the job ends."""
    context_of: Callable[[str], Context]
    """Resolves another job's context in the same environment and revision, or raises Refusal. Masks its secrets."""
    allowed: frozenset[str] = frozenset()
    """The dangerous OS variables that the job's schema lets its context set."""


class Launch(NamedTuple):
    """The result of a delivery: the command to start and its OS variables."""

    command: tuple[str, ...]
    environ: Mapping[str, str]
    warnings: tuple[Problem, ...] = ()
    folder: str = ""
    """The job's private folder. If ctx is killed, it is removed once the job has been ended."""


def identify(kind: str, command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return the job names that the launcher suggests, best match first."""
    return tuple(_module(kind).identify(command, environ))


def deliver(kind: str, job: Job, options: WriteOptions = _DEFAULT_OPTIONS) -> Launch:
    """Prepare the files, arguments and OS variables that give the job its context."""
    launch: Launch = _module(kind).deliver(job, options)
    return launch


def _module(kind: str) -> ModuleType:
    if kind not in KINDS:
        raise Refusal(unknown("delivery", kind, KINDS))
    return import_module(_MODULES[kind])
