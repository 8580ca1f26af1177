"""Check whether an environment can be exported without a job or a group."""

from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select


def export_errors(snapshot: Snapshot, environment: str, customer: str | None = None) -> list[Problem]:
    """Return the errors that refuse an export of a whole environment. No reference is read."""
    try:
        plan = select(snapshot, Selection(environment, customer=customer))
        context_of(plan, evaluate(plan, Stage.VALIDATION))
    except Refusal as refusal:
        return errors(refusal.problems)
    return []
