"""The dependency index: what a change can affect, and what a value is computed from.

Validation, `ctx diff`, `ctx impact` and promotion all ask this index. They differ only in the links that they put in:
those of one plan, those of a whole environment, or those that they parse on demand while the index is searched.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from configsvc.documents.schemas import Rule, Schema
from configsvc.model.definitions import Definition, inputs
from configsvc.resolve.plan import Entry

Link = tuple[str, str]
"""An input, and a name that is computed from it. A name is a variable's key or, in a coarser index, a group."""

Loader = Callable[[set[str]], Iterable[Link]]
"""Returns the links of the names that a search has just reached. It may return other links too."""


def links_of(definitions: Mapping[str, Definition] | Mapping[str, Entry]) -> Iterator[Link]:
    """Yield a link for each input of each definition or plan entry."""
    return ((needed, key) for key, definition in definitions.items() for needed in inputs(definition.source))


class DependencyIndex:
    def __init__(self, links: Iterable[Link] = ()) -> None:
        self._dependents: dict[str, set[str]] = defaultdict(set)
        self._inputs: dict[str, set[str]] = defaultdict(set)
        self._rule_subjects: dict[str, set[str]] = defaultdict(set)
        """For each key, the subjects of the rules that read it."""
        self._rule_groups: dict[str, set[str]] = defaultdict(set)
        """For each key, the groups that have a rule which reads it and has no subject."""
        self.groups_with_general_rules: dict[str, Schema] = {}
        """The groups that have a rule without a subject. Such a rule applies wherever the group is used."""
        self.add(links)

    def add(self, links: Iterable[Link]) -> None:
        for needed, dependent in links:
            self._dependents[needed].add(dependent)
            self._inputs[dependent].add(needed)

    def add_rule(self, rule: Rule, group: Schema) -> None:
        """Record a group's rule. Its subjects are the variables of that group that it mentions."""
        subjects = rule.subjects
        if not subjects:
            self.groups_with_general_rules[group.name] = group
        for key in inputs(rule.check):
            self._rule_subjects[key].update(subjects)
            if not subjects:
                self._rule_groups[key].add(group.name)

    def is_read(self, name: str) -> bool:
        """Return whether any value or rule reads this name."""
        return name in self._dependents or name in self._rule_subjects

    def direct_dependents(self, names: Iterable[str]) -> set[str]:
        """Return the names that have one of these as an input."""
        return neighbours(self._dependents, names)

    def with_dependents(self, names: Iterable[str], load: Loader | None = None) -> set[str]:
        """Return these names and everything that is computed from them, directly or indirectly."""
        return self._search(self._dependents, names, load)

    def with_inputs(self, names: Iterable[str], load: Loader | None = None) -> set[str]:
        """Return these names and everything that they are computed from, directly or indirectly."""
        return self._search(self._inputs, names, load)

    def affected_by(self, keys: Iterable[str]) -> set[str]:
        """Return the variables that must be evaluated again when these change.

        They are the keys and their dependents, and also every variable that brings a rule over one of those into a
        plan: it keeps its value, but it may no longer be valid.
        """
        changed = self.with_dependents(keys)
        checked = neighbours(self._rule_subjects, changed)
        for name in neighbours(self._rule_groups, changed):
            checked.update(variable.key for variable in self.groups_with_general_rules[name].variables.values())
        return changed | self.with_dependents(checked)

    def _search(self, edges: Mapping[str, set[str]], start: Iterable[str], load: Loader | None) -> set[str]:
        found: set[str] = set()
        latest = set(start)
        while latest:
            found |= latest
            if load:
                self.add(load(latest))
                latest = found  # The new links may start at a name that was found earlier.
            latest = neighbours(edges, latest) - found
        return found


def neighbours(edges: Mapping[str, set[str]], names: Iterable[str]) -> set[str]:
    """Return the union of the sets that these names map to."""
    return {other for name in names for other in edges.get(name, ())}
