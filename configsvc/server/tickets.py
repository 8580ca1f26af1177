"""A runner's right to have one lease renewed, sealed so that any replica can honour it and none need remember it.

A ticket opens only for the token and the environment that it was issued to. It holds no credential, not even sealed.
"""

import hmac
import json
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from configsvc.server.freshness import Standing
from configsvc.service.administration import token_hash

_NONCE_BYTES = 12


class Ticket(NamedTuple):
    target: str
    """A Vault reference that the lease was read for, which must still be allowed."""
    lease_id: str
    accessor: str
    """Of the server's Vault token that owns the lease."""


class Tickets:
    def __init__(self, standing: Standing, token: str, environment: str) -> None:
        # ETags are made with the same key, and never with this hash.
        self._cipher = AESGCM(hmac.digest(standing.access.etag_key, b"lease tickets", "sha3_256"))
        self._holder = json.dumps([token_hash(token), environment.casefold()]).encode()

    def seal(self, ticket: Ticket) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, json.dumps(ticket).encode(), self._holder)
        return urlsafe_b64encode(nonce + sealed).decode()

    def open(self, text: str) -> Ticket | None:
        try:
            data = urlsafe_b64decode(text)
            return Ticket(*json.loads(self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], self._holder)))
        except (ValueError, InvalidTag):
            return None
