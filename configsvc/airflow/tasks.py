"""Give a task a job's whole context, and record a task as a run of that job."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from configsvc.airflow import runtime
from configsvc.airflow.backend import SecretsBackend

if TYPE_CHECKING:
    from configsvc.commands.run.start import PreparedStart
    from configsvc.commands.shared.arguments import Arguments
    from configsvc.sdk.fetch import Context

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def fetch(environment: str | None = None, *, skip_secrets: bool = False, **options: Any) -> "Context":
    """Call `configsvc.fetch` as of the DAG run's start, and mask the context's secrets in the task's log.

    The environment, `customer`, `max_stale` and `timeout` default to the backend's, and so does the job.
    """
    from configsvc.sdk.fetch import Context, resolve

    context = resolve(_arguments(environment, options), skip_secrets)
    runtime.mask_values(context.values.values())
    return Context(context)


def recorded(
    environment: str | None = None, **options: Any
) -> Callable[[Callable[Concatenate["Context", Parameters], Result]], Callable[Parameters, Result]]:
    """Record each call of a task's function as a run, and pass the context as its first argument.

    It takes the options of `fetch`. An option may be a function, which is called when the task runs.
    """
    if callable(environment):
        raise TypeError('`recorded` needs parentheses, as in @recorded(job="load_employees").')

    def decorate(function: Callable[Concatenate["Context", Parameters], Result]) -> Callable[Parameters, Result]:
        signature = inspect.signature(function)
        if not signature.parameters:
            raise TypeError(f"{function.__name__} must take the context as its first argument.")

        @wraps(function)
        def task(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            from configsvc.commands.run.in_process import run_function
            from configsvc.sdk.fetch import Context, log_warnings

            def call(ready: "PreparedStart") -> Result:
                runtime.mask_values(ready.resolved.values.values())
                return function(Context(ready.resolved.context), *args, **kwargs)

            given = {name: value() if callable(value) else value for name, value in options.items()}
            skip = runtime.airflow_exception("AirflowSkipException")
            return run_function(_arguments(environment, given), call, log_warnings, harmless=(skip,))

        # Airflow binds the task's arguments by this signature.
        vars(task)["__signature__"] = signature.replace(parameters=list(signature.parameters.values())[1:])
        return task

    return decorate


def _arguments(environment: str | None, options: Mapping[str, Any]) -> "Arguments":
    from configsvc.airflow.arguments import task_arguments
    from configsvc.runner import RUN_VARIABLE

    backend = next((found for found in runtime.loaded_backends() if isinstance(found, SecretsBackend)), None)
    if backend and RUN_VARIABLE not in os.environ:  # Inside a run, the defaults are that run's.
        replaced = ("job", "instance") if options.keys() & {"job", "groups"} else ()
        options = {**{name: value for name, value in backend.options.items() if name not in replaced}, **options}
        environment = environment or backend.environment
    return task_arguments(runtime.current_task(), environment, options)
