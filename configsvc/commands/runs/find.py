"""Find runs by what a user types: an ID, `last`, or the names in a filter."""

from contextlib import suppress

from configsvc.commands.list import names
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.runs import RecordedRun, RunQuery

LAST = "last"


def find_run(stores: Stores, name: str) -> RecordedRun:
    """Find a run by its ID or the start of it. LAST is the root of the newest run's job tree."""
    runs = stores.store.runs
    if name != LAST:
        return runs.get(name)
    if not (newest := runs.list(RunQuery(limit=1))):
        raise Refusal(Problem("unknown-run", f"There are no runs in {stores.location}."))
    found = runs.get(newest[0].id)
    seen = {found.id}
    while found.parent and found.parent not in seen:
        seen.add(found.parent)
        try:
            found = runs.get(found.parent)
        except Refusal as refusal:
            if refusal.problems[0].code != "unknown-run":
                raise
    return found


def misspelt_names(stores: Stores, query: RunQuery) -> list[Problem]:
    """Warn about each name that the project does not have now, so that a typo does not read as "nothing failed"."""
    found = []
    with suppress(Refusal):  # A runner may not see the documents.
        for kind in ("environment", "job", "instance", "customer"):
            if name := getattr(query, kind):
                known = names(stores.snapshot(), f"{kind}s", query.job)
                fold = str.casefold if kind == "environment" else str
                if fold(name) not in map(fold, known):
                    found.append(unknown(kind, name, known)._replace(warning=True))
    return found
