"""Read one variable's declaration, and check that its options agree with each other."""

from configsvc.model.constraints import compiled, is_below
from configsvc.model.data import Data
from configsvc.model.fields import Fields
from configsvc.model.passwords import is_password_name
from configsvc.model.problems import UNMARKED_SECRET, BadValue, Problem
from configsvc.model.spelled_dates import usable_pattern
from configsvc.model.spelled_numbers import THOUSANDS
from configsvc.model.types import ORDERED_TYPES, TEXT_TYPES, TYPES, typed
from configsvc.model.variables import RETURNS, Variable

FLAGS = ("required", "parameter", "locked", "export", "secret", "per_environment", "per_customer", "distinct", "raw")
CONSTRAINTS = ("choices", "min", "max", "min_length", "max_length", "pattern")
OPTIONS = ("type", "items", "default", "description", *FLAGS, *CONSTRAINTS, "format", "thousands", "environments")
ITEM_TYPES = tuple(name for name in TYPES if name != "list")

_FITTING_TYPES = {
    "min": ORDERED_TYPES,
    "max": ORDERED_TYPES,
    "format": ("date", "datetime"),
    "thousands": ("int", "decimal", "port"),
}


def read_variable(variable: Variable, fields: Fields, environments: dict[str, str]) -> Variable:
    """Complete `variable`, which has its key, its place and its group's restriction."""
    flags = {flag: value for flag in FLAGS if fields.node(flag) and (value := fields.flag(flag)) is not None}
    own = fields.environments(environments)
    inherited = variable.environments
    variable = variable._replace(
        type=fields.choice("type", TYPES) or "string",
        items=fields.choice("items", ITEM_TYPES) or "string",
        description=fields.text("description") or "",
        min_length=fields.count("min_length"),
        max_length=fields.count("max_length"),
        environments=inherited if own is None else tuple(e for e in own if inherited is None or e in inherited),
        **flags,  # type: ignore[arg-type]
    )
    if fields.text("type") in (None, variable.type):
        variable = _with_constraints(_with_spelling(variable, fields), fields)
        _check_agreement(variable, fields)
    if "secret" not in flags and variable.group != RETURNS and needs_secret_option(variable):
        message = "It is named like a password, but does not say whether it is secret."
        hint = "Add `secret: true` and give it a reference such as {env: NAME}, or else add `secret: false`."
        fields.reporter.add(Problem(UNMARKED_SECRET, message, hint, warning=True), variable.line or 1)
    return variable


def needs_secret_option(variable: Variable) -> bool:
    """Whether it must say `secret: true` or `secret: false`. A switch, a date or a path holds no password."""
    return _item(variable).type in ("string", "int", "decimal", "json") and is_password_name(variable.name)


def _item(variable: Variable) -> Variable:
    """What constraints and spellings apply to: the variable, or the items of a list."""
    return variable._replace(type=variable.items) if variable.type == "list" else variable


def _fits(option: str, variable: Variable, fields: Fields) -> bool:
    if fields.node(option) is None:
        return False
    fitting = _FITTING_TYPES[option]
    if _item(variable).type not in fitting:
        hint = f"It applies to {', '.join(fitting)}. For a length, use min_length and max_length."
        fields.invalid(option, f'"{option}" does not apply to the type {_item(variable).type}.', hint)
    return _item(variable).type in fitting


def _with_spelling(variable: Variable, fields: Fields) -> Variable:
    if _fits("format", variable, fields) and (pattern := fields.text("format")) is not None:
        if usable_pattern(pattern):
            variable = variable._replace(format=pattern)
        else:
            fields.invalid("format", "The format is no strptime pattern with a year.", 'Write it like "%d/%m/%Y".')
    if _fits("thousands", variable, fields) and (separator := fields.text("thousands")) is not None:
        if separator in THOUSANDS:
            variable = variable._replace(thousands=separator)
        else:
            choices = ", ".join(f'"{choice}"' for choice in THOUSANDS)
            fields.invalid("thousands", "This is no thousands separator.", f"Use one of {choices}.")
    return variable


def _with_constraints(variable: Variable, fields: Fields) -> Variable:
    def constant(option: str, text: str | None) -> Data:
        try:
            return typed(text, _item(variable))
        except BadValue as failure:
            fields.invalid(option, f'"{option}" does not fit the type. {failure}', failure.problem.hint)
            return None

    for bound in ("min", "max"):
        if _fits(bound, variable, fields):
            variable = variable._replace(**{bound: constant(bound, fields.text(bound))})  # type: ignore[arg-type]
    if not variable.secret and (texts := fields.texts("choices")):
        choices = tuple(constant("choices", text) for text in texts)
        variable = variable._replace(choices=() if None in choices else choices)
    if (pattern := fields.text("pattern")) is not None:
        try:
            compiled(pattern)
            variable = variable._replace(pattern=pattern)
        except BadValue as failure:
            fields.reporter.add(failure.problem, fields.line("pattern"))
    return variable


def _check_agreement(variable: Variable, fields: Fields) -> None:
    if fields.node("items") and variable.type != "list":
        fields.invalid("items", '"items" applies to a list only.', "Add `type: list`, or remove it.")
    for option in ("min_length", "max_length"):
        if fields.node(option) and variable.type not in (*TEXT_TYPES, "list"):
            fields.invalid(option, f'"{option}" does not apply to the type {variable.type}.', "Use min and max.")
    for low, high in (("min", "max"), ("min_length", "max_length")):
        least, most = getattr(variable, low), getattr(variable, high)
        if least is not None and most is not None and is_below(most, least):
            fields.invalid(low, f'"{low}" is above "{high}", so no value fits.', "Correct one of them.")
    if variable.locked and variable.parameter:
        fields.invalid("locked", "A parameter is given at run time, which `locked` forbids.", "Remove one of them.")
    if variable.secret and fields.node("choices"):
        fields.invalid("choices", "The choices would store the secret in the schema.", "Use `pattern` instead.")
