"""Read AWS Secrets Manager and Parameter Store through boto3, with the credentials that boto3 finds.

A target chooses at most a region of the partition that the machine is set up for, and never a host.
"""

import math
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from configsvc.providers.aws_errors import LoginFailed, using_boto3
from configsvc.providers.cloud import CloudStore, check_ca_bundle, retrying
from configsvc.providers.deadline import WORKERS, Deadline
from configsvc.providers.secret_store import Missing, NotText, Reading, SecretError, Unreachable

_VERSION_ID_LENGTHS = range(32, 65)
_CONNECT_SECONDS = 4
_SESSION_SECONDS = 2.0
"""How long a session that failed to log in is kept, so that each secret does not repeat the search for credentials."""


class _Session:
    """A boto3 session, which is not thread-safe, and its clients, which are."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._session: Any = None
        self._clients: dict[tuple[str, str | None], tuple[Any, int]] = {}
        self._last_set_up = time.monotonic()

    def is_old(self) -> bool:
        return time.monotonic() - self._last_set_up >= _SESSION_SECONDS

    def client(self, service: str, region: str | None, deadline: Deadline) -> Any:
        """Return a client for the region, or the default region, that waits at least until the deadline."""
        if not self._lock.acquire(timeout=deadline.remaining()):
            raise Unreachable("the search for AWS credentials did not end in time", "Try again, or raise --timeout.")
        try:
            client, seconds = self._clients.get((service, region), (None, 0))
            if seconds < (needed := _whole_seconds(deadline)):
                client = self._new_client(service, region, deadline)
                self._clients[service, region] = client, needed
                self._last_set_up = time.monotonic()
            return client
        finally:
            self._lock.release()

    def _new_client(self, service: str, region: str | None, deadline: Deadline) -> Any:
        self._session = self._session or new_session(deadline)
        if region is None and not self._session.region_name:
            raise SecretError("no AWS region is set", "Set AWS_REGION or the profile's region, or refer to the ARN.")
        if region and self._partition(region) != self._partition(self._session.region_name):
            hint = "Check the ARN. In China or GovCloud, set AWS_REGION to a region there."
            raise SecretError(f"{region} is not in the AWS partition that this machine is set up for", hint)
        return self._session.client(service, region, config=_config(deadline))

    def _partition(self, region: str | None) -> str:
        from botocore.exceptions import UnknownRegionError

        try:
            return str(self._session.get_partition_for_region(region or "us-east-1"))
        except UnknownRegionError:
            raise SecretError(f"{region} is not an AWS region", "Check the ARN and AWS_REGION.") from None


def new_session(deadline: Deadline) -> Any:
    """Return a boto3 session that never prompts. Call it inside `using_boto3`."""
    import boto3
    import botocore.session

    check_ca_bundle("AWS_CA_BUNDLE")
    core = botocore.session.get_session()
    core.set_default_client_config(_config(deadline))  # The clients that fetch credentials use it.
    _refuse_mfa_prompt(core.get_scoped_config())
    # The AWS CLI prefers AWS_REGION, which boto3 does not read.
    return boto3.Session(botocore_session=core, region_name=os.environ.get("AWS_REGION") or None)


def _config(deadline: Deadline) -> Any:
    import botocore.config

    return botocore.config.Config(
        connect_timeout=min(_whole_seconds(deadline), _CONNECT_SECONDS),
        read_timeout=_whole_seconds(deadline),
        retries={"mode": "standard", "total_max_attempts": 1},
        max_pool_connections=4 * WORKERS,
    )


def _whole_seconds(deadline: Deadline) -> int:
    return math.ceil(deadline.remaining()) or 1


def _refuse_mfa_prompt(profile: Mapping[str, str]) -> None:
    """Raise SecretError if botocore would ask for a code, since a timeout would leave the terminal without echo."""
    if "role_arn" in profile and "mfa_serial" in profile and not os.environ.get("AWS_ACCESS_KEY_ID"):
        hint = "Set the variables that `aws configure export-credentials --format env` prints."
        raise LoginFailed("the AWS profile asks for an MFA code", hint)


class _AwsStore(CloudStore):
    service: str

    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        super().__init__(environ, folder)
        self._session = _Session()
        self._lock = threading.Lock()

    def _call(self, operation: str, name: str, deadline: Deadline, **parameters: object) -> dict[str, Any]:
        """Return the reply to an operation on the named secret, or raise SecretError."""
        region = name.split(":")[3] if name.startswith("arn:") else None

        def send(session: _Session) -> dict[str, Any]:
            with using_boto3():
                return dict(getattr(session.client(self.service, region, deadline), operation)(**parameters))

        def attempt(_: Deadline) -> dict[str, Any]:
            try:
                return send(session := self._session)
            except LoginFailed:
                # boto3 refreshes a role's credentials, but reads its files only once. They may have been rewritten.
                with self._lock:
                    if self._session is session and session.is_old():
                        self._session = _Session()
                if self._session is session:
                    raise
            return send(self._session)

        return retrying(attempt, deadline.remaining())


class SecretsManager(_AwsStore):
    service = "secretsmanager"

    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        reply = self._get(name, version, Deadline(timeout))
        if isinstance(text := reply.get("SecretString"), str):
            return Reading(text, reply.get("VersionId"))
        if "SecretBinary" not in reply:
            raise _empty_reply()
        try:
            return Reading(reply["SecretBinary"].decode(), reply.get("VersionId"))
        except UnicodeDecodeError:
            raise NotText from None

    def _get(self, name: str, version: str | None, deadline: Deadline) -> dict[str, Any]:
        """Look a version up as an ID if it can be one, and then as a staging label. Both are free text."""
        if version and len(version) in _VERSION_ID_LENGTHS:
            with suppress(Missing):
                return self._call("get_secret_value", name, deadline, SecretId=name, VersionId=version)
        stage = {"VersionStage": version} if version else {}
        try:
            return self._call("get_secret_value", name, deadline, SecretId=name, **stage)
        except Missing as missing:
            if version and version.isdecimal():
                missing.hint = "Secrets Manager does not number versions. Give an ID, or a label like AWSPREVIOUS."
            raise


class ParameterStore(_AwsStore):
    service = "ssm"

    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        selected = f"{name}:{version}" if version else name
        reply = self._call("get_parameter", name, Deadline(timeout), Name=selected, WithDecryption=True)
        parameter = reply.get("Parameter", {})
        if not isinstance(parameter.get("Value"), str):
            raise _empty_reply()
        return Reading(parameter["Value"], parameter.get("Version"))


def _empty_reply() -> SecretError:
    return SecretError("the reply holds no value", "Check AWS_ENDPOINT_URL and the proxy.")
