"""Find the files that share an imported password's reference, but whose values this source does not have.

The files hold no password, so an import cannot tell whether the two are still the same.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from configsvc.documents.layout import Place
from configsvc.documents.value_documents import rollout_values
from configsvc.importers.report import Secret
from configsvc.importers.writer.file_editor import FileEditor, schema_stem
from configsvc.importers.writer.incoming import Incoming
from configsvc.model.definitions import Reference, references
from configsvc.model.problems import Problem
from configsvc.model.references import SEALED
from configsvc.model.text import listed
from configsvc.model.variables import JOB


class OtherUses:
    def __init__(self, source: Incoming, holders: Collection[tuple[str, str]], files: FileEditor) -> None:
        """Read the workspace. `holders` has the stem and name of each variable with a password of the source."""
        self._files = defaultdict[Reference, set[str]](set)
        self.imported: set[Reference] = set()
        """The references that an import gave to something outside this source. People chose to share the others."""
        before, environments = files.before, set(source.environments)
        variables = {(owner.stem, name) for owner in source.owners for name in owner.columns}.union(holders)

        def is_covered(place: Place, key: str, stem: str) -> bool:
            group, _, name = key.partition(".")
            # A fallback is the source's value, whichever environments get it.
            return (
                (place.environment in environments or stem != place.stem)
                and (place.job is None or place.job in source.jobs)
                and (schema_stem(place) if group == JOB else f"schemas/{group}", name) in variables
            )

        for place in (place for name in before.environment_names.values() for place in before.places(name)):
            for key, definition in before.settings(place).definitions.items():
                for reference in references(definition.source):
                    stem = place.stem if key in before.file_settings(place).definitions else schema_stem(place)
                    if not is_covered(place, key, stem):
                        self._add(reference, files.path(stem), files.had(place.stem, key))
        for _, settings, _ in rollout_values(before, *before.environment_names.values()):
            for definition in settings.definitions.values():
                for reference in references(definition.source):
                    self._add(reference, definition.origin.file or "", is_imported=False)
        for schema in before.groups() + before.jobs():
            for key, definition in before.defaults(schema).definitions.items():
                stem, name = f"schemas/{schema.label}", key.partition(".")[2]
                for reference in references(definition.source) if (stem, name) not in variables else ():
                    self._add(reference, schema.file, files.had(stem, f"variable {name}"))

    def _add(self, reference: Reference, file: str, is_imported: bool) -> None:
        if reference.rules is SEALED:  # Each copy holds the password itself, so none changes with another.
            return
        reference = Reference(reference.kind, reference.target)
        self._files[reference].add(file)
        if is_imported:
            self.imported.add(reference)

    def mark(self, secrets: list[Secret]) -> Iterator[Problem]:
        """Yield a finding for each secret with such a reference, and keep its value from being stored there."""
        for secret in secrets:
            if files := self._files.get(secret.reference):
                message = f"{secret.reference} also serves a value outside this source, in {listed(sorted(files), 3)}."
                hint = "If the password has changed only here, give it a reference of its own before you store it."
                if secret.reference in self.imported:
                    secret.outcome = "shared"
                    hint = "If the password has changed only here, add --overwrite to give it a reference of its own."
                yield Problem("shared-reference", message, hint, None, None, secret.environment, secret.variable)
