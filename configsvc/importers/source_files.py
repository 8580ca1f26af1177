"""Bounded access to what is imported: a folder, a single file or a zip, and the XML in it.

Nothing outside the source is read: no link that leads out of it, and no external entity. A zip is never unpacked to
disk. Past a limit comes a refusal that names it, and no message quotes a file's content.
"""

import io
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from unicodedata import normalize

from configsvc.formats.xml import Element, parse_xml
from configsvc.model.problems import Problem, Refusal

MIB = 1024 * 1024
MAX_FILES = 500_000
MAX_FILE_BYTES = 128 * MIB
MAX_EXPANSION = 200
"""What is read from a zip may be this many times its size, or one file's limit if that is more."""

_ZIP_ENDINGS = (".zip", ".jar")
_ZIP_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Source:
    """Files by name: a path with `/`, relative to the folder or the zip. A single file goes by its own name."""

    def __init__(self, root: Path, names: Iterable[str], left_out: Iterable[Problem] = ()) -> None:
        self._root = root
        self.names = sorted(names)
        self.left_out = list(left_out)
        """The links that were not followed."""
        self.doubts: list[Problem] = []
        """The warnings about the XML that was read so far."""

    def shown(self, name: str) -> str:
        """The file as a message names it."""
        return (self._root / name).as_posix()

    def head(self, name: str, size: int = 4096) -> bytes:
        """The first bytes, by which to tell what a file is."""
        with self._reading(name) as file:
            return file.read(size)

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        with self._reading(name) as file:
            size = self._size(name)
            if size > limit:
                message = f"The file is over the limit of {limit / MIB:g} MiB."
                raise Refusal(Problem("too-large", message, "Import a copy without it.", self.shown(name)))
            self._spend(size)
            return file.read(size)

    def xml(self, name: str, keep: Callable[[list[str]], bool] | None = None) -> Element:
        return parse_xml(self.read(name), self.shown(name), keep, self.doubts.append)

    def archive(self, name: str) -> "Source":
        """A zip among the files, such as a jar."""
        content = self.read(name)
        return _Zip(Path(self.shown(name)), io.BytesIO(content), len(content), self)

    def _open(self, name: str) -> IO[bytes]:
        return (self._root / name).open("rb")

    def _size(self, name: str) -> int:
        return (self._root / name).stat().st_size

    def _spend(self, size: int) -> None:
        """Only a zip has an allowance."""

    @contextmanager
    def _reading(self, name: str) -> Iterator[IO[bytes]]:
        with _refusing(self.shown(name)), self._open(name) as file:
            yield file


class _Zip(Source):
    def __init__(self, path: Path, file: IO[bytes], size: int, outer: Source | None = None) -> None:
        with _refusing(path.as_posix()):
            self._zip = zipfile.ZipFile(file)
        _check_count(len(self._zip.infolist()), path)
        # Some Windows tools write backslashes.
        entries = {entry.filename.replace("\\", "/").lstrip("/"): entry for entry in self._zip.infolist()}
        links = {name for name, entry in entries.items() if stat.S_ISLNK(entry.external_attr >> 16)}
        self._entries = {
            name: entry
            for name, entry in entries.items()
            if name and not name.endswith("/") and name not in links and not any(map(_is_litter, name.split("/")))
        }
        self._allowance = max(size * MAX_EXPANSION, MAX_FILE_BYTES)
        self._outer = outer
        super().__init__(path, self._entries, (_link(path / name) for name in sorted(links)))

    def _open(self, name: str) -> IO[bytes]:
        # Only with these does the library bound what one read expands to.
        if self._entries[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        return self._zip.open(self._entries[name])

    def _size(self, name: str) -> int:
        return self._entries[name].file_size

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            message = f"The zip expands to over {MAX_EXPANSION} times its size, which is the limit."
            raise Refusal(Problem("too-large", message, "Unpack it, and import the folder.", self._root.as_posix()))
        if self._outer:
            self._outer._spend(size)


@contextmanager
def open_source(path: Path, beside: Iterable[str] = ()) -> Iterator[Source]:
    """`beside` names the files that belong with a single file, where its folder has them."""
    with _refusing(path.as_posix()):
        mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        yield _folder(path)
    elif not stat.S_ISREG(mode):
        raise Refusal(Problem("unreadable-file", "It is neither a file nor a folder.", "Save it to a file.", str(path)))
    elif path.name.lower().endswith(_ZIP_ENDINGS):
        with _refusing(path.as_posix()):
            file = path.open("rb")
        with file:
            yield _Zip(path, file, path.stat().st_size)
    else:
        folder = path.parent
        yield Source(folder, {path.name, *(name for name in beside if _is_file_in(folder / name, folder))})


def folded(name: str) -> str:
    """A file's name as Windows and macOS compare it: in any letter case, and however its accents are stored."""
    return normalize("NFC", name).lower()


def _folder(root: Path) -> Source:
    names, left_out, count = [], [], 0
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with _refusing((root / prefix).as_posix()), os.scandir(root / prefix) as entries:
            for entry in entries:
                _check_count(count := count + 1, root)
                if _is_litter(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False) or _is_file_in(Path(entry.path), root):
                    names.append(prefix + entry.name)
                elif entry.is_symlink():
                    left_out.append(_link(Path(entry.path)))
    return Source(root, names, sorted(left_out))


def _is_file_in(path: Path, folder: Path) -> bool:
    return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _is_litter(name: str) -> bool:
    return name in (".git", ".svn", ".hg", "__MACOSX") or name.startswith("._")


def _link(path: Path) -> Problem:
    return Problem("link", "The link is not followed.", "Import what it leads to by its own path.", path.as_posix())


def _check_count(count: int, root: Path) -> None:
    if count > MAX_FILES:
        message = f"It holds over {MAX_FILES:,} files, which is the limit."
        raise Refusal(Problem("too-large", message, "Import one project at a time.", root.as_posix()))


@contextmanager
def _refusing(file: str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        message = f"It cannot be read: {failure.strerror or 'it is damaged'}."
        raise Refusal(Problem("unreadable-file", message, "Check the path and its permissions.", file)) from None
    except _ZIP_FAILURES:
        message = "The zip is damaged, encrypted, or packed in an unusual way."
        raise Refusal(Problem("bad-zip", message, "Unpack it, and import the folder.", file)) from None
