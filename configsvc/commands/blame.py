"""Find who last changed the values of a group or a variable, optionally for one job or customer."""

from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.revisions import Blamed
from configsvc.model.variables import JOB
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection
from configsvc.review.variable_names import keys_named


def blame(stores: Stores, subject: str, where: Selection) -> list[Blamed]:
    """Return the group's name in the store and the matching rows. `subject` is a group or a variable."""
    head = stores.snapshot("head")
    if where.job or where.customer:
        check_selection(head, where)
    group, _, name = subject.partition(".")
    schema = head.group(group)
    if not (subject == JOB or (schema and name in ("", *schema.variables))):  # Only then are all schemas read.
        group, _, name = min(keys_named([subject], head)).partition(".")
    if group == JOB and not where.job:
        raise Refusal(
            Problem("needs-job", "This variable belongs to a job.", "Name the job with --job.", status=Status.USAGE)
        )
    group = f"jobs/{where.job}" if group == JOB else group
    rows = stores.store.blame(where.environment, group)
    return [
        row
        for row in rows
        if name in ("", row.name) and _matches(row.job, where.job) and _matches(row.customer, where.customer)
    ]


def _matches(owner: str | None, wanted: str | None) -> bool:
    return owner is None or wanted in (None, owner)
