"""Find the declarations that really differ in a refactoring, by comparing each with its successor."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache, cached_property

from configsvc.documents.schemas import Schema
from configsvc.model.definitions import Definition, Layer, Origin
from configsvc.model.diff import ADDED, CHANGED, REMOVED, Declaration, Diff
from configsvc.model.renames import Declared
from configsvc.review.diff.declarations import FALLBACK_FOR, SchemaComparer, format_rule, format_use
from configsvc.review.diff.refactoring.fallbacks import edited_fallbacks
from configsvc.review.diff.refactoring.moves import Moves
from configsvc.review.equivalence import Difference
from configsvc.review.renames import exported_names


class RemainingDeclarations:
    def __init__(
        self, moves: Moves, diff: Diff, found: Mapping[str, Sequence[Difference]], hidden: Container[str]
    ) -> None:
        """`found` has the proof's differences by environment. The literal values of the keys in `hidden` are masked."""
        self._moves, self._diff, self._renames = moves, diff, moves.renames
        self._comparer = SchemaComparer(moves.old, moves.new, list(diff.environments), hidden)
        self._is_proved = not any(found.values())
        self._differing = {each.key for own in found.values() for each in own}
        self._sources: dict[Declared, list[Declared]] = defaultdict(list)
        for before, after in moves.variables.items():
            self._sources[after].append(before)
        self._schemas = {**self._renames.groups, **{f"jobs/{a}": f"jobs/{b}" for a, b in self._renames.jobs.items()}}
        self._old_labels = {after: before for before, after in self._schemas.items() if not moves.old.schema(after)}
        self._uses = cache(self._kept_uses)
        self._keeps_default = cache(self._is_default_kept)

    def __iter__(self) -> Iterator[Declaration]:
        old, new = self._moves.old, self._moves.new
        found = list(self._diff.declarations)
        for before, after in self._schemas.items():
            for item in self._comparer.compare(old.schema(before), new.schema(after)):
                # The group that another is merged into keeps its own declarations, which are compared already.
                is_lost = item.kind == REMOVED and item.what == "rule"
                if (self._old_labels.get(after) == before or is_lost) and (item.what, item.kind) != (
                    "variable",
                    CHANGED,
                ):
                    found.append(item)
        found += (item for before, after in self._moves.variables.items() for item in self._variable(before, after))
        remaining = [item for item in found if not self._is_explained(item)]
        return iter(dict.fromkeys([*remaining, *self._fallbacks]))

    def _variable(self, before: Declared, after: Declared) -> Iterator[Declaration]:
        old, new = self._moves.old.schema(before.schema), self._moves.new.schema(after.schema)
        if old and new:
            for item in self._comparer.compare_variable(old, new, before.name, after.name):
                is_in_files = item.option in ("description", "environments") and after in self._moves.merged
                if item.option != "export_as" and not (
                    is_in_files and (self._is_proved or item.option == "description")
                ):
                    yield item
            names = old.variables[before.name].exported_name, new.variables[after.name].exported_name
            if names[0] != names[1]:
                where = tuple(name for _, name in self._diff.environments)
                label = f"{new.name}.{after.name}"
                yield Declaration(CHANGED, "variable", label, "exported name", *names, where, after.schema)

    def _is_explained(self, item: Declaration) -> bool:
        """Return whether a declaration only follows from the renames and moves."""
        match item.what:
            case "group" | "job" if item.kind != CHANGED:
                return item.schema in (self._old_labels if item.kind == ADDED else self._schemas)
            case "group" | "job" if item.option == "connection":
                return self._has_same_connections
            case "group" | "job" if item.option == "environments":
                return self._is_proved and item.schema in self._schemas.values()
            case "group" | "job" if item.option in ("fallback from", "fallback except"):
                return self._is_fallback_moved(item.schema)
            case "group" | "job":
                return (item.option or "").startswith(FALLBACK_FOR)  # `_fallbacks` has those that are edited.
            case "customer" | "instance":
                return (item.what, item.name, item.environments) in self._renamed_members
            case "variable":
                return self._is_variable_explained(item)
            case "formula":
                return item.name not in self._differing
            case "use":
                return (item.kind, item.old or item.new) in self._uses(item.schema)
            case "rule":
                return (item.kind, item.schema, item.old or item.new) in self._kept_rules
        return False

    def _is_variable_explained(self, item: Declaration) -> bool:
        moves = self._moves
        variable = Declared(item.schema, item.name.removeprefix(item.schema.removeprefix("jobs/") + "."))
        if item.kind == REMOVED:
            return variable._replace(schema=self._old_labels.get(item.schema, item.schema)) in moves.variables
        if item.kind == ADDED:
            return variable in self._sources
        if item.option == "environments":
            return self._is_proved and variable in moves.merged
        return item.option == "default" and self._keeps_default(variable)

    def _is_default_kept(self, variable: Declared) -> bool:
        """Return whether a variable's default is one that it had, or a first one that is listed as a moved value."""
        moves, now = self._moves, self._default(True, variable)
        schema = moves.old.schema(variable.schema)
        existed = schema is not None and variable.name in schema.variables
        forms = [self._default(False, source) for source in ([variable] if existed else self._sources[variable])]
        if now in forms:
            return True
        if now is None:  # One default cannot stand for several that differ.
            return any(form != forms[0] for form in forms)
        is_moved = moves.values.get((variable.schema, variable.key)) == "default"
        return is_moved and forms == [None] and variable not in moves.merged

    def _default(self, is_new: bool, variable: Declared) -> object:
        side = self._moves.new if is_new else self._moves.old
        schema = side.schema(variable.schema)
        definition = side.defaults(schema).definitions.get(variable.key) if schema else None
        return self._moves.form(is_new, variable.job, definition)

    @cached_property
    def _renamed_members(self) -> set[tuple[str, str, tuple[str, ...]]]:
        """Return the customers and instances that one environment loses under one name and gains under the other."""
        added = {(item.what, item.name, item.environments) for item in self._diff.declarations if item.kind == ADDED}
        found = set()
        for item in self._diff.declarations:
            if item.kind == REMOVED and item.what in ("customer", "instance"):
                owner, slash, instance = item.name.partition("/")
                name = (self._renames.jobs if slash else self._renames.customers).get(owner, owner) + slash + instance
                if (item.what, name, item.environments) in added:
                    found |= {(item.what, each, item.environments) for each in (item.name, name)}
        return found

    @cached_property
    def _has_same_connections(self) -> bool:
        sides = ((proof.old, proof.new) for proof in self._moves.proofs.values())
        found = ([side.connections(None, {key for _, key in side.names(None)}) for side in both] for both in sides)
        return all(before == after for before, after in found)

    @cached_property
    def _fallbacks(self) -> list[Declaration]:
        return list(edited_fallbacks(self._moves, self._comparer))

    @cached_property
    def _with_edited_fallbacks(self) -> set[str]:
        return {item.schema for item in self._fallbacks}

    def _is_fallback_moved(self, label: str) -> bool:
        """Return whether a schema gains or loses its whole fallback, only because values move."""
        moves = self._moves
        old, new = moves.old.schema(self._old_labels.get(label, label)), moves.new.schema(label)
        is_on_both = old and new and bool(old.fallback) == bool(new.fallback)
        return not is_on_both and label not in self._with_edited_fallbacks

    def _kept_uses(self, label: str) -> set[tuple[str, str | None]]:
        """Return the removed and added uses whose variables the job gets on both sides under the same names."""
        moves = self._moves
        old, new = moves.old.schema(self._old_labels.get(label, label)), moves.new.schema(label)
        if old is None or new is None:
            return set()

        was = {
            use: {(n, self._renames.variable(d)) for n, d in own.items()} for use, own in exported_names(moves.old, old)
        }
        now = {use: set(own.items()) for use, own in exported_names(moves.new, new)}
        sides = ((REMOVED, was, set().union(*now.values())), (ADDED, now, set().union(*was.values())))
        return {(kind, format_use(use)) for kind, uses, other in sides for use, names in uses.items() if names <= other}

    @cached_property
    def _kept_rules(self) -> set[tuple[str, str, str | None]]:
        """Return the rules that the other side has too: in the same schema or, if nothing differs, in any."""
        sides: list[dict[tuple[str, str, str | None], object]] = [{}, {}]
        for side, (kind, snapshot) in enumerate(((REMOVED, self._moves.old), (ADDED, self._moves.new))):
            for schema in snapshot.groups() + snapshot.jobs():
                label = self._schemas.get(schema.label, schema.label)
                for rule in snapshot.rules(schema)[0]:
                    form = self._moves.form(bool(side), _job(schema), Definition(rule.check, Origin(Layer.DEFAULT)))
                    text = format_rule(rule.check.text, rule.message, rule.environments)
                    sides[side][kind, label, text] = form, rule.message, self._is_proved or (label, rule.environments)
        shared = {*sides[0].values()} & {*sides[1].values()}
        return {written for rules in sides for written, form in rules.items() if form in shared}


def _job(schema: Schema) -> str | None:
    return schema.name if schema.is_job else None
