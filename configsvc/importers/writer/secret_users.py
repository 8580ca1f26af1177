"""Find the environments that get each imported reference: from their files, a fallback or one that they extend."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.environment_names import is_production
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
    sealable: dict[tuple[Reference, Place, str], set[str]] = defaultdict(set)
    for secret in secrets:
        names = secret.place and readers(secret.place._replace(environment=""), secret.holder).get(secret.reference)
        users = ((secret.variable, name, secret.context) for name in names or [secret.environment])
        first = by_reference.setdefault(secret.reference, secret)
        first.users |= dict.fromkeys(users)
        if secret.place and secret.state == "value needed":
            for name in names or ():
                if name and after.environment(name).seal_to:
                    # Production is asked for separately, so that it gets another's password only on purpose.
                    apart = name if is_production(name) else ""
                    sealable[secret.reference, secret.place._replace(environment=apart), secret.holder].add(name)
    for (reference, place, key), environments in sealable.items():
        by_reference[reference].commands[tuple(set_command(place, key, sorted(environments)))] = None
    return list(by_reference.values())
