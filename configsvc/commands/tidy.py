"""List what could be simpler in a workspace, and make the changes that need no decision, for `ctx tidy`."""

from typing import NamedTuple

from configsvc.commands.shared.refactoring import Refactored, refactor
from configsvc.importers.writer.imported_json import FILE, read_record
from configsvc.model.renames import Renames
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


def list_findings(workspace: Workspace) -> TidyReport:
    draft = Draft(workspace)
    return _report(draft, _tidy(draft))


def apply_findings(workspace: Workspace, dry_run: bool = False) -> TidyReport:
    """Make the changes, or raise Refusal and leave the files as they are."""
    reports = []

    def change(draft: Draft) -> Renames:
        tidied = _tidy(draft)
        reports.append(_report(draft, tidied))
        return tidied.renames

    saved = refactor(workspace, change, dry_run)
    return reports[0]._replace(saved=saved)


def _tidy(draft: Draft) -> Tidied:
    lock, record = ctx_lock.read(draft.workspace.root), read_record(draft.workspace.root)
    # Only Talend runs on another context's values. An import without jobs does not record its engine.
    is_imported = (draft.workspace.root / FILE).exists()
    may_have_copies = "talend" in record.engines.values() or (is_imported and not record.engines)
    return tidy(draft, frozenset(lock.once_secret if lock else ()), may_have_copies)


def _report(draft: Draft, tidied: Tidied) -> TidyReport:
    before, after = (sum(not path.endswith("/") for path in side.contents) for side in (draft.before, draft.after))
    return TidyReport(tidied.findings, before, after)
