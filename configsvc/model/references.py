"""The table of reference kinds, such as `{vault: ...}` and `{env: ...}`.

A kind is one row of `KINDS` and one provider module, or else a plug-in. Other code asks the row, through
`Reference.rules`. It names a kind only for a feature of that kind alone, such as the `env` and `files` of a request.
Every command imports this module, so a row names its provider without importing it.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import PurePath
from typing import Literal, NamedTuple

from configsvc.model.problems import BadValue
from configsvc.model.vault_targets import split_target

OS_VARIABLE_NAME = r"[^\s=${}:\x00]+"
AGE_KEY, AGE_KEY_FILE = AGE_KEY_VARIABLES = ("CTX_AGE_KEY", "CTX_AGE_KEY_FILE")

# The server's own credentials are in these places, so a wildcard in an allowance never matches them.
_SERVER_VARIABLES = (
    *("CTX_", "VAULT_", "PG", "ACTIONS_ID_TOKEN_"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    *("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD", "IDENTITY_HEADER", "MSI_SECRET"),
)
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
    """The OS variables with a plug-in's credentials, which a job does not inherit."""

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


def _allows_os_variable(name: str, pattern: str) -> bool:
    is_credential = name.upper().startswith(_SERVER_VARIABLES) or name.upper() in map(str.upper, plugin_credentials())
    return name == pattern if is_credential else matches_wildcard(name, pattern)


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
    allows=_allows_os_variable,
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


def secret_store(name: str, noun: str, provider: str, syntax: str, example: str, secret_name: str) -> Kind:
    """Return the row for a `SecretStore`. `secret_name` is a regular expression for what comes before any `#KEY`."""

    def check(target: str) -> None:
        path, key = split_key(target)
        is_plain = target.isprintable() and "${" not in target and (key is None or key == key.strip() != "")
        if not (is_plain and re.fullmatch(secret_name, path)):
            raise BadValue("bad-reference", f"This does not name any {noun}.", f"Write {syntax}, as in {example}.")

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
        version_syntax=(r"[\w.+=@-]{1,256}", "letters, digits and simple punctuation"),
        path=lambda target: split_key(target)[0],
        server_read="store",
        allows=_allows_stored_secret,
    )


# The region becomes part of a host name. A looser pattern would match hosts that AWS's customers control, as in S3.
_AWS_ARN = r"arn:aws[a-z-]*:{}:[a-z]{{2,4}}(-[a-z]+){{1,2}}-[0-9]{{1,2}}:[0-9]{{12}}:"
_AWS_USUAL_TARGET = (r"[^#]*[/_-].*", "a name with a slash, hyphen or underscore")
_SSM_LEVEL = r"(?!\.\.?(/|$))[A-Za-z0-9_.-]+"


def _aws_secret_identity(name: str) -> tuple[str, str]:
    """Drop the six random characters that end a full ARN."""
    place, _, name = name.rpartition(":secret:")
    return place, re.sub(r"-[A-Za-z0-9]{6}$", "", name) if place else name


AWS = secret_store(
    "aws",
    "AWS secret",
    "configsvc.providers.aws:SecretsManager",
    "NAME#KEY",
    "prod/hr#password",
    rf"({_AWS_ARN.format('secretsmanager')}secret:)?[A-Za-z0-9/_+=.@!-]{{1,519}}",
)._replace(
    options={"version": "the version ID or staging label to pin."},
    usual_target=_AWS_USUAL_TARGET,
    identity=_aws_secret_identity,
    pattern_example="prod/*",
)

_SSM = secret_store(
    "ssm",
    "AWS parameter",
    "configsvc.providers.aws:ParameterStore",
    "/PATH#KEY",
    "/prod/hr/password",
    rf"(?=.{{1,1011}}$)({_SSM_LEVEL}|({_AWS_ARN.format('ssm')}parameter)?(/{_SSM_LEVEL}){{1,15}})",
)


def _ssm_identity(name: str) -> tuple[str, str]:
    place, _, path = name.rpartition(":parameter/")
    return place, path.removeprefix("/")


def _check_ssm_parameter(target: str) -> None:
    path = _ssm_identity(split_key(target)[0])[1]
    # Parameter Store passes these on to Secrets Manager, so an `ssm:*` allowance would open that too.
    if path.lower().startswith("aws/reference/"):
        raise BadValue("bad-reference", "This path leads to Secrets Manager.", "Write {aws: NAME} instead.")
    if re.fullmatch(r"[\w./-]+:[\w.-]+", path):
        raise BadValue("bad-reference", "A parameter's name has no colon.", "Write {ssm: /PATH, version: LABEL}.")
    if _SSM.check:
        _SSM.check(target)


SSM = _SSM._replace(
    check=_check_ssm_parameter,
    options={"version": "the version number or label to pin."},
    version_syntax=(r"[1-9][0-9]{0,8}|[A-Za-z_.-][A-Za-z0-9_.-]{0,99}", "a number from 1, or a label"),
    usual_target=_AWS_USUAL_TARGET,
    identity=_ssm_identity,
    pattern_example="/prod/*",
)


def _lower_name(target: str) -> str:
    name, mark, key = target.partition("#")
    return name.lower() + mark + key


AZURE = secret_store(
    "azure",
    "Azure secret",
    "configsvc.providers.azure:KeyVaultSecrets",
    "VAULT/NAME#KEY",
    "acme-prod/hr#password",
    # The vault's name starts a host name.
    r"(?=[^/]{3,24}/)[A-Za-z](-?[A-Za-z0-9])+/[A-Za-z0-9-]{1,127}",
)._replace(
    options={"version": "the version ID to pin."},
    version_syntax=(r"[0-9A-Fa-f]{32}", "32 hexadecimal digits"),
    identity=lambda name: ("", name.lower()),
    fold_case=_lower_name,
    allows=lambda target, pattern: _allows_stored_secret(_lower_name(target), _lower_name(pattern)),
    pattern_example="acme-prod/*",
)

GCP = secret_store(
    "gcp",
    "Google Cloud secret",
    "configsvc.providers.gcp:SecretManagerSecrets",
    "PROJECT/NAME#KEY",
    "acme-prod/hr#password",
    # A project is a number or an ID. An old ID may start with its organization's domain.
    r"([1-9][0-9]{0,18}|([a-z0-9][a-z0-9.-]{0,252}:)?[a-z][a-z0-9-]{4,28}[a-z0-9])/[A-Za-z0-9_-]{1,255}",
)._replace(
    options={"version": "the version number or alias to pin."},
    version_syntax=(r"[1-9][0-9]{0,17}|[A-Za-z][A-Za-z0-9_-]{0,62}", "a number from 1, or an alias"),
    pattern_example="acme-prod/*",
    pattern_mistakes={"/secrets/": "Leave out the projects/ and secrets/ of Google's resource names."},
)


KINDS = {kind.name: kind for kind in (VAULT, ENV, FILE, SEALED, AWS, SSM, AZURE, GCP)}

DEFAULT_SECRET_KIND = VAULT
"""The kind that the browser's form offers first for a secret."""


_PLUGIN_NAME = r"(?!(template|expr|literal|plain|null|version|default)$)[a-z][a-z0-9_-]{0,39}"


def may_be_plugin(name: str) -> bool:
    """Return whether a plug-in may have this name. An entry point with any other name is ignored."""
    return name not in KINDS and bool(re.fullmatch(_PLUGIN_NAME, name))


def is_installed(name: str) -> bool:
    """Return whether a kind is built in or has a plug-in here, even a broken one."""
    if not may_be_plugin(name):
        return name in KINDS
    from configsvc.model import plugins

    return name in plugins.entry_points()


def kind_named(name: str) -> Kind:
    """Return the row of a built-in kind or a plug-in. Raises BadValue if the plug-in is missing or broken."""
    if name in KINDS:
        return KINDS[name]
    from configsvc.model import plugins

    if not is_installed(name):
        message = f'No plug-in for "{name}" references is installed here.'
        hint = f'Install the package that provides "{name}" beside configsvc, or upgrade configsvc if it is built in.'
        raise BadValue("unknown-reference", message, hint)
    plugin = plugins.load(name)
    row = secret_store(name, f"{name} secret", plugin.provider, plugin.syntax, plugin.example, plugin.name_pattern)
    return row._replace(
        options=row.options if plugin.has_versions else {},
        credentials=tuple(plugin.credentials),
        usual_target=(r"[^#]*[/._-].*", "a name with a slash, dot, hyphen or underscore"),
    )


@lru_cache
def plugin_rules(name: str) -> Kind:
    """Return the rules that all plug-ins' references follow. A runner knows them without having the plug-in."""
    if not may_be_plugin(name):
        raise BadValue("unknown-reference", f'This version of ctx cannot read "{name}" references.', "Upgrade it.")
    return secret_store(name, f"{name} secret", "", "NAME#KEY", "", ".+")


def all_kinds() -> dict[str, Kind]:
    """Return the built-in kinds and those of the plug-ins that work. This imports every plug-in."""
    from configsvc.model import plugins

    kinds = dict(KINDS)
    for name in sorted(filter(may_be_plugin, plugins.entry_points())):
        with suppress(BadValue):  # Its own references report this.
            kinds[name] = kind_named(name)
    return kinds


@cache
def plugin_credentials() -> frozenset[str]:
    """Return the OS variables that hold the credentials of any installed plug-in, whether it is used or not."""
    return frozenset(name for kind in all_kinds().values() for name in kind.credentials)


def list_kinds(describe: Callable[[Kind], str], kinds: Iterable[Kind] | None = None) -> str:
    """List the kinds for a message, in the form "a, b or c"."""
    *others, last = map(describe, all_kinds().values() if kinds is None else kinds)
    return f"{', '.join(others)} or {last}" if others else last
