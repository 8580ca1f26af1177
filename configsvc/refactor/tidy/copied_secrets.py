"""Find the references that an import by 0.2.0 made for copies of one password.

It gave each environment a reference of its own, even one that ran on another's values. Different passwords may have
been stored behind them since, so only their owner can join them.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator

from configsvc.documents.layout import Place
from configsvc.documents.yaml.writer import flow
from configsvc.model.definitions import Definition, Reference, Template, is_shareable
from configsvc.refactor.tidy.fallbacks import alike
from configsvc.refactor.tidy.findings import Finding, Kind, listed
from configsvc.refactor.tidy.index import Index, own_place
from configsvc.refactor.tidy.values import Values

WasCopied = Callable[[Place, str, str], bool]
"""Takes a place, a variable's key and a reference's target, and returns whether 0.2.0 may have copied it there."""


def find_copied_secrets(index: Index, was_copied: WasCopied) -> Iterator[Finding]:
    for schema in index.schemas:
        columns = index.of(schema)
        if secrets := [values for values in columns if values.variable.secret and len(values.written) > 1]:
            places = [own_place(schema, name) for name in index.environments]
            classes = alike([values for values in columns if not values.variable.secret], places)
            for values in secrets:
                yield from _named_copies(values)
                for members in classes:
                    yield from _likely_copies(values, members, was_copied)


def _named_copies(values: Values) -> Iterator[Finding]:
    """Find jobs' references such as QA_DB_FROM_DEV_PASSWORD, whose name says which reference they copy."""
    variable, copies = values.variable, defaultdict(list)
    originals = {_words(p.environment): (p, d) for p, d in values.effective.items() if p.group and _target(d)}
    pattern = re.compile(f"_{_words(variable.group)}_FROM_(.+)_{_words(variable.name)}$")
    for place, definition in values.effective.items():
        if place.job and (found := pattern.search(_words(_target(definition)))) and found[1] in originals:
            copies[found[1]].append(place)
    for name, places in copies.items():
        origin, original = originals[name]
        names = listed(sorted({place.environment for place in places}))
        message = f"Jobs in {names} have copies of {origin.environment}'s {variable.key}."
        yield _finding(values, message, original, places)


def _likely_copies(values: Values, places: list[Place], was_copied: WasCopied) -> Iterator[Finding]:
    """Report the references that an import named after environments which differ in nothing but their secrets."""
    variable, written = values.variable, values.written
    places = [
        place
        for place in places
        if place in written
        and was_copied(place, variable.key, target := _target(written[place]))
        and _words(f"_{target}").endswith(_words(f"_{place.stem.partition('/')[2]}_{variable.name}"))
    ]
    if len(places) > 1:
        places.sort(key=lambda place: place.environment != "Default")
        names = listed([place.environment for place in places])
        message = f"{variable.key} may be one password in {names}, which have the same other values."
        yield _finding(values, message, written[places[0]], places[1:])


def _finding(values: Values, message: str, original: Definition, copies: list[Place]) -> Finding:
    source, variable = original.source, values.variable
    assert isinstance(source, Reference | Template)
    text = flow({"template": source.text} if isinstance(source, Template) else {source.kind: source.target})
    options: dict[Place, list[str]] = defaultdict(list)
    for place in copies:
        options[place._replace(environment="")] += ["--env", place.environment]
    commands = []
    for place, environments in options.items():
        selection = zip(("--job", "--instance", "--customer"), place[2:], strict=True)
        others = [word for option, name in selection if name for word in (option, name)]
        commands.append(shlex.join(["ctx", "set", f"{variable.key}={text}", *environments, *others]))
    allow = "" if is_shareable(source) else "give the variable `distinct: false`, "
    hint = f"Only if the source has one password for them, {allow}give them one reference and tidy again."
    return Finding(Kind.COPIED_SECRET, values.schema.file, message, hint, tuple(commands))


def _target(definition: Definition) -> str:
    """Return the target of the one reference that a value consists of, or nothing for any other value."""
    match definition:
        case Definition(Reference(_, target, None) | Template(_, (Reference(_, target, None),)), _, None):
            return target
    return ""


def _words(text: str) -> str:
    """Spell a name or a Vault path as the import spelled the names of OS variables."""
    return re.sub("[^A-Z0-9]", "_", text.upper())
