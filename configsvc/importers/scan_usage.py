"""What a scan learns of one job."""

from typing import NamedTuple


class Usage(NamedTuple):
    job: str
    file: str
    needs: list[str]
    """What it cannot run without."""
    may_use: set[str] | None
    """What is not wasted on it. None where that cannot be known."""
    own: set[str]
    """Those that its file declares for itself alone, so that no group's variable of that name is meant."""
    optional: set[str]
    """Those that the engine gives a default when a run does not give them."""
    has_encrypted_fields: bool = False
    """It has password fields that are stored encrypted, so the variables that they name cannot be seen."""
    copies: frozenset[str] = frozenset()
    """The variables of groups that a Talend job holds copies of."""
