"""The ways to hand a context to a job. Each gives exactly the context's values, or a Refusal before anything starts.

A kind's module is imported when it is used, since every job pays for start-up.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType

from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal, unknown
from configsvc.runner.launch import Job, Launch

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
    return import_module(f"configsvc.runner.as_{kind}")
