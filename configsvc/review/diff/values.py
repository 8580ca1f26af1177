"""Compare the values of two sides: which ones differ, in which contexts, and which jobs are affected."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from configsvc.documents.layout import Place
from configsvc.model.data import Data
from configsvc.model.definitions import MASK, Expression, Layer, Template, describe, inputs, is_bare_reference
from configsvc.model.diff import ADDED, CHANGED, REMOVED, Change, Declaration
from configsvc.model.renames import Declared
from configsvc.model.variables import RUN_ENVIRONMENT, group_of
from configsvc.resolve.layers import is_inherited
from configsvc.review.diff.pairs import contexts
from configsvc.review.diff.previews import INVALID, Preview
from configsvc.review.diff.sides import Side, Who, uses

_Pair = tuple[Preview | None, Preview | None]


class Comparison:
    def __init__(self, old: Side, new: Side, environment: str, two_environments: bool, all_pairs: bool = False) -> None:
        """With `all_pairs`, every pair of a job and a customer is compared, however many there are."""
        self._old, self._new = old, new
        self._environment = environment
        self._two_environments = two_environments
        self._contexts = contexts(old, new, all_pairs) | dict.fromkeys(
            [*old.staged_pairs(new), *new.staged_pairs(old)], 0
        )
        self._differing: dict[Who, list[str]] = {}

    def changes(self) -> Iterator[Change]:
        for who in self._contexts:
            if not self._is_on_both(who):
                yield from self._own_values(who)
                continue
            for key in self._keys(who):
                old, new = pair = self._pair(who, key)
                differs = _fingerprints(pair)[0] != _fingerprints(pair)[1]
                if differs and not self._is_same_as_parent(who, key, pair):
                    yield self._change(who, key, old, new)
                elif self._override_added_or_removed(who, pair):
                    yield self._change(who, key, old, new)._replace(same_value=not differs)

    def listed(self, job: str | None, intermediates: bool) -> list[Change]:
        """Return the changes that a diff lists. The options are those of `compare`."""
        found = (change for change in self.changes() if change.exported or intermediates or self.is_in_rule(change))
        return [change for change in found if job is None or self.reaches(change, job)]

    def differs(self, change: Change) -> bool:
        """Return whether the variable of another comparison's change differs here, in the same context."""
        old, new = _fingerprints(self._pair(Who(change.job, change.instance, change.customer), change.variable))
        return old != new

    def differs_for(self, job: str, customer: str) -> bool:
        """Return whether a job gets a different value for this customer, in any of its instances."""
        shared = [key for who in (Who(), Who(customer=customer)) for key in self._differing_keys(who)]
        contexts = (Who(job, instance, customer) for instance in self._instances.get(job, ()))
        schema = self._new.jobs.get(job) or self._old.jobs[job]
        return any(
            _differs_for_runner(self._pair(who, key))
            for who in contexts
            for key in (*(key for key in shared if uses(schema, key)), *self._keys(who))
        )

    @cached_property
    def _instances(self) -> dict[str | None, set[str | None]]:
        found = defaultdict(set)
        for who in self._contexts:
            found[who.job].add(who.instance)
        return found

    def _differing_keys(self, who: Who) -> list[str]:
        if who not in self._differing:
            self._differing[who] = [key for key in self._keys(who) if _differs_for_runner(self._pair(who, key))]
        return self._differing[who]

    def formulas(self) -> Iterator[Declaration]:
        """Yield the values that are equal but are computed differently. A run's overrides can make them differ."""
        for who in filter(self._is_on_both, self._contexts):
            for key in self._keys(who):
                old, new = self._old.value(who, key), self._new.value(who, key)
                if old and new and old.fingerprint == new.fingerprint and old.formula != new.formula:
                    yield formula_change(self._environment, who, key, old, new)

    def is_in_rule(self, change: Change) -> bool:
        return any(side.is_in_rule(change.variable, change.job) for side in (self._old, self._new))

    def reaches(self, change: Change, job: str) -> bool:
        """Return whether a job sees a change: either it is the job's own, or the job does not override it."""
        if change.job is not None or job not in self._old.jobs | self._new.jobs:
            return change.job == job
        lookup = self._pair if self._is_on_both(Who(customer=change.customer)) else self._where_present
        theirs = _fingerprints(lookup(Who(customer=change.customer), change.variable))
        instances = self._instances.get(job, ())
        pairs = (lookup(Who(job, instance, change.customer), change.variable) for instance in instances)
        return any(_fingerprints(pair) == theirs and _differs_for_runner(pair) for pair in pairs)

    def jobs(self) -> set[str]:
        """Return the jobs that would get a different name, value or implicit load in any context."""
        old, new = self._old, self._new
        found = old.jobs.keys() ^ new.jobs.keys()
        found.update(filter(self._names_or_loads_differ, old.jobs.keys() & new.jobs.keys()))
        shared: dict[str, dict[str, list[str | None]]] = defaultdict(dict)
        for who in (who for who in self._contexts if who.job is None):
            for key in self._differing_keys(who):
                shared[group_of(key)].setdefault(key, []).append(who.customer)
        for who in self._contexts:
            if who.job is not None and who.job not in found and self._is_affected(who, shared):
                found.add(who.job)
        return found

    def concerns(self, job: str | None, customer: str | None) -> bool:
        """Return whether the values or overrides differ for this job, this customer, or the two together."""
        contexts = [who for who in self._contexts if job in (None, who.job)]
        if customer is None:
            pairs = ((who, self._pair(who, key)) for who in contexts for key in self._keys(who))
            return job in self.jobs() or any(self._override_added_or_removed(*pair) for pair in pairs)
        if any(map(self._names_or_loads_differ, self._old.jobs.keys() & self._new.jobs.keys())):
            return True
        shared = self._differing_keys(Who())
        return any(
            _differs_for_runner(pair := self._pair(who, key)) or self._override_added_or_removed(who, pair)
            for who in dict.fromkeys(who._replace(customer=customer) for who in contexts)
            for key in (*self._keys(who), *shared)
        )

    def _names_or_loads_differ(self, job: str) -> bool:
        old, new = self._old, self._new
        may_differ = self._uses_differ(job) or old.export_as(job) != new.export_as(job)
        is_renamed = may_differ and old.names(job) != new.names(job)
        return is_renamed or old.loads(old.jobs[job]) != new.loads(new.jobs[job])

    def _is_on_both(self, who: Who) -> bool:
        return self._old.has(who) and self._new.has(who)

    def _own_values(self, who: Who) -> Iterator[Change]:
        """Yield the own values of an added or removed context. More general contexts report its other values."""
        for side in (side for side in (self._old, self._new) if side.has(who)):
            for key in side.view(who):
                if any(pair := self._where_present(who, key)) and side.is_own(who, key):
                    yield self._change(who, key, *pair)

    def _where_present(self, who: Who, key: str) -> _Pair:
        old, new = (side.as_exported(who, key) if side.has(who) else None for side in (self._old, self._new))
        return old, new

    def _is_affected(self, who: Who, shared: dict[str, dict[str, list[str | None]]]) -> bool:
        """Return whether a job's context differs. `shared` maps a group and key to the customers (or None) affected."""
        if any(_differs_for_runner(self._pair(who, key)) for key in self._keys(who)):
            return True
        job = self._new.jobs[who.job or ""]
        return any(
            _differs_for_runner(self._pair(who._replace(customer=customer), key))
            for use in job.uses
            for key, customers in shared.get(use.group, {}).items()
            if uses(job, key)
            for customer in ([who.customer] if who.customer else customers)
        )

    def _uses_differ(self, job: str) -> bool:
        old, new = self._old.jobs.get(job), self._new.jobs.get(job)
        return bool(old and new and [use[:3] for use in old.uses] != [use[:3] for use in new.uses])

    def _keys(self, who: Who) -> list[str]:
        sides = [side for side in (self._old, self._new) if who.job is None or who.job in side.jobs]
        keys = [key for side in sides for key in side.view(who)]
        if who.job and self._uses_differ(who.job):
            keys += [*self._old.names(who.job).values(), *self._new.names(who.job).values()]
        return list(dict.fromkeys(keys))

    def _pair(self, who: Who, key: str) -> _Pair:
        """Return both values. A side that lacks the context gives the value that the context would inherit."""
        job = self._new.jobs.get(who.job or "") or self._old.jobs.get(who.job or "")
        old, new = self._old.as_exported(who, key, job), self._new.as_exported(who, key, job)
        if old and new and old.entry.variable.export != new.entry.variable.export:
            return (old, None) if old.entry.variable.export else (None, new)  # A runner sees it as added or removed.
        return old, new

    def _override_added_or_removed(self, who: Who, pair: _Pair) -> bool:
        """Return whether an override was added or removed. Even with an equal value, that affects later changes."""
        old, new = pair
        if self._two_environments or who == Who() or not (old and new):
            return False
        own = Place("", None, *who).layer
        return _layer(old) != _layer(new) and max(_layer(old), _layer(new)) is own

    def _is_same_as_parent(self, who: Who, key: str, pair: _Pair) -> bool:
        return any(_fingerprints(self._pair(parent, key)) == _fingerprints(pair) for parent in who.parents)

    def _change(self, who: Who, key: str, old: Preview | None, new: Preview | None) -> Change:
        secret = any(preview.secret for preview in self._pair(who, key) if preview)
        return change_between(self._environment, who, key, old, new, secret)._replace(
            expected=self._two_environments and bool(old and new) and self._is_expected(who, key),
            via=tuple(self._changed_inputs(who, old, new)),
            more_customers=self._contexts[who] or None,
        )

    def _changed_inputs(self, who: Who, old: Preview | None, new: Preview | None) -> list[str]:
        """Return the inputs that differ, provided that both sides compute the value with the same formula."""
        if not (old and new and isinstance(new.entry.source, Template | Expression)):
            return []
        if old.formula != new.formula:
            return []
        return [key for key in inputs(new.entry.source) if self._input_differs(who, key)]

    def _input_differs(self, who: Who, key: str) -> bool:
        if key == RUN_ENVIRONMENT:
            return self._two_environments
        old, new = _fingerprints((self._old.value(who, key), self._new.value(who, key)))
        return old != new

    def _is_expected(self, who: Who, key: str) -> bool:
        """Return whether the difference comes only from variables that each environment sets for itself."""
        pending, seen = [key], {key, RUN_ENVIRONMENT}
        while pending:
            key = pending.pop()
            old, new = self._old.value(who, key), self._new.value(who, key)
            if (
                old is None
                or new is None
                or old.data is None
                or new.data is None
                or INVALID in (old.fingerprint, new.fingerprint)
            ):
                return False
            if not any(_is_per_environment(preview) for preview in (old, new)):
                causes = self._changed_inputs(who, old, new)
                if not causes:
                    return False
                pending += [cause for cause in causes if cause not in seen]
                seen.update(causes)
        return True


def change_between(
    environment: str, who: Who, key: str, old: Preview | None, new: Preview | None, secret: bool = False
) -> Change:
    """Return the change from one value to another. It is masked if either is secret, or with `secret`."""
    present = [preview for preview in (new, old) if preview]
    winner = present[0].entry.winner
    secret = secret or any(preview.secret for preview in present)
    return Change(
        environment,
        who.customer,
        who.job,
        who.instance,
        key,
        CHANGED if old and new else ADDED if new else REMOVED,
        _shown(old, secret),
        _shown(new, secret),
        reference=bool(old and new and old.references != new.references),
        origin=winner.origin if winner else None,
        exported=any(preview.entry.variable.export for preview in present),
        override_removed=bool(old and new and max(_layer(new), Layer.GROUP) < _layer(old) <= Layer.CUSTOMER_JOB),
        reads=present[0].references,
    )


def formula_change(environment: str, who: Who, key: str, old: Preview, new: Preview) -> Declaration:
    was, now = (_shown_definition(preview, old.secret or new.secret) for preview in (old, new))
    return Declaration(CHANGED, "formula", key, None, was, now, (environment,), Declared.of(key, who.job).schema)


def _layer(preview: Preview) -> Layer:
    winner = preview.entry.winner
    return winner.origin.layer if winner else Layer.DEFAULT


def _is_per_environment(preview: Preview) -> bool:
    variable, winner = preview.entry.variable, preview.entry.winner
    return not is_inherited(variable, winner) if winner else bool(variable.per_environment)


def _fingerprints(pair: _Pair) -> tuple[str | None, str | None]:
    old, new = pair
    return old.fingerprint if old else None, new.fingerprint if new else None


def _differs_for_runner(pair: _Pair) -> bool:
    old, new = ((p.fingerprint, p.with_parameters) if p and p.entry.variable.export else None for p in pair)
    return old != new


def _shown_definition(preview: Preview, secret: bool) -> str:
    winner = preview.entry.winner
    return MASK if winner is None or (secret and not preview.secret) else describe(winner)


def _shown(preview: Preview | None, secret: bool) -> Data:
    """Return the value to show. A literal is masked if the other side has a secret, as it probably was that secret."""
    if preview is None:
        return None
    winner = preview.entry.winner
    is_harmless = not preview.data or preview.fingerprint == INVALID or winner is None or is_bare_reference(winner)
    return MASK if secret and not preview.secret and not is_harmless else preview.data
