"""Compute the file changes that roll a project, or a part of it, back to an earlier revision."""

from collections.abc import Collection, Iterator
from datetime import datetime

from configsvc.documents.contents import InMemory, differences
from configsvc.documents.entries import Entries, values_keys
from configsvc.documents.layout import Place, place_of
from configsvc.documents.rollouts import rollout_at
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.positions import Keys
from configsvc.model.problems import Problem, Refusal, refuse_errors, unknown
from configsvc.model.variables import group_of
from configsvc.review.rollback.exactness import check_exact
from configsvc.review.rollback.rollouts import is_for_later_additions, rollout_changes
from configsvc.review.rollback.scope import RollbackScope, exists, is_in_environment
from configsvc.review.scope.subset import Paths, jobs_of, owner_of

Changes = dict[str, bytes | None]
_Written = dict[str, tuple[Keys, str]]
"""For each variable, the keys and the text of its entry in a document."""


def rollback_changes(now: Snapshot, then: Snapshot, scope: RollbackScope, time: datetime) -> Changes:
    """Return the changes that restore a scope as it was in `then`. `time` decides which rollouts have ended.

    An environment, job or customer gets exactly what it got then. If other changes prevent that, Refusal names them.
    """
    environment, group = scope.environment, scope.group
    if environment and environment.casefold() not in then.environment_names:
        raise Refusal(unknown("environment", environment, then.environment_names.values(), "in that revision"))
    if environment:
        was = then.environment(environment).name
        if (environment := now.environment_names.get(was.casefold(), was)) != was:
            then = Snapshot(
                InMemory({_with_environment_renamed(p, was, environment): text for p, text in then.contents.items()})
            )
    if group and group not in then.group_names:
        raise Refusal(unknown("group", group, then.group_names, "in that revision"))
    changes = differences(now.contents, then.contents)
    scope = scope._replace(environment=environment)
    checked = [environment] if environment else []
    if scope.has_owner:
        checked = _owners_environments(now, then, scope)
        changes = _owner_changes(now, then, changes, checked, scope)
    elif group:
        changes = _group_changes(now, then, changes, [environment] if environment else None, group)
    elif environment:
        changes = _environment_changes(
            now, then, {p: text for p, text in changes.items() if is_in_environment(p, environment)}
        )
    if group or scope.has_owner:
        changes |= rollout_changes(now, then, checked or scope.environments(now, then), scope, time)
    if checked:
        check_exact(then, now.edited(changes), checked, scope, time)
    return changes


def _owners_environments(now: Snapshot, then: Snapshot, scope: RollbackScope) -> list[str]:
    """Return the environments in which a job or customer is rolled back. Raise Refusal if it is unknown."""
    environments, (environment, group, job, customer) = scope.environments(now, then), scope
    if environment:
        now.environment(environment)
    sides = [(then, "in that revision")]
    if group or (job and customer):  # Only a rollback of all its files can bring one back.
        sides.append((now, "in the current revision"))
    for side, where in sides:
        if job and job not in side.job_names:
            raise Refusal(unknown("job", job, side.job_names, where))
        known = {name for each in environments for name in side.customers(each)}
        if customer and customer not in known:
            raise Refusal(unknown("customer", customer, known, where))
        environments = [name for name in environments if not customer or customer in side.customers(name)]
    return environments


def _owner_changes(
    now: Snapshot, then: Snapshot, differing: Changes, environments: list[str], scope: RollbackScope
) -> Changes:
    """Restore the files of a job or customer, or one group's lines in them. It adds or removes no other one."""
    environment, group, job, customer = scope
    paths = {*differing, *(Paths([now, then]).of_jobs([job]) if job and group else ())}
    places = {p: at for p in sorted(paths) if (at := place_of(p)) and at.environment in environments and scope.owns(at)}
    with_schema = not (environment or customer)
    if group:
        changes = _restored_fallback(now, then, job, group) if job and with_schema else {}
        for place in dict.fromkeys(places.values()):
            if exists(now, place) and exists(then, place):
                changes |= _restored_overrides(now, then, place, group, now.group(group))
        return changes
    others = {
        path: Place(at.environment, None, None if job else at.job, None, at.customer if job else None)
        for path, at in places.items()
    }
    changes = {path: differing[path] for path, at in others.items() if exists(now, at) and exists(then, at)}
    if with_schema:
        changes |= {p: text for p, text in differing.items() if p.startswith("schemas/") and owner_of(p).job == job}
    if not job:
        changes = _environment_changes(now, then, changes)
    result = now.edited(changes)
    for path, place in places.items():
        if path in changes and place.customer and place.customer not in result.customers(place.environment):
            changes[path] = b""  # A customer exists only while it has a file.
    return {path: content for path, content in changes.items() if now.contents.get(path) != content}


def _environment_changes(now: Snapshot, then: Snapshot, own: Changes) -> Changes:
    """Restore an environment's files, but keep the values of newer jobs and groups, which still need them."""
    restored, newer = now.edited(own), now.group_names.keys() - then.group_names.keys()
    changes = dict(own)
    kept_lines: Changes = {}
    for path in own:
        place = place_of(path)
        added = None if path in then.contents else rollout_at(now, path)
        if added and is_for_later_additions(added, then, restored):
            del changes[path]
        if place is None or (place.customer and place.customer not in restored.customers(place.environment)):
            continue
        if (place.group and place.group not in then.group_names) or (place.job and place.job not in then.job_names):
            del changes[path]
        elif (
            newer
            and path in now.contents
            and exists(restored, place)
            and (kept := _written_overrides(now, place, newer))
        ):
            target = restored.layout.path(place.stem) or path
            document = Editable(target, restored.contents.get(target, b""))
            document.change({(key,): value for key, (_, value) in kept.items()})
            kept_lines[target] = document.content
    return {path: content for path, content in (changes | kept_lines).items() if now.contents.get(path) != content}


def _with_environment_renamed(path: str, old: str, new: str) -> str:
    return path.replace(f"/{old}", f"/{new}", 1) if is_in_environment(path, old) else path


def _group_changes(
    now: Snapshot, then: Snapshot, differing: Collection[str], only: list[str] | None, group: str
) -> Changes:
    """Restore a group's files and its overrides in job and customer files, and its schema unless `only` is given."""
    changes: Changes = {}
    environments = only or [name for name in now.environment_names.values() if name in then.environment_names.values()]
    for stem in [*([] if only else [f"schemas/{group}"]), *(Place(name, group).stem for name in environments)]:
        if path := now.layout.path(stem):
            changes[path] = None
        if path := then.layout.path(stem):
            changes[path] = then.contents[path]
    # Under another schema, the same line of a job's file may mean another variable.
    schemas = [path for path in differing if path.startswith("schemas/")]
    if any(owner_of(path).group == group for path in schemas):
        schemas += now.mentions.of([group]) | then.mentions.of([group])
    job_paths = Paths([now, then]).of_jobs(jobs_of(schemas))
    for place in {place for path in (*differing, *job_paths) if (place := place_of(path))}:
        if place.group is None and place.environment in environments and exists(now, place):
            changes |= _restored_overrides(now, then, place, group, (now if only else then).group(group))
    for job in sorted(jobs_of(schemas) & now.job_names.keys() & then.job_names.keys()) if not only else ():
        changes |= _restored_fallback(now, then, job, group)
    changes = {path: content for path, content in changes.items() if now.contents.get(path) != content}
    if not only:
        refuse_errors(_other_fallbacks(then, now.edited(changes), group, jobs_of(schemas)))
    return changes


def _restored_fallback(now: Snapshot, then: Snapshot, job: str, group: str) -> Changes:
    """Restore a group's overrides in a job's fallback."""
    current, wanted = (_written_fallback(side, job, group) for side in (now, then))
    return _with_overrides(now, now.layout.path_for(f"schemas/jobs/{job}"), current, wanted)


def _other_fallbacks(then: Snapshot, result: Snapshot, group: str, jobs: set[str]) -> Iterator[Problem]:
    """Report the places that would get other values of a group, because they began or ceased to take a fallback."""
    if then.environments_with_fallbacks != result.environments_with_fallbacks:
        jobs = set(then.job_names)
    places = {
        place
        for side in (then, result)
        for schema in filter(None, [side.group(group), *map(side.job, jobs)])
        for place in side.fallback_places(schema)
        if exists(then, place) and exists(result, place)
    }
    for place in sorted(places, key=lambda place: place.stem):
        was, now = (
            {
                key
                for key, d in side.settings(place).definitions.items()
                if group_of(key) == group and d.origin.is_fallback
            }
            for side in (then, result)
        )
        if was != now:
            owner = f"the job {place.job}" if place.job else group
            message = f"Whether {place.environment} gets the fallback of {owner} has changed since that revision."
            hint = "Roll back without --group, or first restore `fallbacks` and `except` in the files and push."
            yield Problem("shared-change", message, hint, environment=place.environment)


def _restored_overrides(now: Snapshot, then: Snapshot, place: Place, group: str, schema: Schema | None) -> Changes:
    """Restore a group's overrides in one file. A newer customer, job or instance keeps its own values."""
    if not exists(then, place):
        refuse_errors(_lost_values(now, place, group, schema))
        return {}
    current, wanted = _written_overrides(now, place, [group]), _written_overrides(then, place, [group])
    return _with_overrides(now, now.layout.path_for(place.stem), current, wanted)


def _with_overrides(now: Snapshot, path: str, current: _Written, wanted: _Written) -> Changes:
    edits: dict[Keys, str | None] = {keys: None for key, (keys, _) in current.items() if key not in wanted}
    for key, (_, value) in wanted.items():
        keys, was = current.get(key, ((*values_keys(path), key), None))
        if was != value:
            edits[keys] = value
    if not edits:
        return {}
    document = Editable(path, now.contents.get(path, b""))
    document.change(edits)
    return {path: document.content}


def _lost_values(now: Snapshot, place: Place, group: str, schema: Schema | None) -> Iterator[Problem]:
    declared = {variable.key for variable in schema.variables.values()} if schema else set()
    owner = ", ".join(f"{part} {name}" for part in ("job", "instance", "customer") if (name := getattr(place, part)))
    for key, definition in now.settings(place).definitions.items():
        if group_of(key) == group and key not in declared:
            message = f"That revision has no such variable, so this value, added since for {owner}, would be lost."
            hint = "Put the old schema and values back in the files, and push. Or remove this line and push first."
            origin = definition.origin
            yield Problem("newer-value", message, hint, origin.file, origin.line, place.environment, key)


def _written_overrides(side: Snapshot, place: Place, groups: Collection[str]) -> _Written:
    return _written(side, side.layout.path_for(place.stem), side.file_settings(place), groups)


def _written_fallback(side: Snapshot, job: str, group: str) -> _Written:
    schema = side.job(job)
    return _written(side, schema.file, side.fallback(schema), [group]) if schema else {}


def _written(side: Snapshot, path: str, settings: Settings, groups: Collection[str]) -> _Written:
    """Return the entries for these groups in the document that `settings` was read from."""
    if not any(group_of(key) in groups for key in settings.definitions):
        return {}
    document = Editable(path, side.documents.read(path))
    entries = Entries(side, document).keys.items()
    return {key: (keys, document.source(keys)) for key, keys in entries if group_of(key) in groups}
