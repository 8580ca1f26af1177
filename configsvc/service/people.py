"""Whether two names are one person's. In doubt they are, since that only asks for another approver."""

import re
import unicodedata

from configsvc.model.access import PERSON


def is_same_person(one: str, other: str) -> bool:
    """Each is a name, an e-mail address, or both as git writes them. Case, accents and punctuation do not count."""
    (name, mailbox, domain), (other_name, other_mailbox, other_domain) = _parts(one), _parts(other)
    if one.casefold() == other.casefold() or (mailbox and (mailbox, domain) == (other_mailbox, other_domain)):
        return True
    return bool(name and name in (other_name, other_mailbox)) or bool(other_name and other_name == mailbox)


def _parts(text: str) -> tuple[str, str, str]:
    # Windows writes an account as DOMAIN\name.
    text = re.sub(r"^[\w.-]+\\", "", text.removeprefix(PERSON))
    name, bracket, address = text.rpartition("<")
    if not bracket and "@" not in text:
        return _folded(text), "", ""
    mailbox, _, domain = address.strip("> ").partition("@")
    # GitHub puts a number before the plus, and others put a label after it.
    return _folded(name), _folded(re.sub(r"^\d+\+", "", mailbox).partition("+")[0]), domain.casefold()


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
