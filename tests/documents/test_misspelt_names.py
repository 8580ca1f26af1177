"""Files and folders with misspelt names, whose values nothing would read."""

import pytest

from tests.support.workspaces import codes, problems

FILES = {"schemas/db.yaml": "variables: {host: {default: localhost}}", "environments/Production.yaml": ""}


@pytest.mark.parametrize(
    "name",
    [
        "db.yam",
        "db.yaml.txt",
        "db.ymal",
        "db.yamll",
        "db.yalm",
        "db.ylm",
        "db,yaml",
        "db.yaml.",
        "db.YAM",
        "db",
        "db.json",
        "db.txt",
    ],
)
def test_every_command_refuses_and_gives_the_name_that_is_meant(folder, name):
    folder.write(FILES).ok("push", "-m", "first")
    folder.write({f"environments/Production/{name}": "host: prod"})
    for command in (["validate"], ["export", "--env", "Production"], ["push", "-m", "x"], ["diff"]):
        result = folder.run(*command)
        assert result.status == 1, command
        assert "Rename it to db.yaml" in result.err


@pytest.mark.parametrize(
    "path",
    [
        "schemas/jobs/load.yam",
        "environments/Staging.yam",
        "environments/Production/customers/acme.yam",
        "environments/Production/jobs/j.json",
        "environments/Production/jobs/j/weekly.yam",
        "environments/Production/customers/acme/j.yam",
    ],
)
def test_in_every_folder(folder, path):
    folder.write(FILES | {"schemas/jobs/j.yaml": "uses: [db]", path: "db.host: prod"})
    for command in (["validate"], ["push", "-m", "x"]):
        assert f"error: {path}" in folder.run(*command).err


def test_misspelt_settings_do_not_leave_the_store_unnamed(folder):
    assert "Rename it to ctx.yaml" in folder.write(FILES | {"ctx.yam": "store: sqlite:///a.db"}).run("status").err


@pytest.mark.parametrize(
    "name",
    [
        "db.yaml~",
        "#db.yaml#",
        ".db.yaml.swp",
        "db.yaml.bak",
        "db.yaml.orig",
        "db.yaml.1",
        "README.md",
        "db.xml",
        "db.pem",
        "notes.txt",
    ],
)
def test_backups_and_other_files_are_ignored(folder, name):
    folder.write(FILES | {f"environments/Production/{name}": "host: prod"})
    assert folder.ok("get", "host", "--env", "Production").out == "localhost\n"


def test_a_file_that_a_document_refers_to_is_not_misnamed(folder):
    path = "environments/Production/db.properties"
    folder.write(FILES | {"environments/Production.yaml": f"load: {path}", path: "host=prod"})
    assert folder.ok("get", "host", "--env", "Production").out == "prod\n"


@pytest.mark.parametrize("name", ["Prodution", "Prodcution", "Producttion"])
def test_a_misspelt_environment_folder_is_refused_unless_it_has_its_own_file(name):
    files = FILES | {f"environments/{name}/db.yaml": "host: prod"}
    assert [(problem.code, problem.warning) for problem in problems(files)] == [("similar-name", False)]
    assert problems(files | {f"environments/{name}.yaml": ""}) == []


def test_environments_may_differ_by_a_suffix():
    names = ["Production2", "ProductionB", "prod_a", "prod_b", "Test", "Rest", "PreProduction"]
    assert codes(problems(FILES | {f"environments/{name}/db.yaml": "" for name in names})) == []
