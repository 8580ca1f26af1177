"""What a runner asks for: a whole context, one value, or where a value came from."""

from enum import Enum

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner, Server
from configsvc.model.passwords import holds_password
from configsvc.model.problems import OPEN_PASSWORD, Problem, Refusal, Status
from configsvc.model.values import Context
from configsvc.resolve.context import context_of
from configsvc.resolve.plan import Plan, Selection


class Secrets(Enum):
    """What the caller will do with a secret, which decides whether it is worth reading."""

    REVEAL = "reveal"
    MASK = "mask"
    REFUSE = "refuse"
    REFUSE_PASSWORDS = "refuse passwords"
    """Also refuse a password that an older revision holds inside a value that is not secret."""


def export(planner: Planner, selection: Selection, run: Run, secrets: Secrets, qualify: bool = False) -> Context:
    """The whole, valid context; or a Refusal with every problem."""
    plan = run.override(planner.plan(selection))
    return resolve_context(planner, planner.checked(plan), list(plan.entries), run, secrets, qualify)


def server_of(planner: Planner) -> Server | None:
    return planner if isinstance(planner, Server) else None


def resolve_context(
    planner: Planner, plan: Plan, keys: list[str], run: Run, secrets: Secrets, qualify: bool
) -> Context:
    evaluation = run.evaluate(plan, keys, leases=secrets is Secrets.REVEAL, server=server_of(planner))
    context = context_of(plan, evaluation, qualify)
    held = context.secrets
    if secrets is Secrets.REFUSE_PASSWORDS and any(warning.code == OPEN_PASSWORD for warning in context.warnings):
        held = [name for name, value in context.values.items() if value.secret or holds_password(value.reveal())]
    if secrets in (Secrets.REFUSE, Secrets.REFUSE_PASSWORDS) and held:
        message = f"Secrets reach standard output only when asked for, and this holds {', '.join(held)}."
        hint = "Add --reveal to print them or --mask to hide them. `ctx export -o FILE` writes a private file."
        raise Refusal(Problem("holds-secret", message, hint, environment=context.environment, status=Status.USAGE))
    return context.masked() if secrets is Secrets.MASK else context
