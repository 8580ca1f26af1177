"""Write imported values to the environments' own files."""

from collections import defaultdict
from collections.abc import Iterable

from configsvc.documents.layout import Place
from configsvc.documents.value_documents import values_of
from configsvc.importers.writer.file_editor import Entry, FileEditor
from configsvc.importers.writer.secret_references import reference_in
from configsvc.model.definitions import references
from configsvc.model.variables import JOB


class ValueFiles:
    """Sets and removes values, and allows the secrets that they share."""

    def __init__(self, files: FileEditor) -> None:
        self._files = files
        self._in_vault: list[tuple[Place, str, str]] = []
        """The place, variable key and target of each Vault reference that was written."""

    def write(self, place: Place, changes: dict[str, Entry | None]) -> None:
        for key, entry in changes.items():
            if entry:
                self._files.put(place.stem, (entry.name,), self._files.line(place, entry))
                if (reference := reference_in(entry.value)) and reference.kind == "vault":
                    self._in_vault.append((place, key, reference.target))
            elif old := self._files.file_entries(place).get(key):
                self._files.put(place.stem, (old.name,), None)

    def allow_shared_secrets(self) -> None:
        """Declare `distinct: false` where the files of several environments have one Vault reference."""
        environments = defaultdict(set)
        for place, _, target in [*self._in_vault, *(self._existing() if self._in_vault else ())]:
            environments[target].add(place.environment)
        for place, key, target in self._in_vault:
            group, _, name = key.partition(".")
            stem = f"schemas/jobs/{place.job}" if group == JOB else f"schemas/{group}"
            if len(environments[target]) > 1 and self._files.written(stem, "variables", name, "distinct") is None:
                self._files.set_option(stem, name, "distinct", "false")

    def _existing(self) -> Iterable[tuple[Place, str, str]]:
        before = self._files.before
        return (
            (place, key, reference.target)
            for place, settings, rollout in values_of(before, *before.environment_names.values())
            for key, definition in (settings if rollout else before.file_settings(place)).definitions.items()
            for reference in references(definition.source)
        )
