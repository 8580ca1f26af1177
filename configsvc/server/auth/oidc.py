"""Sign a person in with OpenID Connect's authorization code flow, using PKCE, state and nonce.

The person's name, aliases and groups come from the provider's claims. Of a provider's error, only the code is shown.
"""

import hmac
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import requests

from configsvc.model.access import PERSON, Person
from configsvc.model.jwts import find_claim
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.webhooks import is_private_in_transit
from configsvc.server.http.browser_security import SIGN_IN
from configsvc.server.http.replies import unavailable
from configsvc.server.settings import Settings

_Claims: TypeAlias = Mapping[str, Any]

_ALIASES = ("sub", "email", "preferred_username", "upn", "unique_name", "username", "nickname", "name")
_MAX_NAME_LENGTH = 200
CALLBACK = f"{SIGN_IN}/callback"
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_LEEWAY_SECONDS = 60
_ISSUER_ALIASES = {"https://accounts.google.com": ["accounts.google.com"]}


class Attempt(NamedTuple):
    """The values that the browser keeps in a cookie while the person signs in at the provider."""

    state: str
    nonce: str
    verifier: str


def _person_from_claims(settings: Settings, claims: _Claims) -> Person:
    # Google and Cognito may write the Boolean as text.
    is_verified = "email" in claims and (claims.get("email_verified") is True or claims.get("email_verified") == "true")
    claim = settings.oidc_name_claim or ("email" if is_verified else "sub")
    name, groups = find_claim(claims, claim), find_claim(claims, settings.oidc_groups_claim)
    if not _is_name(name):
        message = f"The provider gave no usable `{claim}`."
        raise Refusal(Problem("unauthenticated", message, "Check CTX_SERVER_OIDC_NAME_CLAIM.", status=Status.DENIED))
    if settings.oidc_groups_claim == "email":
        groups = str(groups).lower() if is_verified else None
    aliases = [name, *(claims.get(key) for key in _ALIASES)]
    if claims.get("given_name") and claims.get("family_name"):  # A directory's `name` is often "Lind, Ana".
        aliases.append(f"{claims['given_name']} {claims['family_name']}")
    return Person(
        PERSON + (name.lower() if claim == "email" else name),
        str(claims["sub"]),
        tuple(dict.fromkeys(filter(_is_name, aliases))),
        tuple(group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)),
    )


def _lacks_required_claims(settings: Settings, claims: _Claims) -> bool:
    return any(
        find_claim(claims, name) is None for name in (settings.oidc_groups_claim, settings.oidc_name_claim or "sub")
    )


def _merge_claims(id_token: _Claims, user_info: _Claims) -> dict[str, Any]:
    """Merge two sets of claims. The ID token wins, and `email_verified` counts only for its own source's address."""
    claims = {**user_info, **id_token}
    sources = [source for source in (id_token, user_info) if source.get("email") == claims.get("email")]
    return claims | {"email_verified": next((s["email_verified"] for s in sources if "email_verified" in s), None)}


def _refuse_group_overage(settings: Settings, claims: _Claims) -> None:
    """Refuse a sign-in whose groups Entra ID left out. Above 200 groups, it sends a link to Microsoft Graph instead."""
    name, elsewhere = settings.oidc_groups_claim, claims.get("_claim_names")
    is_left_out = (isinstance(elsewhere, dict) and name in elsewhere) or (name == "groups" and claims.get("hasgroups"))
    if is_left_out and find_claim(claims, name) is None:
        message = "You are in too many groups, so the provider left them out of the token (a group overage)."
        hint = (
            "In Entra ID, an admin limits the claim to the groups assigned to the application, "
            "or uses app roles and sets CTX_SERVER_OIDC_GROUPS_CLAIM=roles."
        )
        raise Refusal(Problem("groups-overage", message, hint, status=Status.DENIED))


def no_group(settings: Settings, who: Person) -> Refusal:
    """Return the refusal for a person whose groups give no access to the project."""
    message, hint = f"{who.name} is not in a group that has access to this project.", "Ask an admin."
    if not who.groups:
        message += f" The provider sent no groups in the claim `{settings.oidc_groups_claim}`."
        hint = (
            "Ask an admin to check CTX_SERVER_OIDC_GROUPS_CLAIM, and CTX_SERVER_OIDC_SCOPES: Okta needs `groups` there."
        )
    elif any(f"/{entry.group}" in who.groups for entry in settings.oidc_groups):
        hint = "The provider sends groups as paths. Ask an admin to write them as /NAME in CTX_SERVER_OIDC_GROUPS."
    return Refusal(Problem("forbidden", message, hint, status=Status.DENIED))


def _is_name(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and 0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()


def start(settings: Settings) -> tuple[str, Attempt]:
    """Begin a sign-in, and return the provider's URL for the browser and the values to check afterwards."""
    attempt = Attempt(*(secrets.token_urlsafe(48) for _ in Attempt._fields))
    with _as_refusals(), _client(settings) as client:
        address, _ = client.create_authorization_url(
            _discover(settings)["authorization_endpoint"], attempt.state, attempt.verifier, nonce=attempt.nonce
        )
    return address, attempt


def finish(settings: Settings, attempt: Attempt, state: str, code: str, error: str = "") -> Person:
    """Exchange the provider's code for tokens, verify them, and return the person who signed in."""
    from authlib.oidc.core import CodeIDToken

    if not state.isascii() or not hmac.compare_digest(state, attempt.state):
        raise not_accepted("This answer belongs to another sign-in.")
    if not code:
        hint = "Check CTX_SERVER_OIDC_SCOPES." if error == "invalid_scope" else "Start the sign-in again."
        raise not_accepted(f"The provider did not sign you in: {_error_code(error)}.", hint)
    with _as_refusals():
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
        signed = _verify_jwt(settings, provider, tokens["id_token"])
        client_id = settings.oidc_client_id or ""
        issuers = [provider["issuer"], *_ISSUER_ALIASES.get(provider["issuer"], [])]
        claims = CodeIDToken(
            signed.claims,
            signed.header,
            {
                "iss": {"essential": True, "values": issuers},
                "aud": {"essential": True, "value": client_id},
            },
            {"nonce": attempt.nonce, "client_id": client_id, "access_token": tokens["access_token"]},
        )
        claims.validate(leeway=_LEEWAY_SECONDS)
    return _load_person(settings, provider, signed.claims, tokens["access_token"])


def not_accepted(message: str, hint: str = "Start the sign-in again.") -> Refusal:
    return Refusal(Problem("unauthenticated", message, hint, status=Status.DENIED))


def _load_person(settings: Settings, provider: Any, claims: dict[str, Any], access_token: str) -> Person:
    """Build the person, fetching user info if needed: in the code flow, any claim may be missing from the ID token."""
    _refuse_group_overage(settings, claims)
    if provider.get("userinfo_endpoint"):
        if _lacks_required_claims(settings, claims):
            claims = _merge_claims(claims, _user_info(settings, provider, claims["sub"], access_token))
        elif "email" not in claims:
            with suppress(Refusal):  # It would only add aliases, and a firewall may block it.
                claims = _merge_claims(claims, _user_info(settings, provider, claims["sub"], access_token))
    return _person_from_claims(settings, claims)


def _user_info(settings: Settings, provider: Any, subject: str, access_token: str) -> dict[str, Any]:
    def with_token(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # If this were passed as a plain header, .netrc would replace it.
        request.headers["authorization"] = f"Bearer {access_token}"
        return request

    with _as_refusals():
        address = provider["userinfo_endpoint"]
        if not is_private_in_transit(address):
            raise _unusable("has endpoints without https")
        reply = requests.get(address, auth=with_token, timeout=settings.timeout, allow_redirects=False)
        if reply.status_code != 200:
            message = (
                f"The ID token lacks a claim, and the provider's user info answered with status {reply.status_code}."
            )
            raise unavailable("provider-unusable", message, "Have the provider put the groups in the ID token.")
        is_signed = reply.headers.get("content-type", "").startswith("application/jwt")
        found: dict[str, Any] = _verify_jwt(settings, provider, reply.text).claims if is_signed else reply.json()
        if found["sub"] != subject:
            raise not_accepted("The provider's user info is about someone else.")
        return found


def _verify_jwt(settings: Settings, provider: Any, text: str) -> Any:
    """Check a JWT's signature with the provider's keys."""
    from joserfc import jwt
    from joserfc.jwk import KeySet

    from configsvc.model.signing_keys import jws_registry

    return jwt.decode(text, KeySet.import_key_set(_get(settings, provider["jwks_uri"])), registry=jws_registry())


def _error_code(error: object) -> str:
    return str(error) if re.fullmatch(r"[a-z_]{1,40}", str(error)) else "error"


def _client(settings: Settings, method: str = "client_secret_basic") -> Any:
    # Imported here to save memory in workers that do not use it.
    from authlib.integrations.requests_client import OAuth2Session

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
    if "{tenantid}" in provider["issuer"]:
        hint = "Put your tenant's ID in CTX_SERVER_OIDC_ISSUER, in place of `common` or `organizations`."
        raise unavailable("provider-unusable", "The sign-in provider's address is for all of its tenants.", hint)
    if provider["issuer"].rstrip("/") != issuer:
        raise _unusable("reports a different issuer address")
    if not all(is_private_in_transit(provider[name]) for name in _ENDPOINTS):
        raise _unusable("has endpoints without https")
    return provider


def _get(settings: Settings, address: str) -> Any:
    reply = requests.get(address, timeout=settings.timeout, allow_redirects=False)
    if reply.status_code != 200:
        raise _unusable(f"answered with status {reply.status_code}")
    return reply.json()


@contextmanager
def _as_refusals() -> Iterator[None]:
    """Turn errors from the provider and the libraries into Refusals."""
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    try:
        yield
    except (AuthlibBaseError, JoseError) as failure:
        hint = "Start again. If it fails again, check the server's OIDC settings and its clock."
        raise not_accepted(f"The provider's answer was not accepted: {_error_code(failure.error)}.", hint) from None
    except requests.exceptions.SSLError:
        raise _unusable("has a certificate that is not trusted") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _unusable("gave an answer that is not OpenID Connect") from None
    except requests.RequestException:
        raise _unusable("cannot be reached") from None


def _unusable(what: str) -> Refusal:
    return unavailable("provider-unusable", f"The sign-in provider {what}.", "Check CTX_SERVER_OIDC_ISSUER.")
