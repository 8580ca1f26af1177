"""What a file or a run says that a variable's value is, and where it says so."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

from configsvc.model.data import Data, as_text
from configsvc.model.passwords import MASK as MASK
from configsvc.model.passwords import masked_text, without_passwords
from configsvc.model.problems import Problem
from configsvc.model.references import Kind, kind_named


class Layer(IntEnum):
    """The precedence: later wins. An environment's ancestors each apply GROUP to CUSTOMER_JOB before it does."""

    DEFAULT = 1
    GROUP = 3
    JOB = 4
    INSTANCE = 5
    CUSTOMER = 6
    CUSTOMER_JOB = 7
    LOAD = 8
    PARENT = 9
    SET = 10


class Origin(NamedTuple):
    layer: Layer
    file: str | None = None
    line: int | None = None
    environment: str | None = None
    """The environment whose file it is, which may be an ancestor of the one asked for."""

    def __str__(self) -> str:
        if self.file is None:
            return "the parent run" if self.layer is Layer.PARENT else "--set"
        return f"{self.file}:{self.line}" if self.line else self.file


class Literal(NamedTuple):
    """Data from a document, already typed and within its constraints."""

    data: Data


class Reference(NamedTuple):
    """Something that a provider reads on the runner."""

    kind: str
    """The name of a row in `references.KINDS`."""
    target: str
    """What to read, in the syntax of its kind. In a path, `${env:NAME}` is not expanded yet."""
    version: int | None = None

    @property
    def rules(self) -> Kind:
        """The row of its kind. Raises BadValue if the kind is unknown."""
        return kind_named(self.kind)

    def __str__(self) -> str:
        return f"{self.kind}:{self.rules.display(self.target)}" + (f" (version {self.version})" if self.version else "")


class Name(NamedTuple):
    """A variable or a field of `run`, by its key."""

    key: str


class Local(NamedTuple):
    """A use of the name that a CEL macro such as `map` binds."""

    name: str


class Template(NamedTuple):
    text: str
    parts: tuple[str | Name | Reference, ...]


class Expression(NamedTuple):
    text: str
    parts: tuple[str | Name | Local, ...]
    """Its tokens, with the names bound."""


class Reading:
    """Untyped data from outside the documents: a reference's content, a loaded line, a `--set`. It may be a secret."""

    __slots__ = ("_data", "leased", "renew", "version", "warning")

    def __init__(self, data: Data, version: int | None = None, leased: bool = False) -> None:
        self._data = data
        self.version = version
        """The version of the Vault secret that it came from, if that has versions."""
        self.leased = leased
        """Vault made it for this one read, so it is never kept or shared."""
        self.renew: Callable[[], Any] | None = None
        """Asks the server that read it to extend its lease. Of the readings of one lease, one has it."""
        self.warning: Problem | None = None
        """Why it may not be what was meant."""

    def __repr__(self) -> str:
        return f"Reading({MASK})"

    def reveal(self) -> Data:
        return self._data


class Assignment(NamedTuple):
    """A value given at run time, under the name that its giver used."""

    name: str
    value: Reading
    origin: Origin


Source: TypeAlias = Literal | Reference | Template | Expression | Reading | Problem
"""A Problem stands for a value that could not be understood: it stops only the contexts in which it wins."""

UNSET = "env-unset"
"""The code of the problem that a provider gives for an unset OS variable, which a `default:` forgives."""


class Definition(NamedTuple):
    source: Source
    origin: Origin
    fallback: Literal | None = None
    """The `default:` of an OS variable."""


class OnceSecret(Definition):
    """A definition of a variable that is not marked `secret` here, but is in another revision.

    Unlike a secret's definition, it may hold the secret itself.
    """

    __slots__ = ()


def is_withheld(definition: Definition | None) -> bool:
    """Whether its text may hold a secret, and so is not shown."""
    if not isinstance(definition, OnceSecret) or is_bare_reference(definition):
        return False
    return not (isinstance(definition.source, Literal) and definition.source.data in (None, ""))


def inputs(source: Source | None) -> list[str]:
    """The keys that a source is computed from, each once."""
    if isinstance(source, Template | Expression):
        return list(dict.fromkeys(part.key for part in source.parts if isinstance(part, Name)))
    return []


def references(source: Source | None) -> list[Reference]:
    if isinstance(source, Template):
        return [part for part in source.parts if isinstance(part, Reference)]
    return [source] if isinstance(source, Reference) else []


def reads_secret(source: Source | None) -> bool:
    """Return whether the source is a reference of a kind whose values are always secret."""
    return isinstance(source, Reference) and source.rules.secret


def is_inheritable(source: Source | None) -> bool:
    """Return whether the kind of source lets a child environment or a promotion take it over."""
    return not isinstance(source, Reference) or source.rules.inherited


def is_shareable(source: Source | None) -> bool:
    """Return whether the kind of source lets two environments both have it."""
    return not isinstance(source, Reference) or source.rules.shareable


def is_bare_reference(definition: Definition) -> bool:
    return isinstance(definition.source, Reference) and definition.fallback is None


def describe(definition: Definition, secret: bool = False) -> str:
    """A definition for people. A password in it is masked, and with `secret` all that came from outside."""
    if is_withheld(definition):
        return MASK
    match definition.source:
        case Literal(data):
            return as_text(without_passwords(data))
        case Reference() as reference:
            fallback = definition.fallback
            return f"{reference} (default {as_text(without_passwords(fallback.data))})" if fallback else str(reference)
        case Template(text):
            return f"template: {masked_text(text)}"
        case Expression(text, parts):
            for part in parts:  # Each string alone, since what joins them may look like a password.
                if isinstance(part, str) and (masked := masked_text(part)) != part:
                    text = text.replace(part, masked)
            return f"expr: {text}"
        case Reading() as reading:
            return MASK if secret else as_text(without_passwords(reading.reveal()))
        case Problem():
            return "(invalid)"
