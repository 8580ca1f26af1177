"""Write the histories of a project's rollouts in the caller's transaction: versions, pauses, resumes and successes.

A version belongs to one history for good, so the stages of an earlier time can always be computed again. Each change
that can move a stage renews the access stamp, so every server sees it at its next request.
"""

import json
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, insert, literal, select, update

from configsvc.db.access import renew_stamp
from configsvc.db.audit import add_entries
from configsvc.db.backend import Backend
from configsvc.db.rollout_histories import read_histories
from configsvc.db.state import lock_rollouts
from configsvc.db.tables import Damaged, access, rollout_pauses, rollout_successes, rollout_versions
from configsvc.model.access import AuditEntry
from configsvc.model.rollout_progress import PUBLISHED, REMOVED, RolloutHistory, RolloutVersion, history_of
from configsvc.model.rollouts import Pause, RolloutStage, Schedule

_version = rollout_versions.c


class StoredVersion(NamedTuple):
    environment: str
    version: RolloutVersion
    schedule: Schedule
    """One that was read from the store names no jobs or customers."""


class RolloutLog:
    """A project's rollouts, on an open connection. Call `lock` before any read that a write depends on."""

    def __init__(self, backend: Backend, connection: Connection, project: str) -> None:
        self.backend = backend
        self.connection = connection
        self.project = project
        self._is_locked = False

    def lock(self) -> None:
        """Block other changes to the project's rollouts. An approval locks the row of access first, so this does."""
        if not self._is_locked:
            self.connection.execute(update(access).filter_by(project=self.project).values(stamp=access.c.stamp))
            lock_rollouts(self.connection, self.project)
            self._is_locked = True

    def histories(self, environment: str, name: str) -> list[RolloutHistory]:
        found = read_histories(self.connection, self.project, self._named(environment, name))
        return found.get(environment.casefold(), [])

    def find(self, stored: StoredVersion) -> RolloutHistory | None:
        return history_of(self.histories(stored.environment, stored.version.name), stored.version)

    def id_of(self, stored: StoredVersion) -> str | None:
        """Return the ID of a version's history, if the store has seen that very version."""
        id: str | None = self.connection.scalar(select(_version.rollout).where(self._is(stored)))
        return id

    def versions(self, id: str) -> list[StoredVersion]:
        """Return a history's versions in all environments. The current one is last."""
        query = select(rollout_versions).filter_by(project=self.project, rollout=id).order_by(_version.position)
        return [
            StoredVersion(
                row.environment,
                RolloutVersion(row.name, row.digest, row.values_digest, row.start),
                _read_schedule(row.schedule),
            )
            for row in self.connection.execute(query)
        ]

    def add(self, stored: StoredVersion, state: str, now: datetime, former: RolloutHistory | None = None) -> str:
        """Make a version the current one, and return its history's ID. `former` is its history under another name."""
        self.lock()
        version, id = stored.version, self.id_of(stored)
        if history := (None if id else former) or self.find(stored):
            self._keep_begun_stages(history, stored, now)
        if state == PUBLISHED:
            self.remove(stored.environment, version.name)
        last = self.connection.scalar(select(func.max(_version.position)).filter_by(project=self.project))
        key = {"project": self.project, "folded_environment": stored.environment.casefold(), "name": version.name}
        changing = {"environment": stored.environment, "position": (last or 0) + 1}
        id = history.id if history else secrets.token_hex(8)
        row = key | changing | {"rollout": id, "state": state, "schedule": _schedule_text(stored.schedule)}
        row |= {"digest": version.digest, "values_digest": version.values, "start": version.start}
        adding = self.backend.insert(rollout_versions).values(row)
        self.connection.execute(adding.on_conflict_do_update(index_elements=[*key, "digest"], set_=changing))
        self.connection.execute(
            update(rollout_versions).where(self._is(stored), _version.state != PUBLISHED).values(state=state)
        )
        renew_stamp(self.connection, self.project)
        return id

    def remove(self, environment: str, name: str) -> None:
        """Note that no document has this name any more. Its history stays, for a version that is restored."""
        self.lock()
        removing = update(rollout_versions).where(self._named(environment, name), _version.state != REMOVED)
        self.connection.execute(removing.values(state=REMOVED))
        renew_stamp(self.connection, self.project)

    def pause(self, history: RolloutHistory, pause: Pause, entry: AuditEntry) -> None:
        row = {"project": self.project, "rollout": history.id, "number": len(history.pauses)}
        row |= {"paused": pause.start, "run": pause.run, "stages": pause.stages}
        self.connection.execute(insert(rollout_pauses), row)
        self._announce(entry)

    def resume(self, history: RolloutHistory, entry: AuditEntry) -> None:
        paused = update(rollout_pauses).filter_by(project=self.project, rollout=history.id, resumed=None)
        self.connection.execute(paused.values(resumed=entry.time))
        self._announce(entry)

    def count_successes(self, id: str, values: str, stages: int) -> int:
        counting = select(func.count()).select_from(rollout_successes)
        own = counting.filter_by(project=self.project, rollout=id, values_digest=values, stages=stages)
        return self.connection.execute(own).scalar_one()

    def add_successes(self, id: str, values: str, stages: int, runs: Sequence[str], now: datetime) -> None:
        """Add runs that succeeded. One that is counted already is skipped."""
        row = {"project": self.project, "rollout": id, "values_digest": values, "stages": stages, "time": now}
        adding = self.backend.insert(rollout_successes).on_conflict_do_nothing()
        self.connection.execute(adding, [row | {"run": run} for run in runs])

    def _keep_begun_stages(self, history: RolloutHistory, stored: StoredVersion, now: datetime) -> None:
        """Copy the successes of the stages that have begun to new values, so that an edit takes no run back."""
        old, new, row = history.versions[-1].values, stored.version.values, rollout_successes.c
        begun = stored.schedule.stages_begun(now, history.progress(old))
        if old != new and begun > 1:
            copies = select(*(literal(new) if column is row.values_digest else column for column in row))
            copies = copies.where(row.project == self.project, row.rollout == history.id, row.values_digest == old)
            copying = self.backend.insert(rollout_successes).from_select(list(row), copies.where(row.stages < begun))
            self.connection.execute(copying.on_conflict_do_nothing())

    def _announce(self, entry: AuditEntry) -> None:
        renew_stamp(self.connection, self.project)
        add_entries(self.backend, self.connection, self.project, [entry])

    def _named(self, environment: str, name: str) -> ColumnElement[bool]:
        is_there = (_version.project == self.project) & (_version.folded_environment == environment.casefold())
        return is_there & (_version.name == name)

    def _is(self, stored: StoredVersion) -> ColumnElement[bool]:
        return self._named(stored.environment, stored.version.name) & (_version.digest == stored.version.digest)


def _schedule_text(schedule: Schedule) -> str:
    stages = [(stage.start, stage.after_successes) for stage in schedule.stages]
    return json.dumps([stages, schedule.until], default=datetime.isoformat)


def _read_schedule(text: str) -> Schedule:
    try:
        stages, until = json.loads(text)
        read = (RolloutStage(datetime.fromisoformat(start), after_successes=count) for start, count in stages)
        return Schedule(tuple(read), until and datetime.fromisoformat(until))
    except (ValueError, TypeError):
        raise Damaged("a rollout's schedule cannot be read") from None
