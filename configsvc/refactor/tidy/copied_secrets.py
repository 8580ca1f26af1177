"""Find the references that an import by 0.2.0 made for copies of one password.

It gave each environment a reference of its own, even one that ran on another's values. Only a name that says which
reference it copies is proof: environments that are alike in everything else may still have different passwords.
"""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from configsvc.documents.layout import Place
from configsvc.documents.yaml.writer import flow
from configsvc.model.definitions import Definition, Reference, Template, is_shareable
from configsvc.model.text import listed
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index
from configsvc.refactor.tidy.values import Values


def find_copied_secrets(index: Index) -> Iterator[Finding]:
    for values in index.values.values():
        if values.variable.secret and not values.schema.is_job:
            yield from _named_copies(values, index.environments)


def _named_copies(values: Values, environments: Iterable[str]) -> Iterator[Finding]:
    """Find jobs' references such as QA_DB_FROM_DEV_PASSWORD, while DEV_DB_PASSWORD is still in its place."""
    variable, copies = values.variable, defaultdict(list)
    group, spellings = _words(variable.group), Counter(map(_words, environments))
    originals = {
        name: (place, definition)
        for place, definition in values.effective.items()
        if place.group
        and spellings[name := _words(place.environment)] == 1
        and _words(f"_{_target(definition)}").endswith(f"_{name}_{group}_{_words(variable.name)}")
    }
    pattern = re.compile(f"_{group}_FROM_(.+)_{_words(variable.name)}$")
    for place, definition in values.effective.items():
        if place.job and (found := pattern.search(_words(_target(definition)))) and found[1] in originals:
            copies[found[1]].append(place)
    for name, places in copies.items():
        origin, original = originals[name]
        names = listed(sorted({place.environment for place in places}))
        message = f"Jobs in {names} have copies of {origin.environment}'s {variable.key}."
        yield _finding(values, message, original, places)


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
    hint = f"Unless you have since stored different passwords for them, {allow}give them one reference and tidy again."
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
