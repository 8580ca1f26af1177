"""Read the definitions of one layer: a schema's defaults, or one file of values."""

from typing import NamedTuple

from configsvc.model.definitions import Definition, Layer, Origin
from configsvc.model.documents import Documents
from configsvc.model.layout import Place
from configsvc.model.nodes import Mapping, Node
from configsvc.model.problems import BadValue, Problem
from configsvc.model.schema_reader import read_root
from configsvc.model.scope import Scope
from configsvc.model.value_reader import doubts, read_definition
from configsvc.model.variables import Variable, applies


class Settings(NamedTuple):
    definitions: dict[str, Definition]
    """By variable key."""
    problems: tuple[Problem, ...] = ()
    """Those of the document as a whole. A single bad value is the source of its definition instead."""
    readable: bool = True

    @property
    def all_problems(self) -> list[Problem]:
        invalid = [d.source for d in self.definitions.values() if isinstance(d.source, Problem)]
        return [*self.problems, *invalid]


NO_SETTINGS = Settings({})


def read_defaults(scope: Scope) -> Settings:
    """The defaults of the scope's group or job."""
    definitions, problems = {}, []
    if schema := scope.group or scope.job:
        for name, (node, line) in schema.defaults.items():
            variable, origin = schema.variables[name], Origin(Layer.DEFAULT, schema.file, line)
            definitions[variable.key] = read_definition(node, origin, variable, scope)
            problems += doubts(node, definitions[variable.key], variable)
    return Settings(definitions, tuple(problems))


def read_settings(documents: Documents, file: str, place: Place, scope: Scope) -> Settings:
    problems: list[Problem] = []
    root = read_root(documents, file, "name: value", problems)
    definitions: dict[str, Definition] = {}
    layer = place.layer
    if root and all(schema.readable for schema in (scope.group, scope.job) if schema):
        for name, node in root.entries.items():
            origin = Origin(layer, file, root.lines[name], place.environment)
            try:
                variable = _variable(name, node, place, scope)
                if variable and variable.key in definitions:
                    message = f"{variable.key} is set twice, first on line {definitions[variable.key].origin.line}."
                    raise BadValue("duplicate-key", message, "Keep one of them.")
            except BadValue as failure:
                problems.append(failure.problem._replace(file=file, line=origin.line))
                continue
            if variable:
                own_scope = scope if scope.group else scope._replace(group=scope.schema_of(variable.group))
                definitions[variable.key] = read_definition(node, origin, variable, own_scope)
                problems += doubts(node, definitions[variable.key], variable)
    placed = tuple(problem._replace(environment=place.environment) for problem in problems)
    return Settings(definitions, placed, readable=root is not None)


def _variable(name: str, node: Node, place: Place, scope: Scope) -> Variable | None:
    """The variable that a key names. None if its schema cannot be read, which is reported there."""
    variable: Variable | None
    if scope.group:
        if name not in scope.group.variables:
            where = f"in the group {scope.group.name}"
            raise BadValue.of(scope.suggester.unknown("variable", name, scope.group.variables, where))
        variable = scope.group.variables[name]
    elif isinstance(node, Mapping) and name in scope.groups and not scope.find(name):
        hint = f"Write each variable on a line of its own, as {name}.NAME: value."
        raise BadValue("unknown-variable", f'"{name}" is a group, not a variable.', hint)
    elif name == "load" and scope.job and not scope.find(name):
        raise BadValue("unknown-variable", "A job's `load` belongs in its schema.", f"Move it to {scope.job.file}.")
    elif (key := scope.bind(name)).startswith("run."):
        raise BadValue("unknown-variable", f"{key} is no variable that can be set.", "Remove it.")
    else:
        variable = scope.variable(key)
    if variable and not applies(variable.environments, place.environment):
        message = f"{variable.key} does not exist in {place.environment}."
        raise BadValue("not-in-environment", message, f"Remove it here, or extend `environments` in {variable.file}.")
    return variable
