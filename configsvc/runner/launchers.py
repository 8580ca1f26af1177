"""Helpers for the Talend, Kettle and Hop deliveries: find the launcher, read user files and write private ones."""

import os
import re
import shutil
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from configsvc.model.problems import Problem, Refusal

MAX_FILE_BYTES = 128 * 1024 * 1024
_MAX_SCRIPT_BYTES = 2**20
_JAVA_OPTIONS = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_PROPERTY = re.compile(r"""(?<![^\s"'])-D([^\s="']+)=("[^"]*"|[^\s"']*)""")


def _posix_script(words: Sequence[str]) -> str:
    rest = iter(words)
    for word in rest:
        if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word):
            break
        if re.fullmatch(r"[-+][a-zA-Z]*[oO]", word):
            next(rest, None)
        elif not word.startswith(("-", "+")):
            return word
    raise _unknown_launcher("Give the launcher and its arguments after --, without `-c`.")


def _pwsh_script(words: Sequence[str]) -> str:
    """Find the script in pwsh's arguments. Unlike Windows PowerShell, pwsh takes a bare first argument as -File."""
    return words[0] if words and not words[0].startswith("-") else _powershell_script(words)


def _powershell_script(words: Sequence[str]) -> str:
    """Find the script after -File, which passes arguments unchanged. After -Command, PowerShell parses them again."""
    for option, word in pairwise(words):
        if re.fullmatch(r"[-/]c(om\w*)?", option, re.IGNORECASE):
            break
        if re.fullmatch(r"[-/]f(i|il|ile)?", option, re.IGNORECASE):
            return word
    raise _unknown_launcher("Give the launcher with -File: powershell -File job_run.ps1.")


def _cmd_script(words: Sequence[str]) -> str:
    rest = [word for word in words if not re.fullmatch(r"/[a-z](:\w+)?|call", word, re.IGNORECASE)]
    if not rest or not is_batch_file(Path(rest[0])):
        raise _unknown_launcher("Give the .bat file and its arguments after --, without `cmd /c`.")
    return rest[0]


def _unknown_launcher(hint: str) -> Refusal:
    return Refusal(Problem("unknown-launcher", "ctx cannot tell which launcher a shell command starts.", hint))


_SHELLS = {
    **dict.fromkeys(("sh", "bash", "dash", "ksh", "zsh"), _posix_script),
    "powershell": _powershell_script,
    "pwsh": _pwsh_script,
    "cmd": _cmd_script,
}


def is_batch_file(launcher: Path) -> bool:
    return launcher.suffix.lower() in (".bat", ".cmd")


def _shells_script(command: Sequence[str]) -> str | None:
    """Return the script that the command gives to a shell, or None if it starts no shell."""
    program = PureWindowsPath(command[0]).name.lower().removesuffix(".exe")
    return _SHELLS[program](command[1:]) if program in _SHELLS else None


def launcher_name(command: Sequence[str]) -> str:
    """Return the name of the script that the command starts, in lower case and without its extension."""
    return PureWindowsPath(_shells_script(command) or command[0]).stem.lower()


def launcher_of(command: Sequence[str], environ: Mapping[str, str]) -> Path:
    """Return the script that the command starts, directly or through a shell."""
    script = _shells_script(command)
    if script and os.path.isfile(script):
        return Path(script).absolute()
    word = command[0] if script is None else script
    found = word if os.path.dirname(word) else shutil.which(word, path=environ.get("PATH"))
    if not found or not os.path.isfile(found):
        raise Refusal(Problem("unknown-launcher", "There is no such launcher.", "Check its path.", word))
    return Path(found).absolute()


def script_lines(path: Path) -> list[str]:
    """Return a launcher's lines, with continued lines joined and comments removed."""
    # A shell passes its script's bytes to the system unchanged.
    text = re.sub(r"\\\r?\n", "", os.fsdecode(read(path, _MAX_SCRIPT_BYTES)))
    return [line for line in text.splitlines() if not line.lstrip().lower().startswith(("#", "rem ", "::"))]


def script_properties(path: Path) -> dict[str, tuple[str, str]]:
    """Return the -D options in a launcher, each with its value as written and the launcher's file name."""
    return {
        name: (value.strip('"'), path.name) for line in script_lines(path) for name, value in _PROPERTY.findall(line)
    }


def system_properties(environ: Mapping[str, str], *also: str) -> dict[str, tuple[str, str]]:
    """Return the -D options that a JVM takes from OS variables, each with its value and the variable that holds it."""
    return {
        name: (value.strip('"'), holder)
        for holder in (*_JAVA_OPTIONS, *also)
        for name, value in _PROPERTY.findall(environ.get(holder, ""))
    }


@contextmanager
def accessing(path: Path) -> Iterator[None]:
    """Turn an OSError into a Refusal that names the path."""
    try:
        yield
    except OSError as failure:
        message = f"It cannot be used: {failure.strerror or 'it is damaged'}."
        raise Refusal(Problem("unreadable-file", message, "Check the path and its permissions.", str(path))) from None


def read(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with accessing(path):
        size = path.stat().st_size
        if not path.is_file() or size > limit:
            message = f"It is not a regular file of at most {limit // 2**20} MiB."
            raise Refusal(Problem("unreadable-file", message, "Check the path.", str(path)))
        return path.read_bytes()


def write(path: Path, content: bytes) -> None:
    with accessing(path):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # O_EXCL ensures that this never writes through a link to one of the user's files.
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)


def link_entries(original: Path, private: Path, skip: Container[str] = ()) -> None:
    """Link a user folder's entries into a private folder, except those that the private folder already has."""
    with accessing(original):
        private.mkdir(0o700, parents=True, exist_ok=True)
        for entry in original.absolute().iterdir() if original.is_dir() else ():
            if entry.name not in skip and not os.path.lexists(private / entry.name):
                try:
                    (private / entry.name).symlink_to(entry, entry.is_dir())
                except OSError:
                    # Windows does not let ordinary users create symbolic links.
                    if not entry.is_file():
                        raise
                    write(private / entry.name, read(entry))


def refuse_odd_folder(private: Path, pattern: str, reader: str) -> None:
    """Refuse a private folder whose path has a character that the engine cannot handle."""
    if found := re.search(pattern, str(private)):
        message = f"{reader} cannot use the private folder {private}, whose path contains {found[0]!r}."
        raise Refusal(Problem("bad-private-folder", message, "Keep temporary files in a folder with a plain path."))
