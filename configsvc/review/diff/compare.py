"""Compare two configurations by what runners would get, so that inherited and computed changes show."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType

from configsvc.documents.contents import differences
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data
from configsvc.model.definitions import MASK
from configsvc.model.diff import CHANGED, Change, Declaration, Diff, RolloutChange
from configsvc.model.problems import refuse_errors
from configsvc.model.progress import Progress, silently
from configsvc.model.rollouts import StagesBegun
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for
from configsvc.review.diff.declarations import Pairs, declarations
from configsvc.review.diff.pairs import has_many_pairs
from configsvc.review.diff.previews import previews
from configsvc.review.diff.renamed_references import flag_renamed
from configsvc.review.diff.rollouts import RolloutComparer, rollouts_of
from configsvc.review.diff.sides import Side
from configsvc.review.diff.staged_side import StagedSide
from configsvc.review.diff.values import Comparison
from configsvc.review.secret_history import with_combined_secrets


def compare(
    old: Snapshot,
    new: Snapshot,
    pairs: Iterable[tuple[str, str]] | None = None,
    job: str | None = None,
    *,
    intermediates: bool = False,
    strict: bool = False,
    all_pairs: bool = False,
    rollouts: bool = True,
    stages: Mapping[tuple[str, str], tuple[StagesBegun, StagesBegun]] = MappingProxyType({}),
    progress: Progress = silently,
) -> Diff:
    """Compare pairs of an old and a new environment. By default, every environment is compared with itself.

    `job` keeps only what that job would see. `intermediates` adds the variables that are neither exported nor used in a
    rule. With `strict`, an invalid value on the new side raises Refusal instead of being shown as invalid.
    `all_pairs` lists every pair of a job and a customer, where by default a large number is reduced to examples.
    Without `rollouts`, the rollouts that differ are not listed. `stages` has the rollouts that are in force on both
    sides of a pair, whose values then take the place of the ordinary ones. That needs whole Snapshots.
    `old` reuses what `new` has parsed. Pass a view of a Snapshot that other threads read, as `affected_by_edit` does.
    """
    names = old.environment_names | new.environment_names
    pairs = [(name, name) for name in sorted(names.values())] if pairs is None else list(pairs)
    changed = [] if old is new else list(differences(old.contents, new.contents))
    old, new = with_combined_secrets(old, new, changed)
    old.reuse(new, changed)
    touched = touched_environments(old, new, changed)
    only_customers = old.environment_names == new.environment_names and all(map(_is_of_customer, changed))
    changes: list[Change] = []
    formulas: dict[Declaration, dict[str, None]] = defaultdict(dict)
    jobs: set[str] = set()
    pair_count, is_reduced = 0, False
    for before, after in progress(
        [(a, b) for a, b in pairs if a != b or b in touched or (a, b) in stages], "Comparing"
    ):
        if begun := stages.get((before, after)):
            sides = _staged(old, before, job, begun[0]), _staged(new, after, job, begun[1])
        else:
            later = Side(new, after, job)
            sides = Side(old, before, job, later if only_customers and before == after else None), later
        if strict:
            refuse_errors(sides[1].invalid())
        comparison = Comparison(*sides, after, before != after, all_pairs)
        pair_count += max(side.pair_count for side in sides)
        is_reduced |= has_many_pairs(*sides) and not all_pairs
        changes += comparison.listed(job, intermediates)
        for item in comparison.formulas() if before == after else ():
            formulas[item._replace(environments=())][after] = None
        jobs |= comparison.jobs()
    refuse_errors(
        p for side in (old, new) if changed for schema in side.groups() + side.jobs() for p in schema.problems
    )
    hidden = {change.variable for change in changes if MASK in (change.old, change.new)}
    declared = [
        *declarations(old, new, pairs, hidden),
        *(f._replace(environments=(*at,)) for f, at in formulas.items()),
    ]
    if all(before == after for before, after in pairs):
        changes = flag_renamed(changes, declared)
    declared = [item for item in declared if job is None or applies_to_job(item, job, old, new)]
    changes.sort(key=lambda change: sort_key(change, two_environments=any(a != b for a, b in pairs)))
    staged = compare_rollouts(old, new, pairs, job, intermediates, strict) if rollouts else ()
    jobs.update(name for rollout in staged for name in rollout.jobs)
    unchanged = _unchanged_values(new, [pair for pair in pairs if pair not in stages], changes)
    diff = Diff(tuple(changes), tuple(declared), tuple(sorted(jobs)), tuple(pairs), unchanged)
    return diff._replace(reduced_from=pair_count if is_reduced else 0, rollouts=staged)


def _staged(snapshot: Snapshot, environment: str, job: str | None, begun: StagesBegun) -> Side:
    return StagedSide(snapshot, environment, job, begun) if begun.counts else Side(snapshot, environment, job)


def compare_rollouts(
    old: Snapshot,
    new: Snapshot,
    pairs: Pairs,
    job: str | None = None,
    intermediates: bool = False,
    strict: bool = False,
) -> tuple[RolloutChange, ...]:
    """Compare the rollouts of each environment that is paired with itself. The options are those of `compare`."""
    names = [name for before, name in pairs if before == name and (rollouts_of(old, name) or rollouts_of(new, name))]
    if not names or old is new:
        return ()
    comparer = RolloutComparer(old, new)
    touched = touched_environments(old, new, comparer.changed)
    sides = (each for name in names if name in touched for each in comparer.sides(name))
    return tuple(filter(None, (each.describe(job, intermediates, strict) for each in sides)))


def touched_environments(old: Snapshot, new: Snapshot, paths: Collection[str]) -> set[str]:
    """Return the environments, of either side, whose contexts these documents can affect."""
    names = {*old.environment_names.values(), *new.environment_names.values()}
    if old.environment_names != new.environment_names or any(path.startswith("schemas/") for path in paths):
        return names
    edited = {path.split("/")[1] if path.count("/") > 1 else path.split("/")[1].rpartition(".")[0] for path in paths}
    return {name for name in names if not edited.isdisjoint([*old.lineage(name)[0], *new.lineage(name)[0]])}


def _is_of_customer(path: str) -> bool:
    """Return whether a file or folder is in an environment's folder of customers."""
    return path.startswith("environments/") and path.split("/")[2:3] == ["customers"]


def sort_key(change: Change, two_environments: bool = False) -> tuple[object, ...]:
    priority = (change.expected, change.kind == CHANGED) if two_environments else (not change.reference,)
    who = (change.job or "", change.instance or "", change.customer or "")
    return *priority, change.environment, who, change.variable


def applies_to_job(item: Declaration, job: str, *sides: Snapshot) -> bool:
    if item.what == "instance":
        return item.name.startswith(f"{job}/")
    schemas = [schema for side in sides if (schema := side.job(job))]
    if item.what == "load" and not item.schema:
        return any(schema.loads is None for schema in schemas)
    used = {use.group for schema in schemas for use in schema.uses}
    return item.schema in ("", f"jobs/{job}", *used)


def _unchanged_values(new: Snapshot, pairs: Pairs, changes: list[Change]) -> dict[tuple[str, str], Data]:
    """Return the values that the changed variables have in the environments where they did not change."""
    changed = {(c.environment, c.variable) for c in changes if c.job is None and c.customer is None}
    keys = {change.variable for change in changes}
    moved = {change.variable for change in changes if change.reference}
    found: dict[tuple[str, str], Data] = {}
    for name in (after for _, after in pairs if after in new.environment_names.values()):
        wanted = [key for key in keys if (name, key) not in changed]
        shown = previews(plan_for(new, Selection(name), wanted)) if wanted else {}
        found |= {
            (name, key): p.data for key in wanted if (p := shown.get(key)) and (p.is_deferred or key not in moved)
        }
    return found
