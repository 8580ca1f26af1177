"""Decide how many approvals a change request needs, and which of its approvals count.

An approval counts while it is for the current effect and the approver could still give it. Once a request is closed,
its approvals stay as they were then. Each protected environment needs its own number of approvals, from people whose
scope covers it.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import TypeAlias

from configsvc.db.change_requests import Note, Reader, StoredRequest
from configsvc.model.access import OWNER, PERSON, WORKLOAD, Caller, Grant, Token
from configsvc.model.change_requests import OPEN, Approval, ChangeRequest, Comment, Protection
from configsvc.model.diff import Diff
from configsvc.review.diff.effect import affected_environments
from configsvc.store.local.permissions import APPROVE, covers, may

GroupGrant: TypeAlias = Callable[[Collection[str]], Grant | None]
"""Returns what a server's settings give to a member of these OpenID groups."""


class Approvals:
    """Holds a project's protections, tokens and people as one transaction read them."""

    def __init__(self, reader: Reader, now: datetime, group_grant: GroupGrant | None) -> None:
        self.protections = reader.protections()
        self._tokens = reader.tokens()
        self._people = reader.people()
        self._now = now
        self._group_grant = group_grant

    def match(self, name: str, others: Iterable[str]) -> str | None:
        """Return the first of the others who may be this person. Unverified names count, as a match only refuses."""
        own = self._names(name)
        return next((o for o in others if any(is_same_person(a, b) for b in self._names(o) for a in own)), None)

    def token_hash(self, caller: Caller) -> str:
        """Return the hash of the caller's token, or an empty string if the caller has none."""
        return next((hashed for hashed, token in self._tokens.items() if token.caller == caller), "")

    def may_review(self, grant: Grant, scope: Grant) -> bool:
        """Return whether a grant covers a scope. Of its protected environments, one is enough."""
        all_protected = {item.environment.casefold() for item in self.protections}
        protected = [name for name in scope.environments if name.casefold() in all_protected]
        rest = scope._replace(environments=tuple(name for name in scope.environments if name not in protected))
        return covers(grant, rest) and (not protected or any(map(grant.covers, protected)))

    def required_scope(self, stored: StoredRequest) -> Grant:
        """Return the scope that the approvers need, as far as it is known without comparing revisions."""
        return stored.reach._replace(environments=self._updated(stored).environments or stored.reach.environments)

    def request(self, stored: StoredRequest, effect: str | None = None, scope: Grant | None = None) -> ChangeRequest:
        """Return the request with its approvals and comments. By default the effect is the one last approved."""
        request = self._updated(stored) if scope is None else stored.request
        notes = [note for note in stored.notes if note.effect]
        if request.state != OPEN and len(stored.lapses) == len(notes):
            causes = list(stored.lapses)
        else:
            effect = notes[-1].effect if effect is None and notes else effect
            scope = scope or self.required_scope(stored)
            causes = self._lapse_causes(request, notes, effect, scope)
            if request.state == OPEN:
                given = [note for note, cause in zip(notes, causes, strict=True) if not cause]
                needed = len(given) + self._missing_approvals(given, scope)
                request = request._replace(required=max(request.required, needed))
        return request._replace(
            approvals=tuple(Approval(n.author, n.time, bool(c), c) for n, c in zip(notes, causes, strict=True)),
            comments=tuple(Comment(note.author, note.time, note.text) for note in stored.notes if not note.effect),
        )

    def why_not_allowed(self, note: Note, scope: Grant) -> str | None:
        """Return why the approver could not give this approval today, or None if they could."""
        if isinstance(grant := self._grant(note), str):
            return grant
        return None if self.may_review(grant, scope) else "the change is outside the approver's scope"

    def _missing_approvals(self, given: list[Note], scope: Grant) -> int:
        """Return how many more approvals are needed at least, so that each protected environment has its number."""
        grants = [grant for grant in map(self._grant, given) if not isinstance(grant, str)]
        affected = {name.casefold() for name in scope.environments}
        applicable = [item for item in self.protections if item.environment.casefold() in affected]
        missing = (item.approvals - sum(grant.covers(item.environment) for grant in grants) for item in applicable)
        return max([0, *missing])

    def _grant(self, note: Note) -> Grant | str:
        """Return the grant that an approver has today, or why they may not approve at all."""
        grant: Grant | None = OWNER.grant
        if token := self._token(note):
            if (state := token.state(self._now)) != "active":
                return "the token was revoked" if state == "revoked" else "the token has expired"
            grant = token.grant
        elif note.author.startswith(PERSON):
            if not (person := self._people.get(note.author)):
                return "the approver has to sign in again"
            if person.revoked and note.time <= person.revoked:
                return "the sign-in was revoked"
            grant = self._group_grant(person.groups) if self._group_grant else person.grant
        if not grant or not may(Caller(note.author, grant), APPROVE):
            return "the approver has lost that role"
        return grant

    def _lapse_causes(
        self, request: ChangeRequest, notes: list[Note], effect: str | None, scope: Grant
    ) -> list[str | None]:
        """Return, for each approval, why it does not count, or None if it does."""
        causes: list[str | None] = []
        counted: list[str] = []
        for note in notes:
            if request.state == OPEN and (cause := self.why_not_allowed(note, scope)):
                causes.append(cause)
            elif self.match(note.author, request.authors):
                causes.append("the approver is an author")
            elif note.effect != effect:
                causes.append("the effect has changed")
            elif self.match(note.author, counted):
                causes.append("the same person has approved already")
            else:
                causes.append(None)
                counted.append(note.author)
        return causes

    def _updated(self, stored: StoredRequest) -> ChangeRequest:
        """Return the request. An open one follows the protections added or removed since it was stored."""
        if stored.request.state != OPEN:
            return stored.request
        affected = {name.casefold() for name in (*stored.reach.environments, *stored.request.environments)}
        applicable = [item for item in self.protections if item.environment.casefold() in affected]
        return with_protections(stored.request, applicable)

    def _token(self, note: Note) -> Token | None:
        if note.token_hash is not None:
            return self._tokens.get(note.token_hash)
        # Stores before format 5 recorded only the name. Tokens are in the order of their creation.
        named = [token for token in self._tokens.values() if token.name == note.author and token.created <= note.time]
        return named[-1] if named else None

    def _names(self, name: str) -> tuple[str, ...]:
        """Return the names that someone goes by. A trust may accept a person's own JWT, whose subject names them."""
        if name.startswith(WORKLOAD):
            subject = name.removeprefix(WORKLOAD).partition(":")[2]
            return name, subject, *(person.name for person in self._people.values() if person.subject == subject)
        return (name, *person.aliases) if (person := self._people.get(name)) else (name,)


def applicable_protections(protections: Iterable[Protection], diff: Diff) -> list[Protection]:
    """Return the protections of the environments that a change affects."""
    names = {name.casefold() for name in affected_environments(diff)}
    return [item for item in protections if item.environment.casefold() in names]


def with_protections(request: ChangeRequest, applicable: list[Protection]) -> ChangeRequest:
    """Set a request's environments and required approvals. With no protection left, it still needs one approval."""
    required = max((protection.approvals for protection in applicable), default=1)
    return request._replace(environments=tuple(protection.environment for protection in applicable), required=required)


def is_same_person(one: str, other: str) -> bool:
    """Return whether two names may belong to one person, ignoring case, accents and punctuation.

    Each is a name, an e-mail address, or both as git writes them. A doubtful pair counts as one person, because that
    only asks for another approver.
    """
    (name, mailbox, domain), (other_name, other_mailbox, other_domain) = _split_identity(one), _split_identity(other)
    if one.casefold() == other.casefold() or (mailbox and (mailbox, domain) == (other_mailbox, other_domain)):
        return True
    return bool(name and name in (other_name, other_mailbox)) or bool(other_name and other_name == mailbox)


def _split_identity(text: str) -> tuple[str, str, str]:
    """Split an identity into its name, mailbox and domain."""
    # Windows writes an account as DOMAIN\name.
    text = re.sub(r"^[\w.-]+\\", "", text.removeprefix(PERSON))
    name, bracket, address = text.rpartition("<")
    if not bracket and "@" not in text:
        return _normalized(text), "", ""
    mailbox, _, domain = address.strip("> ").partition("@")
    # GitHub puts a number before the plus, and others put a label after it.
    return _normalized(name), _normalized(re.sub(r"^\d+\+", "", mailbox).partition("+")[0]), domain.casefold()


def _normalized(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
