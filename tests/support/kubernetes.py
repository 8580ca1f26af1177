"""The `kubernetes` fixture of `.ci/integrations`: a real API server on loopback, with etcd.

It checks and stores manifests, and issues service account tokens. It has no controllers or nodes, so no pod runs.
"""

import os
import re
import secrets
import signal
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import pytest
import requests
import trustme
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.processes import free_port, program, serving, tethered, wait_until

_DISCOVERY = "/.well-known/openid-configuration"


class Kubernetes:
    def __init__(self, port, ca_file, admin_token):
        self.url = f"https://127.0.0.1:{port}"
        """Also the issuer of its tokens."""
        self.ca_file = str(ca_file)
        self.admin_token = admin_token
        self.signing_key = ca_file.with_name("signing.pem")
        self._resources = cache(self._read_resources)

    def request(self, method, path, token=None, headers=None, **options):
        """As the admin, unless a token is given. With an empty token, it is anonymous."""
        token = self.admin_token if token is None else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, headers=headers, verify=self.ca_file, timeout=90, **options)

    def call(self, method, path, body=None, **options):
        """A request that must succeed without a warning. Gives the reply's JSON."""
        reply = self.request(method, path, json=body, **options)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        assert "Warning" not in reply.headers, f"{method} {path}: {reply.headers['Warning']}"
        return reply.json()

    def namespace(self, name=None):
        """The name of a new namespace at the restricted Pod Security level, with its `default` service account."""
        name = name or f"test-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        return name

    def apply(self, manifests, namespace="default"):
        """Like `kubectl apply --server-side`, strictly. The server parses the YAML. Gives the stored objects."""
        stored = []
        for text in re.split(r"^--- *\n", manifests, flags=re.MULTILINE):
            if document := yaml.safe_load(text):
                path = self._path(document, document["metadata"].get("namespace", namespace))
                headers = {"Content-Type": "application/apply-patch+yaml"}
                params = {"fieldManager": "tests", "fieldValidation": "Strict"}
                stored.append(self.call("PATCH", path, data=text.encode(), headers=headers, params=params))
        return stored

    def token(self, namespace, account, audience, seconds=600):
        """A JWT of the service account, which is created if it is missing. Kubernetes issues none below 600 seconds."""
        self.apply(f"{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}}}}}", namespace)
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        body = {"spec": {"audiences": [audience], "expirationSeconds": seconds}}
        return self.call("POST", path, body)["status"]["token"]

    def write_kubeconfig(self, path):
        """Writes the admin's login for kubectl and helm, and gives the path."""
        config = {
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.ca_file}}],
            "users": [{"name": "admin", "user": {"token": self.admin_token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        path.touch(0o600)
        path.write_text(yaml.safe_dump(config))
        return str(path)

    @contextmanager
    def public_discovery(self):
        """Lets anyone read the issuer's discovery document and keys. By default, that needs a login."""
        bindings, name = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", "public-discovery"
        binding = {
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": "system:service-account-issuer-discovery"},
            "subjects": [{"kind": "Group", "name": "system:unauthenticated"}],
        }
        self.call("POST", bindings, binding)
        try:
            wait_until(lambda: self.request("GET", _DISCOVERY, "").ok, "discovery is public")
            yield
        finally:
            self.call("DELETE", f"{bindings}/{name}")
            wait_until(lambda: not self.request("GET", _DISCOVERY, "").ok, "discovery needs a login")

    def _path(self, document, namespace):
        version = document["apiVersion"]
        prefix = f"/apis/{version}" if "/" in version else f"/api/{version}"
        resource = self._resources(prefix)[document["kind"]]
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        return f"{prefix}{scope}/{resource['name']}/{document['metadata']['name']}"

    def _read_resources(self, prefix):
        return {found["kind"]: found for found in self.call("GET", prefix)["resources"] if "/" not in found["name"]}


def _running_etcd(folder):
    etcd, log = program("etcd"), folder / "etcd.log"

    def command(port):
        clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        urls = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}"]
        return [etcd, "--data-dir=etcd", *urls]

    def is_ready(_port):
        return "ready to serve client requests" in log.read_text()

    return serving(command, is_ready, log, signal.SIGKILL, cwd=folder, env={"ETCD_UNSUPPORTED_ARCH": "arm64"})


def _write_credentials(folder, admin_token):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    (folder / "signing.pem").write_bytes(key)
    (folder / "tokens.csv").write_text(f"{admin_token},admin,1,system:masters\n")


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    apiserver, folder = program("kube-apiserver"), tmp_path_factory.mktemp("kubernetes")
    log = folder / "kube-apiserver.log"
    with ExitStack() as stack:
        etcd_port, port = stack.enter_context(_running_etcd(folder)), free_port()
        cluster = Kubernetes(port, folder / "ca.pem", secrets.token_hex(16))
        _write_credentials(folder, cluster.admin_token)
        command = [
            apiserver,
            f"--etcd-servers=http://127.0.0.1:{etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            "--tls-cert-file=tls.pem",
            "--tls-private-key-file=tls.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=signing.pem",
            "--service-account-signing-key-file=signing.pem",
            f"--service-account-issuer={cluster.url}",
            f"--service-account-jwks-uri={cluster.url}/openid/v1/jwks",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]
        output = stack.enter_context(log.open("w"))
        options = {"cwd": folder, "env": {"PATH": os.environ["PATH"]}, "stdout": output, "stderr": output}
        process = stack.enter_context(tethered(command, signal.SIGKILL, **options))
        stack.callback(process.wait)
        stack.callback(process.kill)

        def is_ready():
            assert process.poll() is None, log.read_text()[-4000:]
            with suppress(requests.ConnectionError, requests.Timeout):  # It listens long before it answers.
                return cluster.request("GET", "/readyz").ok
            return False

        wait_until(is_ready, "Kubernetes' API server is ready", seconds=300, interval=1)
        yield cluster
