"""Security for browser requests: the headers of every page, encrypted cookies, and the origin check for forms."""

import hmac
from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import HTTPConnection
from starlette.responses import Response

from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.settings import Settings

SIGN_IN = "/ui/sign-in"

_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PAGE_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"cache-control": b"no-store",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    # With no-referrer, a browser would send its own forms with `Origin: null`.
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
}


class Cookie:
    """An encrypted and signed cookie. Its key is derived from `secret` and the cookie's name."""

    def __init__(self, name: str, path: str, seconds: int, secret: bytes) -> None:
        self._name, self._path, self._seconds = name, path, seconds
        self._cipher = Fernet(urlsafe_b64encode(hmac.digest(secret, f"cookie {name}".encode(), "sha3_256")))

    def read(self, request: HTTPConnection) -> str | None:
        given = request.cookies.get(self._name, "")
        try:
            return self._cipher.decrypt(given + "=" * (-len(given) % 4), self._seconds).decode()
        except (InvalidToken, ValueError):
            return None

    def write(self, response: Response, settings: Settings, text: str | None) -> None:
        """Set the cookie, or remove it if `text` is None.

        SameSite is Lax, since a link in a chat must open the page, and no GET changes anything.
        """
        response.set_cookie(
            self._name,
            self._cipher.encrypt(text.encode()).decode().rstrip("=") if text else "",
            max_age=self._seconds if text else 0,
            path=self._path,
            secure=bool(settings.tls_cert) or (settings.public_url or "").startswith("https:"),
            httponly=True,
            samesite="lax",
        )


def require_own_origin(request: HTTPConnection, settings: Settings) -> None:
    """Refuse a form from another site. Every current browser sends Origin or Sec-Fetch-Site with a form."""
    origin = request.headers.get("origin")
    if origin is None:
        is_own = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    else:
        is_own = origin in (settings.public_url, f"{request.url.scheme}://{request.url.netloc}")
    if not is_own:
        hint = "Open the page again. Behind a proxy, the server needs CTX_SERVER_PUBLIC_URL."
        raise Refusal(Problem("other-origin", "This form was sent from another site.", hint, status=Status.DENIED))
