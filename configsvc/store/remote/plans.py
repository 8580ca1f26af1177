"""Fetch a runner's plan from a server, and have the server read the references that it is allowed to.

The runner sends only the names of the variables that it overrides, never their values. Every request is retried unless
it may create credentials, so a context without any survives the loss of a replica at any moment.
"""

import json
import re
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem, Refusal
from configsvc.model.references import SEALED
from configsvc.model.variables import VARIABLE_NAME
from configsvc.providers.leases import Renewal
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.plan_json import plan_from_json, readings_from_json, reference_from_json, reference_to_json
from configsvc.store.remote.connection import Connection, Reply, segment, unreadable

if TYPE_CHECKING:
    from configsvc.model.rollouts import When

_MAX_OVERRIDDEN_LENGTH = 4000
"""The most characters that overridden names may take. Proxies refuse a request line of more than 8 KiB."""


class _FetchedPlan(NamedTuple):
    selection: Selection
    name: str | None
    etag: str | None
    plan: Plan
    served: frozenset[Reference]
    readings: dict[Reference, Reading | Problem]


class RemotePlanner:
    """Serves one run at a time: `serves` and `fill` refer to the plan that it returned last."""

    def __init__(
        self,
        connection: Connection,
        at: str | None = None,
        overridden: Iterable[str] = (),
        prefetch: bool = False,
        viewing: bool = False,
        when: "When" = None,
    ) -> None:
        """Create a planner. `overridden` names the variables that the run overrides, as far as it knows yet.

        With `prefetch`, the run overrides no others, so a whole plan may come with its references read. With
        `viewing`, the values are only displayed, so a plan that is for viewing only will do.
        """
        self._viewing = viewing
        self._prefetch = prefetch
        self._connection = connection
        self._at = at
        self._when = when
        self._overridden = [name for name in dict.fromkeys(overridden) if re.fullmatch(VARIABLE_NAME, name)]
        self._last: _FetchedPlan | None = None
        self.wait = 0
        """How many seconds the server may hold a repeated request open while it waits for the plan to change."""

    def plan(self, selection: Selection, name: str | None = None) -> Plan:
        known = self._last if self._last and self._last[:2] == (selection, name) and self._last.etag else None
        etag, wait = (known.etag, self.wait) if known else (None, 0)
        reply = self._get(selection, name, self._at, self._when, etag, wait, self._prefetch and name is None)
        if known and reply.status == 304:
            # The ETag stays the same across revisions that do not change the plan.
            revision = reply.headers.get("ctx-revision", "")
            if re.fullmatch(r"[0-9]{1,18}", revision):
                known = known._replace(plan=known.plan._replace(revision=int(revision)))
            self._last = known._replace(plan=self._with_stages(known.plan, reply))
            return self._last.plan
        record = _json_object(reply)
        plan, served = _members(record, plan=dict, served=list)
        references = frozenset(map(reference_from_json, served))
        readings = readings_from_json(record.get("readings", ()))
        etag = reply.headers.get("etag")
        plan = plan_from_json(plan)._replace(view_only=plan.get("view_only") is True)
        self._last = _FetchedPlan(selection, name, etag, self._with_stages(plan, reply), references, readings)
        return self._last.plan

    def _with_stages(self, plan: Plan, reply: Reply) -> Plan:
        """Add what the headers say of rollouts. They are not in the body, since its ETag must not depend on them."""
        if (text := reply.headers.get("ctx-stages")) is None:
            return plan._replace(stages=None, scoped_stages=False, expires=None, time=None)
        from configsvc.model.rollouts import StagesBegun, stages_from_text

        try:
            stages = self._when if isinstance(self._when, tuple) else StagesBegun(stages_from_text(text))
            expires, time = (_time(reply.headers.get(name)) for name in ("ctx-expires", "ctx-time"))
        except ValueError:
            raise unreadable() from None
        stages, is_scoped = stages.for_job(plan.selection.job), "ctx-stages-scoped" in reply.headers
        return plan._replace(stages=stages, scoped_stages=is_scoped, expires=expires, time=time)

    @property
    def prefetched(self) -> Collection[Reference]:
        """Return the references that came read with the last plan. A change to one ends a wait for the plan."""
        return self._last.readings.keys() if self._last else ()

    def checked(self, plan: Plan) -> Plan:
        return plan  # A revision was validated as a whole.

    def serves(self, reference: Reference) -> bool:
        return self._last is not None and reference in self._last.served

    def explained(self, reference: Reference, problem: Problem) -> Problem:
        hint = "The server is not allowed to read it, so it was tried here. An admin can change that with"
        if reference.kind == SEALED.name and self._last:  # The key belongs on the server, so that advice comes first.
            allow = f"`ctx allow --env {self._last.selection.environment} sealed:KEY`, with a whole key from `seal_to`"
            return problem._replace(hint=f"{hint} {allow}. To open it here instead: {problem.hint}")
        return problem._replace(hint=f"{problem.hint} {hint} `ctx allow`.".lstrip())

    def fill(self, plan: Plan, references: Collection[Reference], *, leases: bool) -> Plan:
        assert self._last is not None
        selection, name, etag, _, _, prefetched = self._last
        plan = plan._replace(readings={**plan.readings, **{r: prefetched[r] for r in references if r in prefetched}})
        references = [reference for reference in references if reference not in prefetched]
        unreported = [names[0] for names in _overridden_names(plan) if set(names).isdisjoint(self._overridden)]
        self._overridden += unreported
        if not references:
            if unreported:  # A loaded file's overrides are known only now, and the audit needs them too.
                self._get(selection, name, str(plan.revision), plan.stages, etag, 0, prefetch=False)
            return plan
        body = {
            "job": selection.job,
            "instance": selection.instance,
            "customer": selection.customer,
            "groups": selection.groups,
            "name": name,
            "revision": plan.revision,
            "references": [reference_to_json(reference) for reference in references],
            "leases": leases,
            "overridden": self._overridden,
            **_rollout_parameters(plan.stages),
        }
        path = f"environments/{segment(selection.environment)}/references"
        record = _json_object(self._connection.request("POST", path, body=body, repeatable=not leases))
        (records,) = _members(record, readings=list)
        readings = readings_from_json(records)
        left_out = set(references) - readings.keys()
        if readings.keys() - set(references) or any(leases or not reference.rules.leases for reference in left_out):
            raise unreadable()
        tickets = record.get("tickets") if leases else None
        for reference, found in readings.items():
            if isinstance(found, Reading) and isinstance(tickets, dict) and reference.target in tickets:
                found.renew = partial(self._renew, selection.environment, tickets[reference.target])
        return plan._replace(readings={**plan.readings, **readings})

    def _renew(self, environment: str, ticket: str) -> Renewal | Problem:
        try:
            path = f"environments/{segment(environment)}/renewals"
            record = _json_object(self._connection.request("POST", path, body={"ticket": ticket}))
        except Refusal as refusal:
            return refusal.problems[0]
        match record:
            case {"seconds": int(seconds), "limit": str(limit)}:
                return Renewal(seconds, limit)
            case {"problem": {"code": str(code), "message": str(message), "hint": str(hint)}}:
                return Problem(code, message, hint)
        return unreadable().problems[0]

    def _get(
        self,
        selection: Selection,
        name: str | None,
        at: str | None,
        when: "When",
        etag: str | None,
        wait: int,
        prefetch: bool,
    ) -> Reply:
        environment, job, instance, customer, groups = selection
        query: list[tuple[str, str | int | None]] = [("job", job), ("instance", instance), ("customer", customer)]
        query += [*(("group", group) for group in groups), ("at", at), ("name", name), ("wait", wait or None)]
        query += _rollout_parameters(when).items()
        remaining = _MAX_OVERRIDDEN_LENGTH
        for overridden in self._overridden:
            remaining -= len(f"&overridden={segment(overridden)}")
            query += [("overridden", overridden)] if remaining >= 0 else []
        headers = {"If-None-Match": etag} if etag else {}
        preferences = ["readings"] * (prefetch and remaining >= 0) + ["view"] * self._viewing
        headers |= {"Prefer": ", ".join(preferences)} if preferences else {}
        return self._connection.request(
            "GET", f"environments/{segment(environment)}/plan", query, None, headers, wait=wait
        )


def _rollout_parameters(when: "When") -> dict[str, str | None]:
    if when is None:
        return {}
    if isinstance(when, datetime):
        return {"now": when.isoformat()}
    from configsvc.model.rollouts import stages_to_text

    return {"stages": stages_to_text(when.counts), "root_job": when.job}


def _time(header: str | None) -> datetime | None:
    time = datetime.fromisoformat(header) if header else None
    if time and not time.tzinfo:
        raise ValueError
    return time


def _overridden_names(plan: Plan) -> list[list[str]]:
    """Return all the names of each variable that the run has overridden, starting with its exported name."""
    given = {key: entry.variable for key, entry in plan.entries.items() if entry.is_given}
    return [
        [*(name for name, selected in plan.selected if selected == key), key, variable.name]
        for key, variable in given.items()
    ]


def _json_object(reply: Reply) -> dict[str, Any]:
    try:
        record = json.loads(reply.content)
    except (ValueError, RecursionError):
        return {}  # A refusal raised here would keep the reply, with its secrets, as its __context__.
    return record if isinstance(record, dict) else {}


def _members(record: dict[str, Any], **kinds: type) -> list[Any]:
    """Return these members of a reply's JSON object, after checking their types."""
    if not all(isinstance(record.get(name), kind) for name, kind in kinds.items()):
        raise unreadable()
    return [record[name] for name in kinds]
