"""Which values of an older revision people are not shown, because the latest one marks them secret."""

from configsvc.model.problems import Refusal, Status
from configsvc.resolve.plan import Plan
from configsvc.sdk.stores import Stores


def marked_now(stores: Stores, plan: Plan) -> set[str]:
    """For a runner's plan. A runner's token reads no schema from a server, so there the latest plan tells."""
    if not stores.is_remote:
        from configsvc.review.hindsight import marked_in  # A server's runner reads no documents.

        return marked_in(stores.snapshot("head"), plan)
    try:
        latest = stores.live_planner().plan(plan.selection).entries
    except Refusal as refusal:
        if refusal.status is not Status.INVALID:
            raise
        return set()  # That context no longer exists.
    return {key for key in plan.entries if key in latest and latest[key].variable.secret}
