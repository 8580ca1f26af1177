"""The kinds of reference `aws`, `ssm`, `azure` and `gcp`. This is imported only when one of them is asked for."""

import re

from configsvc.model.references import secret_store

# The region becomes part of a host name. A looser pattern would match hosts that AWS's customers control, as in S3.
_AWS_ARN = r"arn:aws[a-z-]*:{}:[a-z]{{2,4}}(-[a-z]+){{1,2}}-[0-9]{{1,2}}:[0-9]{{12}}:"
_AWS_USUAL_TARGET = (r"[^#]*[/_-].*", "a name with a slash, hyphen or underscore")
_VERSION_HINT = "A version goes in `version`, not in the name."
_RESOURCE_NAME_HINT = "Leave out the projects/ and secrets/ of Google's resource names."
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
    mistakes={
        "^arn:[^:]*:ssm:": "The ARN of a parameter belongs in {ssm: ARN}.",
        ":secret:[^:]*:": "The key goes after a #, not after a colon, and a version goes in `version`.",
        "^arn:": "An ARN has the form arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME.",
        "": "A name has only letters, digits and the characters /_+=.@-.",
    },
)._replace(
    options={"version": "the version ID or staging label to pin."},
    usual_target=_AWS_USUAL_TARGET,
    identity=_aws_secret_identity,
    pattern_example="prod/*",
)


def _ssm_identity(name: str) -> tuple[str, str]:
    place, _, path = name.rpartition(":parameter/")
    return place, path.removeprefix("/")


# Parameter Store passes these on to Secrets Manager, so an `ssm:*` allowance would open that too.
_SECRETS_MANAGER_PATH = r"(arn:[^/]*)?/(?i:aws/reference/)"

SSM = secret_store(
    "ssm",
    "AWS parameter",
    "configsvc.providers.aws:ParameterStore",
    "/PATH#KEY",
    "/prod/hr#password",
    rf"(?=.{{1,1011}}$)(?!{_SECRETS_MANAGER_PATH})"
    rf"({_SSM_LEVEL}|({_AWS_ARN.format('ssm')}parameter)?(/{_SSM_LEVEL}){{1,15}})",
    mistakes={
        f"^{_SECRETS_MANAGER_PATH}": "This path leads to Secrets Manager, which {aws: NAME} reads.",
        "^arn:[^:]*:secretsmanager:": "The ARN of a secret belongs in {aws: ARN}.",
        r"^(arn:[^/]*)?[\w./-]+:[\w.-]+(#|$)": "A name has no colon: pin a label with {ssm: /PATH, version: LABEL}.",
        r"^[\w.-]+/": "A path starts with a slash.",
    },
)._replace(
    options={"version": "the version number or label to pin."},
    version_syntax=(r"[1-9][0-9]{0,8}|[A-Za-z_.-][A-Za-z0-9_.-]{0,99}", "a number from 1, or a label"),
    usual_target=_AWS_USUAL_TARGET,
    identity=_ssm_identity,
    pattern_example="/prod/*",
)


AZURE = secret_store(
    "azure",
    "Azure secret",
    "configsvc.providers.azure:KeyVaultSecrets",
    "VAULT/NAME#KEY",
    "acme-prod/hr#password",
    # The vault's name starts a host name.
    r"(?=[^/]{3,24}/)[A-Za-z](-?[A-Za-z0-9])+/[A-Za-z0-9-]{1,127}",
    mistakes={
        r"://|\.vault\.": "Give the names of the vault and the secret, not the URL.",
        "/.*/|@": _VERSION_HINT,
        "": "Both names have only letters, digits and hyphens, and no underscores. A vault's has 3 to 24 characters.",
    },
    ignores_case=True,
)._replace(
    options={"version": "the version ID to pin."},
    version_syntax=(r"[0-9A-Fa-f]{32}", "32 hexadecimal digits"),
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
    mistakes={
        "/secrets/": _RESOURCE_NAME_HINT,
        "/.*/|@": _VERSION_HINT,
        "": "Give the project's ID or number. A secret's name has only letters, digits, hyphens and underscores.",
    },
)._replace(
    options={"version": "the version number or alias to pin."},
    version_syntax=(r"[1-9][0-9]{0,17}|[A-Za-z][A-Za-z0-9_-]{0,62}", "a number from 1, or an alias"),
    pattern_example="acme-prod/*",
    pattern_mistakes={"/secrets/": _RESOURCE_NAME_HINT},
)

KINDS = {kind.name: kind for kind in (AWS, SSM, AZURE, GCP)}
