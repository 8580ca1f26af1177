"""Keep the cloud libraries on this machine. Without credentials, they would look for a metadata service."""

import os
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

_NO_SEARCH = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "CLOUDSDK_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
}


@contextmanager
def staying_on_loopback(folder):
    """Guards this process and the Python processes that it starts. Fails at the end if any tried to go further."""
    import_module("tests.support.loopback_guard.sitecustomize")
    attempts = folder / "beyond-loopback"
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in (_NO_SEARCH | {"LOOPBACK_ONLY": str(attempts)}).items():
            patch.setenv(name, value)
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("loopback_guard")), prepend=os.pathsep)
        yield
    assert not attempts.exists(), f"These hosts were tried: {attempts.read_text()}"


@pytest.fixture(scope="module")
def loopback_only(tmp_path_factory):
    with staying_on_loopback(tmp_path_factory.mktemp("loopback")):
        yield
