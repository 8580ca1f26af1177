"""moto's server on loopback, in place of Secrets Manager and Parameter Store."""

import json
import os
import signal
import socket
import sys
from contextlib import closing, contextmanager

import pytest
import requests

from tests.support.processes import serving
from tests.support.stand_in import Answer

REGION = "eu-west-1"
ACCOUNT = "123456789012"


class Moto:
    def __init__(self, address):
        import boto3

        self.address = address
        self.environ = {
            "AWS_ENDPOINT_URL": address,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "AKIDRUNNER",
            "AWS_SECRET_ACCESS_KEY": "runner-secret-key",
        } | {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
        self._session = boto3.Session("AKIDADMIN", "admin-secret-key")
        self.secrets, self.parameters = self.client("secretsmanager"), self.client("ssm")

    def client(self, service, region=REGION):
        return self._session.client(service, region, endpoint_url=self.address)

    def write(self, name, text):
        """Create a secret in Secrets Manager, or give it a new version. Returns the reply."""
        try:
            return self.secrets.create_secret(Name=name, SecretString=text)
        except self.secrets.exceptions.ResourceExistsException:
            return self.secrets.put_secret_value(SecretId=name, SecretString=text)

    def write_parameter(self, name, text, kind="SecureString"):
        return self.parameters.put_parameter(Name=name, Value=text, Type=kind, Overwrite=True)

    def forward(self, request):
        """Return moto's answer to a request that a stand-in received."""
        with requests.Session() as session:
            session.trust_env = False
            reply = session.post(self.address, request.body, headers=dict(request.headers), timeout=60)
        return Answer(reply.status_code, reply.content, (("Content-Type", reply.headers["Content-Type"]),))


def error(code, message="", status=400):
    """Return an error as both services send it."""
    return Answer(status, json.dumps({"__type": code, "message": message}).encode())


@contextmanager
def running_moto(folder):
    """Use it inside `staying_on_loopback`."""

    def is_ready(port):
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def command(port):
        return [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]

    with serving(command, is_ready, folder / "moto.log", signal.SIGTERM) as port:
        yield Moto(f"http://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def aws(loopback_only, tmp_path_factory):
    with running_moto(tmp_path_factory.mktemp("moto")) as server:
        yield server
