"""Where the token may be sent, and what it is. No refusal here quotes the token, or a URL that may hold one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.text import saved_text

if TYPE_CHECKING:
    from ssl import SSLContext

_LONGEST_TOKEN = 4096


class Replica(NamedTuple):
    url: str
    is_secure: bool
    host: str
    port: int
    prefix: str
    """The path under which a proxy serves it."""

    @property
    def is_loopback(self) -> bool:
        from ipaddress import ip_address

        try:
            return self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            return False


def read_replicas(urls: str) -> list[Replica]:
    """Separated by commas or white space."""
    return [_replica(url) for url in urls.replace(",", " ").split() or [""]]


def _replica(url: str) -> Replica:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise _bad_url() from None
    is_plain = re.fullmatch(r"[!-~]+", url) and not set(url) & set("@?#")
    if not (is_plain and parts.scheme in ("http", "https") and parts.hostname):
        raise _bad_url()
    if re.search(r"/v1/projects(/|$)|^/v1/?$", parts.path):
        message = "CTX_URL includes the path of a route. /v1/projects/... is added to it for each request."
        hint = "End it before /v1. The project goes in CTX_PROJECT, and the environment in --env."
        raise Refusal(Problem("bad-url", message, hint, status=Status.USAGE))
    is_secure = parts.scheme == "https"
    port = (443 if is_secure else 80) if port is None else port
    return Replica(url.rstrip("/"), is_secure, parts.hostname, port, parts.path.rstrip("/"))


def _bad_url() -> Refusal:
    hint = "Write it like https://ctx.example.com, with commas between replicas. The token goes in CTX_TOKEN."
    return Refusal(Problem("bad-url", "The server's URL is not one that can be used.", hint, status=Status.USAGE))


def refuse_plain_http(replicas: list[Replica], environ: Mapping[str, str]) -> None:
    exposed = [replica.url for replica in replicas if not replica.is_secure and not replica.is_loopback]
    if exposed and environ.get("CTX_ALLOW_HTTP", "").strip().lower() not in ("1", "true", "yes", "on"):
        message = f"The token and the secrets would travel to {exposed[0]} unencrypted."
        hint = "Use https://, or set CTX_ALLOW_HTTP=1 if the network is to be trusted."
        raise Refusal(Problem("plain-http", message, hint, status=Status.USAGE))


def refuse_unchosen(urls: str) -> None:
    """For a URL from `ctx.yaml`. Whoever wrote a repository or a pull request must not choose who gets the token."""
    if not all(replica.is_loopback for replica in read_replicas(urls)):
        message = f"ctx.yaml names the server {urls}, but a file from a repository cannot decide who gets your token."
        hint = "If that is your server, set CTX_URL to it. --draft reads the files."
        raise Refusal(Problem("unconfirmed-server", message, hint, status=Status.USAGE))


def read_token(environ: Mapping[str, str]) -> str:
    token, source = environ.get("CTX_TOKEN", "").strip(), "CTX_TOKEN"
    if not token and (file := environ.get("CTX_TOKEN_FILE")):
        source = "The file in CTX_TOKEN_FILE"
        try:
            with Path(file).open("rb") as stream:
                token = saved_text(stream.read(_LONGEST_TOKEN)).text.strip()
        except OSError as failure:  # Its name is left out, as it may be the token itself.
            raise _no_token(f"{source} cannot be read: {failure.strerror}.") from None
        except BadValue:
            raise _no_token(f"{source} holds something other than one token.") from None
    elif not token:
        raise _no_token("The server needs a token.")
    if not re.fullmatch(r"[!-~]+", token) or len(token) >= _LONGEST_TOKEN:
        raise _no_token(f"{source} holds something other than one token.")
    return token


def _no_token(message: str) -> Refusal:
    hint = "Set CTX_TOKEN, or CTX_TOKEN_FILE to a file that holds it. `ctx token create` makes one."
    return Refusal(Problem("no-token", message, hint, status=Status.DENIED))


def tls_context(environ: Mapping[str, str]) -> "SSLContext":
    """With CTX_CA_FILE, it trusts those authorities instead of the system's."""
    import ssl

    try:
        return ssl.create_default_context(cafile=environ.get("CTX_CA_FILE") or None)
    except OSError:
        message, hint = "CTX_CA_FILE names no readable file of certificates.", "Give the authority's PEM file."
        raise Refusal(Problem("bad-ca", message, hint, status=Status.USAGE)) from None
