"""Run what a container or a unit would run as a plain process, since the tests have no engine, kubelet or systemd.

The command, the variables and the files are those of the deployment. Only paths and addresses are replaced.
"""

import json
import os
import re
import signal
import subprocess
import sys
from base64 import b64decode
from contextlib import contextmanager, suppress
from typing import NamedTuple

import requests
import trustme

from tests.support.processes import free_port, tethered, wait_until
from tests.support.shared import ROOT

DEPLOY = ROOT / "deploy"


class Process(NamedTuple):
    command: list
    environ: dict

    def replacing(self, real):
        """The same process, with each key of `real` replaced by its value."""
        pattern = re.compile("|".join(map(re.escape, sorted(real, key=len, reverse=True))))

        def replaced(text):
            return pattern.sub(lambda found: str(real[found[0]]), text)

        return Process([*map(replaced, self.command)], {name: replaced(text) for name, text in self.environ.items()})

    def options(self, folder):
        """For subprocess. Like a container, the process has no home folder and inherits none of our settings."""
        guard = {name: os.environ[name] for name in ("LOOPBACK_ONLY", "PYTHONPATH") if name in os.environ}
        path = os.pathsep.join([os.path.dirname(sys.executable), os.defpath])
        return {"cwd": folder, "env": {"PATH": path, "HOME": os.devnull, **guard, **self.environ}}

    def run(self, folder):
        """Gives the output of a process that must succeed."""
        done = subprocess.run(self.command, capture_output=True, text=True, timeout=120, **self.options(folder))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def stages():
    """Each stage of the Dockerfile, with its instructions and their arguments."""
    found = {}
    for name, rest in re.findall(r"^([A-Z]+) (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE):
        if name == "FROM":
            stage = found[rest.split()[-1]] = []
        stage.append((name, rest))
    return found


def default_image():
    """What `docker run` starts in the image that `docker build` makes without a target."""
    *_, stage = stages().values()
    command = json.loads(dict(stage)["ENTRYPOINT"]) + json.loads(dict(stage)["CMD"])
    return Process(command, dict(rest.split("=", 1) for name, rest in stage if name == "ENV"))


def write_certificates(folder):
    """Writes chain.pem and key.pem for 127.0.0.1, and ca.pem, whose path it gives."""
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "chain.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return str(folder / "ca.pem")


@contextmanager
def deployed_server(process, folder, ca_file=None):
    """Starts a server that would listen on every address at port 8470, on loopback instead. Gives its URL once ready.

    At the end, it must stop cleanly on a SIGTERM to its main process.
    """
    assert process.environ["CTX_SERVER_HOST"] == "0.0.0.0"
    assert process.environ.get("CTX_SERVER_PORT", "8470") == "8470"
    port, log = free_port(), folder / "server.log"
    local = process._replace(environ=process.environ | {"CTX_SERVER_HOST": "127.0.0.1", "CTX_SERVER_PORT": str(port)})
    url = f"{'https' if ca_file else 'http'}://127.0.0.1:{port}"
    with (
        log.open("w") as output,
        tethered(local.command, signal.SIGKILL, stdout=output, stderr=output, **local.options(folder)) as server,
    ):

        def is_ready():
            assert server.poll() is None, log.read_text()
            with suppress(requests.ConnectionError):
                return get(f"{url}/readyz", ca_file).ok
            return False

        wait_until(is_ready, "the server is ready", seconds=120, interval=0.2)
        yield url
        server.terminate()
        assert server.wait(40) == 0, log.read_text()


def get(url, ca_file=None):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, verify=ca_file or True, timeout=60)


def pod_process(kubernetes, namespace, template, folder):
    """Creates a pod from a template, and does the kubelet's work: it writes the volumes and looks up the variables."""
    api = f"/api/v1/namespaces/{namespace}"
    metadata = template.get("metadata", {}) | {"generateName": "pod-"}
    pod = kubernetes.call("POST", f"{api}/pods", {"metadata": metadata, "spec": template["spec"]})
    (container,) = pod["spec"]["containers"]

    def secret(name):
        data = kubernetes.call("GET", f"{api}/secrets/{name}").get("data", {})
        return {key: b64decode(value).decode() for key, value in data.items()}

    def config_map(name):
        return kubernetes.call("GET", f"{api}/configmaps/{name}").get("data", {})

    def token(source):
        bound = {"kind": "Pod", "apiVersion": "v1", "name": pod["metadata"]["name"]}
        spec = {"audiences": [source["audience"]], "expirationSeconds": source["expirationSeconds"]}
        path = f"{api}/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
        return kubernetes.call("POST", path, {"spec": spec | {"boundObjectRef": bound}})["status"]["token"]

    def files(volume):
        match volume:
            case {"emptyDir": _}:
                return {}
            case {"secret": {"secretName": name}}:
                return secret(name)
            case {"projected": {"sources": sources}}:
                return {path: text for source in sources for path, text in files(source).items()}
            case {"serviceAccountToken": source}:
                return {source["path"]: token(source)}
            case {"configMap": {"name": name, "items": items}}:
                return {item["path"]: config_map(name)[item["key"]] for item in items}
        raise NotImplementedError(volume)

    volumes, real = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}, {}
    for mount in container.get("volumeMounts", []):
        for path, text in files(volumes[mount["name"]]).items():
            file = real[f"{mount['mountPath']}/{path}"] = folder / pod["metadata"]["name"] / mount["name"] / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)

    environ = {}
    for source in container.get("envFrom", []):
        is_secret = "secretRef" in source
        environ |= secret(source["secretRef"]["name"]) if is_secret else config_map(source["configMapRef"]["name"])
    for variable in container.get("env", []):
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        environ[variable["name"]] = secret(reference["name"])[reference["key"]] if reference else variable["value"]
    process = Process(container["command"] + container.get("args", []), environ)
    return process.replacing(real) if real else process
