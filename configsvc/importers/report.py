"""What an import is asked to do, and what it says afterwards. Nothing here shows a secret."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem


class WriteOptions(NamedTuple):
    renames: Sequence[tuple[str, str]] = ()
    """Of environments: the source's spelling, and ours."""
    vault_prefix: str | None = None
    overwrite: bool = False
    write_secrets: bool = False
    dry_run: bool = False
    environment: str | None = None
    """The one to make if neither the source nor the workspace has any."""
    engine: str | None = None
    """The product whose jobs the source defines."""


@dataclass
class Secret:
    """A reference that the files hold, and what belongs behind it."""

    variable: str
    environment: str | None
    context: str | None
    reference: Reference
    value: Reading | None
    """None if the source holds it encrypted."""
    is_part: bool = False
    """It is only the password inside the variable's value."""
    outcome: str | None = None
    """Of storing it in Vault."""

    @property
    def state(self) -> str:
        return self.outcome or ("value needed" if self.value is None else "to copy")


@dataclass
class Report:
    environments: list[str] = field(default_factory=list)
    groups: dict[str, list[str]] = field(default_factory=dict)
    jobs: dict[str, list[str]] = field(default_factory=dict)
    """Each with the names of its own variables."""
    overrides: int = 0
    secrets: list[Secret] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    kept: list[Problem] = field(default_factory=list)
    """Where the files differ from the source, and stay as they are."""
    replaced: list[Problem] = field(default_factory=list)
    """Where they differed, and --overwrite takes the source's word."""
    left_out: list[Problem] = field(default_factory=list)
    to_do: list[Problem] = field(default_factory=list)
    suspicious: list[Problem] = field(default_factory=list)
