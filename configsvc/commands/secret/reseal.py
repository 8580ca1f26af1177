"""Seal an environment's values again to its current `seal_to`, all of them or none, for `ctx secret reseal`."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from configsvc.commands.secret.entries import SealedEntry, sealed_entries, sealed_yaml
from configsvc.commands.secret.key_owners import KeyOwners
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.stores import Stores
from configsvc.documents.entries import Entries
from configsvc.documents.sealed_values import public_keys
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import values_of
from configsvc.importers.writer.imported_json import read_record
from configsvc.model.data import as_text
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, errors, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.sealed import ids_of, key_id
from configsvc.providers.sealed import SealedSecrets, seal
from configsvc.providers.secret_store import Denied, SecretError
from configsvc.workspace.draft import Draft, drafting


class Resealed(NamedTuple):
    environment: str
    saved: Saved
    resealed: int
    unchanged: int
    added: list[str]
    removed: list[str]
    """The ids of the keys that gained and that lost some value."""


def reseal(stores: Stores, name: str, secrets: SealedSecrets, sources: Collection[str] = ()) -> Resealed:
    """Reseal the values that are sealed to another list. `sources` are the environments and keys of `--from`."""
    workspace = stores.files()
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        environment, keys = snapshot.environment(name).name, public_keys(snapshot.environment(name))
        _refuse_unread_values(snapshot, environment)
        entries, own = sealed_entries(snapshot, environment), frozenset(map(key_id, keys))
        stale = [entry for entry in entries if _ids(entry.reference) != own]
        texts = _opened(stale, secrets, KeyOwners(stores, snapshot, environment, sources)) if stale else {}
        targets = {entry: seal(text, keys) for entry, text in texts.items()}
        _write(draft, snapshot, targets)
        record = read_record(workspace.root)
        record.follow_reseal((entry.reference.target, target) for entry, target in targets.items())
        saved, recorded = save(draft, dry_run=True), record.changed()
        draft.save(recorded)
        saved.files.extend(recorded)
    added = sorted({each for entry in stale for each in own - _ids(entry.reference)})
    removed = sorted({each for entry in stale for each in _ids(entry.reference) - own})
    return Resealed(environment, saved, len(stale), len(entries) - len(stale), added, removed)


def _ids(reference: Reference) -> frozenset[str]:
    return frozenset(ids_of(reference.target))


def _refuse_unread_values(snapshot: Snapshot, environment: str) -> None:
    """Refuse a file with an entry that may be a sealed value but cannot be read, since it would keep its old keys."""
    for place, _, rollout in values_of(snapshot, environment):
        settings = rollout.settings if rollout else snapshot.file_settings(place)
        path = rollout.file if rollout else snapshot.layout.path(place.stem)
        if path and SEALED.name.encode() in snapshot.contents[path].replace(b"\0", b""):
            schemas = filter(None, (snapshot.group(place.group or ""), snapshot.job(place.job or "")))
            unreadable = [problem for schema in schemas if not schema.readable for problem in schema.problems]
            refuse_errors(errors([*settings.all_problems, *unreadable]))


def _opened(entries: list[SealedEntry], secrets: SealedSecrets, owners: KeyOwners) -> dict[SealedEntry, str]:
    """Return the text of every entry, or raise Refusal with a problem for each one that is not opened."""
    texts, problems = {}, []
    for entry in entries:
        if isinstance(found := _open(entry, secrets, owners), Problem):
            _, file, line, environment = entry.origin
            problems.append(found._replace(file=file, line=line, environment=environment, variable=entry.key))
        else:
            texts[entry] = found
    refuse_errors(problems)
    return texts


def _open(entry: SealedEntry, secrets: SealedSecrets, owners: KeyOwners) -> str | Problem:
    ids = _ids(entry.reference)
    try:
        objections = {
            key: owners.objection(key, entry.reference) for key in secrets.public_keys() if key_id(key) in ids
        }
        usable = [key for key, objection in objections.items() if objection is None]
        if objections and not usable:
            return next(filter(None, objections.values()))
        # The ids may be forged, so what counts is which key opens it.
        return as_text(secrets.open(entry.reference.target, usable or None).reveal())
    except SecretError as failure:
        problem = failure.problem(entry.reference)
        if isinstance(failure, Denied):
            return problem._replace(
                hint=f"{problem.hint} If the key is lost, set the value again with `ctx secret set`."
            )
        return problem


def _write(draft: Draft, snapshot: Snapshot, targets: dict[SealedEntry, str]) -> None:
    by_file: dict[str, dict[str, str]] = defaultdict(dict)
    for entry, target in targets.items():
        by_file[entry.origin.file or ""][entry.key] = sealed_yaml(target)
    for path, lines in by_file.items():
        with draft.edit(path) as document:
            keys = Entries(snapshot, document).keys
            document.change({keys[key]: line for key, line in lines.items()})
