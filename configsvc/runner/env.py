"""A context as OS variables. None decides what code the job runs, unless the job's schema allows it."""

import os
import sys
from collections.abc import Mapping, Sequence

from configsvc.formats import shell
from configsvc.formats.os_variables import os_name, os_text
from configsvc.formats.writing import WriteOptions, problem_for, with_final_names
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.values import Value
from configsvc.runner.delivery import Job, Launch

_OURS = ("CTX_", "VAULT_")
_FINDS_CODE = {"CLASSPATH", "NODE_PATH", "PERL5LIB", "PERLLIB", "PYTHONSTARTUP", "PYTHONUSERBASE", "RUBYLIB", "RUBYOPT"}
_WINDOWS = sys.platform == "win32"
_STEERS_WINDOWS = {"COMSPEC", "PATHEXT", "PSMODULEPATH", "SYSTEMROOT", "WINDIR"}
_ONE_VARIABLE = 32 * 1024 if _WINDOWS else 128 * 1024
_POINTER = 8
_HEADROOM = 4096
"""For the program's path, and for the variables by which a job finds its run."""
_AS_FILE = "Hand it over in a file, with `ctx export -o`."


def deliver(job: Job, options: WriteOptions) -> Launch:
    named, problems = with_final_names(job.context.values, options, os_name, _WINDOWS)
    environ = dict(job.environ)
    for spelled, value in named.items():
        name = spelled.upper() if _WINDOWS else spelled
        try:
            if spelled not in job.allowed:
                _refuse_steering(name)
            if value.reveal() is None:
                environ.pop(name, None)
            else:
                environ[name] = _text(name, value)
        except BadValue as failure:
            problems.append(problem_for(value, failure.problem))
    if problems:
        raise Refusal(*problems)
    _refuse_too_much(job.command, environ)
    return Launch(job.command, environ)


def _refuse_steering(name: str) -> None:
    hint = f"Add a --prefix, or allow it with `os_variables: [{name}]` in the job's schema."
    if name.startswith(_OURS):
        raise BadValue("dangerous-name", f'Setting "{name}" would steer ctx or Vault inside the job.', hint)
    if name in _FINDS_CODE or (_WINDOWS and name in _STEERS_WINDOWS) or shell.is_special(name):
        raise BadValue("dangerous-name", f'Setting "{name}" would change how the job or its shell runs.', hint)


def _text(name: str, value: Value) -> str:
    """Spelled so that the job gets UTF-8 in any locale."""
    text = os_text(value.reveal())
    try:
        content = text.encode()
    except UnicodeEncodeError:
        raise BadValue("unwritable-value", "The value is not valid Unicode.", "Give it in UTF-8.") from None
    if len(name) + 1 + len(content) >= _ONE_VARIABLE:
        message = f"No program starts with an OS variable of {_ONE_VARIABLE // 1024} KiB or more."
        raise BadValue("too-large", message, _AS_FILE)
    return os.fsdecode(content)


def _refuse_too_much(command: Sequence[str], environ: Mapping[str, str]) -> None:
    if sys.platform != "win32":
        limit = os.sysconf("SC_ARG_MAX")
        texts = [*command, *map("=".join, environ.items())]
        size = sum(len(os.fsencode(text)) + 1 + _POINTER for text in texts) + _HEADROOM
        if 0 < limit < size:
            message = f"The OS variables and arguments take {size:,} bytes. This system starts no job over {limit:,}."
            raise Refusal(Problem("too-large", message, "Narrow the context with --job, or hand it over in a file."))
