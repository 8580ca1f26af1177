"""Make a failed lookup fail the task, the trigger or the DAG file that asked.

Airflow catches a backend's `Exception` and asks the next backend, which may have an old value under the same name. It
lets through only a `BaseException` and, in recent versions, its own exception for a denial. A `BaseException` could end
a scheduler, and any failure could hold back a log or an alert, so Airflow's own lookups and callbacks get neither.
"""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from configsvc.airflow import runtime

log = logging.getLogger("configsvc")

_IS_STARTED_BY_TASK = "AIRFLOW_CTX_DAG_ID" in os.environ
"""Whether a task started this process, such as for a virtual environment. It then has no current task of its own."""

_COMMANDS_THAT_FAIL = ("triggerer", "variables", "connections")
_DAG_PARSERS = ("airflow.models.dagbag", "airflow.dag_processing.dagbag", "airflow.dag_processing.importers")
_LOG_HANDLERS = ("logging:", "structlog.")
_TASK_RUNNER = "airflow.models.taskinstance:_execute_task_with_callbacks"
"""Version 2 calls `pre_execute` and `post_execute` from here, without a current task."""


class LookupFailed(BaseException):
    """configsvc could not say what a variable or a connection is, and no other backend may answer in its place."""


@contextmanager
def stopping_on_failure(what: str, is_airflows_own: bool = False) -> Iterator[None]:
    """Turn any exception into one that ends the search through the backends, where that is safe."""
    try:
        yield
    except Exception as failure:
        message = f"configsvc cannot look up {what}. {_describe(failure)}"
    else:
        return
    if not _may_fail(is_airflows_own):
        log.error("%s Airflow will ask its next backend.", message)  # Version 3 would say so only when debugging.
        return
    raise _exception_class()(message)


def refuse_in_api_server(what: str) -> None:
    """Raise if a worker asked the API server, which can neither mask the answer nor take it from the run's revision."""
    if runtime.is_called_from("airflow.api_fastapi.execution_api"):
        message = (
            f"configsvc does not give {what} through the API server. Either the worker lacks this backend, or the name "
            "was published after the DAG run had started."
        )
        raise _exception_class()(message)


def _describe(failure: Exception) -> str:
    from configsvc.model.problems import BadValue, Refusal, errors

    if isinstance(failure, Refusal | BadValue):
        problems = errors(failure.problems) if isinstance(failure, Refusal) else [failure.problem]
        texts = (text for p in problems for text in (p.variable and f"{p.variable}:", p.message, p.hint))
        return " ".join(filter(None, texts))
    place = traceback.extract_tb(failure.__traceback__)[-1]  # Its message could quote a secret.
    return f"There was an unexpected {type(failure).__name__} in {place.filename}, line {place.lineno}."


def _may_fail(is_airflows_own: bool) -> bool:
    if runtime.current_task() is not None:  # A task may use the connection for remote logging for its own work too.
        return not (is_airflows_own and runtime.is_called_from(*_LOG_HANDLERS))
    return not is_airflows_own and (
        _IS_STARTED_BY_TASK
        or any(command in _COMMANDS_THAT_FAIL for command in sys.argv[1:2])
        or runtime.is_called_from(*_DAG_PARSERS, _TASK_RUNNER)
    )


def _exception_class() -> type[BaseException]:
    if runtime.is_version_2() and runtime.is_called_from(*_DAG_PARSERS):
        # Of the exceptions that pass the backends, only this one becomes an import error and spares the parser.
        return type(LookupFailed.__name__, (LookupFailed, runtime.airflow_exception("AirflowTaskTimeout")), {})
    return runtime.airflow_exception("AirflowSecretsBackendAccessDenied") or LookupFailed
