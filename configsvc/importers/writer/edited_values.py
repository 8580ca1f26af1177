"""Find the groups and jobs that someone has edited in an environment, which may have its own passwords by then."""

from collections.abc import Iterable

from configsvc.documents.layout import Place, place_of
from configsvc.importers.writer.file_editor import FileEditor, schema_stem
from configsvc.importers.writer.incoming import Owner
from configsvc.model.problems import Problem
from configsvc.model.variables import JOB, group_of


class EditedValues:
    def __init__(self, files: FileEditor, kept: Iterable[Problem]) -> None:
        """Collect the values that no import added, and those in `kept`, which differ from the source's."""
        self._edited: set[tuple[str | None, str]] = set()
        """Pairs of an environment, or None for all, and a schema's stem."""
        for problem in kept:
            if place := place_of(file := problem.file or ""):
                self._add(place, problem.variable)
            elif problem.environment:  # The value is a default or a fallback.
                self._edited.add((None, file.rpartition(".")[0]))
        for environment in files.before.environment_names.values():
            for place in files.before.places(environment):
                for key in files.file_entries(place) if place.group or place.job or place.customer else ():
                    if not files.had(place.stem, key):
                        self._add(place, key)

    def _add(self, place: Place, key: str | None) -> None:
        if place.group or place.job:
            self._edited.add((place.environment, schema_stem(place)))
        if key and group_of(key) != JOB:
            self._edited.add((place.environment, f"schemas/{group_of(key)}"))

    def covers(self, owner: Owner, place: Place | None) -> bool:
        """Return whether a variable's group or job, or the job that overrides it in this place, is edited there."""
        stems = [owner.stem, *([schema_stem(place)] if place and place.job else [])]
        return any((name, stem) in self._edited for name in (None, place and place.environment) for stem in stems)
