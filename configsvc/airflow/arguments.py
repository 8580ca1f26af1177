"""Select the same revision, rollout stages and `run.now` for every task of a DAG run."""

from collections.abc import Mapping
from typing import Any, cast

from configsvc.airflow.runtime import Task
from configsvc.commands.shared.arguments import Arguments
from configsvc.commands.shared.python_options import Options, read_arguments


def task_arguments(task: Task | None, environment: str | None, options: Mapping[str, Any]) -> Arguments:
    """Read the options of `configsvc.fetch`. Unless they name a version, it is that of the DAG run's start."""
    rest = cast(Options, {name: value for name, value in options.items() if name != "max_stale"})
    arguments = read_arguments(environment, rest, options.get("max_stale"))
    if task is None or arguments.parent:
        return arguments
    arguments = arguments._replace(now=task.start)
    if arguments.at or arguments.draft:
        return arguments
    # Each DAG run asks for another time, so an entry under that time would be of no use to the next one.
    return arguments._replace(at=task.start.isoformat(), cached_as=f"DAG {task.dag}")
