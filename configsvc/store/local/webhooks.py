"""Add, list and remove a project's webhooks. Only an admin may do so."""

from base64 import b64encode
from collections.abc import Callable, Collection
from datetime import datetime

from configsvc.db.webhooks import Webhooks
from configsvc.model.access import AuditEntry, Caller
from configsvc.model.problems import Refusal, unknown
from configsvc.model.webhooks import EVENTS, Webhook, bad_webhook, check_name, shown_address
from configsvc.store.local.permissions import ADMINISTER, require


class ProjectWebhooks:
    def __init__(self, webhooks: Webhooks, caller: Caller, clock: Callable[[], datetime]) -> None:
        self._webhooks = webhooks
        self._caller = caller
        self._clock = clock

    def add(self, name: str, address: str, events: Collection[str], author: str) -> tuple[Webhook, str]:
        require(self._caller, ADMINISTER)
        check_name(name)
        if set(events) - set(EVENTS):
            raise bad_webhook(f"A webhook's events are among {', '.join(EVENTS)}.")
        wanted = tuple(event for event in EVENTS if event in events or not events)
        webhook = Webhook(name, shown_address(address), wanted, self._clock(), self._caller.name or author)
        entry = AuditEntry(webhook.created, webhook.creator, "webhook-add", detail={"name": name, "to": webhook.shown})
        return webhook, f"whsec_{b64encode(self._webhooks.add(webhook, address, entry)).decode()}"

    def all(self) -> list[Webhook]:
        require(self._caller, ADMINISTER)
        return self._webhooks.all()

    def remove(self, name: str, author: str) -> None:
        names = [webhook.name for webhook in self.all()]
        check_name(name)
        if name not in names:
            raise Refusal(unknown("webhook", name, names))
        entry = AuditEntry(self._clock(), self._caller.name or author, "webhook-remove", detail={"name": name})
        self._webhooks.remove(name, entry)
