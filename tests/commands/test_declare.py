"""`ctx declare`, and `ctx set` and `ctx unset` for several environments."""

import pytest

SCHEMA = "schemas/mail.yaml"
FILES = {
    SCHEMA: "# Ask operations.\nvariables:\n  retries: {type: int, default: 3, max: 5}  # not more\n",
    "schemas/jobs/send.yaml": "uses: [mail]\n",
    "environments/Dev.yaml": "",
    "environments/Prod.yaml": "",
}


@pytest.fixture
def estate(folder):
    return folder.write(FILES)


def exported(folder, environment="Dev", *flags):
    return folder.ok("export", "--env", environment, "--format", "json", *flags).json


@pytest.mark.parametrize(
    ("flags", "line", "value"),
    [
        ("--default 8 --type int --min 1", "{type: int, default: 8, min: 1}", 8),
        ("--default 007", '{default: "007"}', "007"),
        ("--default a,b --type list", '{type: list, default: "a,b"}', ["a", "b"]),
        ("--default a --choice a --choice b", "{default: a, choices: [a, b]}", "a"),
        ("--optional --description x,y", '{description: "x,y", required: false}', None),
    ],
)
def test_a_variable_is_added_and_the_rest_of_the_file_is_kept(estate, flags, line, value):
    estate.ok("declare", "mail.x", *flags.split())
    assert estate.text(SCHEMA) == f"{FILES[SCHEMA]}  x: {line}\n"
    assert exported(estate)["x"] == value


def test_a_variable_can_start_a_group_or_belong_to_a_job(estate):
    estate.ok("declare", "ftp.host", "--default", "h", "--export-as", "FTP_HOST")
    estate.ok("declare", "tries", "--job", "send", "--type", "int", "--default", "{expr: retries + 1}")
    assert exported(estate) == {"FTP_HOST": "h", "retries": 3}
    assert exported(estate, "Dev", "--job", "send") == {"retries": 3, "tries": 4}


def test_the_missing_values_are_listed_and_can_be_set_together(estate):
    error = estate.ok("declare", "mail.host").err
    assert all(f"environments/{name}/mail.yaml" in error for name in ("Dev", "Prod"))
    estate.ok("set", "host=h", "retries=1", "--env", "Dev", "--env", "prod")
    estate.ok("unset", "retries", "--env", "Dev", "--env", "Prod", "--env", "dev")
    assert exported(estate) == exported(estate, "Prod") == {"host": "h", "retries": 3}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("declare mail.retries", "declared already"),
        ("declare retries", "GROUP.NAME"),
        ("declare mial.host --optional", "--new"),
        ("declare Mail.host --optional --new", '"mail"'),
        ("declare run.host --optional", "not a valid name for a group"),
        ("declare mail.a/b --optional", "not a valid name for a variable"),
        ("declare x --job sned", '"send"'),
        ("declare retries --job send --default 1", "would get both"),
        ("declare mail.x --type int --default many", "mail.x"),
        ("declare mail.x --min 1 --optional", "does not apply"),
        ("declare mail.password --default canary-4711", "--secret or --no-secret"),
        ("declare mail.password --secret --default canary-4711", "reference"),
        ("set retries=1 --env Dev --env Prd", '"Prod"'),
        ("set retries=9 --env Dev --env Prod", "environments/Prod/mail.yaml"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(estate, command, words):
    before, result = estate.tree(), estate.run(*command.split())
    assert result.status in (1, 2)
    assert words in result.err
    assert "canary" not in result.both
    assert estate.tree() == before
