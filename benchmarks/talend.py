"""Import a Talend project of 400 jobs, and one ten times the size: python -m benchmarks.talend"""

import os
import sys
import tempfile
from base64 import b64encode
from pathlib import Path

from benchmarks.measure import Command, meets, once, tool
from tests.support import talend

ENVIRONMENTS = ("Development", "Test", "Production")
NODE = '  <node componentName="tMap">\n' + '    <elementParameter name="X" value="row1.x"/>\n' * 40 + "  </node>\n"


def variables(group: int, environment: str, linked: bool = False, port: str = "5432") -> list[str]:
    values = [("host", f"db{group}.{environment}.example.com", "String"), ("port", port, "Integer")]
    values += [("password", "enc:system.encryption.key.v1:AAAA", "Password")]
    values += [(f"folder{number}", f'"/data/{group}/{number}"', "Directory") for number in range(7)]
    link = f"group{group}" if linked else ""
    return [talend.variable(f"g{group}_{name}", value, type, link) for name, value, type in values]


def write(root: Path, jobs: int) -> Path:
    """Write one group per ten jobs. A job has three groups, 20 components and a screenshot. One in 20 has drifted."""
    groups = jobs // 10
    talend.save(root, talend.project("ESTATE"))
    for group in range(groups):
        talend.save(root, talend.group(f"group{group}", {name: variables(group, name) for name in ENVIRONMENTS}))
    body = NODE * 20 + f'  <screenshots key="process" value="{b64encode(os.urandom(30_000)).decode()}"/>\n'
    for job in range(jobs):
        port = "5432" if job % 20 else "6432"
        environments = {
            name: [line for step in range(3) for line in variables((job + step) % groups, name, True, port)]
            + [talend.variable("batch", str(job), "Integer")]
            for name in ENVIRONMENTS
        }
        talend.save(root, talend.job(f"job{job}", environments, body=body))
    return root


def main(scratch: Path) -> bool:
    costs = []
    for jobs in (400, 4000):
        source, workspace = write(scratch / f"project{jobs}", jobs), scratch / f"workspace{jobs}"
        workspace.mkdir()
        costs.append(cost := once(Command(workspace, [tool("ctx"), "import", "talend", str(source)])))
        once(Command(workspace, [tool("ctx"), "validate"]))
        print(f"{f'import, {jobs:,} jobs':<44}{cost.seconds * 1000:>9,.0f} ms{cost.megabytes:>7,.0f} MB")
    usual, large = costs
    return all(
        [
            meets("time at 10x / time", large.seconds / usual.seconds, 12),
            meets("memory at 10x / memory", large.megabytes / usual.megabytes, 10),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
