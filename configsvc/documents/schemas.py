"""Records of what the schema and environment documents declare."""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from configsvc.model.definitions import Expression, inputs
from configsvc.model.problems import Problem
from configsvc.model.variables import JOB, Variable, applies, group_of

if TYPE_CHECKING:
    from configsvc.documents.yaml.parser import Mapping, Node

ConnectionEntries: TypeAlias = tuple[tuple[str, str | bool | int], ...]
"""Each key of a `connection:`, with a template over the group's variables. An option may be a boolean or an integer."""
OPTION = "options."
"""The prefix of an entry's key for each of a connection's `options`."""

LOAD_FORMATS = (
    "talend",
    "properties",
    "dotenv",
    "csv",
    "json",
    "yaml",
    "shell",
    "powershell",
    "docker",
    "compose",
    "systemd",
    "kubernetes",
    "github-env",
    "spark",
)


class Load(NamedTuple):
    """A file of values that is read on the runner."""

    path: str
    """The path, with `${env:NAME}` not expanded yet."""
    optional: bool = False
    format: str | None = None
    separator: str | None = None
    file: str | None = None
    line: int | None = None
    """With `file`, the location where the load is declared."""
    encoding: str | None = None
    """The code page in which the file is read if it is not Unicode."""


class Use(NamedTuple):
    """A job's use of a group, or of some of its variables."""

    group: str
    names: tuple[str, ...] | None
    prefix: str
    line: int


class WrittenRule(NamedTuple):
    """A rule as it is written, before the names in its expression are bound."""

    check: str
    message: str
    environments: tuple[str, ...] | None
    line: int


class Rule(NamedTuple):
    check: Expression
    message: str
    environments: tuple[str, ...] | None
    group: str
    """The group that declares the rule, or `job`."""
    file: str
    line: int

    @property
    def subjects(self) -> list[str]:
        """Return the variables of its own group that it mentions.

        A rule that has none, such as any rule of a job, applies whenever its schema is used.
        """
        return [] if self.group == JOB else [key for key in inputs(self.check) if group_of(key) == self.group]


class Fallback(NamedTuple):
    """A schema's values for the environments that have `fallbacks: true`."""

    values: "Mapping"
    """The values as written."""
    source: str = ""
    """Its `from`: the name that these values had where they were imported from."""
    excepted: tuple[str, ...] = ()


class Schema(NamedTuple):
    """A group or a job. Its defaults and rules refer to other schemas, so the Snapshot binds them on first use."""

    name: str
    file: str
    is_job: bool
    variables: dict[str, Variable]
    defaults: dict[str, tuple["Node", int]]
    """By variable name: the default as written, and its line."""
    rules: tuple[WrittenRule, ...] = ()
    description: str = ""
    environments: tuple[str, ...] | None = None
    uses: tuple[Use, ...] = ()
    returns: tuple[Variable, ...] = ()
    loads: tuple[Load, ...] | None = None
    """None means that the environment's `load` applies."""
    connection: ConnectionEntries = ()
    problems: tuple[Problem, ...] = ()
    readable: bool = True
    """False if the document could not be parsed, so its variables are unknown."""
    os_variables: tuple[str, ...] = ()
    """The OS variables such as PATH that a job's context may set."""
    fallback: Fallback | None = None

    def gives_fallback_to(self, environment: "Environment") -> bool:
        """Return whether an environment gets this schema's fallback values."""
        name = environment.name
        is_offered = self.fallback is not None and name not in self.fallback.excepted
        return is_offered and environment.fallbacks and applies(self.environments, name)

    @property
    def group(self) -> str:
        """Return the prefix of its variables' keys."""
        return JOB if self.is_job else self.name

    @property
    def label(self) -> str:
        """Return a name that is unique among both groups and jobs."""
        return f"jobs/{self.name}" if self.is_job else self.name


class Environment(NamedTuple):
    name: str
    file: str | None = None
    description: str = ""
    extends: str | None = None
    extends_line: int | None = None
    loads: tuple[Load, ...] = ()
    problems: tuple[Problem, ...] = ()
    fallbacks: bool = False
    seal_to: tuple[str, ...] = ()
    """The public keys that its sealed values are encrypted to, in the order of the file. They are not inherited."""
