"""Keep only the overrides that are news, and settle those of a job and a customer that meet."""

from configsvc.importers.report import Report
from configsvc.importers.writer.estate import Cell, Column
from configsvc.model.definitions import Layer
from configsvc.model.layout import Place
from configsvc.model.problems import Problem


def label(place: Place) -> str | None:
    parts = zip(("job", "instance", "customer"), place[2:], strict=True)
    return ", ".join(f"{kind} {name}" for kind, name in parts if name) or None


def prune(column: Column, report: Report) -> None:
    kept: dict[Place, Cell] = {}
    jobs: dict[str, dict[str | None, None]] = {}
    with_customer = {place.environment for place in column.overrides if place.layer is Layer.CUSTOMER}
    for place, cell in sorted(column.overrides.items(), key=lambda item: item[0].layer):
        environment = place.environment
        below = column.values.get(environment, column.default)
        if place.instance:
            below = kept.get(place._replace(instance=None), below)
        # Where a job and a customer both speak, even the group's own value is one side of a choice.
        is_contested = (environment in with_customer and bool(place.job)) or (
            environment in jobs and bool(place.customer)
        )
        if below is None or below.identity != cell.identity or is_contested:
            kept[place] = cell
            if not place.customer:
                jobs.setdefault(environment, {})[place.job] = None
    for place, cell in list(kept.items()):
        for job in jobs.get(place.environment, ()) if place.layer is Layer.CUSTOMER else ():
            if (meeting := place._replace(job=job)) not in kept:
                kept[meeting] = cell
                message = "The source sets it for the job and for the customer. The customer's value is taken."
                hint = f"If the job's is meant, change {meeting.stem}.yaml."
                where = place.environment, column.key, label(meeting)
                report.to_do.append(Problem("override-conflict", message, hint, None, None, *where))
    column.overrides = kept
