"""The Kubernetes guide's jobs, with kubectl and a real API server. test_deploy_helm.py follows its Helm section."""

import pytest

from tests.docs.pages import blocks
from tests.support.containers import pod_process
from tests.support.servers import CANARY


@pytest.fixture(scope="module")
def namespace(kubernetes):
    return kubernetes.namespace("etl")


@pytest.fixture
def admin(cluster_admin, kubernetes, server):
    """Has published the example, in which Production's password is a secret that the server reads."""
    hosted = server.project().allow("Production", "env:SERVER_SECRET")
    cluster_admin.environ |= hosted.environ
    cluster_admin.real["https://ctx.example.com"] = server.url
    cluster_admin.real["https://kubernetes.default.svc.cluster.local"] = kubernetes.url
    cluster_admin.folder.ok("init")
    for file in (cluster_admin.folder.root / "environments/Production").rglob("*.yaml"):
        file.write_text(file.read_text().replace("file: environments/demo-password.txt", "env: SERVER_SECRET"))
    cluster_admin.folder.ok("push", "-m", "Start", env=hosted.environ)
    return cluster_admin


def follow(reader, heading):
    for block in blocks("kubernetes"):
        if block.heading == heading:
            {"yaml": reader.save, "sh": reader.do}[block.language](block.text)


def test_the_cron_job_logs_in_with_its_service_account(admin, kubernetes, namespace, tmp_path):
    follow(admin, "Run on Kubernetes")
    cron_job = kubernetes.call("GET", f"/apis/batch/v1/namespaces/{namespace}/cronjobs/load-employees")
    job = pod_process(kubernetes, namespace, cron_job["spec"]["jobTemplate"]["spec"]["template"], tmp_path)
    admin.executable("load_employees.sh", 'printf %s "$password" > password')

    job._replace(environ=job.environ | {"CTX_PROJECT": admin.environ["CTX_PROJECT"]}).run(admin.folder.root)

    assert admin.folder.text("password") == CANARY
    assert "system:serviceaccount:etl:load-employees" in admin.type("ctx runs list --format json")


def test_a_pod_without_ctx_gets_the_values_as_variables(admin, kubernetes, namespace, tmp_path):
    follow(admin, "Pods without ctx")
    job = kubernetes.call("GET", f"/apis/batch/v1/namespaces/{namespace}/jobs/load-once")
    admin.executable("load_employees.sh", 'printf %s "$password $host"')

    printed = pod_process(kubernetes, namespace, job["spec"]["template"], tmp_path).run(admin.folder.root)

    assert printed == f"{CANARY} hr.prod.example.com"
