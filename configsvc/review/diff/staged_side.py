"""One side of a comparison at a moment in time, on which each context has the rollouts that have reached it."""

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.problems import refuse_errors
from configsvc.model.rollouts import StagesBegun
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.rollouts import rollouts_for
from configsvc.resolve.select import plan_for, selected_variables
from configsvc.review.diff.previews import Preview, previews
from configsvc.review.diff.sides import Side, Who


class StagedSide(Side):
    """Evaluates the environment with the rollouts that everyone has, and again only the contexts that have more."""

    def __init__(self, snapshot: Snapshot, environment: str, job: str | None, begun: StagesBegun) -> None:
        self._without, self._rollouts, self._begun = snapshot, snapshot.rollouts(environment), begun
        refuse_errors(problem for rollout in self._rollouts.values() for problem in rollout.settings.problems)
        self._for_everyone = rollouts_for(self._rollouts, begun, Selection(environment))
        self._staged: dict[Who, dict[str, Preview | None]] = {}
        super().__init__(WithRollouts(snapshot, self._for_everyone), environment, job)

    def staged_pairs(self, other: Side) -> list[Who]:
        if len(self._for_everyone) == len(self._begun.counts):
            return []
        found = []
        for job in (who for who in self.plans if who.job and not who.customer):
            is_special = bool(self._reached(job) or self.view(job) or other.view(job))
            for who in (job._replace(customer=customer) for customer in sorted(self.customers)):
                if (rollouts := self._reached(who)) and (is_special or any(_may_vary(r, job) for r in rollouts)):
                    found.append(who)
        return found

    def view(self, who: Who) -> dict[str, Preview | None]:
        own = super().view(who)
        if not self._reached(who):
            return own
        shared = super().view(Who())
        return {key: p for key, p in self._values(who).items() if key in own or p != shared.get(key)}

    def value(self, who: Who, key: str) -> Preview | None:
        if not self._reached(who):
            return super().value(who, key)
        values = self._values(who)
        if key not in values and key in super().view(Who()):
            return previews(self._plan(who, [key])).get(key)
        return values.get(key)

    def _reached(self, who: Who) -> list[Rollout]:
        """Return the rollouts that a context has, or none if it has only those that everyone has."""
        found = rollouts_for(self._rollouts, self._begun, Selection(self._environment, *who))
        return found if len(found) > len(self._for_everyone) else []

    def _values(self, who: Who) -> dict[str, Preview | None]:
        if who not in self._staged:
            selection = Selection(self._environment, who.job if who.job in self.jobs else None)
            keys = [variable.key for _, variable in selected_variables(self._without, selection)]
            self._staged[who] = self._view(self._plan(who, [*keys, *super().view(who)]))
        return self._staged[who]

    def _plan(self, who: Who, keys: list[str]) -> Plan:
        present = who if who.job in self.jobs else Who(customer=who.customer)
        return plan_for(WithRollouts(self._without, self._reached(who)), Selection(self._environment, *present), keys)


def _may_vary(rollout: Rollout, who: Who) -> bool:
    """Return whether a rollout may give this job other values than it gives a context without a job."""
    return rollout.place.job == who.job or any(inputs(each.source) for each in rollout.settings.definitions.values())
