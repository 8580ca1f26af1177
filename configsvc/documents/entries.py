"""Find where a variable's value is written in a document, so that its text can be read or edited."""

from functools import cached_property

from configsvc.documents.layout import is_rollout, place_of
from configsvc.documents.rollouts import rollout_at
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import Plain
from configsvc.model.definitions import Layer, Origin
from configsvc.model.problems import BadValue
from configsvc.model.variables import Variable


def values_keys(path: str) -> Keys:
    """Return the keys that lead to a document's values: a schema's fallback, a rollout's `set`, or else none."""
    return ("fallback", "values") if path.startswith("schemas/") else ("set",) if is_rollout(path) else ()


def values_in(document: Editable) -> dict[str, Plain]:
    """Return the entries of a file of values, a rollout or a schema's fallback."""
    found: Plain = document.data
    for key in values_keys(document.file):
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


class Entries:
    """The values in one document of a Snapshot."""

    def __init__(self, snapshot: Snapshot, document: Editable) -> None:
        self._snapshot = snapshot
        self.document = document

    @cached_property
    def keys(self) -> dict[str, Keys]:
        """Map each variable that the file or fallback sets to the keys of its entry. Unknown names are left out."""
        snapshot, path = self._snapshot, self.document.file
        folder, _, name = path.rpartition(".")[0].rpartition("/")
        if place := rollout.place if (rollout := rollout_at(snapshot, path)) else place_of(path):
            group, job = place.group, place.job
        else:
            group, job = (name, None) if folder == "schemas" else (None, name)
        scope, found = snapshot.scope(job=snapshot.job(job or "")), {}
        for written in values_in(self.document):
            try:
                found[f"{group}.{written}" if group else scope.bind(written)] = (*values_keys(path), written)
            except BadValue:
                continue  # Validation reports it.
        return found

    def keys_of(self, variable: Variable, origin: Origin) -> Keys:
        """Return the keys of a definition that is in this document, which may be a default."""
        return ("variables", variable.name, "default") if origin.layer is Layer.DEFAULT else self.keys[variable.key]
