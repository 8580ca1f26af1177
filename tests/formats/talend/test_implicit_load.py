"""A file that `load:` says is Talend's gives the values that the job read from it, or is refused."""

from datetime import date

import pytest

import configsvc
from configsvc.formats import registry as formats
from configsvc.model.values import Value
from configsvc.model.variables import Variable

SCHEMA = """
variables:
  host: {default: db}
  full: {type: bool, required: false}
  batch: {type: int, required: false}
  day: {type: date, required: false}
load: [{file: context.txt%s}]
"""


def loaded(folder, line, options=", format: talend"):
    files = {"ctx.yaml": "", "environments/Test.yaml": "", "schemas/jobs/load.yaml": SCHEMA % options}
    folder.write(files | {"context.txt": f"# Shared by all jobs\n{line}\n"})
    return configsvc.fetch("Test", job="load", directory=folder.root, environ={})


@pytest.mark.parametrize(
    ("line", "otherwise"),
    [
        pytest.param("host = other", "other", id="padded"),
        pytest.param("full;1", True, id="one-for-true"),
        pytest.param("full;true ", True, id="space-after-true"),
        pytest.param("full;", None, id="empty-boolean"),
        pytest.param("batch;", None, id="empty-number"),
        pytest.param("batch; 5", 5, id="space-before-a-number"),
        pytest.param("day;", None, id="empty-date"),
    ],
)
def test_line_that_the_job_reads_differently_is_refused(folder, line, otherwise):
    with pytest.raises(configsvc.Refusal) as caught:
        loaded(folder, line)

    assert [(p.code, p.line) for p in caught.value.problems if not p.warning] == [("read-otherwise", 2)]
    assert loaded(folder, line, options="")[line[:5].rstrip("; ")] == otherwise


def test_lines_on_which_both_agree_are_read(folder):
    context = loaded(folder, "host ;a ; b\nfull;0\nbatch;+07\nanother_jobs ; 1")

    assert dict(context) == {"host": "a ; b", "full": False, "batch": 7, "day": None}


def test_date_with_a_pattern_of_its_own_is_not_written_for_a_load():
    def written(pattern):
        day = Value(Variable("job.day", type="date", format=pattern), date(2026, 1, 2))
        return formats.write("talend", {"day": day})

    assert written("%Y-%m-%d") == b"day;2026-01-02 00:00:00\n"
    with pytest.raises(configsvc.Refusal, match="another date"):
        written("%d-%m-%Y")
