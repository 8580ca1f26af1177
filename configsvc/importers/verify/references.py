"""Find the references that stand for two different texts of the source, of which a job can get only one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256

from configsvc.importers.verify.findings import Where
from configsvc.model.definitions import Name, Reference, Template
from configsvc.model.values import Value
from configsvc.review.patterns import Pattern


def references_behind(values: Mapping[str, Value], order: Iterable[str]) -> dict[str, frozenset[Reference]]:
    """Return the references that each unknown value is or inserts. In `order`, each key follows its inputs."""
    found: dict[str, frozenset[Reference]] = {}
    for key in order:
        if not values[key].known and (definition := values[key].definition):
            parts = definition.source.parts if isinstance(definition.source, Template) else (definition.source,)
            inserted = (found.get(part.key, ()) for part in parts if isinstance(part, Name))
            found[key] = frozenset(part for part in parts if isinstance(part, Reference)).union(*inserted)
    return found


class ReferenceTexts:
    """Collects what the source has in the place of each reference. It keeps only digests."""

    def __init__(self, is_same_everywhere: Callable[[Reference], bool]) -> None:
        self._is_same_everywhere = is_same_everywhere
        self._uses = defaultdict[tuple[Reference, str], list[tuple[bytes, str, Where]]](list)

    def add(self, references: frozenset[Reference], pattern: Pattern, text: str, name: str, where: Where) -> None:
        """Record the part of a text that fits the pattern's gap, if it has one gap and one reference fills it."""
        if len(references) == 1 and len(pattern) == 2:
            [reference], part = references, text[len(pattern[0]) : len(text) - len(pattern[1])]
            scope = "" if self._is_same_everywhere(reference) else where.environment
            self._uses[reference, scope].append((sha256(part.encode(errors="surrogatepass")).digest(), name, where))

    def conflicts(self) -> Iterator[tuple[Reference, str, Where]]:
        """Yield the variable's name and the context for each use of a reference that stands for several texts."""
        for (reference, _), uses in self._uses.items():
            if len({digest for digest, _, _ in uses}) > 1:
                yield from ((reference, name, where) for _, name, where in uses)
