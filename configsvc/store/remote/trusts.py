"""Add, list and remove trusts through a server."""

from configsvc.model.access import Grant
from configsvc.model.trusts import Accepted, Trust, check_name
from configsvc.store import wire
from configsvc.store.remote.connection import Connection
from configsvc.store.remote.records import read_record


class RemoteTrusts:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def add(self, name: str, accepted: Accepted, grant: Grant, author: str) -> Trust:
        body = {"name": name, **accepted._asdict(), **grant._asdict()}
        return read_record(Trust, self._request("POST", "trusts", body=body, repeatable=False))

    def all(self) -> list[Trust]:
        return read_record(wire.Trusts, self._request("GET", "trusts")).trusts

    def remove(self, name: str, author: str) -> None:
        check_name(name)
        self._request("DELETE", f"trusts/{name}", repeatable=False)
