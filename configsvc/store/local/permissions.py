"""Check what a caller's roles and scope allow. A refusal is the same whether or not the thing asked for exists."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from configsvc.model.access import ADMIN, APPROVER, EDITOR, PERSON, ROLES, RUNNER, VIEWER, WORKLOAD, Caller, Grant
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Selection
from configsvc.review.diff.effect import affected_environments

FETCH, VIEW, EDIT, ADMINISTER = "fetch contexts", "view the project", "make changes", "administer the project"
APPROVE, COMMENT = "approve or reject others' changes", "take part in reviews"

_ROLES = {
    FETCH: (RUNNER,),
    VIEW: (VIEWER, EDITOR, APPROVER),
    EDIT: (EDITOR,),
    APPROVE: (APPROVER,),
    COMMENT: (EDITOR, APPROVER),
    ADMINISTER: (),
}
_ROLES_WITH_ADMIN = {action: frozenset((ADMIN, *roles)) for action, roles in _ROLES.items()}


def grant_faults(grant: Grant, holder: str, roles: Sequence[str] = ROLES) -> list[str]:
    """Return why a token or a trust cannot have this grant."""
    checks = {
        f"A {holder} needs one or more of the roles {', '.join(roles)}.": not grant.roles or {*grant.roles} - {*roles},
        f"A runner's {holder} needs --env.": RUNNER in grant.roles and not grant.environments,
        f"An admin may do everything, so its {holder} cannot have a scope.": ADMIN in grant.roles and grant.is_scoped,
        "A scope cannot hold an empty name.": "" in (*grant.environments, *grant.jobs, *grant.customers),
    }
    return [message for message, failed in checks.items() if failed]


def may(caller: Caller, action: str) -> bool:
    """Return whether one of the caller's roles allows an action, ignoring the scope."""
    if action == APPROVE and (caller.name or "").startswith(WORKLOAD):
        return False
    return not _ROLES_WITH_ADMIN[action].isdisjoint(caller.grant.roles)


def may_in(caller: Caller, action: str, selection: Selection) -> bool:
    """Return whether the caller's roles and scope allow an action on a selection."""
    try:
        require_selection(caller, action, selection)
    except Refusal:
        return False
    return True


def require(caller: Caller, action: str, environment: str | None = None) -> None:
    """Refuse unless the caller has a role for the action, and a scope that covers the environment."""
    if not may(caller, action):
        hint = f"This needs the role {' or '.join(_ROLES[action]) or ADMIN}."
        if action == FETCH and may(caller, VIEW):
            hint += " To look at values, add --mask or use `ctx show`; to try your own files, add --draft."
        if action == APPROVE and (caller.name or "").startswith(WORKLOAD):
            hint = "A workload is not a person, so no role lets it."
        raise denied(f"may not {action}", hint, caller)
    if environment is not None and not caller.grant.covers(environment):
        raise denied("is not for that environment", f"It is for {', '.join(caller.grant.environments)}.", caller)


def require_reading(caller: Caller, environment: str | None = None) -> None:
    """Refuse a caller who may neither fetch nor view. Runs and state are open to both."""
    require(caller, FETCH if may(caller, FETCH) else VIEW, environment)


def require_tagging(caller: Caller) -> None:
    """Refuse a scoped caller. A tag never moves, so its creator decides what every runner gets under that name."""
    require(caller, EDIT)
    if caller.grant.is_scoped:
        raise denied("may not tag", "A tag applies to the whole project, so it needs a token without a scope.", caller)


def require_selection(caller: Caller, action: str, selection: Selection) -> None:
    """Refuse unless the caller may take the action for this environment, job and customer."""
    require(caller, action, selection.environment)
    if caller.grant.is_narrow:
        require_job_and_customer(caller, selection.job, selection.customer)
        if selection.groups:
            raise denied("cannot ask by group", "It is for certain jobs or customers.", caller)


def require_job_and_customer(caller: Caller, job: str | None, customer: str | None) -> None:
    """Refuse a caller who is limited to certain jobs or customers and does not name one of them."""
    for kind, scope, named in (("job", caller.grant.jobs, job), ("customer", caller.grant.customers, customer)):
        if scope and named not in scope:
            raise denied(f"must name one of its {kind}s", f"They are: {', '.join(scope)}.", caller)


def require_effect(caller: Caller, diff: Diff) -> None:
    """Refuse a change whose effect goes beyond the caller's scope, whichever files it edits."""
    if not covers(caller.grant, affected_scope(diff)):
        raise beyond_scope(caller)


def affected_scope(diff: Diff) -> Grant:
    """Return the environments, jobs and customers that a change affects. An empty name means all of them."""
    # A rollout needs the scope that setting its values needs, and that of all whom its stages name.
    versions = [version for rollout in diff.rollouts for version in (rollout.old, rollout.new) if version]
    owners = [(each.job, each.customer) for each in diff.all_changes] + [(v.job, v.customer) for v in versions]
    jobs = {*diff.jobs, *(job or "" for job, _ in owners)}
    customers = {customer or "" for _, customer in owners}
    for stage in (stage for version in versions for stage in version.stages):
        jobs.update(stage.jobs)
        customers.update(stage.customers)
    for item in diff.declarations:
        jobs.add(item.name.partition("/")[0] if item.what == "instance" else item.schema.partition("jobs/")[2])
        customers.add(item.name if item.what == "customer" else "")
    return Grant((), *(tuple(sorted(names)) for names in (affected_environments(diff), jobs, customers)))


def covers(grant: Grant, affected: Grant) -> bool:
    """Return whether a grant's scope includes everything that a change affects."""
    scopes = (grant.jobs, affected.jobs), (grant.customers, affected.customers)
    return all(map(grant.covers, affected.environments)) and all(set(names) <= set(own) for own, names in scopes if own)


def beyond_scope(caller: Caller) -> Refusal:
    hint = "A schema or a parent environment is shared: a change to it affects everything that uses it."
    return denied("may not make this change, which has effects beyond its scope", hint, caller)


def expired_before_run(caller: Caller) -> Refusal:
    message = f"The JWT of {caller.name} has expired, so it can only finish the runs that it began."
    return Refusal(Problem("unauthenticated", message, "Get a new one from the platform.", status=Status.DENIED))


def denied(what: str, hint: str, caller: Caller) -> Refusal:
    who = caller.name if (caller.name or "").startswith((PERSON, WORKLOAD)) else f"The token {caller.name}"
    return Refusal(Problem("forbidden", f"{who} {what}.", hint, status=Status.DENIED))


@contextmanager
def hiding_other_names(caller: Caller) -> Iterator[None]:
    """Stop a scoped caller from learning other names through the suggestions in a refusal."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(*(without_names(caller.grant, problem) for problem in refusal.problems)) from None


def without_names(grant: Grant, problem: Problem) -> Problem:
    """Remove the parts of a problem that may name something outside the scope."""
    listed = {"unknown-environment": grant.environments, "unknown-job": grant.jobs, "unknown-customer": grant.customers}
    if listed.get(problem.code) or (grant.is_scoped and problem.code == "not-in-environment"):
        return problem._replace(hint="")
    if grant.is_scoped and problem.code in ("not-distinct", "shared-secret", "shared-change", "inherited-change"):
        hint = "Set the old values in the environment itself." if problem.code == "inherited-change" else problem.hint
        return problem._replace(message="It conflicts with something else in the project.", hint=hint)
    if grant.is_narrow and problem.code in ("override-conflict", "missing-value", "unknown-group"):
        return problem._replace(message="It is invalid for some job or customer.", hint="", context=None)
    return problem._replace(context=None) if grant.is_narrow else problem
