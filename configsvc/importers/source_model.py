"""What a reader found in a source, before any of it is a document.

A reader says what the other product would really give each job. Secrets, types, names and files are the writer's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from configsvc.documents.schemas import Load
from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently


@dataclass(frozen=True)
class ReadOptions:
    """What the user said beside the source. A reader takes what concerns it."""

    environment: str | None = None
    """For values whose source names no environment."""
    group: str | None = None
    """For variables whose source names no group."""
    separator: str | None = None
    sheet: str | None = None
    table: str | None = None
    project: str | None = None
    environments: tuple[str, ...] = ()
    """The names that are known to be environments: the workspace's, and those of `--map`."""
    progress: Progress = silently
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class FoundValue:
    text: Reading
    """Text, or None for null. It may be a secret."""
    is_template: bool = False
    """The text is in the grammar of `model.templates`, and its names are variables of the same group or job."""
    is_needed: bool = False
    """The source holds it encrypted, so a person must supply it. Its text is never to be used."""
    file: str | None = None
    line: int | None = None
    digest: str | None = field(default=None, repr=False)
    """Of the ciphertext. It is never written."""
    is_comparable: bool = False
    """One password always has this ciphertext, so another digest means another password."""
    is_url_encoded: bool = False
    """The template is one `${name}`, and the value is that variable's with percent escapes."""
    os_variable: str | None = None
    """The value is this OS variable's, and the text is only the default for when it is unset."""


@dataclass
class FoundVariable:
    name: str
    type: str | None = None
    """One of ours. None leaves it to be inferred from the values."""
    description: str = ""
    secret: bool = False
    """The source says so. The writer also goes by names and values."""
    parameter: bool = False
    raw: bool = False
    """A value holds references that Kettle or Hop resolves. It is declared `raw: true`."""
    export: bool = True
    format: str | None = None
    default: FoundValue | None = None
    values: dict[str, FoundValue] = field(default_factory=dict)
    """By environment, as the source spells it."""


@dataclass
class FoundGroup:
    name: str
    variables: dict[str, FoundVariable] = field(default_factory=dict)
    description: str = ""
    default_environment: str | None = None
    """Whose values an environment gets that the group does not have. With None, the group does not exist there."""
    connection: dict[str, str] = field(default_factory=dict)
    """Its `connection:`: each value is a template over its variables."""


@dataclass
class FoundJob:
    name: str
    variables: dict[str, FoundVariable] = field(default_factory=dict)
    """Its own."""
    uses: dict[str, list[str]] = field(default_factory=dict)
    """By group, the names of the variables that it gets."""
    description: str = ""
    default_environment: str | None = None
    """As for a group: for its own variables and its overrides."""
    loads: tuple[Load, ...] | None = None
    environments: list[str] | None = None
    """The only ones that it runs in, if the source says so."""


@dataclass(frozen=True)
class FoundOverride:
    """What a job, an instance or a customer gets for a group's variable. The writer drops it if that is no news."""

    environment: str
    group: str | None
    """None for a variable of the job's own, which an instance or a customer overrides."""
    name: str
    value: FoundValue
    job: str | None = None
    instance: str | None = None
    customer: str | None = None


@dataclass
class Found:
    groups: dict[str, FoundGroup] = field(default_factory=dict)
    jobs: dict[str, FoundJob] = field(default_factory=dict)
    overrides: list[FoundOverride] = field(default_factory=list)
    left_out: list[Problem] = field(default_factory=list)
    """What was passed over on purpose, such as deleted items and old versions."""
    to_do: list[Problem] = field(default_factory=list)
    """What needs a person."""
    suspicious: list[Problem] = field(default_factory=list)
    """What looks wrong in the source."""

    @property
    def environments(self) -> set[str]:
        """The names of all environments, as the source spells them."""
        owners: list[FoundGroup | FoundJob] = [*self.groups.values(), *self.jobs.values()]
        names = {name for owner in owners for variable in owner.variables.values() for name in variable.values}
        names.update(name for job in self.jobs.values() for name in job.environments or ())
        return names | {override.environment for override in self.overrides}
