"""The kubernetes format, as the real API server reads, stores and limits it."""

from base64 import b64decode

import pytest

from configsvc.formats import kubernetes as kubernetes_format
from configsvc.formats.registry import read, write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD, values_of

CARRIED = {name: text for name, text in AWKWARD.items() if name != "nul"}
CARRIED |= {"y": "n", "null": "~", "_": "a\n---\nkind: Pod", "k" * 253: "the longest key"}


def applied(kubernetes, namespace, plain, secret, **options):
    values = values_of(plain) | values_of(secret, secret=True)
    return kubernetes.apply(write("kubernetes", values, WriteOptions(**options)).decode(), namespace)


def decoded(secret):
    return {key: b64decode(text).decode() for key, text in secret.get("data", {}).items()}


def test_awkward_values_arrive_and_leave_when_they_move_to_the_other_object(kubernetes):
    namespace = kubernetes.namespace()

    config_map, secret = applied(kubernetes, namespace, CARRIED, {}, name="1e3")
    assert (config_map["data"], decoded(secret)) == (CARRIED, {})

    config_map, secret = applied(kubernetes, namespace, {}, CARRIED, name="1e3")
    assert (config_map.get("data", {}), decoded(secret)) == ({}, CARRIED)

    applied(kubernetes, namespace, {"a": "1"}, {}, name="1e3", skip_secrets=True)
    path = f"/api/v1/namespaces/{namespace}/secrets/1e3"
    stored = kubernetes.request("GET", path, headers={"Accept": "application/yaml"}).content
    assert {name: item.reveal() for name, item, _ in read(stored, "secret.yaml")[0]} == CARRIED


@pytest.mark.parametrize("is_secret", [False, True], ids=["config-map", "secret"])
def test_the_size_limit_is_the_servers(kubernetes, monkeypatch, is_secret):
    namespace, full = kubernetes.namespace(), {f"v{number}": "é" * 2**15 for number in range(16)}

    def apply(data):
        return applied(kubernetes, namespace, *(({}, data) if is_secret else (data, {})), name="n" * 253)

    assert len(apply(full)[is_secret]["data"]) == 16
    with pytest.raises(Refusal):
        apply(full | {"more": "x"})
    monkeypatch.setattr(kubernetes_format, "_MAX_DATA_BYTES", 2**21)
    with pytest.raises(AssertionError, match="1048576"):
        apply(full | {"more": "x"})
