"""A project's protections and change requests, through its server. The token says who acts, not `author`."""

import builtins

from configsvc.client import records
from configsvc.client.connection import Connection
from configsvc.client.replies import reading
from configsvc.model.requests import ChangeRequest, Protection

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
