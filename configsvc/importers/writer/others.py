"""Keep the groups and jobs that an import does not bring out of its new environments, where they have no values."""

from configsvc.importers.report import Report
from configsvc.importers.writer.estate import Estate
from configsvc.importers.writer.files import Files
from configsvc.importers.writer.standing import Standing
from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem
from configsvc.model.schemas import Schema
from configsvc.model.variables import group_of
from configsvc.model.yaml_text import flow


def keep_out_of_new_environments(files: Files, standing: Standing, estate: Estate, report: Report) -> None:
    before, new = files.before, sorted(standing.everywhere - standing.old)
    if not new or not standing.old:
        return
    others = [group for group in before.groups() if group.name not in estate.groups]
    others += [job for job in before.jobs() if job.name not in estate.jobs]
    open_ones = [schema for schema in others if schema.environments is None and schema.readable]
    dependents: dict[str, list[Schema]] = {}
    for schema in open_ones:
        needs = [key for d in before.defaults(schema).definitions.values() for key in inputs(d.source)]
        for group in {*map(group_of, needs), *(use.group for use in schema.uses)}:
            dependents.setdefault(group, []).append(schema)
    waiting, done = list(filter(_needs_values, open_ones)), set()
    while waiting:
        if (schema := waiting.pop()).label not in done:
            done.add(schema.label)
            files.put(f"schemas/{schema.label}", ("environments",), flow([*sorted(standing.old)]))
            message = f"It has no values for {', '.join(new)}, so its `environments` now lists the others."
            report.notes.append(Problem("kept-out", message, file=schema.file))
            waiting += dependents.get(schema.label, ())


def _needs_values(schema: Schema) -> bool:
    return any(
        v.required and v.environments is None and not v.parameter and name not in schema.defaults
        for name, v in schema.variables.items()
    )
