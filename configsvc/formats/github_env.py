"""Write and read the file that GITHUB_ENV names, from which GitHub Actions sets the OS variables of later steps.

Each value stands between two delimiters that it does not contain, so no value can add a variable. The commands that
mask secrets are not part of the file: the runner takes them from a step's output.
"""

import re
import sys
from collections.abc import Iterable
from itertools import count

from configsvc.formats.loading import Findings
from configsvc.formats.os_variables import is_dangerous, os_name, size_checked_text
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data, as_text, texts_in
from configsvc.model.passwords import passwords_in
from configsvc.model.problems import BadValue, Problem

_DELIMITER = "CTX_EOF"
_WINDOWS = sys.platform == "win32"
_RUNNER_PREFIXES = ("GITHUB_", "RUNNER_", "ACTIONS_")
_MIN_PART_LENGTH = 4
"""Masking a shorter item of a list or an object would garble the log."""
_COMMAND_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})


def writer() -> Writer:
    return Writer(_entry, _name, ignores_case=_WINDOWS)


def _name(given: str) -> str:
    name = os_name(given)
    seen_as = name.upper() if _WINDOWS else name
    hint = "Add a --prefix, or use the dotenv or json format."
    # The runner ignores case in its own check of NODE_OPTIONS. It does not set GITHUB_TOKEN, though many tools read it.
    if name.upper() == "NODE_OPTIONS" or (seen_as.startswith(_RUNNER_PREFIXES) and seen_as != "GITHUB_TOKEN"):
        raise BadValue("unwritable-name", f'The name "{name}" is reserved by GitHub Actions.', hint)
    if is_dangerous(name, _WINDOWS):
        raise BadValue("unwritable-name", f'Setting "{name}" would change how the later steps run.', hint)
    return name


def _entry(name: str, data: Data) -> str:
    text = size_checked_text("github-env", name, data)
    if text.endswith("\r"):  # A runner on Windows would take it for a part of the line ending.
        raise cannot_carry("github-env", "a value that ends in a carriage return")
    taken = set(re.findall(rf"{_DELIMITER}\d*", text))
    delimiter = next(found for number in count() if (found := f"{_DELIMITER}{number or ''}") not in taken)
    return f"{name}<<{delimiter}\n{text}\n{delimiter}\n"


def mask_commands(secrets: Iterable[Data]) -> bytes:
    """Return the workflow commands that mask these secrets, each of their lines, and the parts that a job may use."""
    texts: dict[str, None] = {}
    for data in (data for data in secrets if data is not None):
        parts = (part for part in (*texts_in(data), *passwords_in(data)) if len(part) >= _MIN_PART_LENGTH)
        for text in (as_text(data), *parts):
            texts |= dict.fromkeys((text, *(line.strip() for line in re.split(r"[\r\n]", text))))
    commands = "".join(f"::add-mask::{text.translate(_COMMAND_ESCAPES)}\n" for text in texts if text.strip())
    if _WINDOWS and not commands.isascii():  # The runner decodes a step's output in the console's code page.
        raise cannot_carry("github-env", "a non-ASCII secret on Windows, where it would not be masked", "`ctx run`")
    return commands.encode()


def read(text: str, findings: Findings) -> None:
    """Read the file as the runner does: the first of `=` and `<<` on a line decides its form."""
    findings.is_exported = f"<<{_DELIMITER}" in text
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if not line.strip():
            continue
        if not (found := re.fullmatch(r"([^\s=<]+)(?:=(.*)|<<(.+))", line)):
            hint = "Write NAME=value, or NAME<<END with the value's lines and END below it. There are no comments."
            findings.report(Problem("bad-line", "Expected a name and a value.", hint), number)
            return
        name, value, delimiter = found.groups()
        if delimiter:
            inner = []
            for _, following in lines:
                if following == delimiter:
                    break
                inner.append(following)
            else:
                hint = "Repeat the text after << on a line of its own."
                findings.report(Problem("bad-line", "The value that starts here has no end.", hint), number)
                return
            value = "\n".join(inner)
        findings.assign(name, value, number)
