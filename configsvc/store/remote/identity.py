"""Get a workload's JWT from its platform: from a file, or from GitHub Actions. No error quotes a credential."""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from urllib.parse import urlencode

from configsvc.model.credentials import IDENTITY_AUDIENCE, IDENTITY_FILE
from configsvc.model.encoding import decode_file
from configsvc.model.jwts import MAX_JWT_LENGTH, unverified_claims
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.vault_logins import GITHUB

_GITHUB_TIMEOUT = 10
_GITHUB_REUSE_SECONDS = 60
"""GitHub's JWTs last five minutes."""

_from_github: dict[tuple[str, ...], tuple[float, str]] = {}
_github_lock = Lock()


def identity_token(environ: Mapping[str, str]) -> str:
    """Return a current JWT. Call this for each request, since the platform replaces it."""
    if not (file := environ.get(IDENTITY_FILE)):
        return _github_token(environ)
    hint = "It must name the file in which the platform puts this workload's JWT."
    try:
        with Path(file).open("rb") as stream:
            text = decode_file(stream.read(4 * MAX_JWT_LENGTH)).text.strip()
    except OSError as failure:  # Its name is left out, as it may be the JWT itself.
        if _is_jwt(file.strip()):
            message = f"{IDENTITY_FILE} holds a JWT, not the name of a file."
            raise _no_identity(message, "Put the JWT in CTX_TOKEN instead.") from None
        raise _no_identity(f"The file in {IDENTITY_FILE} cannot be read: {failure.strerror}.", hint) from None
    except BadValue:
        text = ""
    if not _is_jwt(text):
        raise _no_identity(f"The file in {IDENTITY_FILE} holds something other than one JWT.", hint)
    return text


def with_claims_named(refusal: Refusal, token: str) -> Refusal:
    """Add the claims that an admin needs for a trust to the refusal of a login, if the token is a JWT."""
    if not (claims := unverified_claims(token)):
        return refusal
    issuer, audience, subject = (ascii(claims.get(name))[:300] for name in ("iss", "aud", "sub"))
    named = f"The JWT has the issuer {issuer}, the audience {audience} and the subject {subject}."
    return Refusal(*(problem._replace(hint=f"{problem.hint} {named}".lstrip()) for problem in refusal.problems))


def _github_token(environ: Mapping[str, str]) -> str:
    url, bearer, audience = request = tuple(environ.get(name, "").strip() for name in (*GITHUB, IDENTITY_AUDIENCE))
    with _github_lock:
        until, text = _from_github.get(request, (0, ""))
        if not until - _GITHUB_REUSE_SECONDS <= time.time() < until:
            try:
                text = _ask_github(url, bearer, audience, environ)
            except Refusal as refusal:
                expires = (unverified_claims(text) or {}).get("exp")
                is_still_valid = isinstance(expires, int | float) and time.time() + _GITHUB_REUSE_SECONDS < expires
                if not (is_still_valid and refusal.status is Status.UNREACHABLE):
                    raise
            _from_github[request] = time.time() + _GITHUB_REUSE_SECONDS, text
        return text


def _ask_github(url: str, bearer: str, audience: str, environ: Mapping[str, str]) -> str:
    from configsvc.model.webhooks import is_private_in_transit
    from configsvc.store.remote.json_download import DownloadFailed, download_json

    hint = f"In GitHub Actions, give the job the permission `id-token: write`. Elsewhere, set {IDENTITY_FILE}."
    if not (is_private_in_transit(url) and re.fullmatch("[!-~]+", bearer)):
        raise _no_identity(f"{IDENTITY_AUDIENCE} is set, but GitHub Actions does not offer a JWT here.", hint)
    url += ("&" if "?" in url else "?") + urlencode({"audience": audience}, errors="replace")
    try:
        text = download_json(url, environ, _GITHUB_TIMEOUT, bearer=bearer).get("value")
        if isinstance(text, str) and _is_jwt(text):
            return text
        raise DownloadFailed("sent something else")
    except DownloadFailed as failure:
        message = f"GitHub Actions was asked for a JWT, but {failure}."
        if failure.status in (400, 401, 403, 404):
            raise _no_identity(message, hint) from None
        hint = "Try again. On a self-hosted runner, check HTTPS_PROXY and REQUESTS_CA_BUNDLE."
        raise Refusal(Problem("identity-unavailable", message, hint, status=Status.UNREACHABLE)) from None


def _is_jwt(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.=-]+", text, re.ASCII)) and unverified_claims(text) is not None


def _no_identity(message: str, hint: str) -> Refusal:
    return Refusal(Problem("no-token", message, hint, status=Status.DENIED))
