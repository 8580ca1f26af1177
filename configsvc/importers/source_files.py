"""Read the files of a source within size limits. A source is a folder, a single file or a zip.

Nothing outside the source is read: neither links that lead out of it nor external XML entities. A zip is never unpacked
to disk. Exceeding a limit is an error that names the limit, and no message quotes a file's content.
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
"""The data read from a zip may be this many times the zip's size, or MAX_FILE_BYTES if that is more."""

_ZIP_ENDINGS = (".zip", ".jar")
_ZIP_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Source:
    """The files of a source. Each is named by its path with `/`, relative to the folder or the zip."""

    def __init__(self, root: Path, names: Iterable[str], left_out: Iterable[Problem] = ()) -> None:
        self._root = root
        self.names = sorted(names)
        self.left_out = list(left_out)
        """The links that were not followed."""
        self.warnings: list[Problem] = []
        """The warnings about the XML that was read so far."""

    def display_path(self, name: str) -> str:
        """Return the file's path for use in messages."""
        return (self._root / name).as_posix()

    def head(self, name: str, size: int = 4096) -> bytes:
        """Return the file's first bytes, to detect its type."""
        with self._reading(name) as file:
            return file.read(size)

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        with self._reading(name) as file:
            size = self._size(name)
            if size > limit:
                message = f"The file is over the limit of {limit / MIB:g} MiB."
                raise Refusal(Problem("too-large", message, "Import a copy without it.", self.display_path(name)))
            self._count_bytes(size)
            return file.read(size)

    def xml(self, name: str, keep: Callable[[list[str]], bool] | None = None) -> Element:
        return parse_xml(self.read(name), self.display_path(name), keep, self.warnings.append)

    def archive(self, name: str) -> "Source":
        """Open a zip or jar inside the source as a source of its own."""
        content = self.read(name)
        return _Zip(Path(self.display_path(name)), io.BytesIO(content), len(content), self)

    def _open(self, name: str) -> IO[bytes]:
        return (self._root / name).open("rb")

    def _size(self, name: str) -> int:
        return (self._root / name).stat().st_size

    def _count_bytes(self, size: int) -> None:
        """Count bytes against the expansion limit, which only a zip has."""

    @contextmanager
    def _reading(self, name: str) -> Iterator[IO[bytes]]:
        with _refuse_on_error(self.display_path(name)), self._open(name) as file:
            yield file


class _Zip(Source):
    def __init__(self, path: Path, file: IO[bytes], size: int, outer: Source | None = None) -> None:
        with _refuse_on_error(path.as_posix()):
            self._zip = zipfile.ZipFile(file)
        _check_count(len(self._zip.infolist()), path)
        # Some Windows tools write backslashes.
        entries = {entry.filename.replace("\\", "/").lstrip("/"): entry for entry in self._zip.infolist()}
        links = {name for name, entry in entries.items() if stat.S_ISLNK(entry.external_attr >> 16)}
        self._entries = {
            name: entry
            for name, entry in entries.items()
            if name and not name.endswith("/") and name not in links and not any(map(_is_ignored, name.split("/")))
        }
        self._bytes_left = max(size * MAX_EXPANSION, MAX_FILE_BYTES)
        self._outer = outer
        super().__init__(path, self._entries, (_skipped_link(path / name) for name in sorted(links)))

    def _open(self, name: str) -> IO[bytes]:
        # Only for these methods does zipfile limit how much one read expands to.
        if self._entries[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        return self._zip.open(self._entries[name])

    def _size(self, name: str) -> int:
        return self._entries[name].file_size

    def _count_bytes(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            message = f"The zip expands to over {MAX_EXPANSION} times its size, which is the limit."
            raise Refusal(Problem("too-large", message, "Unpack it, and import the folder.", self._root.as_posix()))
        if self._outer:
            self._outer._count_bytes(size)


@contextmanager
def open_source(path: Path, beside: Iterable[str] = ()) -> Iterator[Source]:
    """Open a file, folder or zip. For a single file, the files named in `beside` are included if they exist."""
    with _refuse_on_error(path.as_posix()):
        mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        yield _list_folder(path)
    elif not stat.S_ISREG(mode):
        raise Refusal(Problem("unreadable-file", "This is not a file or a folder.", "Save it to a file.", str(path)))
    elif path.name.lower().endswith(_ZIP_ENDINGS):
        with _refuse_on_error(path.as_posix()):
            file = path.open("rb")
        with file:
            yield _Zip(path, file, path.stat().st_size)
    else:
        folder = path.parent
        yield Source(folder, {path.name, *(name for name in beside if _is_file_in(folder / name, folder))})


def folded(name: str) -> str:
    """Normalise a file name as Windows and macOS compare it, ignoring case and how accents are encoded."""
    return normalize("NFC", name).lower()


def _list_folder(root: Path) -> Source:
    names, left_out, count = [], [], 0
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with _refuse_on_error((root / prefix).as_posix()), os.scandir(root / prefix) as entries:
            for entry in entries:
                _check_count(count := count + 1, root)
                if _is_ignored(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False) or _is_file_in(Path(entry.path), root):
                    names.append(prefix + entry.name)
                elif entry.is_symlink():
                    left_out.append(_skipped_link(Path(entry.path)))
    return Source(root, names, sorted(left_out))


def _is_file_in(path: Path, folder: Path) -> bool:
    return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _is_ignored(name: str) -> bool:
    return name in (".git", ".svn", ".hg", "__MACOSX") or name.startswith("._")


def _skipped_link(path: Path) -> Problem:
    return Problem("link", "The link is not followed.", "Import its target directly.", path.as_posix())


def _check_count(count: int, root: Path) -> None:
    if count > MAX_FILES:
        message = f"The source has more than the limit of {MAX_FILES:,} files."
        raise Refusal(Problem("too-large", message, "Import one project at a time.", root.as_posix()))


@contextmanager
def _refuse_on_error(file: str) -> Iterator[None]:
    """Turn a file or zip error into a Refusal that names the file."""
    try:
        yield
    except OSError as failure:
        message = f"The file cannot be read: {failure.strerror or 'it is damaged'}."
        raise Refusal(Problem("unreadable-file", message, "Check the path and its permissions.", file)) from None
    except _ZIP_FAILURES:
        message = "The zip is damaged, encrypted, or packed in an unusual way."
        raise Refusal(Problem("bad-zip", message, "Unpack it, and import the folder.", file)) from None
