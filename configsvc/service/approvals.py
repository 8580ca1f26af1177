"""Decide which approvals of a change request count.

An approval counts while it is for the present effect and its giver could still give it. Once a request is closed, its
approvals stay as they were then. Each protected environment needs its own number of approvals, from people whose scope
covers it.
"""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import TypeAlias

from configsvc.model.access import OWNER, PERSON, Caller, Grant, Token
from configsvc.model.requests import OPEN, Approval, ChangeRequest, Comment
from configsvc.service.people import is_same_person
from configsvc.service.permissions import APPROVE, covers, may
from configsvc.service.proposals import under
from configsvc.store.requests import Filed, Note, Reader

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
        guarded = {item.environment.casefold() for item in self.protections}
        protected = [name for name in scope.environments if name.casefold() in guarded]
        rest = scope._replace(environments=tuple(name for name in scope.environments if name not in protected))
        return covers(grant, rest) and (not protected or any(map(grant.covers, protected)))

    def required_scope(self, filed: Filed) -> Grant:
        """Return the scope that the approvers need, as far as it is known without comparing revisions."""
        return filed.reach._replace(environments=self._updated(filed).environments or filed.reach.environments)

    def request(self, filed: Filed, effect: str | None = None, scope: Grant | None = None) -> ChangeRequest:
        """Return the request with its approvals and comments. By default the effect is the one last approved."""
        request = self._updated(filed) if scope is None else filed.request
        notes = [note for note in filed.notes if note.effect]
        if request.state != OPEN and len(filed.lapses) == len(notes):
            causes = list(filed.lapses)
        else:
            effect = notes[-1].effect if effect is None and notes else effect
            scope = scope or self.required_scope(filed)
            causes = self._lapses(request, notes, effect, scope)
            if request.state == OPEN:
                given = [note for note, cause in zip(notes, causes, strict=True) if not cause]
                request = request._replace(required=max(request.required, len(given) + self._missing(given, scope)))
        return request._replace(
            approvals=tuple(Approval(n.author, n.time, bool(c), c) for n, c in zip(notes, causes, strict=True)),
            comments=tuple(Comment(note.author, note.time, note.text) for note in filed.notes if not note.effect),
        )

    def lost_right(self, note: Note, scope: Grant) -> str | None:
        """Return why the giver of an approval could not give it today, if they could not."""
        if isinstance(grant := self._grant(note), str):
            return grant
        return None if self.may_review(grant, scope) else "the change is outside the approver's scope"

    def _missing(self, given: list[Note], scope: Grant) -> int:
        """Return how many more approvals are needed at least, so that each protected environment has its number."""
        grants = [grant for grant in map(self._grant, given) if not isinstance(grant, str)]
        reached = {name.casefold() for name in scope.environments}
        guards = [item for item in self.protections if item.environment.casefold() in reached]
        return max([0, *(item.approvals - sum(grant.covers(item.environment) for grant in grants) for item in guards)])

    def _grant(self, note: Note) -> Grant | str:
        """Return the grant that the giver of an approval has today, or why they may not approve at all."""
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

    def _lapses(self, request: ChangeRequest, notes: list[Note], effect: str | None, scope: Grant) -> list[str | None]:
        causes: list[str | None] = []
        counted: list[str] = []
        for note in notes:
            if request.state == OPEN and (cause := self.lost_right(note, scope)):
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

    def _updated(self, filed: Filed) -> ChangeRequest:
        """An open request follows the protections that were added or lifted since it was stored."""
        if filed.request.state != OPEN:
            return filed.request
        reached = {name.casefold() for name in (*filed.reach.environments, *filed.request.environments)}
        return under(filed.request, [item for item in self.protections if item.environment.casefold() in reached])

    def _token(self, note: Note) -> Token | None:
        if note.token_hash is not None:
            return self._tokens.get(note.token_hash)
        # Stores before format 5 recorded only the name. Tokens are in the order of their creation.
        named = [token for token in self._tokens.values() if token.name == note.author and token.created <= note.time]
        return named[-1] if named else None

    def _names(self, name: str) -> tuple[str, ...]:
        return (name, *person.aliases) if (person := self._people.get(name)) else (name,)
