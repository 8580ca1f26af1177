"""Which imported values look secret. In doubt one does: a needless reference is easily undone, a leak is not."""

import re

import re2

_NAME = re.compile(
    r"pass_?(word|wd|wort|wrd|phrase|code)|pwd|psw|secret(?!ar)|credential|token(?!i[sz])"
    r"|kennwort|contrase|mot_?de_?passe|wachtwoord"
    r"|(api|app|private|access|account|auth|crypt(ion)?|signing|ssh|licen[cs]e|master|subscription"
    r"|aws|hmac|jwt|shared|client|consumer)_?key"
    r"|((?<!by)(?<!com)(?<!sur)(?<!over)pass|pw)(_(?!thr|rate|mark)|$)"
    r"|(^|_)((mdp|senha|pin|auth|authorization|creds|salt)(_|$)|sas$)"
)
_ABOUT_A_SECRET = re.compile(
    r"_(file|path|dir|folder|url|uri|endpoint|type|mode|method|length|size|policy|enabled|required|timeout|ttl|expiry"
    r"|days|minutes|seconds|count|column|name|user|username|host|server|port)$|^(max|min)_tokens$"
)
SECRET_WORD = r"password|passwd|passphrase|pwd|psw|secret|token|(?:api|access|account|secret|private)[_-]?key"
_VALUE = re2.compile(
    "|".join(
        (
            r"^(Encrypted |AES2? |enc:|ENC[(:]|Basic [\w+/]{12,}=*$)",
            r"\b(Bearer \S{8}|eyJ[\w-]+\.eyJ|gh[pousr]_\w{20}|github_pat_|glpat-|xox[abprs]-|hv[sb]\.\S{20}|sk_live_)",
            r"-----BEGIN [A-Z ]*PRIVATE KEY|\bA[KS]IA[A-Z0-9]{16}\b|https://hooks\.slack\.com/",
            # After a host's colon stand the digits of a port, and after a user's the password.
            r"://[^/:@\s;]*:([^\s;]+|\d*[^\d;/].*)@",
            r"(^|jdbc:oracle:\w+:)\w+/[^/\s]+@[\w/(]|^\w+:[^/\s]\S*@(tcp\(|[\w.-]+[:/])",
            rf"""(?i:({SECRET_WORD}|authorization|(\b|_)(pass|sig))["']?\s*[=:]\s*[^\s;&])""",
            rf"(?i:--({SECRET_WORD})\s+\S|<({SECRET_WORD})>[^<]|[?&]key=[^&])",
        )
    )
)


def looks_secret(name: str, text: str) -> bool:
    is_switch = text.lower() in ("true", "false")
    return (is_secret_name(name) and not is_switch) or holds_secret(text)


def holds_secret(text: str) -> bool:
    """Whether a text is a key, a token or a ciphertext, or has a password inside as a connection string does."""
    return bool(_VALUE.search(text))


def is_secret_name(name: str) -> bool:
    words = "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)).lower()
    return bool(_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)
