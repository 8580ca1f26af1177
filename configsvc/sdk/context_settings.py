"""`configsvc.ContextSettings`: a pydantic-settings class whose fields come from a context.

Only the constructor's arguments beat the context. No secret reaches a repr or a ValidationError, whatever its field's
type.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self, cast

from pydantic import AliasChoices, AliasPath, PrivateAttr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from configsvc.commands.shared.python_options import File, check_names
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import MASK
from configsvc.model.problems import Problem, Refusal
from configsvc.sdk.fetch import Context, fetch

_LIMITS = {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "expected", "expected_schemes"}
"""What a message of pydantic's may be made of, and still say nothing of the input."""


class ContextConfigDict(SettingsConfigDict, total=False):
    """Each `ctx_` key is the argument of `fetch` with that name."""

    ctx_environment: str | None
    ctx_job: str | None
    ctx_instance: str | None
    ctx_customer: str | None
    ctx_groups: Iterable[str]
    ctx_set: Mapping[str, object]
    ctx_load: File | Iterable[File]
    ctx_at: int | str | datetime | None
    ctx_draft: bool
    ctx_qualify: bool
    ctx_max_stale: str | timedelta | None
    ctx_timeout: float
    ctx_directory: File
    ctx_environ: Mapping[str, str]
    ctx_inherit: str


class ContextSettings(BaseSettings):
    model_config: ClassVar[ContextConfigDict] = ContextConfigDict(hide_input_in_errors=True)

    _secret_fields: frozenset[str] | None = PrivateAttr(None)

    def __init__(self, /, *, _context: Context | None = None, **given: Any) -> None:
        """Each instance fetches its context."""
        cls = type(self)
        context = _context if _context is not None else fetch(**_fetch_options(cls.model_config))
        taken = _taken(cls, context, given)
        secret_keys = {key for key, name in taken.items() if name in context.secrets}
        secret_fields = secret_keys | {n for n, f in cls.model_fields.items() if secret_keys & {*_keys(cls, n, f)}}
        try:
            super().__init__(**{key: context[name] for key, name in taken.items()}, **given)
        except ValidationError as failure:
            details = [_discreet(error, secret_fields, context) for error in failure.errors(include_input=False)]
        else:
            self._secret_fields = frozenset(secret_fields)
            return
        # Raised outside the handler, so that the first error is not kept as its context.
        raise ValidationError.from_exception_data(cls.__name__, details, hide_input=True)

    @classmethod
    def from_context(cls, context: Context, /, **given: Any) -> Self:
        """From a context that is at hand already, such as one from `watch`."""
        return cls(_context=context, **given)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The context is among the first. Without a prefix, a field called `user` would be given the OS's USER."""
        os_variables = (env_settings,) if cls.model_config.get("env_prefix") else ()
        return (init_settings, *os_variables, dotenv_settings, file_secret_settings)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        secret = getattr(self, "_secret_fields", None)
        for name, value in super().__repr_args__():
            yield name, MASK if secret is None or name in secret else value  # None while it is being validated.


def _fetch_options(config: Mapping[str, object]) -> dict[str, Any]:
    given = [key for key in config if key.startswith("ctx_")]
    check_names(given, [key for key in ContextConfigDict.__optional_keys__ if key.startswith("ctx_")], "ctx_")
    return {key.removeprefix("ctx_"): config[key] for key in given}


def _keys(cls: type[ContextSettings], name: str, field: FieldInfo) -> list[str]:
    """The arguments by which pydantic fills a field."""
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias] if alias else []
    keys = [str(choice.path[0]) if isinstance(choice, AliasPath) else choice for choice in choices]
    by_name = not keys or cls.model_config.get("populate_by_name") or cls.model_config.get("validate_by_name")
    return [*keys, name] if by_name else keys


def _taken(cls: type[ContextSettings], context: Context, given: Mapping[str, object]) -> dict[str, str]:
    """For each argument that the context gives, the name of its variable."""

    def loosely(name: str) -> str:
        return re.sub(r"[.-]", "_", name if cls.model_config.get("case_sensitive") else name.casefold())

    alike: dict[str, list[str]] = {}
    for name in context:
        alike.setdefault(loosely(name), []).append(name)
    taken, claimed = {}, set(given)
    for field_name, field in cls.model_fields.items():
        keys = _keys(cls, field_name, field)
        matches = [(key, [key] if key in context else alike[loosely(key)]) for key in keys if loosely(key) in alike]
        claimed.update(name for _, names in matches for name in names)
        if matches and given.keys().isdisjoint(keys):
            key, (name, *others) = matches[0]
            taken[key] = name
            if others:
                message = f"The field {field_name} could mean {' or '.join(alike[loosely(key)])}."
                raise Refusal(Problem("ambiguous-name", message, "Name one with Field(validation_alias=...)."))
    if cls.model_config.get("extra") == "allow":
        # To pydantic-settings, an argument that starts with an underscore is an order.
        taken |= {name: name for name in context if name not in claimed and not name.startswith("_")}
    return taken


def _discreet(error: ErrorDetails, secret_fields: set[str], context: Context) -> InitErrorDetails:
    """The error without its input, which for a missing field is every value that was given."""
    place, message = error["loc"], error["msg"]
    if place and place[0] in secret_fields:
        place = place[:1]  # The rest may be keys from inside the secret.
        if not error.get("ctx", {}).keys() <= _LIMITS or "url" not in error:
            message = "The value is not valid. It is a secret, which the reason might quote"
    else:
        texts = {text for name in context.secrets for text in _spellings(context[name]) if text}
        for text in sorted(texts, key=len, reverse=True):
            message = message.replace(text, MASK)
    return {"type": PydanticCustomError(cast(Any, error["type"]), cast(Any, message)), "loc": place, "input": MASK}


def _spellings(data: Data) -> Iterator[str]:
    if isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _spellings(item)
    elif data is not None:
        text = as_text(data)
        yield from (text, text.strip(), repr(text)[1:-1], json.dumps(text)[1:-1])
