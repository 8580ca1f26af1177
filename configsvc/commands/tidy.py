"""List what could be simpler in a workspace, and make the changes that need no decision, for `ctx tidy`."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.commands.shared.refactoring import Refactored, refactor
from configsvc.commands.shared.stores import Stores
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.writer.imported_json import FILE, read_record
from configsvc.model.problems import Refusal
from configsvc.model.renames import Renames
from configsvc.refactor.tidy.ended_rollouts import ended_rollouts
from configsvc.refactor.tidy.findings import Finding
from configsvc.refactor.tidy.steps import Tidied, tidy
from configsvc.workspace import ctx_lock
from configsvc.workspace.draft import Draft
from configsvc.workspace.folder import Workspace


class TidyReport(NamedTuple):
    findings: list[Finding]
    files_before: int
    files_after: int
    saved: Refactored | None = None
    """None if the changes were only listed."""


def list_findings(workspace: Workspace, stores: Stores) -> TidyReport:
    draft = Draft(workspace)
    return _report(draft, _tidy(draft, stores))


def apply_findings(workspace: Workspace, stores: Stores, dry_run: bool = False) -> TidyReport:
    """Make the changes, or raise Refusal and leave the files as they are."""
    reports = []

    def change(draft: Draft) -> Renames:
        tidied = _tidy(draft, stores)
        reports.append(_report(draft, tidied))
        return tidied.renames

    saved = refactor(workspace, change, dry_run)
    return reports[0]._replace(saved=saved)


def _tidy(draft: Draft, stores: Stores) -> Tidied:
    lock, record = ctx_lock.read(draft.workspace.root), read_record(draft.workspace.root)
    # Only Talend runs on another context's values. An import without jobs does not record its engine.
    is_imported = (draft.workspace.root / FILE).exists()
    may_have_copies = "talend" in record.engines.values() or (is_imported and not record.engines)
    return tidy(draft, frozenset(lock.once_secret if lock else ()), may_have_copies, _now(draft, stores))


def _now(draft: Draft, stores: Stores) -> datetime:
    """Return the present, or the store's time if that is earlier, so that a fast clock deletes no rollout in force."""
    now = datetime.now(UTC)
    if stores.is_named and (file := next(ended_rollouts(Snapshot(draft.before), now), None)):
        with suppress(Refusal):  # Tidying also works offline.
            return min(now, stores.store.rollouts.progress(file.split("/")[1]).now)
    return now


def _report(draft: Draft, tidied: Tidied) -> TidyReport:
    before, after = (sum(not path.endswith("/") for path in side.contents) for side in (draft.before, draft.after))
    return TidyReport(tidied.findings, before, after)
