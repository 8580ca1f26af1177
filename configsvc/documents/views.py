"""Snapshots that parse nothing themselves, but share the parsed documents of another Snapshot."""

from collections.abc import Iterable

from configsvc.documents.contents import Documents
from configsvc.documents.layout import Place
from configsvc.documents.name_lookup import Scope
from configsvc.documents.schemas import Environment, Rule, Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.model.problems import Problem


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

    def settings(self, place: Place) -> Settings:
        return self._whole.settings(place)


class RecordingView(SnapshotView):
    """Shows a whole Snapshot, and records which schemas and value files its caller asks for.

    The record is the same whether or not the documents were parsed before. It leaves out environment files, and the
    schemas that the parser consults to look up a name.
    """

    def __init__(self, whole: Snapshot) -> None:
        super().__init__(whole, whole.documents)
        self.layout, self.environment_names, self.group_names = whole.layout, whole.environment_names, whole.group_names
        self.stems_read: set[str] = set()
        """The paths, without extensions, of the documents that were asked for, whether or not they exist."""

    def customers(self, environment: str) -> list[str]:
        return self._whole.customers(environment)

    def group(self, name: str) -> Schema | None:
        self.stems_read.add(f"schemas/{name}")
        return self._whole.group(name)

    def job(self, name: str) -> Schema | None:
        self.stems_read.add(f"schemas/jobs/{name}")
        return self._whole.job(name)

    def settings(self, place: Place) -> Settings:
        self.stems_read.add(place.stem)
        return self._whole.settings(place)
