"""Decide which of a variable's imported overrides are needed."""

from configsvc.documents.layout import Place
from configsvc.importers.report import Report
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Cell, Column
from configsvc.model.definitions import Layer
from configsvc.model.problems import Problem


def place_label(place: Place) -> str | None:
    """Name the job, instance and customer of a place for a message."""
    parts = zip(("job", "instance", "customer"), place[2:], strict=True)
    return ", ".join(f"{kind} {name}" for kind, name in parts if name) or None


def prune_overrides(column: Column, files: FileEditor, report: Report) -> list[Place]:
    """Drop redundant overrides, and resolve the conflicts between a job's and a customer's.

    Return the places where an override is redundant, but the job borrows it and needs it in another environment. If
    such a place has the override from the job's fallback, it is kept.
    """
    kept: dict[Place, Cell] = {}
    jobs: dict[str, dict[str | None, None]] = {}
    with_customer = {place.environment for place in column.overrides if place.layer is Layer.CUSTOMER}
    for place, cell in sorted(column.overrides.items(), key=lambda item: item[0].layer):
        environment = place.environment
        below = column.values.get(environment, column.default)
        if place.instance:
            below = kept.get(place._replace(instance=None), below)
        # If both a job and a customer override it, even a value equal to the group's is one side of a conflict.
        is_contested = (environment in with_customer and bool(place.job)) or (
            environment in jobs and bool(place.customer)
        )
        if below is None or below.identity != cell.identity or is_contested:
            kept[place] = cell
            if not place.customer:
                jobs.setdefault(environment, {})[place.job] = None
    for place, cell in list(kept.items()):
        for job in jobs.get(place.environment, ()) if place.layer is Layer.CUSTOMER else ():
            if (combined := place._replace(job=job)) not in kept:
                kept[combined] = cell
                message = "The source sets it for the job and for the customer. The customer's value is used."
                hint = f"To use the job's value, change {combined.stem}.yaml."
                where = place.environment, column.key, place_label(combined)
                report.to_do.append(Problem("override-conflict", message, hint, None, None, *where))
    borrowed = {p: c for p, c in column.overrides.items() if p.layer is Layer.JOB and c.environment != p.environment}
    needed = {(place.job, cell.identity) for place, cell in borrowed.items() if place in kept}
    redundant = [
        place for place, cell in borrowed.items() if place not in kept and (place.job, cell.identity) in needed
    ]
    column.overrides = kept | {
        p: borrowed[p] for p in redundant if column.key in files.before.fallback_at(p).definitions
    }
    return redundant
