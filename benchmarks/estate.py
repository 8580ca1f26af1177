"""Generate a project. The usual size is 60 groups of 20 variables, 400 jobs, 4 environments and 30 customers."""

import random
from pathlib import Path

ENVIRONMENTS = ("Development", "Test", "Staging", "Production")
GROUPS, JOBS, CUSTOMERS = 60, 400, 30
GROUPS_A_JOB = 5
FOLDER = "/data/${run.customer}/${run.job}"


def _schema(group: str) -> str:
    lines = [
        "host: {type: string, per_environment: true, description: The server}",
        "port: {type: port, default: 5432}",
        "database: {default: main, pattern: '[a-z0-9_]+'}",
        "user: {per_environment: true}",
        "pool_min: {type: int, default: 1, min: 1}",
        "pool_max: {type: int, default: 8, max: 100}",
        "level: {choices: [DEBUG, INFO, WARN], default: INFO}",
        "enabled: {type: bool, default: true}",
        "ratio: {type: decimal, default: 0.75}",
        f'url: {{type: url, default: {{template: "jdbc:postgresql://${{{group}_host}}:${{{group}_port}}/db"}}}}',
        *(f"setting{n}: {{default: value {n}}}" for n in range(10)),
    ]
    variables = "".join(f"  {group}_{line}\n" for line in lines)
    return f"variables:\n{variables}rules:\n  - check: {group}_pool_min <= {group}_pool_max\n"


def documents(scale: int = 1) -> dict[str, str]:
    """Return the documents. Each job gets five groups (100 variables), and half have overrides in Production."""
    chance = random.Random(1)
    groups = [f"g{n}" for n in range(GROUPS * scale)]
    files = {f"schemas/{group}.yaml": _schema(group) for group in groups}
    for environment in ENVIRONMENTS:
        for group in groups:
            own = {"host": f"{group}.{environment.lower()}.example.com", "user": f"etl_{environment.lower()}"}
            values = own | {f"setting{n}": f"{environment} {n}" for n in range(4)}
            files[f"environments/{environment}/{group}.yaml"] = "".join(
                f"{group}_{k}: {v}\n" for k, v in values.items()
            )
    for n in range(JOBS * scale):
        used = chance.sample(groups, GROUPS_A_JOB)
        files[f"schemas/jobs/job{n}.yaml"] = f"uses: [{', '.join(used)}]\n"
        if n % 2 == 0:
            files[f"environments/Production/jobs/job{n}.yaml"] = f"{used[0]}_pool_max: 20\n"
    for n in range(CUSTOMERS * scale):
        group = chance.choice(groups)
        for environment in ENVIRONMENTS:
            overrides = f"{group}.{group}_database: customer{n}\n{group}.{group}_pool_min: 2\n"
            files[f"environments/{environment}/customers/customer{n}.yaml"] = overrides
    return files


def with_folder(files: dict[str, str], options: str = "", shared: bool = False) -> dict[str, str]:
    """Give every job a variable that is computed from the job and the customer: its own, or one of a shared group."""
    declared = f"variables:\n  folder: {{default: {{template: '{FOLDER}'}}, {options}}}\n"
    jobs = {path: text for path, text in files.items() if path.startswith("schemas/jobs/")}
    if shared:
        using = {path: text.replace("uses: [", "uses: [paths, ") for path, text in jobs.items()}
        return files | using | {"schemas/paths.yaml": declared}
    return files | {path: text + declared for path, text in jobs.items()}


def write(root: Path, scale: int = 1) -> Path:
    return write_documents(root, documents(scale))


def write_documents(root: Path, files: dict[str, str]) -> Path:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root
