"""Evaluate the contexts that an environment's rollouts give, in every stage and in every combination that can occur.

Only a run that a stage includes counts. Where the rollouts reach the runs without a job and a customer, the variations
stand for every context, as they do without rollouts. Elsewhere they include contexts that no run gets, so they can only
prove that all is well, and otherwise each included context is planned.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Origin
from configsvc.model.problems import BadValue, Problem, errors, first_of
from configsvc.model.values import Value
from configsvc.model.variables import JOB, applies, group_of
from configsvc.resolve.distinct import DistinctValues
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate
from configsvc.resolve.pairs import MAX_INVALID_PAIRS, PairChecker, Results
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.rollout_checks import readable_rollouts
from configsvc.resolve.rollout_combinations import NO_JOB, Runs, by_name, combinations_of, named_runs
from configsvc.resolve.rollout_dependencies import Reach, RolloutDependencies, index_name
from configsvc.resolve.select import plan_for, selected_schemas, selected_variables
from configsvc.resolve.variations import Variations


class _Part(WithRollouts):
    """Lists only the groups, jobs and customers that matter to some rollouts in some runs."""

    def __init__(self, whole: Snapshot, rollouts: Sequence[Rollout], reach: Reach, runs: Runs) -> None:
        super().__init__(whole, rollouts)
        self.group_names = dict.fromkeys(sorted(reach.groups))
        jobs = sorted({job for job, _ in runs.jobs if job and job in reach.jobs})
        self._job_names = {job: whole.job_names[job] for job in jobs if job in whole.job_names}
        self._customer_names = sorted(name for name in runs.customers if name and name in reach.customers)

    @property
    def job_names(self) -> dict[str, str]:
        return self._job_names

    def customers(self, environment: str) -> list[str]:
        return self._customer_names


class RolloutContexts:
    def __init__(
        self,
        snapshot: Snapshot,
        environment: str,
        fill: Callable[[Plan], Plan] | None,
        results: Results,
        distinct: DistinctValues,
        only_distinct: bool,
    ) -> None:
        """Each plan goes through `fill`. With `only_distinct`, rollouts that add nothing to `distinct` are skipped."""
        self._snapshot, self._environment, self._only_distinct = snapshot, environment, only_distinct
        self._rollouts = readable_rollouts(snapshot, environment)[0]
        self._fill, self._results, self._distinct = fill or (lambda plan: plan), results, distinct
        self.problems: list[Problem] = []
        """The reasons why some rollouts were not checked."""
        self.used: set[tuple[str, Origin]] = set()
        """The definitions that any plan uses."""
        self.checked: list[Rollout] = []

    def evaluations(self, clashing: set[str]) -> Iterator[tuple[list[Rollout], Plan, Evaluation]]:
        """Yield evaluations with their rollouts, fewest first. Those that depend on a clashing one are left out."""
        for cluster, interactions in self._dependencies.clusters() if self._rollouts else ():
            names = [rollout.name for rollout in cluster]
            if not clashing.isdisjoint(names) or not any(map(self._is_listed, cluster)):
                continue
            if self._only_distinct and not self._dependencies.reach(names).has_distinct:
                continue
            try:
                found = combinations_of(cluster, interactions, self._all_runs)
            except BadValue as failure:
                self.problems.append(failure.problem._replace(file=cluster[-1].file, environment=self._environment))
                continue
            self.checked += cluster
            for combination, all_runs in found:
                rollouts = [rollout for rollout in cluster if rollout.name in combination]
                reach = self._dependencies.reach(combination)
                for runs in all_runs:
                    for plan, evaluation in self._evaluate(rollouts, reach, runs):
                        if reach.has_distinct:
                            self._add_distinct(plan, evaluation, rollouts)
                        yield rollouts, plan, evaluation

    def attributed(self, problem: Problem, rollouts: list[Rollout], job: str | None) -> Problem:
        """Name the rollouts that cause a problem, and point at the line of one."""
        lines = {r.name: self._dependencies.line_affecting(r, problem.variable or "", job) for r in rollouts}
        if problem.code != "rule-broken":  # Its variable is only one of those that the rule reads.
            rollouts = [r for r in rollouts if lines[r.name] or r.file == problem.file] or rollouts
        names = first_of([rollout.name for rollout in rollouts])
        cause = f"the rollout {names}" if len(rollouts) == 1 else f"the rollouts {names} together"
        problem = problem._replace(message=f"{problem.message} This happens with {cause}.")
        if any(rollout.file == problem.file for rollout in rollouts):
            return problem
        first = next((rollout for rollout in rollouts if lines[rollout.name]), rollouts[0])
        place = f"{problem.file}:{problem.line}" if problem.line else problem.file
        hint = f"{problem.hint} See also {place}.".strip() if place and place not in problem.hint else problem.hint
        return problem._replace(file=first.file, line=lines[first.name] or _first_line(first), hint=hint)

    def _add_distinct(self, plan: Plan, evaluation: Evaluation, rollouts: list[Rollout]) -> None:
        """Record the distinct values, each with the line of a rollout that affects it as its origin."""
        job = plan.selection.job
        values = (evaluate(plan._replace(readings={}), Stage.VALIDATION) if plan.readings else evaluation).values
        found = {key: value for key, value in values.items() if value.variable.distinct}
        for key, value in found.items():
            if (definition := value.definition) and all(definition.origin.file != each.file for each in rollouts):
                lines = ((each.file, self._dependencies.line_affecting(each, key, job)) for each in rollouts)
                file, line = next((each for each in lines if each[1]), (rollouts[0].file, _first_line(rollouts[0])))
                definition = definition._replace(origin=definition.origin._replace(file=file, line=line))
                found[key] = Value(
                    value.variable, value.reveal(), secret=value.secret, known=value.known, definition=definition
                )
        self._distinct.add(plan.selection, found)

    @cached_property
    def _dependencies(self) -> RolloutDependencies:
        return RolloutDependencies(self._snapshot, self._environment, self._rollouts)

    @cached_property
    def _all_runs(self) -> Runs:
        snapshot, environment = self._snapshot, self._environment
        names = [job.name for job in snapshot.jobs() if applies(job.environments, environment)]
        jobs = {(job, instance) for job in names for instance in (None, *snapshot.instances(environment, job))}
        customers = named_runs(self._rollouts).customers.union(snapshot.customers(environment))
        return Runs(frozenset([NO_JOB, *jobs]), customers)

    def _is_listed(self, rollout: Rollout) -> bool:
        """Return whether a Snapshot that is a subset has anything that the rollout sets."""
        if rollout.place.job:
            return rollout.place.job in self._snapshot.job_names
        return any(group_of(key) in self._snapshot.group_names for key in rollout.settings.definitions)

    def _evaluate(self, rollouts: list[Rollout], reach: Reach, runs: Runs) -> Iterator[tuple[Plan, Evaluation]]:
        part = _Part(self._snapshot, rollouts, reach, runs)
        is_exact = runs.includes(Selection(self._environment))
        needs_each = reach.has_distinct and not is_exact
        variations = Variations(part, self._environment)
        distinct = self._distinct if is_exact else None
        pairs = PairChecker(variations, Stage.VALIDATION, self._fill, self._results, distinct)
        for own, cohorts in variations:
            if is_exact and not runs.includes(own.selection):
                continue
            for plan, evaluation in [self._evaluated(own), *pairs.evaluations(own, cohorts)]:
                self.used |= {(key, d.origin) for key, entry in plan.entries.items() for d in entry.definitions}
                if runs.includes(plan.selection):
                    yield plan, evaluation
                elif errors(evaluation.problems):
                    needs_each = True
        invalid = 0
        for plan, evaluation in map(self._evaluated, self._each_plan(part, reach, runs)) if needs_each else ():
            yield plan, evaluation
            if (invalid := invalid + bool(errors(evaluation.problems))) > MAX_INVALID_PAIRS:
                break

    def _evaluated(self, plan: Plan) -> tuple[Plan, Evaluation]:
        plan = self._fill(plan)
        return plan, evaluate(plan, Stage.VALIDATION)

    def _each_plan(self, part: _Part, reach: Reach, runs: Runs) -> Iterator[Plan]:
        """Plan what the rollouts affect in each context, but only once for jobs or customers that are alike."""
        others = sorted((name for name in runs.customers if name not in reach.customers), key=lambda name: name or "")
        seen: set[object] = set()
        for job, instance in sorted(runs.jobs, key=by_name):
            selection = Selection(self._environment, job, instance)
            schemas = [s for s in selected_schemas(part, selection) if s.name in reach.groups or s.is_job]
            selected = (variable.key for _, variable in selected_variables(part, selection))
            keys = [key for key in selected if index_name(key, job) in reach.affected or group_of(key) == JOB]
            kind = (
                (job, instance) if job in reach.jobs else (not job, *keys, *(s.name for s in schemas if not s.is_job))
            )
            if kind not in seen and (keys or schemas):
                seen.add(kind)
                for customer in [*others[:1], *part.customers(self._environment)]:
                    yield plan_for(part, selection._replace(customer=customer), keys, schemas)


def _first_line(rollout: Rollout) -> int | None:
    return next((definition.origin.line for definition in rollout.settings.definitions.values()), None)
