"""The text report of `ctx import`."""

import shlex

import pytest

from tests.support.sealed import FIRST, SECOND, seal_to
from tests.support.talend import group, job, save, variable


def test_the_report_explains_the_states_that_it_shows(folder):
    folder.write({"old.properties": "host=db\npassword=canary4711\n"})

    result = folder.ok("import", "properties", "old.properties", "--env", "Test")

    assert "to copy" in result.out
    assert '"to copy" means that the source has the value' in result.err
    assert "value needed" not in result.err


def project(tmp_path, jobs=30):
    def database(host, link=""):
        return [variable("host", host, group=link), variable("password", f"canary-{host}", "Password", link)]

    files = group("db", {name: database(name) for name in ("Default", "dev", "development", "PRD")})
    files |= group("mail", {"DEV": [variable("to", "a")], "prod": [variable("to", "b")]})
    for number in range(jobs):
        own = [variable("token", f"canary{number}", "Password"), variable("count", "many", "Integer")]
        files |= job(f"job_{number}", {"Default": database("drifted", "db") + own})
    return save(tmp_path / "my project", files)


def commands(result):
    return [shlex.split(line)[1:] for line in result.err.splitlines() if line.lstrip().startswith("ctx ")]


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["saved", "dry-run"])
@pytest.mark.parametrize("has_workspace", [False, True], ids=["empty-folder", "workspace"])
def test_the_summary_fits_a_screen_and_its_commands_work(folder, tmp_path, flags, has_workspace):
    folder.write(
        {"environments/Test.yaml": "", "schemas/own.yaml": "variables: {a: {default: 1}}"} if has_workspace else {}
    )

    result = folder.ok("import", "talend", project(tmp_path), *flags)

    lines = result.err.splitlines()
    assert len(lines) <= 25 and all(len(line) <= 100 for line in lines if not line.lstrip().startswith("ctx "))
    assert "1. DEV, dev and development look like one environment, and so do PRD and prod." in result.err
    merge, *lists = commands(result)
    for command in lists:
        listed = folder.ok(*command)
        assert listed.out and "canary" not in listed.out + listed.err + result.err
    assert "look like" not in folder.ok(*merge).err
    names = {path.stem for path in (folder.root / "environments").iterdir()}
    assert names - {"Test"} == {"Default", "development", "prod"}
    assert folder.ok("get", "db.host", "--env=prod").out == "PRD\n"
    folder.ok("validate")
    assert "Nothing changed" in folder.ok(*merge).err


def test_a_merge_after_an_edit_is_refused(folder, tmp_path):
    merge = commands(folder.ok("import", "talend", project(tmp_path, 1)))[0]
    folder.ok("set", "db.host=edited", "--env=dev")
    tree = folder.tree()

    assert (folder.run(*merge).status, folder.tree()) == (1, tree)


def test_a_list_has_everything_and_writes_nothing(folder, tmp_path):
    source = project(tmp_path)
    report = folder.ok("import", "talend", source, "--dry-run", "--format=json").json

    listed = folder.ok("import", "talend", source, "--list", "all").out

    assert all(secret["reference"] in listed for secret in report["references"])
    assert all(finding["message"] in listed for finding in report["suspicious"] + report["to_do"] + report["notes"])
    assert folder.tree() == {}


def test_the_command_for_a_single_drift_removes_it(folder, tmp_path):
    files = group("db", {"Dev": [variable("host", "a")]}) | job("j", {"Dev": [variable("host", "b", group="db")]})

    [command] = commands(folder.ok("import", "talend", save(tmp_path / "project", files)))
    folder.ok(*command)

    assert folder.ok("get", "host", "--env=Dev", "--job=j").out == "a\n"


def test_a_suggested_command_does_not_repeat_a_password(folder):
    result = folder.ok("import", "jdbc", "jdbc:postgresql://db/x?password=canary4711", "--env=Test", "--group=db")

    assert commands(result) and "canary" not in result.out + result.err


@pytest.fixture
def three_spellings(tmp_path):
    environments = {name: [variable("host", f"of-{name}")] for name in ("dev", "DEV", "development")}
    return save(tmp_path / "project", group("db", environments))


@pytest.mark.parametrize("winner", ["dev", "DEV", "development"])
def test_any_spelling_can_be_preferred(folder, three_spellings, winner):
    folder.ok("import", "talend", three_spellings, "--map=dev=Dev", "--map=development=Dev", "--prefer", winner)

    assert {path.stem for path in (folder.root / "environments").iterdir()} == {"Dev"}
    assert folder.ok("get", "db.host", "--env=Dev").out == f"of-{winner}\n"
    assert "Nothing changed" in folder.ok("import", "talend", three_spellings).err
    folder.ok("verify", three_spellings)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["saved", "dry-run"])
def test_the_suggested_merge_includes_a_spelling_that_was_numbered(folder, three_spellings, flags):
    folder.ok(*commands(folder.ok("import", "talend", three_spellings, *flags))[0])

    assert {path.stem for path in (folder.root / "environments").iterdir()} == {"development"}


@pytest.mark.parametrize("flags", [[], ["--vault-prefix=secret/etl"]], ids=["os-variables", "vault"])
def test_a_later_merge_gives_no_reference_to_another_password(folder, tmp_path, flags):
    files = group("db", {name: [variable("password", f"canary-{name}", "Password")] for name in ("dev", "development")})
    arguments = "import", "talend", save(tmp_path / "project", files), "--format=json", *flags
    first = {secret["environment"]: secret["reference"] for secret in folder.ok(*arguments).json["references"]}

    [merged] = folder.ok(*arguments, "--map=dev=development", "--prefer=dev").json["references"]

    assert merged["reference"] != first["development"]
    assert folder.ok(*arguments).json["files"] == []


def test_a_second_import_suggests_no_merge_that_would_be_refused(folder, tmp_path):
    source = project(tmp_path, 1)
    folder.ok("import", "talend", source, "--only-env=prod")

    result = folder.ok("import", "talend", source)

    assert "look like one environment" in result.err
    for command in commands(result):
        folder.ok(*command)


def test_the_advice_to_merge_is_repeated_until_it_is_followed(folder, tmp_path):
    source = project(tmp_path, 1)
    merge = commands(folder.ok("import", "talend", source))[0]

    listed = folder.ok(*commands(again := folder.ok("import", "talend", source))[0])

    assert "1. DEV, dev and development look like one environment." in again.err
    assert "--map dev=development" in listed.out
    folder.ok(*merge)
    assert "look like" not in folder.ok("import", "talend", source).err


def test_a_sealing_import_says_what_is_left_to_seal_and_why_a_value_is_secret(folder, tmp_path):
    encrypted = [variable(f"password{at}", f"enc:system.encryption.key.v1:abc{at}", "Password") for at in range(4)]
    clear = [variable("password", "canary4711"), variable("input", "run canary4711")]
    source = save(tmp_path / "project", group("db", dict.fromkeys(("Dev", "Prod"), encrypted + clear)))
    folder.write({f"environments/{name}.yaml": seal_to(key) for name, key in (("Dev", FIRST), ("Prod", SECOND))})

    listed = folder.ok("import", "talend", source, "--seal", "--list=all").out
    summary = folder.ok("import", "talend", source, "--seal").err

    assert "db.input: Dev and Prod share this value. It is a secret, because it contains another" in listed
    assert "hold 4 sealed passwords for this source, counting each environment's separately." in summary
    assert " secrets are not in the files, and must still be sealed." in summary


def test_the_list_of_secrets_says_which_commands_take_one_password(folder, tmp_path):
    copy = {"Dev": [variable("password", "enc:system.encryption.key.v1:abc", "Password")]}
    source = save(tmp_path / "project", job("one", copy) | job("two", copy))
    folder.write({"environments/Dev.yaml": seal_to(FIRST)})

    listed = folder.ok("import", "talend", source, "--list=secrets")

    assert "# The next 2 commands take the same password" in listed.err
    assert len(commands(listed)) == 2


def test_no_command_puts_a_job_on_the_values_of_another_environment(folder, tmp_path):
    copies = {"Default": [variable("host", "a", group="db")], "Production": [variable("host", "b", group="db")]}
    source = save(tmp_path / "project", group("db", {"Default": [variable("host", "a")]}) | job("j", copies))

    result = folder.ok("import", "talend", source)
    for command in commands(result):
        folder.ok(*command)

    assert "where the group has Default's" in " ".join(result.err.split())
    assert folder.ok("get", "host", "--env=Production", "--job=j").out == "b\n"


def test_the_command_for_a_drift_does_not_uncover_the_fallback_of_the_job(folder, tmp_path):
    files = group("db", {name: [variable("host", name)] for name in ("Dev", "Test", "QA", "Production")})
    files |= job("j", {name: [variable("host", text, group="db")] for name, text in [("Dev", "Dev"), ("QA", "b")]})

    for command in commands(folder.ok("import", "talend", save(tmp_path / "project", files))):
        folder.ok(*command)

    assert folder.ok("get", "host", "--env=QA", "--job=j").out == "QA\n"


def test_the_lists_say_how_to_remove_a_fallback(folder, tmp_path):
    listed = folder.ok("import", "talend", project(tmp_path, 2), "--list=drift").out

    assert "delete it from `fallback:`" in listed


def test_the_list_of_secrets_has_every_user_of_a_reference(folder, tmp_path):
    files = job("a", {"Dev": [variable("pwd", "canary1")]}) | job("b", {"Dev": [variable("token", "canary1")]})

    listed = folder.ok("import", "talend", save(tmp_path / "project", files), "--list=secrets").out

    _, first, second = listed.splitlines()
    assert first.index("job.pwd in Dev, job a") == second.index("job.token in Dev, job b")
    assert listed.count("env:") == 1


def test_many_findings_of_one_cause_start_with_an_example(folder):
    folder.write({"prod.yaml": "".join(f"{name}: NO\n" for name in "abcde")})

    text = " ".join(folder.ok("import", "yaml", "prod.yaml").err.split())

    assert "1. prod.yaml:1: a: The value is imported as text" in text and "There are 4 more like this." in text
