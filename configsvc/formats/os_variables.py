"""The rules for the names and values of OS variables, shared by every format that sets them."""

import re
from collections.abc import Collection

from configsvc.formats.writing import cannot_carry
from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue

RESERVED_PREFIXES = ("CTX_", "VAULT_")
_LOADS_CODE = {
    "CLASSPATH",
    "NODE_PATH",
    "PERL5LIB",
    "PERLLIB",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "RUBYLIB",
    "RUBYOPT",
}
WINDOWS_SYSTEM_NAMES = {"COMSPEC", "PATHEXT", "PSMODULEPATH", "SYSTEMROOT", "WINDIR"}
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLAIN = r"[A-Za-z0-9_./:@+,-]*"
"""Matches text that needs no quotes in any file of OS variables."""

# Linux cannot start any program with a larger variable.
_VARIABLE_BYTES = 128 * 1024
_FINDS_PROGRAMS = {"PATH", "LIBPATH", "GCONV_PATH", "GLIBC_TUNABLES", "PYTHONHOME", "PYTHONPATH"}
_ADDS_CODE = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "NODE_OPTIONS", "PERL5OPT"}

_READ_ONLY = {"BASHOPTS", "EUID", "PPID", "SHELLOPTS", "UID"}
_SET_BY_THE_SHELL = {"_", "BASHPID", "EPOCHREALTIME", "EPOCHSECONDS", "LINENO", "OLDPWD", "PWD", "SECONDS", "SHLVL"}
_NEVER_EXPORTED = {"DIRSTACK", "FUNCNAME", "GROUPS", "PIPESTATUS"}
# bash evaluates what is assigned to these as arithmetic, which can run a command.
_ARITHMETIC = {"HISTCMD", "MAILCHECK", "OPTIND", "RANDOM", "SRANDOM"}
_RESERVED = _READ_ONLY | _SET_BY_THE_SHELL | _NEVER_EXPORTED | _ARITHMETIC
_SETTINGS = {"BASH", "CDPATH", "EXECIGNORE", "GLOBIGNORE", "IFS", "POSIXLY_CORRECT", "SHELL", "TMOUT"}
_RUN_AS_CODE = {"ENV", "PROMPT_COMMAND", "PS0", "PS1", "PS2", "PS3", "PS4"}
SHELL_SETTINGS = _SETTINGS | _RUN_AS_CODE


def is_dangerous(name: str, on_windows: bool) -> bool:
    """Return whether an OS variable changes how ctx, Vault, a job or its shell runs."""
    name = name.upper() if on_windows else name
    return (
        name.startswith(RESERVED_PREFIXES)
        or name in _LOADS_CODE
        or name in SHELL_SETTINGS
        or (on_windows and name in WINDOWS_SYSTEM_NAMES)
        or is_reserved_by_the_shell(name)
        or _controls_execution(name)
    )


def is_reserved_by_the_shell(name: str) -> bool:
    return name in _RESERVED or name.startswith("BASH_")


def _controls_execution(name: str) -> bool:
    """Return whether the variable controls which programs or libraries are loaded."""
    return name in _FINDS_PROGRAMS or name in _ADDS_CODE or name.startswith(("LD_", "DYLD_"))


def refuse_unsafe_name(name: str, shell_settings: Collection[str]) -> None:
    """Refuse a name that would break the shell that reads the script, or control what code that shell runs."""
    if name in shell_settings or _controls_execution(name):
        hint = "Add a --prefix, or use the dotenv or json format."
        raise BadValue("unwritable-name", f'Setting "{name}" would change how the shell or its programs run.', hint)


def os_name(name: str) -> str:
    """Replace `.` and `-` with `_`. Raises BadValue if the result is not a valid name in every shell."""
    adjusted = re.sub(r"[.-]", "_", name)
    if not re.fullmatch(NAME, adjusted):
        raise BadValue(
            "unwritable-name",
            f'"{adjusted}" cannot name an OS variable. Use ASCII letters, digits and _, and no leading digit.',
            "Rename the variable or change --prefix, or use the json format.",
        )
    return adjusted


def os_text(data: Data) -> str:
    text = as_text(data)
    if "\0" in text:
        raise BadValue("unwritable-value", "An OS variable cannot contain a NUL character.", "Use the json format.")
    return text


def size_checked_text(format: str, name: str, data: Data) -> str:
    """Return an OS variable's text. Raises BadValue if it is too long for Linux to start a program."""
    text = os_text(data)
    if len(f"{name}={text}".encode()) >= _VARIABLE_BYTES:
        raise cannot_carry(format, "a variable of 128 KiB or more")
    return text
