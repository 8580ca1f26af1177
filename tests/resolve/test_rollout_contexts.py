"""Validation of rollouts against a walk of every run, time and subset."""

from itertools import combinations, product

import pytest

from configsvc.documents.contents import InMemory
from configsvc.documents.rollouts import WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import errors
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from tests.support.rollout_edits import CUSTOMERS, DAYS, JOBS, Editor, starting_files
from tests.support.workspaces import snapshot


def combinations_of_run(rollouts, root, run):
    """Yield every set of rollouts that a run can have, by trying each number of stages that may have begun."""
    place = run.job, run.instance, run.customer
    own = [r for r in rollouts if all(one in (None, other) for one, other in zip(r.place[2:], place, strict=True))]
    for day in DAYS:
        options = []
        for rollout in own:
            due = 0 if rollout.schedule.has_ended(day) else sum(s.start <= day for s in rollout.schedule.stages)
            options.append({rollout.schedule.includes(n, root, run.customer) for n in range(min(1, due), due + 1)})
        for choice in product(*options):
            yield tuple(rollout.name for rollout, has in zip(own, choice, strict=True) if has)


def is_valid_in_every_run(project):
    rollouts = project.rollouts("Prod")
    if errors(problem for rollout in rollouts.values() for problem in rollout.settings.all_problems):
        return False
    for (job, instance), customer in product([(None, None), ("j", "i"), *product(JOBS, [None])], [None, *CUSTOMERS]):
        run = Selection("Prod", job, instance, customer)
        parents = {
            j for r in rollouts.values() if job and r.place.job == job for s in r.schedule.stages for j in s.jobs
        }
        for root in {job, *parents}:
            for names in {(), *combinations_of_run(rollouts.values(), root, run)}:
                chosen = [rollouts[name] for name in names]
                for one, other in combinations(chosen, 2):
                    named = {j for r in (one, other) if r.place.job for s in r.schedule.stages for j in s.jobs}
                    if root in (job, *named) and one.settings.definitions.keys() & other.settings.definitions.keys():
                        return False
                if errors(evaluate(select(WithRollouts(project, chosen), run), Stage.VALIDATION).problems):
                    return False
    return True


def walk(seed, steps):
    editor = Editor(seed)
    old, refused = snapshot(starting_files("Prod")), 0
    for _ in range(steps):
        new = old.edited(editor.edit())
        found = errors(validate(Snapshot(InMemory(new.contents))))
        assert is_valid_in_every_run(new) == (not found), (found, new.contents)
        assert bool(errors(affected_by_edit(old, new).problems())) == bool(found), (found, new.contents)
        refused += any("This happens with" in problem.message for problem in found)
        old = old if found else new
    return refused


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_validation_of_a_project_and_of_an_edit_agrees_with_a_walk_of_every_run(seed):
    assert walk(seed, 60) > 0
