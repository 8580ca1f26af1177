"""Resolve and validate a whole context, for `ctx export` and `configsvc.fetch`."""

from enum import Enum

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner, Server
from configsvc.model.passwords import holds_password
from configsvc.model.problems import OPEN_PASSWORD, Problem, Refusal, Status
from configsvc.model.values import Context
from configsvc.resolve.context import context_of
from configsvc.resolve.plan import Plan, Selection


class Secrets(Enum):
    """What the caller will do with secrets. This decides whether Vault is asked to create credentials."""

    REVEAL = "reveal"
    MASK = "mask"
    REFUSE = "refuse"
    REFUSE_PASSWORDS = "refuse passwords"
    """Also refuse a password that an older revision holds inside a value that is not secret."""
    SKIP = "skip"
    """Leave out every secret, without reading any."""


def export(planner: Planner, selection: Selection, run: Run, secrets: Secrets, qualify: bool = False) -> Context:
    """Return the whole, valid context, or raise Refusal with every problem."""
    plan = run.override(planner.plan(selection))
    if secrets is not Secrets.SKIP:
        return resolve_context(planner, planner.checked(plan), list(plan.entries), run, secrets, qualify)
    from configsvc.resolve.skip_secrets import without_open_passwords, without_secrets

    plan = without_secrets(plan, qualify)
    return without_open_passwords(
        resolve_context(planner, planner.checked(plan), list(plan.entries), run, secrets, qualify)
    )


def server_of(planner: Planner) -> Server | None:
    """Return the planner if it can also read references on a server."""
    return planner if isinstance(planner, Server) else None


def resolve_context(
    planner: Planner, plan: Plan, keys: list[str], run: Run, secrets: Secrets, qualify: bool
) -> Context:
    """Read the references that `keys` need, evaluate the plan, and reveal, mask or refuse its secrets."""
    evaluation = run.evaluate(plan, keys, leases=secrets is Secrets.REVEAL, server=server_of(planner))
    context = context_of(plan, evaluation, qualify)
    secret_names = context.secrets
    if secrets is Secrets.REFUSE_PASSWORDS and any(warning.code == OPEN_PASSWORD for warning in context.warnings):
        secret_names = [
            name for name, value in context.values.items() if value.secret or holds_password(value.reveal())
        ]
    if secrets in (Secrets.REFUSE, Secrets.REFUSE_PASSWORDS) and secret_names:
        message = f"Secrets are printed only on request, and this output would contain {', '.join(secret_names)}."
        hint = "Add --reveal to print them or --mask to hide them. `ctx export -o FILE` writes a private file."
        raise Refusal(Problem("holds-secret", message, hint, environment=context.environment, status=Status.USAGE))
    return context.masked() if secrets is Secrets.MASK else context
