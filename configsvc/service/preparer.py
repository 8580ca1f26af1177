"""What publishing and reviewing share: one caller's hold on a project, and the checking of a change to it."""

from collections.abc import Callable
from datetime import datetime

from configsvc.model.access import Caller
from configsvc.model.progress import Progress
from configsvc.model.requests import LAST_REQUEST, MOST_LISTED, REJECTED
from configsvc.model.snapshot import Snapshot
from configsvc.service.approvals import Approvals, GroupGrant
from configsvc.service.cautions import rejected_before, stranded
from configsvc.service.proposals import Edits, subjects_of
from configsvc.service.publishing import Prepared, prepare
from configsvc.service.request_scope import sees_whole
from configsvc.store.access import Access
from configsvc.store.history import History
from configsvc.store.requests import Reader, Requests


class Preparer:
    def __init__(
        self,
        history: History,
        requests: Requests,
        access: Access,
        caller: Caller,
        clock: Callable[[], datetime],
        progress: Progress,
        group_grant: GroupGrant | None,
    ) -> None:
        self._history = history
        self._requests = requests
        self._access = access
        self._caller = caller
        self._clock = clock
        self._progress = progress
        self._group_grant = group_grant

    def _approvals(self, reader: Reader) -> Approvals:
        return Approvals(reader, self._clock(), self._group_grant)

    def _prepare(self, before: Snapshot, changes: Edits, is_rollback: bool, caller: Caller | None = None) -> Prepared:
        prepared = prepare(caller or self._caller, before, changes, self._progress, is_rollback)
        strands = stranded(prepared, self._access, self._clock())
        return prepared._replace(warnings=(*strands, *prepared.warnings))

    def _noting_rejections(self, prepared: Prepared, changes: Edits, pusher: str) -> Prepared:
        with self._requests.reading() as reader:
            found = reader.newest(REJECTED, LAST_REQUEST + 1, MOST_LISTED)
            rejected = [
                filed for filed in found if filed.request.author == pusher and sees_whole(self._caller.grant, filed)
            ]
            subjects = subjects_of(prepared.old.contents, changes) if rejected else {}
            repeats = rejected_before(changes, subjects, rejected, reader.documents)
            return prepared._replace(warnings=(*repeats, *prepared.warnings))
