"""What each role may do, and where its scope ends. A refusal here is the same whether or not its subject exists."""

from collections.abc import Iterator
from contextlib import contextmanager

from configsvc.model.access import ADMIN, APPROVER, EDITOR, PERSON, RUNNER, VIEWER, Caller, Grant
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Selection
from configsvc.review.diff.effect import affected_environments

FETCH, VIEW, EDIT, ADMINISTER = "fetch contexts", "view", "change", "administer"
APPROVE, COMMENT = "approve or reject others' changes", "take part in reviews"

_ROLES = {
    FETCH: (RUNNER,),
    VIEW: (VIEWER, EDITOR, APPROVER),
    EDIT: (EDITOR,),
    APPROVE: (APPROVER,),
    COMMENT: (EDITOR, APPROVER),
    ADMINISTER: (),
}


def may(caller: Caller, action: str) -> bool:
    return any(role in (ADMIN, *_ROLES[action]) for role in caller.grant.roles)


def may_in(caller: Caller, action: str, selection: Selection) -> bool:
    try:
        require_selection(caller, action, selection)
    except Refusal:
        return False
    return True


def require(caller: Caller, action: str, environment: str | None = None) -> None:
    if not may(caller, action):
        hint = f"It takes the role {' or '.join(_ROLES[action]) or ADMIN}."
        if action == FETCH and may(caller, VIEW):
            hint += " To look at values, use `ctx show` or `ctx diff`; to try your own files, add --draft."
        raise denied(f"may not {action}", hint, caller)
    if environment is not None and not caller.grant.covers(environment):
        raise denied("is not for that environment", f"It is for {', '.join(caller.grant.environments)}.", caller)


def require_tagging(caller: Caller) -> None:
    """A tag never moves, so whoever takes a name decides what every runner gets under it."""
    require(caller, EDIT)
    if caller.grant.is_scoped:
        raise denied("may not tag", "A tag holds for the whole project, so it takes a token without a scope.", caller)


def require_selection(caller: Caller, action: str, selection: Selection) -> None:
    require(caller, action, selection.environment)
    grant = caller.grant
    for kind, scope, named in (("job", grant.jobs, selection.job), ("customer", grant.customers, selection.customer)):
        if scope and named not in scope:
            raise denied(f"must name one of its {kind}s", f"They are: {', '.join(scope)}.", caller)
    if grant.is_narrow and selection.groups:
        raise denied("cannot ask by group", "It is for certain jobs or customers.", caller)


def require_effect(caller: Caller, diff: Diff) -> None:
    """Permission follows what a change does, not the names of its files."""
    if not covers(caller.grant, reach_of(diff)):
        raise beyond_scope(caller)


def reach_of(diff: Diff) -> Grant:
    """Whom a change concerns. An empty name stands for all jobs, or all customers."""
    jobs = {*diff.jobs, *(change.job or "" for change in diff.changes)}
    customers = {change.customer or "" for change in diff.changes}
    for item in diff.declarations:
        jobs.add(item.name.partition("/")[0] if item.what == "instance" else item.schema.partition("jobs/")[2])
        customers.add(item.name if item.what == "customer" else "")
    return Grant((), *(tuple(sorted(names)) for names in (affected_environments(diff), jobs, customers)))


def covers(grant: Grant, reach: Grant) -> bool:
    scopes = (grant.jobs, reach.jobs), (grant.customers, reach.customers)
    return all(map(grant.covers, reach.environments)) and all(set(names) <= set(own) for own, names in scopes if own)


def beyond_scope(caller: Caller) -> Refusal:
    hint = "A schema or a parent environment is shared: a change to it reaches all who use it."
    return denied("may not make this change, which reaches beyond its scope", hint, caller)


def denied(what: str, hint: str, caller: Caller) -> Refusal:
    who = caller.name if (caller.name or "").startswith(PERSON) else f"The token {caller.name}"
    return Refusal(Problem("forbidden", f"{who} {what}.", hint, status=Status.DENIED))


@contextmanager
def discreetly(caller: Caller) -> Iterator[None]:
    """Keeps a scoped caller from learning other names through the suggestions in a refusal."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(*(without_names(caller.grant, problem) for problem in refusal.problems)) from None


def without_names(grant: Grant, problem: Problem) -> Problem:
    listed = {"unknown-environment": grant.environments, "unknown-job": grant.jobs, "unknown-customer": grant.customers}
    if listed.get(problem.code) or (grant.is_scoped and problem.code == "not-in-environment"):
        return problem._replace(hint="")
    if grant.is_scoped and problem.code in ("not-distinct", "shared-secret", "shared-change", "inherited-change"):
        hint = "Set the old values in the environment itself." if problem.code == "inherited-change" else problem.hint
        return problem._replace(message="It conflicts with something else in the project.", hint=hint)
    if grant.is_narrow and problem.code in ("override-conflict", "missing-value", "unknown-group"):
        return problem._replace(message="It is invalid for some job or customer.", hint="", context=None)
    return problem._replace(context=None) if grant.is_narrow else problem
