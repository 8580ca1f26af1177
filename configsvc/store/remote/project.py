"""Implement `store/interface.py` by calling a server's routes.

The token says who acts, so `author` is never sent. Documents are checked against their hashes. If the reply to a push
or a rollback is lost, the history is searched to find out whether it was published.
"""

import builtins
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from configsvc.documents.contents import PARTIAL
from configsvc.model.access import Allowance, AuditEntry, AuditQuery, Grant, Revocation, RotatedToken, Token
from configsvc.model.change_requests import ChangeRequest, Protection
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import (
    CHANGES_UNKNOWN,
    HEAD_MOVED,
    Authorship,
    Blamed,
    LogEntry,
    Published,
    Revision,
    Tag,
    Tree,
    content_hash,
)
from configsvc.model.runs import RunReport
from configsvc.model.state import StateChange, StateListing, StateOwner, StateQuery, StateValue
from configsvc.model.state_renames import StateRename, StoredNames
from configsvc.model.webhooks import Webhook, check_name
from configsvc.store import wire
from configsvc.store.remote.connection import NO_REPLY, Connection, unreadable
from configsvc.store.remote.records import read_record
from configsvc.store.remote.rollouts import RemoteRollouts
from configsvc.store.remote.runs import RemoteRuns, report_text
from configsvc.store.remote.trusts import RemoteTrusts

_COMPARING_SECONDS = 120
"""Added to the timeout where the server may validate and compare a whole project."""
_PUSH_ATTEMPTS = 3
_REVISIONS_SEARCHED = 50


class RemoteStore:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request
        self.admin = _RemoteAdmin(connection)
        self.webhooks = _RemoteWebhooks(connection)
        self.trusts = RemoteTrusts(connection)
        self.runs = RemoteRuns(connection)
        self.rollouts = RemoteRollouts(connection)
        self.changes = _RemoteChanges(connection)
        self.renames = _RemoteRenames(connection)
        self.state = _RemoteState(connection)

    def head(self) -> Revision | None:
        return read_record(wire.Head, self._request("GET", "head")).head

    def revision(self, at: str) -> Revision:
        return read_record(Revision, self._request("GET", "revision", [("at", at)]))

    def tree(self, revision: int) -> Tree:
        return read_record(wire.Tree, self._request("GET", f"revisions/{revision}/tree")).documents

    def contents(self, revision: int, hashes: Collection[str]) -> dict[str, bytes]:
        reply = self._request("POST", f"revisions/{revision}/contents", body={"hashes": [*hashes]})
        contents = read_record(wire.Contents, reply).contents
        if any(digest not in contents or content_hash(contents[digest]) != digest for digest in hashes):
            raise unreadable()
        return {digest: contents[digest] for digest in hashes}

    def secrets(self) -> frozenset[str]:
        return frozenset(read_record(wire.Secrets, self._request("GET", "secrets")).secrets)

    def sources(self, after: int) -> dict[str, int]:
        return read_record(wire.Sources, self._request("GET", "sources", [("after", after)])).sources

    def push(
        self, parent: int, changes: Mapping[str, bytes | None], authorship: Authorship, source: str | None = None
    ) -> Published:
        """Push, and retry after a lost reply if the history lacks it. It names its parent, so it cannot apply twice."""
        body: dict[str, Any] = _commit_details(authorship) | {
            "git_authors": authorship.git_authors,
            "stands_on": authorship.stands_on,
            "parent": parent,
            "changes": {path: None if new is None else wire.document_to_json(new) for path, new in changes.items()},
            "source": source,
        }
        lost: list[Refusal] = []
        while len(lost) < _PUSH_ATTEMPTS:
            try:
                return self._publish("revisions", body)
            except Refusal as refusal:
                if _is_reply_lost(refusal):
                    lost.append(refusal)
                if not lost:
                    raise
                try:
                    revision = self._find_pushed_revision(parent, changes, body["message"])
                except Refusal:
                    raise lost[-1] from None
                if revision:
                    return self._recover_result(revision)
                if not _is_reply_lost(refusal):
                    # Once the head has moved, the lost push cannot succeed. Otherwise it may still be in progress.
                    raise (refusal if refusal.problems[0].code == HEAD_MOVED else lost[-1]) from None
        raise lost[-1]

    def rollback(
        self,
        at: str,
        authorship: Authorship,
        environment: str | None,
        group: str | None,
        job: str | None = None,
        customer: str | None = None,
    ) -> Published:
        """Roll back. It names no parent and could apply twice, so it is never retried."""
        body = _commit_details(authorship) | {"at": at, "environment": environment, "group": group}
        body |= {field: name for field, name in (("job", job), ("customer", customer)) if name}
        before = self.revision("head").number
        try:
            return self._publish("rollback", body)
        except Refusal as refusal:
            with suppress(Refusal):
                for revision, *_ in self.log(None, None, _REVISIONS_SEARCHED) if _is_reply_lost(refusal) else ():
                    if revision.number > before and revision.message == body["message"]:
                        return self._recover_result(revision)
            raise

    def preview_rollback(
        self,
        parent: int,
        at: str,
        environment: str | None,
        group: str | None,
        job: str | None = None,
        customer: str | None = None,
    ) -> Published | None:
        query = {"parent": str(parent), "at": at, "environment": environment, "group": group}
        query |= {"job": job, "customer": customer}
        return read_record(
            wire.Preview, self._request("GET", "rollback", query.items(), wait=_COMPARING_SECONDS)
        ).preview

    def log(
        self,
        environment: str | None,
        group: str | None,
        limit: int,
        *,
        job: str | None = None,
        customer: str | None = None,
    ) -> list[LogEntry]:
        query = {"environment": environment, "group": group, "job": job, "customer": customer, "limit": str(limit)}
        wait = _COMPARING_SECONDS if job or customer else 0
        return read_record(wire.Log, self._request("GET", "revisions", query.items(), wait=wait)).revisions

    def blame(self, environment: str, group: str) -> list[Blamed]:
        return read_record(
            wire.Blame, self._request("GET", "blame", [("environment", environment), ("group", group)])
        ).rows()

    def tag(self, name: str, at: str, author: str) -> Tag:
        return read_record(Tag, self._request("POST", "tags", body={"name": name, "at": at}))

    def tags(self) -> list[Tag]:
        return read_record(wire.Tags, self._request("GET", "tags")).tags

    def _publish(self, path: str, body: Mapping[str, Any]) -> Published:
        reply = self._request("POST", path, body=body, repeatable=False, wait=_COMPARING_SECONDS)
        try:
            return read_record(Published, reply)
        except Refusal as refusal:
            raise Refusal(refusal.problems[0]._replace(code=NO_REPLY)) from None

    def _find_pushed_revision(self, parent: int, changes: Mapping[str, bytes | None], message: str) -> Revision | None:
        """Return the revision after `parent`, if it has exactly these changes and this message."""
        head = self.head()
        if head is None or head.number <= parent:
            return None
        revision, before, after = self.revision(str(parent + 1)), self.tree(parent), self.tree(parent + 1)
        pushed = {path: None if content is None else content_hash(content) for path, content in changes.items()}
        # A scoped token may send documents that it is not shown.
        paths = {*before, *after} - {PARTIAL}
        is_same = all(after.get(path) == pushed.get(path, before.get(path)) for path in paths)
        adds_all = PARTIAL in after or all(path in after for path, digest in pushed.items() if digest)
        return revision if is_same and adds_all and revision.message == message else None

    def _recover_result(self, revision: Revision) -> Published:
        """Rebuild the reply that was lost when this revision was published."""
        sides = [("old", f"@{revision.number - 1}"), ("new", f"@{revision.number}")]
        message = f"The server's reply was lost, but its history has this change as revision {revision.number}."
        lost = Problem("reply-lost", message, warning=True)
        with suppress(Refusal):
            diff = read_record(Diff, self._request("GET", "diff", sides, wait=_COMPARING_SECONDS))
            return Published(revision, True, diff, (lost,))
        message = "Its changes could not be fetched, so none are listed here."
        no_diff = Problem(CHANGES_UNKNOWN, message, "See `ctx log`.", warning=True)
        return Published(revision, True, Diff(), (lost, no_diff))


class _RemoteAdmin:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def create_token(self, name: str, grant: Grant, life: timedelta | None, author: str) -> tuple[Token, str]:
        body = {"name": name, **grant._asdict(), "expires_in": None if life is None else int(life.total_seconds())}
        return read_record(wire.CreatedToken, self._request("POST", "tokens", body=body, repeatable=False))

    def tokens(self) -> list[Token]:
        return read_record(wire.Tokens, self._request("GET", "tokens")).tokens

    def rotate_token(self, name: str, overlap: timedelta, author: str) -> RotatedToken:
        body = {"name": name, "overlap": int(overlap.total_seconds())}
        return read_record(RotatedToken, self._request("POST", "rotations", body=body, repeatable=False))

    def revoke_token(self, given: str, author: str) -> Revocation:
        return read_record(Revocation, self._request("POST", "revocations", body={"token": given}, repeatable=False))

    def allowances(self) -> list[Allowance]:
        return read_record(wire.Allowances, self._request("GET", "allowances")).allowances

    def allow(self, environment: str, patterns: Collection[str], author: str) -> None:
        self._request("POST", "allowances", body={"environment": environment, "patterns": [*patterns]})

    def disallow(self, environment: str, patterns: Collection[str], author: str) -> None:
        query = [("environment", environment), *(("patterns", pattern) for pattern in patterns)]
        self._request("DELETE", "allowances", query, repeatable=False)

    def audit(self, query: AuditQuery) -> list[AuditEntry]:
        given = [(key, v.isoformat() if isinstance(v, datetime) else v) for key, v in query._asdict().items()]
        return read_record(wire.Audit, self._request("GET", "audit", given)).entries


class _RemoteChanges:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def protections(self) -> builtins.list[Protection]:
        return read_record(wire.Protections, self._request("GET", "protections")).protections

    def protect(self, environment: str, approvals: int, author: str) -> None:
        self._request("POST", "protections", body={"environment": environment, "approvals": approvals})

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        reply = self._request("GET", "changes", [("state", state), ("limit", limit)])
        return read_record(wire.ChangeRequests, reply).requests

    def get(self, id: int) -> ChangeRequest:
        return read_record(wire.Review, self._request("GET", f"changes/{id}", wait=_COMPARING_SECONDS))

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        """Approve. This is safe to retry, because one person's approval counts only once."""
        reply = self._request("POST", f"changes/{id}/approve", body={"effect": effect}, wait=_COMPARING_SECONDS)
        return read_record(wire.Review, reply)

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest:
        body = {"reason": _valid_unicode(reason)}
        return read_record(ChangeRequest, self._request("POST", f"changes/{id}/reject", body=body, repeatable=False))

    def comment(self, id: int, text: str, author: str) -> ChangeRequest:
        body = {"text": _valid_unicode(text)}
        return read_record(ChangeRequest, self._request("POST", f"changes/{id}/comments", body=body, repeatable=False))


class _RemoteWebhooks:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def add(self, name: str, address: str, events: Collection[str], author: str) -> tuple[Webhook, str]:
        body = {"name": name, "address": address, "events": [*events]}
        return read_record(wire.AddedWebhook, self._request("POST", "webhooks", body=body, repeatable=False))

    def all(self) -> list[Webhook]:
        return read_record(wire.Webhooks, self._request("GET", "webhooks")).webhooks

    def remove(self, name: str, author: str) -> None:
        check_name(name)
        self._request("DELETE", f"webhooks/{name}", repeatable=False)


class _RemoteState:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def read(self, owner: StateOwner, revision: int | None) -> builtins.list[StateValue]:
        query = [*owner._asdict().items(), ("revision", revision)]
        return read_record(wire.StateValues, self._request("GET", "state/current", query)).values

    def save(self, report: RunReport, changes: Collection[StateChange], author: str) -> builtins.list[StateValue]:
        """Save. This is safe to retry, because the store knows which run saved each value."""
        body = f'{{"report": {report_text(report)}, "changes": [{", ".join(map(wire.to_text, changes))}]}}'.encode()
        return read_record(wire.StateValues, self._request("POST", "state/save", body=body)).values

    def list(self, query: StateQuery) -> StateListing:
        return read_record(StateListing, self._request("GET", "state", query._asdict().items()))

    def set(self, owner: StateOwner, values: Mapping[str, str], author: str) -> StateListing:
        body = owner._asdict() | {"values": dict(values)}
        return read_record(StateListing, self._request("POST", "state/set", body=body, repeatable=False))

    def reset(self, owner: StateOwner, names: Collection[str], author: str) -> StateListing:
        body = owner._asdict() | {"names": [*names]}
        return read_record(StateListing, self._request("POST", "state/reset", body=body, repeatable=False))


class _RemoteRenames:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def names(self) -> StoredNames:
        return read_record(StoredNames, self._request("GET", "renames"))

    def register(self, renames: Sequence[StateRename], author: str) -> None:
        self._request("POST", "renames", body={"renames": [*map(self._body, renames)]})

    def cancel(self, rename: StateRename, author: str) -> None:
        self._request("POST", "renames/cancel", body=self._body(rename), repeatable=False)

    def move(self, rename: StateRename, author: str) -> int:
        reply = self._request("POST", "state/move", body=self._body(rename), repeatable=False)
        return read_record(wire.MovedState, reply).values

    @staticmethod
    def _body(rename: StateRename) -> dict[str, str]:
        return {"kind": rename.kind, "old": rename.old, "new": rename.new, "within": rename.within}


def _commit_details(authorship: Authorship) -> dict[str, Any]:
    texts = {name: getattr(authorship, name) for name in ("message", "git_commit", "git_author")}
    return {name: text and _valid_unicode(text) for name, text in texts.items()}


def _valid_unicode(text: str) -> str:
    """Replace the bytes that are not valid text. A command line can hold them, but JSON cannot."""
    return text.encode(errors="replace").decode()


def _is_reply_lost(refusal: Refusal) -> bool:
    return any(problem.code == NO_REPLY for problem in refusal.problems)
