"""The kubernetes format's objects, names and limits, and loading manifests that ctx did not write."""

from base64 import b64encode

import pytest
import yaml

from configsvc.formats.registry import read, write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD, values_of
from tests.support.workspaces import codes

EXPORT = "export", "--env=Production", "--format=kubernetes"
SECRET = "apiVersion: v1\nkind: Secret\n"


def objects(text):
    return {found["kind"]: found for found in yaml.safe_load_all(text)}


def loaded(content, file="manifest.yaml"):
    return {name: reading.reveal() for name, reading, _ in read(content, file)[0]}


def test_secrets_go_in_the_secret_and_nowhere_else():
    found = objects(write("kubernetes", values_of({"db.host": "a", "no": None}) | values_of({"pw": "é"}, secret=True)))

    assert found["ConfigMap"]["data"] == {"db_host": "a"}
    assert found["Secret"]["data"] == {"pw": b64encode("é".encode()).decode()}


def test_a_password_inside_a_plain_value_never_goes_in_the_config_map():
    values = values_of({"url": "ftp://etl:Zq8-hidden@files/x"})

    found = objects(write("kubernetes", values))
    with pytest.raises(Refusal) as caught:
        write("kubernetes", values, WriteOptions(skip_secrets=True))

    assert (found["ConfigMap"]["data"], list(found["Secret"]["data"])) == ({}, ["url"])
    assert codes(caught.value.problems) == ["holds-secret"]
    assert "Zq8" not in str(caught.value)


def test_skipping_secrets_writes_no_secret_that_would_erase_the_stored_one(example):
    assert list(objects(example.ok(*EXPORT, "--job=load_employees", "--skip-secrets").out)) == ["ConfigMap"]
    assert objects(example.ok(*EXPORT, "--group=dwh_db").out)["Secret"]["data"] == {}


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        pytest.param(["--job=load_employees"], "load-employees-production", id="job"),
        pytest.param(["--group=dwh_db", "--group=common"], "dwh-db-common-production", id="groups"),
        pytest.param([], "production", id="environment"),
        pytest.param(["--name=1e3"], "1e3", id="given"),
    ],
)
def test_the_name(example, flags, name):
    assert objects(example.ok(*EXPORT, "--skip-secrets", *flags).out)["ConfigMap"]["metadata"] == {"name": name}


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        *(
            pytest.param({}, {"name": name}, ["bad-name"], id=f"name-{number}")
            for number, name in enumerate(["", "A", "a_b", "a-", "a..b", "a\n", "a" * 254])
        ),
        pytest.param({}, {"context_names": ("zürich",)}, ["bad-name"], id="default-name-is-not-ascii"),
        pytest.param({}, {"separator": ";"}, ["bad-separator"], id="separator"),
        pytest.param(values_of({"a" * 254: ""}), {}, ["unwritable-name"], id="long-key"),
        pytest.param(values_of({"a": "\0", "b": "x" * 2**17}), {}, ["unwritable-value"] * 2, id="no-pod-would-start"),
        pytest.param(values_of({f"a{n}": "é" * 60_000 for n in range(9)}), {}, ["too-large"], id="over-1-mib"),
        pytest.param(
            values_of({"a.b": "1"}) | values_of({"a_b": "2"}, secret=True), {}, ["name-collision"] * 2, id="key-in-both"
        ),
    ],
)
def test_refusals(values, options, expected):
    with pytest.raises(Refusal) as caught:
        write("kubernetes", values, WriteOptions(**options))

    assert codes(caught.value.problems) == expected


def test_awkward_secrets_and_long_keys_load_back():
    data = {name: text for name, text in AWKWARD.items() if name != "nul"} | {"k" * 253: "v"}

    assert loaded(write("kubernetes", values_of(data, secret=True)), "any.txt") == data


def test_what_kubectl_prints_loads_as_windows_saves_it():
    items = [
        {"kind": "ConfigMap", "data": {"a": "1\n2\n"}, "binaryData": {"b": "Mg=="}},
        {"kind": "Secret", "data": {"c": "Mw=="}, "stringData": {"d": "4"}},
    ]
    text = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}) + "---\n"

    assert loaded(text.replace("\n", "\r\n").encode("utf-16")) == {"a": "1\n2\n", "b": "2", "c": "3", "d": "4"}


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param("data: {a: hunter2!}", id="not-base64"),
        pytest.param("data: {a: /w==}", id="not-utf-8"),
        pytest.param("stringData: {a: [hunter2]}", id="not-text"),
        pytest.param("stringData: hunter2", id="no-names"),
        pytest.param("--- {kind: Pod}", id="another-kind"),
    ],
)
def test_a_bad_manifest_is_refused_at_its_line(rest):
    with pytest.raises(Refusal) as caught:
        loaded((SECRET + rest).encode())

    assert [(problem.code, problem.line) for problem in caught.value.problems] == [("bad-manifest", 3)]
    assert "hunter2" not in repr(caught.value.problems)


def test_a_manifest_is_recognised_with_quotes_spaces_and_comments():
    loaded, _ = read(b'apiVersion: "v1" \nkind:  ConfigMap # ours\ndata:\n  host: db\n', "app.yaml")

    assert [(name, value.reveal()) for name, value, _ in loaded] == [("host", "db")]
