"""Turn botocore's exceptions into errors for the user.

Their text is searched but never quoted, since it can hold a session token or the output of a credential process.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from configsvc.providers.cloud import Transient, using_library
from configsvc.providers.secret_store import Deleted, Denied, Missing, SecretError, Unreachable

_PERMISSIONS = {"GetSecretValue": "secretsmanager:GetSecretValue", "GetParameter": "ssm:GetParameter"}
_THROTTLED = ("Throttling", "ThrottlingException", "TooManyRequestsException", "RequestLimitExceeded")
_EXPIRED = ("ExpiredToken", "ExpiredTokenException")
_REJECTED = (
    *("UnrecognizedClientException", "InvalidClientTokenId", "InvalidSignatureException", "SignatureDoesNotMatch"),
    *("IncompleteSignature", "IncompleteSignatureException", "RequestExpired"),
)
_LOG_IN = "Check them with `aws sts get-caller-identity`, or log in again."


class LoginFailed(Denied):
    """The credentials are missing or not accepted, whichever secret is read."""


@contextmanager
def using_boto3() -> Iterator[None]:
    """Use the library as `using_library` does, and raise SecretError for any failure."""
    with using_library("aws", "boto3"):
        try:
            yield
        except SecretError:
            raise
        except Exception as failure:  # A credential_process can cause any type.
            raise _explain(failure) from None


def _explain(failure: Exception) -> SecretError:
    """Return the error for an exception that boto3 raised."""
    from botocore import exceptions as boto

    match failure:
        case boto.ClientError():
            error, status = failure.response.get("Error", {}), failure.response["ResponseMetadata"]["HTTPStatusCode"]
            return _refusal(failure.operation_name, str(error.get("Code")), str(error.get("Message")).lower(), status)
        case boto.NoCredentialsError():
            hint = "Give the machine an IAM role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            return LoginFailed("there are no AWS credentials", hint)
        case boto.PartialCredentialsError():
            return LoginFailed("the AWS credentials are incomplete", "Give both the access key's ID and its secret.")
        case boto.SSOError() | boto.TokenRetrievalError():
            return LoginFailed("the AWS single sign-on session is missing or has expired", "Run `aws sso login`.")
        case boto.ProfileNotFound():
            return SecretError("the AWS profile does not exist", "Check AWS_PROFILE and ~/.aws/config.")
        case boto.ConfigParseError() | boto.InvalidConfigError():
            return SecretError("the AWS settings are not valid", "Check ~/.aws/config and ~/.aws/credentials.")
        case boto.InvalidRegionError() | boto.NoRegionError():
            return SecretError("the AWS region is missing or not valid", "Set AWS_REGION to a name such as eu-west-1.")
        case boto.SSLError():
            hint = "If a proxy inspects TLS, set AWS_CA_BUNDLE to its certificate."
            return Unreachable("the TLS connection to AWS failed", hint)
        case boto.ConnectionError() | boto.HTTPClientError():
            return Transient("AWS cannot be reached", "Check the network, the region, and any endpoint or proxy.")
        case ValueError() if str(failure).startswith("Invalid endpoint"):
            return SecretError("the AWS settings are not valid", "Set AWS_ENDPOINT_URL to a URL, or unset it.")
    name = type(failure).__name__
    if "Credential" in name or name.startswith("Login"):  # Older versions of botocore lack the Login classes.
        return LoginFailed(f"getting AWS credentials failed with {name}", _LOG_IN)
    return SecretError(f"boto3 failed with {name}", "Check the AWS settings.")


def _refusal(operation: str, code: str, message: str, status: int) -> SecretError:
    """Return the error for a reply from the service, or from one that issues credentials."""
    answer = code if re.fullmatch("[A-Z][A-Za-z]{3,60}", code) else f"HTTP {status}"
    if code in _THROTTLED or status == 429:
        hint = "Try again. To read secrets for many runners at once, allow a ctx server to read them."
        return Transient("AWS is throttling the account's requests", hint, retry_after=0)
    if status >= 500:
        return Transient(f"AWS failed with {answer}", "Try again later.")
    if code in _EXPIRED:
        return LoginFailed("the AWS credentials have expired", "Log in again, or renew AWS_SESSION_TOKEN.")
    if "signature expired" in message or "signature not yet current" in message:
        return LoginFailed("this machine's clock differs too much from that of AWS", "Correct the clock.")
    if code in _REJECTED:
        return LoginFailed("AWS does not accept the credentials", _LOG_IN)
    if operation not in _PERMISSIONS:
        return LoginFailed(f"AWS refused {operation} with {answer}", "Check the role and its trust policy.")
    if code in ("ResourceNotFoundException", "ParameterNotFound"):
        return Missing("it does not exist", "Check the name, any version, and the AWS account and region.")
    if code == "ParameterVersionNotFound":
        return Missing("the parameter has no such version", "Check the version, or remove it to get the latest.")
    if code == "InvalidRequestException" and "delet" in message:
        return Deleted("it is scheduled for deletion", "Restore it with `aws secretsmanager restore-secret`.")
    is_denied = code.startswith("AccessDenied") or status in (401, 403)
    if code.startswith(("DecryptionFailure", "InvalidKeyId", "KMS")) or (is_denied and _blames_kms(message)):
        return Denied("AWS cannot decrypt it", "Allow kms:Decrypt on its KMS key, and check that the key is enabled.")
    if is_denied:
        return Denied("AWS denies access", f"Check the name, and allow {_PERMISSIONS[operation]} on it.")
    return SecretError(f"AWS answered with {answer}", "Check the name and any version.")


def _blames_kms(message: str) -> bool:
    """Return whether a denial is about the key. It may also quote a secret or a role with "kms" in its name."""
    return any(words in message for words in ("kms:decrypt", "access to kms", "ciphertext refers to"))
