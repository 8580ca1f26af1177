"""Send undelivered webhook events: signed, at least once, and without following redirects.

Each webhook uses one thread at a time, so one that hangs does not delay the others.
"""

import asyncio
import hmac
import html
import json
import logging
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from configsvc.db import webhook_outbox
from configsvc.db.database import Database
from configsvc.db.webhooks import Delivery
from configsvc.model.access import AuditEntry
from configsvc.model.problems import Refusal
from configsvc.model.rollout_progress import PAUSE_ACTION, RESUME_ACTION
from configsvc.model.runs import FAILED, LOST, REFUSED
from configsvc.model.text import counted
from configsvc.model.webhooks import FROM_SERVER, RUN_FAILED, TOKEN_EXPIRING, is_private_in_transit
from configsvc.server.logs import log
from configsvc.server.settings import Settings
from configsvc.server.thread_pool import ThreadPool

_TEAMS = re.compile(r".*/workflows/[^/]+/triggers/[^/]+/paths/invoke/?", re.IGNORECASE)
_GOOGLE_CHAT = re.compile(r".*/v1/spaces/[^/]+/messages/?")
_DISCORD = re.compile(r".*/api(/v\d+)?/webhooks/\d+/[^/]+/?")

_MAX_NAMES_LENGTH = 300
"""Discord refuses a message of more than 2,000 characters."""
_ZERO_WIDTH_SPACE = "\u200b"
_EVENT_PHRASES = {
    "request": "asks for approval of change {request}",
    "approve": "approved change {request}",
    "reject": "rejected change {request}",
    "push": "published revision {revision}",
    "rollback": "rolled back, as revision {revision},",
}
_FAILURE_PHRASES = {FAILED: "failed with status {status}", REFUSED: "was refused", LOST: "was lost"}
ATTEMPTS = 36
_DELIVERED = "delivered"
_MAX_PAUSE_SECONDS = 3600


def _payload(address: str, id: str, event: Mapping[str, Any], public_url: str | None) -> dict[str, Any]:
    """Build a webhook's JSON body in the form that its receiver accepts.

    A chat service is recognized by the path of its URL, because its hosts differ by region and a relay hides them.
    Names are chosen by users, so none may act as a mention or a link.
    """
    page = f"changes/{event['request']}" if event["request"] else "history"
    url = public_url and f"{public_url}/ui/{quote(event['project'])}/{page}"
    actor, where = _shortened(event["actor"]), _shortened(", ".join(event["environments"]) or "no environment")
    if event["event"] == RUN_FAILED:
        sentence, url = f"{event['project']}: {_failure(event, where)}", None
    elif event["event"] == TOKEN_EXPIRING:
        name, day = event["name"], event["expires"][:10]
        sentence = f"{event['project']}: The token {name} expires on {day}. To replace it: ctx token rotate {name}"
        url = public_url and f"{public_url}/ui/{quote(event['project'])}/access"
    elif event["event"] == PAUSE_ACTION:
        cause = _failure({**event, "count": 1}, where)
        sentence, url = f"{event['project']}: The rollout {_shortened(event['rollout'])} is paused: {cause}", None
    elif event["event"] == RESUME_ACTION:
        sentence, url = (
            f"{event['project']}: {actor} resumed the rollout {_shortened(event['rollout'])} in {where}.",
            None,
        )
    else:
        sentence = f"{event['project']}: {actor} {_EVENT_PHRASES[event['event']].format_map(event)} for {where}."
    if rollouts := ", ".join(f"{rollout['name']} {rollout['kind']}" for rollout in event.get("rollouts", ())):
        sentence += f" Rollouts: {_shortened(rollouts)}."
    # This breaks Mattermost's @channel and Markdown's [text](address), and leaves an e-mail address whole.
    text = re.sub(r"(?<!\w)@|\](?=\()", rf"\g<0>{_ZERO_WIDTH_SPACE}", sentence)
    link, path = f" {url}" if url else "", urlsplit(address).path
    if _GOOGLE_CHAT.fullmatch(path):
        # It refuses any field that it does not know, and reads <users/all> as a mention.
        return {"text": text.replace("<", "(").replace(">", ")") + link}
    if _DISCORD.fullmatch(path):
        return {"content": text + link, "allowed_mentions": {"parse": []}}
    # Slack would read an author's <!channel> as a call to everyone.
    message = {"id": id, **event, "url": url, "text": html.escape(text, quote=False) + link}
    # Any Power Automate flow or Logic App has such a path and may read the event's fields, so they stay.
    return message | _adaptive_card(sentence, url) if _TEAMS.fullmatch(path) else message


def _failure(event: Mapping[str, Any], where: str) -> str:
    """Describe the first of the failed runs that an event counts."""
    job = "/".join(filter(None, (event["job"], event["instance"]))) or "A job"
    what = _shortened(f"{job} for {event['customer']}" if event["customer"] else job)
    others = f" {counted(event['count'] - 1, 'more run')} of it did not succeed." if event["count"] > 1 else ""
    outcome = _FAILURE_PHRASES[event["outcome"]].format_map(event)
    return f"{what} {outcome} in {where}.{others} See: ctx runs diff {event['run']}"


def _adaptive_card(sentence: str, url: str | None) -> dict[str, Any]:
    """Wrap the sentence for Teams Workflows. A TextRun, unlike a TextBlock, is not read as Markdown."""
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": sentence}]}],
        "actions": [{"type": "Action.OpenUrl", "title": "Open", "url": url}] if url else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _shortened(names: str) -> str:
    return names if len(names) <= _MAX_NAMES_LENGTH else f"{names[:_MAX_NAMES_LENGTH]}…"


class WebhookSender:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        environ: Mapping[str, str],
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._database = database
        self._settings = settings
        self._environ = environ
        self._clock = clock
        self._threads = ThreadPool("webhook", 16)
        self._sending: dict[tuple[str, str], asyncio.Future[None]] = {}
        self._is_closing = False

    async def poll(self) -> None:
        """Start sending for each webhook that has deliveries due."""
        try:
            due = await self._threads.run(webhook_outbox.waiting, self._database.transactions, self._clock())
        except Refusal:
            return  # Requests already report that the store is down, and the deliveries stay queued.
        self._sending = {key: sending for key, sending in self._sending.items() if not sending.done()}
        for key in due:
            if key not in self._sending and not self._is_closing:
                self._sending[key] = self._threads.run(self.send, *key)

    async def close(self) -> None:
        """Wait for the deliveries in progress to be recorded, or the next server would repeat them."""
        self._is_closing = True
        if self._sending:
            await asyncio.wait(self._sending.values(), timeout=self._settings.timeout)

    def send(self, project: str, name: str) -> None:
        """Send one webhook's due deliveries, stopping at the first failure."""
        try:
            while not self._is_closing and self._send_next(project, name):
                pass
        except Refusal as refusal:
            log("webhook-delayed", logging.ERROR, project=project, webhook=name, cause=str(refusal))
        except Exception as failure:
            log("fault", logging.ERROR, failure)

    def _send_next(self, project: str, name: str) -> bool:
        webhooks, now = self._database.webhooks(project), self._clock()
        delivery = webhooks.claim(name, now, now + timedelta(seconds=30 + 6 * self._settings.timeout))
        if delivery is None:
            return False
        outcome, now = self._post(delivery), self._clock()
        if outcome == _DELIVERED:
            webhooks.record_attempt(delivery, now, outcome, None)
            return True
        log("webhook-failed", logging.WARNING, project=project, webhook=name, attempt=delivery.attempt, cause=outcome)
        if delivery.attempt < ATTEMPTS:
            pause = min(self._settings.webhook_seconds * 2 ** (delivery.attempt - 1), _MAX_PAUSE_SECONDS)
            webhooks.record_attempt(delivery, now, outcome, now + timedelta(seconds=pause))
        else:
            detail = {"name": name, "event": delivery.event["event"], "cause": outcome}
            entry = AuditEntry(now, "(server)", "webhook-failed", revision=delivery.event["revision"], detail=detail)
            webhooks.record_attempt(delivery, now, f"{outcome}; given up", None, entry)
        return False

    def _post(self, delivery: Delivery) -> str:
        """Post a delivery and describe the outcome. The library's own error messages would quote the URL."""
        url = delivery.address
        if url.startswith(FROM_SERVER):
            variable = url.removeprefix(FROM_SERVER)
            if not (url := self._environ.get(variable, "").strip()):
                return f"the server has no {variable}"
            if not is_private_in_transit(url):
                return f"the server's {variable} is not an https URL"
        body = json.dumps(_payload(url, delivery.id, delivery.event, self._settings.public_url)).encode()
        seconds = str(int(self._clock().timestamp()))
        signature = hmac.digest(delivery.key, f"{delivery.id}.{seconds}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "configsvc",
            "webhook-id": delivery.id,
            "webhook-timestamp": seconds,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        try:
            with _Session() as session:
                login = requests.utils.get_auth_from_url(url) if urlsplit(url).username else _without_netrc
                timeout = self._settings.timeout
                with session.post(url, body, headers=headers, auth=login, timeout=timeout, stream=True) as reply:
                    return _DELIVERED if 200 <= reply.status_code < 300 else f"status {reply.status_code}"
        except requests.exceptions.SSLError:
            return "TLS failed"
        except requests.Timeout:
            return "no answer in time"
        except (OSError, ValueError):
            return "no connection"


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Ignore redirects. With only `allow_redirects=False`, requests still reads a redirect's whole body."""


def _without_netrc(request: requests.PreparedRequest) -> requests.PreparedRequest:
    return request
