"""The Audit page and its CSV download. Cells are escaped, so that no name is read as a formula, number or date."""

import csv
import io
import re
from datetime import UTC, datetime, time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from configsvc.model.access import ACTIONS, AuditEntry, AuditQuery, token_in
from configsvc.model.data import as_text
from configsvc.model.dates import from_iso
from configsvc.review.diff.display import visible
from configsvc.server.http import replies
from configsvc.server.web.paging import newest
from configsvc.server.web.rendering import page
from configsvc.server.web.sessions import SessionFor
from configsvc.server.web.submissions import attempt

router = APIRouter(prefix="/ui/{project}")

_MAX_ROWS = 100_000
_NOT_READ_AS_TEXT = re.compile(
    r"[\W\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d", re.I
)


class Filters(BaseModel):
    env: str = ""
    job: str = ""
    customer: str = ""
    actor: str = ""
    action: str = ""
    since: str = ""
    until: str = ""

    def query(self, limit: int) -> AuditQuery:
        names = (name.strip() or None for name in (self.env, self.job, self.customer, self.actor, self.action))
        environment, job, customer, actor, action = names
        return AuditQuery(
            environment,
            job,
            customer,
            actor,
            action,
            _parse_time(self.since, False),
            _parse_time(self.until, True),
            limit,
        )


def _parse_time(text: str, end: bool) -> datetime | None:
    """Parse a time filter, in UTC unless it has a zone. A date alone means the start of that day, or its `end`."""
    if not text:
        return None
    try:
        moment = from_iso(text)
        moment = datetime.combine(moment, time.max) if end and ":" not in text else moment
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise replies.bad_request("That is not a valid date.", "Write it as 2026-12-30.") from None


@router.get("/audit")
def audit(request: Request, session: SessionFor, filters: Annotated[Filters, Query()]) -> Response:
    _refuse_tokens(filters)
    with attempt(request) as result:
        result.context["entries"] = newest(request, lambda limit: session.project.admin.audit(filters.query(limit)))
    context = {"entries": None, "problems": result.problems} | result.context
    return page(request, "audit.html", result.status, filters=filters, actions=ACTIONS, detail=_detail, **context)


@router.get("/audit.csv")
def download(session: SessionFor, filters: Annotated[Filters, Query()]) -> Response:
    _refuse_tokens(filters)
    entries = session.project.admin.audit(filters.query(_MAX_ROWS + 1))
    if len(entries) > _MAX_ROWS:
        raise replies.bad_request(f"A download is limited to {_MAX_ROWS:,} entries.", "Choose a shorter period.")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        ["time", "actor", "action", "environment", "job", "instance", "customer", "detail", "revision", "count"]
    )
    for entry in entries:
        cells = (_escape_cell(cell or "") for cell in (*entry[1:7], _detail(entry)))
        writer.writerow([entry.time.isoformat(timespec="seconds"), *cells, entry.revision, entry.times])
    headers = {"content-disposition": 'attachment; filename="audit.csv"'}
    # Without the byte-order mark, Excel reads the file in the Windows code page.
    return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=headers)


def _refuse_tokens(filters: Filters) -> None:
    if any(token_in(text) for _, text in filters):
        raise replies.bad_request("Give a token's name, not its text.", "Revoke that token: it has appeared in a URL.")


def _detail(entry: AuditEntry) -> str:
    return ", ".join(f"{key} {as_text(value)}" for key, value in entry.detail.items())


def _escape_cell(cell: str) -> str:
    """Escape a cell for spreadsheets. Where the list separator is a semicolon, each one also starts a new cell."""
    cell = re.sub(r';(?=[ "]*[=+@-])', ";'", visible(cell))
    return f"'{cell}" if _NOT_READ_AS_TEXT.match(cell) else cell
