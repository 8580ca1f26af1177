"""Seal values with age, and open `{sealed: ...}` with the keys in CTX_AGE_KEY_FILE or CTX_AGE_KEY.

Neither a key nor the key file's path is quoted in an error, because the key itself is often put in place of the path.
"""

import os
import re
import stat
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyrage  # type: ignore[import-untyped]

from configsvc.model import limits
from configsvc.model.definitions import Reading
from configsvc.model.encoding import decode_for_search
from configsvc.model.passwords import AGE_KEY_PREFIX, has_age_key
from configsvc.model.problems import BadValue
from configsvc.model.references import AGE_KEY, AGE_KEY_FILE
from configsvc.model.sealed import age_file_of, ids_of, key_id, key_ids, list_keys, write_target
from configsvc.model.text import ZERO_WIDTH
from configsvc.providers.secret_store import Denied, SecretError, SecretStore

_KEY_FILE_BYTES = 64 * limits.KIB
_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")
_FILE = f"the file that {AGE_KEY_FILE} names"
_KEY_HINT = f"A key is a line that starts with {AGE_KEY_PREFIX}1, as `ctx secret keygen` or `age-keygen` writes it."

_piped: dict[str, str] = {}
"""The text of each key file that is a pipe, as from `<(pass show key)`. A process can read it only once."""
_lock = threading.Lock()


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
    except BaseException as failure:
        # age panics for a key of low order, such as all zeros, and pyo3's class for that cannot be imported.
        if type(failure).__name__ not in ("RecipientError", "EncryptError", "PanicException"):
            raise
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

    def private_keys(self, ids: Collection[str] | None = None) -> str:
        """Return the held keys, or those with these ids, as CTX_AGE_KEY takes them. Raises SecretError."""
        return "\n".join(str(held) for key, held in self._identities().items() if ids is None or key_id(key) in ids)

    @property
    def is_piped(self) -> bool:
        """Return whether the key file is a pipe or a file descriptor, which another process cannot read again."""
        path = os.path.expanduser(self.environ.get(AGE_KEY_FILE, ""))
        with suppress(OSError):
            return path.startswith(_DESCRIPTORS) or stat.S_ISFIFO(os.stat(path).st_mode)
        return False

    def _no_key(self, ids: Collection[str], held: Collection[str], allowed: Collection[str] | None) -> Denied:
        hint = f"Set {AGE_KEY_FILE} to the private key of {'one of ' if len(ids) > 1 else ''}{list_keys(ids)}."
        if not held:
            return Denied(f"neither {AGE_KEY_FILE} nor {AGE_KEY} is set", hint)
        if allowed is not None:
            return Denied("none of the allowed keys that it is sealed to is held", hint)
        place = AGE_KEY if self.environ.get(AGE_KEY) else _FILE
        return Denied(f"it is not sealed to any key in {place}, which has {list_keys(key_ids(held))}", hint)

    def _identities(self) -> dict[str, Any]:
        """Return pyrage's identities by public key."""
        text, path = self.environ.get(AGE_KEY), self.environ.get(AGE_KEY_FILE)
        if text and path:
            raise Denied(f"both {AGE_KEY_FILE} and {AGE_KEY} are set", "Unset one of them.")
        if not (text or path):
            return {}
        with _lock:
            text = text or _piped.get(path or "") or self._read_key_file(path or "")
            if self._parsed is None or self._parsed[0] != text:
                self._parsed = text, _parse_keys(text, _FILE if path else AGE_KEY)
            return self._parsed[1]

    def _read_key_file(self, path: str) -> str:
        if has_age_key(path):
            raise Denied(f"{AGE_KEY_FILE} holds a key, not a path", f"Put the key in {AGE_KEY} instead.")
        try:
            with open(os.path.expanduser(path), "rb") as stream:
                data = stream.read(_KEY_FILE_BYTES + 1)
        except FileNotFoundError:
            raise Denied(f"{_FILE} does not exist", "Correct the path.") from None
        except OSError as failure:
            hint = "Check the path, and that the user who runs ctx may read the file."
            raise Denied(f"{_FILE} cannot be read: {failure.strerror}", hint) from None
        if len(data) > _KEY_FILE_BYTES:
            raise Denied(f"{_FILE} is over the limit of {limits.format_size(_KEY_FILE_BYTES)}", _KEY_HINT)
        text = decode_for_search(data).replace("\0", "")  # UTF-16 may lack its byte-order mark.
        if self.is_piped:
            _piped[path] = text
        return text


def holds_own_key(text: str, environ: Mapping[str, str]) -> bool:
    """Return whether a text contains one of the private keys that this process opens sealed values with."""
    for name in filter(environ.get, (AGE_KEY, AGE_KEY_FILE)):
        try:
            identities = SealedSecrets({name: environ[name]}, Path())._identities()
        except SecretError:
            return True  # Its keys are unknown, so any key may be one of them.
        if any(str(identity) in text for identity in identities.values()):
            return True
    return False


def _parse_keys(text: str, place: str) -> dict[str, Any]:
    """Parse age's identity file format.

    A key file on one line is not a comment, because `echo $(cat FILE)` and some CI systems join a file's lines.
    """
    identities, is_joined = {}, len(text.strip().splitlines()) == 1 and "# created: " in text
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip(f" \t{ZERO_WIDTH}").startswith("#") and not is_joined:
            continue
        for key in re.findall(rf"(?i){AGE_KEY_PREFIX}[A-Z0-9]*", line):
            try:
                identity = pyrage.x25519.Identity.from_str(key.upper())
            except pyrage.IdentityError:
                raise Denied(f"the key on line {number} of {place} is damaged", "Copy it again.") from None
            identities[str(identity.to_public())] = identity
    if not identities and re.search(r"age-encryption\.org/|BEGIN AGE ENCRYPTED|AGE-PLUGIN-|PRIVATE KEY-", text):
        raise Denied(f"{place} has an SSH key, a plug-in's key or a key under a passphrase", _KEY_HINT)
    if not identities:
        raise Denied(f"{place} has no age private key", _KEY_HINT)
    return identities
