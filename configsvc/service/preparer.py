"""What publishing and reviewing share: one caller's hold on a project, and the checking of a change to it."""

from collections.abc import Callable, Iterator
from datetime import datetime

from configsvc.model.access import Caller
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress
from configsvc.model.snapshot import Snapshot
from configsvc.review.hindsight import is_open_in, removed_secrets, unmasking_warning
from configsvc.service.proposals import Edits
from configsvc.service.publishing import Prepared, prepare
from configsvc.store.history import History
from configsvc.store.requests import Requests


class Preparer:
    def __init__(
        self, history: History, requests: Requests, caller: Caller, clock: Callable[[], datetime], progress: Progress
    ) -> None:
        self._history = history
        self._requests = requests
        self._caller = caller
        self._clock = clock
        self._progress = progress

    def _prepare(self, before: Snapshot, changes: Edits) -> Prepared:
        prepared = prepare(self._caller, before, changes, self._progress)
        return prepared._replace(warnings=(*prepared.warnings, *self._unmasking(prepared)))

    def _unmasking(self, prepared: Prepared) -> Iterator[Problem]:
        """Of the secrets that go, those that an earlier revision held in the open."""
        for variable in removed_secrets(prepared.part.old, prepared.part.new):
            path = variable.file or ""
            earlier = self._history.contents({version.hash for version in self._history.versions([path])[path]})
            if any(is_open_in(variable, content) for content in earlier.values()):
                yield unmasking_warning(variable)
