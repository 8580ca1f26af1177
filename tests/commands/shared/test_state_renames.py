"""State follows `ctx rename`, in the embedded store and through a server, and nothing else moves it."""

import re
import shlex
import shutil

import pytest

from configsvc.model.access import AuditQuery
from tests.support.workspaces import Folder

JOB = "variables:\n  mark: {type: int, state: true, default: 0}\n"
FILES = {
    "environments/Prod.yaml": "",
    "environments/Prod/customers/acme.yaml": "",
    "schemas/jobs/load.yaml": JOB,
}
OLD = {"env": "Prod", "job": "load", "customer": "acme"}
RENAMES = [
    pytest.param("rename job load fill", {"job": "fill"}, "mark", id="job"),
    pytest.param("rename customer acme apex", {"customer": "apex"}, "mark", id="customer"),
    pytest.param("env rename Prod Live", {"env": "Live"}, "mark", id="environment"),
    pytest.param("rename variable mark last --job load --rename-export", {}, "last", id="variable"),
]


class Team:
    """A workspace, with the settings that name its store."""

    def __init__(self, folder, environ):
        self.folder, self.environ = folder.write(FILES), environ

    def run(self, command, **environ):
        return self.folder.run(*shlex.split(command), env=self.environ | environ)

    def ok(self, command):
        return self.folder.ok(*shlex.split(command), env=self.environ)

    def get(self, name="mark", options="", **names):
        return int(self.ok(f"get {name} {selecting(names)} {options}").out)

    def move(self, old, new):
        (self.folder.root / old).rename(self.folder.root / new)

    def follow_hint(self, result, command):
        return self.ok(re.search(rf"`ctx ({command} [^`]+)`", " ".join(result.err.split()))[1])


def selecting(names):
    return " ".join(f"--{option} {name}" for option, name in (OLD | names).items())


@pytest.fixture
def alone(folder):
    team = Team(folder, {})
    team.ok(f"state set mark=7 {selecting({})}")
    return team


@pytest.fixture
def hosted(server):
    return server.project()


@pytest.fixture
def team(folder, hosted):
    team = Team(folder, hosted.environ)
    team.ok("push -m First")
    team.ok(f"state set mark=7 {selecting({})}")
    return team


@pytest.mark.parametrize(("command", "names", "variable"), RENAMES)
def test_embedded_store_follows_at_once(alone, command, names, variable):
    alone.ok("push -m First")
    assert "state has moved" in alone.ok(command).err

    assert alone.get(variable, **names) == alone.get(options="--at 1") == 7
    listed = alone.ok("state list").out
    assert "stranded" not in listed
    assert {line.split()[0] for line in listed.splitlines() if "acme" in line or "apex" in line} == {
        (OLD | names)["env"]
    }

    assert "behind" not in alone.ok("push -m Rename").err
    assert alone.get(variable, "--at 2", **names) == alone.get(options="--at 1") == 7


@pytest.mark.parametrize(("command", "names", "variable"), RENAMES)
def test_named_store_follows_with_the_push_and_back_with_a_rollback(team, hosted, command, names, variable):
    assert "state follows" in team.ok(command).err
    assert team.get() == team.get(variable, "--draft", **names) == 7

    assert "behind" not in team.ok("push -m Rename").err
    team.ok(f"state set {variable}=8 {selecting(names)}")
    assert team.get(variable, **names) == team.get(options="--at 1") == 8

    team.ok("rollback 1")
    assert team.get() == team.get(variable, "--at 2", **names) == 8
    actions = [entry.action for entry in hosted.direct.admin.audit(AuditQuery())]
    assert (actions.count("state-rename"), actions.count("state-move")) == (1, 2)


def test_all_four_names_change_in_one_approved_request(team, hosted):
    team.ok("protect Prod")
    for rename in RENAMES[::-1]:
        team.ok(rename.values[0])
    assert team.run("push -m Rename").status == 5
    assert team.get() == 7

    assert team.run("change approve 1", CTX_TOKEN=hosted.new_token("approver")).status == 0
    assert team.get("last", env="Live", job="fill", customer="apex") == 7


def test_renaming_back_and_forth_in_the_embedded_store(alone):
    alone.ok("push -m First")
    for old, new in ("load", "fill"), ("fill", "load"):
        alone.ok(f"rename job {old} {new}")
        alone.ok("push -m Rename")
        assert alone.get(job=new) == alone.get(options="--at 1") == 7


def test_newcomer_in_the_embedded_store_starts_fresh(alone):
    alone.ok("rename job load fill")
    alone.folder.write({"schemas/jobs/load.yaml": JOB})

    assert (alone.get(), alone.get(job="fill")) == (0, 7)


def test_run_that_is_under_way_saves_under_the_new_name(alone):
    script = f"env -i PATH=$PATH ctx rename job load fill -C {alone.folder.root} && ctx return mark=9"
    done = alone.folder.spawn("run", *selecting({}).split(), "--", "sh", "-c", script)

    assert done.status == 0, done.err
    assert alone.get(job="fill") == 9


def test_rename_by_hand_in_the_files_is_refused_until_it_is_mended(alone):
    alone.move("schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")

    refused = alone.run(f"get mark {selecting({'job': 'fill'})}")
    assert (refused.status, refused.out) == (1, "")
    alone.follow_hint(refused, "state move")
    assert alone.get(job="fill") == 7


def test_mending_the_embedded_store_after_the_push_holds_for_every_revision(alone):
    alone.ok("push -m First")
    alone.move("schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")
    alone.follow_hint(alone.run("push -m Rename"), "rename cancel")
    alone.ok("push -m Rename")
    alone.ok("state move job load fill")

    assert alone.get(job="fill") == alone.get(options="--at 2", job="fill") == alone.get(options="--at 1") == 7


def test_moving_state_back_after_git_undid_a_rename(alone):
    alone.ok("push -m First")
    alone.ok("rename job load fill")
    alone.move("schemas/jobs/fill.yaml", "schemas/jobs/load.yaml")
    alone.ok("state move job fill load")

    assert alone.get() == alone.get(options="--at 1") == 7


def test_several_renames_that_git_undid_are_refused_until_each_is_mended(alone):
    for rename in RENAMES[::-1]:
        alone.ok(rename.values[0])
    for folder in "environments", "schemas":
        shutil.rmtree(alone.folder.root / folder)
    alone.folder.write(FILES)

    for _ in RENAMES:
        alone.follow_hint(alone.run(f"get mark {selecting({})}"), "state move")
    assert alone.get() == 7


@pytest.mark.parametrize(("command", "expected"), [("state set", 7), ("state reset", 0)])
def test_naming_a_store_does_not_silently_start_again(alone, hosted, command, expected):
    alone.ok(f"state set mark=3 {selecting({})}")
    alone.ok(f"state set mark=7 {selecting({})}")
    alone.environ = hosted.environ

    alone.ok("push -m First --state leave")
    assert alone.ok("get mark --env Prod --job load").out == "0\n"
    refused = alone.run(f"get mark {selecting({})}")
    assert (refused.status, refused.out) == (1, "")
    alone.follow_hint(refused, command)
    assert alone.get() == expected


def test_first_push_is_refused_until_it_is_told_to_copy_the_state(alone, hosted, tmp_path):
    alone.environ, elsewhere = hosted.environ, tmp_path / "elsewhere"
    elsewhere.mkdir()

    assert "--state copy" in alone.run("push -m First --overwrite").err
    assert hosted.direct.head() is None
    alone.ok("push -m First --state copy")
    assert Folder(elsewhere).ok("get", "mark", *selecting({}).split(), env=hosted.environ).out == "7\n"

    alone.ok(f"state set mark=8 {selecting({})}")
    alone.ok("push -m Again --state copy")
    assert alone.get() == 8


def test_stranded_state_is_not_silently_left_out_of_a_copy(alone, hosted):
    alone.move("schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")

    assert "is stranded" in alone.run("push -m First --state copy", **hosted.environ).err
    assert hosted.direct.head() is None


def test_set_says_that_it_changes_only_the_starting_value(alone):
    assert "ctx state set" in alone.ok(f"set mark=9 {selecting({})}").err
    assert alone.get() == 7


def test_state_can_be_returned_by_its_full_name(alone):
    done = alone.folder.spawn("run", *selecting({}).split(), "--", "ctx", "return", "job.mark=9")

    assert (done.status, alone.get()) == (0, 9)


def test_replaced_customer_starts_fresh_once_the_old_state_is_reset(alone):
    alone.move("environments/Prod/customers/acme.yaml", "environments/Prod/customers/apex.yaml")

    alone.follow_hint(alone.run(f"get mark {selecting({'customer': 'apex'})}"), "state reset")
    assert alone.get(customer="apex") == 0


def test_rename_that_git_undid_can_be_repeated(alone):
    alone.ok("rename job load fill")
    alone.move("schemas/jobs/fill.yaml", "schemas/jobs/load.yaml")
    assert "ctx state move job fill load" in alone.run(f"get mark {selecting({})}").err

    alone.ok("rename job load fill")
    assert alone.get(job="fill") == 7


def rename_by_hand(team, kind):
    """Rename one thing in the files, and return the variable and the names that then select it."""
    if kind == "variable":
        team.folder.write({"schemas/jobs/load.yaml": JOB.replace("mark", "last")})
        return "last", {}
    if kind == "environment":
        team.move("environments/Prod.yaml", "environments/Live.yaml")
        team.move("environments/Prod", "environments/Live")
        return "mark", {"env": "Live"}
    folder = {"job": "schemas/jobs", "customer": "environments/Prod/customers"}[kind]
    team.move(f"{folder}/{OLD[kind]}.yaml", f"{folder}/other.yaml")
    return "mark", {kind: "other"}


@pytest.mark.parametrize("kind", ["environment", "job", "customer", "variable"])
@pytest.mark.parametrize(("command", "expected"), [("state move", 7), ("rename cancel", 0)])
def test_push_of_a_rename_by_hand_is_refused_until_it_is_settled(team, kind, command, expected):
    variable, names = rename_by_hand(team, kind)

    refused = team.run("push -m Rename --overwrite")
    assert (refused.status, team.get()) == (1, 7)
    team.follow_hint(refused, command)
    assert team.get() == 7
    team.ok("push -m Rename")
    assert team.get(variable, **names) == expected

    team.ok("rollback 1")
    assert team.get() == 7


@pytest.mark.parametrize(("command", "expected"), [("state move", 7), ("rename cancel", 0)])
def test_two_renames_by_hand_are_settled_in_turn(team, command, expected):
    rename_by_hand(team, "variable")
    rename_by_hand(team, "job")

    team.follow_hint(team.run("push -m Rename"), "state move")
    team.follow_hint(team.run("push -m Rename"), command)
    team.ok("push -m Rename")
    assert team.get("last", job="other") == expected


def test_removing_a_customer_and_adding_another_later_needs_no_command(team):
    (team.folder.root / "environments/Prod/customers/acme.yaml").unlink()
    team.folder.write({"schemas/jobs/other.yaml": JOB})
    assert "behind" in team.ok("push -m Remove").err
    team.folder.write({"environments/Prod/customers/apex.yaml": ""})
    team.ok("push -m Add")
    assert team.get(customer="apex") == 0

    team.ok("state move customer acme apex")
    assert team.get(customer="apex") == team.get(options="--at 1") == 7


@pytest.mark.parametrize("store", ["alone", "team"])
def test_state_follows_an_instance_in_the_environment_that_renames_it(request, store):
    team, path = request.getfixturevalue(store), "environments/{}/jobs/load/{}.yaml".format
    team.folder.write({"environments/Test.yaml": "", path("Prod", "eu"): "", path("Test", "eu"): ""})
    first = re.search(r"revision (\d+)", team.ok("push -m Instances").out)[1]

    def get(environment, instance, options=""):
        return team.ok(f"get mark --env {environment} --job load --instance {instance} {options}").out.strip()

    for environment, value in ("Prod", 3), ("Test", 4):
        team.ok(f"state set mark={value} --env {environment} --job load --instance eu")
    team.move(path("Prod", "eu"), path("Prod", "west"))
    team.follow_hint(team.run("push -m Rename"), "state move")
    team.ok("push -m Rename")
    assert (get("Prod", "west"), get("Prod", "eu", f"--at {first}"), get("Test", "eu")) == ("3", "3", "4")

    team.ok(f"rollback {first}")
    assert get("Prod", "eu", "--at head") == "3"


def test_stranded_environment_keeps_its_spelling(alone):
    alone.ok("env rename Prod Live")
    alone.folder.write({"environments/Test.yaml": ""})
    alone.ok("env remove Live")

    assert [line.split()[0] for line in alone.ok("state list").out.splitlines() if "stranded" in line] == ["Live"]


def test_token_for_a_reused_name_does_not_reach_the_renamed_state(team, hosted):
    def statuses(token):
        paths = "state/current?environment=Prod&revision=1", "environments/Prod/context?at=1"
        return {hosted.request("GET", f"{path}&job=load&customer=acme", token).status_code for path in paths}

    older = hosted.new_token("runner", environments=["Prod"], customers=["acme"])
    team.ok("rename customer acme apex")
    team.ok("push -m Rename")
    newer = hosted.new_token("runner", environments=["Prod"], customers=["acme"])
    assert (statuses(older), statuses(newer)) == ({200}, {403})

    team.folder.write({"environments/Prod/customers/acme.yaml": ""})
    team.ok("push -m Newcomer")
    assert statuses(older) == statuses(newer) == {403}
    assert statuses(hosted.new_token("runner", environments=["Prod"], customers=["acme", "apex"])) == {200}
    assert team.run(f"get mark {selecting({})}", CTX_TOKEN=newer).out == "0\n"
    assert "may not make changes." in team.run(f"state set mark=1 {selecting({})}", CTX_TOKEN=newer).err


def test_both_names_in_use_is_refused_until_the_rename_is_cancelled(team):
    team.ok("rename customer acme apex")
    team.folder.write({"environments/Prod/customers/acme.yaml": ""})
    assert "both names" in team.run(f"get mark --draft {selecting({'customer': 'apex'})}").err

    team.follow_hint(team.run("push -m Both"), "rename cancel")
    team.ok("push -m Both")
    assert (team.get(), team.get(customer="apex")) == (7, 0)


def test_reverting_the_files_takes_the_state_back_along_a_chain(team):
    for old, new in ("load", "fill"), ("fill", "pour"):
        team.ok(f"rename job {old} {new}")
        team.ok("push -m Rename")
    team.move("schemas/jobs/pour.yaml", "schemas/jobs/load.yaml")

    assert "behind" not in team.ok("push -m Revert --overwrite").err
    assert team.get() == 7


def test_name_must_be_free_in_the_store(team):
    team.folder.write({"schemas/jobs/other.yaml": JOB})
    team.ok("rename job load fill")

    assert "still has the job load" in team.run("rename job other load").err
    team.ok("rename job fill load")
    team.ok("push -m Other")
    assert (team.get(), team.get(job="other")) == (7, 0)


def test_variables_cannot_swap_names_in_a_job_that_is_being_renamed(team):
    team.folder.write({"schemas/jobs/load.yaml": JOB + "  other: {type: int, state: true, default: 0}\n"})
    team.ok("push -m Other")
    team.ok("rename job load fill")
    team.ok("rename variable mark spare --job fill --rename-export")

    assert "still has the variable mark" in team.run("rename variable other mark --job fill --rename-export").err


def test_store_is_needed_only_for_a_rename_that_concerns_state(team, hosted):
    team.folder.write({"schemas/jobs/plain.yaml": "variables:\n  size: {default: x}\n"})
    before, missing = team.folder.tree(), {"CTX_URL": "", "CTX_DATABASE_URL": "sqlite:///missing/store.db"}

    assert "the store has to know" in team.run("rename job load fill", **missing).err
    team.ok("rename job load fill --dry-run")
    assert (team.folder.tree(), hosted.direct.renames.names().registered) == (before, [])
    assert team.run("rename job plain simple", **missing).status == 0


def test_another_checkout_may_publish_the_rename(team, tmp_path):
    team.ok("rename job load fill")
    other = Folder(shutil.copytree(team.folder.root, tmp_path / "ci"))

    other.ok("push", "-m", "Rename", env=team.environ)
    assert team.get(job="fill") == 7


def test_state_stays_in_its_jobs(alone):
    variables = "".join(f"  m{number}: {{type: int, state: true, default: 0}}\n" for number in range(4))
    alone.folder.write({f"schemas/jobs/job{number}.yaml": f"variables:\n{variables}" for number in range(5)})

    assert "only a job's own variable" in alone.run("move mark --to marks --job load").err
    alone.ok("tidy --apply")
    assert alone.folder.text("schemas/jobs/job0.yaml") == f"variables:\n{variables}"


def test_import_that_renames_an_environment_takes_state_along(folder):
    folder.write({"source/prod.properties": "size=5\n"})
    folder.ok("import", "properties", "source/prod.properties", "--env", "prod", "--group", "common")
    folder.write({"schemas/jobs/load.yaml": JOB})
    folder.ok("state", "set", "mark=7", "--env", "prod", "--job", "load")

    folder.ok(
        "import", "properties", "source/prod.properties", "--env", "prod", "--group", "common", "--map", "prod=Live"
    )
    assert folder.ok("get", "mark", "--env", "Live", "--job", "load").out == "7\n"


def test_import_keeps_the_option(folder):
    folder.write(
        {"load.kjb": "<job><name>load</name><parameters><parameter><name>mark</name></parameter></parameters></job>"}
    )
    folder.write({"environments/Prod.yaml": "", "schemas/jobs/load.yaml": JOB})

    folder.ok("import", "kettle", ".", "--env", "Prod", "--overwrite")
    assert 'state: true, default: "", parameter: true' in folder.text("schemas/jobs/load.yaml")
