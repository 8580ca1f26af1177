"""The Search page and its index of variables. The index is built once per project, then updated for each revision."""

from collections.abc import Collection, Hashable, Iterable
from threading import Lock
from typing import Annotated, NamedTuple

from cachetools import LRUCache, cached
from fastapi import APIRouter, Query, Request, Response

from configsvc.documents.layout import Place, is_rollout, place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.secret_names import unmarked_in
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import describe
from configsvc.model.variables import Variable, applies
from configsvc.resolve.layers import is_inherited
from configsvc.review.scope.affected import is_local
from configsvc.review.scope.dependency_search import DependencySearch
from configsvc.review.scope.overrides import Setting, by_variable, overriding_places
from configsvc.review.scope.subset import Paths, jobs_of
from configsvc.server.web.paging import paged
from configsvc.server.web.rendering import page
from configsvc.server.web.sessions import Session, SessionFor

router = APIRouter(prefix="/ui/{project}")

SearchText = Annotated[str, Query(max_length=200)]


class _Entry(NamedTuple):
    variable: Variable
    job: str | None
    """The job that declares the variable, or None for a group's variable."""
    settings: list[Setting]
    title: str
    """The key, job and descriptions, casefolded."""
    text: str
    """The title, followed by the values and the places that they are set for."""

    def matching(self, snapshot: Snapshot, words: list[str]) -> list[Setting]:
        """Return the values that match the search, or all of them if the title alone matches."""
        environments, words = _split(snapshot, words)
        wanted = [word for word in words if word not in self.title]
        in_environments = [each for name in environments for each in self._written_for(snapshot, name)]
        for settings in (in_environments, self.settings):
            for quantifier in (all, any):
                if found := [each for each in settings if quantifier(word in _text(each) for word in wanted)]:
                    return found
            if environments and not wanted:
                break
        return []

    def _written_for(self, snapshot: Snapshot, environment: str) -> list[Setting]:
        """Return an environment's own and inherited values, down to the first that is set for the whole environment."""
        found: list[Setting] = []
        settings = [each for each in self.settings if not each.definition.origin.rollout]
        scheduled = [each for each in self.settings if _is_in_rollout_of(each, environment)]
        for name in reversed(snapshot.lineage(environment)[0]):
            own = [each for each in settings if each.place and each.place.environment == name]
            found += [each for each in own if name == environment or is_inherited(self.variable, each.definition)]
            if any(place and not (place.instance or place.customer) and place.job == self.job for place, _ in found):
                return found + scheduled
        return found + scheduled + [each for each in settings if not each.place]


class Index:
    def __init__(self) -> None:
        self._lock = Lock()
        self._snapshot: Snapshot | None = None
        self._subjects: dict[str, list[_Entry]] = {}

    def search(self, snapshot: Snapshot, words: list[str]) -> list[_Entry]:
        """Return the variables that contain all these casefolded words, starting with those that match in their key."""
        subjects, (environments, words) = self.update(snapshot), _split(snapshot, words)
        names = [*snapshot.group_names, *(f"jobs/{job}" for job in snapshot.job_names)]
        found = [each for name in names for each in subjects.get(name, ()) if words[0] in each.text]
        for word in words[1:]:
            found = [each for each in found if word in each.text]
        for name in environments:
            found = [each for each in found if applies(each.variable.environments, name)]
        return sorted(found, key=lambda each: words[0] not in each.variable.key.casefold())

    def update(self, snapshot: Snapshot) -> dict[str, list[_Entry]]:
        """Update the index to a snapshot, and return its entries by group name or `jobs/NAME`."""
        with self._lock:
            search = DependencySearch(self._snapshot, snapshot) if self._snapshot else None
            # A variable can become secret in a revision that does not change its documents.
            hidden = unmarked_in(snapshot, snapshot.secrets - self._snapshot.secrets) if self._snapshot else None
            is_outdated = hidden or (search and any(map(is_rollout, search.changed)))
            if self._snapshot and search and not is_outdated and is_local(self._snapshot, snapshot, search.changed):
                edited = search.edited()
                self._subjects = (
                    self._subjects | _index_edited_groups(snapshot, edited.groups) | _index_jobs(snapshot, edited.jobs)
                )
            else:
                places = [place for name in snapshot.environment_names.values() for place in snapshot.places(name)]
                declaring = jobs_of(snapshot.mentions.of(["variables"]))
                self._subjects = _index_groups(snapshot, snapshot.group_names, places) | _index_jobs(
                    snapshot, declaring
                )
            self._snapshot = snapshot
            return self._subjects


@cached(LRUCache(8), lock=Lock())
def _cached_index(project: str, scope: Hashable) -> Index:
    return Index()


def _index_edited_groups(snapshot: Snapshot, groups: Collection[str]) -> dict[str, list[_Entry]]:
    variables = [v for group in filter(None, map(snapshot.group, groups)) for v in group.variables.values()]
    overrides = overriding_places(snapshot, variables)
    places = [
        place
        for name in snapshot.environment_names.values()
        for place in (*(Place(name, group) for group in groups), *(p for p in overrides if p.environment == name))
    ]
    return _index_groups(snapshot, groups, places)


def _index_groups(snapshot: Snapshot, groups: Iterable[str], places: list[Place]) -> dict[str, list[_Entry]]:
    written = _with_rollouts(snapshot, by_variable(snapshot, places))
    return {group.name: _entries(snapshot, group, written) for group in filter(None, map(snapshot.group, groups))}


def _index_jobs(snapshot: Snapshot, jobs: Iterable[str]) -> dict[str, list[_Entry]]:
    paths, found = Paths([snapshot]), {}
    for job in filter(None, map(snapshot.job, jobs)):
        files = filter(None, map(place_of, paths.of_jobs([job.name]) if job.variables else ()))
        places = {*files, *snapshot.fallback_places(job)}
        in_order = sorted(places, key=lambda place: (place.environment, place.layer, place.stem))
        found[f"jobs/{job.name}"] = _entries(
            snapshot, job, _with_rollouts(snapshot, by_variable(snapshot, in_order), job.name)
        )
    return found


def _with_rollouts(
    snapshot: Snapshot, written: dict[str, list[Setting]], job: str | None = None
) -> dict[str, list[Setting]]:
    """Add the values of all rollouts, or of those for one job."""
    for environment in snapshot.environment_names.values():
        for rollout in snapshot.rollouts(environment).values():
            for key, definition in rollout.settings.definitions.items() if job in (None, rollout.place.job) else ():
                written[key].append(Setting(rollout.place_of(key), definition))
    return written


def _is_in_rollout_of(setting: Setting, environment: str) -> bool:
    return bool(setting.definition.origin.rollout) and setting.definition.origin.environment == environment


def _entries(snapshot: Snapshot, schema: Schema, written: dict[str, list[Setting]]) -> list[_Entry]:
    defaults, job, found = snapshot.defaults(schema).definitions, schema.name if schema.is_job else None, []
    for variable in schema.variables.values():
        key = variable.key
        settings = written[key] + ([Setting(None, defaults[key])] if key in defaults else [])
        title = "\n".join([key, schema.name, variable.description, schema.description]).casefold()
        found.append(_Entry(variable, job, settings, title, "\n".join([title, *map(_text, settings)])))
    return found


def _text(setting: Setting) -> str:
    place, definition = setting
    return "\n".join(filter(None, [describe(definition), *(place or ()), definition.origin.rollout])).casefold()


def _split(snapshot: Snapshot, words: list[str]) -> tuple[list[str], list[str]]:
    """Split the words into environment names and the rest. If all are environment names, treat them as plain words."""
    known = snapshot.environment_names
    others = [word for word in words if word not in known]
    return ([known[word] for word in dict.fromkeys(words) if word in known], others) if others else ([], words)


@router.get("/search")
def search_page(request: Request, session: SessionFor, q: SearchText = "") -> Response:
    snapshot, words = session.project.open_revision().snapshot, q.casefold().split()
    listing = paged(request, index_for(session).search(snapshot, words) if words else [])
    rows = [(found, found.matching(snapshot, words)) for found in listing.rows]
    jobs = [name for name in snapshot.job_names if words and all(word in name.casefold() for word in words)]
    return page(request, "search.html", searched=q, listing=listing, rows=rows, jobs=jobs)


def index_for(session: Session) -> Index:
    return _cached_index(session.name, session.caller.grant._replace(roles=()))
