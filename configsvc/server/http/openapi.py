"""Correct FastAPI's OpenAPI description, so that every route's errors are the problem documents the server sends."""

from typing import Any

from fastapi import FastAPI

from configsvc.model.problems import Problem
from configsvc.server.http.replies import PROBLEM_JSON

_FIELDS = {name: {"type": ["string", "null"]} for name in Problem("", "").record()}
_PROBLEM = {"type": "object", "required": [*_FIELDS], "properties": _FIELDS | {"line": {"type": ["integer", "null"]}}}
_MEMBERS = {
    **{name: {"type": "string"} for name in ("type", "title", "detail")},
    "status": {"type": "integer"},
    "problems": {"type": "array", "items": _PROBLEM},
}
_CONTENT = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}


def describe_errors(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        description = generate()
        schemas = description.setdefault("components", {}).setdefault("schemas", {})
        for fastapis_own in ("HTTPValidationError", "ValidationError"):
            schemas.pop(fastapis_own, None)
        schemas["ProblemDocument"] = {"type": "object", "required": [*_MEMBERS], "properties": _MEMBERS}
        for operation in (operation for path in description["paths"].values() for operation in path.values()):
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused.", "content": _CONTENT}
            operation["responses"]["503"] = {"description": "A retry may help.", "content": _CONTENT}
        return description

    app.openapi = openapi  # type: ignore[method-assign]
