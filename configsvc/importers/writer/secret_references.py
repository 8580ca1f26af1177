"""Choose the Vault path or the OS variable that replaces each imported secret."""

import re
from itertools import product

from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Reference, references


class SecretReferences:
    """Chooses where each secret is stored: a Vault path, or an OS variable that nothing else refers to."""

    def __init__(self, before: Snapshot, vault_prefix: str | None, former_names: dict[str, list[str]]) -> None:
        self._former_names = former_names
        self._prefix = vault_prefix and vault_prefix.strip("/")
        self._users: dict[str, set[tuple[str, str]]] = {}
        """The files and variables that refer to each OS variable or Vault secret."""
        self._given: dict[tuple[str, str], Reference] = {}
        layers = [before.settings(place) for name in before.environment_names.values() for place in before.places(name)]
        for settings in [*map(before.defaults, before.groups() + before.jobs()), *layers]:
            for key, definition in settings.definitions.items():
                for reference in references(definition.source):
                    self._users.setdefault(reference.target, set()).add((definition.origin.file or "", key))

    def name(self, path: str, field: str, user: tuple[str, str]) -> Reference:
        """Return the reference for a secret. `user` is the file and the variable that will contain it.

        `path` starts with the environment, so that a shell or a policy for one environment cannot serve another.
        """
        for former in self._former_paths(path):
            # The secret is already stored there, so the reference stays the same when its environment is renamed.
            target = f"{self._prefix}/{former}#{field}" if self._prefix else _os_name(f"{former}_{field}")
            if user in self._users.get(target, ()):
                return Reference("vault" if self._prefix else "env", target)
        if self._prefix:
            return Reference("vault", f"{self._prefix}/{path}#{field}")
        if (path, field) not in self._given:
            name = base = _os_name(f"{path}_{field}")
            number = 1
            while user not in self._users.setdefault(name, {user}):
                name = f"{base}_{(number := number + 1)}"
            self._given[path, field] = Reference("env", name)
        return self._given[path, field]

    def replaces(self, vault_target: str, os_variable: str) -> bool:
        """Return whether an earlier import chose that OS variable for this secret, so that Vault replaces it."""
        path = vault_target.removeprefix(f"{self._prefix}/")
        return any(re.fullmatch(rf"{_os_name(own)}(_\d+)?", os_variable) for own in (path, *self._former_paths(path)))

    def _former_paths(self, path: str) -> list[str]:
        """List the path's forms from before its environments were renamed, including the one after `from/`."""
        parts = re.split("([/#])", path)
        places = (0, 6) if parts[4:5] == ["from"] else (0,)
        choices = [[part, *(self._former_names.get(part, ()) if n in places else ())] for n, part in enumerate(parts)]
        return ["".join(choice) for choice in product(*choices)][1:]


def _os_name(text: str) -> str:
    return re.sub(r"[^A-Z0-9]|^(?=[0-9])", "_", text.upper())
