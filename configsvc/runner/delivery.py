"""The ways to hand a context to a job. Each gives exactly the context's values, or a Refusal before anything starts.

A kind's module is imported when it is used, since every job pays for start-up.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.values import Context

# What a delivery is given, and what it gives back. It puts no secret in an argument, and writes only in `private`.


class Job(NamedTuple):
    command: tuple[str, ...]
    context: Context
    environ: Mapping[str, str]
    """The OS variables that it would inherit. Vault's credentials are already taken out."""
    private: Path
    """An empty folder for its owner alone, removed when the job ends."""
    context_of: Callable[[str], Context]
    """Another job's context, from the same environment and revision. Raises Refusal. Its secrets get masked too."""
    allowed: frozenset[str] = frozenset()
    """The dangerous OS variables that the job's schema lets its context set."""


class Launch(NamedTuple):
    command: tuple[str, ...]
    environ: Mapping[str, str]
    warnings: tuple[Problem, ...] = ()


KINDS = ("env", "talend", "kettle", "hop")
_AS_IS = WriteOptions()


def identify(kind: str, command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """The names that the launcher suggests for the job, best first."""
    return () if kind == "env" else tuple(_module(kind).identify(command, environ))


def deliver(kind: str, job: Job, options: WriteOptions = _AS_IS) -> Launch:
    launch: Launch = _module(kind).deliver(job, options)
    return launch


def _module(kind: str) -> ModuleType:
    if kind not in KINDS:
        raise Refusal(unknown("delivery", kind, KINDS))
    return import_module(f"{__package__}.{'talend.deliver' if kind == 'talend' else kind}")
