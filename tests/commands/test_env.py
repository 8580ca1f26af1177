"""`ctx env`."""

import pytest

from tests.support.workspaces import one_group

MENTIONS = {
    "schemas/g.yaml": """
        environments: [NAME, Child]  # Default stays in a comment
        variables:
          label: {default: Default}
          local: {type: bool, default: {expr: "run.environment in ['NAME', 'x'] && label != 'y'"}}
          size:  {type: int, default: {expr: '{"NAME": 1, "Child": 2}[run.environment]'}}
          cert:
            environments:
              - "NAME"
        rules:
          - check: >
              "NAME" == run.environment ||
              run.environment != "NAME"
            environments: NAME
    """,
    "schemas/jobs/j.yaml": "uses: [g]\nenvironments: [NAME]\nreturns: {n: {environments: [NAME]}}\n",
    "environments/Child.yaml": "extends: NAME\r\n",
    "environments/NAME.yml": "load: [./environments/NAME/more.txt]\n",
    "environments/NAME/g.yaml": "cert: {file: environments/NAME/cert.pem}\n",
    "environments/NAME/cert.pem": "pem",
    "environments/NAME/more.txt": "label=loaded\n",
}


def named(name):
    return {path.replace("NAME", name): text.replace("NAME", name) for path, text in MENTIONS.items()}


@pytest.mark.parametrize("new", ["Development", "DEFAULT", "2026"])
def test_rename_carries_every_mention(folder, tmp_path, new):
    before = folder.write(named("Default")).ok("export", "--env", "Default", "--format", "json").json
    assert "warning" not in folder.ok("env", "rename", "default", new).err
    assert folder.tree() == type(folder)(tmp_path / "expected").write(named(new)).tree()
    assert folder.ok("export", "--env", new, "--format", "json").json == before


def test_rename_leaves_a_result_that_resembles_the_name_and_says_so(folder):
    folder.write(one_group("x: {}", """x: {expr: "run.environment == 'Dev' ? 'Dev' : 'other'"}"""))
    assert "environments/QA/g.yaml" in folder.ok("env", "rename", "Dev", "QA").err.splitlines()[0]
    assert folder.ok("get", "x", "--env", "QA").out == "Dev\n"


@pytest.mark.parametrize(
    "value",
    [
        """{expr: "run.environment.lowerAscii() == 'dev' ? 'a' : 'b'"}""",
        """{expr: "'x' + run.environment == 'xDev' ? 'a' : 'b'"}""",
        """{expr: "run.environment == 'Dev' ? run.environment : 'b'"}""",
        '{template: "/data/${run.environment}"}',
    ],
)
def test_rename_warns_of_each_use_whose_result_may_change(folder, value):
    folder.write(one_group(f"x: {{}}\ny: {{default: {value}}}", f"x: {value}"))
    said = folder.write({"environments/Other/g.yaml": f"x: {value}"}).ok("env", "rename", "Dev", "QA").err
    assert "value of x" in said
    assert "default of y" in said
    assert "warning: environments/Other" not in said


def test_an_environment_with_problems_can_be_renamed(folder):
    folder.write(one_group("x: {}\ny: {type: int}", "y: Dev")).ok("env", "rename", "Dev", "QA")
    assert folder.text("environments/QA/g.yaml") == "y: Dev"


def test_a_new_environment_lists_what_it_needs_and_takes_it(example):
    said = example.ok("env", "add", "Training", "--extends", "test", "--description", "Courses: 1").err
    assert example.text("environments/Training.yaml") == 'description: "Courses: 1"\nextends: Test\n'
    for assignment in ("hr_db.host=h", "hr_db.user=u", "hr_db.password={env: P}", "dwh_db.dwh_host=d"):
        assert assignment.partition("=")[0] in said
        example.ok("set", assignment, "--env", "Training")
    example.ok("validate")


def test_an_environment_can_be_added_where_the_defaults_break_a_rule(folder):
    folder.write(one_group("n: {type: int, default: 0}", "n: 1", "rules: [{check: n > 0}]"))
    assert "warning" in folder.ok("env", "add", "QA").err


def test_remove_leaves_nothing_of_it(example):
    example.write({"environments/Staging/jobs/load_employees/x.yaml": ""})
    (example.root / "environments/Staging/customers").mkdir()
    before = example.tree()
    assert example.ok("env", "remove", "staging").err.startswith("Removed environments/Staging")
    assert example.tree() == {path: content for path, content in before.items() if "Staging" not in path}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        pytest.param("env add TEST", "exists already", id="add-in-another-case"),
        pytest.param("env add ../x", "cannot be the name", id="add-a-path"),
        pytest.param("env add QA --extends Tset", '"Test"', id="misspelt-parent"),
        pytest.param("env rename Test production", "exists already", id="rename-onto-another"),
        pytest.param("env remove Production", "Staging.yaml", id="remove-a-parent"),
        pytest.param("env remove Production", "this file mentions it", id="remove-says-why"),
        pytest.param("env add CON", "Windows", id="device"),
        pytest.param("env rename Test lpt1.old", "Windows", id="device-with-an-extension"),
        pytest.param("env remove Test", "notes.txt", id="remove-with-other-files"),
        pytest.param("env remove Staging", "old.yaml", id="remove-with-a-hidden-folder"),
        pytest.param("init", "not empty", id="init-twice"),
        pytest.param("init environments/Test/notes.txt", "cannot be written", id="init-in-a-file"),
    ],
)
def test_a_refusal_changes_nothing(example, arguments, said):
    before = example.write({"environments/Test/notes.txt": "", "environments/Staging/.bak/old.yaml": ""}).tree()
    result = example.run(*arguments.split())
    assert (result.status, example.tree()) == (1, before)
    assert said in result.err


def test_add_starts_a_workspace_where_there_is_none(folder):
    assert folder.run("env", "add", "Dev", "--extends", "Prod").status != 0
    assert folder.tree() == {}

    assert "Started a workspace" in folder.ok("env", "add", "Dev").err
    assert "Started a workspace" not in folder.ok("env", "add", "Prod", "--extends", "Dev").err


def test_a_new_environment_is_told_to_seal_its_secrets(example):
    assert "`ctx secret set hr_db.password --env DR`" in example.ok("env", "add", "DR", "--extends", "Production").err
