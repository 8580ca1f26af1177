"""The definition of a variable's value, in a file or at run time, and its origin."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from configsvc.model.data import Data, as_text
from configsvc.model.kinds import rules_of
from configsvc.model.passwords import MASK as MASK
from configsvc.model.passwords import masked_text, without_passwords
from configsvc.model.problems import Problem
from configsvc.model.references import SEALED, Kind


class Layer(IntEnum):
    """The order of precedence: a later layer wins.

    The layers from GROUP to CUSTOMER_JOB are applied for each ancestor of an environment, and then for the environment
    itself.
    """

    DEFAULT = 1
    GROUP = 3
    JOB = 4
    INSTANCE = 5
    CUSTOMER = 6
    CUSTOMER_JOB = 7
    STATE = 8
    LOAD = 9
    PARENT = 10
    SET = 11


CUSTOMER_LAYERS = (Layer.CUSTOMER, Layer.CUSTOMER_JOB)


class Origin(NamedTuple):
    layer: Layer
    file: str | None = None
    line: int | None = None
    environment: str | None = None
    """The environment that the file belongs to, which may be an ancestor of the requested one."""

    @property
    def is_fallback(self) -> bool:
        """Return whether this is in a schema's `fallback`. Its layer is that of the file that it fills in."""
        return self.layer in (Layer.GROUP, Layer.JOB) and (self.file or "").startswith("schemas/")

    @property
    def rollout(self) -> str | None:
        """Return the name of the rollout that this is in, if it is in one."""
        folder, _, name = (self.file or "").rpartition("/")
        return name.rpartition(".")[0] if folder == f"environments/{self.environment}/rollouts" else None

    def __str__(self) -> str:
        if self.file is None:
            return {Layer.STATE: "the job's state", Layer.PARENT: "the parent run"}.get(self.layer, "--set")
        return f"{self.file}:{self.line}" if self.line else self.file


class Literal(NamedTuple):
    """Data from a document, already typed and within its constraints."""

    data: Data


class Reference(NamedTuple):
    """A pointer to a value that a provider reads at run time."""

    kind: str
    """The name of a built-in kind or a plug-in."""
    target: str
    """What to read, in the syntax of its kind. In a path, `${env:NAME}` is not expanded yet."""
    version: int | str | None = None

    @property
    def rules(self) -> Kind:
        """Return the definition of its kind. Raises BadValue if no kind can have that name."""
        return rules_of(self.kind)

    @property
    def identity(self) -> tuple[str, str]:
        """Return the account that holds the secret, or "" if that is unknown, and one spelling for all its targets."""
        if (identity := self.rules.identity) is None:
            return "", self.target
        name, mark, key = self.target.partition("#")
        account, name = identity(name)
        return account, name + mark + key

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
    """Its tokens, with names resolved to variable keys."""


class Reading:
    """Untyped data from outside the documents: a reference's content, a loaded line, a `--set`. It may be a secret."""

    __slots__ = ("_data", "leased", "renew", "version", "warning")

    def __init__(self, data: Data, version: int | str | None = None, leased: bool = False) -> None:
        self._data = data
        self.version = version
        """The version of the state or the secret that it came from, if that has versions."""
        self.leased = leased
        """Whether it was created for this one read. Such credentials are never cached or shared."""
        self.renew: Callable[[], Any] | None = None
        """Asks the server that read it to extend its lease. It is set on only one reading of each lease."""
        self.warning: Problem | None = None
        """A warning that the data may not be what was intended."""

    def __repr__(self) -> str:
        return f"Reading({MASK})"

    def reveal(self) -> Data:
        return self._data


class Assignment(NamedTuple):
    """A value given at run time, under the name that the caller used."""

    name: str
    value: Reading
    origin: Origin


Source: TypeAlias = Literal | Reference | Template | Expression | Reading | Problem
"""A Problem takes the place of an invalid value. It only blocks the contexts in which that value would be used."""

_COMPUTED = (Template, Expression)

UNSET = "env-unset"
"""The problem code for an unset OS variable. A `default:` replaces only this problem."""


class Definition(NamedTuple):
    source: Source
    origin: Origin
    fallback: Literal | None = None
    """The `default:` of an OS variable."""

    @property
    def meaning(self) -> str:
        """Return a text that is equal for definitions that say the same. `==` would also equate 1.0 with 1.00."""
        return ascii((self.source, self.fallback))


class OnceSecret(Definition):
    """A definition of a variable that is not marked `secret` here, but is in another revision.

    Unlike a secret's definition, it may hold the secret itself.
    """

    __slots__ = ()


def is_withheld(definition: Definition | None) -> bool:
    """Return whether a definition's text may contain a secret, and so must not be shown."""
    if not isinstance(definition, OnceSecret) or is_bare_reference(definition):
        return False
    return not (isinstance(definition.source, Literal) and definition.source.data in (None, ""))


def inputs(source: Source | None) -> list[str]:
    """Return the keys that a source is computed from, without duplicates."""
    if isinstance(source, _COMPUTED):
        return list(dict.fromkeys(part.key for part in source.parts if isinstance(part, Name)))
    return []


def references(source: Source | None) -> list[Reference]:
    """Return the references that a source reads directly."""
    if isinstance(source, Template):
        return [part for part in source.parts if isinstance(part, Reference)]
    return [source] if isinstance(source, Reference) else []


def reads_secret(source: Source | None) -> bool:
    """Return whether the source is a reference of a kind whose values are always secret."""
    return isinstance(source, Reference) and source.rules.secret


def is_inheritable(source: Source | None) -> bool:
    """Return whether the kind of source lets a child environment or a promotion take it over."""
    return not isinstance(source, Reference) or source.rules.inherited


def is_sealed(source: Source | None) -> TypeGuard[Reference]:
    return isinstance(source, Reference) and source.rules is SEALED


def is_of_one_environment(source: Source | None) -> bool:
    """Return whether the kind of source is valid only in the environment whose file has it."""
    return isinstance(source, Reference) and source.rules.of_one_environment


def is_shareable(source: Source | None) -> bool:
    """Return whether the kind of source lets two environments both have it."""
    return not isinstance(source, Reference) or source.rules.shareable


def is_bare_reference(definition: Definition) -> bool:
    return isinstance(definition.source, Reference) and definition.fallback is None


def describe(definition: Definition, secret: bool = False) -> str:
    """Describe a definition for display. Passwords are masked and, with `secret`, so is data from outside the files."""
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
