"""The model that every reader returns: the groups, jobs and values that it found in a source.

A reader reports what the other product would really give each job. The writer then detects secrets, infers types,
adjusts names and writes the files.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from configsvc.documents.schemas import Load
from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading a source. Each reader uses the ones that apply to it."""

    environment: str | None = None
    """The environment of values for which the source names none."""
    group: str | None = None
    """The group of variables for which the source names none."""
    separator: str | None = None
    flatten: bool | None = None
    """Whether each nested value becomes a variable. With None, `flattened` decides."""
    flattened: Mapping[str, bool] = field(default_factory=dict)
    """What earlier imports chose for `flatten`, by group and top-level name, such as `context.db`."""
    sheet: str | None = None
    table: str | None = None
    project: str | None = None
    environments: tuple[str, ...] = ()
    """The known environment names, from the workspace and from `--map`."""
    merged: tuple[str, ...] = ()
    """The environments that take part in a merge which `--prefer` settles."""
    progress: Progress = silently
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class FoundValue:
    text: Reading
    """The text, or None for null. It may be a secret."""
    is_template: bool = False
    """Whether the text is a template (see `model.templates`) over variables of the same group or job."""
    is_needed: bool = False
    """Whether the source has it encrypted, so that a person must supply it. Its text must never be used."""
    file: str | None = None
    line: int | None = None
    digest: str | None = field(default=None, repr=False)
    """A hash of the ciphertext. It is never written to a file."""
    is_comparable: bool = False
    """Whether one password always has the same ciphertext, so that a different digest means a different password."""
    is_url_encoded: bool = False
    """Whether the template is a single `${name}`, whose value is to be percent-encoded."""
    os_variable: str | None = None
    """The OS variable that supplies the value. The text is then only the default for when it is unset."""


@dataclass
class FoundVariable:
    name: str
    type: str | None = None
    """A configsvc type, or None to infer it from the values."""
    description: str = ""
    secret: bool = False
    """Whether the source marks it as secret. The writer also detects secrets from names and values."""
    parameter: bool = False
    raw: bool = False
    """Whether a value has references that Kettle or Hop resolves. It is then declared `raw: true`."""
    export: bool = True
    format: str | None = None
    default: FoundValue | None = None
    values: dict[str, FoundValue] = field(default_factory=dict)
    """The values, keyed by the source's name for each environment."""


@dataclass
class FoundGroup:
    name: str
    variables: dict[str, FoundVariable] = field(default_factory=dict)
    description: str = ""
    default_environment: str | None = None
    """The environment whose values are used where the group has none. With None, the group does not exist there."""
    connection: dict[str, str] = field(default_factory=dict)
    """The `connection:` option. Each value is a template over the group's variables."""


@dataclass
class FoundJob:
    name: str
    variables: dict[str, FoundVariable] = field(default_factory=dict)
    """The job's own variables."""
    uses: dict[str, list[str]] = field(default_factory=dict)
    """The names of the variables that the job uses, keyed by group."""
    description: str = ""
    default_environment: str | None = None
    """Like a group's default environment. It applies to the job's own variables and its overrides."""
    loads: tuple[Load, ...] | None = None
    has_load_settings: bool = False
    """Whether the source would show an implicit load. A Talend build without its items would not."""
    environments: list[str] | None = None
    """The only environments that the job runs in, if the source restricts it."""


@dataclass(frozen=True)
class FoundOverride:
    """A value for a job, an instance or a customer. The writer drops it if it equals the value that it overrides."""

    environment: str
    group: str | None
    """None if the variable is the job's own, and an instance or a customer overrides it."""
    name: str
    value: FoundValue
    job: str | None = None
    instance: str | None = None
    customer: str | None = None


@dataclass
class Found:
    """Everything that a reader found in a source."""

    groups: dict[str, FoundGroup] = field(default_factory=dict)
    jobs: dict[str, FoundJob] = field(default_factory=dict)
    overrides: list[FoundOverride] = field(default_factory=list)
    left_out: list[Problem] = field(default_factory=list)
    """What was skipped on purpose, such as deleted items and old versions."""
    to_do: list[Problem] = field(default_factory=list)
    """What the user still has to do."""
    suspicious: list[Problem] = field(default_factory=list)
    """What looks wrong in the source."""
    flattened: dict[str, bool] = field(default_factory=dict)
    """The choices to remember for `ReadOptions.flattened`."""

    @property
    def environments(self) -> set[str]:
        """Return the source's names of all environments."""
        owners: list[FoundGroup | FoundJob] = [*self.groups.values(), *self.jobs.values()]
        names = {name for owner in owners for variable in owner.variables.values() for name in variable.values}
        names.update(name for job in self.jobs.values() for name in job.environments or ())
        return names | {override.environment for override in self.overrides}
