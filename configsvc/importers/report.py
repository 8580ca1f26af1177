"""The options for writing an import, and the report of what it did. Nothing here shows a secret."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from shlex import join
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.text import listed


class WriteOptions(NamedTuple):
    renames: Sequence[tuple[str, str]] = ()
    """Pairs of an environment's name in the source and its name in the workspace."""
    vault_prefix: str | None = None
    overwrite: bool = False
    write_secrets: bool = False
    dry_run: bool = False
    environment: str | None = None
    """The environment to create if neither the source nor the workspace has one."""
    engine: str | None = None
    """The product whose jobs the source defines."""
    prefer: Sequence[str] = ()
    """The source's environments that win a merge, the strongest first."""
    only_environments: Sequence[str] = ()
    only_jobs: Sequence[str] = ()
    join_references: bool = False
    seal: bool = False


@dataclass
class Secret:
    """A secret reference that the import wrote, and the value that should be stored there."""

    variable: str
    environment: str | None
    context: str | None
    reference: Reference
    value: Reading | None
    """None if the source has it encrypted."""
    is_part: bool = False
    """Whether the secret is only a password inside the variable's value."""
    place: Place | None = None
    """Where the reference is, or None for a default."""
    holder: str = ""
    """The key of the variable that contains the reference."""
    outcome: str | None = None
    """The result of storing it in Vault, "shared" if it must not be stored, or "sealed" if the files hold it."""
    is_stated: bool = True
    """Whether the source states it for `environment`, and no person has sealed another there."""
    commands: dict[tuple[str, ...], None] = field(default_factory=dict)
    """The commands that seal a value which the source lacks, for the users whose environments have keys."""
    users: dict[tuple[str, str | None, str | None], None] = field(default_factory=dict)
    """Every variable, environment and context that has this reference."""

    @property
    def state(self) -> str:
        return self.outcome or ("value needed" if self.value is None else "to copy")


class Merge(NamedTuple):
    """A suggestion to merge environments that seem to be one."""

    spellings: list[str]
    """Their names in the source."""
    target: str
    renamed: list[str]
    """The spellings that need a `--map`."""
    preferred: list[str]
    differences: int
    """The number of variables in which they disagree."""

    @property
    def options(self) -> list[str]:
        """Return the words to add to the import's command."""
        pairs = [("--map", f"{old}={self.target}") for old in self.renamed] + [("--prefer", n) for n in self.preferred]
        return [word for pair in pairs for word in pair]

    @property
    def problem(self) -> Problem:
        message = f"{listed(self.spellings)} look like one environment."
        return Problem("similar-environments", message, f"To merge them, import again with {join(self.options)}.")


@dataclass
class Report:
    environments: list[str] = field(default_factory=list)
    groups: dict[str, list[str]] = field(default_factory=dict)
    jobs: dict[str, list[str]] = field(default_factory=dict)
    """Each job, with the names of its own variables."""
    overrides: int = 0
    secrets: list[Secret] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    kept: list[Problem] = field(default_factory=list)
    """The differences from the source where the workspace was left unchanged."""
    replaced: list[Problem] = field(default_factory=list)
    """The differences where --overwrite replaced the workspace's version with the source's."""
    joined: list[Problem] = field(default_factory=list)
    """The references that --join-references replaced, each with its replacement."""
    left_out: list[Problem] = field(default_factory=list)
    to_do: list[Problem] = field(default_factory=list)
    suspicious: list[Problem] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
