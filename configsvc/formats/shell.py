"""A script for `.` in sh and bash. It exports each variable, and nothing in a value is ever expanded or run."""

import shlex

from configsvc.formats.os_variables import os_name, os_text, refuse_steering, steers
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data
from configsvc.model.problems import BadValue

# Past this, Linux starts no program at all from the shell that holds the variable.
_VARIABLE_BYTES = 128 * 1024

_READ_ONLY = {"BASHOPTS", "EUID", "PPID", "SHELLOPTS", "UID"}
_SET_BY_THE_SHELL = {"_", "BASHPID", "EPOCHREALTIME", "EPOCHSECONDS", "LINENO", "OLDPWD", "PWD", "SECONDS", "SHLVL"}
_NEVER_EXPORTED = {"DIRSTACK", "FUNCNAME", "GROUPS", "PIPESTATUS"}
# bash evaluates what is assigned to these as arithmetic, which can run a command.
_ARITHMETIC = {"HISTCMD", "MAILCHECK", "OPTIND", "RANDOM", "SRANDOM"}
_RESERVED = _READ_ONLY | _SET_BY_THE_SHELL | _NEVER_EXPORTED | _ARITHMETIC
_SETTINGS = {"BASH", "CDPATH", "EXECIGNORE", "GLOBIGNORE", "IFS", "POSIXLY_CORRECT", "SHELL", "TMOUT"}
_RUN_AS_CODE = {"ENV", "PROMPT_COMMAND", "PS0", "PS1", "PS2", "PS3", "PS4"}


def writer() -> Writer:
    return Writer(_entry, _name)


def is_special(name: str) -> bool:
    """Whether a shell that inherits this variable, or a program that it starts, would overwrite it or act on it."""
    return name in _RESERVED or name in _SETTINGS or name in _RUN_AS_CODE or name.startswith("BASH_") or steers(name)


def _name(given: str) -> str:
    name = os_name(given)
    if name in _RESERVED or name.startswith("BASH_"):
        hint = "Add a --prefix, or use the dotenv or json format."
        raise BadValue("unwritable-name", f'The shell keeps the name "{name}" for itself.', hint)
    refuse_steering(name, _SETTINGS | _RUN_AS_CODE)
    return name


def _entry(name: str, data: Data) -> str:
    text = os_text(data)
    if len(f"{name}={text}".encode()) >= _VARIABLE_BYTES:
        raise cannot_carry("shell", "a variable of 128 KiB or more")
    return f"export {name}={shlex.quote(text)}\n"
