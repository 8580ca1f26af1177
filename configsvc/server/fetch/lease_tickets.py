"""Issue and open lease tickets, which let a runner ask the server to renew one lease.

A ticket is encrypted, so any replica can accept it and none has to store it. It opens only for the caller and the
environment that it was issued to, and it contains no credential, not even an encrypted one.
"""

import hmac
import json
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from configsvc.model.access import Caller
from configsvc.server.state_tracker import ProjectState

_NONCE_BYTES = 12


class Ticket(NamedTuple):
    target: str
    """The Vault reference that the lease was created for. It must still be allowed at renewal."""
    lease_id: str
    accessor: str
    """The accessor of the server's Vault token that owns the lease."""


class Tickets:
    def __init__(self, state: ProjectState, caller: Caller, environment: str) -> None:
        # ETags use the same key, but never with this hash function.
        self._cipher = AESGCM(hmac.digest(state.access.etag_key, b"lease tickets", "sha3_256"))
        # The holder is a name and its rights, since a token, a JWT or a login may be replaced while a job runs.
        self._holder = json.dumps([caller.name, caller.grant, environment.casefold()]).encode()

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
