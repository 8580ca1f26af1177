"""Find the environments that get each imported reference: from their files, a fallback or one that they extend."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Secret
from configsvc.importers.writer.sealing import set_command
from configsvc.model.definitions import Reference, references


def with_users(secrets: Iterable[Secret], after: Snapshot) -> list[Secret]:
    """Return one secret for each reference, with everything that uses it in the imported files."""

    @cache
    def readers(place: Place, key: str) -> dict[Reference, list[str | None]]:
        found = defaultdict[Reference, list[str | None]](list)
        for name in after.environment_names.values():
            layers = (after.settings(place._replace(environment=each)) for each in reversed(after.lineage(name)[0]))
            if winner := next((layer.definitions[key] for layer in layers if key in layer.definitions), None):
                for reference in references(winner.source):
                    found[Reference(reference.kind, reference.target)].append(name)
        return found

    by_reference: dict[Reference, Secret] = {}
    for secret in secrets:
        names = secret.place and readers(secret.place._replace(environment=""), secret.holder).get(secret.reference)
        users = ((secret.variable, name, secret.context) for name in names or [secret.environment])
        first = by_reference.setdefault(secret.reference, secret)
        first.users |= dict.fromkeys(users)
        if secret.place and secret.state == "value needed":
            places = [secret.place._replace(environment=name) for name in names or () if name]
            sealable = (place for place in places if after.environment(place.environment).seal_to)
            first.commands |= dict.fromkeys(tuple(set_command(place, secret.holder)) for place in sealable)
    return list(by_reference.values())
