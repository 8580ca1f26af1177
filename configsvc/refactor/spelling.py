"""Choose how to write each name after a refactoring: as before if that still means the same, or else qualified."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from configsvc.documents.expressions import parse_expression, with_names
from configsvc.documents.name_lookup import Scope
from configsvc.documents.yaml.moving import Movable
from configsvc.documents.yaml.positions import Keys
from configsvc.model.definitions import Expression, Literal, Template
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.templates import mentioned_names, with_template_names
from configsvc.refactor.edits import Edits, data_at
from configsvc.refactor.targets import Targets
from configsvc.refactor.written import Written, new_parts


def spelling(written: str, old_key: str, key: str, scope: Scope) -> str:
    """Return a name that means `key`, in the style of the one that was written for `old_key`."""
    old_name, name = old_key.partition(".")[2], key.partition(".")[2]
    if written == old_key and (key.startswith("job.") or not old_key.startswith("job.")):
        return _first_for(key, [key, name], scope)
    return _first_for(key, [name, written] if written == old_name else [written], scope)


def _first_for(key: str, names: Iterable[str], scope: Scope) -> str:
    for name in names:
        with suppress(BadValue):
            if scope.find(name) == key:
                return name
    return key


def respelled(source: Template | Expression, targets: Targets, old: Scope, new: Scope, file: str) -> str:
    """Return the text that means in the `new` scope what this one meant in the `old`."""
    job = old.job.name if old.job else None

    def shortest(written: str, key: str) -> str:
        return spelling(written, key, targets.new_key(key, job), new)

    if isinstance(source, Template):
        return with_template_names(source.text, lambda written: shortest(written, old.bind(written)))
    # A short name may be taken by a macro's variable, or run into the field that is selected after it.
    attempts: list[Callable[[str, str], str]] = [shortest, lambda _, key: targets.new_key(key, job)]
    for attempt in attempts:
        text = with_names(source.text, old, attempt)
        with suppress(BadValue):
            if parse_expression(text, new).parts == new_parts(source, targets, job):
                return text
    message = "A new name would change the meaning of an expression in this file."
    raise Refusal(Problem("cannot-edit", message, "Choose another name, or rewrite the expression first.", file))


def respell(value: Written, targets: Targets, scope: Scope, document: Movable, edits: Edits, keys: Keys) -> None:
    """Plan the edits that keep a value's meaning in a new scope. The edits will find it at `keys`."""
    source = value.definition.source
    if isinstance(source, Template | Expression):
        text = respelled(source, targets, targets.old_scope(value.variable.schema, value.job), scope, value.file)
        if text != source.text:
            edits.texts[(*keys, "template" if isinstance(source, Template) else "expr"), source.text] = text
        return
    literal = source if isinstance(source, Literal) else value.definition.fallback
    if literal and any(_is_known(name, scope) for name in mentioned_names(repr(literal.data))):
        below = () if literal is source else ("default",)
        data = data_at(document, (*value.keys, *below))
        if not (isinstance(data, dict) and list(data) == ["literal"]):  # Otherwise it looks like a forgotten template.
            edits.values[*keys, *below] = f"{{literal: {document.source((*value.keys, *below))}}}"


def _is_known(name: str, scope: Scope) -> bool:
    try:
        return scope.find(name) is not None
    except BadValue:
        return True
