"""Match each child of a repeated run with a child of the original.

A match has the same job, instance, customer and row, and is used once. Among several it is the earliest whose `--set`
and OS variables agree best with the new child's, since parallel children do not start in the same order each time.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from configsvc.commands.runs.plans import selection_of
from configsvc.model.data import as_text
from configsvc.model.definitions import Assignment
from configsvc.model.runs import MAX_LISTED, REFERENCE, SET, RecordedRun, RunQuery
from configsvc.resolve.plan import Selection
from configsvc.runner.tree.record import ended
from configsvc.store.interface import Store

_MAX_COMPARED = 32
"""Each comparison is a request to the store."""


class Children:
    def __init__(self, store: Store, original: str, folder: Path, environ: Mapping[str, str]) -> None:
        """`original` is the ID of the run that the parent repeats. The parent's `folder` holds the matches made."""
        self._store = store
        self._original = original
        self._folder = folder
        self._environ = environ
        self._listed: dict[Selection, dict[int | None, list[str]]] = {}

    def match(self, selection: Selection, line: int | None, given: Sequence[Assignment]) -> RecordedRun | None:
        """Return the matching child with its details, or None if there is none left."""
        if selection not in self._listed:
            self._listed[selection] = self._list(selection)
        texts = {as_text(assignment.value.reveal()) for assignment in given}
        while True:
            free = (run for run in self._listed[selection].get(line, ()) if not self._marker(run).exists())
            best = self._closest(list(islice(free, _MAX_COMPARED)), texts)
            if best is None or self._take(best.id):
                return best

    def _list(self, selection: Selection) -> dict[int | None, list[str]]:
        """Return the IDs of the original's children with this selection, by their row's line, oldest first."""
        query = RunQuery(*selection[:4], parent=self._original, limit=MAX_LISTED)
        found: dict[str, RecordedRun] = {}
        while new := [run for run in self._store.runs.list(query) if run.id not in found]:
            found |= {run.id: run for run in new}
            if query.until is None and len(new) < query.limit:
                break
            query = query._replace(until=new[-1].started)
        by_line = defaultdict(list)
        for run in reversed(found.values()):
            if selection_of(run)[1:] == selection[1:]:
                by_line[run.line].append(run.id)
        return by_line

    def _closest(self, candidates: list[str], texts: set[str]) -> RecordedRun | None:
        compared = []
        for run in map(self._store.runs.get, candidates):
            inputs = [given for given in run.details.inputs if not given.omitted] if run.details else []
            sets = sum(as_text(given.value) not in texts for given in inputs if given.source == SET)
            os_variables = sum(
                self._environ.get(given.name.removeprefix("env:")) != given.value
                for given in inputs
                if given.source == REFERENCE and given.name.startswith("env:")
            )
            if not (sets or os_variables):
                return run
            compared.append(((sets, os_variables), run))
        return min(compared, key=lambda item: item[0])[1] if compared else None

    def _marker(self, run: str) -> Path:
        return self._folder / f"like-{run}"

    def _take(self, run: str) -> bool:
        """Reserve a match. Return False if another child of the same parent was quicker."""
        try:
            self._marker(run).touch(0o600, exist_ok=False)
        except FileExistsError:
            return False
        except FileNotFoundError:
            raise ended() from None
        return True
