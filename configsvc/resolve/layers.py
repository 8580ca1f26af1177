"""Collect a variable's definitions for one selection from the layers of documents, in order of precedence."""

from collections.abc import Sequence

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.model.definitions import (
    CUSTOMER_LAYERS,
    Definition,
    Layer,
    Origin,
    is_inheritable,
    is_of_one_environment,
)
from configsvc.model.problems import Problem
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.plan import CUSTOMER_NEEDED, Entry, Selection

_FOR_JOB = (Layer.JOB, Layer.INSTANCE)


def override_places(selection: Selection, environment: str) -> list[Place]:
    """List the job, instance, customer and customer-job files that apply in one environment, lowest layer first."""
    _, job, instance, customer, _ = selection
    places = [
        job and Place(environment, job=job),
        instance and Place(environment, job=job, instance=instance),
        customer and Place(environment, customer=customer),
        customer and job and Place(environment, job=job, customer=customer),
    ]
    return [place for place in places if place]


def is_inherited(variable: Variable, definition: Definition) -> bool:
    """Return whether another environment may use this definition, by inheritance or by promotion."""
    if variable.per_environment is None:
        return not variable.secret and is_inheritable(definition.source)
    return not (variable.per_environment or is_of_one_environment(definition.source))


def conflicting_origins(definitions: Sequence[Definition]) -> tuple[Origin, Origin] | None:
    """Return the origins of a job's and a customer's override, if no later definition decides between them."""
    if definitions[-1].origin.layer is Layer.CUSTOMER_JOB:
        return None
    job = customer = None
    for origin in (definition.origin for definition in definitions):
        if origin.layer in _FOR_JOB:
            job = origin
        elif origin.layer in CUSTOMER_LAYERS:
            customer = origin
        else:
            job = customer = None
    return (job, customer) if job and customer else None


class Layers:
    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self._snapshot = snapshot
        self._selection = selection
        self.lineage, self.problems = snapshot.lineage(selection.environment)
        """The problems of each document are added to `problems` when that document is read."""
        self._overrides = {
            name: [snapshot.settings(place) for place in override_places(selection, name)] for name in self.lineage
        }
        self._stacks: dict[str, list[Settings]] = {}
        for settings in self.overrides:
            self.problems += settings.problems

    @property
    def overrides(self) -> list[Settings]:
        return [settings for stack in self._overrides.values() for settings in stack]

    def entry(self, schema: Schema, variable: Variable) -> Entry:
        key, own = variable.key, (None, self._selection.environment)
        stack = self.stack(schema)
        written = [settings.definitions[key] for settings in stack if key in settings.definitions]
        definitions = tuple(d for d in written if d.origin.environment in own or is_inherited(variable, d))
        problem = None
        if variable.per_customer:
            problem = self._per_customer_problem(variable, definitions)
        if len(definitions) > 1:
            problem = problem or self._conflict(definitions)
        if definitions and definitions[-1].origin.environment not in own:
            problem = problem or self._excepted_fallback(schema, variable, definitions[-1].origin)
        if problem or not definitions:
            # An unreadable document might have defined the value, so report that document's problem instead.
            problem = next((settings.problems[-1] for settings in stack if not settings.readable), problem)
        return Entry(variable, definitions, problem)

    def stack(self, schema: Schema) -> list[Settings]:
        """Return every layer that may define a schema's variables, lowest first."""
        if schema.file in self._stacks:
            return self._stacks[schema.file]
        stack = [self._snapshot.defaults(schema)]
        self.problems += stack[0].problems
        for name in self.lineage:
            if not schema.is_job:
                stack.append(self._snapshot.settings(Place(name, group=schema.name)))
                self.problems += stack[-1].problems
            stack += self._overrides[name]
        self._stacks[schema.file] = stack
        return stack

    def _per_customer_problem(self, variable: Variable, definitions: tuple[Definition, ...]) -> Problem | None:
        environment, job, _, customer, _ = self._selection
        if customer is None:
            message = "Each customer has its own value, and no customer is named."
            customers = ", ".join(self._snapshot.customers(environment)[:20]) or "there are none yet"
            return Problem(CUSTOMER_NEEDED, message, f"Add --customer ({customers}).", variable.file, variable.line)
        if (definitions and definitions[-1].origin.layer in CUSTOMER_LAYERS) or (
            variable.parameter and not definitions
        ):
            return None
        place = Place(environment, job=job if variable.group == JOB else None, customer=customer)
        message = f"The customer {customer} has no value of its own, which `per_customer` requires."
        hint = f"Add {variable.key} to {place.stem}.yaml."
        return Problem("missing-value", message, hint, variable.file, variable.line)

    def _excepted_fallback(self, schema: Schema, variable: Variable, origin: Origin) -> Problem | None:
        """Report an inherited value that comes from a fallback whose `except` names the selected environment."""
        if not origin.is_fallback:
            return None
        environment = self._selection.environment
        owner = schema if origin.file == schema.file else self._snapshot.job(self._selection.job or "")
        if owner is None or owner.fallback is None or environment not in owner.fallback.excepted:
            return None
        message = (
            f"The fallback's `except` names {environment}, "
            f"which would inherit this value from {origin.environment} through `extends`."
        )
        name = variable.key.removeprefix(f"{owner.group}.")
        hint = f"Set {name} in environments/{environment}/{owner.label}.yaml, or remove {environment} from `except`."
        return Problem("excepted-fallback", message, hint, origin.file, origin.line)

    def _conflict(self, definitions: tuple[Definition, ...]) -> Problem | None:
        """Report a job's and a customer's override of one variable. Picking either could misdirect customer data."""
        if (found := conflicting_origins(definitions)) is None:
            return None
        job, customer = found
        selection = self._selection
        deciding = Place(selection.environment, job=selection.job, customer=selection.customer)
        message = f"It is set both for the job {selection.job} ({job}) and for the customer {selection.customer}."
        hint = f"Set the value that this job gets for this customer in {deciding.stem}.yaml."
        return Problem("override-conflict", message, hint, customer.file, customer.line)
