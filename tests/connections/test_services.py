"""A `connection:` that is not a database, and a connection's `options`."""

import socket
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

from configsvc.resolve.connections import resolve_connection
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from tests.support.processes import free_port
from tests.support.released import released_ctx
from tests.support.workspaces import codes, context, one_group, problems, snapshot

VARIABLES = "host: {default: h}\nkey: {secret: true, default: {env: KEY}}"
SCHEMA = """
    variables:
      url: {default: {env: URL}}
      ca: {required: false}
      api_key: {secret: true, default: {env: KEY}}
    connection:
      url: "${url}"
      tls_ca: "${ca}"
      options: {X.Key: "${api_key}", retries: 3}
"""


@pytest.mark.parametrize(
    ("connection", "expected"),
    [
        pytest.param('{type: sftp, host: "${host}", path: /in, options: {private_key: "${key}"}}', [], id="sftp"),
        pytest.param('{url: "https://${host}/v1", options: {Authorization: "Bearer ${key}"}}', [], id="header"),
        pytest.param("{type: aws, options: {region_name: eu-west-1}}", [], id="no-host"),
        pytest.param("{type: aws, options: {api_key: canary}}", ["secret-literal"], id="literal-key"),
        pytest.param("{type: aws, options: {Authorization: Bearer canary}}", ["secret-literal"], id="literal-header"),
        pytest.param('{type: aws, options: {a: "${hots}"}}', ["unknown-variable"], id="misspelt-variable"),
        pytest.param("{type: aws, options: {a: x,canary}}", ["unknown-key"], id="split-by-a-comma"),
        pytest.param("{type: aws, options: {a: {b: c}}}", ["bad-schema"], id="nested-option"),
        pytest.param("{type: aws, options: [a]}", ["bad-shape"], id="list-of-options"),
        pytest.param('{type: sftp, url: "sftp://h"}', ["bad-schema"], id="type-and-url"),
        pytest.param("{type: sftp, driver: mysql, host: h}", ["bad-schema"], id="type-and-driver"),
        pytest.param('{type: "sftp://h"}', ["bad-schema"], id="url-as-type"),
    ],
)
def test_a_service_is_validated(connection, expected):
    found = problems(one_group(VARIABLES, rules=f"connection: {connection}"))

    assert codes(found) == expected
    assert "canary" not in repr(found)


def test_an_option_keeps_its_type():
    variables = "n: {type: int, default: 7}\nextra: {type: json, default: {a: [1]}}\nnone: {required: false}"
    options = 'a: false, b: "false", c: 30, d: 030, e: "${n}", f: "${n}s", g: "${extra}", h: "${none}"'
    files = one_group(variables, rules=f"connection: {{type: aws, options: {{{options}}}}}")
    plan = select(snapshot(files), Selection("Dev"))
    by_key = {value.variable.key: value for value in context(files).values.values()}

    found = resolve_connection(plan, plan.connections[0][0], by_key).extras

    assert repr(sorted(found.items())) == repr(
        [("a", False), ("b", "false"), ("c", 30), ("d", "030"), ("e", 7), ("f", "7s"), ("g", {"a": [1]})]
    )


@pytest.fixture
def described(folder):
    folder.write({"schemas/api.yaml": SCHEMA, "environments/Test.yaml": ""})
    return folder


def check(folder, url, *flags):
    result = folder.run("check", "--env=Test", "--format=json", *flags, env={"URL": url, "KEY": "canary"})
    assert "canary" not in result.both
    (found,) = result.json["connections"]
    return result.status, found["step"] or found["result"], found["problems"][0]["message"]


def test_a_port_is_opened_and_nothing_is_sent(described):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        found = check(described, f"sftp://etl@127.0.0.1:{listener.getsockname()[1]}/in")
        with listener.accept()[0] as peer:
            assert peer.recv(100) == b""

    assert found == (0, "port-only", "Only the port was checked. The login was not tested.")
    assert check(described, f"sftp://127.0.0.1:{free_port()}")[:2] == (3, "port")


def test_the_certificate_of_an_https_server_is_verified(described):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(described.root / "ca.pem")

    def serve():
        for _ in range(2):
            with suppress(OSError):
                tls.wrap_socket(listener.accept()[0], server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/hooks/canary"
        untrusted, trusted = check(described, url), check(described, url, "--set=ca=ca.pem")

    assert untrusted[:2] == (1, "tls")
    assert trusted == (0, "port-only", "Only the port and TLS were checked. The login was not tested.")


@pytest.mark.parametrize(
    "url",
    ["sftp://etl:12/canary@h", "sftp://etl:12#canary@h", "ftp://etl:1?canary@h", "https://h/?key=canary", "http://"],
    ids=["slash", "hash", "question-mark", "query", "no-host"],
)
def test_a_doubtful_url_is_refused_without_being_shown(described, url):
    assert check(described, url)[:2] == (1, "values")


def test_a_type_without_an_address_is_skipped(folder):
    folder.write({"schemas/api.yaml": "connection: {type: aws}", "environments/Test.yaml": ""})

    assert check(folder, "")[:2] == (0, "skipped")


def test_a_table_is_not_synced_to_a_service(described):
    env = {"URL": "https://h", "KEY": "k"}
    result = described.run("sync", "table", "api", "--env=Test", "--project=p", "--skip-secrets", env=env)

    assert (result.status, "not to a database" in result.err) == (1, True)


def test_options_follow_a_rename_and_show_in_the_diff(described):
    described.ok("push", "-m", "Start")
    described.ok("rename", "variable", "api.api_key", "token")
    renamed = described.text("schemas/api.yaml")
    assert 'options: {X.Key: "${token}", retries: 3}' in renamed

    described.write({"schemas/api.yaml": renamed.replace("retries: 3", 'retries: "3"')})
    assert 'options.retries: "3"' in described.ok("diff").out


def test_the_released_runner_gets_the_context_and_refuses_the_connection(server, folder, tmp_path_factory):
    hosted = server.project().publish({"schemas/api.yaml": SCHEMA, "environments/Test.yaml": ""})
    environ = hosted.environ | {"URL": f"postgresql://127.0.0.1:{free_port()}", "KEY": "k"}
    ctx = released_ctx(tmp_path_factory.mktemp("released"), environ)

    refused = ctx("check", "--env=Test")

    assert ctx("get", "url", "--env=Test").stdout.strip() == environ["URL"]
    assert (refused.returncode, "values failed" in refused.stdout) == (1, True)
    assert "port failed" in folder.run("check", "--env=Test", env=environ).out
