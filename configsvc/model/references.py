"""What a kind of reference is, and the kinds `vault`, `env`, `file` and `sealed`. `kinds.py` finds any kind by name.

Other code asks a kind's definition, through `Reference.rules`. It names a kind only for a feature of that kind alone,
such as the `env` and `files` of a request. Every command imports this module, so a definition names its provider
without importing it.
"""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Literal, NamedTuple

from configsvc.model.problems import BadValue
from configsvc.model.vault_targets import split_target

OS_VARIABLE_NAME = r"[^\s=${}:\x00]+"
AGE_KEY, AGE_KEY_FILE = AGE_KEY_VARIABLES = ("CTX_AGE_KEY", "CTX_AGE_KEY_FILE")

# The server's own credentials are in these places, so a wildcard in an allowance never matches them.
_SERVER_MOUNTS = ("auth/", "sys/", "identity/", "cubbyhole/")
_SERVER_FOLDER = "proc"


def matches_wildcard(text: str, pattern: str) -> bool:
    """Return whether the text matches a pattern in which only `*` is special. It matches any text, slashes included."""
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))


class Kind(NamedTuple):
    """Everything that differs between kinds of reference. A target is the text after the key in `{kind: target}`."""

    name: str
    """The key in a document, and the prefix of allowance patterns and of `ctx impact` arguments."""
    noun: str
    """What messages and the browser's form call the thing that is read."""
    provider: str
    """The class that reads it, as `module:Class`. See `providers.registry.Provider`."""

    # Syntax
    syntax: str
    """The form of a target, for hints."""
    description: str
    """The description in the JSON Schema."""
    check: Callable[[str], object] | None
    """Raises BadValue for an invalid target. The message must not quote it, since it may be a pasted password."""

    # Secrecy. These have no defaults, so that a new kind cannot be left unprotected by omission.
    secret: bool
    """Whether its value is masked even if the variable is not marked `secret`."""
    inherited: bool
    """Whether a child environment or a promotion may take it over."""
    shareable: bool
    """Whether two environments may have the same target, because it means something different on each machine."""

    # The browser's form
    form_help: str
    form_example: str = ""
    form_secret_example: str = ""
    """Replaces `form_example` for a secret variable."""
    usual_target: tuple[str, str] | None = None
    """A regular expression and its description. For a secret variable, the form refuses any other target as a pasted
    password. A kind needs this if `check` would accept a password."""

    # Optional syntax
    options: Mapping[str, str] = {}
    """The extra key that it takes, `version` or `default`, with its description in the JSON Schema."""
    has_optional_key: bool = False
    """Whether a target is valid both with and without a `#KEY`."""
    version_syntax: tuple[str, str] | None = None
    """A regular expression and its description, if a version is text. Otherwise it is a number from 1."""
    identity: Callable[[str], tuple[str, str]] | None = None
    """For a kind with several spellings of one secret. It takes a target without its `#KEY`, and returns the account
    that holds the secret, or "" if the target does not say, and the part of the name that all spellings contain."""
    fold_case: Callable[[str], str] = str
    """Returns a target in lower case wherever the store ignores case."""
    of_one_environment: bool = False
    """Whether it is valid only for the environment whose file has it, whatever the variable's options say."""
    is_local_path: bool = False
    """Whether the target is a file's path, in which `${env:NAME}` is expanded."""
    reserved_in_json: bool = False
    """Whether its key makes a reference even in a json variable that is not secret. No new kind may set this, since
    published revisions may have that key in their data."""
    marker: str = ""
    """Text that every target contains. It tells a misplaced reference from JSON data that has the same key."""
    lookalike: str = ""
    """A regular expression for the start of a target. Plain text such as `kind: target` is refused if it matches."""

    # Diffs and `ctx impact`
    display: Callable[[str], str] = str
    """Returns the target as diffs, pages and messages show it. Different targets must give different text."""
    path: Callable[[str], str] | None = None
    """Returns the path that a target is read from. `ctx impact` also finds the target by that path or its parents."""

    # Reading
    leases: bool = False
    """Whether a read may create credentials that expire. It is put off until the rest of the context is valid."""
    server_read: Literal["inline", "thread", "store", "vault"] = "thread"
    """How the server reads it: `inline` for a read that cannot block; `thread` for a file, with the result shared for
    2 seconds; `store` likewise, but once for all the keys of a secret, and polled slowly; `vault` through its Vault
    client, the only one that creates leases for runners."""
    credentials: tuple[str, ...] = ()
    """The OS variables and the paths with a plug-in's credentials. See `credentials.py`."""

    # Allowances
    allows: Callable[[str, str], bool] = matches_wildcard
    """Takes a target and an allowance's pattern without its prefix, and returns whether the server may read it."""
    pattern_example: str = "*"
    pattern_mistakes: Mapping[str, str] = {}
    """Hints for a pattern that matches nothing, by the text in the pattern that suggests the mistake."""


def _allows_vault_secret(target: str, pattern: str) -> bool:
    """Match the path and the key separately, so that a key cannot supply the rest of an allowed path."""
    path, _, key = target.rpartition("#")
    if pattern == path:
        return True
    path_pattern, _, key_pattern = pattern.rpartition("#") if "#" in pattern else (pattern, "", "*")
    if path.lower().startswith(_SERVER_MOUNTS) and path_pattern != path:
        return False
    return matches_wildcard(path, path_pattern) and matches_wildcard(key, key_pattern)


VAULT = Kind(
    name="vault",
    noun="Vault secret",
    provider="configsvc.providers.vault.provider:VaultSecrets",
    syntax="MOUNT/PATH#KEY",
    description="A key of a Vault secret: MOUNT/PATH#KEY.",
    check=split_target,
    secret=True,
    inherited=False,
    shareable=False,
    form_help="Mount, path and key",
    form_example="secret/prod/hr#password",
    options={"version": "the version of a KV v2 secret to pin."},
    reserved_in_json=True,
    marker="#",
    lookalike=r"\S[^\s/]*/\S+#",
    path=lambda target: target.rpartition("#")[0],
    leases=True,
    server_read="vault",
    allows=_allows_vault_secret,
    pattern_example="secret/prod/*",
    pattern_mistakes={"/data/": "Leave out the data/ of Vault's API."},
)


def _check_os_variable(name: str) -> None:
    if not re.fullmatch(OS_VARIABLE_NAME, name):
        raise BadValue("bad-value", "This is not the name of an OS variable.", "Write it like {env: DB_HOST}.")
    refuse_key_variable(name)


def refuse_key_variable(name: str) -> None:
    """Raise BadValue for an OS variable with the keys of sealed values. Whoever edits a document must not get those."""
    if name.upper() in AGE_KEY_VARIABLES:
        message = f"{name.upper()} opens the sealed secrets, so no document may read it."
        raise BadValue("reads-key", message, "If the job needs an age key, give it another under another name.")


ENV = Kind(
    name="env",
    noun="OS variable",
    provider="configsvc.providers.env:OsVariables",
    syntax="NAME",
    description="The name of an OS variable on the runner.",
    check=_check_os_variable,
    secret=False,
    inherited=True,
    shareable=True,
    form_help="Its name where the job runs",
    form_example="HR_HOST",
    form_secret_example="HR_PASSWORD",
    usual_target=(r"[A-Z_][A-Z0-9_]*", "an OS variable's name of capitals, digits and underscores"),
    options={"default": "the value where the OS variable is not set."},
    reserved_in_json=True,
    server_read="inline",
    pattern_example="NAME",
)


def _allows_file(target: str, pattern: str) -> bool:
    path = PurePath(target)
    if _SERVER_FOLDER in path.parts[:2]:
        return path.as_posix() == pattern
    return ".." not in path.parts and matches_wildcard(path.as_posix(), pattern)


FILE = Kind(
    name="file",
    noun="file",
    provider="configsvc.providers.file:Files",
    syntax="PATH",
    description="A file on the runner, whose text is the value. ${env:NAME} expands.",
    check=None,
    secret=False,
    inherited=True,
    shareable=True,
    form_help="Its path where the job runs",
    usual_target=(r"((\.{0,2}|~|[A-Za-z]:)/|(\.{1,2}|[A-Za-z]:|\\)\\)[\w ./\\@$-]+", "a path such as /run/db or ./db"),
    is_local_path=True,
    reserved_in_json=True,
    path=str,
    allows=_allows_file,
    pattern_example="/run/secrets/*",
)


def _check_sealed(target: str) -> None:
    from configsvc.model.sealed import age_file_of

    age_file_of(target)


def _display_sealed(target: str) -> str:
    from configsvc.model.sealed import short_id

    return short_id(target)


def _allows_sealed(target: str, public_key: str) -> bool:
    """Return whether the value lists the key. The list can be forged, so the server also opens it with no other key."""
    from configsvc.model.sealed import ids_of, key_id

    return key_id(public_key) in ids_of(target)


SEALED = Kind(
    name="sealed",
    noun="sealed secret",
    provider="configsvc.providers.sealed:SealedSecrets",
    syntax="TEXT",
    description="A value that `ctx secret set` encrypted to the public keys in the environment's seal_to.",
    check=_check_sealed,
    secret=True,
    inherited=False,
    shareable=False,
    form_help="The text that ctx secret set writes, not the password itself",
    of_one_environment=True,
    display=_display_sealed,
    # The ids can be edited, and so can the spare bits at the end of Base64. The rest of its end is unique to the value.
    identity=lambda target: ("", target[-28:-4]),
    server_read="store",
    allows=_allows_sealed,
    pattern_example="PUBLIC_KEY",
)


def split_key(target: str) -> tuple[str, str | None]:
    """Split `NAME#KEY` at the first `#`. The key is None if there is no `#`."""
    name, mark, key = target.partition("#")
    return name, key if mark else None


def _allows_stored_secret(target: str, pattern: str) -> bool:
    """Match the name and the key separately. A pattern with a key does not allow the whole secret."""
    (name, key), (name_pattern, key_pattern) = split_key(target), split_key(pattern)
    is_key_allowed = key_pattern is None or (key is not None and matches_wildcard(key, key_pattern))
    # A plug-in's name may be a path.
    return is_key_allowed and matches_wildcard(name, name_pattern) and ".." not in re.split(r"[/\\]", name)


_COMMON_MISTAKES = {r"\$\{": "${...} is not expanded in a reference.", r"\s#|#\s": "Put no space beside the #."}


def secret_store(
    name: str,
    noun: str,
    provider: str,
    syntax: str,
    example: str,
    secret_name: str,
    *,
    mistakes: Mapping[str, str] | None = None,
    ignores_case: bool = False,
) -> Kind:
    """Return the definition of a kind that a `SecretStore` reads.

    `secret_name` is a regular expression for what comes before any `#KEY`. `mistakes` has hints for a name that does
    not match it, by a regular expression to search the target for. The first that is found applies.
    """

    def fold_case(target: str) -> str:
        path, mark, key = target.partition("#")
        return path.lower() + mark + key if ignores_case else target

    def check(target: str) -> None:
        path, key = split_key(target)
        is_plain = target.isprintable() and "${" not in target and (key is None or key == key.strip() != "")
        if is_plain and re.fullmatch(secret_name, path):
            return
        hints = _COMMON_MISTAKES if re.fullmatch(secret_name, path) else {**_COMMON_MISTAKES, **(mistakes or {})}
        cause = next((hint for pattern, hint in hints.items() if re.search(pattern, target)), "")
        hint = f"{cause} Write {syntax}, as in {example}.".lstrip()
        raise BadValue("bad-reference", f"This is not a valid {noun} name.", hint)

    return Kind(
        name=name,
        noun=noun,
        provider=provider,
        syntax=syntax,
        description=f"{noun[0].upper()}{noun[1:]}: {syntax}. The #KEY of a JSON secret is optional.",
        check=check,
        secret=True,
        inherited=False,
        shareable=False,
        form_help=syntax,
        form_example=example,
        options={"version": "the version to pin."},
        has_optional_key=True,
        version_syntax=(r"[\w.+=@-]{1,256}", "letters, digits and simple punctuation"),
        identity=lambda path: ("", fold_case(path)),
        fold_case=fold_case,
        path=lambda target: split_key(target)[0],
        server_read="store",
        allows=lambda target, pattern: _allows_stored_secret(fold_case(target), fold_case(pattern)),
    )
