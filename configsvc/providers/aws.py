"""Read AWS Secrets Manager and Parameter Store through boto3, with the credentials that boto3 finds.

A target chooses at most a region of the partition that the machine is set up for, and never a host.
"""

import math
import os
import random
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from configsvc.providers.aws_errors import LoginFailed, Throttled, explain
from configsvc.providers.cloud import CloudStore, using_library
from configsvc.providers.deadline import WORKERS, Deadline
from configsvc.providers.secret_store import Missing, Reading, SecretError, Unreachable

_VERSION_ID_LENGTHS = range(32, 65)
_ATTEMPTS = 3
_CONNECT_SECONDS = 4
_REQUEST_SECONDS = 0.5
"""No retry starts with less time than this, so that the error names the cause instead of the timeout."""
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
            raise Unreachable("the search for AWS credentials did not end in time", "Try again, or raise the timeout.")
        try:
            client, seconds = self._clients.get((service, region), (None, 0))
            if seconds < (needed := math.ceil(deadline.remaining()) or 1):
                client = self._new_client(service, region, needed)
                self._clients[service, region] = client, needed
                self._last_set_up = time.monotonic()
            return client
        finally:
            self._lock.release()

    def _new_client(self, service: str, region: str | None, seconds: int) -> Any:
        import boto3
        import botocore.config
        import botocore.session

        # botocore's own retries know no deadline.
        config = botocore.config.Config(
            connect_timeout=min(seconds, _CONNECT_SECONDS),
            read_timeout=seconds,
            retries={"mode": "standard", "total_max_attempts": 1},
            max_pool_connections=4 * WORKERS,
        )
        if self._session is None:
            core = botocore.session.get_session()
            core.set_default_client_config(config)  # The clients that fetch credentials use it.
            _refuse_mfa_prompt(core.get_scoped_config())
            # The AWS CLI prefers AWS_REGION, which boto3 does not read.
            self._session = boto3.Session(botocore_session=core, region_name=os.environ.get("AWS_REGION") or None)
        if region is None and not self._session.region_name:
            raise SecretError("no AWS region is set", "Set AWS_REGION or the profile's region, or refer to the ARN.")
        if region and self._partition(region) != self._partition(self._session.region_name):
            hint = "Check the ARN. In China or GovCloud, set AWS_REGION to a region there."
            raise SecretError(f"{region} is not in the AWS partition that this machine is set up for", hint)
        return self._session.client(service, region, config=config)

    def _partition(self, region: str | None) -> str:
        from botocore.exceptions import UnknownRegionError

        try:
            return str(self._session.get_partition_for_region(region or "us-east-1"))
        except UnknownRegionError:
            raise SecretError(f"{region} is not an AWS region", "Check the ARN and AWS_REGION.") from None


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
        attempt = 0
        with using_library("aws", "boto3"):
            from botocore.exceptions import BotoCoreError, ClientError

            while True:
                session, attempt = self._session, attempt + 1
                try:
                    return dict(getattr(session.client(self.service, region, deadline), operation)(**parameters))
                except (BotoCoreError, ClientError, ValueError) as failure:
                    error = explain(failure)
                except SecretError as failure:
                    error = failure
                pause = self._pause_before_retry(error, session, attempt)
                if pause is None or pause + _REQUEST_SECONDS > deadline.remaining():
                    raise error
                time.sleep(pause)

    def _pause_before_retry(self, error: SecretError, session: _Session, attempt: int) -> float | None:
        """Return the seconds to wait before the next attempt, or None if it would not help."""
        if isinstance(error, Unreachable):
            may_retry = isinstance(error, Throttled) or attempt < _ATTEMPTS
            return random.uniform(0.05, 0.1 * 2 ** min(attempt, 4)) if may_retry else None
        if isinstance(error, LoginFailed):
            # boto3 refreshes a role's credentials, but reads its files only once. They may have been rewritten.
            with self._lock:
                if self._session is session and session.is_old():
                    self._session = _Session()
                if self._session is not session and attempt == 1:
                    return 0
        return None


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
            raise SecretError("it is binary, and not UTF-8 text", "Store it as text, such as Base64.") from None

    def _get(self, name: str, version: str | None, deadline: Deadline) -> dict[str, Any]:
        """Look a version up as an ID if it can be one, and then as a staging label. Both are free text."""
        if version and len(version) in _VERSION_ID_LENGTHS:
            with suppress(Missing):
                return self._call("get_secret_value", name, deadline, SecretId=name, VersionId=version)
        stage = {"VersionStage": version} if version else {}
        return self._call("get_secret_value", name, deadline, SecretId=name, **stage)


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
