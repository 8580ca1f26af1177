"""Read references of any kind through one object.

A kind's provider is imported when a reference first needs it, because every job pays for start-up time.
"""

import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Protocol

from configsvc.model.definitions import Reading, Reference
from configsvc.model.kinds import KINDS, is_built_in, kind_named
from configsvc.model.problems import BadValue, Problem
from configsvc.providers.deadline import Deadline
from configsvc.providers.leases import LeaseRenewer, Warn


class Provider(Protocol):
    """Reads one kind of reference. It is built as `Class(environ, folder)`, and must be thread-safe.

    A provider that has a `renewer` attribute gets the shared LeaseRenewer in it.
    """

    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]:
        """Return a Reading or a Problem for each reference by the deadline. A Problem never quotes a value.

        Unless `leases` is true, leave out any reference whose read would create credentials.
        """


class _CaseInsensitive(Mapping[str, str]):
    """Looks up names in any letter case, as Windows does. A copy of os.environ only has them in upper case."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def __getitem__(self, name: str) -> str:
        return self._environ[name if name in self._environ else name.upper()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._environ)

    def __len__(self) -> int:
        return len(self._environ)


class Providers:
    """All providers. It is thread-safe and may be long-lived: it caches a Vault login and mounts, never a value.

    `environ` is the only source of settings, and relative paths start at `folder`.
    """

    def __init__(self, environ: Mapping[str, str], folder: Path, timeout: float = 10.0) -> None:
        self._environ = _CaseInsensitive(environ) if sys.platform == "win32" else environ
        self._folder = folder
        self._timeout = timeout
        self._providers: dict[str, Provider] = {}
        self.renewer = LeaseRenewer()

    def read(
        self, references: Collection[Reference], *, leases: bool = True, deadline: Deadline | None = None
    ) -> dict[Reference, Reading | Problem]:
        """Return the value of each reference, or the problem with reading it, all within the timeout.

        Without `leases`, a reference whose read would create credentials is left out, unless it is known to fail.
        """
        deadline = deadline or Deadline(self._timeout)
        found: dict[Reference, Reading | Problem] = {}

        def read_kind(kind: str) -> dict[Reference, Reading | Problem]:
            wanted = [reference for reference in dict.fromkeys(references) if reference.kind == kind]
            try:
                provider = self._provider(kind)
            except BadValue as failure:
                return dict.fromkeys(wanted, failure.problem)
            return provider.read(wanted, deadline, leases)

        kinds = sorted({reference.kind for reference in references})
        # A store that hangs must not use up another's time. Each provider returns by the deadline on its own.
        blocking = [kind for kind in kinds if kind not in KINDS or KINDS[kind].server_read != "inline"]
        together = Deadline(math.inf).run_each(read_kind, blocking) if len(blocking) > 1 else {}
        for kind in kinds:
            found |= together[kind] if kind in together else read_kind(kind)
        return found

    def renewing_leases(self, warn: Warn = lambda problem: None) -> AbstractContextManager[None]:
        """Renew the dynamic credentials that are read until the block ends. Another thread calls `warn`."""
        return self.renewer.renewing(warn)

    def read_file(self, path: str, *, expand: bool = True) -> tuple[str, bytes] | Problem:
        """Return a loaded file's expanded path and its bytes. Only a nonexistent file is `file-missing`."""
        from configsvc.providers.file import read_document

        try:
            return read_document(path, self._environ if expand else None, self._folder, Deadline(self._timeout))
        except BadValue as failure:
            return failure.problem

    def _provider(self, kind: str) -> Provider:
        if kind not in self._providers:
            module, name = kind_named(kind).provider.split(":")
            build: Callable[[Mapping[str, str], Path], Provider] = attrgetter(name)(import_module(module))
            try:
                provider = build(self._environ, self._folder)
            except Exception as failure:
                if is_built_in(kind):
                    raise
                from configsvc.model.plugins import failure_hint

                # Its text may hold credentials.
                message = f'The plug-in "{kind}" cannot be used: starting it failed with {type(failure).__name__}.'
                hint = f"{failure_hint(failure, module)} Check its settings, or upgrade it."
                raise BadValue("broken-plugin", message, hint.lstrip()) from None
            if hasattr(provider, "renewer"):
                provider.renewer = self.renewer
            # If two threads get here together, both use the first one's provider.
            self._providers.setdefault(kind, provider)
        return self._providers[kind]
