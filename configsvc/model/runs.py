"""What is recorded of a job's run: the version of the configuration, and the inputs from outside it.

The context itself is not recorded, since it follows from those two. None of these records holds a secret.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from configsvc.model.data import Data
from configsvc.model.limits import KIB
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.rollouts import StagesBegun

RUNNING, SUCCEEDED, FAILED, REFUSED, LOST = OUTCOMES = ("running", "succeeded", "failed", "refused", "lost")

SET, LOAD, ROW, PARENT, STATE, REFERENCE = SOURCES = ("set", "load", "row", "parent", "state", "reference")

OMISSIONS = ("secret", "password", "cell", "opted-out", "too-large", "not-text")
"""The reasons for which a value is not recorded. If several apply, the first is given."""
SECRET, PASSWORD, CELL, OPTED_OUT, TOO_LARGE, NOT_TEXT = OMISSIONS

MAX_VALUE_BYTES = 64 * KIB
FOLDER_VARIABLES = ("PWD", "OLDPWD")
"""These OS variables are named like passwords, but hold folders."""

KEEP_DAYS = 90
MAX_KEEP_DAYS = 36_500
MAX_LISTED = 10_000


def id_prefix(given: str) -> str:
    """Return a run's ID, or its first digits, as the store has it. The error does not quote what may be anything."""
    if not re.fullmatch("[0-9a-f]{4,16}", prefix := given.strip().lower()):
        hint = "Give 4 to 16 of its hexadecimal digits, as `ctx runs list` shows them."
        raise Refusal(Problem("bad-run", "That is not the ID of a run.", hint, status=Status.USAGE))
    return prefix


class Input(NamedTuple):
    """A value that a run got from outside the documents."""

    source: str
    name: str
    """The variable's key or, for a reference, the reference as messages show it, such as `env:TARGET`."""
    value: Data = None
    """The data as it was given, before it was converted to the variable's type. None if it is omitted."""
    omitted: str | None = None
    """Why the value is not recorded."""
    version: int | str | None = None
    """The version of the secret that was read, if its store has versions."""
    unset: bool = False
    """Whether it is an OS variable that was not set, or a state variable that had no stored value."""
    file: str | None = None
    line: int | None = None
    read_by: Sequence[str] = ()
    """For a reference with a recorded value, the project-wide names of the variables that read it."""


class Result(NamedTuple):
    """One row that a job returned."""

    values: Mapping[str, Data]
    omitted: Sequence[str] = ()
    """The names whose values are not recorded."""


class Delivery(NamedTuple):
    """The options that say how a job and its children get their values."""

    kind: str = "env"
    prefix: str = ""
    upper: bool = False
    qualify: bool = False
    inherit: str = "given"
    """The default of its job tree."""
    mounts: Sequence[str] = ()
    """Each `--mount`, as NAME=FORMAT."""
    mount_dir_var: str = ""


class RunDetails(NamedTuple):
    now: datetime
    """The value of `run.now`."""
    inputs: Sequence[Input] = ()
    results: Sequence[Result] = ()
    more_results: int = 0
    """How many further rows the job returned."""
    files: str | None = None
    """For a run that read a workspace's files, their digest, as a revision of the same documents has it."""
    like: str | None = None
    """The run that this one repeats."""
    delivery: Delivery = Delivery()
    incomplete: bool = False
    """Whether some inputs are not listed at all, as when a loaded file could not be read."""
    included: Sequence[str] = ()
    """The child jobs that its engine runs in the same process. Their variables' inputs are named `JOB/KEY`."""
    stages: StagesBegun | None = None
    """How far the rollouts had come when its job tree started. None if its environment had none."""

    def owner_of(self, given: Input) -> tuple[str | None, str]:
        """Return the included job that got an input, or None if the run itself did, and the input's name there."""
        job, _, key = given.name.partition("/")
        return (job, key) if given.source != REFERENCE and job in self.included else (None, given.name)


class RunReport(NamedTuple):
    """What a runner says of a run: that it is running or, with a status, that it has ended."""

    environment: str
    job: str | None
    instance: str | None
    customer: str | None
    groups: Sequence[str]
    revision: int | None
    run: str | None = None
    """The run's ID. The store gives one to a report that has none."""
    parent: str | None = None
    line: int | None = None
    """The line number of its row, with `ctx run --each`."""
    overridden: Sequence[str] = ()
    status: int | None = None
    milliseconds: int | None = None
    """How long it ran or, without a status, how long it has been running."""
    problems: Sequence[str] = ()
    """The codes of the problems for which the run was refused."""
    host: str | None = None
    details: RunDetails | None = None
    """None leaves the details of an earlier report as they are."""
    lost_after: int | None = None
    """The number of seconds without another report after which the run counts as lost."""
    rollouts: Mapping[str, int] | None = None
    """Each rollout whose values it got, with the number of stages that had begun. None if the runner does not say."""


class RecordedRun(NamedTuple):
    """A run as the store knows it. Its times are by the store's clock."""

    id: str
    environment: str
    job: str | None
    instance: str | None
    customer: str | None
    groups: Sequence[str]
    revision: int | None
    """None if it read files that no revision had."""
    outcome: str
    status: int | None
    started: datetime
    milliseconds: int
    """How long it ran, as far as its runner has reported."""
    host: str | None
    actor: str
    parent: str | None = None
    line: int | None = None
    problems: Sequence[str] = ()
    details: RunDetails | None = None
    """None in a list of runs, and if the runner sent none."""


def included_run(run: RecordedRun, job: str) -> RecordedRun:
    """Return a run as one of its included jobs had it: with that job's inputs, and all the references."""
    assert run.details is not None
    owned = [(*run.details.owner_of(given), given) for given in run.details.inputs]
    inputs = [given._replace(name=key) for owner, key, given in owned if owner == job or given.source == REFERENCE]
    return run._replace(job=job, instance=None, groups=(), details=run.details._replace(inputs=inputs, included=()))


def version_of(run: RecordedRun) -> int | str | None:
    """Return what identifies the documents that a run read: its revision, or the digest of its files."""
    return run.revision or (run.details.files if run.details else None)


def selection_key(run: RunReport | RecordedRun) -> list[object]:
    """Return what is equal for all runs of one environment, job, instance, customer and set of groups."""
    return [run.environment.casefold(), run.job, run.instance, run.customer, sorted(set(run.groups))]


class RunQuery(NamedTuple):
    environment: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    failed: bool = False
    """Whether to list only the runs that failed, were refused or are lost."""
    since: datetime | None = None
    until: datetime | None = None
    parent: str | None = None
    """The ID of the run whose children to list."""
    limit: int = 50
