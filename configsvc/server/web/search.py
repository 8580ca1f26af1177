"""The search across groups and jobs. Its index is made once for a project, and then follows each revision."""

from collections.abc import Collection, Hashable, Iterable
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from configsvc.documents.layout import Place, place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.secret_names import unmarked_in
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import describe
from configsvc.model.variables import Variable, applies
from configsvc.resolve.layers import is_inherited
from configsvc.review.scope.affected import is_local
from configsvc.review.scope.dependency_search import DependencySearch
from configsvc.review.scope.overrides import Setting, by_variable, overriding
from configsvc.review.scope.subset import Paths, jobs_of


class Findable(NamedTuple):
    variable: Variable
    job: str | None
    """The job whose own variable it is."""
    settings: list[Setting]
    title: str
    """Casefolded: its key, job and descriptions."""
    text: str
    """The title, with its values and whom each is for."""

    def matching(self, snapshot: Snapshot, words: list[str]) -> list[Setting]:
        """The values that explain why it is found, or all if its title does."""
        environments, words = _split(snapshot, words)
        wanted = [word for word in words if word not in self.title]
        there = [each for name in environments for each in self._written_for(snapshot, name)]
        for settings in (there, self.settings):
            for enough in (all, any):
                if found := [each for each in settings if enough(word in _text(each) for word in wanted)]:
                    return found
            if environments and not wanted:
                break
        return []

    def _written_for(self, snapshot: Snapshot, environment: str) -> list[Setting]:
        """Its own and those that it may inherit, down to the first that is for the whole environment."""
        found: list[Setting] = []
        for name in reversed(snapshot.lineage(environment)[0]):
            own = [each for each in self.settings if each.place and each.place.environment == name]
            found += [each for each in own if name == environment or is_inherited(self.variable, each.definition)]
            if any(place and not (place.instance or place.customer) and place.job == self.job for place, _ in found):
                return found
        return found + [each for each in self.settings if not each.place]


class Index:
    def __init__(self) -> None:
        self._lock = Lock()
        self._snapshot: Snapshot | None = None
        self._subjects: dict[str, list[Findable]] = {}

    def search(self, snapshot: Snapshot, words: list[str]) -> list[Findable]:
        """The variables that hold all of these casefolded words; first those whose key does."""
        subjects, (environments, words) = self.follow(snapshot), _split(snapshot, words)
        names = [*snapshot.group_names, *(f"jobs/{job}" for job in snapshot.job_names)]
        found = [each for name in names for each in subjects.get(name, ()) if words[0] in each.text]
        for word in words[1:]:
            found = [each for each in found if word in each.text]
        for name in environments:
            found = [each for each in found if applies(each.variable.environments, name)]
        return sorted(found, key=lambda each: words[0] not in each.variable.key.casefold())

    def follow(self, snapshot: Snapshot) -> dict[str, list[Findable]]:
        """By group, and by `jobs/NAME`."""
        with self._lock:
            search = DependencySearch(self._snapshot, snapshot) if self._snapshot else None
            # A variable can have become a secret in revisions that leave its documents as they were.
            hidden = unmarked_in(snapshot, snapshot.secrets - self._snapshot.secrets) if self._snapshot else None
            if self._snapshot and search and not hidden and is_local(self._snapshot, snapshot, search.changed):
                edited = search.edited()
                self._subjects = self._subjects | _of_edited(snapshot, edited.groups) | _of_jobs(snapshot, edited.jobs)
            else:
                places = [place for name in snapshot.environment_names.values() for place in snapshot.places(name)]
                declaring = jobs_of(snapshot.mentions.of(["variables"]))
                self._subjects = _of_groups(snapshot, snapshot.group_names, places) | _of_jobs(snapshot, declaring)
            self._snapshot = snapshot
            return self._subjects


@cached(LRUCache(8), lock=Lock())
def index_of(project: str, scope: Hashable) -> Index:
    return Index()


def _of_edited(snapshot: Snapshot, groups: Collection[str]) -> dict[str, list[Findable]]:
    keys = [v.key for group in filter(None, map(snapshot.group, groups)) for v in group.variables.values()]
    overrides = overriding(snapshot, keys).values()
    places = [
        place
        for name in snapshot.environment_names.values()
        for place in (*(Place(name, group) for group in groups), *(p for p in overrides if p.environment == name))
    ]
    return _of_groups(snapshot, groups, places)


def _of_groups(snapshot: Snapshot, groups: Iterable[str], places: list[Place]) -> dict[str, list[Findable]]:
    written = by_variable(snapshot, places)
    return {group.name: _findable(snapshot, group, written) for group in filter(None, map(snapshot.group, groups))}


def _of_jobs(snapshot: Snapshot, jobs: Iterable[str]) -> dict[str, list[Findable]]:
    paths, found = Paths([snapshot]), {}
    for job in filter(None, map(snapshot.job, jobs)):
        places = filter(None, map(place_of, paths.of_jobs([job.name]) if job.variables else ()))
        in_order = sorted(places, key=lambda place: (place.environment, place.layer, place.stem))
        found[f"jobs/{job.name}"] = _findable(snapshot, job, by_variable(snapshot, in_order))
    return found


def _findable(snapshot: Snapshot, schema: Schema, written: dict[str, list[Setting]]) -> list[Findable]:
    defaults, job, found = snapshot.defaults(schema).definitions, schema.name if schema.is_job else None, []
    for variable in schema.variables.values():
        key = variable.key
        settings = written[key] + ([Setting(None, defaults[key])] if key in defaults else [])
        title = "\n".join([key, schema.name, variable.description, schema.description]).casefold()
        found.append(Findable(variable, job, settings, title, "\n".join([title, *map(_text, settings)])))
    return found


def _text(setting: Setting) -> str:
    return "\n".join(filter(None, [describe(setting.definition), *(setting.place or ())])).casefold()


def _split(snapshot: Snapshot, words: list[str]) -> tuple[list[str], list[str]]:
    """The environments that are named, and the other words. With no other word, their names are plain words."""
    known = snapshot.environment_names
    others = [word for word in words if word not in known]
    return ([known[word] for word in dict.fromkeys(words) if word in known], others) if others else ([], words)
