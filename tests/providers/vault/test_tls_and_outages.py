"""TLS, sealing and quotas, on a real Vault that no other tests share."""

import json
import ssl

import pytest
import trustme

from configsvc.model.problems import Status
from tests.support.processes import free_port
from tests.support.references import PASSWORD, read, read_all
from tests.support.stand_in import Answer
from tests.support.vault import running_vault

TARGET = "secret/app#password"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    (folder / "authorities").mkdir()
    (folder / "authorities/README").write_text("No certificate here.")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "authorities/company.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    for name, identity in (("server", "127.0.0.1"), ("named", "vault.example.com"), ("client", "etl.example.com")):
        certificate = authority.issue_cert(identity)
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.fixture(scope="module")
def vault(files):
    """Besides its plain address it has three with TLS, in `listeners`."""
    mutual = {"tls_require_and_verify_client_cert": True, "tls_client_ca_file": f"{files}/authorities/company.pem"}
    listeners = {
        name: {
            "address": f"127.0.0.1:{free_port()}",
            "tls_cert_file": f"{files}/{certificate}.pem",
            "tls_key_file": f"{files}/{certificate}.key",
            **options,
        }
        for name, certificate, options in (
            ("usual", "server", {}),
            ("named", "named", {}),
            ("mutual", "server", mutual),
        )
    }
    (files / "config.json").write_text(json.dumps({"listener": [{"tcp": tcp} for tcp in listeners.values()]}))
    with running_vault(files, f"-config={files}/config.json") as server:
        server.listeners = {name: f"https://{tcp['address']}" for name, tcp in listeners.items()}
        server.write("secret/app", {"password": PASSWORD})
        yield server


COMPANY = {"VAULT_CACERT": "authorities/company.pem"}
CLIENT = {"VAULT_CLIENT_CERT": "client.pem", "VAULT_CLIENT_KEY": "client.key"}


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize(
    ("listener", "variables"),
    [
        pytest.param("usual", COMPANY, id="private-ca"),
        pytest.param("usual", {"VAULT_CAPATH": "authorities"}, id="folder-of-plainly-named-cas"),
        pytest.param("usual", {"VAULT_SKIP_VERIFY": "true"}, id="verification-off"),
        pytest.param("named", COMPANY | {"VAULT_TLS_SERVER_NAME": "vault.example.com"}, id="reached-by-another-name"),
        pytest.param("mutual", COMPANY | CLIENT, id="client-certificate"),
    ],
)
def test_trusted_server(vault, files, monkeypatch, listener, variables):
    monkeypatch.chdir(files)
    environ = vault.environ("secret/app") | {"VAULT_ADDR": vault.listeners[listener]} | variables
    assert read(environ, TARGET) == PASSWORD


def test_certificate_logs_in_and_is_read_again_for_each_login(vault, files, tmp_path, long_lived, served, app):
    mount, authority = vault.enable_auth("cert"), trustme.CA()
    role = {"certificate": authority.cert_pem.bytes().decode(), "allowed_dns_sans": "etl.example.com"}
    vault.call("POST", f"auth/{mount}/certs/etl", role | {"token_policies": [vault.policy(app)]})
    environ = {
        "VAULT_ADDR": vault.listeners["usual"],
        "VAULT_CACERT": str(files / COMPANY["VAULT_CACERT"]),
        **dict.fromkeys(CLIENT, str(tmp_path / "client.pem")),
        "CTX_VAULT_CERT_ROLE": "etl",
        "CTX_VAULT_CERT_MOUNT": mount,
    }
    client, outcomes = None, []
    for issuer, name in ((trustme.CA(), "etl"), (authority, None), (authority, "etl")):
        certificate = issuer.issue_cert("etl.example.com", common_name=name)
        certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
        client = client or long_lived(environ)
        client.now += 60
        outcomes.append(client.read(f"{app}#password"))

    assert [getattr(outcome, "code", outcome) for outcome in outcomes] == [*["vault-login-refused"] * 2, PASSWORD]
    assert served(environ)() == PASSWORD


def test_ca_given_as_text(vault, files):
    variables = {
        "VAULT_ADDR": vault.listeners["usual"],
        "VAULT_CACERT_BYTES": (files / COMPANY["VAULT_CACERT"]).read_text(),
    }
    assert read(vault.environ("secret/app") | variables, TARGET) == PASSWORD


@pytest.mark.parametrize(
    ("listener", "variables"),
    [
        pytest.param("usual", {}, id="private-ca-not-given"),
        pytest.param("usual", {"VAULT_SKIP_VERIFY": "false"}, id="verification-on-in-words"),
        pytest.param("usual", {"VAULT_CACERT": "other.pem", "VAULT_CAPATH": "authorities"}, id="file-beats-folder"),
        pytest.param("named", COMPANY, id="certificate-for-another-host"),
    ],
)
def test_untrusted_server_whatever_other_libraries_trust(vault, files, monkeypatch, listener, variables):
    monkeypatch.chdir(files)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", COMPANY["VAULT_CACERT"])
    monkeypatch.setattr("requests.adapters.DEFAULT_CA_BUNDLE_PATH", COMPANY["VAULT_CACERT"])
    environ = vault.environ("secret/app") | {"VAULT_ADDR": vault.listeners[listener]} | variables
    problem = read(environ, TARGET)
    assert (problem.code, problem.status) == ("vault-untrusted", Status.UNREACHABLE)


def test_client_certificate_left_out(vault, files, monkeypatch):
    monkeypatch.chdir(files)
    problem = read(vault.environ("secret/app") | {"VAULT_ADDR": vault.listeners["mutual"]} | COMPANY, TARGET)
    # TLS 1.3 refuses after the handshake, so the server's alert races with its closing of the connection.
    assert problem.code in ("vault-tls", "vault-reply-lost")


def test_wrong_scheme(vault):
    environ = vault.environ("secret/app")
    plain_to_tls = read(environ | {"VAULT_ADDR": vault.listeners["usual"].replace("https", "http")}, TARGET)
    tls_to_plain = read(environ | {"VAULT_ADDR": vault.address.replace("http", "https")}, TARGET)
    assert (plain_to_tls.code, tls_to_plain.code) == ("vault-bad-reply", "vault-tls")


def test_redirect_from_tls_to_plain_http_is_not_followed_even_if_listed(files, stand_in, monkeypatch):
    monkeypatch.chdir(files)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    active = stand_in(lambda _: Answer(500))
    standby = stand_in(lambda _: Answer(307, None, [("Location", active.address)]))
    standby.socket = context.wrap_socket(standby.socket, server_side=True)
    addresses = {"VAULT_ADDR": standby.address.replace("http", "https"), "CTX_VAULT_REDIRECTS": active.address}
    problem = read(addresses | COMPANY | {"VAULT_TOKEN": "hvs.stand-in"}, TARGET)
    assert (problem.code, "unencrypted" in problem.hint, active.requests) == ("vault-redirect", True, [])


def test_sealed_vault_is_not_retried_and_not_remembered(vault, relay, long_lived):
    environ = vault.environ("secret/app") | {"VAULT_ADDR": relay.address}
    server = long_lived(vault.approle("secret/app"))
    with vault.sealed():
        found = [*read_all(environ, *(f"secret/{n}#a" for n in range(50))), server.read(TARGET)]
    assert {(problem.code, problem.status) for problem in found} == {("vault-sealed", Status.UNREACHABLE)}
    assert len(relay.requests) == 1
    assert server.read(TARGET) == PASSWORD


def test_rate_quota(vault):
    mount = vault.unique("kv")
    vault.mount_kv(mount, 1)
    vault.write(f"{mount}/app", {"password": PASSWORD})
    vault.call("POST", "sys/quotas/rate-limit/tight", {"path": mount, "rate": 1, "interval": "1h"})
    environ = vault.environ(f"{mount}/app") | {"VAULT_MAX_RETRIES": "1"}
    assert read(environ, f"{mount}/app#password") == PASSWORD
    problem = read(environ, f"{mount}/app#password")
    assert (problem.code, problem.status) == ("vault-rate-limited", Status.UNREACHABLE)
