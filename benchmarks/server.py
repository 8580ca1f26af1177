"""Load one `ctx serve` worker with wrk, against etcd's HTTP gateway with the same body. It starts both servers.

    python -m benchmarks.server

It takes wrk and etcd (Debian's `wrk` and `etcd-server`), and what `.ci/install` installs. Linux only.
"""

import asyncio
import base64
import json
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import requests

from benchmarks import estate
from benchmarks.measure import meets
from configsvc.commands.shared.stores import Stores
from configsvc.model.access import AuditQuery
from configsvc.model.revisions import Authorship
from tests.server.estate import metric
from tests.support.postgres import running_postgres
from tests.support.processes import program, serving, wait_until
from tests.support.servers import Hosted, running_server
from tests.support.vault import running_vault

SECONDS, ROUNDS, CONNECTIONS, WATCHERS = 3, 3, 32, 2000
AS_DEPLOYED = {"CTX_SERVER_AUDIT_SECONDS": ""}
VALUES, SCHEMA = "environments/Production/g0.yaml", "schemas/g0.yaml"

_SCRIPT = """
local prepared, turn = {}, 0
function init()
  for _, path in ipairs({%s}) do prepared[#prepared + 1] = wrk.format(%s, path, {Authorization = %s}, %s) end
end
function request() turn = turn %% #prepared + 1; return prepared[turn] end
function done(summary, latency)
  local e = summary.errors
  local failed = e.connect + e.read + e.write + e.status + e.timeout
  print("result", summary.requests, summary.duration, latency:percentile(99), failed)
end
"""


class Load(NamedTuple):
    rate: float
    p99: float
    """In milliseconds."""
    requests: int


def wrk(url: str, paths: Sequence[str], token: str = "", body: str | None = None, seconds: int = SECONDS) -> Load:
    quoted = (
        ",".join(map(json.dumps, paths)),
        '"POST"' if body else '"GET"',
        json.dumps(f"Bearer {token}") if token else "nil",
    )
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT % (*quoted, json.dumps(body) if body else "nil"))
        script.flush()
        words = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=20s", "-s", script.name, url]
        printed = subprocess.check_output(words, text=True)
    count, microseconds, p99, failed = map(float, printed.rpartition("result")[2].split())
    if failed:
        sys.exit(f"{failed:.0f} requests failed:\n{printed}")
    return Load(count / microseconds * 1e6, p99 / 1000, int(count))


def show(what: str, *loads: Load) -> Load:
    load = Load(statistics.median(x.rate for x in loads), statistics.median(x.p99 for x in loads), 0)
    print(f"{what:<52}{load.rate:>9,.0f} /s   p99{load.p99:>8.1f} ms", flush=True)
    return load


def paths(project: Hosted, jobs: int = 1, route: str = "context") -> list[str]:
    return [f"/v1/projects/{project.name}/environments/Production/{route}?job=job{n}" for n in range(jobs)]


def runner(project: Hosted) -> str:
    return project.new_token("runner", environments=["Production"])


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


@contextmanager
def etcd_holding(body: bytes, folder: Path) -> Iterator[tuple[str, str]]:
    """Start etcd with this body, and provide its URL and the request that reads the body."""
    key = {"key": base64.b64encode(b"context").decode()}

    def command(port: int) -> list[str]:
        client, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        urls = [f"--listen-client-urls={client}", f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}"]
        cluster = [f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
        return [program("etcd"), f"--data-dir={folder}/etcd", *urls, *cluster]

    def takes_the_body(port: int) -> bool:
        with requests.Session() as session, suppress(requests.RequestException):
            session.trust_env = False
            entry = key | {"value": base64.b64encode(body).decode()}
            return session.post(f"http://127.0.0.1:{port}/v3/kv/put", json=entry, timeout=10).ok
        return False

    environ = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
    with serving(command, takes_the_body, folder / "etcd.log", signal.SIGKILL, env=environ) as port:
        yield f"http://127.0.0.1:{port}", json.dumps(key)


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
        meets("etcd's rate / ours", etcd.rate / ours.rate, 1 / 2.5),
        meets("our p99 / etcd's", ours.p99 / etcd.p99, 1),
    ]


def edit(project: Hosted, files: dict[str, str], path: str) -> None:
    """Push a change through the server that affects every job that uses the group g0."""
    if path.startswith("schemas/"):
        files[path] = files[path].replace("value 9", "value 9+")
    else:
        files[path] = files[path].replace("Production 0", "Production 0+")
    with closing(Stores(project.environ, None, timeout=120)) as remote:
        remote.store.push(project.direct.head().number, {path: files[path].encode()}, Authorship("etl", "Change"))


def after_a_push(project: Hosted, files: dict[str, str]) -> None:
    wanted, token = paths(project, estate.JOBS), runner(project)
    for what, path in (("values", VALUES), ("a schema", SCHEMA)):
        warm(project, wanted, token)
        edit(project, files, path)
        show(f"  the first 2 s after a push of {what}", wrk(project.server.url, wanted, token, seconds=2))


def watchers(project: Hosted, files: dict[str, str], jobs: int, edited: str) -> bool:
    """Measure watchers spread over this many jobs. If there is one job, the push changes it."""
    wanted, token = paths(project, estate.JOBS), runner(project)
    replies = dict(zip(wanted, warm(project, wanted, token), strict=True))
    changing = [path for path, reply in replies.items() if "g0_host" in reply.json()["values"]]
    asked = (wanted * WATCHERS)[:WATCHERS] if jobs > 1 else changing[:1] * WATCHERS
    port = int(project.server.url.rpartition(":")[2])
    heard: dict[int, float] = {}

    async def watch(number: int, path: str) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        headers = f"Host: ctx\r\nAuthorization: Bearer {token}\r\nIf-None-Match: {replies[path].headers['ETag']}"
        writer.write(f"GET {path}&wait=60 HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        try:
            assert b" 200 " in await reader.readline()
            heard[number] = time.perf_counter()
        finally:
            writer.close()

    async def run() -> float:
        tasks = [asyncio.create_task(watch(number, path)) for number, path in enumerate(asked)]
        await asyncio.to_thread(wait_until, lambda: metric(project, "ctx_watchers") == WATCHERS, "all wait")
        await asyncio.to_thread(edit, project, files, edited)
        pushed = time.perf_counter()
        await asyncio.wait(tasks, timeout=3)
        return pushed

    pushed = asyncio.run(run())
    wait_until(lambda: not metric(project, "ctx_watchers"), "the watchers have left")
    assert set(heard) == {number for number, path in enumerate(asked) if path in changing}, "the wrong watchers heard"
    what = f"{WATCHERS:,} watchers of {jobs} jobs, {edited.partition('/')[0]}: s until {len(heard):,} heard"
    return meets(what, max(heard.values()) - pushed, 1)


def with_secrets(files: dict[str, str]) -> dict[str, str]:
    """Change one value of each group to a reference to its own Vault path, so that a job reads five paths."""
    return {
        path: text + f"{found[1]}_setting9: {{vault: secret/{found[1]}#password}}\n"
        if (found := re.fullmatch(r"environments/Production/(g\d+)\.yaml", path))
        else text.replace("setting9: {default: value 9}", "setting9: {secret: true, required: false}")
        for path, text in files.items()
    }


def peak_megabytes(project: Hosted) -> float:
    pid = project.server.pid
    [worker] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker}/status").read_text())[0]) / 1024


def main(folder: Path) -> bool:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    files, spread = estate.documents(), f"  over {estate.JOBS} jobs"
    with running_server(f"sqlite:///{folder}/usual.db", AS_DEPLOYED) as server:
        project = server.project().publish(files)
        goals = beside_etcd(project, folder)
        show(spread, fetches(project, estate.JOBS))
        after_a_push(project, files)
        show(f"  plans, as ctx fetches them, {spread.strip()}", fetches(project, estate.JOBS, "plan"))
        goals += [
            watchers(project, files, *case) for case in ((1, VALUES), (estate.JOBS, VALUES), (estate.JOBS, SCHEMA))
        ]
    with running_postgres() as postgres, running_server(postgres.create_database(), AS_DEPLOYED) as server:
        project = server.project().publish(files)
        show("ctx on PostgreSQL", fetches(project))
        show(spread, fetches(project, estate.JOBS))
    with running_vault(folder) as vault:
        for group in range(estate.GROUPS):
            vault.write(f"secret/g{group}", {"password": f"secret {group}"})
        with running_server(f"sqlite:///{folder}/secret.db", AS_DEPLOYED | vault.environ("secret/*")) as server:
            project = server.project().publish(with_secrets(estate.documents())).allow("Production", "vault:secret/*")
            show("ctx on SQLite, with five Vault secrets", fetches(project))
            show(spread, fetches(project, estate.JOBS))
    with running_server(f"sqlite:///{folder}/large.db", AS_DEPLOYED) as server:
        files = estate.documents(10)
        project = server.project().publish(files)
        show(f"ctx on SQLite, ten times the estate, {10 * estate.JOBS:,} jobs", fetches(project, 10 * estate.JOBS))
        never_asked = [f"{path}&customer=customer0" for path in paths(project, 10 * estate.JOBS)]
        show("  answers that are not kept", wrk(server.url, never_asked, runner(project)))
        edit(project, files, SCHEMA)
        warm(project, paths(project, 10 * estate.JOBS, "plan"), runner(project))
        goals.append(meets("the worker's peak MB: every context, a push, every plan", peak_megabytes(project), 300))
    return all(goals)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="configsvc-benchmark-") as name:
        sys.exit(0 if main(Path(name)) else 1)
