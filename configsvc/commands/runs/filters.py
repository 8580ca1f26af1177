"""Check the names by which `ctx runs list` is filtered."""

from contextlib import suppress

from configsvc.commands.list import names
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.runs import RunQuery


def misspelt_names(stores: Stores, query: RunQuery) -> list[Problem]:
    """Warn about each name that the project does not have now, so that a slip does not read as "nothing failed"."""
    found = []
    with suppress(Refusal):  # A runner may not see the documents.
        for kind in ("environment", "job", "instance", "customer"):
            if name := getattr(query, kind):
                known = names(stores.snapshot(), f"{kind}s", query.job)
                fold = str.casefold if kind == "environment" else str
                if fold(name) not in map(fold, known):
                    found.append(unknown(kind, name, known)._replace(warning=True))
    return found
