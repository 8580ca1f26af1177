"""Whose values a page is about, from its address."""

from typing import Annotated

from fastapi import Depends, Query

from configsvc.model.access import Caller
from configsvc.model.snapshot import Snapshot
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked
from configsvc.service.permissions import VIEW, discreetly, require

Name = Annotated[str, Query(max_length=255)]


async def _asked(env: Name = "", job: Name = "", instance: Name = "", customer: Name = "") -> Selection:
    return Selection(env, job or None, instance or None, customer or None)


Asked = Annotated[Selection, Depends(_asked)]


def allowed(snapshot: Snapshot, caller: Caller, asked: Selection) -> Selection:
    """Checked. A job or customer outside the caller's scope is not in its Snapshot, so it is unknown."""
    require(caller, VIEW, asked.environment)
    with discreetly(caller):
        return checked(snapshot, asked)
