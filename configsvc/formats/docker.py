"""Write and read files for `docker run --env-file`, which takes everything after the first `=` literally."""

from configsvc.formats.loading import Findings, statements
from configsvc.formats.os_variables import os_name, os_text
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data

# The size of the buffer of Go's line scanner. The line ending must fit too.
_LINE_BYTES = 64 * 1024


def writer() -> Writer:
    return Writer(_entry, os_name)


def _entry(name: str, data: Data) -> str:
    text = os_text(data)
    if "\n" in text or "\r" in text:
        raise cannot_carry("docker", "a line break", "the dotenv or json format")
    line = f"{name}={text}\n"
    if len(line.encode()) > _LINE_BYTES:
        raise cannot_carry("docker", "a line of over 64 KiB", "the dotenv or json format")
    return line


def read(text: str, findings: Findings) -> None:
    for match, line in statements(text, r"([^\s=]++)=(.*)", findings, "Write NAME=value, with no space in the name."):
        findings.assign(match[1], match[2], line)
        findings.check_literal(match[2], line)
        if match[2] != match[2].strip(" \t"):
            findings.warn_about_spaces(line)
