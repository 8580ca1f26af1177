"""Read an issuer's public keys from a JWK Set, and check a JWT's signature with them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey

from configsvc.model.jwts import MAX_JWT_LENGTH

Key: TypeAlias = RSAKey | ECKey

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
_MAX_KEYS = 100
_SHORTEST_MODULUS = 342
"""2048 bits, in base64."""
_MALFORMED = (JoseError, ValueError, TypeError, LookupError, AttributeError, AssertionError, RecursionError)


def jws_registry() -> jws.JWSRegistry:
    """Allow only asymmetric algorithms. As RFC 7515 requires, an unknown header is ignored unless `crit` names it."""
    registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
    registry.max_header_length = MAX_JWT_LENGTH  # A header may hold a certificate chain.
    return registry


def signing_keys(key_set: object) -> list[Key]:
    """Return the usable keys of a JWK Set. As RFC 7517 recommends, any others are ignored."""
    keys: list[Key] = []
    for entry in _entries(key_set)[:_MAX_KEYS]:
        with suppress(*_MALFORMED):
            if entry.get("use", "sig") != "sig" or "d" in entry:
                continue
            if entry["kty"] == "EC":
                keys.append(ECKey.import_key(entry))
            elif entry["kty"] == "RSA" and len(entry["n"]) >= _SHORTEST_MODULUS:
                keys.append(RSAKey.import_key(entry))
    return keys


def has_private_key(key_set: object) -> bool:
    return any("d" in entry or "k" in entry for entry in _entries(key_set))


def is_signed_by(text: str, keys: Iterable[Key]) -> bool:
    """Return whether one of these keys signed a JWT. A key or an address in the JWT's own header is never used."""
    registry = jws_registry()
    try:
        signed = jws.extract_compact(text.encode(), registry=registry)
        key_id = signed.headers().get("kid")
    except _MALFORMED:
        return False
    for key in keys:
        with suppress(*_MALFORMED):
            if (not key_id or key.kid in (None, key_id)) and jws.validate_compact(signed, key, registry=registry):
                return True
    return False


def _entries(key_set: object) -> list[dict[str, Any]]:
    entries = key_set.get("keys") if isinstance(key_set, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
