"""Refuse a trust that could not work, or that would let strangers in. No error quotes a file's content."""

import json
import re
import ssl
from urllib.parse import urlsplit

from configsvc.model.access import APPROVER, ROLES, Grant
from configsvc.model.signing_keys import has_private_key, signing_keys
from configsvc.model.trusts import MAX_CLAIMS, MAX_FILE_LENGTH, MAX_TEXT_LENGTH, Accepted, bad_trust
from configsvc.model.webhooks import is_private_in_transit
from configsvc.store.local.permissions import grant_faults

_ABOUT_THE_JWT = ("iss", "aud", "exp", "nbf", "iat", "jti")
_EXACT, _OWNER = r"[^*]+", r"[^*/]+/.*"
_PUBLIC_ISSUERS = {
    "token.actions.githubusercontent.com": {
        "repository": _OWNER,
        "sub": f"repo:{_OWNER}",
        "workflow_ref": _OWNER,
        **dict.fromkeys(("repository_id", "repository_owner", "repository_owner_id"), _EXACT),
        **dict.fromkeys(("enterprise", "enterprise_id"), _EXACT),
    },
    "gitlab.com": {
        "project_path": _OWNER,
        "sub": f"project_path:{_OWNER}|project_id:[0-9]+:.*",
        "namespace_path": f"{_EXACT}|{_OWNER}",
        **dict.fromkeys(("project_id", "namespace_id"), _EXACT),
    },
}
"""The issuers that give anyone a JWT for any audience, with the form of each claim's pattern that names an owner."""


def check_grant(grant: Grant) -> None:
    if APPROVER in grant.roles:
        raise bad_trust("A workload is not a person, so it cannot be an approver.")
    if faults := grant_faults(grant, "trust", [role for role in ROLES if role != APPROVER]):
        raise bad_trust(" ".join(faults))


def checked(accepted: Accepted) -> Accepted:
    """Return what is to be stored. Of the files, that is only the certificates and the public keys."""
    issuer, audience, claims, ca, keys = accepted
    if not all(
        0 < len(t) <= MAX_TEXT_LENGTH and t.isprintable() for t in (issuer, audience, *claims, *claims.values())
    ):
        raise bad_trust(f"An issuer, audience, claim or pattern has 1 to {MAX_TEXT_LENGTH} printable characters.")
    if set(issuer) & set("@?#") or (keys is None and not is_private_in_transit(issuer)):
        hint = "Copy it from a JWT's `iss`. Plain http is for loopback only."
        raise bad_trust("The issuer must be an https URL without a login, a query or a fragment.", hint)
    if "/.well-known/" in issuer:
        raise bad_trust("That is the address of a document, not an issuer.", "End it before /.well-known.")
    if "*" in audience:
        raise bad_trust("The audience is compared exactly, so it cannot have a `*`.")
    if ca is not None and keys is not None:
        raise bad_trust("An issuer whose keys are given is never contacted, so it needs no CA.", "Give only one.")
    if max(len(ca or ""), len(keys or "")) > MAX_FILE_LENGTH:
        raise bad_trust(f"A file of certificates or keys can have up to {MAX_FILE_LENGTH} characters.")
    _check_claims(accepted)
    return accepted._replace(
        claims=dict(claims),
        ca=None if ca is None else _certificates(ca),
        keys=None if keys is None else _public_keys(keys),
    )


def _check_claims(accepted: Accepted) -> None:
    claims = accepted.claims
    if len(claims) > MAX_CLAIMS:
        raise bad_trust(f"A trust can have up to {MAX_CLAIMS} claims.")
    if not any(re.search(r"[^\W_]", pattern) for name, pattern in claims.items() if name not in _ABOUT_THE_JWT):
        hint = "Name the workload, as in --claim sub=system:serviceaccount:etl:nightly or --claim repository=acme/etl."
        raise bad_trust("A trust needs a claim that not every JWT of the issuer matches.", hint)
    host = urlsplit(accepted.issuer).hostname if is_private_in_transit(accepted.issuer) else None
    forms = _PUBLIC_ISSUERS.get(host or "")
    if forms and not any(re.fullmatch(form, claims.get(name, "")) for name, form in forms.items()):
        message = f"Anyone can get a JWT from {host}, and these claims do not say whose it must be."
        raise bad_trust(message, f"Add one that names the owner in full, such as --claim {next(iter(forms))}=acme/etl.")


def _certificates(text: str) -> str:
    found = "\n".join(re.findall(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", text))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError, TypeError):
        raise bad_trust("The CA's file does not hold PEM certificates.") from None
    return found


def _public_keys(text: str) -> str:
    try:
        key_set = json.loads(text)
    except (ValueError, RecursionError):
        key_set = None
    if has_private_key(key_set):
        raise bad_trust("The file of keys holds a private or a shared key.", "Give only the issuer's public keys.")
    if not (keys := signing_keys(key_set)):
        hint = "For Kubernetes, save the output of `kubectl get --raw /openid/v1/jwks`."
        raise bad_trust("The file of keys is not a JWK Set with an EC key, or an RSA key of 2048 bits or more.", hint)
    return json.dumps({"keys": [key.as_dict(private=False) for key in keys]})
