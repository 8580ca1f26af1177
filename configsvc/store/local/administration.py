"""Manage a project's tokens and allowances, and read its audit log."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256

from configsvc.db.access import Access
from configsvc.db.audit import Audit
from configsvc.db.history import History
from configsvc.db.people import People
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import (
    ACTIONS,
    ADMIN,
    COUNTED_ACTIONS,
    PERSON,
    Allowance,
    AuditEntry,
    AuditQuery,
    Caller,
    Grant,
    Revocation,
    RotatedToken,
    Token,
    token_in,
)
from configsvc.model.browser_login import LOGIN_PREFIX
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, Status, refuse_errors, unknown
from configsvc.store import wire
from configsvc.store.local.allowances import check_pattern, patterns_for, refuse_private_keys
from configsvc.store.local.context_history import ContextHistory
from configsvc.store.local.permissions import ADMINISTER, VIEW, grant_faults, require

_MAX_TOKEN_LIFE = timedelta(days=36_500)
_MAX_ENTRIES_PER_MINUTE = 10_000


def token_hash(text: str) -> str:
    """Return the hash that is stored for a token. A token is 256 random bits, so a fast hash is enough."""
    return sha256(text.encode(errors="replace")).hexdigest()


class Administration:
    def __init__(
        self,
        access: Access,
        people: People,
        audit: Audit,
        caller: Caller,
        clock: Callable[[], datetime],
        head_snapshot: Callable[[], Snapshot | None],
        history: History,
    ) -> None:
        self._access = access
        self._people = people
        self._audit = audit
        self._caller = caller
        self._clock = clock
        self._head_snapshot = head_snapshot
        self._history = history

    def create_token(
        self, name: str, grant: Grant, life: timedelta | None, author: str, secret: str | None = None
    ) -> tuple[Token, str]:
        """Create a token. It is random, unless the caller gives `secret`, the text after `ctx_`."""
        require(self._caller, ADMINISTER)
        refuse_errors(_token_problems(name, grant, life))
        grant = self.with_declared_names(grant)
        now, text = self._clock(), f"ctx_{secret or secrets.token_urlsafe(32)}"
        token = Token(name, grant, now, self._caller.name or author, now + life if life else None)
        detail = {
            key: value
            for key, value in wire.to_json(token).items()
            if value and key in ("name", "expires", *Grant._fields)
        }
        self._access.add_token(token_hash(text), token, self._audit_entry(author, "token-create", None, detail))
        return token, text

    def tokens(self) -> list[Token]:
        require(self._caller, ADMINISTER)
        return self._access.tokens()

    def rotate_token(self, name: str, overlap: timedelta, author: str) -> RotatedToken:
        require(self._caller, ADMINISTER)
        tokens = self._access.state().tokens
        old_hash = next((key for key, token in reversed(tokens.items()) if token.name == name), None)
        if old_hash is None:
            raise Refusal(_unknown("token", name, [token.name for token in tokens.values()]))
        old, now, text = tokens[old_hash], self._clock(), f"ctx_{secrets.token_urlsafe(32)}"
        if old.revoked:
            hint = "Revoke its name too if an earlier token still works, and create a new one."
            raise Refusal(Problem("revoked-token", f"The token {name} is revoked, so it cannot be rotated.", hint))
        if not timedelta(0) <= overlap <= _MAX_TOKEN_LIFE:
            raise Refusal(Problem("bad-token", "An overlap is at most 100 years.", status=Status.USAGE))
        created = max(now, old.created + timedelta(microseconds=1))  # The newest token of a name is the current one.
        expires = old.expires and created + (old.expires - old.created)
        token = Token(name, old.grant, created, self._caller.name or author, expires)
        old_expires = min(old.expires or now + overlap, now + overlap)
        detail: dict[str, Data] = {"name": name, "old_expires": old_expires.isoformat()}
        detail |= {"expires": expires.isoformat()} if expires else {}
        entry = self._audit_entry(author, "token-rotate", None, detail)
        self._access.rotate(old_hash, token_hash(text), token, now + overlap, entry)
        return RotatedToken(token, text, old_expires)

    def revoke_token(self, given: str, author: str) -> Revocation:
        require(self._caller, ADMINISTER)
        if given.startswith(PERSON):
            return self._revoke_person(given, author)
        tokens, now, text = self._access.state().tokens, self._clock(), token_in(given)
        hashed = text and token_hash(text)
        matches = [token for key, token in tokens.items() if key == hashed or token.name == given]
        if not matches and text and text.startswith(LOGIN_PREFIX):
            message = "That is a credential of `ctx login`, which is revoked by its person's name. It may still work."
            hint = "With it in CTX_TOKEN, `ctx whoami` gives the name. Then run `ctx token revoke oidc:NAME`."
            raise Refusal(Problem("unknown-token", message, hint))
        if not matches:
            raise Refusal(_unknown("token", given, [token.name for token in tokens.values()]))
        active = [token for token in tokens.values() if token.state(now) == "active"]
        token = next((token for token in matches if token in active), matches[-1])
        if token in active:
            entry = self._audit_entry(author, "token-revoke", None, {"name": token.name})
            self._access.revoke(token.name, now, entry, hashed)
        admins = [other for other in active if ADMIN in other.grant.roles]
        return Revocation(token.name, token.state(now), token in admins and all(a in matches for a in admins))

    def allowances(self) -> list[Allowance]:
        require(self._caller, ADMINISTER)
        return self._access.state().allowances

    def allow(self, environment: str, patterns: Collection[str], author: str) -> None:
        require(self._caller, ADMINISTER)
        refuse_private_keys(patterns)
        patterns = [*dict.fromkeys(map(check_pattern, patterns or [""]))]
        environment = self._declared_name(environment)
        self._access.allow(
            environment, patterns, self._audit_entry(author, "allow", environment, {"patterns": [*patterns]})
        )

    def disallow(self, environment: str, patterns: Collection[str], author: str) -> None:
        allowed = patterns_for(self.allowances(), environment)
        refuse_private_keys(patterns)
        refuse_errors(unknown("allowance", p, allowed, f"in {environment}") for p in patterns if p not in allowed)
        entry = self._audit_entry(author, "disallow", environment, {"patterns": [*patterns]})
        self._access.disallow(environment, patterns, entry)

    def audit(self, query: AuditQuery) -> list[AuditEntry]:
        require(self._caller, VIEW, query.environment)
        find = partial(self._audit.find, within=self._caller.grant)
        if query.job or query.customer:
            find = partial(ContextHistory(self._history, query.job, query.customer).audit, find=find)
        entries = _newest_entries(query, find)
        if not entries:
            refuse_errors(self._unknown_filters(query))
        return entries

    def with_declared_names(self, grant: Grant) -> Grant:
        """Return a grant with its environments as they are declared. Refuse an unknown environment or job."""
        grant = grant._replace(environments=tuple(map(self._declared_name, grant.environments)))
        if grant.jobs and (snapshot := self._head_snapshot()):
            refuse_errors(
                unknown("job", job, snapshot.job_names) for job in grant.jobs if job not in snapshot.job_names
            )
        return grant

    def _revoke_person(self, name: str, author: str) -> Revocation:
        people = self._people.all()
        if name not in people:
            raise Refusal(_unknown("person", name, people))
        self._people.revoke(people[name], self._audit_entry(author, "token-revoke", None, {"name": name}))
        return Revocation(name, "active", False)

    def _unknown_filters(self, query: AuditQuery) -> Iterator[Problem]:
        """Yield a problem for each filter that names nothing known.

        A name that was removed may still have entries. Only names that the caller may see are checked or suggested.
        """
        grant, snapshot = self._caller.grant, self._head_snapshot()
        known: dict[str, Collection[str]] = {"action": ACTIONS}
        if ADMIN in grant.roles:
            known["actor"] = [token.name for token in self.tokens()]
        if snapshot:
            environments = list(filter(grant.covers, snapshot.environment_names.values()))
            known |= {"environment": environments, "job": snapshot.job_names}
            if query.customer and not grant.is_scoped:
                known["customer"] = {name for environment in environments for name in snapshot.customers(environment)}
        for kind, names in known.items():
            name = getattr(query, kind)
            is_known = name in names or (kind == "environment" and name and name.casefold() in map(str.casefold, names))
            if name and not is_known and not self._audit.find(AuditQuery(limit=1)._replace(**{kind: name}), grant):
                yield _unknown(kind, name, names)

    def _declared_name(self, environment: str) -> str:
        """Return an environment's declared name, and refuse an unknown one.

        A misspelt name would grant nothing today, but would grant access once someone adds that environment.
        """
        snapshot = self._head_snapshot()
        return snapshot.environment(environment).name if snapshot else environment

    def _audit_entry(self, author: str, action: str, environment: str | None, detail: Mapping[str, Data]) -> AuditEntry:
        return AuditEntry(self._clock(), self._caller.name or author, action, environment, detail=detail)


def _unknown(kind: str, name: str, known: Collection[str]) -> Problem:
    """Report an unknown name. It is not quoted if it looks like a token, part of one, or another service's."""
    if re.search(r"ctx_[\w-]{8}|[\w-]{24}", name):
        return Problem(
            f"unknown-{kind}", f"This project has no such {kind}.", "The name is hidden because it looks like a token."
        )
    return unknown(kind, name, known)


def _token_problems(name: str, grant: Grant, life: timedelta | None) -> list[Problem]:
    checks = {
        "A token's name can have up to 100 letters, digits and ._@-.": not re.fullmatch(r"\w[\w.@-]{0,99}", name),
        "A token's name is shown and stored, so it cannot be a token.": token_in(name),
        "A token expires within 100 years, or never.": life is not None and not timedelta(0) < life <= _MAX_TOKEN_LIFE,
    }
    faults = [*(message for message, failed in checks.items() if failed), *grant_faults(grant, "token")]
    return [Problem("bad-token", message, status=Status.USAGE) for message in faults]


def _newest_entries(query: AuditQuery, find: Callable[[AuditQuery], list[AuditEntry]]) -> list[AuditEntry]:
    """Return the newest entries, sorting those with an exact time together with those counted by the minute.

    A counted entry goes as late in its minute as it can: just before the push that replaced its revision, or else last.
    """
    entries = find(query)
    is_truncated = bool(entries) and len(entries) == query.limit
    edge = entries[-1].time if is_truncated else query.since
    if edge and (is_truncated or edge != _start_of_minute(edge)) and not (query.until and query.until < edge):
        # The counted entries of that minute are stored as if they came before the edge.
        rest = find(query._replace(since=_start_of_minute(edge), until=edge, limit=_MAX_ENTRIES_PER_MINUTE))
        entries = [entry for entry in entries if entry.time > edge]
        entries += [e for e in rest if e.action in COUNTED_ACTIONS or not query.since or e.time >= query.since]
    pushes: defaultdict[datetime, dict[int, datetime]] = defaultdict(dict)
    for entry in entries:
        if entry.action in ("push", "rollback") and entry.revision:
            pushes[_start_of_minute(entry.time)][entry.revision] = entry.time

    def sort_key(entry: AuditEntry) -> tuple[datetime, bool, int]:
        if entry.action not in COUNTED_ACTIONS:
            return entry.time, True, 0
        later = (time for number, time in pushes[entry.time].items() if entry.revision and number > entry.revision)
        return min(later, default=entry.time + timedelta(minutes=1, microseconds=-1)), False, entry.revision or 0

    return sorted(entries, key=sort_key, reverse=True)[: query.limit]


def _start_of_minute(time: datetime) -> datetime:
    return time.replace(second=0, microsecond=0)
