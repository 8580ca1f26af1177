"""A literal that a later revision marks secret is in no diff and no report for people."""

import pytest

from configsvc.model.definitions import MASK
from configsvc.review.diff import compare
from configsvc.review.hindsight import masked
from tests.support.workspaces import Folder, snapshot

PROD, TEST = "environments/Prod/db.yaml", "environments/Test/db.yaml"
SCHEMA, JOB = "schemas/db.yaml", "schemas/jobs/load.yaml"


def in_the_open(n):
    return {
        SCHEMA: f"""
            variables:
              host: {{default: host{n}}}
              password: {{default: leak-default{n}}}
              url: {{default: {{template: "db://u:${{password}}@${{host}}"}}}}
            """,
        JOB: f"uses: [db]\nvariables:\n  key: {{default: leak-key{n}, choices: [leak-key{n}]}}\n",
        PROD: f"password: leak-prod{n}\n",
        TEST: "password: leak-test\n",
        "environments/Prod/jobs/load.yaml": f"password: leak-override{n}\n",
    }


MARKED = {
    SCHEMA: "variables:\n  host: {default: host2}\n  password: {secret: true}\n",
    JOB: "uses: [db]\nvariables:\n  key: {secret: true, default: {env: KEY}}\n",
    PROD: "password: {env: PROD_PASSWORD}\n",
    TEST: "password: {env: TEST_PASSWORD}\n",
    "environments/Prod/jobs/load.yaml": "host: other\n",
}
AT = ("--env", "Prod", "--job", "load", "--at", "1")
REPORTS = [
    *(("diff", "@1", "@2", "--format", output) for output in ("table", "json", "markdown", "html")),
    ("diff", "@2", "@3", "--format", "json"),
    ("diff", "@draft", "@1", "--format", "json"),
    ("diff", "Test@1", "Prod@1", "--all"),
    ("diff", "Prod@1", "file:old.properties", "--job", "load"),
    ("show", "db", "--at", "1", "--format", "json"),
    ("explain", "password", *AT),
    ("export", *AT),
    ("export", *AT, "--format", "json", "--mask"),
    ("get", "password", *AT, "--mask"),
]


@pytest.fixture(scope="module", params=["database", "server"])
def marked(request, tmp_path_factory):
    """The folder, and the OS variables that name its store."""
    folder = Folder(tmp_path_factory.mktemp("late"))
    env = request.getfixturevalue("server").project().environ if request.param == "server" else {}
    for files in (in_the_open(1), in_the_open(2), MARKED):
        folder.write(files).ok("push", "-m", "Change", env=env)
    return folder.write({"old.properties": "host=x\nurl=db://leak-file\nkey=leak-file\n"}), env


@pytest.mark.parametrize("command", REPORTS, ids=" ".join)
def test_a_report_of_an_older_revision_masks_it(marked, command):
    folder, env = marked

    result = folder.ok(*command, env=env)

    assert "leak" not in result.out + result.err
    assert "***" in result.out.replace("\\", "")


def test_other_values_still_show_and_a_runner_gets_the_old_one(marked):
    folder, env = marked

    assert "host1" in folder.ok("diff", "@1", "@2", env=env).out
    assert "host1" in folder.ok("export", *AT, env=env).out
    assert "leak-override1" in folder.ok("explain", "password", *AT, "--reveal", env=env).out
    assert folder.ok("export", *AT, "--format", "json", env=env).json["password"] == "leak-override1"


def test_the_diff_of_the_api_masks_it(server):
    project = server.project().publish(in_the_open(1)).publish(in_the_open(2)).publish(MARKED)
    token = project.new_token("viewer", environments=["Prod"])

    for query in ("old=@0&new=@1", "old=@1&new=@2", "old=@1&format=markdown"):
        text = project.request("GET", f"diff?{query}", token).text
        assert ("host1" in text, "leak" in text) == (True, False)


def test_the_change_that_marks_it_hides_what_was_computed_from_it(server, folder):
    project = server.project().publish(in_the_open(1))
    project.direct.changes.protect("Prod", 1, "root")
    folder.ok("pull", env=project.environ)

    pushed = folder.write(MARKED).run("push", "-m", "Mark", "--format", "json", env=project.environ)
    waiting = folder.ok("change", "show", "1", env=project.environ)
    project.direct.changes.approve(1, None, "root")
    undone = folder.run("rollback", "1", "--format", "json", env=project.environ)
    assert (undone.status, undone.err.count("stops being a secret")) == (5, 2)

    for result in (pushed, waiting, undone):
        assert ("url" in result.out, "leak" in result.out + result.err) == (True, False)


def test_a_value_that_stayed_in_one_environment_is_masked():
    old, new = snapshot(in_the_open(1)), snapshot(in_the_open(1) | {PROD: "password: leak\nhost: h\n"})

    diff = masked(compare(old, new), old, new, snapshot(MARKED))

    assert diff.unchanged == {("Test", "db.host"): "host1", ("Test", "db.password"): MASK, ("Test", "db.url"): MASK}


def test_a_reference_that_becomes_secret_still_shows_as_its_name():
    new = snapshot(MARKED)
    old = snapshot(MARKED | {SCHEMA: MARKED[SCHEMA].replace("secret: true", ""), PROD: "password: {env: OLD}\n"})

    (change,) = compare(old, new).changes

    assert (change.old, change.new) == ("env:OLD", "env:PROD_PASSWORD")


def test_a_conflict_hides_the_published_literal_of_what_the_files_mark(server, folder):
    project = server.project().publish(in_the_open(1))
    folder.ok("pull", env=project.environ)
    project.publish({PROD: "password: leak-newer\n"})

    result = folder.write(MARKED).run("pull", env=project.environ)

    assert f"{MASK} in the store" in result.err
    assert "leak" not in result.out + result.err


@pytest.mark.parametrize("was_open", [True, False])
def test_a_rename_warns_where_it_ends_the_masking(folder, was_open):
    for files in [in_the_open(1)] * was_open + [MARKED]:
        folder.write(files).ok("push", "-m", "Change")

    renamed = folder.write({path: text.replace("password:", "pass:") for path, text in MARKED.items()})
    warnings = renamed.ok("push", "-m", "Rename", "--format", "json").json["warnings"]

    assert [(w["code"], w["variable"]) for w in warnings] == [("secret-in-history", "db.password")] * was_open
