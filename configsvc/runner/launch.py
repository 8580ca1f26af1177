"""What a delivery is given, and what it gives back. It puts no secret in an argument, and writes only in `private`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from configsvc.model.problems import Problem
from configsvc.model.values import Context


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
