"""Names and values as OS variables: the rules that hold whoever sets them."""

import re
from collections.abc import Collection

from configsvc.formats.writing import cannot_carry
from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLAIN = r"[A-Za-z0-9_./:@+,-]*"
"""Text that needs no quotes in any file of OS variables."""

# Past this, Linux starts no program at all with the variable.
_VARIABLE_BYTES = 128 * 1024
_FINDS_PROGRAMS = {"PATH", "LIBPATH", "GCONV_PATH", "GLIBC_TUNABLES", "PYTHONHOME", "PYTHONPATH"}
_ADDS_CODE = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "NODE_OPTIONS", "PERL5OPT"}


def steers(name: str) -> bool:
    return name in _FINDS_PROGRAMS or name in _ADDS_CODE or name.startswith(("LD_", "DYLD_"))


def refuse_steering(name: str, shells_own: Collection[str]) -> None:
    """A script that sets one of these breaks the shell that reads it, or decides what code that shell starts."""
    if name in shells_own or steers(name):
        hint = "Add a --prefix, or use the dotenv or json format."
        raise BadValue("unwritable-name", f'Setting "{name}" would change how the shell or its programs run.', hint)


def os_name(name: str) -> str:
    """The name with `_` for `.` and `-`, if every shell can then spell it."""
    spelled = re.sub(r"[.-]", "_", name)
    if not re.fullmatch(NAME, spelled):
        raise BadValue(
            "unwritable-name",
            f'"{spelled}" cannot name an OS variable: that takes ASCII letters, digits and _, and no digit first.',
            "Rename the variable or change --prefix, or use the json format.",
        )
    return spelled


def os_text(data: Data) -> str:
    text = as_text(data)
    if "\0" in text:
        raise BadValue("unwritable-value", "An OS variable cannot hold a NUL character.", "Use the json format.")
    return text


def startable_text(format: str, name: str, data: Data) -> str:
    """The text of an OS variable with which Linux can still start a program."""
    text = os_text(data)
    if len(f"{name}={text}".encode()) >= _VARIABLE_BYTES:
        raise cannot_carry(format, "a variable of 128 KiB or more")
    return text
