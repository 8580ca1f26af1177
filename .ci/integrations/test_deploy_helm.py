"""The Helm chart on a real API server, at the restricted Pod Security level. Its pods run as plain processes."""

import json
import subprocess

import pytest
import yaml

from tests.docs.pages import blocks
from tests.support.containers import DEPLOY, Process, deployed_server, get, pod_process, write_certificates
from tests.support.processes import program

REQUIRED = {"image": "registry.test/configsvc:1", "database": {"secretName": "database"}}
CRON_JOB = {
    "enabled": True,
    "image": "registry.test/etl:1",
    "environment": "Production",
    "job": "archive_files",
    "command": ["printenv", "keep_days"],
}


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, **values):
        (tmp_path / "values.json").write_text(json.dumps(values))
        command = [program("helm"), *arguments, DEPLOY / "helm", "--values", tmp_path / "values.json"]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)

    return run


@pytest.fixture
def apply_chart(helm, kubernetes):
    """Gives the stored objects by their kind."""

    def apply(namespace, release, **values):
        done = helm("template", release, "--namespace", namespace, **values)
        assert done.returncode == 0, done.stderr
        return {found["kind"]: found for found in kubernetes.apply(done.stdout, namespace)}

    return apply


def test_the_chart_passes_the_linter(helm):
    done = helm("lint", "--strict", **REQUIRED, ingress={"host": "ctx.test"}, cronJob=CRON_JOB)

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "message"),
    [
        pytest.param({"plainHttp": False}, "would travel unencrypted", id="no-tls"),
        pytest.param(
            {"plainHttp": False, "ingress": {"host": "ctx.test"}, "service": {"type": "LoadBalancer"}},
            "plain HTTP outside the cluster",
            id="load-balancer-without-tls",
        ),
        pytest.param({"image": ""}, "Set image", id="no-image"),
        pytest.param({"database": {}}, "Set database.secretName", id="no-database"),
        pytest.param({"env": {"PGPASSWORD": "hunter22"}}, "Put it in a Secret", id="password-in-values"),
        pytest.param({"env": {"CTX_SERVER_PORT": 80}}, "sets CTX_SERVER_PORT itself", id="setting-of-the-chart"),
        pytest.param({"tls": {"secret": "tls"}}, "'secret' not allowed", id="misspelt-value"),
        pytest.param({"cronJob": CRON_JOB | {"command": []}}, "Set cronJob.command", id="job-without-command"),
    ],
)
def test_unsafe_or_incomplete_values_are_refused(helm, values, message):
    done = helm("template", **REQUIRED | {"plainHttp": True} | values)

    assert done.returncode != 0
    assert message in done.stderr
    assert "hunter22" not in done.stderr


def test_behind_an_ingress_the_server_starts_with_the_given_settings(apply_chart, kubernetes, postgres, tmp_path):
    namespace = kubernetes.namespace()
    for name, data in {"database": {"url": postgres.create_database()}, "keys": {"VAULT_SECRET_ID": "id"}}.items():
        secret = {"metadata": {"name": name}, "stringData": data}
        kubernetes.call("POST", f"/api/v1/namespaces/{namespace}/secrets", secret)

    stored = apply_chart(
        namespace,
        "r" * 53,
        **REQUIRED,
        ingress={"host": "ctx.test", "className": "nginx", "secretName": "tls", "annotations": {"a.test/b": "310"}},
        env={"CTX_SERVER_CACHED_VALUES": 2_000_000, "CTX_PROJECT": "warehouse", "GROUPS": [{"group": "a: b"}]},
        envFrom=[{"secretRef": {"name": "keys"}}],
        volumes=[{"name": "keys", "secret": {"secretName": "keys"}}],
        volumeMounts=[{"name": "keys", "mountPath": "/etc/keys"}],
        nodeSelector={"pool": "etl"},
        tolerations=[{"key": "etl", "operator": "Exists"}],
        imagePullSecrets=[{"name": "registry"}],
        cronJob=CRON_JOB,
    )

    backend = stored["Ingress"]["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    service = stored["Service"]
    assert backend == {"name": service["metadata"]["name"], "port": {"number": service["spec"]["ports"][0]["port"]}}
    job = pod_process(kubernetes, namespace, stored["CronJob"]["spec"]["jobTemplate"]["spec"]["template"], tmp_path)
    assert (job.environ["CTX_URL"], job.environ["CTX_PROJECT"]) == ("https://ctx.test", "warehouse")
    server = pod_process(kubernetes, namespace, stored["Deployment"]["spec"]["template"], tmp_path)
    assert server.environ["CTX_SERVER_PUBLIC_URL"] == "https://ctx.test"
    assert server.environ["CTX_SERVER_CACHED_VALUES"] == "2000000"
    assert json.loads(server.environ["GROUPS"]) == [{"group": "a: b"}]
    assert server.environ["VAULT_SECRET_ID"] == "id"
    with deployed_server(server, tmp_path) as url:
        assert_probes_pass(stored["Deployment"], url)


def assert_probes_pass(deployment, url, ca_file=None):
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        request = container[probe]["httpGet"]
        assert {port["name"]: port["containerPort"] for port in container["ports"]}[request["port"]] == 8470
        assert url.startswith(request["scheme"].lower() + ":")
        assert get(url + request["path"], ca_file).status_code == 200


def test_the_guide_installs_a_server_that_the_cron_job_logs_in_to(cluster_admin, kubernetes, postgres, tmp_path):
    admin, namespace = cluster_admin, "configsvc"
    admin.folder.ok("init")
    ca_file = write_certificates(admin.folder.root)
    admin.folder.write({"database-url": f"{postgres.create_database()}\n"})
    admin.real["deploy/helm"] = str(DEPLOY / "helm")
    admin.do(next(block.text for block in blocks("kubernetes") if block.heading == "Install the server"))
    admin.folder.write({"job.yaml": yaml.safe_dump({"cronJob": CRON_JOB | {"caConfigMap": "ca"}})})
    admin.do("helm upgrade configsvc deploy/helm --namespace configsvc --reuse-values --values job.yaml > notes")
    restricted = {"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    kubernetes.call("PUT", f"/api/v1/namespaces/{namespace}", {"metadata": restricted})
    authority = {"metadata": {"name": "ca"}, "data": {"ca.crt": admin.folder.text("ca.pem")}}
    kubernetes.call("POST", f"/api/v1/namespaces/{namespace}/configmaps", authority)
    deployment = kubernetes.call("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/configsvc")
    cron_job = kubernetes.call("GET", f"/apis/batch/v1/namespaces/{namespace}/cronjobs/configsvc-job")
    selector = kubernetes.call("GET", f"/api/v1/namespaces/{namespace}/services/configsvc")["spec"]["selector"]
    templates = deployment["spec"]["template"], cron_job["spec"]["jobTemplate"]["spec"]["template"]
    assert [selector.items() <= template["metadata"]["labels"].items() for template in templates] == [True, False]
    server, job = (pod_process(kubernetes, namespace, template, tmp_path) for template in templates)
    notes = admin.folder.text("notes").splitlines()

    with deployed_server(server, tmp_path, ca_file) as url:
        assert_probes_pass(deployment, url, ca_file)
        first_token = next(line for line in notes if "kubectl exec" in line).partition(" -- ")[2].split()
        token = Process(first_token, server.environ).run(tmp_path).strip()
        login = {"CTX_URL": url, "CTX_TOKEN": token, "CTX_CA_FILE": ca_file}
        admin.folder.write({"keys.json": json.dumps(kubernetes.call("GET", "/openid/v1/jwks"))})
        admin.folder.ok("push", "-m", "Start", env=login)
        claims = next(line for line in notes if "--audience" in line).split()
        trust = ["--issuer", kubernetes.url, "--keys-file=keys.json", *claims, "--role=runner", "--env=Production"]
        admin.folder.ok("trust", "add", "example", *trust, env=login)

        assert job.environ["CTX_URL"] == "https://configsvc.configsvc.svc:8470"
        assert job.replacing({job.environ["CTX_URL"]: url}).run(tmp_path) == "30\n"
