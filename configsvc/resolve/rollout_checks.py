"""Check an environment's rollouts without evaluating them: their number, their overlaps and their stages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model import limits
from configsvc.model.definitions import Origin
from configsvc.model.problems import Problem, errors, first_of
from configsvc.model.rollouts import RolloutStage, StagesBegun
from configsvc.model.variables import applies
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.rollout_combinations import first_overlap
from configsvc.resolve.rollout_dependencies import index_name
from configsvc.resolve.rollouts import rollouts_for
from configsvc.resolve.select import plan_for, selected_schemas, selected_variables


def readable_rollouts(snapshot: Snapshot, environment: str) -> tuple[list[Rollout], list[Problem]]:
    """Return the rollouts that can be checked further, and the problems of all their documents."""
    listing = snapshot.layout.listing(f"environments/{environment}/rollouts")
    if len(listing.files) > limits.ROLLOUTS or len(snapshot.rollouts(environment)) > limits.ROLLOUTS:
        message = f"{environment} is over the limit of {limits.ROLLOUTS} rollouts."
        hint = "Finish some with `ctx rollout finish`, or remove those that have ended with `ctx tidy`."
        return [], [Problem("limit", message, hint, listing.folder, environment=environment)]
    rollouts = snapshot.rollouts(environment).values()
    problems = [problem for rollout in rollouts for problem in rollout.settings.all_problems]
    return [each for each in rollouts if each.settings.definitions and not errors(each.settings.problems)], problems


def overlaps(rollouts: Sequence[Rollout]) -> Iterator[tuple[Rollout, Problem]]:
    """Yield a problem for both of any two rollouts that can set one variable for the same run."""
    setting: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at, rollout in enumerate(rollouts):
        for key in rollout.settings.definitions:
            setting[index_name(key, rollout.place.job), key].append(at)
    shared = {pair: key for (_, key), found in reversed(setting.items()) for pair in combinations(found, 2)}
    reported: set[int] = set()
    for pair, key in sorted(shared.items()):
        if reported.issuperset(pair) or not (overlap := first_overlap(rollouts[pair[0]], rollouts[pair[1]])):
            continue
        time, selection = overlap
        for own, other in (each for each in (pair, pair[::-1]) if each[0] not in reported):
            reported.add(own)
            message = (
                f"The rollouts {rollouts[own].name} and {rollouts[other].name} both set it for the same runs, "
                f"from {time:%Y-%m-%d %H:%M} UTC."
            )
            hint = "Finish or cancel one, end one with `until` before the other begins, or keep their runs apart."
            origin = rollouts[own].settings.definitions[key].origin
            yield rollouts[own], Problem("rollout-conflict", message, hint, *origin[1:], key, selection.label)


def overlaps_in(snapshot: Snapshot, plan: Plan, begun: StagesBegun) -> list[Problem]:
    """Return the overlaps that leave one of a plan's values in doubt. Only unvalidated files can have any."""
    environment, job, instance, customer, _ = plan.selection
    own = []
    for rollout in rollouts_for(snapshot.rollouts(environment), begun, plan.selection):
        place, settings = rollout.place, rollout.settings
        if place.job in (None, job) and place.instance in (None, instance) and place.customer in (None, customer):
            needed = {key: each for key, each in settings.definitions.items() if key in plan.entries}
            own.append(rollout._replace(settings=settings._replace(definitions=needed)))
    return [problem for _, problem in overlaps(own)]


def stage_warnings(snapshot: Snapshot, rollout: Rollout) -> Iterator[Problem]:
    """Warn about a stage that seems to change nothing for the jobs or customers that it names."""
    view, definitions = WithRollouts(snapshot, [rollout]), rollout.settings.definitions
    environment, _, job, instance, customer = rollout.place
    for number, stage in enumerate(rollout.schedule.stages, 1):
        jobs = [name for name in stage.jobs if _exists(view, name, environment) and job in (None, name)]
        plans = [_job_plan(view, Selection(environment, name, instance, customer)) for name in jobs]
        if stage.jobs and not stage.customers and (unused := _unused_stage(rollout, number, stage, plans)):
            yield unused
        for name in (name for name in stage.customers if customer in (None, name)):
            plans.append(plan_for(view, Selection(environment, job, instance, name), definitions))
        for plan, key in ((plan, key) for plan in plans for key in definitions if key in plan.entries):
            if (winner := plan.entries[key].winner) and winner.origin.file != rollout.file:
                message = (
                    f"Stage {number} of the rollout {rollout.name} does not change it for the "
                    f"{plan.selection.label}, whose override wins ({winner.origin})."
                )
                hint = "To replace that override, name the job or customer beside `set`."
                yield _warning("hidden-rollout", message, hint, definitions[key].origin, key, plan.selection.label)


def _exists(snapshot: Snapshot, job: str, environment: str) -> bool:
    return (schema := snapshot.job(job)) is not None and applies(schema.environments, environment)


def _job_plan(snapshot: Snapshot, selection: Selection) -> Plan:
    keys = [variable.key for _, variable in selected_variables(snapshot, selection)]
    return plan_for(snapshot, selection, keys, selected_schemas(snapshot, selection))


def _unused_stage(rollout: Rollout, number: int, stage: RolloutStage, plans: list[Plan]) -> Problem | None:
    definitions, own = rollout.settings.definitions, rollout.place.job
    if own in stage.jobs or any(key in plan.entries for plan in plans for key in definitions):
        return None
    key, names = next(iter(definitions)), first_of(stage.jobs)
    cause = f"the values are for the job {own}" if own else "none of them uses its variables"
    message = f"Stage {number} of the rollout {rollout.name} names the jobs {names}, but {cause}."
    hint = "It changes only the child jobs that they start. If there are none, name other jobs."
    return _warning("unused-stage", message, hint, definitions[key].origin, key)


def _warning(code: str, message: str, hint: str, origin: Origin, key: str, context: str | None = None) -> Problem:
    return Problem(code, message, hint, *origin[1:], key, context, warning=True)
