"""The values that a job keeps between runs, for each environment, instance and customer."""

from datetime import datetime
from typing import NamedTuple

from configsvc.model.data import Data


class StateOwner(NamedTuple):
    environment: str
    job: str
    instance: str | None = None
    customer: str | None = None


class StateValue(NamedTuple):
    """One value that a state variable has or had."""

    owner: StateOwner
    name: str
    """The variable's name in its job's schema."""
    version: int
    """It grows with each change, so that a run can tell whether another came in between."""
    value: Data
    is_reset: bool
    """Whether this change removed the value, so that the variable has the one from the files again."""
    time: datetime
    actor: str
    run: str | None = None
    """The run that saved it. None if someone set or reset it."""


class StateChange(NamedTuple):
    """A value that a successful run returned."""

    name: str
    value: Data
    replaces: int
    """The version that the run started with, or 0 if there was none."""
