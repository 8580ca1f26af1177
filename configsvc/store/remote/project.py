"""A project of a store, through its server.

Documents are checked against their hashes. When the reply to a change is lost, the history says whether it landed.
"""

import builtins
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from configsvc.documents.contents import PARTIAL
from configsvc.model.access import Allowance, AuditEntry, AuditQuery, Grant, Revocation, RunRecord, Token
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
from configsvc.model.webhooks import Webhook, check_name
from configsvc.store import wire
from configsvc.store import wire as records
from configsvc.store.remote.connection import NO_REPLY, Connection, reading, unreadable
from configsvc.store.wire import read_webhook

# A project's tokens, allowances and audit, through its server. The token says who acts, so `author` is not sent.


class RemoteAdmin:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def create_token(self, name: str, grant: Grant, life: timedelta | None, author: str) -> tuple[Token, str]:
        body = {"name": name, **grant._asdict(), "expires_in": None if life is None else int(life.total_seconds())}
        with reading(self._request("POST", "tokens", body=body, repeatable=False)) as found:
            return wire.read_token(found), found["token"]

    def tokens(self) -> list[Token]:
        with reading(self._request("GET", "tokens")) as found:
            return [wire.read_token(token) for token in found["tokens"]]

    def revoke_token(self, given: str, author: str) -> Revocation:
        with reading(self._request("POST", "revocations", body={"token": given}, repeatable=False)) as found:
            return Revocation(*(found[field] for field in Revocation._fields))

    def allowances(self) -> list[Allowance]:
        with reading(self._request("GET", "allowances")) as found:
            return [Allowance(item["environment"], item["pattern"]) for item in found["allowances"]]

    def allow(self, environment: str, patterns: Collection[str], author: str) -> None:
        self._request("POST", "allowances", body={"environment": environment, "patterns": [*patterns]})

    def disallow(self, environment: str, patterns: Collection[str], author: str) -> None:
        query = [("environment", environment), *(("patterns", pattern) for pattern in patterns)]
        self._request("DELETE", "allowances", query, repeatable=False)

    def record_runs(self, runs: Collection[RunRecord], author: str) -> None:
        self._request("POST", "runs", body={"runs": [run._asdict() for run in runs]}, repeatable=False)

    def audit(self, query: AuditQuery) -> list[AuditEntry]:
        given = [(key, v.isoformat() if isinstance(v, datetime) else v) for key, v in query._asdict().items()]
        with reading(self._request("GET", "audit", given)) as found:
            return [wire.read_audit_entry(entry) for entry in found["entries"]]


# A project's protections and change requests, through its server. The token says who acts, not `author`.

PUBLISHING_SECONDS = 120
"""On top of the timeout, as the server validates and compares a whole estate."""


class RemoteChanges:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def protections(self) -> builtins.list[Protection]:
        with reading(self._request("GET", "protections")) as found:
            return [Protection(*(item[field] for field in Protection._fields)) for item in found["protections"]]

    def protect(self, environment: str, approvals: int, author: str) -> None:
        self._request("POST", "protections", body={"environment": environment, "approvals": approvals})

    def list(self, state: str | None = None, limit: int = 50) -> builtins.list[ChangeRequest]:
        with reading(self._request("GET", "changes", [("state", state), ("limit", limit)])) as found:
            return [records.read_request(item) for item in found["requests"]]

    def get(self, id: int) -> ChangeRequest:
        with reading(self._request("GET", f"changes/{id}", wait=PUBLISHING_SECONDS)) as found:
            return records.read_request(found)

    def approve(self, id: int, effect: str | None, author: str) -> ChangeRequest:
        """It may be sent again, since one person's approval counts once."""
        reply = self._request("POST", f"changes/{id}/approve", body={"effect": effect}, wait=PUBLISHING_SECONDS)
        with reading(reply) as found:
            return records.read_request(found)

    def reject(self, id: int, reason: str, author: str) -> ChangeRequest:
        return self._say(f"changes/{id}/reject", "reason", reason)

    def comment(self, id: int, text: str, author: str) -> ChangeRequest:
        return self._say(f"changes/{id}/comments", "text", text)

    def _say(self, path: str, field: str, text: str) -> ChangeRequest:
        body = {field: text.encode(errors="replace").decode()}
        with reading(self._request("POST", path, body=body, repeatable=False)) as found:
            return records.read_request(found)


# A project's webhooks, through its server.


class RemoteWebhooks:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def add(self, name: str, address: str, events: Collection[str], author: str) -> tuple[Webhook, str]:
        body = {"name": name, "address": address, "events": [*events]}
        with reading(self._request("POST", "webhooks", body=body, repeatable=False)) as found:
            return read_webhook(found), found["secret"]

    def all(self) -> list[Webhook]:
        with reading(self._request("GET", "webhooks")) as found:
            return [read_webhook(webhook) for webhook in found["webhooks"]]

    def remove(self, name: str, author: str) -> None:
        check_name(name)
        self._request("DELETE", f"webhooks/{name}", repeatable=False)


_BACKUP_SECONDS = 600
_PUSH_ATTEMPTS = 3
_REVISIONS_SEARCHED = 50


class RemoteStore:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request
        self.admin = RemoteAdmin(connection)
        self.webhooks = RemoteWebhooks(connection)
        self.changes = RemoteChanges(connection)

    def head(self) -> Revision | None:
        with reading(self._request("GET", "head")) as found:
            return records.read_revision(found["head"]) if found["head"] else None

    def revision(self, at: str) -> Revision:
        with reading(self._request("GET", "revision", [("at", at)])) as found:
            return records.read_revision(found)

    def tree(self, revision: int) -> Tree:
        with reading(self._request("GET", f"revisions/{revision}/tree")) as found:
            return dict(found["documents"])

    def contents(self, revision: int, hashes: Collection[str]) -> dict[str, bytes]:
        with reading(self._request("POST", f"revisions/{revision}/contents", body={"hashes": [*hashes]})) as found:
            contents = {digest: records.read_document(found["contents"][digest]) for digest in hashes}
        if any(content_hash(content) != digest for digest, content in contents.items()):
            raise unreadable()
        return contents

    def secrets(self) -> frozenset[str]:
        with reading(self._request("GET", "secrets")) as found:
            return frozenset(found["secrets"])

    def sources(self, after: int) -> dict[str, int]:
        with reading(self._request("GET", "sources", [("after", after)])) as found:
            return dict(found["sources"])

    def push(
        self, parent: int, changes: Mapping[str, bytes | None], authorship: Authorship, source: str | None = None
    ) -> Published:
        """It is sent again only if the history lacks it. Even so it cannot land twice, as it names its parent."""
        documents = {path: None if new is None else records.document_record(new) for path, new in changes.items()}
        body: dict[str, Any] = _reason(authorship) | {"parent": parent, "changes": documents, "source": source}
        lost: list[Refusal] = []
        while len(lost) < _PUSH_ATTEMPTS:
            try:
                return self._publish("revisions", body)
            except Refusal as refusal:
                if _is_lost(refusal):
                    lost.append(refusal)
                if not lost:
                    raise
                try:
                    landed = self._landed(parent, changes, body["message"])
                except Refusal:
                    raise lost[-1] from None
                if landed:
                    return self._recovered(landed)
                if not _is_lost(refusal):
                    # With the head elsewhere it can no longer land. Otherwise the first may still be at work.
                    raise (refusal if refusal.problems[0].code == HEAD_MOVED else lost[-1]) from None
        raise lost[-1]

    def rollback(self, at: str, authorship: Authorship, environment: str | None, group: str | None) -> Published:
        """It names no parent, so it is never sent again."""
        body = _reason(authorship) | {"at": at, "environment": environment, "group": group}
        before = self.revision("head").number
        try:
            return self._publish("rollback", body)
        except Refusal as refusal:
            with suppress(Refusal):
                for revision, *_ in self.log(None, None, _REVISIONS_SEARCHED) if _is_lost(refusal) else ():
                    if revision.number > before and revision.message == body["message"]:
                        return self._recovered(revision)
            raise

    def preview_rollback(self, parent: int, at: str, environment: str | None, group: str | None) -> Published | None:
        query = {"parent": str(parent), "at": at, "environment": environment, "group": group}
        with reading(self._request("GET", "rollback", query.items(), wait=PUBLISHING_SECONDS)) as found:
            return records.read_published(found["preview"]) if found["preview"] else None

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
        wait = PUBLISHING_SECONDS if job or customer else 0
        with reading(self._request("GET", "revisions", query.items(), wait=wait)) as found:
            return [records.read_log_entry(entry) for entry in found["revisions"]]

    def blame(self, environment: str, group: str) -> list[Blamed]:
        with reading(self._request("GET", "blame", [("environment", environment), ("group", group)])) as found:
            removed = (records.read_blamed(row)._replace(removed=True) for row in found["removed"])
            return [*map(records.read_blamed, found["variables"]), *removed]

    def tag(self, name: str, at: str, author: str) -> Tag:
        with reading(self._request("POST", "tags", body={"name": name, "at": at})) as found:
            return records.read_tag(found)

    def tags(self) -> list[Tag]:
        with reading(self._request("GET", "tags")) as found:
            return [records.read_tag(tag) for tag in found["tags"]]

    def backup(self) -> bytes:
        """Of this project alone. It is not checked here."""
        return self._request("GET", "backup", wait=_BACKUP_SECONDS).content

    def _publish(self, path: str, body: Mapping[str, Any]) -> Published:
        reply = self._request("POST", path, body=body, repeatable=False, wait=PUBLISHING_SECONDS)
        try:
            with reading(reply) as found:
                return records.read_published(found)
        except Refusal as refusal:
            raise Refusal(refusal.problems[0]._replace(code=NO_REPLY)) from None

    def _landed(self, parent: int, changes: Mapping[str, bytes | None], message: str) -> Revision | None:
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

    def _recovered(self, revision: Revision) -> Published:
        sides = [("old", f"@{revision.number - 1}"), ("new", f"@{revision.number}")]
        message = f"The server's reply was lost, but its history has this change as revision {revision.number}."
        lost = Problem("reply-lost", message, warning=True)
        with suppress(Refusal), reading(self._request("GET", "diff", sides, wait=PUBLISHING_SECONDS)) as found:
            return Published(revision, True, records.read_diff(found), (lost,))
        message = "Its changes could not be fetched, so none are listed here."
        return Published(
            revision, True, Diff(), (lost, Problem(CHANGES_UNKNOWN, message, "See `ctx log`.", warning=True))
        )


def _reason(authorship: Authorship) -> dict[str, Any]:
    """A command line may hold bytes that are no text, and JSON cannot."""
    texts = {name: getattr(authorship, name) for name in ("message", "git_commit", "git_author")}
    lists = {name: list(items) for name in ("git_authors", "stands_on") if (items := getattr(authorship, name))}
    return {name: text and text.encode(errors="replace").decode() for name, text in texts.items()} | lists


def _is_lost(refusal: Refusal) -> bool:
    return any(problem.code == NO_REPLY for problem in refusal.problems)
