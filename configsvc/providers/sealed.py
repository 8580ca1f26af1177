"""Seal values with age, and open `{sealed: ...}` with the keys in CTX_AGE_KEY_FILE or CTX_AGE_KEY.

Neither a key nor the key file's path is quoted in an error, because the key itself is often put in place of the path.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyrage  # type: ignore[import-untyped]

from configsvc.model import limits
from configsvc.model.definitions import Reading
from configsvc.model.encoding import decode_for_search
from configsvc.model.problems import BadValue
from configsvc.model.sealed import PRIVATE_KEY_PREFIX, age_file_of, ids_of, key_id, key_ids, list_keys, write_target
from configsvc.model.text import ZERO_WIDTH
from configsvc.providers.secret_store import Denied, SecretError, SecretStore

KEY_VARIABLE, KEY_FILE_VARIABLE = "CTX_AGE_KEY", "CTX_AGE_KEY_FILE"

_KEY_FILE_BYTES = 64 * limits.KIB
_FILE = f"the file that {KEY_FILE_VARIABLE} names"
_KEY_HINT = f"A key is a line that starts with {PRIVATE_KEY_PREFIX}1, as `ctx secret keygen` or `age-keygen` writes it."


class Damaged(SecretError):
    """A key that the value lists does not open it, so the fault is in the value."""

    code = "sealed-damaged"


class KeyPair(NamedTuple):
    private: str
    public: str

    def __repr__(self) -> str:
        return f"KeyPair(public={self.public!r})"


def generate_key() -> KeyPair:
    """Return a new age X25519 key."""
    identity = pyrage.x25519.Identity.generate()
    return KeyPair(str(identity), str(identity.to_public()))


def seal(text: str, public_keys: Collection[str]) -> str:
    """Encrypt text to one or more public keys, and return the target of `{sealed: ...}`. Raises BadValue."""
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise BadValue("bad-encoding", "The value is not valid Unicode text.", "Give it as UTF-8.") from None
    if len(data) > limits.VALUE_BYTES:
        raise limits.too_large("The value", limits.VALUE_BYTES)
    try:
        age_file = pyrage.encrypt(data, [pyrage.x25519.Recipient.from_str(key) for key in dict.fromkeys(public_keys)])
    except (pyrage.RecipientError, pyrage.EncryptError):
        hint = "Check `seal_to` in the environment's file, or add a key with `ctx secret keygen`."
        raise BadValue("bad-public-key", "There is no valid public key to seal to.", hint) from None
    return write_target(public_keys, age_file)


class SealedSecrets(SecretStore):
    """Opens sealed values. It reads the key file for each one, so that a server sees a replaced file at once."""

    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        super().__init__(environ, folder)
        self._parsed: tuple[str, dict[str, Any]] | None = None

    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        return self.open(name)

    def open(self, target: str, public_keys: Collection[str] | None = None) -> Reading:
        """Open a value with the keys that it lists, or only with those of them that are in `public_keys`."""
        ids, held = ids_of(target), self._identities()
        usable = [key for key in held if key_id(key) in ids and (public_keys is None or key in public_keys)]
        if not usable:
            raise self._no_key(ids, held, public_keys)
        try:
            return Reading(pyrage.decrypt(age_file_of(target), [held[key] for key in usable]).decode())
        except (BadValue, pyrage.DecryptError):
            hint = "Restore it from an earlier revision, or seal the value again with `ctx secret set`."
            raise Damaged("it is damaged, or is not sealed to the keys that it lists", hint) from None
        except UnicodeDecodeError:
            raise Damaged("what is sealed is not UTF-8 text", "Seal it again with `ctx secret set`.") from None

    def public_keys(self) -> list[str]:
        """Return the public key of each private key that is held. Raises SecretError for a bad setting."""
        return list(self._identities())

    def _no_key(self, ids: Collection[str], held: Collection[str], allowed: Collection[str] | None) -> Denied:
        hint = f"Set {KEY_FILE_VARIABLE} to the private key of {'one of ' * (len(ids) > 1)}{list_keys(ids)}."
        if not held:
            return Denied(f"neither {KEY_FILE_VARIABLE} nor {KEY_VARIABLE} is set", hint)
        if allowed is not None:
            return Denied("none of the allowed keys that it is sealed to is held", hint)
        place = KEY_VARIABLE if self.environ.get(KEY_VARIABLE) else _FILE
        return Denied(f"it is not sealed to any key in {place}, which has {list_keys(key_ids(held))}", hint)

    def _identities(self) -> dict[str, Any]:
        """Return pyrage's identities by public key."""
        text, path = self.environ.get(KEY_VARIABLE), self.environ.get(KEY_FILE_VARIABLE)
        if text and path:
            raise Denied(f"both {KEY_FILE_VARIABLE} and {KEY_VARIABLE} are set", "Unset one of them.")
        if not (text or path):
            return {}
        text = text or self._read_key_file(path or "")
        parsed = self._parsed
        if parsed is None or parsed[0] != text:
            parsed = self._parsed = text, _parse_keys(text, _FILE if path else KEY_VARIABLE)
        return parsed[1]

    def _read_key_file(self, path: str) -> str:
        if PRIVATE_KEY_PREFIX in path.upper():
            raise Denied(f"{KEY_FILE_VARIABLE} holds a key, not a path", f"Put the key in {KEY_VARIABLE} instead.")
        try:
            with (self.folder / path).open("rb") as stream:
                data = stream.read(_KEY_FILE_BYTES + 1)
        except FileNotFoundError:
            raise Denied(f"{_FILE} does not exist", "Correct the path.") from None
        except OSError as failure:
            hint = "Check the path, and that the user who runs ctx may read the file."
            raise Denied(f"{_FILE} cannot be read: {failure.strerror}", hint) from None
        if len(data) > _KEY_FILE_BYTES:
            raise Denied(f"{_FILE} is over the limit of {limits.format_size(_KEY_FILE_BYTES)}", _KEY_HINT)
        return decode_for_search(data)


def _parse_keys(text: str, place: str) -> dict[str, Any]:
    """Parse age's identity file format.

    A key file on one line is not a comment, because `echo $(cat FILE)` and some CI systems join a file's lines.
    """
    identities, is_joined = {}, len(text.strip().splitlines()) == 1 and "# created: " in text
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip(f" \t{ZERO_WIDTH}").startswith("#") and not is_joined:
            continue
        for key in re.findall(rf"(?i){PRIVATE_KEY_PREFIX}[A-Z0-9]*", line):
            try:
                identity = pyrage.x25519.Identity.from_str(key.upper())
            except pyrage.IdentityError:
                raise Denied(f"the key on line {number} of {place} is damaged", "Copy it again.") from None
            identities[str(identity.to_public())] = identity
    if not identities:
        raise Denied(f"{place} has no age private key", _KEY_HINT)
    return identities
