"""A project's tokens, allowances and audit."""

import re
import secrets
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from hashlib import sha256

from configsvc.model.access import ADMIN, ROLES, RUNNER, Allowance, AuditEntry, AuditQuery, Caller, Grant, Token
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, Status, refuse_errors, unknown
from configsvc.model.snapshot import Snapshot
from configsvc.service.allowances import check_pattern, patterns_for
from configsvc.service.permissions import ADMINISTER, VIEW, require
from configsvc.store.access import Access
from configsvc.store.audit import Audit

_LONGEST_LIFE = timedelta(days=36_500)


def token_hash(text: str) -> str:
    """A token is 256 random bits, so a quick hash is enough."""
    return sha256(text.encode(errors="replace")).hexdigest()


class Administration:
    def __init__(
        self,
        access: Access,
        audit: Audit,
        caller: Caller,
        clock: Callable[[], datetime],
        published: Callable[[], Snapshot | None],
    ) -> None:
        self._access = access
        self._audit = audit
        self._caller = caller
        self._clock = clock
        self._published = published

    def create_token(self, name: str, grant: Grant, life: timedelta | None, author: str) -> tuple[Token, str]:
        require(self._caller, ADMINISTER)
        refuse_errors(_bad_token(name, grant, life))
        grant = grant._replace(environments=tuple(map(self._spelled, grant.environments)))
        if grant.jobs and (snapshot := self._published()):
            refuse_errors(
                unknown("job", job, snapshot.job_names) for job in grant.jobs if job not in snapshot.job_names
            )
        now, text = self._clock(), f"ctx_{secrets.token_urlsafe(32)}"
        token = Token(name, grant, now, self._caller.name or author, now + life if life else None)
        detail = {
            key: value for key, value in token.record().items() if value and key in ("name", "expires", *Grant._fields)
        }
        self._access.add_token(token_hash(text), token, self._entry(author, "token-create", None, detail))
        return token, text

    def tokens(self) -> list[Token]:
        require(self._caller, ADMINISTER)
        return list(self._access.state().tokens.values())

    def revoke_token(self, name: str, author: str) -> None:
        if name not in (names := [token.name for token in self.tokens()]):
            raise Refusal(unknown("token", name, names))
        self._access.revoke(name, self._clock(), self._entry(author, "token-revoke", None, {"name": name}))

    def allowances(self) -> list[Allowance]:
        require(self._caller, ADMINISTER)
        return self._access.state().allowances

    def allow(self, environment: str, patterns: Collection[str], author: str) -> None:
        require(self._caller, ADMINISTER)
        for pattern in patterns or [""]:
            check_pattern(pattern)
        environment, patterns = self._spelled(environment), [*dict.fromkeys(patterns)]
        self._access.allow(environment, patterns, self._entry(author, "allow", environment, {"patterns": [*patterns]}))

    def disallow(self, environment: str, patterns: Collection[str], author: str) -> None:
        allowed = patterns_for(self.allowances(), environment)
        refuse_errors(unknown("allowance", p, allowed, f"in {environment}") for p in patterns if p not in allowed)
        entry = self._entry(author, "disallow", environment, {"patterns": [*patterns]})
        self._access.disallow(environment, patterns, entry)

    def audit(self, query: AuditQuery) -> list[AuditEntry]:
        require(self._caller, VIEW, query.environment)
        return self._audit.find(query, self._caller.grant)

    def _spelled(self, environment: str) -> str:
        """A misspelt name would grant nothing today, and something to whoever adds that environment."""
        snapshot = self._published()
        return snapshot.environment(environment).name if snapshot else environment

    def _entry(self, author: str, action: str, environment: str | None, detail: Mapping[str, Data]) -> AuditEntry:
        return AuditEntry(self._clock(), self._caller.name or author, action, environment, detail=detail)


def _bad_token(name: str, grant: Grant, life: timedelta | None) -> list[Problem]:
    faults = {
        "A token's name has up to 100 letters, digits and ._@-.": not re.fullmatch(r"\w[\w.@-]{0,99}", name),
        f"A token has one or more of the roles {', '.join(ROLES)}.": not grant.roles or set(grant.roles) - set(ROLES),
        "A runner's token needs --env.": RUNNER in grant.roles and not grant.environments,
        "An admin may do everything, so its token takes no scope.": ADMIN in grant.roles and grant.is_scoped,
        "A scope cannot hold an empty name.": "" in (*grant.environments, *grant.jobs, *grant.customers),
        "A token lives for up to 100 years, or for ever.": life is not None
        and not timedelta(0) < life <= _LONGEST_LIFE,
    }
    return [
        Problem("bad-token", message, status=Status.USAGE) for message, is_at_fault in faults.items() if is_at_fault
    ]
