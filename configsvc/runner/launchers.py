"""What the deliveries to engines share: finding the launcher, reading the user's files, and writing private ones."""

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
    raise _hidden_launcher("Give the launcher and its arguments after --, without `-c`.")


def _pwsh_script(words: Sequence[str]) -> str:
    """Unlike Windows PowerShell, it takes a first argument without an option for -File."""
    return words[0] if words and not words[0].startswith("-") else _powershell_script(words)


def _powershell_script(words: Sequence[str]) -> str:
    """Only -File hands on the arguments as they are. After -Command, PowerShell parses them again."""
    for option, word in pairwise(words):
        if re.fullmatch(r"[-/]c(om\w*)?", option, re.IGNORECASE):
            break
        if re.fullmatch(r"[-/]f(i|il|ile)?", option, re.IGNORECASE):
            return word
    raise _hidden_launcher("Give the launcher with -File: powershell -File job_run.ps1.")


def _cmd_script(words: Sequence[str]) -> str:
    rest = [word for word in words if not re.fullmatch(r"/[a-z](:\w+)?|call", word, re.IGNORECASE)]
    if not rest or not is_batch_file(Path(rest[0])):
        raise _hidden_launcher("Give the .bat file and its arguments after --, without `cmd /c`.")
    return rest[0]


def _hidden_launcher(hint: str) -> Refusal:
    return Refusal(Problem("unknown-launcher", "ctx cannot tell what a shell's own command starts.", hint))


_SHELLS = {
    **dict.fromkeys(("sh", "bash", "dash", "ksh", "zsh"), _posix_script),
    "powershell": _powershell_script,
    "pwsh": _pwsh_script,
    "cmd": _cmd_script,
}


def is_batch_file(launcher: Path) -> bool:
    return launcher.suffix.lower() in (".bat", ".cmd")


def launcher_of(command: Sequence[str], environ: Mapping[str, str]) -> Path:
    """The script that the command starts, directly or through a shell."""
    word, program = command[0], PureWindowsPath(command[0]).name.lower().removesuffix(".exe")
    if program in _SHELLS:
        word = _SHELLS[program](command[1:])
        if os.path.isfile(word):
            return Path(word).absolute()
    found = word if os.path.dirname(word) else shutil.which(word, path=environ.get("PATH"))
    if not found or not os.path.isfile(found):
        raise Refusal(Problem("unknown-launcher", "There is no such launcher.", "Check its path.", word))
    return Path(found).absolute()


def script_lines(path: Path) -> list[str]:
    """A launcher's lines, joined where they are continued, and without comments."""
    # A shell hands its script's bytes to the system as they are.
    text = re.sub(r"\\\r?\n", "", os.fsdecode(read(path, _MAX_SCRIPT_BYTES)))
    return [line for line in text.splitlines() if not line.lstrip().lower().startswith(("#", "rem ", "::"))]


def script_properties(path: Path) -> dict[str, tuple[str, str]]:
    """Each -D option in a launcher: its value as it is written, and the launcher's name."""
    return {
        name: (value.strip('"'), path.name) for line in script_lines(path) for name, value in _PROPERTY.findall(line)
    }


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
                try:
                    (private / entry.name).symlink_to(entry, entry.is_dir())
                except OSError:
                    # Windows lets ordinary users make no symbolic links.
                    if not entry.is_file():
                        raise
                    write(private / entry.name, read(entry))


def refuse_odd_folder(private: Path, pattern: str, reader: str) -> None:
    if odd := re.search(pattern, str(private)):
        message = f"{reader} cannot use the private folder {private}, whose path holds {odd[0]!r}."
        raise Refusal(Problem("bad-private-folder", message, "Keep temporary files in a folder with a plain path."))
