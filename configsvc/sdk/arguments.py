"""What a Python caller asks for, checked as the command line checks its flags. No refusal quotes a value."""

import math
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypedDict

from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, Status, suggest
from configsvc.providers import Providers
from configsvc.resolve.plan import Selection
from configsvc.sdk.stores import Stores
from configsvc.sdk.times import read_duration
from configsvc.workspace.folder import find

File: TypeAlias = str | os.PathLike[str]


class Options(TypedDict, total=False):
    job: str | None
    instance: str | None
    customer: str | None
    groups: Iterable[str]
    set: Mapping[str, object]
    load: File | Iterable[File]
    at: int | str | datetime | None
    draft: bool
    qualify: bool
    timeout: float
    directory: File
    environ: Mapping[str, str]


class Arguments(NamedTuple):
    selection: Selection
    sets: list[tuple[str, Data]]
    loads: list[Path]
    at: str | None
    draft: bool
    qualify: bool
    timeout: float
    directory: Path
    environ: Mapping[str, str]

    def __repr__(self) -> str:
        return f"Arguments({self.selection})"  # Error trackers show a frame's locals, and these hold a token.

    @property
    def overridden(self) -> list[str]:
        return [name for name, _ in self.sets]

    def stores(self) -> Stores:
        return Stores(self.environ, find(self.directory), self.timeout)

    def providers(self, stores: Stores) -> Providers:
        return Providers(self.environ, stores.workspace.root if stores.workspace else self.directory, self.timeout)


def read_arguments(environment: str | None, options: Options) -> Arguments:
    for unknown in sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f'There is no option "{unknown}". {suggest(unknown, Options.__optional_keys__)}')
    environ, groups, load = options.get("environ", os.environ), options.get("groups", ()), options.get("load", ())
    selection = Selection(
        environ.get("CTX_ENV", "") if environment is None else environment,
        options.get("job"),
        options.get("instance"),
        options.get("customer"),
        (groups,) if isinstance(groups, str) else tuple(groups),
    )
    at, draft, timeout = options.get("at"), options.get("draft", False), options.get("timeout", 10.0)
    directory = Path(options.get("directory", "")).absolute()
    faults = {
        "No environment is given, as an argument or in CTX_ENV.": not selection.environment,
        "A job, instance, customer, group or version is empty.": "" in (*selection[1:4], *selection.groups, at),
        "An instance needs a job.": selection.instance and not selection.job,
        "Give a job or groups, not both: a job's schema says which groups it gets.": selection.job and selection.groups,
        "Give `at` or `draft`, not both.": at is not None and draft,
        "The timeout is in seconds, above 0 and up to 86400.": not 0 < timeout <= 86400,
        f"{directory} is not a folder.": not directory.is_dir(),
    }
    if any(faults.values()):
        raise misuse(*(message for message, is_at_fault in faults.items() if is_at_fault))
    return Arguments(
        selection,
        [(name, _data(value, name)) for name, value in options.get("set", {}).items()],
        [Path(file).absolute() for file in ([load] if isinstance(load, str | os.PathLike) else load)],
        None if at is None else at.isoformat() if isinstance(at, datetime) else str(at),
        draft,
        options.get("qualify", False),
        timeout,
        directory,
        environ,
    )


def read_age(age: str | timedelta | None) -> timedelta | None:
    if age is None or isinstance(age, timedelta):
        return age
    if found := read_duration(str(age)):
        return found
    raise misuse('`max_stale` is a timedelta, or text like "15m" or "24h".')


def misuse(*messages: str) -> Refusal:
    return Refusal(*(Problem("usage", message, status=Status.USAGE) for message in messages))


def _data(value: object, name: str) -> Data:
    match value:
        case None | str() | int() | date():
            return value
        case Decimal() if value.is_finite():
            return value
        case float() if math.isfinite(value):
            return Decimal(str(value))
        case os.PathLike():
            return os.fsdecode(value)
        case list() | tuple():
            return [_data(item, name) for item in value]
        case Mapping() if all(isinstance(key, str) for key in value):
            return {key: _data(item, name) for key, item in value.items()}
    raise misuse(f"{name} cannot be set to this {type(value).__name__}: give text, a number, a date, a list or a dict.")
