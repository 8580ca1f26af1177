"""The part of a change request that a caller with a scope may see.

A caller sees a request if their scope covers a protected environment that it reaches. What it does elsewhere stays
hidden, and so does other people's text about it, which may speak of any part.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from configsvc.model.access import Caller, Grant
from configsvc.model.changes import Diff
from configsvc.model.problems import Problem, Refusal
from configsvc.model.requests import REJECTED, ChangeRequest
from configsvc.review.diff import compare
from configsvc.review.effects import reached
from configsvc.service.approvals import Approvals
from configsvc.service.permissions import covers
from configsvc.service.publishing import Prepared
from configsvc.service.visibility import seen_problems, sees
from configsvc.store.requests import Filed

_HIDDEN = "(outside your scope)"
_PARTIAL = Problem(
    "partly-shown",
    "This request also changes environments outside your scope, which are not shown.",
    warning=True,
)


def sees_whole(grant: Grant, filed: Filed) -> bool:
    return not grant.is_scoped or (covers(grant, filed.reach) and all(sees(grant, path) for path in filed.subjects))


def sees_part(grant: Grant, filed: Filed, approvals: Approvals) -> bool:
    if sees_whole(grant, filed):
        return True
    anywhere = grant._replace(environments=())
    scope = approvals.required_scope(filed)
    is_covered = bool(scope.environments) and approvals.may_review(grant, scope)
    return is_covered and all(sees(anywhere, path) for path in filed.subjects)


def seen_request(caller: Caller, filed: Filed, request: ChangeRequest) -> ChangeRequest:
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
    if all(map(is_own, reached(diff))):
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
