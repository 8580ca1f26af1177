"""The values that a job keeps between runs, for each environment, instance and customer."""

from datetime import datetime
from typing import NamedTuple

from configsvc.model.data import Data

KEPT_VALUES = 100
"""How many of a variable's values are kept, including the current one."""
MAX_LISTED = 100_000

CURRENT, STARTING, INVALID, STRANDED = "current", "starting", "invalid", "stranded"
EARLIER, RESET = "earlier", "reset"
STATUSES = (CURRENT, STARTING, INVALID, STRANDED, EARLIER, RESET)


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


class StateQuery(NamedTuple):
    environment: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    """None matches every instance or customer, and the empty string only the state that has none."""
    name: str | None = None
    history: bool = False
    """Whether to list the earlier values too."""
    limit: int = 1000


class StateEntry(NamedTuple):
    """A state variable's value as it is shown to people."""

    owner: StateOwner
    name: str
    status: str
    """The next run gets a `current` or `starting` value, and is refused for an `invalid` one. No run gets a `stranded`
    one, since the schemas no longer have its variable. `earlier` and `reset` are history.
    """
    value: Data = None
    version: int = 0
    """0 if the variable was never changed."""
    time: datetime | None = None
    actor: str | None = None
    run: str | None = None
    note: str | None = None
    """Why the value is invalid, stranded or unknown."""


class StateListing(NamedTuple):
    state: list[StateEntry]
    more: bool = False
    """Whether the limit left some out."""
