"""Whatever a format writes, its real reader gets back exactly. It refuses only what it is known not to carry."""

import json
import re
import subprocess
import sys
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import yaml
from dotenv import dotenv_values
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from configsvc.formats.registry import read, write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD, texts, values_of
from tests.support.java import java_properties, talend_instants, talend_load
from tests.support.variable_readers import compose_environment, powershell_environment, systemd_environment


def sourced(shell, path):
    """The variables that a program started after `. FILE` finds."""
    show = "import json, os; print(json.dumps({k.decode(): v.decode() for k, v in os.environb.items()}))"
    script = 'set -e; . "$1"; "$2" -I -S -c "$3"; true'
    done = subprocess.run([shell, "-c", script, shell, path, sys.executable, show], capture_output=True, env={})
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def exported_by(shell):
    def reader(path):
        own = ("PWD", "SHLVL", "_", "LC_CTYPE", "__CF_USER_TEXT_ENCODING")
        return {name: text for name, text in sourced(shell, path).items() if name not in own}

    return reader


def loaded_as(format):
    return lambda path: {a.name: a.value.reveal() for a in read(path.read_bytes(), path.name, format)[0]}


def pyyaml(path):
    return yaml.safe_load(path.read_bytes())


def ruamel(path):
    return YAML(typ="safe", pure=True).load(path)


def python_json(path):
    return json.loads(path.read_bytes())


NOTHING = "(?!)"
TALEND_REFUSES = "[\0\r\n\x85\u2028\u2029]"
_LAST_OF_A_PLANE = "".join(chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
SYSTEMD_REFUSES = f"[\0\ufeff\ufdd0-\ufdef{_LAST_OF_A_PLANE}]"
readers = pytest.mark.parametrize(
    ("format", "reader", "refused"),
    [
        pytest.param("properties", java_properties, NOTHING, id="java"),
        pytest.param("json", python_json, NOTHING, id="json"),
        pytest.param("yaml", pyyaml, NOTHING, id="yaml-1.1"),
        pytest.param("yaml", ruamel, NOTHING, id="yaml-1.2"),
        pytest.param("shell", exported_by("/bin/sh"), "\0", id="sh"),
        pytest.param("shell", exported_by("/bin/bash"), "\0", id="bash"),
        pytest.param("dotenv", dotenv_values, "\0", id="python-dotenv"),
        pytest.param("compose", compose_environment, "\0", id="compose"),
        pytest.param("systemd", systemd_environment, SYSTEMD_REFUSES, id="systemd"),
        pytest.param("talend", talend_load, TALEND_REFUSES, id="implicit-load"),
        pytest.param("properties", loaded_as("properties"), NOTHING, id="ctx-loads-properties"),
        pytest.param("json", loaded_as("json"), NOTHING, id="ctx-loads-json"),
        pytest.param("dotenv", loaded_as("dotenv"), "\0", id="ctx-loads-dotenv"),
        pytest.param("talend", loaded_as("talend"), TALEND_REFUSES, id="ctx-loads-talend"),
    ],
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("export") / "context"


def assert_exact_or_refused(format, reader, refused, data, path):
    carried = {name: text for name, text in data.items() if not re.search(refused, text)}
    if carried != data:
        with pytest.raises(Refusal) as caught:
            write(format, values_of(data))
        assert {p.variable for p in caught.value.problems} == {f"app.{name}" for name in data.keys() - carried.keys()}
    path.write_bytes(write(format, values_of(carried)))
    assert reader(path) == carried


@readers
def test_awkward_values(format, reader, refused, path):
    assert_exact_or_refused(format, reader, refused, AWKWARD, path)


@readers
def test_strings_that_look_typed_are_unchanged(format, reader, refused, path):
    assert_exact_or_refused(format, reader, refused, {"BRANCH": "0042", "COUNTRY": "NO", "C": "null", "A": ""}, path)


@readers
@settings(max_examples=8)
@given(batch=st.lists(texts, min_size=60, max_size=60))
def test_generated_values(format, reader, refused, path, batch):
    assert_exact_or_refused(format, reader, refused, {f"v{n}": text for n, text in enumerate(batch)}, path)


def test_powershell_gets_awkward_values(path):
    assert_exact_or_refused("powershell", powershell_environment, "\0", AWKWARD, path.with_suffix(".ps1"))


CUSTOMERS = {"acme": {"token": "of-acme", "region": "eu"}, "globex": {"token": None, "region": "us"}}


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
@pytest.mark.parametrize("evaluate", ['eval "$(cat %s)"', "eval $(cat %s)"], ids=["quoted", "unquoted"])
def test_a_null_unsets_what_an_earlier_export_set_in_a_shell(shell, evaluate, tmp_path):
    for customer, data in CUSTOMERS.items():
        (tmp_path / customer).write_bytes(write("shell", values_of(data)))
    (script := tmp_path / "both").write_text("".join(f"{evaluate % (tmp_path / name)}\n" for name in CUSTOMERS))

    assert exported_by(shell)(script) == {"region": "us"}


def test_a_null_unsets_what_an_earlier_export_set_in_powershell(tmp_path):
    (script := tmp_path / "both.ps1").write_bytes(
        b"".join(write("powershell", values_of(d)) for d in CUSTOMERS.values())
    )

    assert powershell_environment(script) == {"region": "us"}


@pytest.mark.parametrize(
    ("format", "reader", "text"),
    [
        pytest.param(
            "compose",
            compose_environment,
            "a=x y #note\nb='$x\\d' # note\nexport c=\"\\$1\\t$$\"\nd=\ne=x#y \n",
            id="compose",
        ),
        pytest.param(
            "systemd", systemd_environment, ";note\na= x 'y' #z \nb='$x\\d'\nc=\"$x\\d\\$\\\ny\"\nd=\n", id="systemd"
        ),
        pytest.param(
            "shell",
            exported_by("/bin/sh"),
            "export a=x#y # note\nexport b='x'\\''y'\"\\$\\d\";\nexport c=\n",
            id="shell",
        ),
    ],
)
def test_ctx_loads_a_typed_file_as_its_real_reader_does(format, reader, text, path):
    path.write_text(text)

    assert loaded_as(format)(path) == reader(path)


@pytest.mark.parametrize(
    ("format", "reader"),
    [("properties", java_properties), ("json", python_json), ("yaml", pyyaml), ("yaml", ruamel)],
)
def test_names_that_look_like_syntax_stay_names(format, reader, path):
    names = [
        "NO",
        "y",
        "on",
        "null",
        "007",
        "1.10",
        "1e3",
        "2026-01-02",
        "1_000",
        "größe",
        "#a b=c:d",
        "<<",
        "n" * 2000,
    ]
    assert_exact_or_refused(format, reader, NOTHING, dict.fromkeys(names, "x"), path)


@pytest.mark.parametrize(("format", "reader"), [("json", python_json), ("yaml", pyyaml), ("yaml", ruamel)])
def test_typed_values_keep_their_types(format, reader, path):
    same = {"n": -7, "flag": False, "nothing": None, "list": ["NO", 1, []], "json": {"on": {"1": None, "": {}}}}
    data = same | {"rate": Decimal("1.50"), "big": Decimal("1E+3"), "tiny": Decimal("1E-7"), "day": date(2026, 1, 2)}
    path.write_bytes(write(format, values_of(data)))

    expected = same | {"rate": 1.5, "big": 1000, "tiny": 1e-7, "day": "2026-01-02"}
    assert json.dumps(reader(path), sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_each_of_the_shells_own_names_is_exported_or_refused(shell, path):
    listed = subprocess.run(["/bin/bash", "-c", "true | true; compgen -v"], capture_output=True, text=True, env={})
    accepted = {}
    for name in listed.stdout.split():
        try:
            write("shell", values_of({name: "some text"}))
        except Refusal as refusal:
            assert [problem.code for problem in refusal.problems] == ["unwritable-name"]
        else:
            accepted[name] = "some text"
    path.write_bytes(write("shell", values_of(accepted)))

    assert "HOSTNAME" in accepted
    assert accepted.items() <= sourced(shell, path).items()


def test_a_program_still_starts_with_the_longest_shell_variable(path):
    longest = {"A": "x" * (128 * 1024 - len("A=\0"))}
    assert_exact_or_refused("shell", exported_by("/bin/sh"), NOTHING, longest, path)


@pytest.mark.parametrize("separator", ["=", "|", "=>", "||", "\t"])
def test_talend_with_the_jobs_own_separator(separator, path):
    data = {"url": f"a{separator}b;c=d", "empty": "", "city": "Zürich €"}
    path.write_bytes(write("talend", values_of(data), WriteOptions(separator=separator)))

    assert talend_load(path, separator) == data
    assert {a.name: a.value.reveal() for a in read(path.read_bytes(), "f", separator=separator)[0]} == data


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield "Europe/Berlin"
    time.tzset()


def test_talend_reads_a_zoned_time_as_the_same_instant(in_berlin, path):
    instants = {"winter": "2026-01-02T23:30:00Z", "summer": "2026-07-01T12:00:00Z", "repeated": "2026-10-25T01:30:00Z"}
    path.write_bytes(write("talend", values_of({n: datetime.fromisoformat(text) for n, text in instants.items()})))

    assert b"winter;2026-01-03 00:30:00\n" in path.read_bytes()
    assert talend_instants(path, in_berlin) == instants


def test_talend_refuses_a_time_that_a_job_would_read_an_hour_late(in_berlin):
    with pytest.raises(Refusal, match="repeats"):
        write("talend", values_of({"start": datetime(2026, 10, 25, 0, 30, tzinfo=UTC)}))


@settings(max_examples=8)
@given(st.lists(st.sampled_from([*"ab=: \t\f\n\r#!\\", "\\\n", "\r\n", "\\u00e9"]), min_size=400, max_size=400))
def test_ctx_loads_any_properties_file_as_java_does(path, pieces):
    path.write_bytes("".join(["z=\n", *pieces, "z"]).encode())

    assert loaded_as("properties")(path) == java_properties(path)
