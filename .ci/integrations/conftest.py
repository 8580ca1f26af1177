"""Tests against the heavy programs that `.ci/install-integrations` installs, with the main suite's fixtures."""

import pytest

from tests import conftest as suite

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
