"""Import, tidy and verify a Talend project, and one ten times the size: python -m benchmarks.talend [JOBS]"""

import os
import sys
import tempfile
from base64 import b64encode
from pathlib import Path

from benchmarks.measure import Command, Cost, meets, once, tool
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
    """Write one group per ten jobs. A job has three groups, 20 components and a screenshot. One in 20 has drifted.

    Each job also declares a variable of its own, and one that 20 jobs declare alike, which `tidy` can move to a group.
    """
    groups = jobs // 10
    talend.save(root, talend.project("ESTATE"))
    for group in range(groups):
        talend.save(root, talend.group(f"group{group}", {name: variables(group, name) for name in ENVIRONMENTS}))
    body = NODE * 20 + f'  <screenshots key="process" value="{b64encode(os.urandom(30_000)).decode()}"/>\n'
    for job in range(jobs):
        port = "5432" if job % 20 else "6432"
        environments = {
            name: [line for step in range(3) for line in variables((job + step) % groups, name, True, port)]
            + [talend.variable("batch", str(job), "Integer"), talend.variable(f"log{job // 20}", f"/log/{name}")]
            for name in ENVIRONMENTS
        }
        talend.save(root, talend.job(f"job{job}", environments, body=body))
    return root


def measure(scratch: Path, jobs: int) -> dict[str, Cost]:
    """Time each command once. `verify` comes last, and ends the benchmark if a job has lost its values."""
    source, workspace = str(write(scratch / f"project{jobs}", jobs)), scratch / f"workspace{jobs}"
    workspace.mkdir()
    commands = {"import": ["import", "talend", source], "tidy": ["tidy", "--apply"], "verify": ["verify", source]}
    costs = {}
    for name, words in commands.items():
        cost = costs[name] = once(Command(workspace, [tool("ctx"), *words]))
        print(f"{f'{name}, {jobs:,} jobs':<44}{cost.seconds * 1000:>9,.0f} ms{cost.megabytes:>7,.0f} MB")
    once(Command(workspace, [tool("ctx"), "validate"]))
    return costs


def main(scratch: Path, jobs: int) -> bool:
    usual, large = measure(scratch, jobs), measure(scratch, jobs * 10)
    results = []
    for name, cost in large.items():
        results.append(meets(f"{name}: time at 10x / time", cost.seconds / usual[name].seconds, 12))
        results.append(meets(f"{name}: memory at 10x / memory", cost.megabytes / usual[name].megabytes, 10))
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 400))
