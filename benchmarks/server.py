"""Load one `ctx serve` worker with wrk, against etcd's HTTP gateway with the same body. It starts both servers.

    python -m benchmarks.server

It takes wrk and etcd (Debian's `wrk` and `etcd-server`), and what `.ci/install` installs. Linux only.
"""

import sys
import tempfile
from pathlib import Path

import requests

from benchmarks import estate
from benchmarks.etcd import etcd_holding
from benchmarks.hosted import AS_DEPLOYED, SCHEMA, VALUES, edit, in_vault, runner, with_rollouts, with_secrets
from benchmarks.measure import meets
from benchmarks.worker import peak_megabytes
from benchmarks.wrk import CONNECTIONS, Load, show, wrk
from configsvc.model.access import AuditQuery
from tests.support.postgres import running_postgres
from tests.support.processes import wait_until
from tests.support.servers import Hosted, running_server
from tests.support.vault import running_vault

ROUNDS = 3


def paths(project: Hosted, jobs: int = 1, route: str = "context") -> list[str]:
    return [f"/v1/projects/{project.name}/environments/Production/{route}?job=job{n}" for n in range(jobs)]


def warm(project: Hosted, wanted: list[str], token: str) -> list[requests.Response]:
    with requests.Session() as session:
        session.trust_env = False
        replies = [session.get(project.server.url + p, headers={"Authorization": f"Bearer {token}"}) for p in wanted]
    assert all(replies), next(reply.text for reply in replies if not reply)
    return replies


def fetches(project: Hosted, jobs: int = 1, route: str = "context") -> Load:
    wanted, token = paths(project, jobs, route), runner(project)
    warm(project, wanted, token)
    return wrk(project.server.url, wanted, token)


def beside_etcd(project: Hosted, folder: Path) -> list[bool]:
    wanted, token = paths(project), runner(project)
    [reply] = warm(project, wanted, token)
    print(
        f"A context of {len(reply.json()['values'])} variables, {len(reply.content):,} bytes; {CONNECTIONS} connections"
    )
    with etcd_holding(reply.content, folder) as (url, read):
        rounds = [
            (wrk(url, ["/v3/kv/range"], body=read), wrk(project.server.url, wanted, token)) for _ in range(ROUNDS)
        ]
    etcd, ours = show("etcd", *(r[0] for r in rounds)), show("ctx on SQLite", *(r[1] for r in rounds))
    audit, made = project.direct.admin.audit, sum(r[1].requests for r in rounds)
    wait_until(lambda: sum(entry.times for entry in audit(AuditQuery(action="fetch"))) >= made, "all are audited")
    return [
        meets("etcd's rate / ours", etcd.rate / ours.rate, 1 / 3.5),
        meets("our p99 / etcd's", ours.p99 / etcd.p99, 1),
    ]


def after_a_push(project: Hosted, files: dict[str, str]) -> None:
    wanted, token = paths(project, estate.JOBS), runner(project)
    for what, path in (("values", VALUES), ("a schema", SCHEMA)):
        warm(project, wanted, token)
        edit(project, files, path)
        show(f"  the first 2 s after a push of {what}", wrk(project.server.url, wanted, token, seconds=2))


def main(folder: Path) -> bool:
    files, spread = estate.documents(), f"  over {estate.JOBS} jobs"
    with running_server(f"sqlite:///{folder}/usual.db", AS_DEPLOYED) as server:
        project = server.project().publish(files)
        goals = beside_etcd(project, folder)
        show(spread, fetches(project, estate.JOBS))
        after_a_push(project, files)
        show(f"  plans, as ctx fetches them, {spread.strip()}", fetches(project, estate.JOBS, "plan"))
    with running_server(f"sqlite:///{folder}/rollouts.db", AS_DEPLOYED) as server:
        print("With twenty rollouts in force:")
        project = server.project().publish(with_rollouts(estate.documents()))
        goals += beside_etcd(project, Path(tempfile.mkdtemp(dir=folder)))
        show(spread, fetches(project, estate.JOBS))
        show(f"  plans, as ctx fetches them, {spread.strip()}", fetches(project, estate.JOBS, "plan"))
    with running_postgres() as postgres, running_server(postgres.create_database(), AS_DEPLOYED) as server:
        project = server.project().publish(files)
        show("ctx on PostgreSQL", fetches(project))
        show(spread, fetches(project, estate.JOBS))
    with running_vault(folder) as vault:
        for group in range(estate.GROUPS):
            vault.write(f"secret/g{group}", {"password": f"secret {group}"})
        with running_server(f"sqlite:///{folder}/secret.db", AS_DEPLOYED | vault.environ("secret/*")) as server:
            files = with_secrets(estate.documents(), in_vault())
            project = server.project().publish(files).allow("Production", "vault:secret/*")
            show("ctx on SQLite, with five Vault secrets", fetches(project))
            show(spread, fetches(project, estate.JOBS))
    with running_server(f"sqlite:///{folder}/large.db", AS_DEPLOYED) as server:
        files = estate.documents(10)
        project = server.project().publish(files)
        show(f"ctx on SQLite, ten times the estate, {10 * estate.JOBS:,} jobs", fetches(project, 10 * estate.JOBS))
        edit(project, files, SCHEMA)
        warm(project, paths(project, 10 * estate.JOBS, "plan"), runner(project))
        goals.append(meets("the worker's peak MB: every context, a push, every plan", peak_megabytes(server), 300))
    return all(goals)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="configsvc-benchmark-") as name:
        sys.exit(0 if main(Path(name)) else 1)
