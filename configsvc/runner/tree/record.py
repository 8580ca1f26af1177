"""What a run tells its children: a file in its private folder, which the OS variable CTX_RUN names.

It holds secrets and logins, so it is written nowhere else.
"""

import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.variables import Variable
from configsvc.resolve.parent_values import Passed
from configsvc.resolve.plan_json import data_from_json, data_to_json, variable_from_json, variable_to_json
from configsvc.runner import RUN_VARIABLE
from configsvc.workspace.windows_sharing import in_turn

_FORMAT = 2
_FILE = "run.json"


class Tree(NamedTuple):
    """What all its runs share."""

    environment: str
    revision: int | None
    """None for the files."""
    at: str | None
    """As the root spelled it."""
    now: datetime
    directory: str
    """The workspace, or without one, where the root started."""
    has_workspace: bool
    files: str | None
    """The root's copy of the workspace's documents."""
    inherit: str
    max_stale: float | None
    timeout: float
    """Both in seconds."""


class Node(NamedTuple):
    """One start of one job."""

    folder: Path
    id: str
    tree: Tree
    ancestors: list[str]
    """Their folders, the parent's first."""
    reach: int
    """How many of them hand their variables down through it: `--inherit none` cuts the line."""
    job: str | None
    instance: str | None
    customer: str | None
    values: dict[str, Passed]
    """Its context, by exported name."""
    declared: dict[str, Variable]
    """By key."""
    customers_own: list[str]
    """The keys whose values belong to its customer."""
    passed: list[Passed]
    """What it hands down, its ancestors' values included."""
    returns: list[Variable]
    secrets: list[str]
    logins: dict[str, str]
    """The OS variables that say which store and Vault it uses, and as whom."""
    delivered: dict[str, list[str | None]]
    """The OS variables that its delivery changed: each as it was, and as the job got it."""

    @classmethod
    def without_job(cls, folder: Path, tree: Tree) -> "Node":
        """A root that only holds variables."""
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
        return f"Node({self.id})"

    @property
    def lineage(self) -> list[Path]:
        """Its own folder, then its ancestors'."""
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
        write_whole(self.folder / _FILE, record)


def current(environ: Mapping[str, str]) -> Node | None:
    """The run that this process is inside, if any."""
    return load(Path(folder)) if (folder := environ.get(RUN_VARIABLE)) else None


def require_current(environ: Mapping[str, str]) -> Node:
    if node := current(environ):
        return node
    hint = f"Call it from a job that `ctx run` started, and keep the OS variable {RUN_VARIABLE}."
    raise Refusal(Problem("no-run", "This works only inside a run.", hint, status=Status.USAGE))


def load(folder: Path) -> Node:
    try:
        record = json.loads((folder / _FILE).read_bytes())
        if record.pop("format") != _FORMAT:
            raise ValueError
        read = {
            "folder": folder,
            "tree": Tree(**record["tree"] | {"now": datetime.fromisoformat(record["tree"]["now"])}),
            "values": {name: passed_from_json(item) for name, item in record["values"].items()},
            "declared": {variable.key: variable for variable in map(variable_from_json, record["declared"])},
            "passed": [passed_from_json(item) for item in record["passed"]],
            "returns": [variable_from_json(variable) for variable in record["returns"]],
        }
        return Node(**record | read)
    except OSError:
        raise ended() from None
    except (ValueError, LookupError, TypeError, AttributeError):
        message = f"{RUN_VARIABLE} names no run that this version of ctx can read."
        raise Refusal(Problem("bad-run", message, "Use one version of ctx throughout a job tree.")) from None


def ended() -> Refusal:
    message = f"The run that {RUN_VARIABLE} names has ended, or is another user's or machine's."
    return Refusal(Problem("run-ended", message, f"Have the job wait for its children, or unset {RUN_VARIABLE}."))


def write_whole(path: Path, record: object) -> None:
    """No reader sees a part of it, and no other writer is in the way."""
    draft = path.with_name(f".{os.urandom(8).hex()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as file:
        file.write(json.dumps(record))
    in_turn(draft.replace, path)


def read_all(folder: Path, prefix: str) -> Iterator[Any]:
    """What `write_whole` wrote under names with this prefix, in their order."""
    for name in sorted(os.listdir(folder)):
        if name.startswith(prefix):
            yield json.loads(in_turn((folder / name).read_bytes))


def passed_to_json(item: Passed) -> list[Any]:
    return [item.key, data_to_json(item.value.reveal()), *item[2:]]


def passed_from_json(record: list[Any]) -> Passed:
    return Passed(record[0], Reading(data_from_json(record[1])), *record[2:])
