"""Find a revision by its number, a tag or a time, and keep tag names from being mistaken for the other two."""

import re
from datetime import UTC, datetime

from configsvc.db.history import History
from configsvc.model.dates import from_iso
from configsvc.model.problems import Problem, Refusal, suggest
from configsvc.model.revisions import Revision, nothing_published

_RESERVED_NAMES = ("head", "draft", "published", "git", "file", "main", "master")


def find_revision(history: History, at: str) -> Revision:
    """Return the revision that `at` names: a number, a tag, an ISO 8601 time with its zone, or `head`."""
    head = history.head()
    if head is None:
        raise Refusal(nothing_published())
    if at in ("head", "published"):
        return head
    if re.fullmatch("[0-9]+", at):
        found = history.revision(int(at)) if len(at) < 10 else None
        message, hint = f"There is no revision {at}.", f"The revisions are 1 to {head.number}."
    elif len(at) <= 100 and (tag := history.tag(at)):
        return find_revision(history, str(tag.revision))
    elif moment := parse_time(at):
        found = history.revision_at(moment)
        message, hint = f"Nothing was published by {at}.", "`ctx log` shows when each revision was published."
    else:
        found, message = None, f'"{at}" is not a revision, a tag or a time.'
        hint = f"Write a time like 2026-12-30 03:00. Tags: {suggest(at, [tag.name for tag in history.tags()])}"
    if found is None:
        raise Refusal(Problem("unknown-revision", message, hint))
    return found


def check_tag_name(name: str) -> None:
    could_be_a_time = re.match(r"\d+$|\d{4}\D\d\d?\D\d\d?$|\d\d?\D\w+\D\d{4}$", name) or parse_time(name)
    if name.lower() in _RESERVED_NAMES:
        raise Refusal(Problem("bad-name", f'"{name}" is reserved, so no tag can have that name.', "Choose another."))
    if not re.fullmatch(r"\w[\w./+-]{0,99}", name) or could_be_a_time:
        hint = "Use up to 100 letters, digits and ._/+-, as in v1.2. It must not look like a number or a date."
        raise Refusal(Problem("bad-name", f'"{name}" cannot be the name of a tag.', hint))


def parse_time(text: str) -> datetime | None:
    """Parse an ISO 8601 time with its zone, or return None if the text is not one."""
    try:
        moment = from_iso(text)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None
