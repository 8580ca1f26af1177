"""Add to a Diff how it reads as a refactoring.

The renames are guessed, so this is only for people to read. Permissions, protections, approvals and the history act on
the Diff's own changes, in which a rename is a removal and an addition.
"""

from collections import defaultdict

from configsvc.documents.contents import PARTIAL, differences
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import MASK
from configsvc.model.diff import Change, Declaration, Diff, Refactoring
from configsvc.review.diff.compare import applies_to_job, sort_key
from configsvc.review.diff.refactoring.declarations import RemainingDeclarations
from configsvc.review.diff.refactoring.moves import Moves
from configsvc.review.diff.refactoring.rollouts import is_only_renamed
from configsvc.review.diff.refactoring.values import RemainingValues
from configsvc.review.equivalence import document_errors
from configsvc.review.inheritance import changed_keys
from configsvc.review.secret_history import with_combined_secrets


def with_refactoring(old: Snapshot, new: Snapshot, diff: Diff, job: str | None = None) -> Diff:
    """Set `refactoring` if the change renames or moves anything, or only removes overrides that change nothing.

    The arguments are those of the `compare` that made the Diff.
    """
    if diff.is_empty or any(before != after for before, after in diff.environments):
        return diff
    is_tidying = bool(diff.changes) and all(c.same_value and c.override_removed for c in diff.changes)
    moves = Moves(*with_combined_secrets(old, new, list(differences(old.contents, new.contents))))
    if not ((listed_moves := moves.listed()) or is_tidying) or document_errors(old) or document_errors(new):
        return diff
    found = {name: list(proof.differences()) for name, proof in moves.proofs.items()}
    renamed = moves.renames.jobs
    jobs = {renamed.get(d.who.job, d.who.job) for own in found.values() for d in own if d.who.job}
    by_environment: dict[str, list[Change]] = defaultdict(list)
    for change in diff.changes:
        by_environment[change.environment].append(change)
    rows: list[Change | Declaration] = []
    for _, name in diff.environments:
        if name in found:
            own = (d for d in found[name] if job is None or job in (d.who.job, renamed.get(d.who.job or "")))
            rows += RemainingValues(moves, name).rows(by_environment[name], own)
        else:
            rows += by_environment[name]
    listed = {change.variable for change in diff.changes}
    changes = [row for row in rows if isinstance(row, Change) and (row.exported or row.variable in listed)]
    hidden = {change.variable for change in (*diff.changes, *changes) if MASK in (change.old, change.new)}
    formulas: dict[Declaration, tuple[str, ...]] = defaultdict(tuple)
    for item in dict.fromkeys(row for row in rows if isinstance(row, Declaration)):
        formulas[item._replace(environments=())] += item.environments
    declarations = [
        *RemainingDeclarations(moves, diff, found, hidden),
        *(item._replace(environments=where) for item, where in formulas.items()),
    ]
    has_all = old.environment_names == new.environment_names
    affected = {renamed.get(name, name) for name in diff.jobs}
    if moves.renames.customers:
        affected |= jobs  # The Diff does not compare a renamed customer's values with their earlier ones.
    if has_all and not any(d.who.customer and not d.key for own in found.values() for d in own):
        affected &= jobs  # The proof does not say which jobs an added or removed environment or customer affects.
    is_proved = has_all and not any(found.values()) and not any(_is_partial(side) for side in (old, new))
    if differing := [rollout for rollout in diff.rollouts if not is_only_renamed(rollout, moves)]:
        is_proved = False
        affected.update(renamed.get(name, name) for rollout in differing for name in rollout.jobs)
    inherited = {key for proof in moves.proofs.values() for each in proof.inherited for key in changed_keys(each)}
    refactoring = Refactoring(
        tuple(listed_moves),
        tuple(sorted(changes, key=sort_key)),
        tuple(item for item in declarations if job is None or applies_to_job(item, renamed.get(job, job), old, new)),
        tuple(sorted(affected)),
        is_proved,
        tuple(sorted(inherited)) if is_proved else (),
    )
    return diff._replace(refactoring=refactoring)


def _is_partial(snapshot: Snapshot) -> bool:
    """Return whether a Snapshot holds only the environments that a token may see."""
    return snapshot.layout.path(PARTIAL.removesuffix(".yaml")) is not None
