"""Ask Airflow about the running task and its backends, and have it mask secrets, in the way of version 2 or 3."""

import json
import os
import sys
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO
from urllib.parse import quote

import airflow

if TYPE_CHECKING:
    from configsvc.model.values import Value

_MIN_PART_LENGTH = 4
"""A shorter part of a secret, such as a JSON key file's brace, is not masked by itself."""

_DAG_TESTS = ("airflow.models.dag:_run_task", "airflow.sdk.definitions.dag:_run_task")
"""Where `airflow dags test` and `dag.test()` run a task, in versions 2 and 3."""

_masked: set[str] = set()


class Task(NamedTuple):
    """One try of a task."""

    dag: str
    start: datetime
    """When its DAG run started."""
    identity: tuple[object, ...]


class _MaskedStream:
    """Standard output or error without the secrets. Airflow's own RedactedIO lacks a stream's other attributes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        masked = text
        for secret in sorted(_masked, key=len, reverse=True):
            masked = masked.replace(secret, "***")
        self._stream.write(masked)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def is_called_from(*places: str) -> bool:
    """Return whether the stack has a function whose `MODULE:NAME` starts with one of the places."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}".startswith(places) for frame in frames)


def is_version_2() -> bool:
    return bool(airflow.__version__.startswith("2."))


def _imported(name: str, in_version_2: str, in_version_3: str) -> Any:
    return getattr(import_module(in_version_2 if is_version_2() else in_version_3), name)


def current_task() -> Task | None:
    """Return the task that this process is running or rendering, if any."""
    get_context = _imported("get_current_context", "airflow.operators.python", "airflow.sdk")
    try:
        context = get_context()
    except (RuntimeError, airflow_exception("AirflowException")):
        return None
    instance, run = context["ti"], context["dag_run"]
    start = run.start_date
    # `airflow dags test` gives a run its logical date as its start, which may be years ago.
    if start is None or start == run.logical_date:
        start = _first_seen(run.dag_id, run.run_id)
    identity = (run.run_id, instance.task_id, instance.map_index, instance.try_number)
    return Task(run.dag_id, datetime.fromisoformat(start.isoformat()), identity)


@cache
def _first_seen(dag: str, run: str) -> datetime:
    return datetime.now(UTC)


def airflow_exception(name: str) -> Any:
    """Return one of Airflow's exception classes, or None if this version lacks it."""
    modules = ["airflow.exceptions"] if is_version_2() else ["airflow.sdk.exceptions", "airflow.exceptions"]
    return next(filter(None, (getattr(import_module(module), name, None) for module in modules)), None)


def loaded_backends() -> list[object]:
    if is_version_2():
        return list(import_module("airflow.configuration").ensure_secrets_loaded())
    return list(import_module("airflow.sdk.execution_time.supervisor").ensure_secrets_backend_loaded())


def own_environ() -> dict[str, str]:
    """Return the OS variables without an enclosing run, whose job and values are not the backend's."""
    from configsvc.runner import RUN_VARIABLE

    return {name: text for name, text in os.environ.items() if name != RUN_VARIABLE}


def mask_copied_logs() -> None:
    """Have version 3's supervisor also mask the copy of a task's log that it writes to its own standard output.

    Under a scheduler, that copy would bypass the masks that the task has sent. A supervisor loads the backends before
    it starts a task.
    """
    if mask_logs := getattr(sys.modules.get("airflow.sdk.log"), "mask_logs", None):
        processors = import_module("structlog").get_config()["processors"]  # Existing loggers share this list.
        if isinstance(processors, list) and mask_logs not in processors:
            processors.insert(-1, mask_logs)  # The last one renders the line.


def mask_values(values: Iterable["Value"]) -> None:
    """Mask the secret values, and the passwords inside the others, in the task's log."""
    from configsvc.model.data import texts_in
    from configsvc.model.passwords import passwords_in

    mask([text for value in values for text in (texts_in if value.secret else passwords_in)(value.reveal())])


def mask(secrets: Iterable[str]) -> None:
    """Mask these texts as they are, line by line, and as Python, JSON and URLs escape them.

    Airflow compiles its whole pattern again for each text, so this leaves out the rarer forms that `ctx run` masks.
    """
    texts: set[str] = set()
    for secret in secrets:
        texts |= {secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, "", errors="replace")}
        texts |= {line for line in map(str.strip, secret.splitlines()) if len(line) >= _MIN_PART_LENGTH}
    texts.discard("")
    _masked.update(texts)
    # Of two texts that start alike, Airflow may match the shorter, so the rest of the longer one needs its own mask.
    pairs = (sorted(pair, key=len) for pair in product(texts, _masked))
    texts |= {
        rest for short, long in pairs if long.startswith(short) and len(rest := long[len(short) :]) >= _MIN_PART_LENGTH
    }
    if texts:
        # Without a name, it masks whatever the variable is called. Version 3's also tells the task's supervisor.
        _imported("mask_secret", "airflow.utils.log.secrets_masker", "airflow.sdk.log")(sorted(texts))
        _mask_printed_text()


def _mask_printed_text() -> None:
    """Mask what a task prints in a test of its DAG, where Airflow does not send that through the task's log."""
    if is_called_from(*_DAG_TESTS):
        for name in ("stdout", "stderr"):
            if not isinstance(stream := getattr(sys, name), _MaskedStream):
                setattr(sys, name, _MaskedStream(stream))
