"""`ctx set` and `ctx unset`."""

import subprocess

import pytest

from tests.support.awkward import AWKWARD
from tests.support.workspaces import CTX, clean_environ, one_group

SECRET = "hunter2-Zq8"


def exported(folder):
    return folder.ok("export", "--env", "Dev", "--format", "json").json


def refusal(folder, *args):
    before = folder.tree()
    result = folder.run(*args)
    assert (result.status, result.out, folder.tree()) == (1, "", before)
    assert result.err.endswith("Nothing was changed.\n")
    return result.err


def test_awkward_values_come_back(folder):
    values = AWKWARD | {"the_word_null": "null", "braces": "{a: b}", "brackets": "[a]"}
    folder.write(one_group("\n".join(f"{name}: {{required: false}}" for name in values)))
    typed = values | {"drive_then_tab": r'{literal: "C:\temp"}'}  # As plain text, it is refused as a damaged path.
    folder.ok("set", "--env", "Dev", *(f"g.{name}={text}" for name, text in typed.items()))
    assert exported(folder) == values
    for name in (name for name, text in values.items() if "\r" not in text):  # click's runner changes line ends.
        assert folder.ok("get", name, "--env", "Dev").out == values[name] + "\n"


@pytest.mark.parametrize(
    ("declared", "text", "value"),
    [
        pytest.param("type: int", "010", 10, id="padded-int"),
        pytest.param("type: int", "{literal: null}", None, id="null"),
        pytest.param("type: int", "null", None, id="bare-null"),
        pytest.param("type: date", "", None, id="nothing"),
        pytest.param("type: json", "{title: x}", {"title": "x"}, id="json-key-near-a-kind"),
        pytest.param("type: list", "[a, 'b, c']", ["a", "b, c"], id="list"),
        pytest.param("type: list", "a,b", ["a", "b"], id="list-with-commas"),
        pytest.param("type: json", '{"a": "1",\n "b": [1, true]}', {"a": "1", "b": [1, True]}, id="json"),
        pytest.param("type: json", '{"env": "prod"}', {"env": "prod"}, id="json-like-a-reference"),
        pytest.param("type: string", '{template: "${host}!"} # why', "h!", id="template"),
        pytest.param("type: string", '{literal: "${host}"}', "${host}", id="text-like-a-template"),
        pytest.param("type: string", "{env: CTX_NONE, # why\n default: d}", "d", id="reference-over-lines"),
    ],
)
def test_kinds_of_value(folder, declared, text, value):
    folder.write(one_group(f"host: {{}}\nx: {{{declared}, required: false}}", "{x: null, host: h}"))
    folder.ok("set", f"x={text}", "--env", "Dev")
    assert exported(folder) == {"host": "h", "x": value}


@pytest.mark.parametrize(
    ("arguments", "file", "ending"),
    [
        pytest.param("pool_min=2", "hr_db", "pool_max: 10\npool_min: 2\n", id="group"),
        pytest.param("pool_min=2 --job load_employees", "jobs/load_employees", "hr_db.pool_min: 2\n", id="job"),
        pytest.param("hr_port=1 --job export_payroll", "jobs/export_payroll", "hr_db.port: 1\n", id="prefixed"),
        pytest.param("dwh_port=1 --customer acme", "customers/acme", "dwh_db.dwh_port: 1\n", id="customer"),
        pytest.param(
            "batch_size=7 --job load_employees --instance weekly",
            "jobs/load_employees/weekly",
            "full_load: true\nbatch_size: 7\n",
            id="instance",
        ),
    ],
)
def test_the_selection_names_the_file_and_unset_takes_it_back(example, arguments, file, ending):
    before, path = example.tree(), f"environments/Production/{file}.yaml"
    assignment, *flags = arguments.split()
    example.ok("set", assignment, *flags, "--env", "production")
    assert example.text(path).endswith(ending)
    example.ok("unset", assignment.partition("=")[0], *flags, "--env", "Production")
    assert example.tree() == {path: b""} | before


def test_a_key_keeps_its_spelling_in_a_jobs_file(example):
    example.write({"environments/Test/jobs/load_employees.yml": "pool_max: 5\n"})
    example.ok("set", "hr_db.pool_max=6", "--env", "Test", "--job", "load_employees")
    assert example.text("environments/Test/jobs/load_employees.yml") == "pool_max: 6\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        pytest.param(["set", "port=1", "pool_max=many"], "whole number", id="one-of-two-is-wrong"),
        pytest.param(["set", "log_level=DEBUG"], "No debug logging", id="breaks-a-rule"),
        pytest.param(["set", "host=hr.test.example.com"], "distinct", id="points-at-test"),
        pytest.param(["set", "hr_db.prot=1"], "hr_db.port", id="misspelt-variable"),
        pytest.param(["set", "database=${host}"], "{literal:", id="template-or-text"),
        pytest.param(["set", "database={env: X"], "not valid YAML", id="open-brace"),
        pytest.param(["set", "database=\udce9"], "UTF-8", id="terminal-in-latin-1"),
        pytest.param(["set", "dwh_port=1", "--customer", "acne"], "--new", id="misspelt-customer"),
        pytest.param(["set", "dwh_port=1", "--customer", "../x"], "cannot be the name", id="customer-is-a-path"),
        pytest.param(["set", "database={vualt: secret/a#b}"], 'Did you mean "vault"', id="misspelt-kind"),
        pytest.param(["set", "port=null"], "port", id="null-for-a-required-variable"),
        pytest.param(["unset", "host"], "required", id="needed-value"),
        pytest.param(["unset", "port"], "not set", id="only-a-default"),
    ],
)
def test_a_refused_edit_changes_nothing(example, arguments, said):
    assert said in refusal(example, *arguments, "--env", "Production")


@pytest.mark.parametrize("text", [SECRET, f"{{literal: {SECRET}}}", f"{{env: X, default: {SECRET}}}"])
@pytest.mark.parametrize(
    "files",
    [
        pytest.param({}, id="valid-workspace"),
        pytest.param({"environments/Test/jobs/load_employees.yaml": "password: old\n"}, id="over-a-literal"),
        pytest.param({"schemas/jobs/load_employees.yaml": "uses: [\n"}, id="broken-job"),
        pytest.param({"schemas/hr_db.yaml": "variables: {password: {secert: true}}"}, id="misspelt-option"),
    ],
)
def test_a_literal_secret_is_refused_and_not_shown(example, files, text):
    example.write(files)
    assert SECRET not in refusal(example, "set", f"hr_db.password={text}", "--env", "Test", "--job", "load_employees")


def test_an_invalid_workspace_is_mended_step_by_step(folder):
    variables = "a: {type: int}\nb: {type: int}\nc: {type: int}\nhost: {distinct: true}\nkey: {secret: true}"
    values = "prot: 1\na: 9\nb: 1\nc: x\nhost: same\nkey: leaked\n"
    folder.write(one_group(variables, values, "rules: [{check: a < b}]"))
    others = "{a: 1, b: 2, c: 3, host: same, key: {env: K}}"
    folder.write({"environments/Prod/g.yaml": others, "environments/Test/g.yaml": others})
    for step in ("unset g.prot", "set a=5", "set c=1", "set host=dev", "set b=6", "set key={env:\tK}"):
        folder.ok(*step.split(" "), "--env", "Dev")
        assert folder.run("validate").status == 1
    folder.ok("set", "host=test", "--env", "Test")
    folder.ok("validate")


def test_parallel_commands_lose_no_edit(folder):
    names = [f"v{n}" for n in range(8)]
    folder.write(one_group("\n".join(f"{name}: {{required: false}}" for name in names)))
    commands = [[CTX, "set", f"{name}={name}", "--env", "Dev"] for name in names]
    processes = [subprocess.Popen(command, cwd=folder.root, env=clean_environ()) for command in commands]
    assert [process.wait(120) for process in processes] == [0] * len(names)
    assert exported(folder) == {name: name for name in names}


@pytest.mark.parametrize("command", [["set", "job.cost_centre=1"], ["unset", "job.cost_centre"]], ids=["set", "unset"])
def test_a_job_variable_without_a_job_asks_for_one(example, command):
    result = example.run(*command, "--env", "Production")

    assert result.status == 1
    assert "Name the job with --job." in result.err
