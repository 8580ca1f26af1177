"""A comparison in pages, each of which parses and computes only what bears on its groups and jobs.

What may bear on what is judged from the words in the documents, which errs only towards too much. Together, the pages
hold exactly the changes and declarations of the whole comparison. They do not say which jobs are affected.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from configsvc.model.changes import Change, Declaration, Diff
from configsvc.model.documents import InMemory
from configsvc.model.revisions import Tree
from configsvc.model.snapshot import Snapshot
from configsvc.model.text import decode
from configsvc.model.variables import JOB, group_of
from configsvc.review.declarations import Pairs, declarations
from configsvc.review.diff import compare

_WORD = re.compile(r"[\w-]+")
_COMPUTES = re.compile("template|expr")
_VARIES_BY_CONTEXT = re.compile(r"per_customer|\brun\b")


class Words:
    """The text of one revision, by what it belongs to. A subject is a group, or `jobs/NAME`."""

    def __init__(self, snapshot: Snapshot, tree: Tree) -> None:
        self.snapshot, self.tree = snapshot, tree
        self.schemas: dict[str, str] = {}
        self.values: dict[str, str] = defaultdict(str)
        """By subject: its files of values in all environments. A job's include those that customers have for it."""
        self.customers: dict[str, str] = defaultdict(str)
        self.customers_of: dict[str, set[str]] = defaultdict(set)
        texts: dict[str, str] = {}
        for path, digest in tree.items():
            if digest not in texts:
                texts[digest] = decode(snapshot.documents.read(path))
            subject, customer = _owners(path)
            if path.startswith("schemas/"):
                self.schemas[subject] = texts[digest]
            elif subject:
                self.values[subject] += f"\n{texts[digest]}"
                self.customers_of[subject].update(filter(None, [customer]))
            elif customer:
                self.customers[customer] += f"\n{texts[digest]}"

    def text(self, subject: str) -> str:
        return self.schemas.get(subject, "") + self.values.get(subject, "")

    def groups_in(self, text: str) -> set[str]:
        return self.snapshot.group_names.keys() & _WORD.findall(text)

    @cached_property
    def links(self) -> list[tuple[set[str], set[str]]]:
        """Subjects that may be computed, each with the groups that they may be computed from."""
        found = []
        for subject in self.schemas:
            if _COMPUTES.search(text := self.text(subject)):
                named = self.groups_in(text)
                found.append(({subject, *(named if _is_job(subject) else ())}, named))
        named_by_customers = (self.groups_in(text) for text in self.customers.values() if _COMPUTES.search(text))
        return found + [(named, named) for named in named_by_customers]


class Comparer:
    def __init__(self, old: Words, new: Words, pairs: Pairs) -> None:
        self._sides = old, new
        self._distinct = [old] if old is new else [old, new]
        self._pairs = pairs
        self._changed = set() if old is new else {path for path, _ in old.tree.items() ^ new.tree.items()}

    @cached_property
    def subjects(self) -> list[str]:
        """Those that may differ, the groups first."""
        old, new = (side.snapshot.environment_names for side in self._sides)
        found = {subject for path in self._changed for subject in self._borne_on_by(path)}
        is_about_environments = old != new or any(_owners(path) == ("", "") for path in self._changed)
        if is_about_environments or any(a != b for a, b in self._pairs):
            found |= {
                subject
                for side in self._distinct
                for subject, text in side.schemas.items()
                if not _is_job(subject) or "variables" in text or "environments" in text
            }
        else:
            found = _closure(found, [(read, made) for side in self._distinct for made, read in side.links])
        return sorted(found, key=lambda subject: (_is_job(subject), subject))

    def members(self) -> list[Declaration]:
        """What belongs to no subject: environments, their loads, customers and instances."""
        old, new = (_Part(side.snapshot, {}, (), (), None) for side in self._sides)
        return list(declarations(old, new, self._pairs, ()))

    def page(self, subjects: Collection[str]) -> Diff:
        needed = _closure(subjects, [link for side in self._distinct for link in side.links])
        groups = {subject for subject in needed if not _is_job(subject)}
        varies = any(_VARIES_BY_CONTEXT.search(side.text(subject)) for side in self._distinct for subject in needed)
        jobs = set(filter(_is_job, subjects)) | self._jobs_bearing_on(groups, varies)
        customers = None if varies else self._customers_bearing_on(groups, jobs)
        names = [job.removeprefix("jobs/") for job in sorted(jobs)]
        old, new = (
            _Part(side.snapshot, self._changed_in(side), sorted(groups), names, customers) for side in self._sides
        )
        diff = compare(old, new, self._pairs, intermediates=True)
        return Diff(
            tuple(change for change in diff.changes if _subject_of(change) in subjects),
            tuple(item for item in diff.declarations if item.schema in subjects),
            environments=diff.environments,
            knows_jobs=False,
        )

    def _changed_in(self, side: Words) -> dict[str, bytes]:
        return {path: side.snapshot.documents.read(path) for path in self._changed if path in side.tree}

    def _borne_on_by(self, path: str) -> set[str]:
        subject, customer = _owners(path)
        found = {subject} - {""}
        for side in self._distinct:
            if _is_job(subject) or customer:
                found |= side.groups_in(side.text(subject) if subject else side.customers.get(customer, ""))
            if path not in side.tree and (customer or _is_job(subject)):
                found |= self._varying
        return found

    @cached_property
    def _varying(self) -> set[str]:
        """The subjects that a customer or an instance may change by merely existing."""
        return {s for side in self._distinct for s in side.schemas if _VARIES_BY_CONTEXT.search(side.text(s))}

    def _jobs_bearing_on(self, groups: set[str], varies: bool) -> set[str]:
        schemas = [schema for side in self._distinct for name in groups if (schema := side.snapshot.group(name))]
        group, variable = _any_of(groups), _any_of(name for schema in schemas for name in schema.variables)
        old, new = self._sides
        return {
            job
            for side in self._distinct
            for job, text in side.schemas.items()
            if _is_job(job)
            and (varies or old.schemas.get(job) != new.schemas.get(job) or job in side.values)
            and group.search(text)
            and (varies or old.schemas.get(job) != new.schemas.get(job) or variable.search(side.values[job]))
        }

    def _customers_bearing_on(self, groups: set[str], jobs: set[str]) -> set[str]:
        group = _any_of(groups)
        found = {name for side in self._distinct for name, text in side.customers.items() if group.search(text)}
        return found.union(*(side.customers_of.get(job, ()) for side in self._distinct for job in jobs))


def _subject_of(change: Change) -> str:
    group = group_of(change.variable)
    return f"jobs/{change.job}" if group == JOB else group


class _Part(Snapshot):
    """Lists only some groups, jobs and customers, and reads whatever those refer to from the whole."""

    def __init__(
        self,
        whole: Snapshot,
        changed: Mapping[str, bytes],
        groups: Iterable[str],
        jobs: Iterable[str],
        customers: Collection[str] | None,
    ) -> None:
        super().__init__(InMemory(changed))
        self._whole, self._customers = whole, customers
        self.layout = whole.layout
        self.group_names = dict.fromkeys(name for name in groups if name in whole.group_names)
        self._job_names = {name: whole.job_names[name] for name in jobs if name in whole.job_names}
        for reader in ("environment", "group", "job", "scope", "defaults", "rules", "settings"):
            setattr(self, reader, getattr(whole, reader))

    @property
    def job_names(self) -> dict[str, str]:
        return self._job_names

    def customers(self, environment: str) -> list[str]:
        return [n for n in self._whole.customers(environment) if self._customers is None or n in self._customers]


def _owners(path: str) -> tuple[str, str]:
    """A document's subject and its customer. An environment's own file has neither."""
    top, *names = path.rpartition(".")[0].split("/")
    if top == "schemas":
        return "/".join(names), ""
    match names[1:]:
        case ["customers", customer]:
            return "", customer
        case ["customers", customer, job]:
            return f"jobs/{job}", customer
    return "/".join(names[1:3]), ""


def _is_job(subject: str) -> bool:
    return subject.startswith("jobs/")


def _any_of(names: Iterable[str]) -> re.Pattern[str]:
    """A name may follow a prefix."""
    return re.compile(rf"(?:{'|'.join(map(re.escape, set(names))) or '(?!)'})(?!\w)")


def _closure(start: Iterable[str], links: list[tuple[set[str], set[str]]]) -> set[str]:
    leads: dict[str, list[int]] = defaultdict(list)
    for at, (sources, _) in enumerate(links):
        for source in sources:
            leads[source].append(at)
    found, waiting, followed = set(), list(start), set()
    while waiting:
        found.add(subject := waiting.pop())
        for at in leads.get(subject, ()):
            if at not in followed:
                followed.add(at)
                waiting += links[at][1]
    return found
