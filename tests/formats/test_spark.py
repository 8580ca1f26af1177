"""Spark's properties file. `.ci/integrations/test_spark.py` gives it to the real spark-submit."""

import javaproperties
import pytest

from configsvc.formats.registry import read, write
from configsvc.model.problems import Refusal
from tests.support.awkward import values_of

REDACTION = "spark.redaction.regex"


def test_only_sparks_own_names_stay_outside_the_namespace():
    written = write("spark", values_of({"master": "a", "spark.master": "b", "gone": None}))

    assert javaproperties.loads(written) == {"spark.ctx.master": "a", "spark.master": "b"}


def test_secrets_are_added_to_the_contexts_own_pattern_which_loads_back_unchanged():
    values = values_of({REDACTION: "mine", "spark.ctx.own": "x"}) | values_of({"pin": "1234"}, secret=True)
    written = write("spark", values)

    assert javaproperties.loads(written)[REDACTION] == r"(?:mine)|^(?:spark\.ctx\.pin)$"
    loaded, _ = read(written, "spark.conf", variables={name: value.variable for name, value in values.items()})
    assert {name: value.reveal() for name, value, _ in loaded} == {name: v.reveal() for name, v in values.items()}


@pytest.mark.parametrize(
    ("data", "code"),
    [
        pytest.param({"a": " s3cr3t"}, "unwritable-value", id="leading-space"),
        pytest.param({"a": "s3cr3t\x01"}, "unwritable-value", id="trailing-control-character"),
        pytest.param({"spark.driver.extraJavaOptions": "-Dp=s3cr3t"}, "unwritable-value", id="secret-in-arguments"),
        pytest.param({"a": "1", "spark.ctx.a": "2"}, "name-collision", id="same-property"),
    ],
)
def test_what_spark_would_change_or_show_is_refused(data, code):
    with pytest.raises(Refusal) as caught:
        write("spark", values_of(data, secret=True))

    assert caught.value.problems[0].code == code
    assert "s3cr3t" not in repr(caught.value.problems)


def test_loading_trims_as_spark_does():
    loaded, _ = read(b"spark.ctx.host=db 1 \t\n", "spark.conf", "spark")

    assert [(name, value.reveal()) for name, value, _ in loaded] == [("host", "db 1")]
