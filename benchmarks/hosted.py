"""Prepare and edit the generated estate on a server."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing

from benchmarks.estate import CUSTOMERS, GROUPS
from configsvc.commands.shared.stores import Stores
from configsvc.model.revisions import Authorship
from tests.support.servers import Hosted
from tests.support.workspaces import encoded

AS_DEPLOYED = {"CTX_SERVER_AUDIT_SECONDS": ""}
VALUES, SCHEMA = "environments/Production/g0.yaml", "schemas/g0.yaml"
ROLLOUTS = "environments/Production/rollouts"


def runner(project: Hosted) -> str:
    return project.new_token("runner", environments=["Production"])


def push(project: Hosted, changes: Mapping[str, str]) -> None:
    """Push these documents through the server."""
    with closing(Stores(project.environ, None, timeout=120)) as remote:
        remote.store.push(project.direct.head().number, encoded(changes), Authorship("etl", "Change"))


def edit(project: Hosted, files: dict[str, str], *paths: str) -> None:
    """Change one value in each of these schemas or values files, in `files` and in one push."""
    for path in paths:
        value = "value 8" if path.startswith("schemas/") else "Production 0"
        files[path] = files[path].replace(value, f"{value}+")
    push(project, {path: files[path] for path in paths})


def in_vault(paths: int = GROUPS) -> list[str]:
    return [f"{{vault: secret/g{n}#password}}" for n in range(paths)]


def with_rollouts(files: dict[str, str]) -> dict[str, str]:
    """Add twenty rollouts in force, each of another group. Every other one has reached only half of 30 customers."""
    some = ", ".join(f"customer{n}" for n in range(0, CUSTOMERS, 2))
    stages = (
        "[{from: 2020-01-01T00:00Z}]",
        f"[{{from: 2020-01-01T00:00Z, customers: [{some}]}}, {{from: 2100-01-01T00:00Z}}]",
    )
    return files | {
        f"{ROLLOUTS}/r{n}.yaml": f"set: {{g{n}.g{n}_host: new.g{n}.example.com}}\n"
        f"stages: {stages[n % 2]}\nuntil: 2101-01-01T00:00Z\n"
        for n in range(20)
    }


def with_secrets(files: dict[str, str], references: Sequence[str]) -> dict[str, str]:
    """Change one value of each group to one of these references, so that a job has five."""
    return {
        path: text + f"g{found[1]}_setting9: {references[int(found[1]) % len(references)]}\n"
        if (found := re.fullmatch(r"environments/Production/g(\d+)\.yaml", path))
        else text.replace("setting9: {default: value 9}", "setting9: {secret: true, required: false}")
        for path, text in files.items()
    }
