"""A project's webhooks, through its server."""

from collections.abc import Collection

from configsvc.client.connection import Connection
from configsvc.client.records import read_webhook
from configsvc.client.replies import reading
from configsvc.model.webhooks import Webhook, check_name


class RemoteWebhooks:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def add(self, name: str, address: str, events: Collection[str], author: str) -> tuple[Webhook, str]:
        body = {"name": name, "address": address, "events": [*events]}
        with reading(self._request("POST", "webhooks", body=body, repeatable=False)) as found:
            return read_webhook(found), found["secret"]

    def all(self) -> list[Webhook]:
        with reading(self._request("GET", "webhooks")) as found:
            return [read_webhook(webhook) for webhook in found["webhooks"]]

    def remove(self, name: str, author: str) -> None:
        check_name(name)
        self._request("DELETE", f"webhooks/{name}", repeatable=False)
