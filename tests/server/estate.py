"""A small project for the server's tests, and short ways to ask for its contexts."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from configsvc.model.access import AuditQuery
from tests.support.processes import wait_until

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {per_environment: true}
          port: {type: port, default: 5432}
          ratio: {type: decimal, default: 0.10}
          password: {secret: true, required: false}
    """,
    "schemas/mail.yaml": "variables: {relay: {default: smtp}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/notify.yaml": "uses: [mail]",
    "environments/Dev/db.yaml": "host: dev",
    "environments/Prod/db.yaml": "host: prod",
    "environments/Prod/mail.yaml": "relay: one",
}
CONTEXT = "environments/Prod/context"
LOAD, NOTIFY = f"{CONTEXT}?job=load", f"{CONTEXT}?job=notify"


def prod_db(*lines):
    return {"environments/Prod/db.yaml": "\n".join(["host: prod", *lines])}


def values(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["values"]


def refusal(reply):
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.json()["status"] == reply.status_code
    return reply.status_code, *(problem["code"] for problem in reply.json()["problems"])


def unless(reply):
    return {"If-None-Match": reply.headers["ETag"]}


def metric(project, name):
    text = project.request("GET", f"/metrics?project={project.name}").text
    return sum(float(found) for found in re.findall(rf"^{re.escape(name)}\S* (\S+)$", text, re.MULTILINE))


@contextmanager
def watching(project, path, token=None):
    """Gives the future reply of a request that is waiting by then."""
    headers = unless(project.request("GET", path, token))
    before = metric(project, "ctx_watchers")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(project.request, "GET", f"{path}&wait=30", token, headers=headers)
        wait_until(lambda: metric(project, "ctx_watchers") > before, "the request waits")
        yield future


def audited(project, action, count):
    def entries():
        return project.direct.admin.audit(AuditQuery(action=action))

    wait_until(lambda: sum(entry.times for entry in entries()) >= count, "the audit is written")
    return entries()
