"""Name the rollouts that the revisions of a log add, change or remove."""

from collections import defaultdict

from configsvc.db.history import History
from configsvc.documents.layout import is_rollout
from configsvc.model.diff import ADDED, CHANGED, REMOVED
from configsvc.model.revisions import LogEntry, RolloutEdit


def with_rollout_edits(history: History, entries: list[LogEntry]) -> list[LogEntry]:
    """Add the edits in the environments that each entry lists, which are those within the caller's scope."""
    edits = defaultdict(list)
    paths = sorted(filter(is_rollout, history.paths("environments/%/rollouts/")))
    for path, versions in history.versions(paths).items():
        _, environment, _, name = path.rpartition(".")[0].split("/")
        starts, ends = {each.first for each in versions}, {each.last + 1 for each in versions}
        for number in starts | ends:
            kind = ADDED if number not in ends else CHANGED if number in starts else REMOVED
            edits[number].append(RolloutEdit(environment, name, kind))

    def listed(entry: LogEntry) -> tuple[RolloutEdit, ...]:
        environments = {version.environment.casefold() for version in entry.versions}
        return tuple(edit for edit in edits[entry.revision.number] if edit.environment.casefold() in environments)

    return [entry._replace(rollouts=listed(entry) or None) for entry in entries]
