"""The real dbt on DuckDB: the example of docs/guides/dbt.md, and awkward values through `--vars`."""

import json
import os
import re
import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from configsvc.formats.registry import write
from configsvc.model.problems import Refusal
from tests.docs.pages import blocks
from tests.support.awkward import AWKWARD, values_of
from tests.support.processes import program_in
from tests.support.servers import CANARY
from tests.support.workspaces import CTX, clean_environ

JINJA = {
    "expression": "{{ 6 * 7 }}",
    "statement": "a{% if true %}b{% endif %}",
    "comment": "a{# b #}c",
    "json_then_line_feed": '{"a": {"b": 1}}\n',
    "closing_and_windows_lines": "{a 5%}\r\nb",
}
HARMLESS = {"closing_braces": '{"a": {"b": 1}}', "percent_and_lines": "5%\r\n#6}\n", "in_a_list": list(JINJA.values())}
TYPED = {"count": 7, "flag": False, "nothing": None, "tree": {"a": [1, "2"]}}


@pytest.fixture
def project(example):
    """The guide's files, in the example workspace."""
    named = (re.match(r"(?:#|--) (\S+)\n", block.text) for block in blocks("dbt") if block.language != "sh")
    return example.write({found[1]: found.string for found in named})


def run(project, *command, **variables):
    path = os.pathsep.join([str(Path(CTX).parent), str(Path(program_in("dbt", "dbt")).parent), os.environ["PATH"]])
    own = {"PATH": path, "HOME": str(project.root.parent), "DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "0"}
    environ = clean_environ(own | variables)
    done = subprocess.run(command, cwd=project.root, env=environ, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_guide(project):
    check = "select current_date - first_day from core.period"
    connect = "import duckdb, sys; print(duckdb.connect('warehouse.duckdb').execute(sys.argv[1]).fetchone()[0])"
    project.ok("validate")

    output = run(project, "sh", "-ec", next(b.text for b in blocks("dbt") if b.language == "sh"), API_TOKEN=CANARY)

    assert run(project, program_in("dbt", "python"), "-c", connect, check) == "30\n"
    assert '"days": 30' in project.text("target/run_results.json")
    assert CANARY not in output
    assert [name for name, content in project.tree().items() if CANARY.encode() in (content or b"")] == []


def test_a_model_gets_exactly_what_the_format_accepts_and_dbt_would_change_the_rest(project):
    data = AWKWARD | HARMLESS | TYPED | {"day": date(2031, 11, 5), "rate": Decimal("1.50")}
    with pytest.raises(Refusal) as caught:
        write("dbt", values_of(data | JINJA))
    assert {problem.variable for problem in caught.value.problems} == {f"app.{name}" for name in JINJA}
    members = ", ".join(f"'{name}': var('{name}')" for name in data | JINJA)
    project.write({"models/period.sql": f"{{{{ tojson({{{members}}}) }}}}"})
    variables = (write("dbt", values_of(data)) + write("yaml", values_of(JINJA))).decode()

    run(project, "dbt", "compile", "--vars", variables, dwh_schema="core", DBT_ENV_SECRET_API_TOKEN=CANARY)

    seen = json.loads(project.text("target/compiled/warehouse/models/period.sql"))
    assert [name for name, text in JINJA.items() if seen.pop(name) == text] == []
    assert seen == data | {"day": "2031-11-05", "rate": 1.5}
