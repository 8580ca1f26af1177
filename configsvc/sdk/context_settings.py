"""`configsvc.ContextSettings`: a pydantic-settings class whose fields come from a context.

Only the constructor's arguments override the context. Secrets never appear in a repr or a ValidationError, whatever
their field's type.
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

_SAFE_CONTEXT_KEYS = {
    "gt",
    "ge",
    "lt",
    "le",
    "multiple_of",
    "min_length",
    "max_length",
    "pattern",
    "expected",
    "expected_schemes",
}
"""A pydantic message that is built only from these details reveals nothing about the input."""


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
    ctx_skip_secrets: bool
    ctx_timeout: float
    ctx_directory: File
    ctx_environ: Mapping[str, str]
    ctx_inherit: str


class ContextSettings(BaseSettings):
    model_config: ClassVar[ContextConfigDict] = ContextConfigDict(hide_input_in_errors=True)

    _secret_fields: frozenset[str] | None = PrivateAttr(None)

    def __init__(self, /, *, _context: Context | None = None, **given: Any) -> None:
        """Fetch the context and fill the fields from it. Each instance fetches again."""
        cls = type(self)
        context = _context if _context is not None else fetch(**_fetch_options(cls.model_config))
        matched = _match_fields(cls, context, given)
        secret_keys = {key for key, name in matched.items() if name in context.secrets}
        secret_fields = secret_keys | {n for n, f in cls.model_fields.items() if secret_keys & {*_keys(cls, n, f)}}
        try:
            super().__init__(**{key: context[name] for key, name in matched.items()}, **given)
        except ValidationError as failure:
            details = [_without_secrets(error, secret_fields, context) for error in failure.errors(include_input=False)]
        else:
            self._secret_fields = frozenset(secret_fields)
            return
        # Raised outside the handler, so that the first error is not kept as its context.
        raise ValidationError.from_exception_data(cls.__name__, details, hide_input=True)

    @classmethod
    def from_context(cls, context: Context, /, **given: Any) -> Self:
        """Create an instance from an existing context, such as one from `watch`."""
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
        """Read OS variables only if there is a prefix, or a field called `user` would get the value of USER.

        The context's values arrive through `init_settings`.
        """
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
    """Return the argument names from which pydantic fills a field."""
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias] if alias else []
    keys = [str(choice.path[0]) if isinstance(choice, AliasPath) else choice for choice in choices]
    by_name = not keys or cls.model_config.get("populate_by_name") or cls.model_config.get("validate_by_name")
    return [*keys, name] if by_name else keys


def _match_fields(cls: type[ContextSettings], context: Context, given: Mapping[str, object]) -> dict[str, str]:
    """Map each constructor argument that the context supplies to its variable's name."""

    def normalise(name: str) -> str:
        return re.sub(r"[.-]", "_", name if cls.model_config.get("case_sensitive") else name.casefold())

    similar: dict[str, list[str]] = {}
    for name in context:
        similar.setdefault(normalise(name), []).append(name)
    matched, claimed = {}, set(given)
    for field_name, field in cls.model_fields.items():
        keys = _keys(cls, field_name, field)
        matches = [
            (key, [key] if key in context else similar[normalise(key)]) for key in keys if normalise(key) in similar
        ]
        claimed.update(name for _, names in matches for name in names)
        if matches and given.keys().isdisjoint(keys):
            key, (name, *others) = matches[0]
            matched[key] = name
            if others:
                message = f"The field {field_name} could mean {' or '.join(similar[normalise(key)])}."
                raise Refusal(Problem("ambiguous-name", message, "Name one with Field(validation_alias=...)."))
    if cls.model_config.get("extra") == "allow":
        # pydantic-settings treats an argument that starts with an underscore as one of its own options.
        matched |= {name: name for name in context if name not in claimed and not name.startswith("_")}
    return matched


def _without_secrets(error: ErrorDetails, secret_fields: set[str], context: Context) -> InitErrorDetails:
    """Return the error without secrets or its input, which for a missing field holds every value."""
    place, message = error["loc"], error["msg"]
    if place and place[0] in secret_fields:
        place = place[:1]  # The rest may be keys from inside the secret.
        if not error.get("ctx", {}).keys() <= _SAFE_CONTEXT_KEYS or "url" not in error:
            message = "The value is not valid. It is a secret, so the reason is not shown"
    else:
        texts = {text for name in context.secrets for text in _text_forms(context[name]) if text}
        for text in sorted(texts, key=len, reverse=True):
            message = message.replace(text, MASK)
    return {"type": PydanticCustomError(cast(Any, error["type"]), cast(Any, message)), "loc": place, "input": MASK}


def _text_forms(data: Data) -> Iterator[str]:
    if isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _text_forms(item)
    elif data is not None:
        text = as_text(data)
        yield from (text, text.strip(), repr(text)[1:-1], json.dumps(text)[1:-1])
