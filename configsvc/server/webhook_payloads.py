"""Build a webhook's JSON body in the shape that its receiver accepts.

A chat service is recognized by the path of its URL, because its hosts differ by region and a relay hides them.
Names are chosen by users, so none may act as a mention or a link.
"""

import html
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

_TEAMS = re.compile(r".*/workflows/[^/]+/triggers/[^/]+/paths/invoke/?", re.IGNORECASE)
_GOOGLE_CHAT = re.compile(r".*/v1/spaces/[^/]+/messages/?")
_DISCORD = re.compile(r".*/api(/v\d+)?/webhooks/\d+/[^/]+/?")

_LONGEST_NAMES = 300
"""Discord refuses a message of more than 2,000 characters."""
_ZERO_WIDTH_SPACE = "\u200b"
_DID = {
    "request": "asks for approval of change {request}",
    "approve": "approved change {request}",
    "reject": "rejected change {request}",
    "push": "published revision {revision}",
    "rollback": "rolled back, as revision {revision},",
}


def payload(address: str, id: str, event: Mapping[str, Any], public_url: str | None) -> dict[str, Any]:
    page = f"changes/{event['request']}" if event["request"] else "history"
    url = public_url and f"{public_url}/ui/{quote(event['project'])}/{page}"
    actor, where = _shortened(event["actor"]), _shortened(", ".join(event["environments"]) or "no environment")
    sentence = f"{event['project']}: {actor} {_DID[event['event']].format_map(event)} for {where}."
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
    return names if len(names) <= _LONGEST_NAMES else f"{names[:_LONGEST_NAMES]}…"
