"""Find how a change alters what child runs inherit from their parents, by the rules of `resolve/parent_values.py`.

The documents do not say which job runs which, so any job may be the parent of any other, and of itself.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cache
from itertools import product
from typing import NamedTuple

from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem
from configsvc.model.text import listed
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_ENVIRONMENT, Variable, group_of
from configsvc.resolve.parent_values import offers_and_takes, passed_key
from configsvc.resolve.plan import Entry
from configsvc.review.canonical import Canonical
from configsvc.review.diff.sides import Who

INHERITANCE = "inheritance-changes"

_SAME_IN_A_TREE = {RUN_ENVIRONMENT, RUN_CUSTOMER, "run.now"}
_MAX_JOBS_NAMED = 6


class Effect(Enum):
    """What changes for a child, or with NAME for a parent. Each value completes a sentence about some variables."""

    BEGINS = "would begin to inherit {} from the parent, for example after --set or --load"
    ENDS = "would stop inheriting {} through `--inherit all` or `ctx var set`"
    WINNER = "could get another value for {} under `--inherit all`"
    NAME = "must write `ctx var set {}=VALUE`"


class _Role(NamedTuple):
    """What a run does with a variable, as a parent and as a child."""

    key: str
    """The key under which it is passed."""
    offers: bool
    """Whether a parent passes the value that it has from the files."""
    takes: bool
    """Whether a child lets such a value replace its own."""


class Holder(NamedTuple):
    """A variable that a job needs, in one of the job's contexts."""

    job: str
    variable: Variable
    new_key: str
    before: _Role
    after: _Role
    value: tuple[Who | None, object]
    """It is equal for two holders only if they have the same value from the files. A formula has its context."""

    @property
    def keys(self) -> tuple[str, str]:
        return self.before.key, self.after.key


class InheritanceChange(NamedTuple):
    effect: Effect
    holders: list[Holder]
    """The variables between which the passing changes."""
    parameter: Holder | None
    """One of them that is a parameter, and so is meant to be passed."""


def holders(
    old: Canonical, new: Canonical, renamed: Callable[[Who], Who], needed: Iterable[tuple[str, set[str]]]
) -> Iterator[Holder]:
    """Yield the variables that these jobs need, and again for each instance and customer that overrides one."""

    def holder(who: Who, key: str) -> Iterator[Holder]:
        new_key = old.key(key, who.job)
        if (before := old.entry(who, key)) and (after := new.entry(renamed(who), new_key)):
            reader = who if set(inputs(before.source)) - _SAME_IN_A_TREE else None
            value = reader, old.definition(before.winner, who)
            yield Holder(who.job or "", before.variable, new_key, _role(before), _role(after), value)

    def overridden(who: Who, keys: set[str]) -> set[str]:
        before, after = old.overridden(who), new.overridden(renamed(who))
        return {key for key in keys if key in before or old.key(key, who.job) in after}

    old_names = {renamed(Who(customer=name)).customer: name for name in old.customers}

    def customers(before: Iterable[str], after: Iterable[str]) -> list[str]:
        return sorted({*before, *filter(None, map(old_names.get, after))})

    shared, seen = cache(lambda key: list(holder(Who(), key))), set[str]()
    for job, keys in needed:
        own = overridden(Who(job), keys) | {key for key in keys if group_of(key) == JOB}
        found = [each for key in sorted(keys) for each in (holder(Who(job), key) if key in own else shared(key))]
        contexts = [Who(job, instance) for instance in old.snapshot.instances(old.environment, job)]
        names = customers(old.customers_by_job.get(job, ()), new.customers_by_job.get(renamed(Who(job)).job, ()))
        computed = {each.variable.key for each in found if each.value[0] == Who(job)}
        for who in (*contexts, *(Who(job, customer=name) for name in names)):
            differing = overridden(who, keys) | (computed if who.instance else set())
            found += (each for key in sorted(differing) for each in holder(who, key))
        for key in sorted(keys - own - seen):  # A customer's override for all jobs is listed for only one of them.
            seen.add(key)
            names = customers(old.customers_by_key.get(key, ()), new.customers_by_key.get(old.key(key, job), ()))
            found += (each for name in names for each in holder(Who(customer=name), key))
        yield from (each._replace(job=job) for each in found)


def _role(entry: Entry) -> _Role:
    return _Role(passed_key(entry.variable), *offers_and_takes(entry.variable, entry.winner))


def inheritance_changes(found: Iterable[Holder], job_count: int) -> Iterator[InheritanceChange]:
    """Compare between which jobs each variable is passed, and whose value wins there."""
    by_old, by_new, by_both = defaultdict(list), defaultdict(list), defaultdict(list)
    for each in found:
        by_old[each.before.key].append(each)
        by_new[each.after.key].append(each)
        by_both[each.keys].append(each)
    for effect, classes in ((Effect.ENDS, by_old), (Effect.BEGINS, by_new)):
        for own in filter(_is_passed_between_jobs, classes.values()):
            if len({each.keys for each in own}) > 1:
                yield InheritanceChange(effect, own, next((each for each in own if each.variable.parameter), None))
    in_every_job = {key for key, own in by_new.items() if len({each.job for each in own}) == job_count}
    for (old_key, new_key), own in by_both.items():
        if parents := _changed_parents(own):
            yield InheritanceChange(Effect.WINNER, own, next((p for p in parents if p.variable.parameter), None))
        was_own, is_own = group_of(old_key) == JOB, group_of(new_key) == JOB
        if was_own == is_own or all(each.variable.locked for each in own):
            continue
        if _is_passed_between_jobs(own) and not own[0].variable.parameter:
            # A job's own variable is passed only on request, and a group's whenever the parent is given a value.
            yield InheritanceChange(Effect.BEGINS if was_own else Effect.ENDS, own, None)
        if new_key not in in_every_job:
            # In a job without the variable, `ctx var set` takes a name without a group for a job's own.
            yield InheritanceChange(Effect.NAME, own, None)


def _is_passed_between_jobs(own: Sequence[Holder]) -> bool:
    return any(each.job != own[0].job for each in own) and not all(each.variable.locked for each in own)


def _changed_parents(own: Sequence[Holder]) -> list[Holder]:
    """Return parents whose value from the files would begin or cease to replace another value in a child."""
    alike = defaultdict(list)
    for each in own:
        alike[each.before, each.after, each.variable.parameter].append(each)
    return [
        parents[0]
        for parents, children in product(alike.values(), repeat=2)
        if (parents[0].before.offers and children[0].before.takes)
        != (parents[0].after.offers and children[0].after.takes)
        and any(each.value != parents[0].value for each in (*parents, *children))
    ]


def inheritance_warnings(changes: Iterable[InheritanceChange]) -> Iterator[Problem]:
    """Yield one warning for all the variables that change in the same way between the same jobs."""
    # Many keys can change between the same jobs, so they share one set of names.
    jobs: dict[tuple[Effect, str], set[frozenset[str]]] = defaultdict(set)
    shared: dict[frozenset[str], frozenset[str]] = {}
    union = cache(lambda sets: frozenset[str]().union(*sets))
    kept: dict[str, list[Holder]] = defaultdict(list)
    for change in changes:
        if change.effect is Effect.ENDS and any(map(_stays, change.holders)):
            kept[change.holders[0].before.key] += change.holders
            continue
        names = frozenset(each.job for each in change.holders if change.effect is not Effect.NAME)
        names = shared.setdefault(names, names)
        for key in [change.holders[0].before.key] if change.effect is Effect.ENDS else changed_keys(change):
            jobs[change.effect, key].add(names)
    joined = {subject: union(frozenset(sets)) for subject, sets in jobs.items()}
    keys: dict[tuple[Effect, frozenset[str]], list[str]] = defaultdict(list)
    for (effect, key), names in joined.items():
        if not (effect is Effect.WINNER and names <= joined.get((Effect.BEGINS, key), frozenset())):
            keys[effect, names].append(key)
    for effect, between in sorted(keys, key=lambda pair: (pair[0].name, sorted(pair[1]))):
        what = effect.value.format(listed(sorted(keys[effect, between])))
        if effect is Effect.NAME:
            first, *others = sorted(keys[effect, between])
            message = f"A parent that sets {first.partition('.')[2]} {effect.value.format(first)}."
            yield Problem(INHERITANCE, message + f" The same goes for {listed(others)}." * bool(others), warning=True)
        elif len(between) == 1:
            yield Problem(INHERITANCE, f"If the job {min(between)} runs itself, the child {what}.", warning=True)
        else:
            message = f"If one of the jobs {listed(sorted(between), _MAX_JOBS_NAMED)} runs another, the child {what}."
            yield Problem(INHERITANCE, message, warning=True)
    yield from _left_behind_warnings(kept)


def _stays(holder: Holder) -> bool:
    return holder.before.key == holder.after.key


def _left_behind_warnings(by_key: dict[str, list[Holder]]) -> Iterator[Problem]:
    """Yield one warning for all the variables that the same jobs keep while the same others change."""
    keys = defaultdict(list)
    for key, own in sorted(by_key.items()):
        staying = frozenset(each.job for each in own if _stays(each))
        leaving = frozenset(each.job for each in own if not _stays(each))
        is_move = group_of(key) == JOB and any(group_of(each.after.key) != JOB for each in own)
        keys[staying, leaving, is_move].append(key.removeprefix(f"{JOB}."))
    for (staying, leaving, is_move), names in keys.items():
        keepers, others = (listed(sorted(jobs), _MAX_JOBS_NAMED) for jobs in (staying, leaving))
        cause = f"The job {keepers} keeps its own" if len(staying) == 1 else f"The jobs {keepers} keep their own"
        message = (
            f"{cause} {listed(names)}, which `--inherit all` and `ctx var set` would stop passing to or from {others}."
        )
        options = " ".join(f"--job {job}" for job in sorted(staying)[:_MAX_JOBS_NAMED])
        hint = f"To keep that, give `ctx move` {options}{' and the rest' * (len(staying) > _MAX_JOBS_NAMED)} too."
        yield Problem(INHERITANCE, message, hint if is_move else "", warning=True)


def changed_keys(change: InheritanceChange) -> set[str]:
    """Return the new keys of the variables whose change is the cause."""
    return {each.new_key for each in change.holders if each.before != each.after}
