"""Log in with the service account tokens of a real Kubernetes API server."""

import json
import shlex
import subprocess

import pytest
from joserfc.jwk import RSAKey

from configsvc.model.jwts import unverified_claims
from configsvc.model.runs import RunQuery
from tests.docs.pages import blocks
from tests.support.issuers import workload_environ
from tests.support.processes import program
from tests.support.state import FILES
from tests.support.workspaces import clean_environ

AUDIENCE = "ctx.example.com"
GET = "get", "size", "--env=Production", "--job=plain"


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


@pytest.fixture
def get(hosted, folder, tmp_path):
    return lambda jwt, *options: folder.run(*GET, *options, env=workload_environ(hosted, tmp_path / "jwt", jwt))


def test_the_guides_trust_accepts_only_its_service_account(kubernetes, hosted, folder, get, issuer, tmp_path):
    namespace, other = kubernetes.namespace(), kubernetes.namespace()
    [script] = [block.text for block in blocks("identity") if block.heading == "Kubernetes"]
    script = f'kubectl() {{ {shlex.quote(program("kubectl"))} "$@"; }}\n' + script.replace(":etl:", f":{namespace}:")
    login = {"KUBECONFIG": kubernetes.write_kubeconfig(tmp_path / "kubeconfig"), "HOME": str(tmp_path)}
    environ = clean_environ(hosted.environ | login)
    subprocess.run([program("bash"), "-ec", script], cwd=folder.root, env=environ, check=True)

    jwt = kubernetes.token(namespace, "nightly", AUDIENCE)
    assert get(jwt).out == "5\n"
    ran = folder.spawn("run", *GET[2:], "--", "true", env=workload_environ(hosted, tmp_path / "jwt", jwt))
    assert (ran.status, ran.err) == (0, "")
    [run] = hosted.direct.runs.list(RunQuery())
    assert run.actor == f"trust:cluster:system:serviceaccount:{namespace}:nightly"

    key_id = json.loads(folder.text("keys.json"))["keys"][0]["kid"]
    foreign = issuer.jwt(RSAKey.generate_key(2048), {"alg": "RS256", "kid": key_id}, **unverified_claims(jwt))
    for wrong in (
        kubernetes.token(namespace, "another", AUDIENCE),
        kubernetes.token(other, "nightly", AUDIENCE),
        kubernetes.token(namespace, "nightly", kubernetes.url),
        foreign,
    ):
        result = get(wrong)
        assert (result.status, "No trust" in result.err) == (4, True), result.err

    # Kubernetes issues no token for less than ten minutes, so this one is signed with its key, as it would have been.
    claims = unverified_claims(jwt)
    claims |= {name: claims[name] - 3600 for name in ("iat", "nbf", "exp")}
    key = RSAKey.import_key(kubernetes.signing_key.read_text())
    assert "is expired" in get(issuer.jwt(key, {"alg": "RS256", "kid": key_id}, **claims)).err


def test_keys_are_discovered_once_the_cluster_shows_them(kubernetes, hosted, folder, get):
    namespace = kubernetes.namespace()
    trust = f"--issuer={kubernetes.url}", f"--audience={AUDIENCE}", f"--ca-file={kubernetes.ca_file}"
    grant = f"--claim=kubernetes.io.namespace={namespace}", "--role=runner", "--env=Production"
    folder.ok("trust", "add", "cluster", *trust, *grant, env=hosted.environ)
    jwt = kubernetes.token(namespace, "any", AUDIENCE)
    closed = hosted.request("GET", "environments/Production/context?job=plain", jwt)
    assert (closed.status_code, "--keys-file" in closed.text) == (503, True)
    with kubernetes.public_discovery():
        result = get(jwt, "--timeout=30")
    assert result.out == "5\n", result.err
    assert get(kubernetes.token(kubernetes.namespace(), "any", AUDIENCE)).status == 4
