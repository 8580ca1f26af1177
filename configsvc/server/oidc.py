"""OpenID Connect's code flow, with PKCE, state and nonce. Nothing that the provider sends is logged or shown."""

import hmac
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests

from configsvc.model.access import PERSON
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.webhooks import is_private_in_transit
from configsvc.server.browsers import SIGN_IN
from configsvc.server.replies import unavailable
from configsvc.server.settings import Settings

CALLBACK = f"{SIGN_IN}/callback"

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_LEEWAY_SECONDS = 60


class Attempt(NamedTuple):
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    verifier: str


class Person(NamedTuple):
    name: str
    groups: frozenset[str]


def start(settings: Settings) -> tuple[str, Attempt]:
    """Gives the address to send the browser to."""
    attempt = Attempt(*(secrets.token_urlsafe(48) for _ in Attempt._fields))
    with _explaining(), _client(settings) as client:
        address, _ = client.create_authorization_url(
            _discover(settings)["authorization_endpoint"], attempt.state, attempt.verifier, nonce=attempt.nonce
        )
    return address, attempt


def finish(settings: Settings, attempt: Attempt, state: str, code: str) -> Person:
    from authlib.oidc.core import CodeIDToken
    from joserfc import jwt
    from joserfc.jwk import KeySet

    if not state.isascii() or not hmac.compare_digest(state, attempt.state):
        raise not_accepted("This answer belongs to another sign-in.")
    if not code:
        raise not_accepted("The provider did not sign you in.")
    with _explaining():
        provider = _discover(settings)
        methods = provider.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in methods else "client_secret_post"
        with _client(settings, method) as client:
            tokens = client.fetch_token(
                provider["token_endpoint"],
                grant_type="authorization_code",
                code=code,
                code_verifier=attempt.verifier,
                allow_redirects=False,
            )
        keys = KeySet.import_key_set(_get(settings, provider["jwks_uri"]))
        signed = jwt.decode(tokens["id_token"], keys, _ALGORITHMS)
        expected = {"iss": provider["issuer"], "aud": settings.oidc_client_id}
        claims = CodeIDToken(
            signed.claims,
            signed.header,
            {name: {"essential": True, "value": value} for name, value in expected.items()},
            {"nonce": attempt.nonce, "client_id": settings.oidc_client_id, "access_token": tokens["access_token"]},
        )
        claims.validate(leeway=_LEEWAY_SECONDS)
    return _person(settings, signed.claims)


def not_accepted(message: str, hint: str = "Start the sign-in again.") -> Refusal:
    return Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))


def _person(settings: Settings, claims: dict[str, Any]) -> Person:
    # Whoever could choose their name could approve their own change under another.
    claim = settings.oidc_name_claim or ("email" if claims.get("email_verified") is True else "sub")
    name, groups = claims.get(claim), claims.get(settings.oidc_groups_claim)
    if not isinstance(name, str) or not re.fullmatch(r".{1,200}", name) or not name.isprintable():
        raise not_accepted(f"The provider gave no usable `{claim}`.", "Check CTX_SERVER_OIDC_NAME_CLAIM.")
    listed = groups if isinstance(groups, list) else [groups]
    name = name.lower() if claim == "email" else name
    return Person(PERSON + name, frozenset(group for group in listed if isinstance(group, str)))


def _client(settings: Settings, method: str = "client_secret_basic") -> Any:
    from authlib.integrations.requests_client import OAuth2Session  # Every worker would pay for it in memory.

    assert settings.oidc_client_secret
    return OAuth2Session(
        settings.oidc_client_id,
        settings.oidc_client_secret.get_secret_value(),
        token_endpoint_auth_method=method,
        scope=settings.oidc_scopes,
        redirect_uri=f"{settings.public_url}{CALLBACK}",
        code_challenge_method="S256",
        default_timeout=settings.timeout,
    )


def _discover(settings: Settings) -> Any:
    issuer = (settings.oidc_issuer or "").rstrip("/")
    provider = _get(settings, f"{issuer}/.well-known/openid-configuration")
    if provider["issuer"].rstrip("/") != issuer:
        raise _unusable("calls itself by another address")
    if not all(is_private_in_transit(provider[name]) for name in _ENDPOINTS):
        raise _unusable("has endpoints without https")
    return provider


def _get(settings: Settings, address: str) -> Any:
    reply = requests.get(address, timeout=settings.timeout, allow_redirects=False)
    if reply.status_code != 200:
        raise _unusable(f"answered with status {reply.status_code}")
    return reply.json()


@contextmanager
def _explaining() -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    try:
        yield
    except (AuthlibBaseError, JoseError) as failure:
        cause = failure.error if re.fullmatch(r"[a-z_]{1,40}", str(failure.error)) else "error"
        hint = "Start again. If it stays so, check the server's OIDC settings and its clock."
        raise not_accepted(f"The provider's answer was not accepted: {cause}.", hint) from None
    except requests.exceptions.SSLError:
        raise _unusable("has a certificate that is not trusted") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _unusable("gave an answer that is not OpenID Connect") from None
    except requests.RequestException:
        raise _unusable("cannot be reached") from None


def _unusable(what: str) -> Refusal:
    return unavailable("provider-unusable", f"The sign-in provider {what}.", "Check CTX_SERVER_OIDC_ISSUER.")
