"""The changes that take a configuration, or one environment or group of it, back to an earlier state."""

from collections.abc import Collection, Iterator

from configsvc.documents.contents import InMemory, differences
from configsvc.documents.layout import Place, place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.editing import Editable
from configsvc.model.diff import Change
from configsvc.model.problems import Problem, Refusal, errors, refuse_errors, unknown
from configsvc.model.variables import group_of
from configsvc.review.diff.compare import compare
from configsvc.review.scope.affected import narrowed
from configsvc.review.scope.subset import Paths, jobs_of, owner_of

Changes = dict[str, bytes | None]

_NAMED = 10


def rolled_back(now: Snapshot, then: Snapshot, environment: str | None, group: str | None) -> Changes:
    """With an environment, its runners get exactly what they got then, or this refuses and says what is in the way."""
    if environment and environment.casefold() not in then.environment_names:
        raise Refusal(unknown("environment", environment, then.environment_names.values(), "in that revision"))
    if environment:
        was = then.environment(environment).name
        if (environment := now.environment_names.get(was.casefold(), was)) != was:
            then = Snapshot(InMemory({_respelled(p, was, environment): text for p, text in then.contents.items()}))
    if group and group not in then.group_names:
        raise Refusal(unknown("group", group, then.group_names, "in that revision"))
    changes = differences(now.contents, then.contents)
    if group:
        changes = _of_group(now, then, changes, [environment] if environment else None, group)
    elif environment:
        changes = _of_environment(now, then, {p: text for p, text in changes.items() if _belongs(p, environment)})
    if environment:
        _check_exact(then, now.edited(changes), environment, group)
    return changes


def _belongs(path: str, environment: str) -> bool:
    return path.startswith(f"environments/{environment}/") or path.rpartition(".")[0] == f"environments/{environment}"


def _of_environment(now: Snapshot, then: Snapshot, own: Changes) -> Changes:
    """A newer job or group stays. Without its files, and its lines in others' files, it would run on other values."""
    restored, newer = now.edited(own), now.group_names.keys() - then.group_names.keys()
    changes = dict(own)
    kept_lines: Changes = {}
    for path in own:
        place = place_of(path)
        if place is None or (place.customer and place.customer not in restored.customers(place.environment)):
            continue
        if (place.group and place.group not in then.group_names) or (place.job and place.job not in then.job_names):
            del changes[path]
        elif newer and path in now.contents and _exists(restored, place) and (kept := _lines(now, place, newer)):
            target = restored.layout.path(place.stem) or path
            document = Editable(target, restored.contents.get(target, b""))
            document.change({(key,): value for key, (_, value) in kept.items()})
            kept_lines[target] = document.content
    return {path: content for path, content in (changes | kept_lines).items() if now.contents.get(path) != content}


def _respelled(path: str, old: str, new: str) -> str:
    return path.replace(f"/{old}", f"/{new}", 1) if _belongs(path, old) else path


def _of_group(now: Snapshot, then: Snapshot, differing: Collection[str], only: list[str] | None, group: str) -> Changes:
    """Its files whole, and its lines in the files of jobs and customers. Its schema too, unless `only` is given."""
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
    of_jobs = Paths([now, then]).of_jobs(jobs_of(schemas))
    for place in {place for path in (*differing, *of_jobs) if (place := place_of(path))}:
        if place.group is None and place.environment in environments and _exists(now, place):
            changes |= _restored_overrides(now, then, place, group, (now if only else then).group(group))
    return {path: content for path, content in changes.items() if now.contents.get(path) != content}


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
    """A newer customer, job or instance keeps its values, or it would run on those of others."""
    if not _exists(then, place):
        refuse_errors(_lost(now, place, group, schema))
        return {}
    current, wanted = _lines(now, place, [group]), _lines(then, place, [group])
    edits: dict[tuple[str, ...], str | None] = {
        (name,): None for key, (name, _) in current.items() if key not in wanted
    }
    for key, (_, value) in wanted.items():
        name, was = current.get(key, (key, None))
        if was != value:
            edits[name,] = value
    if not edits:
        return {}
    path = now.layout.path_for(place.stem)
    document = Editable(path, now.contents.get(path, b""))
    document.change(edits)
    return {path: document.content}


def _lost(now: Snapshot, place: Place, group: str, schema: Schema | None) -> Iterator[Problem]:
    declared = {variable.key for variable in schema.variables.values()} if schema else set()
    whose = ", ".join(f"{part} {name}" for part in ("job", "instance", "customer") if (name := getattr(place, part)))
    for key, definition in now.settings(place).definitions.items():
        if group_of(key) == group and key not in declared:
            message = f"That revision has no such variable, so this value, added since for {whose}, would be lost."
            hint = "Put the old schema and values back in the files, and push. Or remove this line and push first."
            origin = definition.origin
            yield Problem("newer-value", message, hint, origin.file, origin.line, place.environment, key)


def _lines(side: Snapshot, place: Place, groups: Collection[str]) -> dict[str, tuple[str, str]]:
    """Those of these groups in a job's or a customer's file. By key: its name there, and its value as written."""
    path = side.layout.path(place.stem)
    if path is None or not any(group_of(key) in groups for key in side.settings(place).definitions):
        return {}
    document, scope = Editable(path, side.documents.read(path)), side.scope(job=side.job(place.job or ""))
    keys = {scope.bind(name): name for name in document.data}
    return {key: (name, document.source((name,))) for key, name in keys.items() if group_of(key) in groups}


def _check_exact(then: Snapshot, result: Snapshot, environment: str, group: str | None) -> None:
    part = narrowed(then, result)
    lineage = list(dict.fromkeys([*result.lineage(environment)[0], *then.lineage(environment)[0]]))
    ancestors = [name for name in lineage if name != environment]
    differing = [
        path
        for path in differences(then.contents, result.contents)
        if not path.startswith("environments/") or any(_belongs(path, name) for name in lineage)
    ]
    if invalid := errors(part.problems([environment], strict=False)):
        files = [path for path in differing if path.startswith("schemas/")] or differing
        raise Refusal(_in_the_way(environment, "would be invalid", files, ancestors), *invalid)
    diff = compare(part.old, part.new, [(environment, environment)])
    jobs = then.job_names.keys() & result.job_names.keys()
    added = result.group_names.keys() - then.group_names.keys()
    changes = [
        change
        for change in diff.changes
        # A job that has come or gone since, or a new group, takes nothing from those that were there.
        if not change.same_value
        and (change.job is None or change.job in jobs)
        and (change.job or group_of(change.variable) not in added)
        and (group is None or (group == group_of(change.variable) and _exists(then, _place(change))))
    ]
    formulas = [item.name for item in diff.declarations if item.what == "formula" and group in (None, item.schema)]
    if changes or formulas:
        names = ", ".join(sorted({*formulas, *(change.variable for change in changes)})[:_NAMED])
        files = _causes(changes, differing)
        raise Refusal(_in_the_way(environment, f"would not get {names} as it was", files, ancestors))
    if group is None and (others := sorted(jobs & set(diff.jobs))):
        files = [path for path in differing if path.startswith("schemas/")]
        raise Refusal(
            _in_the_way(environment, f"would give {', '.join(others[:_NAMED])} another context", files, ancestors)
        )


def _place(change: Change) -> Place:
    return Place(change.environment, None, change.job, change.instance, change.customer)


def _causes(changes: list[Change], differing: list[str]) -> list[str]:
    """The documents that differ and have to do with these changes; failing that, all that differ."""
    groups = {group_of(key) for change in changes for key in (change.variable, *change.via)}
    stems = {f"schemas/{name}" for name in groups} | {f"schemas/jobs/{change.job}" for change in changes}
    origins = {change.origin.file for change in changes if change.origin}
    return [path for path in differing if path in origins or path.rpartition(".")[0] in stems] or differing


def _in_the_way(environment: str, consequence: str, files: list[str], ancestors: list[str]) -> Problem:
    message = f"Rolled back alone, {environment} {consequence}. Changed since, and shared: {', '.join(files[:_NAMED])}."
    owners = [name for name in ancestors if any(_belongs(path, name) for path in files)]
    if owners and all(any(_belongs(path, name) for name in owners) for path in files):
        parents = ", then ".join(owners)
        hint = f"It inherits these. First roll back {parents}, or set the old values in {environment} itself."
        return Problem("inherited-change", message, hint, environment=environment)
    hint = f"Roll back without --env, or `ctx set` the old values (`ctx diff {environment} @REVISION`) and push."
    return Problem("shared-change", message, hint, environment=environment)
