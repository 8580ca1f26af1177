"""Download a small JSON document from an identity provider. No redirect is followed, and no error quotes the URL."""

import json
import ssl
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import URLError
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from configsvc.model.limits import MIB


class DownloadFailed(Exception):
    """The message completes a sentence whose subject is the provider."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


def download_json(
    url: str, environ: Mapping[str, str], timeout: float, ca: str | None = None, bearer: str | None = None
) -> dict[str, Any]:
    """Return the JSON object at a URL. HTTPS_PROXY applies, and so does REQUESTS_CA_BUNDLE unless `ca` is given."""
    # Kubernetes refuses to send its keys as application/json.
    headers = {"Accept": "application/json, application/jwk-set+json", "User-Agent": "configsvc"}
    headers |= {"Authorization": f"Bearer {bearer}"} if bearer else {}
    deadline, content = time.monotonic() + timeout, b""
    try:
        with _opener(environ, ca).open(Request(url, headers=headers), timeout=timeout) as reply:
            if reply.status != 200:
                raise DownloadFailed(f"answered HTTP {reply.status}", reply.status)
            while len(content) <= MIB and (piece := reply.read1(MIB)):
                content += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
        document = json.loads(content) if len(content) <= MIB else None
    except (OSError, HTTPException) as failure:
        is_untrusted = isinstance(failure, URLError) and isinstance(failure.reason, ssl.SSLCertVerificationError)
        raise DownloadFailed("has a certificate that is not trusted" if is_untrusted else "cannot be reached") from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise DownloadFailed("did not answer with a JSON object of at most 1 MiB")
    return document


def _opener(environ: Mapping[str, str], ca: str | None) -> OpenerDirector:
    try:
        tls = ssl.create_default_context(cafile=None if ca else environ.get("REQUESTS_CA_BUNDLE") or None, cadata=ca)
    except OSError:
        raise DownloadFailed("cannot be verified, because REQUESTS_CA_BUNDLE is not a certificate file") from None
    if ca:  # Python 3.13 would refuse the certificates of many older clusters, which lack key identifiers.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    proxy = environ.get("https_proxy") or environ.get("HTTPS_PROXY")
    opener = OpenerDirector()
    for handler in (ProxyHandler({"https": proxy} if proxy else {}), HTTPHandler(), HTTPSHandler(context=tls)):
        opener.add_handler(handler)
    return opener
