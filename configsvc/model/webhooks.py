"""The record of a webhook, and the checks of its name and address. An address's path is a secret."""

import re
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from configsvc.model.access import token_in
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.rollout_progress import PAUSE_ACTION, RESUME_ACTION

RUN_FAILED, TOKEN_EXPIRING = "run-failed", "token-expiring"
EVENTS = ("request", "approve", "reject", "push", "rollback", RUN_FAILED, PAUSE_ACTION, RESUME_ACTION, TOKEN_EXPIRING)
"""What a webhook can subscribe to. All but RUN_FAILED and TOKEN_EXPIRING are audit actions."""

MAX_WEBHOOKS = 20
FROM_SERVER = "env:"


class Webhook(NamedTuple):
    name: str
    shown: str
    """The part of its address that may be displayed: the scheme and host, or `env:NAME`."""
    events: tuple[str, ...]
    created: datetime
    creator: str
    waiting: int = 0
    last_time: datetime | None = None
    last_outcome: str | None = None


def is_private_in_transit(url: str) -> bool:
    """Return whether the URL is https, or http to this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if re.fullmatch(r"[!-\[\]-~]{1,2000}", url) and parts.hostname and parts.port != 0:
            is_plain = parts.scheme == "http"
            return parts.scheme == "https" or (
                is_plain and (parts.hostname == "localhost" or ip_address(parts.hostname).is_loopback)
            )
    return False


def check_name(name: str) -> None:
    """Refuse an invalid name. The error does not quote it, since it may be the address, given by mistake."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII) or token_in(name):
        raise bad_webhook("A webhook's name has up to 100 ASCII letters, digits and ._-, and is not a token.")


def shown_address(address: str) -> str:
    """Check an address, and return the part that is not secret. An error does not quote the address."""
    if address.startswith(FROM_SERVER):
        if not re.fullmatch(r"env:(?!(?i:CTX_|VAULT_|PG))[A-Za-z_]\w{0,99}", address, re.ASCII):
            raise bad_webhook("After env: comes the name of an OS variable, other than CTX_*, VAULT_* and PG*.")
        return address
    if not is_private_in_transit(address):
        hint = "Plain http is for loopback only. A URL has up to 2000 ASCII characters, and no spaces."
        raise bad_webhook("A webhook's address is an https URL, or env:NAME.", hint)
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def bad_webhook(message: str, hint: str = "") -> Refusal:
    return Refusal(Problem("bad-webhook", message, hint, status=Status.USAGE))
