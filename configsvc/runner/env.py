"""Deliver a context as OS variables.

A variable that could change which code the job runs is refused, unless the job's schema allows it.
"""

import os
import sys
from collections.abc import Mapping, Sequence

from configsvc.formats.os_variables import RESERVED_PREFIXES, is_dangerous, os_name, os_text
from configsvc.formats.writing import WriteOptions, problem_for, with_final_names
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.values import Value
from configsvc.runner.delivery import Job, Launch

_WINDOWS = sys.platform == "win32"
_MAX_VARIABLE_BYTES = 32 * 1024 if _WINDOWS else 128 * 1024
_POINTER_BYTES = 8
_HEADROOM = 4096
"""Bytes reserved for the program's path and for the variables that tell a job which run it belongs to."""
_FILES_HINT = "To give the job only a file, add --as mount and --mount NAME=FORMAT."


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return no names, since an arbitrary command does not say which job it is."""
    return ()


def deliver(job: Job, options: WriteOptions) -> Launch:
    named, problems = with_final_names(job.context.values, options, os_name, _WINDOWS)
    environ = dict(job.environ)
    for exported_name, value in named.items():
        name = exported_name.upper() if _WINDOWS else exported_name
        try:
            if exported_name not in job.allowed:
                _refuse_dangerous_name(name)
            if value.reveal() is None:
                environ.pop(name, None)
            else:
                environ[name] = _text(name, value)
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))
    if problems:
        raise Refusal(*(problem._replace(hint=f"{problem.hint} {_FILES_HINT}".lstrip()) for problem in problems))
    _check_total_size(job.command, environ)
    return Launch(job.command, environ)


def _refuse_dangerous_name(name: str) -> None:
    hint = f"Add a --prefix, or allow it with `os_variables: [{name}]` in the job's schema."
    if name.startswith(RESERVED_PREFIXES):
        raise BadValue(
            "dangerous-name", f'Setting "{name}" would change how ctx or Vault behaves inside the job.', hint
        )
    if is_dangerous(name, _WINDOWS):
        raise BadValue("dangerous-name", f'Setting "{name}" would change how the job or its shell runs.', hint)


def _text(name: str, value: Value) -> str:
    """Return the value's text, decoded so that the job receives UTF-8 in any locale."""
    text = os_text(value.reveal())
    try:
        content = text.encode()
    except UnicodeEncodeError:
        raise BadValue("unwritable-value", "The value is not valid Unicode.", "Give it in UTF-8.") from None
    if len(name) + 1 + len(content) >= _MAX_VARIABLE_BYTES:
        message = f"An OS variable must be smaller than {_MAX_VARIABLE_BYTES // 1024} KiB."
        raise BadValue("too-large", message)
    return os.fsdecode(content)


def _check_total_size(command: Sequence[str], environ: Mapping[str, str]) -> None:
    if sys.platform != "win32":
        limit = os.sysconf("SC_ARG_MAX")
        texts = [*command, *map("=".join, environ.items())]
        size = sum(len(os.fsencode(text)) + 1 + _POINTER_BYTES for text in texts) + _HEADROOM
        if 0 < limit < size:
            message = f"The OS variables and arguments take {size:,} bytes. This system's limit is {limit:,}."
            raise Refusal(Problem("too-large", message, f"Narrow the context with --job. {_FILES_HINT}"))
