"""Make a value that every environment repeats the variable's default.

An environment that is added later gets a default too, so a value that each environment must give never becomes one.
Neither does a value that an import may have copied from a single environment.
"""

from collections import defaultdict

from configsvc.documents.schemas import Schema
from configsvc.model.definitions import Layer, Origin
from configsvc.model.text import counted
from configsvc.model.variables import applies
from configsvc.refactor.tidy.edits import Edits
from configsvc.refactor.tidy.fallbacks import alike
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index, own_place
from configsvc.refactor.tidy.values import Values
from configsvc.resolve.layers import is_inherited
from configsvc.workspace.draft import Draft


def make_defaults(index: Index, draft: Draft, may_have_copies: bool) -> list[Finding]:
    edits, findings = Edits(index.snapshot), []
    schemas = [schema for schema in index.schemas if not may_have_copies or _has_several_sources(index, schema)]
    for values in (values for schema in schemas for values in index.of(schema) if _may_have_default(values)):
        variable, file = values.variable, values.schema.file
        own = {place: definition for place, definition in values.written.items() if values.is_own(place)}
        if len(own) < 2 or len(set(map(values.identity, own.values()))) > 1:
            continue
        if _is_replaced_everywhere(values, {place.environment for place in own}):
            continue
        definitions = list(own.values())
        default = definitions[0]._replace(origin=Origin(Layer.DEFAULT))
        is_allowed = is_inherited(variable, default) and values.identity(default) is not None
        if not (is_allowed and index.is_editable(file) and all(map(index.is_movable, definitions))):
            continue
        if values.is_unchanged_by(dict.fromkeys(own), default):
            declaration = "variables", variable.name
            edits.move(variable.key, definitions, file, (*declaration, "default"), declaration)
            message = f"{variable.key} has the same value in {counted(len(own), 'environment')}."
            findings.append(Finding(Kind.COMMON_DEFAULT, file, message))
    edits.save(draft)
    return findings


def _has_several_sources(index: Index, schema: Schema) -> bool:
    """Return whether the environments of a group or job differ in more than secrets, and so are not copies of one."""
    columns = [values for values in index.of(schema) if not values.variable.secret]
    places = [own_place(schema, name) for name in index.environments if applies(schema.environments, name)]
    filled = {place for values in columns for place in values.effective}
    return len(alike(columns, [place for place in places if place in filled])) > 1


def _is_replaced_everywhere(values: Values, environments: set[str]) -> bool:
    """Return whether a job overrides the value in all these environments. A later one would give it the wrong value."""
    by_job = defaultdict(set)
    for place in values.effective:
        if place.layer is Layer.JOB and not values.is_own(place):
            by_job[place.job].add(place.environment)
    return any(environments <= names for names in by_job.values())


def _may_have_default(values: Values) -> bool:
    """Return whether a default may be added. A default or fallback that is there says what later environments get."""
    variable = values.variable
    is_decided = values.default is not None or any(map(values.is_own, values.fallbacks))
    return not (is_decided or variable.secret or variable.parameter or variable.per_customer or variable.distinct)
