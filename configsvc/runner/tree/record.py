"""Save and load the record that a run leaves for its children, in the private folder that CTX_RUN names.

The record holds secrets and credentials, so it is written nowhere else.
"""

import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.rollouts import StagesBegun, stages_from_json
from configsvc.model.variables import Variable
from configsvc.resolve.parent_values import Passed, passed_key
from configsvc.resolve.plan_json import data_from_json, data_to_json, variable_from_json, variable_to_json
from configsvc.runner import RUN_VARIABLE
from configsvc.workspace.windows_sharing import retry_if_locked

_FORMAT = 2
_FILE = "run.json"


class Tree(NamedTuple):
    """The settings that all the runs of a job tree share."""

    environment: str
    revision: int | None
    """None if the tree reads the workspace's files."""
    at: str | None
    """The root run's --at, as it was written."""
    now: datetime
    directory: str
    """The workspace's folder or, if there is no workspace, the folder where the root run started."""
    has_workspace: bool
    files: str | None
    """The path of the root run's copy of the workspace's documents."""
    inherit: str
    max_stale: float | None
    timeout: float
    """This and `max_stale` are in seconds."""
    like: str | None = None
    """The ID of the run that the root repeats."""


class RunRecord(NamedTuple):
    """One run of one job in a job tree."""

    folder: Path
    id: str
    tree: Tree
    ancestors: list[str]
    """The ancestors' private folders, starting with the parent's."""
    reach: int
    """How many ancestors pass their variables down through this run. `--inherit none` breaks the chain."""
    job: str | None
    instance: str | None
    customer: str | None
    values: dict[str, Passed]
    """The run's context, by exported name."""
    declared: dict[str, Variable]
    """The declared variables, by `passed_key`."""
    customers_own: list[str]
    """The keys whose values are specific to the run's customer."""
    passed: list[Passed]
    """The values that the run passes to its children, including those from its ancestors."""
    returns: list[Variable]
    secrets: list[str]
    logins: dict[str, str]
    """The OS variables with the addresses and credentials of the store and Vault."""
    delivered: dict[str, list[str | None]]
    """The OS variables that the delivery changed, each with its old value and the value that the job got."""
    state: list[Any] | None = None
    """The rows of state that the run started with, as JSON. None if it looked none up."""
    like: str | None = None
    """The ID of the run that this one repeats. In a repeated tree, it is None for a child that the original lacked."""
    unrecorded: Mapping[str, str] = {}
    """The texts that its record and its descendants' leave out, each with the reason."""
    stages: StagesBegun | None = None
    """The stages of the rollouts that its descendants get. None if the environment has no rollouts."""
    scoped_stages: bool = False
    """Whether they list only the rollouts within the scope of its token."""

    @classmethod
    def without_job(cls, folder: Path, tree: Tree) -> "RunRecord":
        """Create a root node that has no job and only holds variables."""
        return cls(
            folder,
            id="",
            tree=tree,
            ancestors=[],
            reach=0,
            job=None,
            instance=None,
            customer=None,
            values={},
            declared={},
            customers_own=[],
            passed=[],
            returns=[],
            secrets=[],
            logins={},
            delivered={},
        )

    def __repr__(self) -> str:
        return f"RunRecord({self.id})"

    @property
    def lineage(self) -> list[Path]:
        """Return the run's own folder, followed by its ancestors' folders."""
        return [self.folder, *map(Path, self.ancestors)]

    def save(self) -> None:
        record = self._asdict() | {
            "format": _FORMAT,
            "folder": None,
            "tree": self.tree._asdict() | {"now": self.tree.now.isoformat()},
            "values": {name: passed_to_json(item) for name, item in self.values.items()},
            "declared": [variable_to_json(variable) for variable in self.declared.values()],
            "passed": [passed_to_json(item) for item in self.passed],
            "returns": [variable_to_json(variable) for variable in self.returns],
        }
        write_json(self.folder / _FILE, record)


def current(environ: Mapping[str, str]) -> RunRecord | None:
    """Return the run that this process is inside, if any."""
    return load(Path(folder)) if (folder := environ.get(RUN_VARIABLE)) else None


def require_current(environ: Mapping[str, str]) -> RunRecord:
    if node := current(environ):
        return node
    hint = f"Call it from a job that `ctx run` started, and keep the OS variable {RUN_VARIABLE}."
    raise Refusal(Problem("no-run", "This works only inside a run.", hint, status=Status.USAGE))


def load(folder: Path) -> RunRecord:
    try:
        record = json.loads((folder / _FILE).read_bytes())
        if record.pop("format") != _FORMAT:
            raise ValueError
        read = {
            "folder": folder,
            "tree": Tree(**record["tree"] | {"now": datetime.fromisoformat(record["tree"]["now"])}),
            "values": {name: passed_from_json(item) for name, item in record["values"].items()},
            "declared": {passed_key(variable): variable for variable in map(variable_from_json, record["declared"])},
            "passed": [passed_from_json(item) for item in record["passed"]],
            "returns": [variable_from_json(variable) for variable in record["returns"]],
            "stages": stages_from_json(record["stages"]),
        }
        return RunRecord(**record | read)
    except OSError:
        raise ended() from None
    except (ValueError, LookupError, TypeError, AttributeError):
        message = f"{RUN_VARIABLE} does not name a run that this version of ctx can read."
        raise Refusal(Problem("bad-run", message, "Use one version of ctx throughout a job tree.")) from None


def ended() -> Refusal:
    message = f"The run that {RUN_VARIABLE} names has ended, or belongs to another user or machine."
    return Refusal(Problem("run-ended", message, f"Have the job wait for its children, or unset {RUN_VARIABLE}."))


def write_json(path: Path, record: object) -> None:
    """Write a JSON file atomically, without a lock and without colliding with other writers."""
    temporary = path.with_name(f".{os.urandom(8).hex()}")
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as file:
        file.write(json.dumps(record))
    retry_if_locked(temporary.replace, path)


def read_all(folder: Path, prefix: str) -> Iterator[Any]:
    """Yield the content of each JSON file whose name has this prefix, in order of name."""
    for name in sorted(os.listdir(folder)):
        if name.startswith(prefix):
            yield json.loads(retry_if_locked((folder / name).read_bytes))


def passed_to_json(item: Passed) -> list[Any]:
    return [item.key, data_to_json(item.value.reveal()), *item[2:]]


def passed_from_json(record: list[Any]) -> Passed:
    return Passed(record[0], Reading(data_from_json(record[1])), *record[2:])
