"""Keep the credentials of `ctx login`, in a private file for each project and server address."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from configsvc.model.browser_login import origin
from configsvc.model.credentials import login_folders
from configsvc.model.problems import Problem, Refusal, Status


class SavedLogin:
    """The login for one project at these addresses, which are those of one server's replicas."""

    def __init__(self, environ: Mapping[str, str], urls: Sequence[str], project: str) -> None:
        self._folder = next(map(Path, login_folders(environ)), None)
        self._project = project
        self._urls = [origin(url) if url.count("/") == 2 else url for url in urls]

    def read(self) -> str | None:
        """Return the credential, but only if it was saved for every one of the addresses."""
        found = {self._read(url) for url in self._urls}
        return found.pop() if len(found) == 1 else None

    def prepare(self) -> Path:
        """Create the folder and return it, or raise Refusal if a credential could not be saved."""
        from configsvc.workspace.atomic_write import unwritable

        if self._folder is None:
            message = "You have no home folder in which to keep the login."
            raise Refusal(Problem("unwritable", message, "Set XDG_CONFIG_HOME.", status=Status.USAGE))
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as failure:
            raise unwritable(self._folder, failure) from None
        return self._folder

    def write(self, token: str) -> None:
        from configsvc.workspace.atomic_write import write_private

        for url in self._urls:
            content = json.dumps({"server": url, "project": self._project, "token": token})
            write_private(self.prepare() / self._name(url), f"{content}\n".encode(), "Delete it.")

    def delete(self) -> dict[str, list[str]]:
        """Delete the files, and return each credential that they held with its addresses."""
        from configsvc.workspace.atomic_write import unwritable

        held = self.by_credential()
        for file in (self._folder / self._name(url) for url in self._urls) if self._folder else ():
            try:
                file.unlink(missing_ok=True)
            except OSError as failure:
                raise unwritable(file, failure) from None
        return held

    def by_credential(self) -> dict[str, list[str]]:
        """Return each credential that is saved for any of the addresses, with the addresses that may get it."""
        held: dict[str, list[str]] = {}
        for url in self._urls:
            if token := self._read(url):
                held.setdefault(token, []).append(url)
        return held

    def _read(self, url: str) -> str | None:
        """Return one address's credential. A damaged file counts as none, and the next login replaces it."""
        try:
            token = json.loads((self._folder / self._name(url)).read_bytes())["token"] if self._folder else None
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return token if isinstance(token, str) and token.isascii() and token.isprintable() else None

    def _name(self, url: str) -> str:
        return f"{sha256(json.dumps([url, self._project]).encode()).hexdigest()[:32]}.json"
