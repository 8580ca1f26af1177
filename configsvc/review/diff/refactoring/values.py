"""Find the values that really differ in a refactoring, by comparing each with its successor."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from configsvc.model.diff import CHANGED, Change, Declaration
from configsvc.model.renames import Declared
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for
from configsvc.review.canonical import Canonical
from configsvc.review.diff.previews import Preview, previews
from configsvc.review.diff.refactoring.moves import Moves
from configsvc.review.diff.sides import Who
from configsvc.review.diff.values import change_between, formula_change
from configsvc.review.equivalence import Difference

_Pair = tuple[Preview | None, Preview | None]


class RemainingValues:
    """Works on one environment. Contexts and keys are given by their old names, and rows have the new ones."""

    def __init__(self, moves: Moves, environment: str) -> None:
        self._moves, self._environment = moves, environment
        self._proof = proof = moves.proofs[environment]
        self._old_jobs = {new: old for old, new in moves.renames.jobs.items()}
        self._old_customers = {new: old for old, new in moves.renames.customers.items()}
        self._sources: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        """The old keys of each new key, apart for each job's own variables."""
        for before in moves.variables:
            self._sources[before.job, proof.old.key(before.key, before.job)].append(before.key)
        self._selected = cache(lambda side, job: {key for _, key in side.names(job)})
        self._needed = cache(lambda who: proof.old.needs(who, proof.old.names(who.job)).keys)
        self._differs = cache(proof.compare)
        self._pair = cache(self._previews)

    def rows(self, changes: Iterable[Change], found: Iterable[Difference]) -> Iterator[Change | Declaration]:
        """Yield what remains of these changes, and the proof's differences that they hide behind a rename."""
        proof = self._proof
        pending = {(who, key): None for who, key, *_ in found if key and proof.has(who) and self._is_renamed(who, key)}
        for change in changes:
            job, customer = change.job, change.customer
            who = Who(
                self._old_jobs.get(job or "", job), change.instance, self._old_customers.get(customer or "", customer)
            )
            keys = self._old_keys(who, change.variable) if proof.has(who) else None
            if keys is None:
                yield change
            elif keys != [change.variable] or self._is_renamed(who, change.variable):
                pending |= {(who, key): None for key in keys}
            elif self._remains(who, change):
                yield change
        changed = (self._most_general(*each) for each in pending if self._is_changed(*each))
        yield from filter(None, (self._row(who, key) for who, key in dict.fromkeys(changed)))

    def _is_renamed(self, who: Who, key: str) -> bool:
        return self._proof.renamed(who) != who or self._proof.old.key(key, who.job) != key

    def _remains(self, who: Who, change: Change) -> bool:
        """Return whether to keep the row of a variable that keeps its name, though its inputs may not."""
        key, moves = change.variable, self._moves
        is_moved = (f"jobs/{who.job}", key) in moves.values or Declared.of(key, who.job) in moves.merged
        return change.kind != CHANGED or self._is_changed(who, key) or (change.same_value and not is_moved)

    def _old_keys(self, who: Who, key: str) -> list[str] | None:
        """Return the variables to compare for a row's key, or None if it is really added or removed."""
        old, new, job = self._proof.old, self._proof.new, self._proof.renamed(who).job
        successor = old.key(key, who.job)
        if not new.variable(successor, job):
            return None
        sources = {key, *self._sources.get((None, key), ()), *self._sources.get((who.job, key), ())}
        keys = sorted(each for each in sources if old.variable(each, who.job))
        if who.job is None:
            is_explained = keys or Declared.of(successor, None) in self._moves.merged
            return [each for each in keys if each in self._proof.keys_by_group] if is_explained else None
        was_selected = not self._selected(old, who.job).isdisjoint(keys)
        if not keys or was_selected != (successor in self._selected(new, job)):
            return None
        return [each for each in keys if each in self._needed(who._replace(customer=None))]

    def _is_changed(self, who: Who, key: str) -> bool:
        """Return whether a variable or any of its inputs is defined differently."""
        seen, pending = {key}, [key]
        while pending:
            if self._differs(who, key := pending.pop()):
                return True
            pending += (fresh := set(self._proof.old.inputs(who, key)) - seen)
            seen |= fresh
        return False

    def _most_general(self, who: Who, key: str) -> tuple[Who, str]:
        """Return the most general context in which a value changes in the same way."""
        for parent in who.parents:
            if parent.job or key in self._proof.keys_by_group:
                before, after = ([p and (p.fingerprint, p.formula) for p in self._pair(w, key)] for w in (who, parent))
                if before == after:
                    return self._most_general(parent, key)
        return who, key

    def _previews(self, who: Who, key: str) -> _Pair:
        def preview(side: Canonical, who: Who, key: str) -> Preview | None:
            return previews(plan_for(side.snapshot, Selection(self._environment, *who), [key])).get(key)

        proof = self._proof
        return preview(proof.old, who, key), preview(proof.new, proof.renamed(who), proof.old.key(key, who.job))

    def _row(self, who: Who, key: str) -> Change | Declaration | None:
        proof, (old, new) = self._proof, self._pair(who, key)
        renamed, successor = proof.renamed(who), proof.old.key(key, who.job)
        before, after = proof.old.form(who, key), proof.new.form(renamed, successor)
        is_rewritten = bool(before and after and before.definition != after.definition)
        if old and new and old.fingerprint == new.fingerprint:
            return formula_change(self._environment, renamed, successor, old, new) if is_rewritten else None
        if not (old or new) or not (before and after):
            return None
        causes = () if is_rewritten else (each for each in proof.old.inputs(who, key) if self._is_changed(who, each))
        change = change_between(self._environment, renamed, successor, old, new)
        via = tuple(proof.old.key(each, who.job) for each in causes)
        return change._replace(via=via, replaces=key if change.reference and key != successor else None)
