"""Every format loads back what it wrote, so that an export can be edited and given to `--load`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configsvc.formats.registry import WRITABLE, read, write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD, texts, values_of
from tests.support.workspaces import one_group

every_format = pytest.mark.parametrize("format", WRITABLE)
FILE_NAMES = ["o", "o.txt", "o.env", "o.properties", "kettle.properties", "o.json", "o.yaml", "o.sh", "o.ps1", "o.csv"]
WITHOUT_COMMENTS = ("json", "github-env", "hop", "talend", "talend-delimited", "talend-args")
LINES = ("talend", "talend-delimited")
DEV = "--env", "Dev"


def carried(format, data):
    """The part of the data that the format does not refuse."""
    try:
        write(format, values_of(data))
    except Refusal as refusal:
        refused = {problem.variable for problem in refusal.problems}
        return {name: text for name, text in data.items() if f"app.{name}" not in refused}
    return data


def loaded_back(format, data, file, **options):
    values = values_of(data)
    content = write(format, values, WriteOptions(**options), file)
    variables = {name: value.variable for name, value in values.items()}
    assignments, warnings = read(content, file, variables=variables, environment="Dev", by_hand=True)
    assert "value-lost" not in [warning.code for warning in warnings]
    return {name: reading.reveal() for name, reading, _ in assignments}


@every_format
def test_awkward_values_under_any_file_name(format):
    data = carried(format, AWKWARD | {"table.value": "1", "dry-run": "no"})
    assert len(data) > 50
    for file in FILE_NAMES:
        if not (format in LINES and file == "o.csv"):  # Export warns that this one loads as a sheet.
            assert loaded_back(format, data, file) == data, file


NAMES = st.sampled_from(["va", "vva", "a", "db.host", "dry-run", "app_va", "Mixed", "export"])
PATHS = st.lists(st.sampled_from(["C:", "DOM", ".", "\\", "\t", "\n", "\r", "a", "$va", "x=1", '"'])).map("".join)


@every_format
@settings(max_examples=40)
@given(
    st.dictionaries(NAMES, texts | PATHS, max_size=8),
    st.sampled_from(FILE_NAMES[:-1]),
    st.booleans(),
    st.sampled_from(["", "v", "app_"]),
)
def test_generated_names_and_values(format, data, file, upper, prefix):
    data, prefix = carried(format, data), "" if format in WITHOUT_COMMENTS else prefix

    assert loaded_back(format, data, file, upper=upper, prefix=prefix) == data


TYPED = """
    host: {default: before}
    port: {type: port, default: 5432}
    rate: {type: decimal, default: 1.50}
    live: {type: bool, default: true}
    day: {type: date, default: 2031-11-05}
    at: {type: datetime, default: "2031-11-05 06:07:08"}
    ids: {type: list, default: ["007", "a,b"]}
    tree: {type: json, default: {a: [1, "2", null]}}
    region: {locked: true, default: eu}
    engine: {raw: true, default: {literal: "$[24]${Internal.Job.Name}"}}
"""


def edited_export(folder, format, *flags, file="out"):
    folder.ok("export", *DEV, "--format", format, "-o", file, *flags)
    folder.write({file: folder.text(file).replace("before", "after").encode()})
    return "--load", file


@every_format
@pytest.mark.parametrize("flags", [(), ("--upper",), ("--qualify",)], ids=["plain", "upper", "qualified"])
def test_an_edit_of_an_export_takes_effect_and_the_rest_keeps_its_type(folder, format, flags):
    if "--qualify" in flags and format.startswith("talend"):
        flags = ()  # Java has no dots in its names.
    before = folder.write(one_group(TYPED)).ok("export", *DEV, "--format=json").out

    result = folder.ok("export", *DEV, "--format=json", *edited_export(folder, format, *flags))

    assert (result.out, result.err) == (before.replace("before", "after"), "")


@every_format
def test_an_export_with_a_prefix_loads_back_or_is_refused(folder, format):
    folder.write(one_group("host: {default: before}\napp_host: {default: other}\nport: {default: 1}"))

    result = folder.run("export", *DEV, "--format=json", *edited_export(folder, format, "--prefix=etl_", "--upper"))

    if format in WITHOUT_COMMENTS:
        assert (result.status, 'the prefix "ETL_"' in result.err) == (1, True)
    else:
        assert result.json == {"host": "after", "app_host": "other", "port": "1"}


@pytest.mark.parametrize("format", [format for format in WRITABLE if format not in LINES])
def test_a_null_stays_null_and_a_point_stays_a_decimal_point(folder, format):
    folder.write(one_group('n: {type: int, required: false}\nrate: {type: decimal, thousands: ".", default: "1,500"}'))

    assert folder.ok("export", *DEV, "--format=json", *edited_export(folder, format)).json == {"n": None, "rate": 1.5}


@pytest.mark.parametrize("format", ["properties", "yaml"])
def test_a_point_stays_a_decimal_point_in_redirected_output(folder, format):
    folder.write(one_group('rate: {type: decimal, thousands: ".", default: "1,500"}'))
    folder.write({f"out.{format}": folder.ok("export", *DEV, "--format", format).out})

    assert folder.ok("export", *DEV, "--format=json", "--load", f"out.{format}").json == {"rate": 1.5}


def test_a_dotted_name_in_a_dotenv_file_for_a_load_entry_and_a_diff(folder):
    folder.write(one_group("table.value: {default: before}"))
    edited_export(folder, "dotenv", file="o.env")

    assert [change["new"] for change in folder.ok("diff", "Dev", "file:o.env", "--format=json").json["changes"]] == [
        "after"
    ]
    assert (
        folder.write({"environments/Dev.yaml": "load: [{file: o.env}]"}).ok("get", "table.value", *DEV).out == "after\n"
    )


def test_a_shared_file_gives_nothing_to_a_variable_in_another_case(folder):
    folder.write(one_group("host: {default: mine}") | {"shared.txt": "HOST=theirs", "both.txt": "host=a\nHOST=b"})

    assert folder.ok("get", "host", *DEV, "--load=both.txt").out == "a\n"
    assert folder.write({"environments/Dev.yaml": "load: [{file: shared.txt}]"}).ok("get", "host", *DEV).out == "mine\n"


@every_format
def test_the_stars_of_a_masked_export_are_not_loaded_as_a_secret(folder, format):
    folder.write(one_group("token: {secret: true}", "token: {env: TOKEN}"))
    folder.ok("export", *DEV, "--format", format, "--mask", "-o", "out", env={"TOKEN": "t0ken"})

    assert "--mask" in folder.run("get", "token", *DEV, "--reveal", "--load=out").err


def test_the_comment_that_names_the_format_may_have_others_above_it():
    content = b"# My copy\n\n" + write("compose", values_of({"a": "it's $5"}))

    assert read(content, "o.env")[0][0].value.reveal() == "it's $5"


def test_an_edit_of_a_locked_variable_is_refused(folder):
    folder.write(one_group("region: {locked: true, default: before}"))

    assert "locked" in folder.run("get", "region", *DEV, *edited_export(folder, "dotenv")).err
