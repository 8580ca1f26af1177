"""Create and revoke tokens. Each must work on both replicas at once, and stop working on both at once."""

from itertools import count

from benchmarks.soak.clients import Client, Failed
from benchmarks.soak.oracle import ENVIRONMENT, Selection
from benchmarks.soak.records import REPLICAS, Answer, RevokedUse
from benchmarks.soak.runners import context_path

_NUMBERS = count(1)
_SELECTION = Selection("copy")
"""The other runners keep its response in the caches."""
_REFUSALS = (("unauthenticated",), ("too-many-logins",))


class Admin(Client):
    pause = 1.5

    def turn(self) -> None:
        name, path = f"brief{next(_NUMBERS)}", context_path(_SELECTION)
        with self.attempt():
            new = {"name": name, "roles": ["runner"], "environments": [ENVIRONMENT]}
            token = self.http(self.chance.choice(REPLICAS), "tokens", new).body["token"]
            self.records.credentials.append(token)
            for replica in REPLICAS:
                start, body = self.cluster.now(), self.http(replica, path, token=token).body
                answer = Answer(self.name, _SELECTION, start, self.cluster.now(), body["revision"], body["values"])
                self.records.answers.append(answer)
            self.http(self.chance.choice(REPLICAS), f"tokens/{name}", method="DELETE")
            for replica in self.chance.sample(REPLICAS, 2):
                try:
                    self.http(replica, path, token=token)
                except Failed as failed:
                    if failed.codes not in _REFUSALS:
                        raise
                    self.records.revoked_uses.append(RevokedUse(self.cluster.now(), replica, is_refused=True))
                else:
                    self.records.revoked_uses.append(RevokedUse(self.cluster.now(), replica, is_refused=False))
