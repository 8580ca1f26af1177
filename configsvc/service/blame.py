"""The revision that last changed each published value of a group, or of a job's own variables."""

from collections import defaultdict
from collections.abc import Iterator

from configsvc.model.access import Grant
from configsvc.model.data import Data
from configsvc.model.definitions import Definition, Layer, Literal, describe
from configsvc.model.layout import Place, place_of
from configsvc.model.problems import refuse_errors
from configsvc.model.revisions import Blamed
from configsvc.model.snapshot import Snapshot
from configsvc.model.spans import Keys
from configsvc.model.splice import Editable
from configsvc.model.variables import Variable, applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for
from configsvc.review.overrides import overrides
from configsvc.review.previews import previews
from configsvc.service.opened import Opened
from configsvc.service.visibility import sees
from configsvc.store.history import History, Version

_Line = tuple[Variable, Place, Definition]


def blamed(history: History, head: Opened, selection: Selection, within: Grant) -> list[Blamed]:
    """By variable, in the schema's order. The selection has one group, or a job."""
    snapshot, environment = head.snapshot, selection.environment
    schema = snapshot.job(selection.job) if selection.job else snapshot.group(selection.groups[0])
    variables = [v for v in schema.variables.values() if applies(v.environments, environment)] if schema else []
    lines = [line for line in _lines(snapshot, selection, variables) if sees(within, f"{line[1].stem}.yaml")]
    found = [] if selection.job else list(_shared(history, snapshot, selection, variables))
    found += _written(history, head, lines)
    order = {variable.name: index for index, variable in enumerate(variables)}
    return sorted(found, key=lambda row: (order[row.name], row.customer or "", row.job or "", row.instance or ""))


def _shared(history: History, snapshot: Snapshot, selection: Selection, variables: list[Variable]) -> Iterator[Blamed]:
    """The values for no particular job or customer. Each push records which of them it changes, in effect."""
    plan = plan_for(snapshot, selection, [variable.key for variable in variables])
    refuse_errors(plan.problems)
    values = previews(plan)
    revisions = history.last_changes(selection.environment, selection.groups[0], [v.name for v in variables])
    for variable in variables:
        if (preview := values.get(variable.key)) and variable.name in revisions:
            yield Blamed(variable.name, preview.data, revisions[variable.name])


def _lines(snapshot: Snapshot, selection: Selection, variables: list[Variable]) -> Iterator[_Line]:
    """Where jobs and customers set these. For a job's own variable, its default too if that counts."""
    own = Place(selection.environment, job=selection.job)
    job = snapshot.job(selection.job) if selection.job else None
    defaults = snapshot.defaults(job).definitions if job else {}
    for variable in variables:
        settings = {place: definition for place, definition in overrides(snapshot, variable, own.environment) if place}
        if variable.key in defaults:
            settings.setdefault(own, defaults[variable.key])
        yield from ((variable, place, found) for place, found in settings.items())


def _written(history: History, head: Opened, lines: list[_Line]) -> Iterator[Blamed]:
    """Each with the first revision from which its file has said the same."""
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
        yield Blamed(variable.name, _shown(definition), revisions[number], place.job, place.instance, place.customer)


def _unchanged_since(
    snapshot: Snapshot, file: str, lines: list[_Line], versions: list[Version], contents: dict[str, bytes]
) -> list[int]:
    latest, place = Editable(file, snapshot.contents[file]), place_of(file)
    scope = snapshot.scope(job=snapshot.job(place.job or "")) if place else None
    names = {scope.find(name): name for name in latest.data} if scope else {}
    keys = [
        ("variables", variable.name, "default") if definition.origin.layer is Layer.DEFAULT else (names[variable.key],)
        for variable, _, definition in lines
    ]
    since, unchanged = dict.fromkeys(keys, versions[0].first), {key: latest.source(key) for key in keys}
    for version in versions[1:]:
        if not unchanged or version.last + 1 != min(since.values()):
            break  # The file was gone in between.
        older = Editable(file, contents[version.hash])
        unchanged = {key: text for key, text in unchanged.items() if _source(older, key) == text}
        since |= dict.fromkeys(unchanged, version.first)
    return [since[key] for key in keys]


def _source(document: Editable, keys: Keys) -> str | None:
    try:
        return document.source(keys)
    except KeyError:
        return None


def _shown(definition: Definition) -> Data:
    return definition.source.data if isinstance(definition.source, Literal) else describe(definition)
