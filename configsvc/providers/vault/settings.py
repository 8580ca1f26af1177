"""Read Vault's address and connection settings from the OS variables passed in, and from the files they name.

An empty variable counts as unset, as it does for Vault's own client. No error quotes a variable's value: even a path
could be a credential that was pasted into the wrong variable.
"""

import json
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from configsvc.providers.vault.errors import Failure, bad_setting

_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Variables:
    """OS variables, stripped of the whitespace that they often pick up from files and CI forms."""

    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        self.environ = environ
        self._folder = folder

    def text(self, name: str) -> str:
        return self.environ.get(name, "").strip()

    def first_set(self, *names: str) -> str | None:
        return next(filter(self.text, names), None)

    def items(self, name: str) -> list[str]:
        return [item.strip() for item in self.text(name).split(",") if item.strip()]

    def path(self, name: str, default: str = "") -> Path:
        return self._folder / (self.text(name) or default)

    def flag(self, name: str) -> bool:
        word = self.text(name).casefold()
        if word not in ("", "0", "f", "false", "1", "t", "true"):
            raise bad_setting(f"{name} is neither true nor false.", "Correct it, or unset it.")
        return word in ("1", "t", "true")


@dataclass(frozen=True)
class Settings:
    address: str
    redirects: frozenset[str]
    """The origins that a redirect may send the token to."""
    proxy: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    namespace: str | None
    request_timeout: float | None
    max_retries: int | None


def read_settings(variables: Variables) -> Settings:
    name = variables.first_set("VAULT_AGENT_ADDR", "VAULT_ADDR")
    if not name:
        hint = "Set it to Vault's address, such as https://vault.example.com:8200."
        raise Failure("vault-no-address", "A value comes from Vault, but VAULT_ADDR is not set.", hint)
    address = checked_address(name, variables.text(name))
    others = [checked_address("CTX_VAULT_REDIRECTS", item) for item in variables.items("CTX_VAULT_REDIRECTS")]
    return Settings(
        address=address,
        redirects=frozenset(() if variables.flag("VAULT_DISABLE_REDIRECTS") else map(origin, [address, *others])),
        proxy=_proxy(variables),
        headers=_headers(variables.text("VAULT_HEADERS")),
        namespace=_namespace(variables.text("VAULT_NAMESPACE")),
        request_timeout=_duration(variables.text("VAULT_CLIENT_TIMEOUT")),
        max_retries=_count(variables.text("VAULT_MAX_RETRIES")),
    )


def origin(url: str) -> str:
    """Return `scheme://host:port`, or an empty string if this is not an HTTP URL."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return ""
    host = parts.hostname or ""
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
        return ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def is_plain_path(path: str) -> bool:
    return path.isprintable() and not {"", ".", ".."} & set(path.split("/"))


def checked_address(name: str, text: str, example: str = "https://vault.example.com:8200") -> str:
    if not origin(text) or not text.isprintable() or re.search(r"[ @?#\\]", text):
        hint = f"Write it like {example}, with no user name or password."
        raise bad_setting(f"{name} is not an http:// or https:// address.", hint)
    return text.rstrip("/")


def _proxy(variables: Variables) -> str | None:
    name = variables.first_set("VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY")
    if name and not origin(variables.text(name)):
        raise bad_setting(f"{name} is not an http:// or https:// address.", "Write it like http://proxy:3128.")
    return variables.text(name) if name else None


def _namespace(text: str) -> str | None:
    if text and not _HEADER_VALUE.fullmatch(text):
        raise bad_setting("VAULT_NAMESPACE contains a control or non-ASCII character.", "Write it like team/etl.")
    return text or None


def _headers(text: str) -> dict[str, str]:
    try:
        headers = json.loads(text or "{}")
    except (ValueError, RecursionError):
        headers = None
    if not isinstance(headers, dict) or not all(
        re.fullmatch(r"(?ai)(?!x-vault-)[\w-]+", name) and isinstance(value, str) and _HEADER_VALUE.fullmatch(value)
        for name, value in headers.items()
    ):
        hint = 'Write it like {"X-Team": "etl"}. No name may start with X-Vault-.'
        raise bad_setting("VAULT_HEADERS is not a JSON object of HTTP headers.", hint)
    return headers


def _duration(text: str) -> float | None:
    text += "s" if text.isdigit() else ""
    piece = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h)"
    if not re.fullmatch(f"(?:{piece})*", text):
        raise bad_setting("VAULT_CLIENT_TIMEOUT is not a duration.", "Write it like 5, 500ms or 1m30s.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(piece, text)) or None


def _count(text: str) -> int | None:
    if not re.fullmatch("[0-9]{0,9}", text):
        raise bad_setting("VAULT_MAX_RETRIES is not a whole number.", "Write 0 for no retries.")
    return int(text) if text else None


def tls_context(variables: Variables) -> ssl.SSLContext:
    """Build the TLS context. A private CA replaces the system's authorities, and is never added to them."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if variables.flag("VAULT_SKIP_VERIFY"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    else:
        _load_authorities(context, variables)
    _load_client_certificate(context, variables)
    return context


def _load_authorities(context: ssl.SSLContext, variables: Variables) -> None:
    # Vault's own client accepts an intermediate CA as the one to trust.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    name = variables.first_set("VAULT_CACERT", "VAULT_CACERT_BYTES", "VAULT_CAPATH")
    if name is None:
        context.load_default_certs()
        return
    with suppress(OSError, ValueError, TypeError):
        if name == "VAULT_CACERT":
            context.load_verify_locations(cafile=variables.path(name))
        elif name == "VAULT_CACERT_BYTES":
            context.load_verify_locations(cadata=variables.text(name))
        else:
            # OpenSSL's own `capath` sees only files with hashed names, whereas Vault reads them all.
            for file in variables.path(name).rglob("*"):
                with suppress(OSError):
                    context.load_verify_locations(cafile=file)
    if not context.cert_store_stats()["x509"]:
        raise bad_setting(f"{name} provides no readable certificate.", "Check that it exists and is in PEM format.")


def _load_client_certificate(context: ssl.SSLContext, variables: Variables) -> None:
    names = ("VAULT_CLIENT_CERT", "VAULT_CLIENT_KEY")
    if not variables.first_set(*names):
        return
    try:
        # Given no password, OpenSSL would stop and ask for one at the terminal.
        context.load_cert_chain(variables.path(names[0]), variables.path(names[1]), password="")
    except (OSError, ValueError):
        message = "VAULT_CLIENT_CERT and VAULT_CLIENT_KEY do not name a certificate and its key."
        raise bad_setting(message, "Set both, to PEM files; the key must have no password.") from None
