"""Find the groups, variables and overrides that no job gets. Someone may still export them by group."""

from collections import defaultdict
from collections.abc import Iterator

from configsvc.documents.schemas import Schema
from configsvc.model.definitions import inputs
from configsvc.model.templates import mentioned_names
from configsvc.model.variables import JOB, group_of
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index
from configsvc.resolve.dependencies import DependencyIndex, Link, links_of

_HINT = "Remove it, unless something reads it without --job."


def find_unused(index: Index) -> Iterator[Finding]:
    snapshot = index.snapshot
    if not snapshot.job_names:
        return
    links, used = DependencyIndex(_group_links(index)), set[str]()
    places = defaultdict(list)
    for place in index.places:
        places[place.job].append(place)
    for job in snapshot.jobs():
        layers = [snapshot.defaults(job), snapshot.fallback(job), *map(snapshot.file_settings, places[job.name])]
        layers += [each.settings for each in index.rollouts if each.place.job == job.name]
        entries = [entry for settings in layers for entry in settings.definitions.items()]
        sources = [*(definition.source for _, definition in entries), *(r.check for r in snapshot.rules(job)[0])]
        needed = links.with_inputs([*_used_keys(index, job), *(key for source in sources for key in inputs(source))])
        used |= needed
        for key, definition in entries:
            if group_of(key) != JOB and key not in needed:
                message = f"The job {job.name} overrides {key}, but does not get it."
                yield Finding(Kind.UNUSED, definition.origin.file or "", message, "Remove it, or add it to `uses`.")
    for group in snapshot.groups():
        unused = [variable.key for variable in group.variables.values() if variable.key not in used]
        if len(unused) == len(group.variables):
            yield Finding(Kind.UNUSED, group.file, f"No job uses the group {group.name}.", _HINT)
        else:
            yield from (Finding(Kind.UNUSED, group.file, f"No job gets {key}.", _HINT) for key in unused)


def _used_keys(index: Index, job: Schema) -> Iterator[str]:
    for use in job.uses:
        if group := index.snapshot.group(use.group):
            variables = (group.variables[name] for name in use.names or group.variables)
            yield from (variable.key for variable in variables if variable.export)
            yield group.name


def _group_links(index: Index) -> Iterator[Link]:
    """Yield what each variable of a group is computed from, and what the group's rules and connection read."""
    snapshot = index.snapshot
    layers = [snapshot.file_settings(place) for place in index.places if not place.job]
    layers += [each.settings for each in index.rollouts if not each.place.job]
    for group in snapshot.groups():
        layers += [snapshot.defaults(group), snapshot.fallback(group)]
        for rule in snapshot.rules(group)[0]:
            yield from ((key, subject) for key in inputs(rule.check) for subject in rule.subjects or [group.name])
        for _, text in group.connection:
            yield from ((f"{group.name}.{name}", group.name) for name in mentioned_names(str(text)))
    for settings in layers:
        yield from links_of(settings.definitions)
