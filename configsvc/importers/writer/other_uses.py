"""Find the files that share an imported password's reference, but whose values this source does not have.

The files hold no password, so an import cannot tell whether the two are still the same.
"""

from collections import defaultdict
from collections.abc import Iterator

from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Secret
from configsvc.importers.writer.file_editor import schema_stem
from configsvc.importers.writer.incoming import Incoming
from configsvc.model.definitions import references
from configsvc.model.problems import Problem
from configsvc.model.text import listed


def find_other_uses(secrets: list[Secret], source: Incoming, before: Snapshot) -> Iterator[Problem]:
    """Yield a finding for each of these secrets whose reference also serves something outside the source."""
    stems, environments = {owner.stem for owner in source.owners}, set(source.environments)
    outside = {
        place.stem: before.file_settings(place)
        for name in before.environment_names.values()
        for place in before.places(name)
        if name not in environments or ((place.group or place.job) and schema_stem(place) not in stems)
    }
    for schema in before.groups() + before.jobs():
        if (stem := f"schemas/{schema.label}") not in stems:
            outside[stem] = before.fallback(schema)
    users = defaultdict(set)
    for stem, settings in outside.items():
        for definition in settings.definitions.values():
            for reference in references(definition.source):
                users[reference.kind, reference.target].add(before.layout.path_for(stem))
    for secret in secrets:
        if files := users.get((secret.reference.kind, secret.reference.target)):
            message = (
                f"{secret.reference} is also used by {listed(sorted(files), 3)}, which this import does not cover."
            )
            hint = "If the password has changed only here, give it a reference of its own before you store it."
            yield Problem("shared-reference", message, hint, None, None, secret.environment, secret.variable)
