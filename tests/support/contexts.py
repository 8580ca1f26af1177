"""Walk every context of an environment, as the oracle for commands that must change only some."""

from itertools import product

from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select

OWNERS = [("j", None), (None, "c"), ("j", "c")]
"""A job, a customer, and both."""


def every_value(snapshot, environment):
    """Map each (job, instance, customer) and variable to its winning source, or to the code of its problem."""
    jobs = [(job, name) for job in snapshot.job_names for name in (None, *snapshot.instances(environment, job))]
    contexts = product([(None, None), *jobs], [None, *snapshot.customers(environment)])
    plans = (select(snapshot, Selection(environment, *job, customer)) for job, customer in contexts)
    return {
        (plan.selection[1:4], key): entry.problem.code if entry.problem else entry.source
        for plan in plans
        for key, entry in plan.entries.items()
    }


def is_owned(context, job, customer):
    return job in (None, context[0]) and customer in (None, context[2])
