"""Read the claims of a JWT. Nothing here checks its signature."""

import json
from base64 import urlsafe_b64decode
from collections.abc import Mapping
from typing import Any

JWT_PREFIX = "ey"
"""How the opening brace of a JWT's header begins in base64."""
MAX_JWT_LENGTH = 16_384


def unverified_claims(text: str) -> dict[str, Any] | None:
    """Return what a JWT claims, or None if the text is not a JWT."""
    if not text.startswith(JWT_PREFIX) or len(text) > MAX_JWT_LENGTH:
        return None
    try:
        _, payload, _ = text.split(".")
        claims = json.loads(urlsafe_b64decode(f"{payload}=="))
    except (ValueError, RecursionError):
        return None
    return claims if isinstance(claims, dict) else None


def find_claim(claims: Any, name: str) -> Any:
    """Look up a claim by its name or its dotted path. A name may have dots too, as in `kubernetes.io.namespace`."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    nested = (find_claim(claims[key], name[len(key) + 1 :]) for key in claims if name.startswith(f"{key}."))
    return next((found for found in nested if found is not None), None)
