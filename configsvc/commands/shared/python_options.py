"""Check the keyword arguments of the Python API as the command line checks its options. Errors never quote a value."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, TypeAlias, TypedDict

from configsvc.commands.shared.arguments import Arguments, usage_error
from configsvc.commands.shared.stores import TIMEOUT
from configsvc.commands.shared.times import read_duration, read_now
from configsvc.model.data import Data
from configsvc.model.problems import suggest
from configsvc.resolve.parent_values import GIVEN, INHERIT
from configsvc.resolve.plan import Selection
from configsvc.runner import RUN_VARIABLE

if TYPE_CHECKING:
    pass

File: TypeAlias = str | os.PathLike[str]

_EXPECTED_TYPES: dict[str, tuple[type | UnionType, str]] = {
    **dict.fromkeys(("job", "instance", "customer"), (str | None, "text")),
    **dict.fromkeys(("draft", "qualify"), (bool, "True or False")),
    "groups": (Iterable, "a name or a list of names"),
    "set": (Mapping, 'a mapping of names to values, such as {"port": 1}'),
    "load": (os.PathLike | Iterable, "a path or a list of paths"),
    "at": (int | str | date | None, "a revision's number, a tag or a datetime"),
    "timeout": (int | float, "a number of seconds"),
    "directory": (str | os.PathLike, "a path"),
    "environ": (Mapping, "a mapping of names to text, like os.environ"),
}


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
    inherit: str


def _has_expected_type(name: str, value: object) -> bool:
    if name not in _EXPECTED_TYPES:
        return True
    items = value if isinstance(value, Collection) and name in ("groups", "set", "load") else ()
    kind = str | os.PathLike if name == "load" else str
    return isinstance(value, _EXPECTED_TYPES[name][0]) and all(isinstance(item, kind) for item in items)


def check_names(given: Iterable[str], known: Collection[str], prefix: str = "") -> None:
    """Raise TypeError, with a suggestion, for an unknown option name."""
    for name in sorted(set(given) - set(known)):
        # By spelling alone, `env` is nearer to `environ`.
        hint = f'Did you mean "{prefix}environment"?' if name == f"{prefix}env" else suggest(name, known)
        raise TypeError(f'There is no option "{name}". {hint}')


def read_arguments(
    environment: str | None,
    options: Options,
    max_stale: str | timedelta | None = None,
    needs_environment: bool = True,
    now: str | datetime | None = None,
) -> Arguments:
    """Validate the options and convert them to Arguments."""
    check_names(options, Options.__optional_keys__)
    if mistyped := [name for name, value in options.items() if not _has_expected_type(name, value)]:
        raise usage_error(*(f"`{name}` must be {_EXPECTED_TYPES[name][1]}." for name in mistyped))
    if not isinstance(environment, str | None):
        raise usage_error("The environment must be text.")
    environ, groups, load = options.get("environ", os.environ), options.get("groups", ()), options.get("load", ())
    selection = Selection(
        environ.get("CTX_ENV", "") if environment is None else environment,
        options.get("job"),
        options.get("instance"),
        options.get("customer"),
        (groups,) if isinstance(groups, str) else tuple(groups),
    )
    at, draft, timeout = options.get("at"), options.get("draft", False), options.get("timeout", TIMEOUT)
    directory = Path(options.get("directory", "")).absolute()
    checks = {
        "No environment is given, as an argument or in CTX_ENV.": not (
            selection.environment or environ.get(RUN_VARIABLE) or not needs_environment
        ),
        f"`inherit` must be one of {', '.join(INHERIT)}.": options.get("inherit", GIVEN) not in INHERIT,
        "A job, instance, customer, group or version is empty.": "" in (*selection[1:4], *selection.groups, at),
        "An instance needs a job.": selection.instance and not selection.job,
        "Give a job or groups, not both: a job's schema says which groups it gets.": selection.job and selection.groups,
        "Give `at` or `draft`, not both.": at is not None and draft,
        "The timeout must be above 0 and at most 86400 seconds.": not 0 < timeout <= 86400,
        f"{directory} is not a folder.": not directory.is_dir(),
    }
    if any(checks.values()):
        raise usage_error(*(message for message, failed in checks.items() if failed))
    return Arguments(
        selection,
        [(name, read_data(value, name)) for name, value in options.get("set", {}).items()],
        [Path(file).absolute() for file in ([load] if isinstance(load, str | os.PathLike) else load)],
        None if at is None else at.isoformat() if isinstance(at, datetime) else str(at),
        draft,
        options.get("qualify", False),
        timeout,
        directory,
        environ,
        _parse_max_stale(max_stale),
        options.get("inherit"),
        when=None if now is None else read_now(now.isoformat() if isinstance(now, date) else str(now)),
    ).within_parent_run("directory" in options)


def _parse_max_stale(age: str | timedelta | None) -> timedelta | None:
    if age is None or isinstance(age, timedelta):
        return age
    if found := read_duration(str(age)):
        return found
    raise usage_error('`max_stale` must be a timedelta, or text like "15m" or "24h".')


def read_data(value: object, name: str) -> Data:
    """Convert a Python value to Data, or raise Refusal if its type is not supported."""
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
            return [read_data(item, name) for item in value]
        case Mapping() if all(isinstance(key, str) for key in value):
            return {key: read_data(item, name) for key, item in value.items()}
    raise usage_error(
        f"{name} cannot be set to this {type(value).__name__}: give text, a number, a date, a list or a dict."
    )
