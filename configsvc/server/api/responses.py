"""Send a store's record as a response, and describe it in OpenAPI. Both follow from the record's NamedTuple."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from types import GenericAlias, NoneType
from typing import Any, get_args, get_origin

from fastapi import Response
from pydantic import BaseModel, Field, create_model

from configsvc.model.access import Revocation
from configsvc.model.data import Data, as_json
from configsvc.model.problems import Problem
from configsvc.store import wire

_PUBLIC_NAMES: dict[type, str] = {Problem: "Caution", Revocation: "Revoked"}
"""The schemas that are not named after their class. Generated clients depend on these names."""


class Encoded(BaseModel):
    """A document that is not UTF-8."""

    base64: str


def respond(record: tuple[Any, ...], status: int = 200) -> Response:
    """Return a record as JSON. `as_json` writes it, because pydantic would not keep a decimal's digits."""
    content = as_json(wire.to_json(record)).encode(errors="backslashreplace")
    return Response(content, status, media_type="application/json")


@cache
def schema(kind: type) -> type[BaseModel]:
    """Return a record's `response_model`. It only describes the response, and never validates or writes one."""
    return create_model(_PUBLIC_NAMES.get(kind, kind.__name__), **dict(_model_fields(kind)))


def _model_fields(kind: type) -> Iterator[tuple[str, Any]]:
    declared = wire.declaring_class(kind)
    descriptions = _field_docstrings(declared.__module__)
    for name, member in wire.members(kind).items():
        if member.inline:
            yield from _model_fields(member.type)
        else:
            description = member.description or descriptions.get((declared.__name__, name))
            field = Field(None if member.optional else ..., alias=member.key, description=description)
            # The underscore keeps a key such as `schema` from shadowing an attribute of BaseModel.
            yield f"{member.key}_", (_model_type(member.type), field)


def _model_type(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation == Data:
        return Any
    if annotation is bytes:
        return str | Encoded
    if wire.is_record(annotation):
        return schema(annotation)
    if origin in (list, tuple, Sequence):
        return GenericAlias(list, _model_type(arguments[0]))
    if origin in (dict, Mapping):
        return GenericAlias(dict, (str, _model_type(arguments[1])))
    if arguments[1:] == (NoneType,):
        return _model_type(arguments[0]) | None
    return annotation


@cache
def _field_docstrings(module: str) -> dict[tuple[str, str], str]:
    """Return the string under each field of a module's classes, by class and field. Only the source has these."""
    docstrings = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings[node.name, name] = re.sub(r"\bNone\b", "`null`", inspect.cleandoc(text))
    return docstrings
