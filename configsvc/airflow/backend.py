"""The secrets backend: a Variable for each `GROUP.NAME`, and a Connection for each group that has a `connection:`."""

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.secrets import BaseSecretsBackend

from configsvc.airflow import runtime
from configsvc.airflow.failures import refuse_in_api_server, stopping_on_failure

if TYPE_CHECKING:
    from configsvc.commands.lookup import Lookup
    from configsvc.model.values import Context

_REUSE_SECONDS = 5.0
"""How long one plan answers outside a task. It covers the lookups of a DAG file."""

_OWN_CONNECTIONS = (("logging", "remote_log_conn_id"), ("email", "email_conn_id"))


class _Open(NamedTuple):
    lookup: "Lookup"
    task: runtime.Task | None
    time: float


class SecretsBackend(BaseSecretsBackend):  # type: ignore[misc]
    """Answers a task from the revision that was published when its DAG run started.

    The server and the login come from the same OS variables as for `ctx`, and `environment` defaults to CTX_ENV.
    With `groups`, it leaves every other name to the next backend, even during an outage.
    """

    _open: _Open | None

    def __init__(
        self,
        environment: str | None = None,
        *,
        job: str | None = None,
        instance: str | None = None,
        customer: str | None = None,
        groups: str | Sequence[str] = (),
        max_stale: str | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__()
        self.environment = environment
        given = {"job": job, "instance": instance, "customer": customer, "max_stale": max_stale, "timeout": timeout}
        self.options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        self._groups = (groups,) if isinstance(groups, str) else tuple(groups)
        self._reset()
        runtime.mask_copied_logs()

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        group, _, name = key.partition(".")
        if not name or not self._may_have(group):
            return None
        return self._answer(f"the variable {key}", lambda lookup: lookup.key_of(key), self._text)

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        from airflow.configuration import conf

        if not self._may_have(conn_id):
            return None
        is_own = any(conf.get(*option, fallback=None) == conn_id for option in _OWN_CONNECTIONS)
        return self._answer(
            f"the connection {conn_id}",
            lambda lookup: conn_id if conn_id in dict(lookup.plan.connections) else None,
            self._connection_json,
            is_own,
        )

    def _answer(
        self,
        what: str,
        find: Callable[["Lookup"], str | None],
        read: Callable[["Lookup", str], str],
        is_airflows_own: bool = False,
    ) -> str | None:
        """Read what `find` finds in the plan. None sends Airflow to its next backend."""
        found = answer = None
        with self._own_lock():
            with stopping_on_failure(what, is_airflows_own):
                found = find(lookup := self._lookup())
            if found:
                refuse_in_api_server(what)
                with stopping_on_failure(what, is_airflows_own):
                    answer = read(lookup, found)
        return answer

    def _may_have(self, group: str) -> bool:
        from configsvc.model.problems import closest
        from configsvc.model.variables import GROUP_NAME

        if not self._groups:
            return re.fullmatch(GROUP_NAME, group) is not None
        if group not in self._groups and (listed := closest(group, self._groups)):
            self._refuse_unknown(listed)
        return group in self._groups

    def _refuse_unknown(self, listed: str) -> None:
        """Refuse a misspelt name in `groups`, which would leave the right one to the next backend."""
        from configsvc.model.problems import Refusal, refuse_errors, unknown
        from configsvc.model.variables import group_of

        with self._own_lock(), stopping_on_failure(f"the group {listed} of the backend's `groups`"):
            try:
                plan = self._lookup().plan
            except Refusal as refusal:  # An outage must not affect a name that is not listed.
                refuse_errors(problem for problem in refusal.problems if problem.code == "unknown-group")
                return
            if listed not in (known := {*map(group_of, plan.entries), *dict(plan.connections)}):
                raise Refusal(unknown("group", listed, known))

    def _text(self, lookup: "Lookup", key: str) -> str:
        from configsvc.model.data import as_text
        from configsvc.model.types import TEXT_TYPES

        value = self._values(lookup, [key]).values[key]
        # None would send Airflow to the next backend. The other types give JSON's null.
        return "" if value.reveal() is None and value.variable.type in TEXT_TYPES else as_text(value.reveal())

    def _connection_json(self, lookup: "Lookup", group: str) -> str:
        from configsvc.formats.airflow_connections import airflow_connection
        from configsvc.resolve.connections import connection_inputs, resolve_connection

        values = self._values(lookup, connection_inputs(lookup.plan, group)).values
        parts = airflow_connection(resolve_connection(lookup.plan, group, values))
        if password := parts.get("password"):  # It may have been decoded from a URL.
            runtime.mask([password])
        return json.dumps(parts)

    def _values(self, lookup: "Lookup", keys: Sequence[str]) -> "Context":
        from configsvc.sdk.fetch import log_warnings

        context = lookup.values(keys)
        runtime.mask_values(context.values.values())
        log_warnings([warning for warning in context.warnings if warning not in self._warned])
        self._warned.update(context.warnings)
        return context

    def _lookup(self) -> "Lookup":
        """Return the lookup of this try of a task or, outside a task, a recent one."""
        from configsvc.airflow.arguments import task_arguments
        from configsvc.commands.lookup import Lookup
        from configsvc.sdk.fetch import log_warnings

        task, last = runtime.current_task(), self._open
        if last and last.task == task and (task or time.monotonic() - last.time < _REUSE_SECONDS):
            return last.lookup
        if last:
            last.lookup.close()
        self._open = None
        self._warned.clear()
        groups = () if "job" in self.options else self._groups
        options = self.options | {"groups": groups, "environ": runtime.own_environ()}
        lookup = Lookup(task_arguments(task, self.environment, options), lambda problem: log_warnings([problem]))
        self._open = _Open(lookup, task, time.monotonic())
        return lookup

    def _own_lock(self) -> RLock:
        if self._process != os.getpid():  # A forked process must share neither its parent's lock nor its sockets.
            self._reset()
        return self._lock

    def _reset(self) -> None:
        self._process, self._lock = os.getpid(), RLock()
        self._open = None
        self._warned: set[object] = set()
