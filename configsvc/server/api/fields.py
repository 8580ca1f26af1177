"""The bounded inputs that the routes share, and the one way that they answer."""

from typing import Annotated

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from configsvc.model.data import Data, as_json

LAST_REVISION = 999_999_999

Name = Annotated[str, Field(min_length=1, max_length=255)]
Version = Annotated[str, Field(min_length=1, max_length=255, description="A revision, tag, zoned time or `head`.")]


class Input(BaseModel):
    """A misspelt field is refused: left out, it could widen a token's scope or a rollback."""

    model_config = ConfigDict(extra="forbid")


def answer(data: Data, status: int = 200) -> Response:
    """Written as the command writes it, since a model would not keep a decimal's digits."""
    content = as_json(data).encode(errors="backslashreplace")
    return Response(content, status, media_type="application/json")
