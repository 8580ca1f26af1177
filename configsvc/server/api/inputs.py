"""The input types that several routes share. Each has a size limit."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

LAST_REVISION = 999_999_999

Name = Annotated[str, Field(min_length=1, max_length=255)]
Version = Annotated[
    str, Field(min_length=1, max_length=255, description="A revision number, a tag, a time with its zone, or `head`.")
]


class Input(BaseModel):
    """Rejects unknown fields. If a misspelt field were ignored, it could widen a token's scope or a rollback."""

    model_config = ConfigDict(extra="forbid")
