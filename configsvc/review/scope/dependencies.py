"""What bears on what: the groups, jobs and customers that a change can reach, and those that they need.

The documents' bytes say which of them may name a group, and only those are parsed. So the work follows what is
reached, whatever the size of the project. Every answer errs only towards too much.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from configsvc.documents.contents import differences
from configsvc.documents.layout import place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.text_search import Mentions
from configsvc.documents.value_reader import COMPUTING_KINDS, NO_SETTINGS, Settings
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, RUN, RUN_KEYS, group_of
from configsvc.review.scope.subset import Members, Paths, jobs_of, owner_of

CUSTOMER = f"{RUN}.customer"
"""Stands among the groups for what differs by customer with no override: `per_customer`, and this name."""

_NO_GROUPS = {JOB, *RUN_KEYS}


class _Link(NamedTuple):
    source: str
    """A group, a field of `run`, or `job`: a job's own variables, and whatever a definition with a fault may mean."""
    target: str
    """The group, or `job`, that has a value or a rule which reads the source."""


class DependencyIndex:
    """Of two Snapshots together, which may be the same."""

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self._sides = list(dict.fromkeys([old, new]))
        self._paths = Paths(self._sides)
        self.changed = [] if old is new else list(differences(old.contents, new.contents))
        self._texts = new.mentions, Mentions({path: old.contents.get(path, b"") for path in self.changed})

    def mentioning(self, names: Collection[str]) -> set[str]:
        return {path for text in self._texts for path in text.of(names)}

    def jobs_mentioning(self, names: Collection[str], jobs: Collection[str]) -> set[str]:
        return jobs_of(self._among(self._paths.of_jobs(jobs), names))

    def edited(self) -> Members:
        """What the documents that differ speak of themselves."""
        found = Members(set(), set(), set())
        for path in self.changed:
            found.add(owner := owner_of(path))
            place, is_moved = place_of(path), any(path not in side.contents for side in self._sides)
            for side in self._sides:
                found.groups.update(map(group_of, _settings(side, path).definitions))
                if (place is None or (place.instance and is_moved)) and (job := side.job(owner.job or "")):
                    found.groups.update(use.group for use in job.uses)
            if is_moved and place and place.customer and self._comes_or_goes(place.environment, place.customer):
                found.groups.add(CUSTOMER)
        found.groups.discard(JOB)
        return found

    def reached_from(self, start: Members) -> Members:
        """With all that is computed from these groups, and the jobs and customers that may name any of that."""
        found = Members(set(), set(), set(start.customers))
        groups, jobs, links = set(start.groups), set(start.jobs), set[_Link]()
        while groups or jobs:
            found.groups.update(groups)
            owners = {path: owner_of(path) for path in self.mentioning(_words(groups))}
            jobs.update(owner.job for owner in owners.values() if owner.job)
            others = [path for path, owner in owners.items() if not owner.job]
            found.customers.update(filter(None, (owners[path].customer for path in others)))
            links.update(self._links([*others, *self._paths.of_jobs(jobs - found.jobs)]))
            found.jobs.update(jobs)
            groups = {target for source, target in links if source == JOB or source in found.groups}
            groups, jobs = groups - found.groups - _NO_GROUPS, set()
        return found._replace(groups=found.groups - _NO_GROUPS)

    def needed_by(self, start: Members) -> tuple[Members, set[str]]:
        """With the groups that these read and the customers that may set any; and the fields of `run` that are read."""
        of_jobs = self._paths.of_jobs(start.jobs)
        found = Members(set(), set(start.jobs), {*start.customers, *(owner_of(p).customer or "" for p in of_jobs)})
        groups, links = set(start.groups), set(self._links(of_jobs))
        while True:
            found.groups.update(groups)
            setting = [p for p in self.mentioning(groups) if (owner := owner_of(p)).customer and not owner.job]
            found.customers.update(owner_of(path).customer or "" for path in setting)
            links.update(self._links([*self._paths.of_groups(groups), *setting]))
            sources = {source for source, target in links if target == JOB or target in found.groups}
            if not (groups := sources - found.groups - _NO_GROUPS):
                break
        customers = self._paths.customers() if CUSTOMER in sources else found.customers - {""}
        return found._replace(customers=customers), sources.intersection(RUN_KEYS)

    def _comes_or_goes(self, environment: str, customer: str) -> bool:
        listings = [side.layout.listing(f"environments/{environment}/customers") for side in self._sides]
        return not all(customer in listing.files or customer in listing.folders for listing in listings)

    def _links(self, paths: Collection[str]) -> Iterator[_Link]:
        """A job's or customer's plain values link nothing, and to parse a job's is to parse all its groups."""
        computing = self._among(paths, [*COMPUTING_KINDS, "rules", "per_customer"])
        for path in paths:
            if path in computing or owner_of(path).group:
                for side in self._sides:
                    yield from _links_in(side, path)

    def _among(self, paths: Collection[str], names: Collection[str]) -> set[str]:
        return Mentions({p: b"\n".join(side.contents.get(p, b"") for side in self._sides) for p in paths}).of(names)


def _words(groups: Collection[str]) -> list[str]:
    return [*(name for name in groups if name != CUSTOMER), *(["customer", "per_customer"] * (CUSTOMER in groups))]


def _settings(side: Snapshot, path: str) -> Settings:
    return side.settings(place) if (place := place_of(path)) else NO_SETTINGS


def _links_in(side: Snapshot, path: str) -> Iterator[_Link]:
    settings = _settings(side, path)
    if path.startswith("schemas/") and (schema := owner_of(path).schema(side)):
        settings, (rules, problems) = side.defaults(schema), side.rules(schema)
        yield from (_Link(_source(key), schema.group) for rule in rules for key in inputs(rule.check))
        if any(variable.per_customer for variable in schema.variables.values()):
            yield _Link(CUSTOMER, schema.group)
        if problems:
            yield _Link(JOB, schema.group)
    for key, definition in settings.definitions.items():
        yield from (_Link(_source(needed), group_of(key)) for needed in inputs(definition.source))
    if settings.all_problems:
        yield _Link(JOB, owner_of(path).group or JOB)


def _source(key: str) -> str:
    return key if key in RUN_KEYS else group_of(key)
