"""Snapshots that parse nothing themselves, but share the parsed documents of another Snapshot."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from configsvc.documents.contents import Documents
from configsvc.documents.layout import Place
from configsvc.documents.name_lookup import Scope
from configsvc.documents.schemas import Environment, Rule, Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.model.problems import Problem

if TYPE_CHECKING:
    from configsvc.documents.rollouts import Rollout


class SnapshotView(Snapshot):
    """Lists the groups, jobs and customers of `documents`, and asks `whole` for every parsed document."""

    def __init__(self, whole: Snapshot, documents: Documents) -> None:
        super().__init__(documents, whole.secrets)
        self._whole = whole

    def environment(self, name: str) -> Environment:
        return self._whole.environment(name)

    def group(self, name: str) -> Schema | None:
        return self._whole.group(name)

    def job(self, name: str) -> Schema | None:
        return self._whole.job(name)

    def scope(self, group: Schema | None = None, job: Schema | None = None) -> Scope:
        return self._whole.scope(group, job)

    def defaults(self, schema: Schema) -> Settings:
        return self._whole.defaults(schema)

    def rules(self, schema: Schema) -> tuple[list[Rule], list[Problem]]:
        return self._whole.rules(schema)

    def rules_for(self, schema: Schema, keys: Iterable[str]) -> list[Rule]:
        return self._whole.rules_for(schema, keys)

    def fallback(self, schema: Schema) -> Settings:
        return self._whole.fallback(schema)

    def settings(self, place: Place) -> Settings:
        return self._whole.settings(place)

    def file_settings(self, place: Place) -> Settings:
        return self._whole.file_settings(place)

    def rollouts(self, environment: str) -> Mapping[str, "Rollout"]:
        return self._whole.rollouts(environment)


class RecordingView(SnapshotView):
    """Shows a whole Snapshot, and records the documents and folders that its caller's results depend on.

    The record is the same whether or not the documents were parsed before. It leaves out the list of groups, the
    environments' own files, and what `unused_files` finds.
    """

    def __init__(self, whole: Snapshot) -> None:
        super().__init__(whole, whole.documents)
        self.layout, self.environment_names, self.group_names = whole.layout, whole.environment_names, whole.group_names
        self.file_problems = whole.file_problems
        self.stems_read: set[str] = set()
        """Paths without extensions, whether or not they exist. A folder's path ends in a slash."""

    def customers(self, environment: str) -> list[str]:
        self.stems_read.update(f"environments/{name}/customers/" for name in self.lineage(environment)[0])
        return self._whole.customers(environment)

    def instances(self, environment: str, job: str) -> list[str]:
        self.stems_read.update(f"environments/{name}/jobs/{job}/" for name in self.lineage(environment)[0])
        return self._whole.instances(environment, job)

    def group(self, name: str) -> Schema | None:
        if name:
            self.stems_read.add(f"schemas/{name}")
        return self._whole.group(name)

    def job(self, name: str) -> Schema | None:
        if name:
            self.stems_read.add(f"schemas/jobs/{name}")
        return self._whole.job(name)

    def defaults(self, schema: Schema) -> Settings:
        defaults = self._whole.defaults(schema)
        self.stems_read.update(defaults.consulted)
        return defaults

    def rules(self, schema: Schema) -> tuple[list[Rule], list[Problem]]:
        self.defaults(schema)  # What they consulted is recorded with the defaults.
        return self._whole.rules(schema)

    def settings(self, place: Place) -> Settings:
        settings = self._whole.settings(place)
        self.stems_read.update((place.stem, *settings.consulted))
        return settings
