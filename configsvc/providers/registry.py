"""The table of providers, and the one object through which they are used.

A kind's module is imported when a reference first needs it, since every job pays for start-up.
"""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Protocol

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import BadValue, Problem
from configsvc.model.references import kind_named
from configsvc.providers.deadline import Deadline
from configsvc.providers.file import read_document
from configsvc.providers.leases import LeaseRenewer, Warn


class Provider(Protocol):
    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]: ...


class _InAnyCase(Mapping[str, str]):
    """Windows ignores the case of a name. A copy of os.environ does not, and has every name in upper case."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def __getitem__(self, name: str) -> str:
        return self._environ[name if name in self._environ else name.upper()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._environ)

    def __len__(self) -> int:
        return len(self._environ)


class Providers:
    """Safe to share among threads and to keep: it remembers a Vault login and mounts, and never a value.

    `environ` is the only source of settings, and relative paths start at `folder`.
    """

    def __init__(self, environ: Mapping[str, str], folder: Path, timeout: float = 10.0) -> None:
        self._environ = _InAnyCase(environ) if sys.platform == "win32" else environ
        self._folder = folder
        self._timeout = timeout
        self._providers: dict[str, Provider] = {}
        self.upkeep = LeaseRenewer()

    def read(
        self, references: Collection[Reference], *, leases: bool = True, deadline: Deadline | None = None
    ) -> dict[Reference, Reading | Problem]:
        """What each reference holds or why it cannot be read, all within the timeout.

        Without `leases`, a reference whose read would create credentials is left out, unless it is known to fail.
        """
        deadline = deadline or Deadline(self._timeout)
        found: dict[Reference, Reading | Problem] = {}
        for kind in sorted({reference.kind for reference in references}):
            wanted = [reference for reference in dict.fromkeys(references) if reference.kind == kind]
            try:
                provider = self._provider(kind)
            except BadValue as failure:
                found |= dict.fromkeys(wanted, failure.problem)
            else:
                found |= provider.read(wanted, deadline, leases)
        return found

    def keeping_leases(self, warn: Warn = lambda problem: None) -> AbstractContextManager[None]:
        """While it is open, the dynamic credentials that are read are renewed. Another thread calls `warn`."""
        return self.upkeep.keeping(warn)

    def read_file(self, path: str, *, expand: bool = True) -> tuple[str, bytes] | Problem:
        """A loaded file's path, as expanded, and its bytes. Only a file that does not exist is `file-missing`."""
        try:
            return read_document(path, self._environ if expand else None, self._folder, Deadline(self._timeout))
        except BadValue as failure:
            return failure.problem

    def _provider(self, kind: str) -> Provider:
        if kind not in self._providers:
            module, name = kind_named(kind).provider.split(":")
            build: Callable[[Mapping[str, str], Path], Provider] = getattr(import_module(module), name)
            provider = build(self._environ, self._folder)
            if hasattr(provider, "upkeep"):
                provider.upkeep = self.upkeep
            # Of two threads that get here together, both go on with the first one's provider.
            self._providers.setdefault(kind, provider)
        return self._providers[kind]


# Read references: the only room that touches OS variables, referenced files and Vault.
# Every failure comes back as a problem that holds no secret. Importing it loads no library.

__all__ = ["Providers"]
