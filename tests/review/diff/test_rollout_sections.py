"""What people read of a rollout, from the command line and in the pages."""

import json

import pytest

from configsvc.model.definitions import MASK
from configsvc.model.problems import Refusal
from tests.review.diff.test_rollouts import DB, FILE, FILES
from tests.server.web.test_groups_jobs_and_values import User

PAST, FUTURE = "2020-01-04T02:00Z", "2999-01-05T02:00Z"


def rollout(first=PAST, second=FUTURE, more="", value="new"):
    stages = f"stages: [{{from: {first}, customers: [acme]}}, {{from: {second}}}]"
    return {FILE: f"set: {{db.host: {value}}}\n{stages}\n{more}"}


@pytest.fixture
def published(folder):
    def publish(files):
        folder.write(FILES | files).ok("push", "-m", "Start")
        return folder

    return publish


def lines(result):
    return [" ".join(line.split()) for line in result.out.splitlines() if line]


def warnings(folder):
    return [each["code"] for each in folder.ok("push", "-m", "Next", "--format", "json").json["warnings"]]


def test_a_diff_has_the_values_each_stage_and_the_end(published):
    folder = published({}).write(rollout(more="until: 2999-02-01T00:00Z"))

    assert lines(folder.ok("diff"))[1:] == [
        "Rollouts: 1 added. No other value changes.",
        "Rollout move in Prod: added (5)",
        "~ db.host old -> new",
        "~ db.url db://old -> db://new computed from db.host",
        "+ stage 1 Sat 2020-01-04 02:00 UTC for customer acme has begun; affects 1 job: load",
        "+ stage 2 Sat 2999-01-05 02:00 UTC for everyone affects 2 jobs: load, report",
        "+ until Fri 2999-02-01 00:00 UTC then the old values are back",
        "2 jobs affected",
        "load, report",
    ]
    assert folder.run("diff", "--exit-code").status == 1


@pytest.mark.parametrize("output", ["table", "markdown", "html", "json"])
def test_every_format_masks_passwords_and_keeps_a_description_as_text(published, output):
    added = rollout(value="'db://ann:hunter2@h'", more='description: "<b>@all\\e[2J"')

    text = published({}).write(added).ok("diff", "--format", output).out

    assert "hunter2" not in text and "\x1b" not in text
    assert MASK in text and "2999-01-05" in text
    assert output != "html" or "<b>" not in text


@pytest.mark.parametrize(
    ("before", "after", "codes"),
    [
        pytest.param({}, rollout(first=FUTURE), [], id="ahead-of-time"),
        pytest.param({}, rollout(), ["rollout-begun"], id="late"),
        pytest.param({}, rollout(second=PAST, more="until: 2021-01-01T00:00Z"), ["rollout-ended"], id="too-late"),
        pytest.param(rollout(), rollout(more="description: Why"), [], id="described"),
        pytest.param(rollout(), rollout(value="newer"), ["rollout-begun"], id="other-value"),
        pytest.param(rollout(), rollout(first=FUTURE), ["rollout-removed"], id="put-off"),
        pytest.param(rollout(), {DB: "host: other"}, ["hidden-by-rollout"], id="hidden"),
        pytest.param(rollout(second=PAST, more="until: 2021-01-01T00:00Z"), {DB: "host: other"}, [], id="ended"),
    ],
)
def test_a_push_warns_of_what_the_schedule_does_not_suggest(published, before, after, codes):
    assert warnings(published(before).write(after)) == codes


@pytest.mark.parametrize(
    ("first", "title", "codes"),
    [
        pytest.param(
            PAST, "removed while in force, so the old values are back at once", ["rollout-removed"], id="begun"
        ),
        pytest.param(FUTURE, "removed before it has begun", [], id="waiting"),
    ],
)
def test_a_removal_says_whether_anyone_goes_back(published, first, title, codes):
    folder = published(rollout(first))
    (folder.root / FILE).unlink()

    assert f"Rollout move in Prod: {title}" in folder.ok("diff").out
    assert warnings(folder) == codes


def test_finishing_is_no_change_of_value_once_everyone_has_the_rollout(published):
    folder = published(rollout(second=PAST)).write({DB: "host: new"})
    (folder.root / FILE).unlink()

    shown = lines(folder.ok("diff", "Prod"))

    assert (shown[1], shown[3], shown[-1]) == (
        "Rollouts: 1 finished. No other value changes.",
        "= db.host new",
        "No job is affected",
    )
    assert "~ db.host old -> new inherited from Prod" in lines(folder.ok("diff"))
    assert warnings(folder) == []


def test_values_that_are_moved_into_the_files_early_are_shown_as_changes(published):
    folder = published(rollout()).write({DB: "host: new"})
    (folder.root / FILE).unlink()

    assert "~ db.host old -> new" in lines(folder.ok("diff", "Prod"))
    assert warnings(folder) == ["rollout-begun"]


def test_a_change_that_a_rollout_hides_says_so(published):
    shown = lines(published(rollout()).write({DB: "host: other"}).ok("diff", "Prod"))

    assert "~ db.host old -> other hidden from the runs that have the rollout move" in shown


def test_rolling_back_a_finish_says_that_the_rollout_hides_the_old_value(published):
    folder = published(rollout(second=PAST))
    folder.ok("rollout", "finish", "move", "--env", "Prod")
    folder.ok("push", "-m", "Finish")

    result = folder.ok("rollback", "1")

    assert "~ db.host new -> old hidden from the runs that have the rollout move" in lines(result)
    assert "at once" not in result.both


@pytest.mark.parametrize("before", [{}, rollout(value="earlier")], ids=["added", "changed"])
def test_a_change_that_a_rollout_of_the_same_change_hides_says_so(published, before):
    folder = published(before).write(rollout() | {DB: "host: other"})

    assert "~ db.host old -> other hidden from the runs that have the rollout move" in lines(folder.ok("diff", "Prod"))
    assert warnings(folder) == ["rollout-begun", "hidden-by-rollout"]


def test_only_a_schedule_that_was_overtaken_gets_the_advice_to_start_later(published):
    folder = published({})
    folder.ok("rollout", "add", "move", "db.host=new", "--env", "Prod")
    now = folder.ok("push", "-m", "Now").both
    folder.ok("rollback", "1")
    late = folder.write(rollout(second=PAST)).ok("push", "-m", "Late").both
    folder.ok("rollback", "1")
    restored = folder.ok("rollback", "4").both

    assert all("takes effect at once" in text for text in (now, late, restored))
    assert ["change its `from`" in text for text in (now, late, restored)] == [False, True, False]


def test_a_rename_is_proved_only_if_the_rollout_keeps_its_schedule(published):
    folder = published(rollout())
    folder.ok("rename", "variable", "db.host", "server")

    proved = folder.ok("diff", "--format", "json").json["refactoring"]["proved"]
    folder.write({FILE: folder.text(FILE).replace("2999", "2998")})

    assert not folder.ok("diff", "--format", "json").json["refactoring"]["proved"]
    assert "2998-01-05" in folder.ok("diff").out
    assert proved


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        pytest.param(["Prod@now", "--now", FUTURE], [(None, "old", "new")], id="today-and-later"),
        pytest.param(["Prod@now", "--now", "2019-01-01"], [("acme", "new", "old")], id="today-and-earlier"),
        pytest.param(["Copy", "Prod"], [("acme", "old", "new")], id="two-environments"),
        pytest.param(["Copy", "Prod", "--now", FUTURE], [(None, "old", "new")], id="two-environments-later"),
        pytest.param(["--now", FUTURE], [], id="nothing-unpublished"),
    ],
)
def test_a_moment_has_the_rollouts_in_force(published, arguments, expected):
    changes = published(rollout()).ok("diff", *arguments, "--format", "json").json["changes"]

    assert [(c["customer"], c["old"], c["new"]) for c in changes if c["variable"] == "db.host"] == expected


def test_a_file_is_compared_with_what_is_in_force(published):
    folder = published(rollout()).write({"old.properties": "host=new\nurl=db://new\n"})

    def status(*options):
        return folder.run("diff", "Prod", "file:old.properties", "--job", "load", "--exit-code", *options).status

    assert [status(), status("--customer", "acme"), status("--now", FUTURE)] == [1, 0, 0]


def test_a_protected_environment_gets_a_rollout_only_after_approval(server):
    project = server.project().publish(FILES)
    project.direct.changes.protect("Prod", 1, "admin")

    project.publish(rollout())

    request = project.request("GET", "changes/1").json()
    assert (project.direct.head().number, request["rollouts"][0]["new"]["stages_begun"]) == (1, 1)
    assert "Sat 2999-01-05 02:00 UTC for everyone" in User(project).open("changes/1").get_text()
    with pytest.raises(Refusal, match="has changed"):
        project.direct.changes.approve(1, "0" * 16, "bob")
    approved = project.direct.changes.approve(1, None, "bob")
    assert (approved.revision, [problem.code for problem in approved.problems]) == (2, ["rollout-begun"])


def test_the_pages_and_the_route_show_rollouts(server):
    project = server.project().publish(FILES).publish(rollout())
    user = User(project)

    later = project.request("GET", "diff", params={"old": "Prod@now", "new": "Prod", "now": FUTURE}).json()

    assert "Rollout move in Prod: added" in user.open("history/2").get_text()
    assert "from the rollout move" in user.open("compare?old=Copy&new=Prod").get_text()
    assert [change["new"] for change in later["changes"]] == ["new", "db://new"]
    assert "rollouts" not in json.dumps(project.request("GET", "diff", params={"old": "@0", "new": "@1"}).json())
