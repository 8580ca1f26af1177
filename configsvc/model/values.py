"""A resolved value, and the context that a runner gets."""

from typing import NamedTuple

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.definitions import MASK, Definition
from configsvc.model.passwords import without_passwords
from configsvc.model.problems import Problem
from configsvc.model.variables import Variable


class Value:
    """Typed data with its origin and its secrecy. Only the `reveal` methods return a secret in the clear."""

    __slots__ = ("_data", "_json", "definition", "known", "secret", "variable")

    def __init__(
        self,
        variable: Variable,
        data: Data,
        *,
        secret: bool = False,
        known: bool = True,
        definition: Definition | None = None,
    ) -> None:
        self.variable = variable
        self._data = data
        self._json = ""
        self.secret = secret
        self.known = known
        """False if it is invalid, or needs a reference that was not read or a parameter that was not given."""
        self.definition = definition
        """The definition with the highest precedence, if there is one."""

    def reveal(self) -> Data:
        return self._data

    def reveal_json(self) -> str:
        """Return the data as JSON. The text is kept, since a server writes one Value into many responses."""
        self._json = self._json or as_json(self._data)
        return self._json

    def masked(self) -> "Value":
        """Return this value for display, with a secret, or a password inside any other value, masked."""
        if not self.secret:
            return Value(self.variable, without_passwords(self._data), known=self.known, definition=self.definition)
        return Value(self.variable._replace(type="string"), MASK, secret=True, definition=self.definition)

    def __str__(self) -> str:
        return MASK if self.secret else as_text(self._data)

    def __repr__(self) -> str:
        return f"Value({self.variable.key}={self})"


class Context(NamedTuple):
    environment: str
    values: dict[str, Value]
    """The values by exported name, in sorted order."""
    warnings: tuple[Problem, ...] = ()
    revision: int | None = None
    """None if the context was resolved from the workspace's files."""

    @property
    def secrets(self) -> list[str]:
        return [name for name, value in self.values.items() if value.secret]

    def masked(self) -> "Context":
        return self._replace(values={name: value.masked() for name, value in self.values.items()})
