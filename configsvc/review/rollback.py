"""Compute the file changes that roll a project, an environment or a group back to an earlier revision."""

from collections.abc import Collection, Iterator

from configsvc.documents.contents import InMemory, differences
from configsvc.documents.entries import Entries, values_keys
from configsvc.documents.layout import Place, place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.positions import Keys
from configsvc.model.diff import Change
from configsvc.model.problems import Problem, Refusal, errors, refuse_errors, unknown
from configsvc.model.variables import group_of
from configsvc.review.diff.compare import compare
from configsvc.review.scope.affected import affected_by_edit
from configsvc.review.scope.subset import Paths, jobs_of, owner_of

Changes = dict[str, bytes | None]
_Written = dict[str, tuple[Keys, str]]
"""For each variable, the keys and the text of its entry in a document."""

_MAX_NAMES_SHOWN = 10


def rollback_changes(now: Snapshot, then: Snapshot, environment: str | None, group: str | None) -> Changes:
    """Return the changes that restore `then`, for everything or only for an environment or a group.

    An environment's runners get exactly what they got then. If other changes prevent that, raise Refusal and name them.
    """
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
    if group:
        changes = _group_changes(now, then, changes, [environment] if environment else None, group)
    elif environment:
        changes = _environment_changes(
            now, then, {p: text for p, text in changes.items() if _is_in_environment(p, environment)}
        )
    if environment:
        _check_exact(then, now.edited(changes), environment, group)
    return changes


def _is_in_environment(path: str, environment: str) -> bool:
    return path.startswith(f"environments/{environment}/") or path.rpartition(".")[0] == f"environments/{environment}"


def _environment_changes(now: Snapshot, then: Snapshot, own: Changes) -> Changes:
    """Restore an environment's files, but keep the values of newer jobs and groups, which still need them."""
    restored, newer = now.edited(own), now.group_names.keys() - then.group_names.keys()
    changes = dict(own)
    kept_lines: Changes = {}
    for path in own:
        place = place_of(path)
        if place is None or (place.customer and place.customer not in restored.customers(place.environment)):
            continue
        if (place.group and place.group not in then.group_names) or (place.job and place.job not in then.job_names):
            del changes[path]
        elif (
            newer
            and path in now.contents
            and _exists(restored, place)
            and (kept := _written_overrides(now, place, newer))
        ):
            target = restored.layout.path(place.stem) or path
            document = Editable(target, restored.contents.get(target, b""))
            document.change({(key,): value for key, (_, value) in kept.items()})
            kept_lines[target] = document.content
    return {path: content for path, content in (changes | kept_lines).items() if now.contents.get(path) != content}


def _with_environment_renamed(path: str, old: str, new: str) -> str:
    return path.replace(f"/{old}", f"/{new}", 1) if _is_in_environment(path, old) else path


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
        if place.group is None and place.environment in environments and _exists(now, place):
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
        if _exists(then, place) and _exists(result, place)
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


def _exists(side: Snapshot, place: Place) -> bool:
    environment, _, job, instance, customer = place
    if environment not in side.environment_names.values():
        return False
    return (
        (job is None or job in side.job_names)
        and (instance is None or instance in side.instances(environment, job or ""))
        and (customer is None or customer in side.customers(environment))
    )


def _restored_overrides(now: Snapshot, then: Snapshot, place: Place, group: str, schema: Schema | None) -> Changes:
    """Restore a group's overrides in one file. A newer customer, job or instance keeps its own values."""
    if not _exists(then, place):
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


def _check_exact(then: Snapshot, result: Snapshot, environment: str, group: str | None) -> None:
    """Raise Refusal unless the environment is valid in `result` and gives its runners what they got in `then`."""
    part = affected_by_edit(then, result)
    lineage = list(dict.fromkeys([*result.lineage(environment)[0], *then.lineage(environment)[0]]))
    ancestors = [name for name in lineage if name != environment]
    differing = [
        path
        for path in differences(then.contents, result.contents)
        if not path.startswith("environments/") or any(_is_in_environment(path, name) for name in lineage)
    ]
    if invalid := errors(part.problems([environment], strict=False)):
        files = [path for path in differing if path.startswith("schemas/")] or differing
        raise Refusal(_blocked(environment, "would be invalid", files, ancestors), *invalid)
    diff = compare(part.old, part.new, [(environment, environment)])
    jobs = then.job_names.keys() & result.job_names.keys()
    added = result.group_names.keys() - then.group_names.keys()
    changes = [
        change
        for change in diff.changes
        # Jobs that were added or removed since, and new groups, do not affect the jobs that existed then.
        if not change.same_value
        and (change.job is None or change.job in jobs)
        and (change.job or group_of(change.variable) not in added)
        and (group is None or (group == group_of(change.variable) and _exists(then, _place(change))))
    ]
    formulas = [item.name for item in diff.declarations if item.what == "formula" and group in (None, item.schema)]
    if changes or formulas:
        names = ", ".join(sorted({*formulas, *(change.variable for change in changes)})[:_MAX_NAMES_SHOWN])
        files = _causes(changes, differing)
        raise Refusal(_blocked(environment, f"would not get {names} as it was", files, ancestors))
    if group is None and (others := sorted(jobs & set(diff.jobs))):
        files = [path for path in differing if path.startswith("schemas/")]
        raise Refusal(
            _blocked(
                environment, f"would give {', '.join(others[:_MAX_NAMES_SHOWN])} another context", files, ancestors
            )
        )


def _place(change: Change) -> Place:
    return Place(change.environment, None, change.job, change.instance, change.customer)


def _causes(changes: list[Change], differing: list[str]) -> list[str]:
    """Return the differing documents that relate to these changes, or all of them if none does."""
    groups = {group_of(key) for change in changes for key in (change.variable, *change.via)}
    stems = {f"schemas/{name}" for name in groups} | {f"schemas/jobs/{change.job}" for change in changes}
    origins = {change.origin.file for change in changes if change.origin}
    return [path for path in differing if path in origins or path.rpartition(".")[0] in stems] or differing


def _blocked(environment: str, consequence: str, files: list[str], ancestors: list[str]) -> Problem:
    listed = ", ".join(files[:_MAX_NAMES_SHOWN])
    message = f"Rolled back alone, {environment} {consequence}. These shared files have changed since: {listed}."
    owners = [name for name in ancestors if any(_is_in_environment(path, name) for path in files)]
    if owners and all(any(_is_in_environment(path, name) for name in owners) for path in files):
        parents = ", then ".join(owners)
        hint = f"It inherits these. First roll back {parents}, or set the old values in {environment} itself."
        return Problem("inherited-change", message, hint, environment=environment)
    hint = f"Roll back without --env, or `ctx set` the old values (`ctx diff {environment} @REVISION`) and push."
    return Problem("shared-change", message, hint, environment=environment)
