"""Which imported values look secret. In doubt one does: a needless reference is easily undone, a leak is not."""

import re

import re2

_NAME = re.compile(
    r"pass_?(word|wd|wort|wrd|phrase|code)|pwd|psw|secret(?!ar)|credential|token(?!i[sz])|kennwort|contrase|de_?passe"
    r"|(api|app|private|access|account|auth|crypt(ion)?|signing|ssh|licen[cs]e|master|subscription)_?key"
    r"|(^|_)((db|ftp|user)?(pass|pw)|mdp|senha|pin|auth|authorization|creds|salt|sas)(_|$)"
)
_ABOUT_A_SECRET = re.compile(
    r"_(file|path|dir|folder|url|uri|endpoint|type|mode|length|policy|enabled|required|timeout|ttl|days|count|column)$"
)
_VALUE = re2.compile(
    r"^(Encrypted |AES2? |enc:|ENC[(:]|Bearer |eyJ[\w-]+\.eyJ|gh[pousr]_\w{20}|glpat-|xox[abprs]-|hv[sb]\.|sk_live_)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY|^A[KS]IA[A-Z0-9]{16}$|^https://hooks\.slack\.com/"
    r"|://[^/:@\s;]*:[^\s;]+@|jdbc:oracle:\w+:[^/@\s]+/\S+@"
    r"""|(?i:(password|passwd|passphrase|pwd|psw|secret|token|(api|access|account)[_-]?key|\b(pass|sig))"""
    r"""["']?\s*[=:]\s*[^\s;&])"""
)


def is_secret_name(name: str) -> bool:
    words = "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)).lower()
    return bool(_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def holds_secret(text: str) -> bool:
    """Whether a value is a key, a token or a ciphertext, or has a password inside as a connection string does."""
    return bool(_VALUE.search(text))
