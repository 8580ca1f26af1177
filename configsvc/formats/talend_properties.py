"""A built Talend job's `contexts/<Env>.properties`, escaped as Studio does it.

A job has no other values than this file's, and a name that it lacks is null.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from configsvc.formats.properties import escape
from configsvc.formats.talend_values import java_name, spelled
from configsvc.formats.writing import WriteOptions, Writer
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import decode

_ESCAPED = re.compile(r"[^ -~]|[\\=:#!]|\A ")
_ENTRY = re.compile(r"^[ \t]*([A-Za-z_]\w*)[ \t]*[=:]", re.MULTILINE)


def writer() -> Writer:
    return Writer(_entry, java_name)


def _entry(name: str, data: Data) -> str:
    return f"{name}={_ESCAPED.sub(escape, spelled('talend-properties', data))}\n"


def names_in(text: str) -> set[str]:
    return set(_ENTRY.findall(re.sub(r"\\(\r\n?|\n)|\\.", "", text)))


def refuse_partial(file: Path, names: Iterable[str], options: WriteOptions) -> None:
    """Refuse to replace a file that sets a variable which is not among these."""
    try:
        text = decode(file.read_bytes()) if file.is_file() else ""
    except OSError:
        problem = Problem("unreadable-file", "The file to replace cannot be read.", "Remove it first.", str(file))
        raise Refusal(problem) from None
    if lost := sorted(names_in(text) - set(map(options.adjusted, names))):
        message = f"The file sets {', '.join(lost)}, which this context lacks. The job would get null for them."
        hint = "Export the whole job with --job, or remove the file first if they are no longer used."
        raise Refusal(Problem("partial-file", message, hint, str(file)))
