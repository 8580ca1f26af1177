"""Warn of what a refactoring changes outside the present jobs' contexts, which the proof compares."""

from collections import defaultdict
from collections.abc import Iterator

from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Literal
from configsvc.model.problems import Problem
from configsvc.model.renames import Declared, Renames
from configsvc.review.whole_environment import export_errors


def new_name_clashes(old: Snapshot, new: Snapshot, renames: Renames) -> Iterator[Problem]:
    """Warn of each variable whose name would begin to stop the export of a whole environment."""
    environments: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for name in new.environment_names.values() if renames.variables or renames.groups else ():
        clashes = [problem for problem in export_errors(new, name) if problem.code == "name-clash"]
        for problem in clashes if clashes and not export_errors(old, name) else ():
            environments[problem.message, problem.variable].append(name)
    for (message, key), names in environments.items():
        message = f"An export of {', '.join(names)} without --job or --group will be refused. {message}"
        hint = "If a script makes such an export, add --job, --group or --qualify to it."
        yield Problem("name-clash", message, hint, variable=key, warning=True)


def dropped_defaults(old: Snapshot, new: Snapshot, renames: Renames) -> Iterator[Problem]:
    """Warn of each moved or merged variable that has lost a default, and name the jobs that override it."""
    successors = {renames.variable(variable) for variable in _with_default(old)}
    targets = {*renames.groups.values(), *(variable.schema for variable in renames.variables.values())}
    lost = {each for each in successors if each.schema in targets and not each.job} - _with_default(new)
    jobs: dict[str, set[str]] = {variable.key: set() for variable in sorted(lost)}
    for environment in new.environment_names.values() if jobs else ():
        for place in new.places(environment):
            for key in new.settings(place).definitions:
                if place.job and key in jobs:
                    jobs[key].add(place.job)
    for key, names in jobs.items():
        message = "It has no default, since the variables that it replaces do not share one."
        overrides = f", and check which of these jobs need an override: {', '.join(sorted(names))}" if names else ""
        hint = f"When you add an environment, give it a value{overrides}."
        yield Problem("no-common-default", message, hint, variable=key, warning=True)


def _with_default(snapshot: Snapshot) -> set[Declared]:
    schemas = snapshot.groups() + snapshot.jobs()
    defaults = ((schema, *item) for schema in schemas for item in snapshot.defaults(schema).definitions.items())
    return {Declared.of(key, schema.name) for schema, key, default in defaults if default.source != Literal(None)}
