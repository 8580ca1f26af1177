"""The plug-in `{mock: locker/NAME}`, and a folder in which Python finds plug-ins."""

import shutil

from configsvc.plugins import Reading, SecretStore

MOCK = "mock_kind:MockSecrets"


class MockSecrets(SecretStore):
    syntax = "locker/NAME"
    example = "locker/hr"
    name_pattern = r"locker/\S+"
    credentials = ("MOCK_SECRET", "~/.mock-login")

    def fetch(self, name, version, timeout):
        return Reading(f"{self.environ['MOCK_SECRET']}-{version or 'latest'}", version)


def install(site, package="mock-plugin", **kinds):
    """Register entry points in a folder. Return the OS variables with which a process finds them."""
    record = site / f"{package.replace('-', '_')}-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {target}\n" for name, target in (kinds or {"mock": MOCK}).items()]
    (record / "entry_points.txt").write_text("".join(["[configsvc.providers]\n", *lines]))
    shutil.copy(__file__, site)
    return {"PYTHONPATH": str(site)}
