"""A literal that a later revision marks secret is a secret in every revision, for every reader and under every name."""

import shutil
import sys

import pytest

import configsvc
from configsvc.model.definitions import MASK
from configsvc.review.diff.compare import compare
from tests.commands.history.older_stores import downgrade
from tests.support.workspaces import Folder, snapshot

PROD, TEST = "environments/Prod/db.yaml", "environments/Test/db.yaml"
SCHEMA, JOB = "schemas/db.yaml", "schemas/jobs/load.yaml"


def in_the_open(n):
    return {
        SCHEMA: f"""
            variables:
              host: {{default: host{n}}}
              password: {{secret: false, default: leak-default{n}}}
              url: {{default: {{template: "db://u:${{password}}@${{host}}"}}}}
            """,
        JOB: f"uses: [db]\nvariables:\n  key: {{secret: false, default: leak-key{n}, choices: [leak-key{n}]}}\n",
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
PRINTING = (sys.executable, "-c", "import os, sys; print(*map(os.environ.get, sys.argv[1:]))")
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
    ("explain", "url", *AT, "--format", "json"),
    ("run", *AT, "--", *PRINTING, "password", "url"),
]


def renamed(files, old="password", new="pass"):
    return {path.replace(old, new): text.replace(old, new) for path, text in files.items()}


@pytest.fixture(scope="module", params=["database", "server"])
def marked(request, tmp_path_factory):
    """The folder, and the OS variables that name its store."""
    folder = Folder(tmp_path_factory.mktemp("late"))
    env = request.getfixturevalue("server").project().environ if request.param == "server" else {}
    for files in (in_the_open(1), in_the_open(2), MARKED, renamed(MARKED)):
        folder.write(files).ok("push", "-m", "Change", env=env)
    return folder.write({"old.properties": "host=x\nurl=db://leak-file\nkey=leak-file\n"}), env


@pytest.mark.parametrize("command", REPORTS, ids=" ".join)
def test_a_report_of_an_older_revision_masks_it(marked, command):
    folder, env = marked

    result = (folder.spawn if command[0] == "run" else folder.ok)(*command, env=env)

    assert "leak" not in result.out + result.err
    assert "***" in result.out.replace("\\", "")


def test_other_values_still_show_and_a_runner_gets_the_old_one(marked):
    folder, env = marked

    assert "host1" in folder.ok("diff", "@1", "@2", env=env).out
    assert "host1" in folder.ok("export", *AT, env=env).out
    assert "leak-override1" in folder.ok("explain", "password", *AT, "--reveal", env=env).out
    assert folder.ok("export", *AT, "--format", "json", "--reveal", env=env).json["password"] == "leak-override1"


@pytest.mark.parametrize("command", [("get", "password"), ("get", "url"), ("export", "--format", "json")], ids=" ".join)
def test_it_reaches_standard_output_only_when_asked_for(marked, command):
    folder, env = marked

    result = folder.run(*command, *AT, env=env)

    assert (result.status, result.out, "--reveal" in result.err) == (2, "", True)


def test_python_gets_it_as_a_secret(marked):
    folder, env = marked

    context = configsvc.fetch("Prod", job="load", at=1, directory=folder.root, environ=env)

    assert (context["password"], "leak" in repr(context)) == ("leak-override1", False)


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
    assert (undone.status, undone.err.count("so it stays masked")) == (5, 2)

    for result in (pushed, waiting, undone):
        assert ("url" in result.out, "leak" in result.out + result.err) == (True, False)


def test_a_value_that_stayed_in_one_environment_is_masked():
    old, new = snapshot(in_the_open(1)), snapshot(in_the_open(1) | {PROD: "password: leak\nhost: h\n"})

    diff = compare(old.with_secrets(["db:password"]), new)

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


def group(variables, values, name="db"):
    return {f"schemas/{name}.yaml": f"variables: {{{variables}}}\n", f"environments/Prod/{name}.yaml": values}


def job(variables, name="load"):
    return {f"schemas/jobs/{name}.yaml": f"variables: {{{variables}}}\n", "environments/Prod.yaml": ""}


def publish_each(folder, *states):
    for files in states:
        for name in ("schemas", "environments"):
            shutil.rmtree(folder.root / name, ignore_errors=True)
        folder.write({"ctx.yaml": ""} | files).ok("push", "-m", "Change")


OPEN = group("pin: {}, host: {}", "pin: leak-1\nhost: plain\n")
SECRET = group("pin: {secret: true}, host: {}", "pin: {env: PIN}\nhost: plain\n")
GONE = group("host: {}", "host: plain\n")
HISTORIES = {
    "removed": [OPEN, SECRET, GONE],
    "removed-and-added-again": [OPEN, GONE, SECRET],
    "renamed-afterwards": [OPEN, SECRET, renamed(SECRET, "pin", "code")],
    "renamed-before": [OPEN, renamed(OPEN, "pin", "code"), renamed(SECRET, "pin", "code")],
    "renamed-at-once": [OPEN, renamed(SECRET, "pin", "code")],
    "renamed-and-changed-before": [
        OPEN,
        renamed(renamed(OPEN, "-1", "-2"), "pin", "code"),
        renamed(SECRET, "pin", "code"),
    ],
    "group-renamed-before": [OPEN, renamed(OPEN, "db", "hr"), renamed(SECRET, "db", "hr")],
    "group-and-variable-renamed-at-once": [OPEN, renamed(renamed(SECRET, "db", "hr"), "pin", "code")],
    "moved-to-another-group": [OPEN, GONE | group("pin: {secret: true}", "pin: {env: PIN}\n", "hr")],
    "moved-to-a-job": [OPEN, GONE | job("pin: {secret: true, default: {env: PIN}}")],
    "written-again": [OPEN, SECRET, OPEN],
    "written-again-and-renamed": [OPEN, SECRET, OPEN, renamed(OPEN, "pin", "code")],
    "default-of-a-reference": [renamed(OPEN, "leak-1", "{env: UNSET, default: leak-1}"), SECRET],
    "template": [renamed(OPEN, "leak-1", '{template: "leak-${host}"}'), SECRET],
}


@pytest.mark.parametrize("states", HISTORIES.values(), ids=HISTORIES)
def test_it_stays_a_secret_whatever_becomes_of_its_variable(folder, states):
    publish_each(folder, *states)

    for number in range(1, len(states) + 1):
        at = "--at", number
        reports = [
            folder.ok("export", "--env", "Prod", *at, env={"PIN": "x"}),
            folder.ok("diff", f"@{number}", "@1", "--format", "json"),
            *(
                folder.ok("show", each["name"], *at)
                for each in folder.ok("list", "groups", *at, "--format", "json").json["groups"]
            ),
        ]
        assert ("plain" in reports[0].out, [r for r in reports if "leak" in r.out + r.err]) == (True, [])
    assert "leak" not in folder.ok("explain", "pin", "--env", "Prod", "--at", 1).out
    assert folder.ok("get", "pin", "--env", "Prod", "--at", 1, "--reveal").out.startswith("leak-")


def test_a_job_s_own_secret_is_followed_through_the_job_s_rename(folder):
    literal = job("pin: {default: leak-1}")
    publish_each(folder, literal, renamed(literal, "load", "fill"), job("pin: {secret: true, parameter: true}", "fill"))

    assert folder.ok("get", "pin", "--env", "Prod", "--job", "load", "--at", 1, "--mask").out == f"{MASK}\n"


def test_a_draft_that_renames_and_marks_it_masks_it_in_a_diff(folder):
    publish_each(folder, OPEN)

    folder.write(renamed(SECRET, "pin", "code"))

    for sides in ((), ("@draft", "@1")):
        shown = folder.ok("diff", *sides).out
        assert (MASK in shown, "leak" in shown) == (True, False)


def test_a_plain_variable_that_replaces_a_secret_is_no_secret(folder):
    publish_each(folder, SECRET, group("mode: {}, host: {}", "mode: trust\nhost: plain\n"))

    assert folder.ok("get", "mode", "--env", "Prod", "--at", 2).out == "trust\n"


def test_a_value_that_is_written_after_the_mark_is_dropped_gets_a_warning(folder):
    publish_each(folder, SECRET, OPEN)

    pushed = folder.write(renamed(OPEN, "-1", "-2")).ok("push", "-m", "Change", "--format", "json")

    assert [(w["code"], w["variable"]) for w in pushed.json["warnings"]] == [("secret-dropped", "db.pin")]
    assert "leak" not in pushed.out


def test_a_promotion_from_an_old_revision_does_not_copy_it(folder):
    test = {"environments/Test/db.yaml": "pin: other\nhost: plain\n"}
    publish_each(
        folder, OPEN | test, SECRET | {"environments/Test/db.yaml": SECRET[PROD].replace("PIN", "T")}, OPEN | test
    )

    result = folder.ok("promote", "Prod@1", "Test", "db")

    assert "leak" not in result.out + folder.text("environments/Test/db.yaml")


def test_a_server_that_has_answered_with_it_treats_it_as_a_secret_after_a_mark_and_a_rollback(server, folder):
    project = server.project().publish(OPEN)
    at = [("--env", "Prod"), ("--env", "Prod", "--at", "1")]
    assert [folder.ok("get", "pin", *flags, env=project.environ).out for flags in at] == ["leak-1\n"] * 2

    project.publish(SECRET)
    folder.ok("rollback", "1", env=project.environ)

    assert [folder.ok("get", "pin", *flags, "--mask", env=project.environ).out for flags in at] == [f"{MASK}\n"] * 2
    assert "leak" not in folder.ok("blame", "db", "--env", "Prod", env=project.environ).out


@pytest.mark.parametrize("is_pulled", [True, False], ids=["rolled-back", "written-again"])
def test_the_files_keep_it_a_secret_when_they_hold_it_again(folder, is_pulled):
    publish_each(folder, OPEN, SECRET)
    if is_pulled:
        folder.ok("rollback", "1")
    else:
        publish_each(folder, OPEN)

    folder.write({PROD: OPEN[PROD].replace("plain", "other")}).ok("push", "-m", "Go on")

    assert folder.run("get", "pin", "--env", "Prod").status == 2
    assert "leak" not in folder.ok("show", "db").out + folder.ok("export", "--env", "Prod").out
    assert folder.spawn("run", "--env", "Prod", "--", *PRINTING, "pin").out == f"{MASK}\n"


def test_a_token_learns_no_names_of_other_jobs(server):
    own = "pin: {secret: true, parameter: true}"
    project = server.project().publish(job(own) | job(own, "other"))

    found = project.request("GET", "secrets", project.new_token("viewer", jobs=["load"]))

    assert found.json() == {"secrets": ["jobs/load:pin"]}


@pytest.mark.parametrize("name", ["renamed-before", "removed", "written-again-and-renamed"])
def test_the_marks_of_an_older_store_are_found_when_it_is_upgraded(folder, name):
    publish_each(folder, *HISTORIES[name])
    downgrade(folder.root / ".ctx/store.db")

    for number in range(1, len(HISTORIES[name]) + 1):
        assert "leak" not in folder.ok("export", "--env", "Prod", "--at", number, env={"PIN": "x"}).out
