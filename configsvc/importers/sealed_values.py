"""Open the workspace's sealed values with the keys at hand, to compare them with a source's passwords."""

from collections.abc import Mapping
from pathlib import Path

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem
from configsvc.providers.registry import Providers


class SealedValues:
    """Opens each value once. The keys are not looked for until there is one to open."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._providers = Providers(environ, Path())
        self._opened: dict[Reference, Reading | Problem] = {}

    def open(self, reference: Reference) -> Reading | Problem:
        """Return a sealed value's text, or the reason that it cannot be opened."""
        if reference not in self._opened:
            self._opened |= self._providers.read([reference])
        return self._opened[reference]
