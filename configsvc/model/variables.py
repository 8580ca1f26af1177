"""A variable as its schema declares it."""

from typing import NamedTuple

from configsvc.model.data import Data

JOB = "job"
"""The group of a job's own variables."""
RETURNS = "returns"
"""The group of the results that a job reports."""
RUN = "run"
RUN_ENVIRONMENT = "run.environment"
RUN_JOB = "run.job"
RUN_INSTANCE = "run.instance"
RUN_CUSTOMER = "run.customer"
RUN_KEYS = (RUN_ENVIRONMENT, RUN_JOB, RUN_INSTANCE, RUN_CUSTOMER, "run.now")
RESERVED_GROUPS = (RUN, JOB, "jobs", "customers")

VARIABLE_NAME = r"\w[\w.-]*"
GROUP_NAME = r"\w[\w-]*"


class Variable(NamedTuple):
    key: str
    """`group.name`. A group's name cannot contain a dot, so the key is split at the first one."""
    file: str | None = None
    line: int | None = None
    type: str = "string"
    items: str = "string"
    description: str = ""
    required: bool = True
    parameter: bool = False
    locked: bool = False
    export: bool = True
    secret: bool = False
    per_environment: bool | None = None
    """If None, the value is inherited unless it is secret or its kind of reference is not inherited."""
    per_customer: bool = False
    distinct: bool | None = None
    """If None, only secrets have to differ between environments: see `resolve/shared_secrets.py`."""
    choices: tuple[Data, ...] = ()
    min: Data = None
    max: Data = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    format: str | None = None
    thousands: str | None = None
    environments: tuple[str, ...] | None = None
    """The environments in which it exists, after its group's restriction. None means all."""
    raw: bool = False
    """Its `${...}` and the like are meant for Kettle or Hop, so their formats do not escape it."""
    export_as: str | None = None
    state: bool = False
    """It has the value that the job's last successful run returned. The files only give its starting value."""
    record: bool = True
    """If False, the records of runs leave out its value."""

    @property
    def group(self) -> str:
        return group_of(self.key)

    @property
    def name(self) -> str:
        return self.key.partition(".")[2]

    @property
    def exported_name(self) -> str:
        """Return the name that jobs get, without the prefix of a job's use."""
        return self.export_as or self.name

    @property
    def qualified_name(self) -> str:
        """Return the exported name with its group, which is unique in a context."""
        return f"{self.group}.{self.export_as}" if self.export_as else self.key


def global_name(key: str, job: str | None) -> str:
    """Return a variable's project-wide name, `GROUP:NAME` or `jobs/JOB:NAME`. The store indexes these."""
    group, _, name = key.partition(".")
    return f"{f'jobs/{job}' if group == JOB else group}:{name}"[:500]


def group_of(key: str) -> str:
    return key.partition(".")[0]


def applies(environments: tuple[str, ...] | None, environment: str) -> bool:
    """Return whether something that is restricted by an `environments:` list exists in this environment."""
    return environments is None or environment in environments
