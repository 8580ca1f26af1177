"""Check a change before it is published: validate the result, compute the effect, and collect the warnings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from configsvc.db.access import Access
from configsvc.db.change_requests import StoredRequest
from configsvc.documents.contents import check_path
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import values_of
from configsvc.model.access import Caller
from configsvc.model.definitions import Reference, is_sealed
from configsvc.model.diff import REMOVED, Change, Diff
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.progress import Progress
from configsvc.model.references import SEALED
from configsvc.model.renames import Declared
from configsvc.model.revisions import Touched
from configsvc.model.text import counted
from configsvc.model.variables import JOB, global_name
from configsvc.review.diff.compare import compare, touched_environments
from configsvc.review.diff.effect import effect_digest
from configsvc.review.merge.documents import changed
from configsvc.review.renames import find_renames
from configsvc.review.scope.affected import Affected, affected_by_edit
from configsvc.review.sealing import rolled_back_key_warnings
from configsvc.review.secret_history import exposure_warnings, rotation_warnings
from configsvc.store.local.allowances import is_allowed, patterns_for
from configsvc.store.local.permissions import require_effect
from configsvc.store.local.request_edits import Edits, Subjects, overlap
from configsvc.store.local.visibility import require_defaults_in_scope, require_parents_in_scope, visible_problems

_MAX_NAMES_LISTED = 10


class CheckedChange(NamedTuple):
    """A valid change, with the snapshots before and after it."""

    old: Snapshot
    new: Snapshot
    part: Affected
    diff: Diff
    """The effect, including intermediate variables."""
    warnings: tuple[Problem, ...]

    def digest(self) -> str:
        return effect_digest(self.part.old, self.part.new, self.diff)


def check_change(
    caller: Caller, old: Snapshot, changes: Mapping[str, bytes | None], progress: Progress, is_rollback: bool
) -> CheckedChange:
    """Validate a change and compute its effect. Refuse an invalid result, or an effect beyond the caller's scope.

    A rollback contains only what was published before, so the errors that apply only to drafts are warnings there.
    """
    for path in changes:
        check_path(path)
    new = old.edited(changes)
    # What is published is valid, so only what the changes affect needs checking.
    part = affected_by_edit(old, new)
    if caller.grant.environments:
        require_parents_in_scope(caller, part.old, part.new)
        require_defaults_in_scope(caller, part.old, part.new)
    touched = touched_environments(old, new, changes) & set(new.environment_names.values())
    problems = visible_problems(caller, part.problems(sorted(touched), progress, strict=not is_rollback), old, new)
    refuse_errors(problems)
    diff = compare(part.old, part.new, intermediates=True, progress=progress)
    require_effect(caller, diff)
    warnings = *exposure_warnings(diff, new, changes), *problems, *rotation_warnings(diff, old, new, changes)
    if is_rollback:
        warnings = *rolled_back_key_warnings(diff), *warnings
    return CheckedChange(old, new, part, diff, warnings)


def visible_diff(caller: Caller, diff: Diff) -> Diff:
    """Return a permitted effect without intermediate variables, and without environments outside the scope."""

    def exported(changes: Iterable[Change]) -> tuple[Change, ...]:
        return tuple(change for change in changes if change.exported)

    return diff._replace(
        changes=exported(diff.changes),
        rollouts=tuple(
            each._replace(values=exported(each.values), changes=exported(each.changes), covered=exported(each.covered))
            for each in diff.rollouts
        ),
        environments=tuple(pair for pair in diff.environments if caller.grant.covers(pair[1])),
        unchanged={},
    )


def touched_by(diff: Diff) -> list[Touched]:
    """Return the groups that an effect changes in each environment, for the history's index."""
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in diff.changes:
        group, _, name = change.variable.partition(".")
        # A removal is not recorded, so that blame still finds the last change if the variable was renamed.
        is_for_all = change.job is None and change.customer is None and change.kind != REMOVED
        names[change.environment, f"jobs/{change.job}" if group == JOB else group] += [name] * is_for_all
    for rollout in diff.rollouts:
        versions = filter(None, (rollout.old, rollout.new))
        keys = [(key, version.job) for version in versions for key in version.variables]
        for key, job in keys + [(change.variable, change.job) for change in (*rollout.values, *rollout.changes)]:
            names[rollout.environment, Declared.of(key, job).schema] += []
    for item in diff.declarations:
        for environment in item.environments:
            names[environment, item.schema] += []
    return [Touched(environment, group, tuple(variables)) for (environment, group), variables in names.items()]


def former_variables(checked: CheckedChange) -> list[tuple[str, str]]:
    """Return the old and the new `global_name` of each variable that a change renames, moves or merges."""
    if not any(
        item.kind == REMOVED and item.what in ("group", "job", "variable") for item in checked.diff.declarations
    ):
        return []
    renames = find_renames(checked.old, checked.new)
    schemas = filter(None, map(checked.old.schema, [*renames.groups, *(f"jobs/{job}" for job in renames.jobs)]))
    moved = {*renames.variables, *(Declared(schema.label, name) for schema in schemas for name in schema.variables)}
    pairs = ((old, renames.variable(old)) for old in moved)
    return [(global_name(old.key, old.job), global_name(new.key, new.job)) for old, new in pairs]


def stranded_runner_warnings(checked: CheckedChange, access: Access, now: datetime) -> Iterator[Problem]:
    """Warn that removing or renaming an environment cuts off its runners.

    Tokens and allowances refer to an environment by name. They do not follow a rename, because a push must not grant
    anything.
    """
    gone = [name for key, name in checked.old.environment_names.items() if key not in checked.new.environment_names]
    if not gone:
        return
    state = access.state()
    grants = [token.grant for token in state.tokens.values() if token.state(now) == "active"]
    for name in gone:
        tokens = sum(1 for grant in grants if grant.environments and grant.covers(name))
        allowances = len(patterns_for(state.allowances, name))
        if tokens or allowances:
            message = (
                f"This renames or removes {name}, and its runners can then fetch nothing. That name still has "
                f"{counted(tokens, 'live token')} and {counted(allowances, 'allowance')}."
            )
            hint = (
                "For a new name, an admin runs `ctx token create` and `ctx allow`, and runners need the new name and "
                f"token. Remove the old ones with `ctx token revoke` and `ctx allow --env {name} --remove`."
            )
            yield Problem("stranded-runners", message, hint, environment=name, warning=True)


def unallowed_key_warnings(checked: CheckedChange, access: Access) -> Iterator[Problem]:
    """Warn where the server could open an environment's sealed values, and no allowed key opens the new ones."""
    prefix = f"{SEALED.name}:"
    names = {c.environment for c in checked.diff.all_changes if any(read.startswith(prefix) for read in c.reads)}
    allowances = access.state().allowances if names else ()
    for name in sorted(names):
        patterns = patterns_for(allowances, name)
        old, new = (_sealed_values(side, name) for side in (checked.part.old, checked.part.new))
        unopened = [value for value in new - old if not is_allowed(value, patterns, {})]
        if unopened and any(is_allowed(value, patterns, {}) for value in old):
            keys = checked.new.environment(name).seal_to
            key = next((key for key in keys if all(SEALED.allows(v.target, key) for v in unopened)), "PUBLIC_KEY")
            message = (
                f"No key that the server may use for {name} opens {counted(len(unopened), 'sealed value')} after this "
                "change, so runners that fetch from it are refused."
            )
            hint = f"Give the server a key that does, and have an admin run `ctx allow --env {name} {prefix}{key}`."
            yield Problem("key-not-allowed", message, hint, environment=name, warning=True)


def _sealed_values(snapshot: Snapshot, environment: str) -> set[Reference]:
    written = values_of(snapshot, environment) if environment.casefold() in snapshot.environment_names else ()
    sources = (one.source for each in written for one in each.settings.definitions.values())
    return {source for source in sources if is_sealed(source)}


def rejection_warnings(
    changes: Edits, subjects: Subjects, rejected: Iterable[StoredRequest], documents: Callable[[int], Edits]
) -> Iterator[Problem]:
    """Warn of edits that were rejected before. They stay in the pusher's files, so the next push includes them."""
    for old in rejected:
        id = old.request.id
        if overlap(old.subjects, subjects) and (names := _repeated(changes, subjects, documents(id), old.subjects)):
            more = f" and {len(names) - _MAX_NAMES_LISTED} more" if names[_MAX_NAMES_LISTED:] else ""
            message = (
                f"This repeats a change of request {id}, which {old.request.closed_by} rejected: "
                f"{', '.join(names[:_MAX_NAMES_LISTED])}{more}."
            )
            hint = f"See why with `ctx change show {id}`. To drop the change, undo it in the files and push again."
            yield Problem("rejected-before", message, hint, warning=True)


def _repeated(changes: Edits, subjects: Subjects, old: Edits, old_subjects: Subjects) -> list[str]:
    """Return what both sets of edits change to the same result."""
    found = []
    for path in sorted(subjects.keys() & old_subjects.keys()):
        if shared := [name for name in subjects[path] if name in old_subjects[path]]:
            differing = set(changed(path, old.get(path) or b"", changes[path] or b""))
            found += [f"{name} in {path}" for name in shared if name not in differing]
        elif old.get(path) == changes[path]:
            found.append(path)
    return found
