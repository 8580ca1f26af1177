"""What the team has before it starts: a Talend project, and the scripts that run its jobs."""

from tests.support import talend
from tests.support.talend import variable

FIRST_PASSWORDS = {"Test": "test-pw-in-studio", "Production": "prod-pw-in-studio"}


def _warehouse(environment, group=""):
    return [
        variable("host", f"dwh.{environment.lower()}.example.com", group=group),
        variable("schema", "public", group=group),
        variable("db_password", FIRST_PASSWORDS[environment], group=group),
    ]


def _contexts(*own, group=""):
    return {"TST": [*_warehouse("Test", group), *own], "PRD": [*_warehouse("Production", group), *own]}


TALEND_PROJECT = {
    **talend.project("DWH"),
    **talend.group("warehouse", _contexts()),
    **talend.job("nightly", _contexts(group="warehouse")),
    **talend.job("load_table", _contexts(variable("table", "orders"), group="warehouse")),
}

LOAD_TABLE = """
    uses: [warehouse]
    variables:
      table: {parameter: true}
    returns:
      rows: {type: int}
"""
"""The child job's schema, once it takes its table from its parent and reports back."""

SCRIPTS = {
    "nightly.sh": """
        set -e
        printf 'table\\norders\\nitems\\n' | ctx run --job load_table --each - --returns rows.jsonl -- sh load_table.sh
        cat rows.jsonl
    """,
    "load_table.sh": """
        echo "$schema.$table in batches of $batch_size with $db_password"
        ctx return rows="$batch_size"
    """,
}
