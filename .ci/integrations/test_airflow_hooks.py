"""Airflow's own HTTP hook, given a connection in the way that the secrets backend gives it."""

import json
import ssl
import subprocess
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from configsvc.formats.airflow_connections import airflow_connection
from configsvc.model.services import parse_service
from tests.support.shared import ROOT
from tests.support.workspaces import clean_environ

PYTHON = ROOT / ".tools/airflow2/bin/python"
SCRIPT = """
import json, sys
from airflow.providers.http.hooks.http import HttpHook

def get(name):
    try:
        return HttpHook("GET", name).run("items").text
    except OSError as failure:
        return type(failure).__name__

print(json.dumps([get(name) for name in sys.argv[1:]]))
"""


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        has_certificate = bool(self.connection.getpeercert())
        text = f"{self.path} {self.headers['Authorization']} {self.headers['X-Version']} {has_certificate}".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


@pytest.mark.skipif(not PYTHON.exists(), reason="Airflow is not installed. Run .ci/install-integrations.")
def test_the_http_hook_gets_the_address_the_login_and_the_tls_settings(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_OPTIONAL
    ca, cert = str(tmp_path / "ca.pem"), str(tmp_path / "client.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("etl.test").private_key_and_cert_chain_pem.write_to_path(cert)
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        services = {
            "WHOLE": ({"url": f"{url}/v1", "user": "etl", "password": "p@/", "tls_ca": ca}, {"X-Version": 2}),
            "CLIENT": ({"url": url, "tls_ca": ca, "tls_cert": cert}, {}),
            "UNTRUSTED": ({"url": url}, {}),
            "UNVERIFIED": ({"url": url, "tls": "require"}, {}),
        }
        environ = {f"AIRFLOW_CONN_{n}": json.dumps(airflow_connection(parse_service(*s))) for n, s in services.items()}
        environ |= {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false"}
        command = [PYTHON, "-c", SCRIPT, *services]
        done = subprocess.run(command, env=clean_environ(environ), capture_output=True, text=True, timeout=120)
        server.shutdown()

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [
        f"/v1/items Basic {b64encode(b'etl:p@/').decode()} 2 False",
        "/items None None True",
        "SSLError",
        "/items None None False",
    ]
