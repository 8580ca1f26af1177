"""The syntax of a sealed value and of an age public key. `providers/sealed.py` does the encryption.

A sealed value is `IDS:BASE64`. BASE64 is a binary age file. IDS name the public keys that it is sealed to, which age
itself hides. Anyone can write other IDS, so they explain mistakes and grant nothing. No error here quotes its input,
which may be a password or a private key.
"""

import binascii
import re
from collections.abc import Iterable

from configsvc.model import limits
from configsvc.model.passwords import has_age_key
from configsvc.model.problems import PRIVATE_KEY, BadValue

MAX_KEYS = 50

_BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_BECH32_GENERATOR = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
_ID = f"[{_BECH32}]{{8}}"
# Each stanza in the header costs a key exchange, so the header is bounded. The payload has a nonce and at least a tag.
_AGE_FILE = rb"(?s)age-encryption\.org/v1\n.{1,8192}?\n--- [A-Za-z0-9+/]{43}\n.{32}"
_TARGET_LENGTH = (limits.VALUE_BYTES + 16 * limits.KIB) * 4 // 3


def key_id(public_key: str) -> str:
    """Return the eight characters after `age1`, by which a person can find the key in a list."""
    return public_key[4:12]


def key_ids(public_keys: Iterable[str]) -> tuple[str, ...]:
    """Return the IDS of a value that is sealed to these keys."""
    return tuple(sorted(set(map(key_id, public_keys))))


def ids_of(target: str) -> tuple[str, ...]:
    """Return the ids of the keys that a value claims to be sealed to, sorted."""
    return tuple(sorted(set(target.partition(":")[0].split("."))))


def ids_in(document: bytes) -> set[str]:
    """Return the ids of every sealed value in a document, without parsing it."""
    text = document.replace(b"\0", b"")  # UTF-16 has a zero beside each letter.
    found = re.findall(rb"(?<![\w.])[\w.]+:YWdl", text) if b":YWdl" in text else []
    return {each for start in found for each in ids_of(start.decode())}


def list_keys(ids: Iterable[str]) -> str:
    """List keys for a message, each by the start of its public key."""
    return ", ".join(f"age1{one}" for one in ids)


def write_target(public_keys: Iterable[str], age_file: bytes) -> str:
    return f"{'.'.join(key_ids(public_keys))}:{binascii.b2a_base64(age_file, newline=False).decode()}"


def age_file_of(target: str) -> bytes:
    """Return the age file in a sealed value. Raises BadValue if the text is not a sealed value."""
    ids, _, encoded = target.partition(":")
    if len(target) > _TARGET_LENGTH:
        raise limits.too_large("The sealed value", limits.VALUE_BYTES)
    if not (re.fullmatch(rf"{_ID}(\.{_ID})*", ids) and encoded.startswith("YWdl")):  # "age" in Base64
        hint = "Seal the value with `ctx secret set`. If this is a password and was ever shared, change it."
        raise BadValue("bad-sealed-value", "This is not a sealed value.", hint)
    try:
        data = binascii.a2b_base64(encoded, strict_mode=True)
    except ValueError:
        data = b""
    if not re.match(_AGE_FILE, data):
        hint = "Copy it again, whole and on one line, or seal the value again with `ctx secret set`."
        raise BadValue("bad-sealed-value", "The sealed value is damaged or incomplete.", hint)
    return data


def short_id(target: str) -> str:
    """Return what diffs, pages and messages show in place of a sealed value."""
    from hashlib import sha256

    return sha256(target.encode(errors="replace")).hexdigest()[:12]


def misplaced_private_key() -> BadValue:
    hint = "Remove it: `seal_to` takes the public key, which starts with age1. If this one was ever shared, replace it."
    return BadValue(PRIVATE_KEY, "This is an age private key, which must stay out of the files and the store.", hint)


def check_public_key(text: str) -> str:
    """Return an age public key in lower case, as age prints it. Raises BadValue for any other text."""
    if has_age_key(text):
        raise misplaced_private_key()
    key = text.lower() if text.isupper() else text
    if not re.fullmatch(f"age1[{_BECH32}]{{58}}", key):
        hint = "One has 62 characters and starts with age1. Make one with `ctx secret keygen` or `age-keygen`."
        raise BadValue("bad-public-key", "This is not an age X25519 public key.", hint)
    if not _has_valid_checksum(key):
        raise BadValue("bad-public-key", "The public key has a typing error: its checksum is wrong.", "Copy it again.")
    return key


def _has_valid_checksum(key: str) -> bool:
    """Verify a key's Bech32 checksum (BIP 173) here, so that reading a document does not load pyrage."""
    prefix = [*(ord(letter) >> 5 for letter in "age"), 0, *(ord(letter) & 31 for letter in "age")]
    checksum = 1
    for value in (*prefix, *map(_BECH32.index, key[4:])):
        top, checksum = checksum >> 25, (checksum & 0x1FFFFFF) << 5 ^ value
        for bit, generator in enumerate(_BECH32_GENERATOR):
            checksum ^= generator * (top >> bit & 1)
    return checksum == 1
