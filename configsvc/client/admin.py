"""A project's tokens, allowances and audit, through its server. The token says who acts, so `author` is not sent."""

from collections.abc import Collection
from datetime import datetime, timedelta

from configsvc.client import records
from configsvc.client.connection import Connection
from configsvc.client.replies import reading
from configsvc.model.access import Allowance, AuditEntry, AuditQuery, Grant, Revocation, RunRecord, Token


class RemoteAdmin:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def create_token(self, name: str, grant: Grant, life: timedelta | None, author: str) -> tuple[Token, str]:
        body = {"name": name, **grant._asdict(), "expires_in": None if life is None else int(life.total_seconds())}
        with reading(self._request("POST", "tokens", body=body, repeatable=False)) as found:
            return records.read_token(found), found["token"]

    def tokens(self) -> list[Token]:
        with reading(self._request("GET", "tokens")) as found:
            return [records.read_token(token) for token in found["tokens"]]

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
            return [records.read_audit_entry(entry) for entry in found["entries"]]
