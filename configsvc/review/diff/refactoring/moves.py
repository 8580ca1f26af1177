"""List what a change renames, moves or merges, including the values that it moves into a schema."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Definition, Layer
from configsvc.model.diff import MERGED, MOVED, RENAMED, Move
from configsvc.model.renames import Declared
from configsvc.resolve.plan import Entry
from configsvc.review.diff.sides import Who
from configsvc.review.equivalence import Proof
from configsvc.review.renames import changed_schemas, find_renames


class Moves:
    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.old, self.new = old, new
        self.renames = find_renames(old, new)._replace(exports=frozenset())
        """No change of an exported name counts as intended, since jobs notice it."""

    @cached_property
    def proofs(self) -> dict[str, Proof]:
        """Return a Proof for each environment that both sides have."""
        names = [name for name in self.old.environment_names.values() if name in self.new.environment_names.values()]
        return {name: Proof(self.old, self.new, name, self.renames) for name in names}

    @cached_property
    def variables(self) -> dict[Declared, Declared]:
        """Map each variable that is renamed or moved, if only with its group or job, to its successor."""
        labels = [*self.renames.groups, *(f"jobs/{job}" for job in self.renames.jobs)]
        followers = (
            Declared(s.label, name) for s in filter(None, map(self.old.schema, labels)) for name in s.variables
        )
        found = {before: self.renames.variable(before) for before in (*followers, *self.renames.variables)}
        return {before: after for before, after in found.items() if _exists(self.new, after)}

    @cached_property
    def merged(self) -> set[Declared]:
        """Return the variables that take the place of several, or of a job's own. Their defaults may be overrides."""
        counts = Counter(self.variables.values())
        shared = {to for of, to in self.variables.items() if of.job and not to.job}
        return shared | {after for after, count in counts.items() if count > 1 or _exists(self.old, after)}

    @cached_property
    def values(self) -> dict[tuple[str, str], str]:
        """Map a schema and a key to `default` or `fallback`, if that now gives a value that was set elsewhere."""
        found: dict[tuple[str, str], str] = {}
        for label in changed_schemas(self.new, self.old):
            before, after = self.old.schema(label), self.new.schema(label)
            if before and after:
                found |= {(label, key): place for key, place in self._moved_values(before, after)}
        return found

    def form(self, is_new: bool, job: str | None, definition: Definition | None) -> object:
        """Return what a definition on the old or the new side means, however its variables are named."""
        if definition is None:
            return None
        sides = (proof.new if is_new else proof.old for proof in self.proofs.values())
        forms = tuple(side.definition(definition, Who(job)) for side in sides)
        return forms or repr((definition.source, definition.fallback))

    def listed(self) -> list[Move]:
        groups, jobs, customers, variables, _ = self.renames
        sources = Counter([*groups.values(), *self.old.group_names])
        found = [Move(MERGED if sources[new] > 1 else RENAMED, "group", old, new) for old, new in groups.items()]
        found += [Move(RENAMED, "job", *names) for names in jobs.items()]
        found += [Move(RENAMED, "customer", *names) for names in customers.items()]
        for old, new in variables.items():
            kind = MOVED if self.renames.schema(old.schema) != new.schema else MERGED if new in self.merged else RENAMED
            found.append(Move(kind, "variable", ".".join(old), ".".join(new)))
        for (label, key), place in self.values.items():
            own = Declared.of(key, label.removeprefix("jobs/"))
            if own not in self.merged:
                found.append(Move(MOVED, "value", ".".join(own) if own.schema == label else f"{key} of {label}", place))
        return sorted(
            found, key=lambda move: (("group", "job", "customer", "variable", "value").index(move.what), move)
        )

    def _moved_values(self, old: Schema, new: Schema) -> Iterator[tuple[str, str]]:
        who = Who(new.name if new.is_job else None)
        proofs = [p for p in self.proofs.values() if p.has(who)]
        for key in sorted({key for key, *_ in _written(self.new, new) - _written(self.old, old)}):
            for proof in (proof for proof in proofs if proof.old.variable(key, who.job)):
                was, now = _place(proof.old.entry(who, key), old), _place(proof.new.entry(who, key), new)
                if now and now != was and not proof.compare(who, key):
                    yield key, now
                    break


def _written(snapshot: Snapshot, schema: Schema) -> set[tuple[str, Layer, str]]:
    definitions = (*snapshot.defaults(schema).definitions.items(), *snapshot.fallback(schema).definitions.items())
    return {(key, definition.origin.layer, repr(definition.source)) for key, definition in definitions}


def _exists(snapshot: Snapshot, variable: Declared) -> bool:
    schema = snapshot.schema(variable.schema)
    return schema is not None and variable.name in schema.variables


def _place(entry: Entry | None, schema: Schema) -> str | None:
    """Name the part of this schema that gives an entry its value, if any does."""
    if entry is None or entry.winner is None or entry.winner.origin.file != schema.file:
        return None
    return "fallback" if entry.winner.origin.is_fallback else "default"
