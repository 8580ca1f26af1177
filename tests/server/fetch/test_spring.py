"""Spring Cloud Config, as its real Python and Node clients speak it, and as Spring's own classes read it."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from config.spring import ConfigClient

from configsvc.model.problems import Refusal
from configsvc.model.values import Context
from configsvc.server.fetch.spring import PropertySources
from tests.server.estate import prod_db, refusal
from tests.support.awkward import values_of
from tests.support.processes import TOOLS, program

NESTED = """
    variables:
      app.name: {default: 'C:\\é'}
      app.ports: {type: json, default: [1, {a: true}]}
"""
_NODE = """
const [, client, options] = process.argv;
require(client).load(JSON.parse(options)).then(
    config => console.log(JSON.stringify(config.toObject())), failure => console.log(JSON.stringify(failure.message)));
"""


@pytest.fixture
def project(project):
    project.direct.tag("release/1", "1", "etl")
    return project.publish(prod_db("port: 1") | {"schemas/jobs/web-app.yaml": NESTED})


def spring(project, path, **options):
    return project.request("GET", f"/spring/{project.name}/{path}", **options)


@pytest.mark.parametrize(("label", "port"), [("master", 1), ("", 1), ("1", 5432), ("release(_)1", 5432)])
def test_the_python_client(project, monkeypatch, label, port):
    monkeypatch.setenv("no_proxy", "*")
    address = f"{project.server.url}/spring/{project.name}"
    client = ConfigClient(address=address, app_name="load", profile="Prod", label=label)

    client.get_config(auth=("user", project.token), timeout=60)

    assert (client.get("host"), client.get("port")) == ("prod", port)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"name": "web-app", "profiles": ["default", "Prod"]}, {"app": {"name": "C:\\é", "ports": [1, {"a": True}]}}),
        ({"name": "load", "profiles": "Prod", "label": "release/1"}, {"host": "prod", "port": 5432, "ratio": 0.1}),
        ({"name": "load"}, {}),
        ({"name": "lod", "profiles": "Prod"}, "Invalid response: 404"),
    ],
)
def test_the_node_client(project, options, expected):
    if not (client := TOOLS.parent / "node/node_modules/cloud-config-client").exists():
        pytest.skip("cloud-config-client is not installed; .ci/install installs it")
    options = options | {
        "endpoint": f"{project.server.url}/spring/{project.name}",
        "auth": {"user": "u", "pass": project.token},
    }

    printed = subprocess.check_output([program("node"), "-e", _NODE, client, json.dumps(options)], timeout=60)

    assert json.loads(printed) == expected


@pytest.fixture
def in_spring(project):
    """What a Spring application has for each property of web-app."""
    names = ("spring3-web", "spring3-core", "spring3-beans", "commons-logging", "jackson-databind", "jackson-core")
    jars = [f"/usr/share/java/{name}.jar" for name in (*names, "jackson-annotations")]
    if not all(Path(jar).exists() for jar in jars):
        pytest.skip("Spring is not installed; .ci/install installs it")
    source, url = Path(__file__).with_name("SpringReader.java"), f"{project.server.url}/spring/{project.name}"
    command = [program("java"), "-XX:TieredStopAtLevel=1", "-cp", ":".join(jars), source, f"{url}/web-app/Prod"]
    return lambda: json.loads(subprocess.check_output(command, input=project.token.encode(), timeout=120))


def test_spring_gets_exact_values_and_expands_a_literal_placeholder(project, in_spring):
    variables = """
        variables:
          amount: {type: decimal, default: 12345678901234567.10}
          count: {type: int, default: 9007199254740993}
          limits: {type: json, default: {"[a.b]": 0.50}}
          path: {default: {template: 'C:\\é $${count}'}}
    """
    project.publish({"schemas/jobs/web-app.yaml": variables})

    assert in_spring() == {
        "amount": "12345678901234567.10",
        "count": "9007199254740993",
        "limits[a.b]": "0.50",
        "path": "C:\\é 9007199254740993",
    }


def test_a_secret_that_spring_would_expand_is_refused_to_java_only():
    def answer(secret, for_java):
        context = Context("Prod", values_of({"password": secret}, secret=True))
        return PropertySources("web-app", ("Prod",), "Prod", None, for_java).write("etl", context).at(1)

    with pytest.raises(Refusal) as caught:
        answer("s3cr3t${a:b}", for_java=True)

    assert "would expand" in str(caught.value) and "s3cr3t" not in str(caught.value)
    with pytest.raises(Refusal, match="as an expression"):
        answer("s3cr3t#{1", for_java=True)
    assert b"s3cr3t#{1" in answer("s3cr3t#{1", for_java=False)
    assert b"s3cr3t${a:b}" in answer("s3cr3t${a:b}", for_java=False)
    assert b"s3cr3t}${" in answer("s3cr3t}${", for_java=True)


def test_the_main_answer_has_one_flat_source(project):
    reply = spring(project, "web-app/Prod/main", token="", headers={"X-Config-Token": project.token})

    source = {"app.name": "C:\\é", "app.ports[0]": 1, "app.ports[1].a": True}
    assert reply.json() == {
        "name": "web-app",
        "profiles": ["Prod"],
        "label": "main",
        "version": "2",
        "state": None,
        "propertySources": [{"name": "web-app-Prod", "source": source}],
    }


def test_the_merged_forms(project):
    nested = {"app": {"name": "C:\\é", "ports": [1, {"a": True}]}}

    assert spring(project, "web-app-Prod.json").json() == nested
    assert yaml.safe_load(spring(project, "web-app-Prod.yml").content) == nested
    assert spring(project, "web-app-Prod.properties").text.splitlines()[:2] == [
        r"app.name=C:\\\u00e9",
        "app.ports[0]=1",
    ]
    assert "port=5432" in spring(project, "release%2F1/load-Prod.properties").text


def test_a_scoped_runner_gets_the_empty_default_profile_and_no_other_environment(project):
    token = project.new_token("runner", environments=["Dev"])

    assert spring(project, "load/default", token=token).json()["propertySources"][0]["source"] == {}
    assert refusal(spring(project, "load/Prod", token=token)) == (403, "forbidden")
    assert refusal(spring(project, "load/default", token="")) == (401, "unauthenticated")


@pytest.mark.parametrize(
    ("path", "status"), [("load/Nope", 404), ("load/Prod/nope", 404), ("load/Dev,Prod", 400), ("load", 404)]
)
def test_what_cannot_be_answered_whole_is_refused(project, path, status):
    assert refusal(spring(project, path))[0] == status


def test_names_that_cannot_both_be_nested_are_refused(project):
    project.publish({"schemas/jobs/web-app.yaml": "variables: {a: {default: x}, a.b: {default: y}}"})

    assert refusal(spring(project, "web-app-Prod.json")) == (422, "name-collision")


def test_the_default_profile_is_empty_even_beside_an_environment_called_so(project):
    project.publish({"environments/Default/db.yaml": "host: laptop"})

    assert spring(project, "load/default").json()["propertySources"][0]["source"] == {}
    assert spring(project, "load/Default").json()["propertySources"][0]["source"]["host"] == "laptop"
