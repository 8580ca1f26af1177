"""A trust gives a grant to the workloads whose JWTs have a certain issuer, audience and claims."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from configsvc.model.access import Grant, token_in
from configsvc.model.jwts import JWT_PREFIX, find_claim
from configsvc.model.problems import Problem, Refusal, Status

MAX_TRUSTS, MAX_CLAIMS, MAX_TEXT_LENGTH, MAX_FILE_LENGTH = 1000, 20, 1000, 65_536


class Accepted(NamedTuple):
    """The JWTs that a trust accepts."""

    issuer: str
    audience: str
    claims: Mapping[str, str]
    """The pattern that each claim must match, in which `*` stands for any text."""
    ca: str | None = None
    """The PEM certificates to trust for the issuer's address, instead of the system's."""
    keys: str | None = None
    """A JWK Set of public keys. With one, the issuer is never contacted."""

    def has_issuer(self, issuer: object) -> bool:
        return isinstance(issuer, str) and issuer.rstrip("/") == self.issuer.rstrip("/")

    def mismatch(self, claims: Mapping[str, Any]) -> str | None:
        """Return the name of the first claim that is not as required, or None if all are."""
        if not self.has_issuer(claims.get("iss")):
            return "iss"
        if self.audience not in _texts(claims.get("aud")):
            return "aud"
        for name, pattern in self.claims.items():
            only_stars = re.sub(r"[?\[]", r"[\g<0>]", pattern)
            if not any(fnmatchcase(text, only_stars) for text in _texts(find_claim(claims, name))):
                return name
        return None


class Trust(NamedTuple):
    name: str
    accepted: Accepted
    grant: Grant
    created: datetime
    creator: str


def most_specific_first(trusts: Iterable[Trust]) -> list[Trust]:
    """Order trusts by how many characters their patterns have apart from `*`, and then by their age."""
    return sorted(trusts, key=lambda t: (-len("".join(t.accepted.claims.values()).replace("*", "")), t.created))


def check_name(name: str) -> None:
    """Refuse an invalid name. The error does not quote it, since it may be a token that was given by mistake."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) or token_in(name) or name.startswith(f"{JWT_PREFIX}J"):
        raise bad_trust("A trust's name has up to 64 ASCII letters, digits and ._-, and is not a token.")


def bad_trust(message: str, hint: str = "") -> Refusal:
    return Refusal(Problem("bad-trust", message, hint, status=Status.USAGE))


def _texts(claim: object) -> list[str]:
    """Return the texts that a claim can match: each item of a list, and numbers and Booleans as JSON writes them."""
    items = claim if isinstance(claim, list) else [claim]
    return [item if isinstance(item, str) else json.dumps(item) for item in items if isinstance(item, str | int)]
