"""Compare everything except values: schemas, rules, uses and loads, and which environments and customers exist."""

from collections.abc import Container, Iterable, Iterator, Mapping

from configsvc.documents.schemas import OPTION, Load, Schema, Use
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data, as_json, as_text
from configsvc.model.definitions import MASK, Definition, describe, is_bare_reference, reads_secret
from configsvc.model.diff import ADDED, CHANGED, REMOVED, SEAL_TO, Declaration
from configsvc.model.variables import Variable, applies

Pairs = list[tuple[str, str]]
_Texts = tuple[str | None, str | None]
_Restriction = tuple[str, ...] | None

FALLBACK_FOR = "fallback for "
"""Starts the option of a declaration that is about one fallback value."""

_BLANK_VARIABLE = Variable("")
_OPTIONS = Variable._fields[3:]


def declarations(old: Snapshot, new: Snapshot, pairs: Pairs, hidden: Container[str]) -> Iterator[Declaration]:
    """Yield the declarations that differ. The literal values of the keys in `hidden` are masked."""
    schemas = SchemaComparer(old, new, pairs, hidden)
    yield from environment_declarations(old, new, pairs)
    for name in sorted({*old.group_names, *new.group_names}):
        yield from schemas.compare(old.group(name), new.group(name))
    for name in sorted({*old.job_names, *new.job_names}):
        yield from schemas.compare(old.job(name), new.job(name))


def environment_declarations(old: Snapshot, new: Snapshot, pairs: Pairs) -> Iterator[Declaration]:
    """Yield the differences of the environments themselves, starting with those of `seal_to`."""
    for name in (after for before, after in pairs if before == after and after.casefold() in new.environment_names):
        if (was := _format_keys(old, name)) != (now := _format_keys(new, name)):
            yield Declaration(CHANGED, "environment", name, SEAL_TO, was, now, (name,))
    for before, after in pairs:
        yield from _compare_environments(old, new, before, after)


def _format_keys(snapshot: Snapshot, environment: str) -> str | None:
    exists = environment.casefold() in snapshot.environment_names
    return ", ".join(sorted(snapshot.environment(environment).seal_to if exists else ())) or None


def _kind(old: object, new: object) -> str:
    return ADDED if old is None else REMOVED if new is None else CHANGED


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[tuple[str, str | None, str | None]]:
    return ((key, old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key))


def _format_item(data: Data) -> str:
    """Format a list item, in quotes if it could be mistaken for two items or for an item with options."""
    text = as_text(data)
    return as_json(text) if set(text) & set(',("') else text


def _format_entry(key: str, data: Data) -> str:
    """Format an entry of a connection. An option's text is in quotes, which tells "30" from 30."""
    return as_json(data) if key.startswith(OPTION) else _format_item(data)


def _format_loads(loads: Iterable[Load]) -> str:
    def formatted(load: Load) -> str:
        options = ["optional" * load.optional, load.format, load.separator and f"separator {as_json(load.separator)}"]
        options.append(load.encoding)
        return _format_item(load.path) + (f" ({', '.join(filter(None, options))})" if any(options) else "")

    return ", then ".join(map(formatted, loads))


def format_use(use: Use) -> str:
    names = ", ".join(f"{use.group}.{name}" for name in use.names) if use.names else use.group
    return f"{names} with the prefix {use.prefix}" if use.prefix else names


def format_rule(check: str, message: str, environments: _Restriction) -> str:
    where = f" in {', '.join(environments)}" if environments else ""
    return check.strip() + where + (f" ({message.strip()})" if message else "")


def _compare_environments(old: Snapshot, new: Snapshot, before: str, after: str) -> Iterator[Declaration]:
    def facts(snapshot: Snapshot, name: str) -> dict[tuple[str, str, str | None], str]:
        environment = snapshot.environment(name)
        found: dict[tuple[str, str, str | None], str] = {("load", after, None): _format_loads(environment.loads)}
        if before == after:
            found["environment", after, "name"] = environment.name
            found["environment", after, "extends"] = environment.extends or ""
            found["environment", after, "description"] = environment.description
            found["environment", after, "fallbacks"] = "true" * environment.fallbacks
        found |= {("customer", customer, None): customer for customer in snapshot.customers(name)}
        for ancestor in snapshot.lineage(name)[0]:
            for job in snapshot.layout.listing(f"environments/{ancestor}/jobs").folders:
                found |= {("instance", f"{job}/{i}", None): i for i in snapshot.instances(name, job)}
        return {key: text for key, text in found.items() if text}

    had, has = before.casefold() in old.environment_names, after.casefold() in new.environment_names
    if had != has:
        yield Declaration(ADDED if has else REMOVED, "environment", after, environments=(after,))
    elif had:
        was, now = facts(old, before), facts(new, after)
        for what, name, option in (key for key in {**was, **now} if was.get(key) != now.get(key)):
            texts = was.get((what, name, option)), now.get((what, name, option))
            shown = (None, None) if what in ("customer", "instance") else texts
            yield Declaration(CHANGED if option else _kind(*texts), what, name, option, *shown, (after,))


class SchemaComparer:
    def __init__(self, old: Snapshot, new: Snapshot, pairs: Pairs, hidden: Container[str]) -> None:
        self._old, self._new, self._pairs, self._hidden = old, new, pairs, hidden

    def compare(self, old: Schema | None, new: Schema | None) -> Iterator[Declaration]:
        schema = new or old
        if schema and old is not new:
            found = self._changed(old, new) if old and new else [self._added_or_removed(old, new, schema)]
            yield from self._placed(found, schema)

    def compare_variable(self, old: Schema, new: Schema, old_name: str, new_name: str) -> Iterator[Declaration]:
        """Compare a variable with the one that takes its place, which may be in another schema."""
        return self._placed(self._variable(old, new, old_name, new_name), new)

    def fallback(self, schema: Schema, before: Variable, after: Variable, *pair: Definition | None) -> Declaration:
        """Describe a change from the first to the second definition of a variable in a new schema's fallback."""
        option = FALLBACK_FOR + after.key.removeprefix(f"{schema.group}.")
        was, now = self._described(before, after, schema, *pair)
        return Declaration(
            CHANGED, "job" if schema.is_job else "group", schema.name, option, was, now, (), schema.label
        )

    def _placed(self, found: Iterable[Declaration], schema: Schema) -> Iterator[Declaration]:
        for item in (item for item in found if item.environments or not self._pairs):
            # Wherever a default or a fallback has an effect, that is reported separately as a changed value.
            is_value = (item.option or "").startswith(("default", "fallback"))
            yield item._replace(schema=schema.label, environments=() if is_value else item.environments)

    def _where(self, old: _Restriction, new: _Restriction, option: str | None = None) -> tuple[str, ...]:
        """Return the environments in which something exists on either side, or for `environments` on exactly one."""
        sides = ((after, applies(old, before), applies(new, after)) for before, after in self._pairs)
        return tuple(name for name, had, has in sides if (had != has if option == "environments" else had or has))

    def _added_or_removed(self, old: Schema | None, new: Schema | None, schema: Schema) -> Declaration:
        where = self._where(old.environments if old else (), new.environments if new else ())
        return Declaration(_kind(old, new), "job" if schema.is_job else "group", schema.name, environments=where)

    def _changed(self, old: Schema, new: Schema) -> Iterator[Declaration]:
        everywhere = self._where(old.environments, new.environments)
        for option, was, now in _differences(_schema_options(old), _schema_options(new)):
            where = self._where(old.environments, new.environments, option)
            if option == "load":
                yield Declaration(_kind(was, now), "load", new.name, None, was, now, where)
            else:
                yield Declaration(CHANGED, "job" if new.is_job else "group", new.name, option, was, now, where)
        for _, was, now in _differences(
            *({format_use(use): format_use(use) for use in schema.uses} for schema in (old, new))
        ):
            yield Declaration(_kind(was, now), "use", new.name, None, was, now, everywhere)
        yield from self._rules(old, new, everywhere)
        for name in {**old.variables, **new.variables}:
            yield from self._variable(old, new, name, name)
        yield from self._fallback_values(old, new, everywhere)

    def _fallback_values(self, old: Schema, new: Schema, everywhere: tuple[str, ...]) -> Iterator[Declaration]:
        """Yield the fallback values that differ, for the variables that both sides have."""
        was, now = self._old.fallback(old).definitions, self._new.fallback(new).definitions
        for key in {**was, **now}:
            before, after = self._old.scope(job=old).variable(key), self._new.scope(job=new).variable(key)
            if before and after:
                item = self.fallback(new, before, after, was.get(key), now.get(key))
                if item.old != item.new:
                    yield item._replace(environments=everywhere)

    def _is_secret(self, before: Variable, after: Variable, schema: Schema) -> bool:
        return before.secret or after.secret or self._new.was_secret(after, schema.name)

    def _described(self, before: Variable, after: Variable, schema: Schema, *pair: Definition | None) -> _Texts:
        """Describe a variable's old and new definition in a schema, masking both if either may be a secret."""
        is_secret = self._is_secret(before, after, schema) or any(d and reads_secret(d.source) for d in pair)
        is_hidden = is_secret or before.key in self._hidden or after.key in self._hidden
        was, now = (d and (describe(d) if not is_hidden or is_bare_reference(d) else MASK) for d in pair)
        return was, now

    def _rules(self, old: Schema, new: Schema, everywhere: tuple[str, ...]) -> Iterator[Declaration]:
        def by_text(schema: Schema) -> dict[str, _Restriction]:
            return {format_rule(*rule[:3]): rule.environments for rule in schema.rules}

        was, now = by_text(old), by_text(new)
        for text in (text for text in {**was, **now} if (text in was) != (text in now)):
            where = tuple(name for name in self._where(was.get(text, ()), now.get(text, ())) if name in everywhere)
            texts: _Texts = (text, None) if text in was else (None, text)
            yield Declaration(_kind(*texts), "rule", new.name, None, *texts, where)

    def _variable(self, old: Schema, new: Schema, old_name: str, name: str) -> Iterator[Declaration]:
        before, after = old.variables.get(old_name), new.variables.get(name)
        label = f"{new.name}.{name}"
        restrictions = before.environments if before else (), after.environments if after else ()
        if not (before and after):
            only = before or after or _BLANK_VARIABLE
            was_secret = (self._old if before else self._new).was_secret(only, new.name)
            summary = _summary(only._replace(choices=(MASK,)) if was_secret and only.choices else only)
            texts: _Texts = (summary, None) if before else (None, summary)
            yield Declaration(_kind(before, after), "variable", label, None, *texts, self._where(*restrictions))
            return
        defaults = [
            self._old.defaults(old).definitions.get(before.key),
            self._new.defaults(new).definitions.get(after.key),
        ]
        is_secret = self._is_secret(before, after, new) or self._old.was_secret(before, old.name)
        options = [_options(before), _options(after)]
        for found, default in zip(options, self._described(before, after, new, *defaults), strict=True):
            if default is not None:
                found["default"] = default
        for option, was, now in _differences(*options):
            if option == "choices" and is_secret:
                was, now = was and MASK, now and MASK
            if option != "environments" or old.environments == new.environments:
                yield Declaration(CHANGED, "variable", label, option, was, now, self._where(*restrictions, option))


def _options(variable: Variable) -> dict[str, str]:
    """Return a variable's type and the options that differ from their defaults."""
    given = {option: getattr(variable, option) for option in _OPTIONS}
    return {
        option: ", ".join(map(_format_item, value)) if isinstance(value, tuple) else as_text(value)
        for option, value in given.items()
        if option == "type" or repr(value) != repr(getattr(_BLANK_VARIABLE, option))
    }


def _summary(variable: Variable) -> str:
    return ", ".join(f"{option}: {text}" for option, text in _options(variable).items() if option != "description")


def _schema_options(schema: Schema) -> dict[str, str]:
    found = {
        "description": schema.description,
        "environments": ", ".join(schema.environments or ()),
        "returns": "; ".join(f"{variable.name} ({_summary(variable)})" for variable in schema.returns),
        "load": "" if schema.loads is None else _format_loads(schema.loads) or "false",
        "os_variables": ", ".join(schema.os_variables),
        "connection": ", ".join(f"{key}: {_format_entry(key, data)}" for key, data in schema.connection),
        "fallback from": schema.fallback.source if schema.fallback else "",
        "fallback except": ", ".join(schema.fallback.excepted) if schema.fallback else "",
    }
    return {option: text for option, text in found.items() if text}
