"""Recognise passwords, tokens and keys, by a variable's name or by the text of a value.

There are two levels. `is_password_name` and `holds_password` are certain enough to refuse a file. `may_be_secret` and
`may_hold_secret` include those and also guess, for imports and masking: an unnecessary reference is easy to undo, and a
leak is not. Every export checks its values, so the patterns are compiled only when a text could match one.
"""

import re
from functools import cache, lru_cache
from typing import Any

from configsvc.model.data import Data
from configsvc.model.variables import VARIABLE_NAME

MASK = "********"
UNKNOWN_PART = "\ue000"
"""A placeholder for a part of a text that is filled in later, such as a template's `${name}`."""

AGE_KEY_PREFIX = "AGE-SECRET-KEY-"
_AGE_KEY = rf"(?i:{AGE_KEY_PREFIX}(?:PQ-)?)(1[0-9A-Za-z]{{20,}})"

# Names are split into words, in lower case.

_PASSWORD_WORDS = (
    *("password", "passwd", "passphrase", "pwd", "passwort", "kennwort", "contrasena", "contraseña", "motdepasse"),
    *("wachtwoord", "salasana", "losenord", "adgangskode", "passord", "jelszo", "haslo", "hasło", "пароль", "密码"),
)
_SHORT_WORDS = ("mdp", "senha", "clave", "parola", "heslo", "sifre", "pw", "passw")
"""These also occur inside other words, so they only count as whole words."""
_KEYS = ("api", "private", "secret", "secretaccess", "account", "auth", "encryption", "signing", "aes", "encoder")
_TOKENS = ("api", "access", "auth", "bearer", "refresh", "session", "vault", "bot", "github", "gitlab", "slack", "sas")
_CLEAR_ENDINGS = (*_PASSWORD_WORDS, "secret", *(f"{k}key" for k in _KEYS), *(f"{k}token" for k in _TOKENS))
_NAME_PREFILTER = ("pass", "secret", "key", "token", *_PASSWORD_WORDS, *_SHORT_WORDS)
"""A quick filter: every name that is clearly a password's contains one of these."""
_OWNERS = ("user", "admin", "host", "server", "db", "ftp", "sftp", "smtp", "sql", "old", "new")
_ENVIRONMENTS = ("prod", "production", "prd", "dev", "test", "qa", "uat", "staging")
_FLAG_PREFIXES = (
    "use",
    "is",
    "has",
    "require",
    "show",
    "hide",
    "mask",
    "ask",
    "prompt",
    "enable",
    "allow",
    "save",
    "check",
)
_OTHER_PASSES = (
    "first",
    "second",
    "third",
    "last",
    "final",
    "current",
    "single",
    "multi",
    "one",
    "two",
    "by",
    "boarding",
)

_PASSWORD = "|".join(_PASSWORD_WORDS)
_SHORT_PASSWORD = "|".join(_SHORT_WORDS)
_LIKELY_NAME = (
    rf"{_PASSWORD}|pass_?(word|wrd|phrase|code)|psw|mot_de_passe|secret(?!ar)|credential|token(?!i[sz])"
    rf"|({'|'.join(_KEYS)}|app|access|crypt|ssh|licen[cs]e|master|subscription|aws|hmac|jwt|shared|client|consumer"
    r"|cipher|fernet|rsa|pgp|gpg|storage|service|sas|(^|_)(enc|des))_?key"
    r"|((?<!by)(?<!com)(?<!sur)(?<!over)pass|pw)(_(?!thr|rate|mark)|$)"
    rf"|(^|_)(({_SHORT_PASSWORD}|pin|auth|authorization|creds|salt|pepper)(_|$)|sas$)"
)
_LIKELY_PREFILTER = (*_NAME_PREFILTER, "psw", "cred", "pin", "auth", "salt", "pepper", "sas")
"""A quick filter: every name that matches `_LIKELY_NAME` contains one of these."""
_ENDS_IN_PASSWORD = rf"({_PASSWORD}|{_SHORT_PASSWORD}|pass[a-z_]*|psw|pin)$"
_OWNER_WORDS = "user|username|host|server|port"
"""Words for a secret's owner. `pwd_user` is the user's password, but `auth_user` is a user name."""
_ATTRIBUTE_WORDS = (
    r"file|path|dir|folder|url|uri|endpoint|type|mode|method|length|size|policy|enabled|required|timeout|ttl|expiry"
    r"|days|minutes|seconds|count|column|name|min|max|encoder|encoding|plugin|class|provider|algorithm|scheme|format"
    r"|header|field|table|pattern|regex|prompt|label|attempts|retries|primaria|foranea"
)

# Values. These are RE2 patterns, which match in linear time.

SECRET_WORD = r"password|passwd|passphrase|pwd|psw|secret|token|(?:api|access|account|secret|private)[_-]?key"
# A colon after a host is followed by a port, and one after a user by a password. A user may have a domain.
URL_LOGIN = r"://(?:[^/:@\s;]*|[^/:\s=]*):([^\s;]+|\d*[^\d;/].*)@"

_OPTION = r"(?i:[\w.-]*(?:pass(?:word|wd|phrase)|pwd|secret|(?:api|account|secret|access)[_-]?key|access_?token)\d?)"
_ORACLE_LOGIN = rf"""[\w$#{UNKNOWN_PART}]+/("[^"]+"|[^/@\s]+)"""
_PASSWORDS = (
    rf"://[^\s/:?\[=]*:([^\s/;?#]+|\d*[^\d\s/;?#,{UNKNOWN_PART}]\S*)@",
    rf"(?i:jdbc:oracle:\w+):{_ORACLE_LOGIN}@",
    rf"""(?:^|[\s="']){_ORACLE_LOGIN}@(?://|\(|[\w.{UNKNOWN_PART}-]+:[\d{UNKNOWN_PART}])""",
    rf"""(?i:\b(?:sqlplus|sqlldr|expdp|impdp|rman)\s+(?:-\w+\s+|target\s+|userid=)*)["']?{_ORACLE_LOGIN}""",
    r"^[\w.-]+:(\S+)@tcp\(",
    rf"(?m)(?:^|;)[ \t]*{_OPTION}[ \t]*=[ \t]*([^;\n]+)",
    rf"""[\s?&,(:"']{_OPTION}=([^\s;&,)]+)""",
    r"[?&]sig=([\w%]{16}[^\s&;]*)",
    rf"""["']{_OPTION}["']\s*:\s*["']([^"']+)""",
    rf"<{_OPTION}>([^<]+)</",
    rf"(?:^|\s)--?{_OPTION}\s+([^\s-]\S*)",
    r"\b(?:mysql\w*|mariadb)\s(?:[^|;&]*\s)?-p(\S+)",
    r"\bsshpass\s+-p\s*(\S+)",
    r"(?i:\b(?:sqlcmd|bcp))\s(?:[^|;&]*\s)?-P\s*([^\s-]\S*)",
    r"\bcurl\s(?:[^|;&]*\s)?(?:-u|--user)[\s=]*[^\s:]+:(\S+)",
    r"(?i:\b(?:create|alter)\s+(?:user|role|login)\s.*\b(?:identified\s+by\s+|password[\s=]+N?'))([^\s;]+)",
    r"\bBearer ([\w.~+/-]{20,})",
    r"(?i:authorization\W{1,4}basic )([\w+/]{8,})",
    r"\bEncrypted (2be98afc\w+|[0-9a-f]{32,})",
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*(\S+?(?:\s.*?)??)\s*(?:-----END|$)",
    _AGE_KEY,
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hv[sb]\.|sk_live_|hooks\.slack\.com/services/)([\w/-]{20,})",
)
"""Each pattern has one group, which captures the password or a placeholder for it."""
_PREFILTER = re.compile(
    r"@|pass|pwd|secret|key|token|sig=|sql[plc]|mysql[^:]|mariadb[^:]|(?:ex|im)pdp|rman\s|bcp|curl|identified|bearer"
    r"|basic |encrypted|gh._|_pat_|glpat|xox|hv[sb]|sk_live|slack"
)
"""A quick filter: every text that matches one of `_PASSWORDS` contains one of these, in lower case."""
_PLACEHOLDER = (
    r"\$\{[^{}]*\}|\$\([^()]*\)|\$(?:env:)?[A-Z_][A-Z_0-9]*\b|%%[\w.-]+%%|%[A-Z_]{3}\w*%|%(?:\(\w+\))?s\b|#\{[^{}]*\}"
    rf"|\{{\{{[^{{}}]*\}}\}}|\{{(?:\d*|{_OPTION})\}}|@sha256:"
)
_NOT_A_PASSWORD = rf"(?i:true|false|yes|no|null|none|x{{3,}}|<(?:your )?{_OPTION}>|[$:@&]{_OPTION}|context\.\w+)"
_LIKELY_VALUES = (
    r"^(Encrypted |AES2? |enc:|ENC[(:]|Basic [\w+/]{12,}=*$)",
    r"\b(Bearer \S{8}|eyJ[\w-]+\.eyJ|github_pat_|glpat-|xox[abprs]-|sk_live_)",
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


def is_password_name(name: str) -> bool:
    """Return whether a variable with this name clearly holds a password, a token or a key."""
    if not any(map(name.lower().__contains__, _NAME_PREFILTER)):
        return False
    words = _words(name).split("_")
    stem = words[:]
    while len(stem) > 1 and stem[-1] in _OWNERS + _ENVIRONMENTS:
        stem.pop()
    if words[0] in _FLAG_PREFIXES:
        return False
    if stem[-1] == "pass":
        return stem == words and not set(stem) & set(_OTHER_PASSES)
    if stem != words and stem[-1].endswith(("secret", "key", "token")):  # `secret_server` is a server.
        stem = [word for word in words if word not in _ENVIRONMENTS]
    return "".join(stem).endswith(_CLEAR_ENDINGS) or stem[-1] in _SHORT_WORDS or stem == ["token"]


def holds_password(data: Data) -> bool:
    """Return whether a value clearly contains a password, as a connection string may. Placeholders do not count."""
    return without_passwords(data) != data


def without_passwords(data: Data) -> Data:
    """Return the value for display, with each password that it clearly contains masked."""
    if isinstance(data, dict):
        return {name: MASK if _is_password_item(name, item) else without_passwords(item) for name, item in data.items()}
    if isinstance(data, list):
        return list(map(without_passwords, data))
    return masked_text(data) if isinstance(data, str) else data


def masked_text(text: str) -> str:
    """Return the text with each password that it clearly contains masked."""
    pieces, position = [], 0
    for start, end in _password_spans(text):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def passwords_in(data: Data) -> list[str]:
    """Return the passwords that `without_passwords` would mask."""
    if isinstance(data, dict):
        named = [str(item) for name, item in data.items() if _is_password_item(name, item)]
        return named + passwords_in(list(data.values()))
    if isinstance(data, list):
        return [password for item in data for password in passwords_in(item)]
    return [data[start:end] for start, end in _password_spans(data)] if isinstance(data, str) else []


def _password_spans(text: str) -> list[tuple[int, int]]:
    if not _PREFILTER.search(text.lower()):
        return []
    plain = _without_placeholders(text)
    matches = (match for pattern in _PASSWORDS for match in _compiled(pattern).finditer(plain))
    return sorted(match.span(1) for match in matches if _is_password(match[1]))


def may_be_secret(name: str, text: str = "") -> bool:
    """Return whether a variable with this name and value could be a secret, or contain one."""
    return (may_name_secret(name, text) and text.lower() not in ("true", "false")) or may_hold_secret(text)


def may_hold_secret(text: str) -> bool:
    """Return whether a text could be a key, a token or a ciphertext, or contain a password."""
    encodable = text.encode(errors="replace").decode()  # RE2 fails on an argument that is not UTF-8.
    return bool(_compiled("|".join(_LIKELY_VALUES)).search(encodable)) or holds_password(text)


def may_name_secret(name: str, text: str = "") -> bool:
    """Return whether this could be a secret's name.

    Most keys are database columns, so a name such as `vendor_key` only counts if the value looks random.
    """
    if not any(map(name.lower().__contains__, _LIKELY_PREFILTER)):
        return False
    is_random = re.fullmatch(r"(?=.*\d.*\d)(?=.*[A-Za-z])[\w+-]{0,12}[A-Za-z\d+]{16}[\w+/=-]*", text[:200])
    return _is_likely_name(name) or bool(is_random and _words(name).endswith("key"))


def is_usable_name(name: str) -> bool:
    """Return whether a variable can have this name. Text that is not a name may be part of a password."""
    return bool(re.fullmatch(VARIABLE_NAME, name)) and not may_hold_secret(name)


@lru_cache(maxsize=4096)
def _is_likely_name(name: str) -> bool:
    words = _words(name)
    if is_password_name(name):
        return True
    if not re.search(_LIKELY_NAME, words) or words in ("max_tokens", "min_tokens"):
        return False
    stem, after = words.split("_"), ""
    while len(stem) > 1 and re.fullmatch(f"{_OWNER_WORDS}|{_ATTRIBUTE_WORDS}", stem[-1]):
        after = stem.pop()
    # A name such as `password_file` only describes a secret. That needs the suffix directly after the secret's word.
    last = "_".join(stem[-4:])
    if not after or not re.search(rf"({_LIKELY_NAME})[a-z]*(_key)?$", last):
        return True
    return bool(re.fullmatch(_OWNER_WORDS, after) and re.search(_ENDS_IN_PASSWORD, last))


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return "_".join(re.findall(r"[^\W\d_]+", spaced)).lower()


def _without_placeholders(text: str) -> str:
    """Replace placeholders with UNKNOWN_PART, keeping every other character at its position."""
    return str(
        _compiled(_PLACEHOLDER).sub(lambda found: UNKNOWN_PART * len(found[0]), text.encode(errors="replace").decode())
    )


def _is_password_item(name: str, item: Data) -> bool:
    return isinstance(item, str) and is_password_name(name) and _is_password(_without_placeholders(item))


def _is_password(text: str) -> bool:
    return any(map(str.isalnum, text)) and not _compiled(_NOT_A_PASSWORD).fullmatch(text.strip("\"' "))


@cache
def _compiled(pattern: str) -> Any:
    import re2

    return re2.compile(pattern)


def has_age_key(content: str | bytes) -> bool:
    """Return whether a text or a file contains an age private key, in either letter case."""
    # UTF-16 has a zero beside each letter.
    text = content.replace(b"\0", b"").upper().decode("latin-1") if isinstance(content, bytes) else content.upper()
    return AGE_KEY_PREFIX in text and bool(re.search(_AGE_KEY, text))
