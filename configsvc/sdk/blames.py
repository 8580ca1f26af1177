"""Who last changed a group's values or one of them, as far as it concerns a job or a customer."""

from configsvc.model.problems import Refusal, unknown
from configsvc.model.revisions import Blamed
from configsvc.model.variables import JOB
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked
from configsvc.sdk.stores import Stores


def blame(stores: Stores, subject: str, where: Selection) -> tuple[str, list[Blamed]]:
    """`subject` is GROUP or GROUP.NAME. Gives the group as the store knows it, and the rows."""
    group, _, name = subject.partition(".")
    group = f"jobs/{where.job}" if group == JOB else group
    rows = stores.store.blame(where.environment, group)
    if name and all(row.name != name for row in rows):
        raise Refusal(unknown("variable", name, {row.name for row in rows}, "with a published value there"))
    if where.job or where.customer:
        checked(stores.snapshot("head"), where)
    return group, [
        row
        for row in rows
        if name in ("", row.name) and _concerns(row.job, where.job) and _concerns(row.customer, where.customer)
    ]


def _concerns(owner: str | None, asked: str | None) -> bool:
    return owner is None or asked in (None, owner)
