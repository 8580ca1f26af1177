"""Find the revision that last changed each published value of a group, or of a job's own variables."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from configsvc.db.history import History, Version
from configsvc.documents.entries import Entries, values_in
from configsvc.documents.layout import Place, place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.text_search import TextSearch
from configsvc.documents.value_documents import rollout_values
from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.positions import Keys
from configsvc.model.access import Grant
from configsvc.model.data import Data
from configsvc.model.definitions import Definition, Literal, describe, is_withheld
from configsvc.model.passwords import without_passwords
from configsvc.model.problems import refuse_errors
from configsvc.model.renames import Declared, Renames
from configsvc.model.revisions import Blamed, Revision
from configsvc.model.variables import Variable, applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for
from configsvc.review.canonical import Canonical
from configsvc.review.diff.previews import previews
from configsvc.review.diff.sides import Who
from configsvc.review.scope.overrides import overrides
from configsvc.store.local.former_names import FormerNames
from configsvc.store.local.snapshot_cache import RevisionSnapshot, RevisionWalker
from configsvc.store.local.visibility import can_see, visible_content

_Line = tuple[Variable, Place, Definition]


class _Row(NamedTuple):
    blamed: Blamed
    value: str | Definition
    """A shared value's fingerprint, or an override's definition."""


def blame(history: History, head: RevisionSnapshot, selection: Selection, within: Grant) -> list[Blamed]:
    """Return the values in the schema's order, then the removed overrides. The selection has one group, or a job."""
    snapshot, environment = head.snapshot, selection.environment
    schema = snapshot.job(selection.job) if selection.job else snapshot.group(selection.groups[0])
    variables = [v for v in schema.variables.values() if applies(v.environments, environment)] if schema else []
    found = [row.blamed for row in _blame_values(FormerNames(history), head, selection, variables, within)]
    found += _blame_removed_overrides(history, head, selection, variables, within)
    order = {variable.name: index for index, variable in enumerate(variables)}
    return sorted(
        found, key=lambda row: (row.removed, order[row.name], row.customer or "", row.job or "", row.instance or "")
    )


def _blame_values(
    former: FormerNames, at: RevisionSnapshot, selection: Selection, variables: list[Variable], within: Grant
) -> list[_Row]:
    """Return each value with its last change. A revision that only renamed or moved it does not count."""
    lines = [
        line for line in _override_lines(at.snapshot, selection, variables) if can_see(within, f"{line[1].stem}.yaml")
    ]
    lines += _rollout_lines(at.snapshot, selection, variables, within)
    rows = [] if selection.job else list(_blame_shared_values(former.history, at, selection, variables))
    rows += _blame_lines(former.history, at, lines)
    label = f"jobs/{selection.job}" if selection.job else selection.groups[0]
    for number in sorted({row.blamed.revision.number for row in rows}, reverse=True):
        if renamed := former.renamed_by(number):
            parent = RevisionSnapshot(number - 1, renamed[0])
            names = {Declared(label, row.blamed.name) for row in rows if row.blamed.revision.number == number}
            earlier = dict(_before_rename(former, parent, renamed[1], selection.environment, names, within))
            side = Canonical(at.snapshot, selection.environment, Renames())
            for index, (blamed, value) in enumerate(rows):
                if blamed.revision.number == number:
                    identity = _identity(blamed, value, label, side, Renames())
                    rows[index] = _Row(blamed._replace(revision=earlier.get(identity, blamed.revision)), value)
    return rows


def _before_rename(
    former: FormerNames,
    parent: RevisionSnapshot,
    renames: Renames,
    environment: str,
    names: set[Declared],
    within: Grant,
) -> Iterator[tuple[Hashable, Revision]]:
    """Yield the last change of each value that these variables had in a rename's parent, under its new identity."""
    snapshot = parent.snapshot
    if environment not in snapshot.environment_names.values():
        return
    side, labels = Canonical(snapshot, environment, renames), {name.schema for name in names}
    labels |= {
        old for old in (*renames.groups, *(f"jobs/{job}" for job in renames.jobs)) if renames.schema(old) in labels
    }
    labels |= {old.schema for old, new in renames.variables.items() if new in names}
    for label in sorted(labels):
        job = label.removeprefix("jobs/") if "/" in label else None
        schema = snapshot.schema(label)
        variables = [
            variable
            for variable in (schema.variables.values() if schema else ())
            if renames.variable(Declared(label, variable.name)) in names and applies(variable.environments, environment)
        ]
        selection = Selection(environment, job, groups=() if job else (label,))
        for blamed, value in _blame_values(former, parent, selection, variables, within) if variables else ():
            yield _identity(blamed, value, label, side, renames), blamed.revision


def _identity(blamed: Blamed, value: str | Definition, label: str, side: Canonical, renames: Renames) -> Hashable:
    """Identify a value and whom it is for, by the names that they have after these renames."""
    content = side.definition(value, Who(blamed.job)) if isinstance(value, Definition) else value
    job, customer = blamed.job or "", blamed.customer or ""
    who = renames.jobs.get(job, job), blamed.instance, renames.customers.get(customer, customer), blamed.rollout
    return renames.variable(Declared(label, blamed.name)), who, repr(content)


def _blame_shared_values(
    history: History, at: RevisionSnapshot, selection: Selection, variables: list[Variable]
) -> Iterator[_Row]:
    """Yield the values for no particular job or customer. Each push records which of these its effect changes."""
    plan = plan_for(at.snapshot, selection, [variable.key for variable in variables])
    refuse_errors(plan.problems)
    values = previews(plan)
    revisions = history.last_changes(selection.environment, selection.groups[0], [v.name for v in variables])
    reused = [v.key for v in variables if v.name in revisions and revisions[v.name].number > at.number]
    earlier = _changes_before_reuse(history, at, selection, {k: p.fingerprint for k in reused if (p := values.get(k))})
    for variable in variables:
        preview, revision = values.get(variable.key), earlier.get(variable.key) or revisions.get(variable.name)
        if preview and revision and revision.number <= at.number:
            yield _Row(Blamed(variable.key, preview.data, None, None, None, revision), preview.fingerprint)


def _changes_before_reuse(
    history: History, at: RevisionSnapshot, selection: Selection, fingerprints: dict[str, str]
) -> dict[str, Revision]:
    """Search the group's versions for the last change of these values. The store records only a name's latest."""
    if not fingerprints:
        return {}
    walker, found = RevisionWalker(history), dict[str, int]()
    for number, environments in sorted(history.touching(selection.groups).items(), reverse=True):
        if number <= at.number and selection.environment.casefold() in environments:
            waiting, snapshot = fingerprints.keys() - found.keys(), walker.to(number - 1)
            group = snapshot.group(selection.groups[0])
            keys = [v.key for v in group.variables.values() if v.key in waiting] if group else []
            has_values = keys and selection.environment in snapshot.environment_names.values()
            before = previews(plan_for(snapshot, selection, keys)) if has_values else {}
            same = {key for key in waiting if (was := before.get(key)) and was.fingerprint == fingerprints[key]}
            found |= dict.fromkeys(waiting - same, number)
            if len(found) == len(fingerprints):
                break
    revisions = history.revisions(set(found.values()))
    return {key: revisions[number] for key, number in found.items()}


def _override_lines(snapshot: Snapshot, selection: Selection, variables: list[Variable]) -> Iterator[_Line]:
    """Yield the definitions of these variables for jobs and customers, including a job's own default if it applies."""
    own = Place(selection.environment, job=selection.job)
    job = snapshot.job(selection.job) if selection.job else None
    defaults = snapshot.defaults(job).definitions if job else {}
    for variable in variables:
        settings = {place: definition for place, definition in overrides(snapshot, variable, own.environment) if place}
        if variable.key in defaults:
            settings.setdefault(own, defaults[variable.key])
        yield from ((variable, place, found) for place, found in settings.items())


def _rollout_lines(
    snapshot: Snapshot, selection: Selection, variables: list[Variable], within: Grant
) -> Iterator[_Line]:
    """Yield the definitions of these variables in the rollouts that the scope may see."""
    for place, settings, rollout in rollout_values(snapshot, selection.environment):
        own = [v for v in variables if v.key in settings.definitions and selection.job in (None, place.job)]
        if own and rollout and visible_content(within, rollout.file, snapshot.contents[rollout.file]):
            yield from ((variable, place, settings.definitions[variable.key]) for variable in own)


def _blame_lines(history: History, head: RevisionSnapshot, lines: list[_Line]) -> Iterator[_Row]:
    """Yield each definition with the revision since which it has been unchanged in its file."""
    by_file: dict[str, list[_Line]] = defaultdict(list)
    for line in lines:
        by_file[line[2].origin.file or ""].append(line)
    versions = history.versions(by_file, head.number)
    contents = history.contents({version.hash for found in versions.values() for version in found[1:]})
    since: list[tuple[_Line, int]] = []
    for file, own in by_file.items():
        if len(versions[file]) == 1:
            since += [(line, versions[file][0].first) for line in own]
        else:
            since += zip(own, _unchanged_since(head.snapshot, file, own, versions[file], contents), strict=True)
    revisions = history.revisions({number for _, number in since})
    for (variable, place, definition), number in since:
        shown = _display_value(definition)
        blamed = Blamed(variable.key, shown, place.job, place.instance, place.customer, revisions[number])
        yield _Row(blamed._replace(rollout=definition.origin.rollout), definition)


def _blame_removed_overrides(
    history: History, head: RevisionSnapshot, selection: Selection, variables: list[Variable], within: Grant
) -> Iterator[Blamed]:
    """Yield the removed overrides of jobs and customers that still exist, each with the revision that removed it."""
    environment, walker = selection.environment, RevisionWalker(history)

    def overridden(snapshot: Snapshot) -> set[tuple[str, Place]]:
        schema = snapshot.job(selection.job) if selection.job else snapshot.group(selection.groups[0])
        if schema is None or environment not in snapshot.environment_names.values():
            return set()
        own = filter(None, (schema.variables.get(variable.name) for variable in variables))
        return {(v.key, place) for v in own for place, _ in overrides(snapshot, v, environment) if place}

    seen, customers = overridden(head.snapshot), {None, *head.snapshot.customers(environment)}
    names = tuple({name for variable in variables for name in (variable.name, variable.exported_name)})
    numbers = _removing_revisions(history, head, environment, names)
    for number, revision in sorted(history.revisions(numbers).items(), reverse=True):
        after = overridden(walker.to(number))
        for key, place in overridden(walker.to(number - 1)) - after - seen:
            seen.add((key, place))
            still_exists = place.customer in customers and (not place.job or place.job in head.snapshot.job_names)
            if still_exists and can_see(within, f"{place.stem}.yaml"):
                yield Blamed(key, None, place.job, place.instance, place.customer, revision, removed=True)


def _removing_revisions(history: History, head: RevisionSnapshot, environment: str, names: tuple[str, ...]) -> set[int]:
    """Return the revisions that removed a line for any of these names from a file of overrides or a job's fallback."""
    lineage, found = head.snapshot.lineage(environment)[0], set[int]()
    places = ((path, place_of(path)) for path in history.paths("environments/%/%/"))
    paths = [path for path, place in places if place and place.environment in lineage]
    if not set(lineage).isdisjoint(head.snapshot.environments_with_fallbacks):
        paths += history.paths("schemas/jobs/")
    for path, versions in history.versions(paths, head.number).items():
        if all(version.last >= head.number for version in versions):
            continue
        contents = history.contents({version.hash for version in versions})
        keys = {
            digest: set(values_in(Editable(path, contents[digest])))
            for digest in TextSearch(contents).of(names, prefixed=True)
        }
        starting = {version.first: keys.get(version.hash, set()) for version in versions}
        for version in (version for version in versions if version.last < head.number):
            gone = keys.get(version.hash, set()) - starting.get(version.last + 1, set())
            found.update([version.last + 1] if any(key.endswith(names) for key in gone) else ())
    return found


def _unchanged_since(
    snapshot: Snapshot, file: str, lines: list[_Line], versions: list[Version], contents: dict[str, bytes]
) -> list[int]:
    """Return, for each line, the first revision from which its text has stayed the same."""
    latest = Editable(file, snapshot.contents[file])
    written = Entries(snapshot, latest)
    keys = [written.keys_of(variable, definition.origin) for variable, _, definition in lines]
    since, unchanged = dict.fromkeys(keys, versions[0].first), {key: latest.source(key) for key in keys}
    for version in versions[1:]:
        if not unchanged or version.last + 1 != min(since.values()):
            break  # The file was deleted in between.
        older = Editable(file, contents[version.hash])
        unchanged = {key: text for key, text in unchanged.items() if _source(older, key) == text}
        since |= dict.fromkeys(unchanged, version.first)
    return [since[key] for key in keys]


def _source(document: Editable, keys: Keys) -> str | None:
    try:
        return document.source(keys)
    except KeyError:
        return None


def _display_value(definition: Definition) -> Data:
    """Return a definition's value for display, without any password."""
    source = definition.source
    if isinstance(source, Literal) and not is_withheld(definition):
        return without_passwords(source.data)
    return describe(definition)
