"""Record the versions of rollouts in the transaction that publishes them, so that an edit keeps a rollout's history."""

from collections.abc import Iterable
from datetime import datetime

from configsvc.db.rollouts import RolloutLog, StoredVersion
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.model.rollout_progress import PUBLISHED
from configsvc.resolve.rollout_progress import version_of
from configsvc.review.diff.rollouts import meaning


def stored_version(rollout: Rollout) -> StoredVersion:
    return StoredVersion(rollout.place.environment, version_of(rollout), rollout.schedule)


def record_versions(log: RolloutLog, old: Snapshot, new: Snapshot, paths: Iterable[str], now: datetime) -> None:
    """Follow the rollouts among the changed paths. One whose file or environment is renamed keeps its history."""
    changed = {path for path in paths if path.split("/")[2:3] == ["rollouts"]}
    before, after = _versions(old, changed), _versions(new, changed)
    gone = [stored for key, stored in before.items() if key not in after]

    def is_renamed(was: StoredVersion, stored: StoredVersion) -> bool:
        if was.environment.casefold() == stored.environment.casefold():
            return was.version.values == stored.version.values
        is_moved = was.environment.casefold() not in new.environment_names
        is_new = stored.environment.casefold() not in old.environment_names
        return is_moved and is_new and was.version.name == stored.version.name

    for key, stored in after.items():
        log.lock()
        candidates = [] if key in before else [was for was in gone if is_renamed(was, stored)]
        former = max(candidates, key=lambda was: was.version.digest == stored.version.digest, default=None)
        if key in before:
            _require_same_progress(log, old.rollouts(key[0])[key[1]], new.rollouts(key[0])[key[1]])
        log.add(stored, PUBLISHED, now, log.find(former) if former else None)
    for stored in gone:
        log.remove(stored.environment, stored.version.name)


def _require_same_progress(log: RolloutLog, old: Rollout, new: Rollout) -> None:
    """Refuse an edit that changes nothing which a reviewer could see, yet switches to other pauses or successes."""
    if meaning(old) != meaning(new):
        return
    was, history = log.find(stored_version(old)), log.find(stored_version(new))
    if not (was and history) or was.progress(old.values_digest) == history.progress(new.values_digest):
        return
    if was.id != history.id:
        why = "restores the text of an earlier rollout, which has other pauses or successes"
        hint = "Add a comment to the file to keep this rollout's. To bring back the earlier one, cancel this one first."
    elif old.description == new.description:
        why = "writes the same values differently, so their successes would be counted separately"
        hint = "Leave `set` as it is published, or change the description too, so that the edit is reviewed."
    else:
        return
    raise Refusal(Problem("rollout-progress", f"This edit of the rollout {new.name} {why}.", hint, new.file))


def _versions(snapshot: Snapshot, paths: set[str]) -> dict[tuple[str, str], StoredVersion]:
    environments = {path.split("/")[1].casefold() for path in paths} & snapshot.environment_names.keys()
    return {
        (environment, name): stored_version(rollout)
        for environment in sorted(environments)
        for name, rollout in snapshot.rollouts(snapshot.environment_names[environment]).items()
        if rollout.file in paths and rollout.schedule.stages
    }
