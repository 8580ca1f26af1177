"""The text in a suggested `ctx state set` command gives the value that was meant."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from configsvc.model.problems import BadValue
from configsvc.model.state_values import state_value, text_to_set
from configsvc.model.variables import Variable


@pytest.mark.parametrize(
    ("value", "options"),
    [
        pytest.param(datetime.fromisoformat("2026-03-04T05:06"), {"type": "datetime", "format": "%d.%m.%Y"}, id="time"),
        pytest.param(date(2026, 3, 4), {"type": "date", "format": "%Y-%d-%m"}, id="day-before-month"),
        pytest.param([date(2026, 3, 4)], {"type": "list", "items": "date", "format": "%Y-%d-%m"}, id="list"),
        pytest.param(Decimal("1.234"), {"type": "decimal", "thousands": "."}, id="point-marks-thousands"),
        pytest.param("123", {"type": "json"}, id="json-string"),
        pytest.param(None, {"type": "int", "required": False}, id="null"),
    ],
)
def test_the_text_is_read_as_the_same_value(value, options):
    variable = Variable("job.mark", **options)

    assert state_value(text_to_set(value, variable), variable, is_text=True) == value


def test_a_stored_time_is_not_truncated_when_the_type_becomes_date():
    variable = Variable("job.mark", type="date", state=True)

    assert state_value(datetime(2026, 1, 2), variable) == date(2026, 1, 2)
    with pytest.raises(BadValue):
        state_value(datetime(2026, 1, 2, 10), variable)
