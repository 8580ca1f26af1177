"""Which imported values look secret. In doubt one does: a needless reference is easily undone, a leak is not."""

import re

import re2

from configsvc.model.variables import VARIABLE_NAME

_NAME = re.compile(
    r"pass_?(word|wd|wort|wrd|phrase|code)|pwd|psw|secret(?!ar)|credential|token(?!i[sz])"
    r"|kennwort|contrase|mot_?de_?passe|wachtwoord"
    r"|(api|app|private|access|account|auth|crypt(ion)?|signing|ssh|licen[cs]e|master|subscription"
    r"|aws|hmac|jwt|shared|client|consumer)_?key"
    r"|((?<!by)(?<!com)(?<!sur)(?<!over)pass|pw)(_(?!thr|rate|mark)|$)"
    r"|(^|_)((mdp|senha|pin|auth|authorization|creds|salt)(_|$)|sas$)"
)
_ENDS_IN_SECRET = re.compile(rf"({_NAME.pattern})[a-z]*(_key)?$")
_ENDS_IN_PASSWORD = re.compile(r"(pass[a-z_]*|pwd|psw|pw|mdp|senha|pin|kennwort|wachtwoord|contrase[^_]*)$")
_WHOSE = {"user", "username", "host", "server", "port"}
"""`pwd_user` is the user's password, but `auth_user` is a user."""
_ABOUT = re.compile(
    r"file|path|dir|folder|url|uri|endpoint|type|mode|method|length|size|policy|enabled|required|timeout|ttl|expiry"
    r"|days|minutes|seconds|count|column|name|min|max"
)
# After a host's colon stand the digits of a port, and after a user's the password. A user may have a domain.
URL_LOGIN = r"://(?:[^/:@\s;]*|[^/:\s=]*):([^\s;]+|\d*[^\d;/].*)@"
SECRET_WORD = r"password|passwd|passphrase|pwd|psw|secret|token|(?:api|access|account|secret|private)[_-]?key"
_VALUE = re2.compile(
    "|".join(
        (
            r"^(Encrypted |AES2? |enc:|ENC[(:]|Basic [\w+/]{12,}=*$)",
            r"\b(Bearer \S{8}|eyJ[\w-]+\.eyJ|gh[pousr]_\w{20}|github_pat_|glpat-|xox[abprs]-|hv[sb]\.\S{20}|sk_live_)",
            r"-----BEGIN [A-Z ]*PRIVATE KEY|\bA[KS]IA[A-Z0-9]{16}\b|https://hooks\.slack\.com/",
            URL_LOGIN,
            r"://[\w-]{20,}@",
            r"""(^|[\s="']|jdbc:oracle:\w+:)[\w$#]+/[^/\s]+@[\w/("']|^\w+:[^/\s]\S*@(tcp\(|[\w.-]+[:/])""",
            r"""(?i:\b(sqlplus|sqlldr|expdp|impdp|rman)\b.*[\s="'][\w$#]+/\S)""",
            r"\b(mysql\w*|mariadb)\b.*\s-p\S|\bsshpass\b.*\s-p\s*\S|(^|\s)-u\s*\S+\s(.*\s)?-p[^\s\d]",
            r"((?i:\b(sqlcmd|bcp|[io]sql)\b)|(^|\s)-U).*\s[-/]P\s*\S",
            r"(\bcurl\b.*\s-[a-zA-Z]*[uU]|(^|\s)(-u|--(proxy-)?user))[\s=]*[^\s:]+:\S",
            r"(?i:\bidentified\s+(with\s+\S+\s+)?by\s+\S|\bpassword\s+'[^']|\bconnect\s.*\suser\s+\S+\s+using\s+\S)",
            rf"""(?i:({SECRET_WORD}|authorization|(\b|_)(pass|sig))["']?\s*[=:]\s*[^\s;&])""",
            rf"(?i:(-|^|\s)-({SECRET_WORD})\s+\S|<({SECRET_WORD})>[^<]|[?&]key=[^&])",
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
    if not _NAME.search(words) or words in ("max_tokens", "min_tokens"):
        return False
    stem, after = words.split("_"), ""
    while len(stem) > 1 and (stem[-1] in _WHOSE or _ABOUT.fullmatch(stem[-1])):
        after = stem.pop()
    # Such a word says that the name is only about a secret where it directly follows the secret's word.
    last = "_".join(stem[-4:])
    if not after or not _ENDS_IN_SECRET.search(last):
        return True
    return after in _WHOSE and bool(_ENDS_IN_PASSWORD.search(last))


def is_usable_name(name: str) -> bool:
    """Whether a variable can be called so. Text that is no name may be a piece of a password."""
    return bool(re.fullmatch(VARIABLE_NAME, name)) and not holds_secret(name)
