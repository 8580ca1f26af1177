"""What the deliveries to engines share: finding the launcher, reading the user's files, and writing private ones."""

import os
import re
import shutil
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from configsvc.model.problems import Problem, Refusal

MAX_FILE_BYTES = 128 * 1024 * 1024
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_JAVA_OPTIONS = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_PROPERTY = re.compile(r"""(?<![^\s"'])-D([^\s="']+)=("[^"]*"|[^\s"']*)""")


def launcher_of(command: Sequence[str], environ: Mapping[str, str]) -> Path:
    """The script that the command starts, directly or through a shell."""
    word = command[0]
    if Path(word).name in _SHELLS:
        rest = iter(command[1:])
        for word in rest:
            if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word):
                hint = "Give the launcher and its arguments after --, without `-c`."
                raise Refusal(Problem("unknown-launcher", "ctx cannot tell what a shell's own command starts.", hint))
            if re.fullmatch(r"[-+][a-zA-Z]*[oO]", word):
                next(rest, None)
            elif not word.startswith(("-", "+")):
                break
        if os.path.isfile(word):
            return Path(word).absolute()
    found = word if os.path.dirname(word) else shutil.which(word, path=environ.get("PATH"))
    if not found or not os.path.isfile(found):
        raise Refusal(Problem("unknown-launcher", "There is no such launcher.", "Check its path.", word))
    return Path(found).absolute()


def system_properties(environ: Mapping[str, str], *also: str) -> dict[str, tuple[str, str]]:
    """Each -D option that a JVM takes from OS variables: its value, and the variable that holds it."""
    return {
        name: (value.strip('"'), holder)
        for holder in (*_JAVA_OPTIONS, *also)
        for name, value in _PROPERTY.findall(environ.get(holder, ""))
    }


@contextmanager
def accessing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        message = f"It cannot be used: {failure.strerror or 'it is damaged'}."
        raise Refusal(Problem("unreadable-file", message, "Check the path and its permissions.", str(path))) from None


def read(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with accessing(path):
        size = path.stat().st_size
        if not path.is_file() or size > limit:
            message = f"It is no regular file of at most {limit // 2**20} MiB."
            raise Refusal(Problem("unreadable-file", message, "Check the path.", str(path)))
        return path.read_bytes()


def write(path: Path, content: bytes) -> None:
    with accessing(path):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Exclusive, so that it never writes through a link to a file of the user's.
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)


def link_entries(original: Path, private: Path, but: Container[str] = ()) -> None:
    """Let a private folder stand in for one of the user's, except for what it already holds."""
    with accessing(original):
        private.mkdir(0o700, parents=True, exist_ok=True)
        for entry in original.absolute().iterdir() if original.is_dir() else ():
            if entry.name not in but and not os.path.lexists(private / entry.name):
                (private / entry.name).symlink_to(entry, entry.is_dir())


def refuse_odd_folder(private: Path, pattern: str, reader: str) -> None:
    if odd := re.search(pattern, str(private)):
        message = f"{reader} cannot use the private folder {private}, whose path holds {odd[0]!r}."
        raise Refusal(Problem("bad-private-folder", message, "Keep temporary files in a folder with a plain path."))
