"""Leave the secrets out of a context. They are removed from its plan, so none of their references is read."""

from configsvc.model.definitions import inputs
from configsvc.model.passwords import holds_password
from configsvc.model.problems import OPEN_PASSWORD
from configsvc.model.values import Context
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Plan, restrict_plan
from configsvc.resolve.secrecy import secret_keys


def without_secrets(plan: Plan, qualify: bool) -> Plan:
    """Remove the secrets, the values computed from them, and their rules. The run's overrides must be applied first."""
    secrets = secret_keys(plan.entries, evaluation_order(plan.entries)[0])

    def written_as(name: str, key: str) -> str:
        return plan.entries[key].variable.qualified_name if qualify else name

    # Where two variables share a name, the plain one must not stand in for the secret.
    names = {
        written_as(name, key) for name, key in plan.selected if key in secrets and plan.entries[key].variable.export
    }
    selected = [(name, key) for name, key in plan.selected if key not in secrets and written_as(name, key) not in names]
    rules = tuple(rule for rule in plan.rules if secrets.isdisjoint(inputs(rule.check)))
    return restrict_plan(plan._replace(rules=rules), selected)


def without_open_passwords(context: Context) -> Context:
    """Remove the values with a password that an older revision holds without marking it secret."""
    if not any(warning.code == OPEN_PASSWORD for warning in context.warnings):
        return context
    return context._replace(values={name: v for name, v in context.values.items() if not holds_password(v.reveal())})
