"""The changes that take a configuration, or one environment or group of it, back to an earlier state."""

from collections.abc import Mapping

from configsvc.model.changes import Change
from configsvc.model.documents import InMemory
from configsvc.model.layout import Place
from configsvc.model.problems import Problem, Refusal, errors, unknown
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.variables import group_of
from configsvc.resolve.validate import validate
from configsvc.review.diff import compare

Contents = Mapping[str, bytes]

_NAMED = 10


def rolled_back(
    head: Contents, target: Contents, environment: str | None, group: str | None
) -> dict[str, bytes | None]:
    """With an environment, its runners get exactly what they got then, or this refuses and says what is in the way."""
    now, then = Snapshot(InMemory(head)), Snapshot(InMemory(target))
    if environment and environment.casefold() not in then.environment_names:
        raise Refusal(unknown("environment", environment, then.environment_names.values(), "in that revision"))
    if environment:
        was = then.environment(environment).name
        environment = now.environment_names.get(was.casefold(), was)
        target = {_respelled(path, was, environment): content for path, content in target.items()}
        then = Snapshot(InMemory(target))
    if group and group not in then.group_names:
        raise Refusal(unknown("group", group, then.group_names, "in that revision"))
    if group:
        result = _with_group(head, target, now, then, [environment] if environment else None, group)
    elif environment:
        result = {path: content for path, content in head.items() if not _belongs(path, environment)}
        result |= {path: content for path, content in target.items() if _belongs(path, environment)}
    else:
        result = dict(target)
    if environment:
        _check_exact(then, Snapshot(InMemory(result)), environment, group, _shared(result, target))
    return {path: result.get(path) for path in {*head, *result} if head.get(path) != result.get(path)}


def _belongs(path: str, environment: str) -> bool:
    return path.startswith(f"environments/{environment}/") or path.rpartition(".")[0] == f"environments/{environment}"


def _respelled(path: str, old: str, new: str) -> str:
    return path.replace(f"/{old}", f"/{new}", 1) if _belongs(path, old) else path


def _shared(result: Contents, target: Contents) -> list[str]:
    return sorted(path for path in {*result, *target} if result.get(path) != target.get(path))


def _with_group(
    head: Contents, target: Contents, now: Snapshot, then: Snapshot, only: list[str] | None, group: str
) -> dict[str, bytes]:
    """Its files whole, and its lines in the files of jobs and customers. Its schema too, unless `only` is given."""
    result = dict(head)
    environments = only or [name for name in now.environment_names.values() if name in then.environment_names.values()]
    for stem in [*([] if only else [f"schemas/{group}"]), *(Place(name, group).stem for name in environments)]:
        result.pop(now.layout.path(stem) or "", None)
        if path := then.layout.path(stem):
            result[path] = target[path]
    for name in environments:
        for place in dict.fromkeys([*now.places(name), *then.places(name)]):
            if place.group is None and _still_exists(now, place):
                _restore_overrides(result, now, then, place, group)
    return result


def _still_exists(now: Snapshot, place: Place) -> bool:
    environment, _, job, instance, customer = place
    if environment not in now.environment_names.values():
        return False
    return (
        (job is None or job in now.job_names)
        and (instance is None or instance in now.instances(environment, job or ""))
        and (customer is None or customer in now.customers(environment))
    )


def _restore_overrides(result: dict[str, bytes], now: Snapshot, then: Snapshot, place: Place, group: str) -> None:
    def lines(snapshot: Snapshot) -> dict[str, tuple[str, str]]:
        """By key: its name in the file, and its value as written."""
        path = snapshot.layout.path(place.stem)
        if path is None or not any(group_of(key) == group for key in snapshot.settings(place).definitions):
            return {}
        document, scope = (
            Editable(path, snapshot.documents.read(path)),
            snapshot.scope(job=snapshot.job(place.job or "")),
        )
        keys = {scope.bind(name): name for name in document.data}
        return {key: (name, document.source((name,))) for key, name in keys.items() if group_of(key) == group}

    current, wanted = lines(now), lines(then)
    edits: dict[tuple[str, ...], str | None] = {
        (name,): None for key, (name, _) in current.items() if key not in wanted
    }
    for key, (_, value) in wanted.items():
        name, was = current.get(key, (key, None))
        if was != value:
            edits[name,] = value
    if edits:
        path = now.layout.path_for(place.stem)
        document = Editable(path, result.get(path, b""))
        document.change(edits)
        result[path] = document.content


def _check_exact(then: Snapshot, result: Snapshot, environment: str, group: str | None, differing: list[str]) -> None:
    if invalid := errors(validate(result, [environment])):
        files = [path for path in differing if path.startswith("schemas/")] or differing
        raise Refusal(_in_the_way(environment, "would be invalid", files), *invalid)
    diff = compare(then, result, [(environment, environment)])
    jobs = then.job_names.keys() & result.job_names.keys()
    added = result.group_names.keys() - then.group_names.keys()
    changes = [
        change
        for change in diff.changes
        # A job that has come or gone since, or a new group, takes nothing from those that were there.
        if (change.job is None or change.job in jobs)
        and (change.job or group_of(change.variable) not in added)
        and group in (None, group_of(change.variable))
    ]
    formulas = [item.name for item in diff.declarations if item.what == "formula" and group in (None, item.schema)]
    if changes or formulas:
        names = ", ".join(sorted({*formulas, *(change.variable for change in changes)})[:_NAMED])
        raise Refusal(_in_the_way(environment, f"would not get {names} as it was", _causes(changes, differing)))
    if group is None and (others := sorted(jobs & set(diff.jobs))):
        files = [path for path in differing if path.startswith("schemas/")]
        raise Refusal(_in_the_way(environment, f"would give {', '.join(others[:_NAMED])} another context", files))


def _causes(changes: list[Change], differing: list[str]) -> list[str]:
    """The documents that differ and have to do with these changes; failing that, all that differ."""
    groups = {group_of(key) for change in changes for key in (change.variable, *change.via)}
    stems = {f"schemas/{name}" for name in groups} | {f"schemas/jobs/{change.job}" for change in changes}
    origins = {change.origin.file for change in changes if change.origin}
    return [path for path in differing if path in origins or path.rpartition(".")[0] in stems] or differing


def _in_the_way(environment: str, consequence: str, files: list[str]) -> Problem:
    message = f"Rolled back alone, {environment} {consequence}. Changed since, and shared: {', '.join(files[:_NAMED])}."
    hint = f"Roll back without --env, or `ctx set` the old values (`ctx diff {environment} @REVISION`) and push."
    return Problem("shared-change", message, hint, environment=environment)
