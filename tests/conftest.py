"""Settings for the whole suite."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.support.https_hosts",  # Before the plug-ins that import it.
    "tests.support.aws",
    "tests.support.azure",
    "tests.support.browser",
    "tests.support.databases",
    "tests.support.gcp",
    "tests.support.issuers",
    "tests.support.loopback",
    "tests.support.mariadb",
    "tests.support.postgres",
    "tests.support.sops",
    "tests.support.vault",
    "tests.support.workspaces",
    "tests.support.servers",
]

# Examples, hooks and jobs call `ctx` by its name.
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything that the tests need, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr[-1]}"
    return report
