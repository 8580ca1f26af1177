"""Describe where rollouts stand, as text and as JSON."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from configsvc.cli.shared.output import local_time, print_table
from configsvc.commands.rollout.status import RolloutStatus
from configsvc.documents.rollouts import Rollout
from configsvc.model.data import Data
from configsvc.model.problems import errors
from configsvc.model.rollouts import RolloutStage
from configsvc.model.text import counted, listed
from configsvc.resolve.plan import Selection

_COLUMNS = ("Environment", "Rollout", "Published", "Stage", "Who has it", "Runs", "Next")
_MAX_NAMES = 4


def audience(rollout: Rollout, stage: RolloutStage | None) -> str:
    """Say who gets a rollout's values in a stage."""
    if stage is None:
        return "nobody"
    environment, _, job, instance, customer = rollout.place
    only = Selection(environment, job, instance, customer).label
    kinds = {"job": stage.jobs, "customer": stage.customers}
    named = [f"{kind}{'s' * (len(names) > 1)} {listed(names, _MAX_NAMES)}" for kind, names in kinds.items() if names]
    who = " and ".join(named)
    return f"{who} (only {only})" if who and only and who != only else who or only or "everyone"


def print_rollouts(statuses: Sequence[RolloutStatus]) -> None:
    print_table(_COLUMNS, map(_row, statuses))


def _row(status: RolloutStatus) -> list[str]:
    rollout = status.rollout
    published = "no" if not status.is_published else "yes, files differ" if status.is_in_files is False else "yes"
    stage = "ended" if status.has_ended else f"{status.stages_begun} of {len(rollout.schedule.stages)}"
    runs = ", ".join(f"{count:,} {outcome}" for outcome, count in status.runs._asdict().items() if count)
    who, following = audience(rollout, status.reached), "; ".join(_next_steps(status))
    return [rollout.place.environment, rollout.name, published, stage, who, runs or "-", following or "-"]


def _next_steps(status: RolloutStatus) -> Iterator[str]:
    rollout, following = status.rollout, status.next_stage
    if errors(rollout.settings.all_problems):
        yield "invalid: see `ctx validate`"
    elif status.has_ended:
        yield "`ctx tidy --apply` deletes it"
    elif not status.is_served:
        yield "`ctx push` publishes it"
    else:
        if pause := status.pause:
            cause = f" by the run {pause.run}" if pause.run else ""
            yield f"paused{cause}, until `ctx rollout resume`"
        elif following:
            missing, start = following.missing_successes, following.start or following.stage.start
            when = f" at {local_time(start)}" if start > status.now else ""
            yield (
                audience(rollout, following.stage)
                + when
                + f" after {counted(missing, 'more good run')}" * bool(missing)
            )
        if rollout.schedule.until:
            yield f"ends at {local_time(rollout.schedule.until)}"
        elif status.reaches_everyone:
            yield "`ctx rollout finish` folds it into the files"


def rollout_record(status: RolloutStatus) -> Data:
    rollout, pause, following = status.rollout, status.pause, status.next_stage
    stages: list[Data] = [
        {"from": _time(start), "jobs": [*jobs], "customers": [*customers], "after_successes": successes}
        for start, jobs, customers, successes in rollout.schedule.stages
    ]
    return {
        "name": rollout.name,
        "description": rollout.description,
        "file": rollout.file,
        **{key: name for key, name in rollout.place._asdict().items() if key != "group"},
        "variables": [*rollout.settings.definitions],
        "published": status.is_published,
        "in_files": status.is_in_files,
        "stages": stages,
        "stages_begun": status.stages_begun,
        "everyone": status.reaches_everyone,
        "next": {"from": _time(following.start), "missing_successes": following.missing_successes}
        if following
        else None,
        "paused": {"since": _time(pause.start), "run": pause.run} if pause else None,
        "until": _time(rollout.schedule.until),
        "ended": status.has_ended,
        "runs": status.runs._asdict(),
    }


def _time(time: datetime | None) -> str | None:
    return time.isoformat() if time else None
