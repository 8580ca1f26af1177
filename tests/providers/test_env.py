"""References to OS variables."""

import pytest

from configsvc.model import limits
from configsvc.model.definitions import UNSET
from tests.support.providers import read


@pytest.mark.parametrize("text", ["", " x \n", "${env:HOME}", "007", "Łódź"])
def test_os_variable_arrives_unchanged(text):
    assert read("env", "A", A=text).reveal() == text


def test_only_the_given_os_variables_count(monkeypatch):
    monkeypatch.setenv("A", "from the process")
    assert read("env", "A").code == UNSET


@pytest.mark.parametrize(
    ("text", "code"),
    [
        pytest.param("caf\udce9", "env-not-text", id="set-in-another-code-page"),
        pytest.param("é" * (limits.VALUE_BYTES // 2 + 1), "limit", id="too-large"),
    ],
)
def test_os_variable_that_cannot_be_a_value(text, code):
    assert read("env", "A", A=text).code == code
