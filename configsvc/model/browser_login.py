"""What `ctx login` and the server agree on: its records, the PKCE challenge, and the form of the one-time code."""

import re
from base64 import urlsafe_b64encode
from datetime import datetime
from hashlib import sha256
from typing import Literal, NamedTuple

from configsvc.model.access import Grant

LOGIN_PREFIX = "ctx_login_"
"""The start of a person's credential. Whatever recognizes a token by its look recognizes this too."""
LOGIN_SECONDS = 600
"""The time allowed for each step: signing in, confirming, and redeeming the code."""
DIGEST = r"[A-Za-z0-9_-]{43}"
"""The pattern of 256 bits in URL-safe base64."""


class LoginPage(NamedTuple):
    public_url: str
    """The address at which people sign in."""


class Login(NamedTuple):
    name: str
    expires: datetime
    token: str
    """The credential, which cannot be shown again."""


class Identity(NamedTuple):
    name: str
    kind: Literal["token", "person", "workload", "database"]
    """`database` is for access without a server."""
    grant: Grant
    expires: datetime | None


def challenge_for(verifier: str) -> str:
    """Return the S256 challenge of RFC 7636."""
    return _digest(verifier)


def code_for(secret: str, public_url: str) -> str:
    """Return a one-time code. It ends with a checksum that includes the address of the server that issues it."""
    return f"{secret}.{_digest(f'{secret} {public_url}')[:22]}"


def is_code_from(code: str, public_url: str) -> bool:
    """Return whether a code is complete and was issued at this address.

    A server could send the browser on to another one, and would then be handed that one's code and the verifier.
    """
    found = re.match(DIGEST, code)
    return bool(found and code == code_for(found[0], public_url))


def origin(url: str) -> str:
    """Normalize a URL without a path to the form that a browser sends in its Origin header."""
    url = url.lower().removesuffix("/")
    return url.removesuffix(":443" if url.startswith("https") else ":80")


def _digest(text: str) -> str:
    return urlsafe_b64encode(sha256(text.encode()).digest()).decode().rstrip("=")
