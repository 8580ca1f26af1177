"""Convert the rows of the table of runs to records."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from configsvc.db.tables import runs
from configsvc.model.revisions import content_hash
from configsvc.model.runs import LOST, RecordedRun, RunReport, selection_key

SUMMARY = [column for column in runs.c if column is not runs.c.details]


def series_of(run: RunReport | RecordedRun) -> str:
    """Return the hash that all runs of one selection share."""
    return content_hash(json.dumps(selection_key(run)).encode())[:32]


def recorded_run(row: Mapping[Any, Any], now: datetime) -> RecordedRun:
    """Return a run without its details. One whose report is overdue is lost, whether or not it is marked yet."""
    fields = {name: row[name] for name in RecordedRun._fields if name != "details"}
    fields |= {name: tuple(json.loads(row[name])) for name in ("groups", "problems")}
    if row["lost_at"] and row["lost_at"] < now:
        fields["outcome"] = LOST
    return RecordedRun(**fields)
