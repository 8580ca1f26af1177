"""Where Vault is and how to talk to it, from the OS variables handed in and nowhere else.

An empty variable is an unset one, as it is to Vault's own client. No refusal quotes a variable's value.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from configsvc.providers.vault.failures import Failure, bad_setting

HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Variables:
    """OS variables without the stray spaces and line ends that they pick up from files and CI forms."""

    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        self._environ = environ
        self._folder = folder

    def text(self, name: str) -> str:
        return self._environ.get(name, "").strip()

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
    address = _address(name, variables.text(name))
    others = [_address("CTX_VAULT_REDIRECTS", item) for item in variables.items("CTX_VAULT_REDIRECTS")]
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
    """`scheme://host:port`, or nothing if it is no HTTP URL."""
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


def _address(name: str, text: str) -> str:
    if not origin(text) or not text.isprintable() or re.search(r"[ @?#\\]", text):
        hint = "Write it like https://vault.example.com:8200, with no user name or password."
        raise bad_setting(f"{name} is not an http:// or https:// address.", hint)
    return text.rstrip("/")


def _proxy(variables: Variables) -> str | None:
    name = variables.first_set("VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY")
    if name and not origin(variables.text(name)):
        raise bad_setting(f"{name} is not an http:// or https:// address.", "Write it like http://proxy:3128.")
    return variables.text(name) if name else None


def _namespace(text: str) -> str | None:
    if text and not HEADER_VALUE.fullmatch(text):
        raise bad_setting("VAULT_NAMESPACE holds a character that is not printable ASCII.", "Write it like team/etl.")
    return text or None


def _headers(text: str) -> dict[str, str]:
    try:
        headers = json.loads(text or "{}")
    except (ValueError, RecursionError):
        headers = None
    if not isinstance(headers, dict) or not all(
        re.fullmatch(r"(?ai)(?!x-vault-)[\w-]+", name) and isinstance(value, str) and HEADER_VALUE.fullmatch(value)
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
