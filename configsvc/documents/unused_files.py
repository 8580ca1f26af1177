"""Find files and folders that nothing reads. A misspelt name would otherwise lose an override silently."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import wraps

from configsvc.documents.contents import walk
from configsvc.documents.layout import Listing, bad_group_name
from configsvc.documents.misspelt_names import is_typo_of, with_one_letter_deleted
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import SIMILAR_NAME, Problem, suggest
from configsvc.model.variables import applies


def _once(check: Callable[..., Iterable[Problem]]) -> Callable[..., tuple[Problem, ...]]:
    """Run a check once for each Snapshot, since every plan asks for it and it lists a large folder."""

    @wraps(check)
    def cached(snapshot: Snapshot, *names: str) -> tuple[Problem, ...]:
        if (key := (check, names)) not in snapshot.file_problems:
            snapshot.file_problems[key] = tuple(check(snapshot, *names))
        return snapshot.file_problems[key]

    return cached


def below_environment(snapshot: Snapshot, environment: str) -> Iterator[Problem]:
    """Check the names in an environment's folder, and in every folder of jobs and customers below it."""
    yield from in_environment(snapshot, environment)
    yield from among_jobs(snapshot, environment)
    yield from among_customers(snapshot, environment)
    for customer in snapshot.layout.listing(f"environments/{environment}/customers").folders:
        yield from in_customer(snapshot, environment, customer)
    for job in snapshot.layout.listing(f"environments/{environment}/jobs").folders:
        yield from in_job(snapshot, environment, job) if job in snapshot.job_names else ()


@_once
def in_schemas(snapshot: Snapshot) -> Iterator[Problem]:
    """Check the names in `schemas/`, and the names of the environments."""
    groups, jobs = snapshot.layout.listing("schemas"), snapshot.layout.listing("schemas/jobs")
    yield from _folders(snapshot, groups, ["jobs"])
    yield from _folders(snapshot, jobs, [])
    for name in groups.files:
        if problem := bad_group_name(name):
            yield problem._replace(file=groups.path(name))
    environments = snapshot.layout.listing("environments")
    yield from environments.problems
    yield from _misspelt_environments(environments)
    for name in environments.names:
        if (twin := snapshot.environment_names.get(name.casefold(), name)) != name:
            message = f"The environments {name} and {twin} differ only in letter case."
            yield Problem("duplicate-environment", message, "Give them one spelling.", environments.path(name))


def _misspelt_environments(listing: Listing) -> Iterator[Problem]:
    """Find folders such as `Prodution/`, which create an environment and take values meant for another."""
    by_spelling = defaultdict(list)
    for name in listing.names:
        for spelling in with_one_letter_deleted(name.casefold()):
            by_spelling[spelling].append(name)
    for name in (name for name in listing.folders if name not in listing.files):
        near = sorted(
            {other for spelling in with_one_letter_deleted(name.casefold()) for other in by_spelling[spelling]}
        )
        if meant := next((other for other in near if is_typo_of(name, other)), None):
            message = f"The folder {name} creates an environment whose name is very similar to {meant}."
            hint = f"Keep one of the two. If you need both, add the empty file environments/{name}.yaml."
            yield Problem(SIMILAR_NAME, message, hint, listing.path(name), warning=True)


@_once
def in_environment(snapshot: Snapshot, environment: str) -> Iterator[Problem]:
    """Check the names in an environment's folder."""
    listing = snapshot.layout.listing(f"environments/{environment}")
    yield from _folders(snapshot, listing, ["jobs", "customers", "rollouts"])
    if "rollouts" in listing.folders:
        yield from _folders(snapshot, snapshot.layout.listing(f"{listing.folder}/rollouts"), [])
    yield from _unknown(snapshot, listing, listing.files, "group", snapshot.group_names)


def in_job(snapshot: Snapshot, environment: str, job: str) -> Iterator[Problem]:
    """Check the folder of a job's instances."""
    yield from _folders(snapshot, snapshot.layout.listing(f"environments/{environment}/jobs/{job}"), [])


@_once
def among_jobs(snapshot: Snapshot, environment: str) -> Iterator[Problem]:
    """Check the names in an environment's `jobs/`."""
    listing = snapshot.layout.listing(f"environments/{environment}/jobs")
    yield from listing.problems
    yield from _unknown(snapshot, listing, [*listing.files, *listing.folders], "job", snapshot.job_names)


def among_customers(snapshot: Snapshot, environment: str) -> list[Problem]:
    """Check the names in an environment's `customers/`."""
    return snapshot.layout.listing(f"environments/{environment}/customers").problems


def in_customer(snapshot: Snapshot, environment: str, customer: str) -> Iterator[Problem]:
    """Check the names in a customer's folder."""
    listing = snapshot.layout.listing(f"environments/{environment}/customers/{customer}")
    yield from _folders(snapshot, listing, [])
    yield from _unknown(snapshot, listing, listing.files, "job", snapshot.job_names)


def overrides_of_absent_jobs(snapshot: Snapshot, environment: str) -> Iterator[Problem]:
    """Find overrides for a job that does not exist in their environment."""
    folder = f"environments/{environment}"
    customers = snapshot.layout.listing(f"{folder}/customers").folders
    for listing in map(snapshot.layout.listing, [f"{folder}/jobs", *(f"{folder}/customers/{c}" for c in customers)]):
        for name in listing.names:
            if (job := snapshot.job(name)) and not applies(job.environments, environment):
                message = f"The job {name} does not exist in {environment}."
                hint = f"Remove this, or extend `environments` in {job.file}."
                yield Problem("not-in-environment", message, hint, listing.path(name), environment=environment)


def _unknown(
    snapshot: Snapshot, listing: Listing, names: Collection[str], kind: str, known: Collection[str]
) -> Iterator[Problem]:
    for name in names:
        if name not in known:
            yield snapshot.suggester.unknown(kind, name, known)._replace(file=listing.path(name))


def _folders(snapshot: Snapshot, listing: Listing, expected: Collection[str]) -> Iterator[Problem]:
    """Yield the listing's own problems, and one for each unexpected folder that contains documents."""
    yield from listing.problems
    for name in listing.folders:
        path = f"{listing.folder}/{name}"
        if name not in expected and any(walk(snapshot.documents, [path])):
            hint = suggest(name, expected) if expected else "Move or remove them."
            yield Problem("stray-folder", f'Nothing reads the documents in the folder "{name}".', hint, path)
