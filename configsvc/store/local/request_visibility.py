"""Limit a change request to the part that a scoped caller may see.

A caller sees a request if their scope covers a protected environment that it affects. What it does elsewhere stays
hidden. So does other people's text about it, which may mention any part.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from configsvc.db.change_requests import StoredRequest
from configsvc.model.access import Caller, Grant
from configsvc.model.change_requests import REJECTED, ChangeRequest
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import affected_environments
from configsvc.review.diff.refactoring.summary import with_refactoring
from configsvc.store.local.approvals import Approvals
from configsvc.store.local.change_check import CheckedChange
from configsvc.store.local.permissions import covers
from configsvc.store.local.visibility import can_see, visible_problems, without_hidden_rollouts

_HIDDEN = "(outside your scope)"
_PARTLY_SHOWN = Problem(
    "partly-shown",
    "This request also changes environments outside your scope, which are not shown.",
    warning=True,
)


def can_see_all(grant: Grant, stored: StoredRequest) -> bool:
    """Return whether everything that a request edits and affects is within a scope."""
    return not grant.is_scoped or (
        covers(grant, stored.reach) and all(can_see(grant, path) for path in stored.subjects)
    )


def can_see_part(grant: Grant, stored: StoredRequest, approvals: Approvals) -> bool:
    """Return whether a caller with this grant may see the request at all."""
    if can_see_all(grant, stored):
        return True
    anywhere = grant._replace(environments=())
    scope = approvals.required_scope(stored)
    is_covered = bool(scope.environments) and approvals.may_review(grant, scope)
    return is_covered and all(can_see(anywhere, path) for path in stored.subjects)


def visible_request(caller: Caller, stored: StoredRequest, request: ChangeRequest) -> ChangeRequest:
    """Return the request without the environments and the text that the caller may not see."""
    request = request._replace(environments=tuple(filter(caller.grant.covers, request.environments)))
    if can_see_all(caller.grant, stored):
        return request

    def visible(text: str, author: str | None) -> str:
        return text if author == caller.name or not text else _HIDDEN

    return request._replace(
        description=visible(request.description, request.author),
        reason=visible(request.reason or "", request.closed_by) if request.state == REJECTED else request.reason,
        comments=tuple(comment._replace(text=visible(comment.text, comment.author)) for comment in request.comments),
    )


def visible_effect(caller: Caller, checked: CheckedChange) -> tuple[Diff, tuple[Problem, ...]]:
    """Return the diff and the warnings, without those of environments outside the caller's scope."""
    diff, in_scope = without_hidden_rollouts(caller.grant, checked.diff, checked.old, checked.new), caller.grant.covers
    pairs = tuple(pair for pair in diff.environments if in_scope(pair[1]))
    diff = diff._replace(environments=pairs, unchanged={})
    warnings = visible_problems(caller, list(checked.warnings), checked.old, checked.new)
    if all(map(in_scope, affected_environments(diff))):
        return with_refactoring(checked.part.old, checked.part.new, diff), tuple(warnings)
    declarations = (
        item._replace(environments=own)
        for item in diff.declarations
        if (own := tuple(filter(in_scope, item.environments))) or not item.environments
    )
    part = diff._replace(
        changes=tuple(change for change in diff.changes if in_scope(change.environment)),
        declarations=tuple(declarations),
        rollouts=tuple(rollout for rollout in diff.rollouts if in_scope(rollout.environment)),
        jobs=compare(checked.part.old, checked.part.new, pairs, intermediates=True).jobs,
    )
    return part, (_PARTLY_SHOWN, *warnings)


@contextmanager
def hiding_problems(caller: Caller) -> Iterator[None]:
    """Keep a refusal from quoting anything outside the caller's scope."""
    try:
        yield
    except Refusal as refusal:
        message = "This request cannot be published, because of a conflict or an error outside your scope."
        problems = [Problem("invalid-elsewhere", message, "Ask its author to pull, and then push again.")]
        with suppress(Refusal):
            problems = visible_problems(caller, refusal.problems)
        raise Refusal(*problems) from None
