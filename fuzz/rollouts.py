"""Properties of any two rollouts in a small, valid workspace."""

import json
from itertools import product

from configsvc.model.problems import errors
from configsvc.model.rollouts import Pause, RolloutProgress
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollouts import select_with_rollouts, stages_begun
from configsvc.resolve.validate import validate
from fuzz.workspaces import SEPARATOR, snapshot_of

_PATHS = ("environments/Dev/rollouts/r.yaml", "environments/Dev/rollouts/s.yaml")
_WORKSPACE = {
    "schemas/g.yaml": b"variables: {a: {type: int, default: 1}, b: {type: int, default: 5}}\nrules: [{check: a <= b}]",
    "schemas/jobs/j.yaml": b"uses: [g]\nvariables: {o: {max_length: 1, default: {template: '${a}'}}}",
    "environments/Dev/jobs/j/i.yaml": b"b: 4",
    "environments/Dev/customers/c.yaml": b"g.a: 2",
}
_RUNS = [Selection("Dev", *run) for run in [(), ("j",), ("j", "i"), (None, None, "c"), ("j", "i", "c")]]


def rollouts(data: bytes) -> None:
    """Check that rollouts which validation accepts give every run a valid context, whether or not one is paused."""
    snapshot = snapshot_of(_WORKSPACE | dict(zip(_PATHS, data.split(SEPARATOR), strict=False)))
    problems = validate(snapshot)
    json.dumps([problem.record() for problem in problems], ensure_ascii=False).encode()
    if errors(problems):
        return
    found = snapshot.rollouts("Dev").values()
    times = {time for each in found for time in (*(s.start for s in each.schedule.stages), each.schedule.until) if time}
    for time, paused, run in product(times, [None, *found], _RUNS):
        held = RolloutProgress([Pause(min(times))])
        begun = stages_begun(found, time, lambda each: held if each is paused else RolloutProgress())  # noqa: B023
        assert not errors(evaluate(select_with_rollouts(snapshot, run, begun), Stage.VALIDATION).problems)
