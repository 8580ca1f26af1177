"""Sign the GetCallerIdentity request that proves an AWS identity. Vault sends it to STS, and ctx does not.

botocore signs it, because hvac's `iam_login` signs for the global endpoint whatever the region.
"""

import json
import re
from base64 import b64encode
from functools import partial
from urllib.parse import urlsplit

from configsvc.model.problems import Status
from configsvc.providers.aws import new_session
from configsvc.providers.aws_errors import using_boto3
from configsvc.providers.cloud import call_with_settings, retrying
from configsvc.providers.deadline import Deadline
from configsvc.providers.secret_store import Denied, SecretError, Unreachable
from configsvc.providers.vault.errors import Failure, bad_setting
from configsvc.providers.vault.settings import Variables, checked_address

_BODY = "Action=GetCallerIdentity&Version=2011-06-15"


def signed_request(variables: Variables, deadline: Deadline) -> dict[str, str]:
    """Return the login's `iam_` fields."""
    region, url = _region_and_endpoint(variables)
    headers = {"Host": urlsplit(url).netloc, "Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
    if server_id := variables.text("CTX_VAULT_AWS_SERVER_ID"):
        if not re.fullmatch("[ -~]+", server_id):
            raise bad_setting("CTX_VAULT_AWS_SERVER_ID contains a control or non-ASCII character.", "Correct it.")
        headers["X-Vault-AWS-IAM-Server-ID"] = server_id

    def sign(url: str) -> dict[str, str]:
        attempt = partial(_sign, url, region, headers)
        return call_with_settings(variables.environ, deadline, retrying, attempt, deadline.remaining())

    try:
        signed = deadline.run_each(sign, [url]).get(url)
        if signed is None:
            raise Unreachable(f"boto3 found no credentials within {deadline.seconds:g} s", "Raise --timeout.")
    except SecretError as error:
        raise _failure(error) from None
    fields = {"url": url, "body": _BODY, "headers": json.dumps({name: [value] for name, value in signed.items()})}
    encoded = {f"iam_request_{name}": b64encode(text.encode()).decode() for name, text in fields.items()}
    return {"iam_http_request_method": "POST", **encoded}


def _region_and_endpoint(variables: Variables) -> tuple[str, str]:
    """Default to the global endpoint, as Vault does. AWS_REGION is not used, since the two have to agree."""
    region = variables.text("CTX_VAULT_AWS_REGION")
    if not re.fullmatch("[a-z0-9-]*", region):
        raise bad_setting("CTX_VAULT_AWS_REGION is not an AWS region.", "Write it like eu-west-1.")
    url = f"https://sts.{region}.amazonaws.com" if region else "https://sts.amazonaws.com"
    if given := variables.text("CTX_VAULT_AWS_STS_ENDPOINT"):
        url = checked_address("CTX_VAULT_AWS_STS_ENDPOINT", given, "https://sts.eu-west-1.amazonaws.com")
    return region or "us-east-1", f"{url}/"


def _sign(url: str, region: str, headers: dict[str, str], deadline: Deadline) -> dict[str, str]:
    with using_boto3():
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request, credentials = AWSRequest("POST", url, headers, _BODY), new_session(deadline).get_credentials()
        # Without credentials, this raises NoCredentialsError.
        SigV4Auth(credentials and credentials.get_frozen_credentials(), "sts", region).add_auth(request)
        return dict(request.headers.items())


def _failure(error: SecretError) -> Failure:
    message, hint = f"The AWS login to Vault failed: {error}.", error.hint
    if isinstance(error, Unreachable):
        return Failure("vault-login-unavailable", message, hint, Status.UNREACHABLE)
    if isinstance(error, Denied):
        return Failure("vault-no-login", message, hint, Status.DENIED)
    return bad_setting(message, hint)
