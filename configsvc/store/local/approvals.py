"""Decide which approvals of a change request count.

An approval counts while it is for the present effect and its giver could still give it. Once a request is closed, its
approvals stay as they were then. Each protected environment needs its own number of approvals, from people whose scope
covers it.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TypeAlias

from configsvc.db.change_requests import Note, Reader, StoredRequest
from configsvc.model.access import OWNER, PERSON, Caller, Grant, Token
from configsvc.model.change_requests import OPEN, REJECTED, Approval, ChangeRequest, Comment
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import affected_environments
from configsvc.store.local.change_check import Prepared, under
from configsvc.store.local.permissions import APPROVE, covers, may
from configsvc.store.local.visibility import seen_problems, sees

# Whether two names are one person's. In doubt they are, since that only asks for another approver.


def is_same_person(one: str, other: str) -> bool:
    """Each is a name, an e-mail address, or both as git writes them. Case, accents and punctuation do not count."""
    (name, mailbox, domain), (other_name, other_mailbox, other_domain) = _parts(one), _parts(other)
    if one.casefold() == other.casefold() or (mailbox and (mailbox, domain) == (other_mailbox, other_domain)):
        return True
    return bool(name and name in (other_name, other_mailbox)) or bool(other_name and other_name == mailbox)


def _parts(text: str) -> tuple[str, str, str]:
    # Windows writes an account as DOMAIN\name.
    text = re.sub(r"^[\w.-]+\\", "", text.removeprefix(PERSON))
    name, bracket, address = text.rpartition("<")
    if not bracket and "@" not in text:
        return _folded(text), "", ""
    mailbox, _, domain = address.strip("> ").partition("@")
    # GitHub puts a number before the plus, and others put a label after it.
    return _folded(name), _folded(re.sub(r"^\d+\+", "", mailbox).partition("+")[0]), domain.casefold()


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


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

    def required_scope(self, filed: StoredRequest) -> Grant:
        """Return the scope that the approvers need, as far as it is known without comparing revisions."""
        return filed.reach._replace(environments=self._updated(filed).environments or filed.reach.environments)

    def request(self, filed: StoredRequest, effect: str | None = None, scope: Grant | None = None) -> ChangeRequest:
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

    def _updated(self, filed: StoredRequest) -> ChangeRequest:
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


# The part of a change request that a caller with a scope may see.
# A caller sees a request if their scope covers a protected environment that it reaches. What it does elsewhere stays
# hidden, and so does other people's text about it, which may speak of any part.

_HIDDEN = "(outside your scope)"
_PARTIAL = Problem(
    "partly-shown",
    "This request also changes environments outside your scope, which are not shown.",
    warning=True,
)


def sees_whole(grant: Grant, filed: StoredRequest) -> bool:
    return not grant.is_scoped or (covers(grant, filed.reach) and all(sees(grant, path) for path in filed.subjects))


def sees_part(grant: Grant, filed: StoredRequest, approvals: Approvals) -> bool:
    if sees_whole(grant, filed):
        return True
    anywhere = grant._replace(environments=())
    scope = approvals.required_scope(filed)
    is_covered = bool(scope.environments) and approvals.may_review(grant, scope)
    return is_covered and all(sees(anywhere, path) for path in filed.subjects)


def seen_request(caller: Caller, filed: StoredRequest, request: ChangeRequest) -> ChangeRequest:
    request = request._replace(environments=tuple(filter(caller.grant.covers, request.environments)))
    if sees_whole(caller.grant, filed):
        return request

    def seen(text: str, author: str | None) -> str:
        return text if author == caller.name or not text else _HIDDEN

    return request._replace(
        description=seen(request.description, request.author),
        reason=seen(request.reason or "", request.closed_by) if request.state == REJECTED else request.reason,
        comments=tuple(comment._replace(text=seen(comment.text, comment.author)) for comment in request.comments),
    )


def seen_effect(caller: Caller, prepared: Prepared) -> tuple[Diff, tuple[Problem, ...]]:
    """Return the diff and the warnings, without those of environments outside the caller's scope."""
    diff, is_own = prepared.diff, caller.grant.covers
    pairs = tuple(pair for pair in diff.environments if is_own(pair[1]))
    diff, warnings = diff._replace(environments=pairs, unchanged={}), seen_problems(caller, list(prepared.warnings))
    if all(map(is_own, affected_environments(diff))):
        return diff, tuple(warnings)
    declarations = (
        item._replace(environments=own)
        for item in diff.declarations
        if (own := tuple(filter(is_own, item.environments))) or not item.environments
    )
    part = diff._replace(
        changes=tuple(change for change in diff.changes if is_own(change.environment)),
        declarations=tuple(declarations),
        jobs=compare(prepared.part.old, prepared.part.new, pairs, intermediates=True).jobs,
    )
    return part, (_PARTIAL, *warnings)


@contextmanager
def hiding_problems(caller: Caller) -> Iterator[None]:
    """Keep a refusal from quoting anything outside the caller's scope."""
    try:
        yield
    except Refusal as refusal:
        message = "This request cannot be published, because of a conflict or an error outside your scope."
        problems = [Problem("invalid-elsewhere", message, "Ask its author to pull, and then push again.")]
        with suppress(Refusal):
            problems = seen_problems(caller, refusal.problems)
        raise Refusal(*problems) from None
