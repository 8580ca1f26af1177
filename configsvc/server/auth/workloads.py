"""Recognise a workload by its platform's JWT, and give it the grant of one trust.

Every JWT that is not accepted gets the same refusal, so that strangers learn nothing about a project's trusts. The
cause goes to the server's log.
"""

import json
import time
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import Any

from configsvc.model.access import WORKLOAD, Token
from configsvc.model.jwts import unverified_claims
from configsvc.model.signing_keys import Key, is_signed_by, signing_keys
from configsvc.model.trusts import MAX_TRUSTS, Trust, most_specific_first
from configsvc.server.auth.issuer_keys import IssuerKeys
from configsvc.server.http.request_context import RequestContext
from configsvc.server.state_tracker import ProjectState

_CLOCK_SKEW_SECONDS = 60
_LAST_TIMESTAMP = 32_503_680_000
_MAX_NAME_LENGTH = 255
_MAX_LOGGED_TRUSTS = 5


class Workloads:
    def __init__(self, timeout: float) -> None:
        self._issuer_keys = IssuerKeys(timeout)

    async def resolve(self, state: ProjectState, request_context: RequestContext) -> Token | None:
        """Return the workload's token, which may have expired, or None if no trust accepts the JWT."""
        text = request_context.token
        claims = unverified_claims(text) or {}
        if fault := _fault(claims):
            request_context.cause = fault
            return None
        causes = []
        for trust in most_specific_first(t for t in state.access.trusts if t.accepted.has_issuer(claims.get("iss"))):
            # The claims come first, so that a stranger's JWT causes no download.
            if claim := trust.accepted.mismatch(claims):
                causes.append(f"The claim {claim} does not match the trust {trust.name}.")
            elif not await self._is_signed(trust, text):
                causes.insert(0, f"No key of the trust {trust.name} signed the JWT.")
            else:
                expires = datetime.fromtimestamp(claims["exp"], UTC)
                return Token(_name(trust, claims["sub"]), trust.grant, trust.created, trust.creator, expires)
        request_context.cause = " ".join(causes[:_MAX_LOGGED_TRUSTS]) or "No trust has the JWT's issuer."
        return None

    async def _is_signed(self, trust: Trust, text: str) -> bool:
        if trust.accepted.keys:
            return is_signed_by(text, _given_keys(trust.accepted.keys))
        return await self._issuer_keys.have_signed(trust.accepted, text)


@lru_cache(MAX_TRUSTS)
def _given_keys(key_set: str) -> list[Key]:
    return signing_keys(json.loads(key_set))


def _fault(claims: dict[str, Any]) -> str | None:
    """Return why no trust could accept these claims."""
    if not claims:
        return "The token is not a JWT."
    if not (isinstance(claims.get("sub"), str) and claims["sub"]):
        return "The JWT has no subject."
    if not _is_time(claims.get("exp")):
        return "The JWT has no expiry."
    starts = [claims[name] for name in ("nbf", "iat") if name in claims]
    if not all(_is_time(start) and start <= time.time() + _CLOCK_SKEW_SECONDS for start in starts):
        return "The JWT is not valid yet. Check the server's clock."
    return None


def _is_time(claim: Any) -> bool:
    return type(claim) in (int, float) and 0 <= claim < _LAST_TIMESTAMP


def _name(trust: Trust, subject: str) -> str:
    """Return the workload's name. A subject that is too long or not printable is told apart by its hash."""
    name = f"{WORKLOAD}{trust.name}:{subject}"
    if len(name) <= _MAX_NAME_LENGTH and name.isprintable():
        return name
    digest = sha256(ascii(subject).encode()).hexdigest()[:16]
    return f"{''.join(filter(str.isprintable, name))[: _MAX_NAME_LENGTH - len(digest) - 1]}~{digest}"
