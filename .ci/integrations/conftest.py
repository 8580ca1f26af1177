"""Tests against the heavy programs that `.ci/install-integrations` installs, with the main suite's fixtures."""

import os
from contextlib import ExitStack

import pytest

from tests import conftest as suite
from tests.support.processes import program

pytest_plugins = [*suite.pytest_plugins, "tests.support.kubernetes"]
pytest_runtest_makereport = suite.pytest_runtest_makereport


@pytest.fixture(scope="module", autouse=True)
def _on_loopback(loopback_only):
    """Fails a file whose Python processes try to reach another machine."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist=loadgroup`, one worker takes a whole file, and all files that need Kubernetes, which starts once."""
    with_kubernetes = {item.path for item in items if "kubernetes" in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("kubernetes" if item.path in with_kubernetes else item.path.stem))


@pytest.fixture
def cluster_admin(kubernetes, tmp_path):
    """A reader of the manual whose kubectl and helm reach the tests' API server."""
    from tests.docs.reader import Reader  # It imports plug-ins, which pytest must load first.

    folders = [os.path.dirname(program(name)) for name in ("kubectl", "helm")]
    with ExitStack() as exits:
        reader = Reader(tmp_path.resolve(), exits)
        reader.environ["PATH"] = os.pathsep.join([reader.environ["PATH"], *folders])
        reader.environ["KUBECONFIG"] = kubernetes.write_kubeconfig(tmp_path / "kubeconfig")
        yield reader
