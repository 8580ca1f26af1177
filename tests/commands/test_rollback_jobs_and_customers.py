"""`ctx rollback` and `ctx promote` with --job and --customer, through each kind of store and with narrow tokens."""

from tests.support.workspaces import Folder

JOB = ("--job", "load_employees")
FILES = {
    "schemas/db.yaml": "variables: {host: {default: old}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "environments/Test/customers/acme.yaml": "db.host: tested",
    "environments/Prod/customers/acme.yaml": "db.host: first",
    "environments/Prod/customers/globex.yaml": "",
}
ROLLOUT = "set: {db.host: new}\nstages: [{from: 2020-01-01T00:00Z, customers: [%s]}]"


def test_one_job_goes_back_with_its_rollout_and_the_others_stay(team):
    before = team.value("pool_max", *JOB)
    team.ok("set", "keep_days=1", "--job", "archive_files", "--env", "Production")
    team.ok("rollout", "add", "pool", "pool_max=3", *JOB, "--env", "Production", "--from", "2020-01-01T00:00Z")
    team.publish("Two")
    assert team.value("pool_max", *JOB) == 3 != before

    assert team.report("rollback", "1", *JOB, "--dry-run")["jobs"] == ["load_employees"]
    team.ok("rollback", "1", *JOB)

    assert (team.value("pool_max", *JOB), team.value("keep_days", "--job", "archive_files")) == (before, 1)
    assert team.report("log")["revisions"][0]["message"] == "Roll job load_employees back to revision 1"


def test_a_customers_editor_rolls_back_and_promotes_only_its_own(server, tmp_path):
    hosted = server.project().publish(FILES)
    hosted.publish({f"environments/Prod/customers/{name}.yaml": "db.host: second" for name in ("acme", "globex")})
    desk, token = Folder(tmp_path / "desk"), hosted.new_token("editor", customers=["acme"])
    env = hosted.environ | {"CTX_TOKEN": token}

    def hosts():
        asked = (("get", "db.host", "--env=Prod", "--at=head", f"--customer={name}") for name in ("acme", "globex"))
        return [desk.ok(*arguments, env=hosted.environ).out.strip() for arguments in asked]

    for name in ("globex", "nobody"):
        assert "must name one of its customers" in desk.run("rollback", "1", "--customer", name, env=env).err
    desk.ok("rollback", "1", "--customer=acme", env=env)
    assert hosts() == ["first", "second"]

    desk.ok("pull", env=env)
    desk.ok("promote", "Test", "Prod", "--customer=acme", env=env)
    desk.ok("push", "-m", "Promote", env=env)
    assert hosts() == ["tested", "second"]

    hosted.publish({"environments/Prod/rollouts/globex_too.yaml": ROLLOUT % "acme, globex"})
    refused = desk.run("rollback", "1", "--customer=acme", env=env)
    assert refused.status != 0
    assert "globex" not in refused.both


def test_promoting_a_customer_that_the_target_lacks_says_how_to_add_it(folder):
    folder.write(FILES | {"environments/Dev.yaml": ""})
    promote = "promote", "Test", "Dev", "--customer=acme"

    assert "`ctx set VARIABLE=VALUE --env Dev --customer acme`" in folder.run(*promote).err
    folder.ok("set", "db.host=any", "--env=Dev", "--customer=acme")
    folder.ok(*promote)
    assert folder.ok("get", "db.host", "--env=Dev", "--customer=acme").out == "tested\n"


def test_a_job_and_a_customer_are_rolled_back_and_promoted_in_a_protected_environment(server, tmp_path):
    job, acme = "environments/Prod/jobs/load.yaml", "environments/Prod/customers/acme.yaml"
    schema = {"schemas/db.yaml": "variables: {host: {default: old}, mode: {default: plain}}"}
    hosted = server.project().publish(FILES | schema | {job: "mode: early"})
    hosted.publish({job: "mode: late"}).publish({acme: "db.host: second"})
    hosted.direct.changes.protect("Prod", 1, "admin")
    desk = Folder(tmp_path / "desk")
    editor, approver = (hosted.environ | {"CTX_TOKEN": hosted.new_token(role)} for role in ("editor", "approver"))

    def values():
        asked = "get", "--env=Prod", "--at=head", "--job=load", "--customer=acme"
        return [desk.ok(*asked, name, env=hosted.environ).out.strip() for name in ("mode", "host")]

    def approved(request, *arguments):
        before = values()
        assert desk.run(*arguments, env=editor).status == 5  # It waits for approval.
        assert values() == before
        desk.ok("change", "approve", request, env=approver)
        return values()

    assert approved("1", "rollback", "2", "--customer=acme") == ["late", "first"]
    assert approved("2", "rollback", "1", "--job=load") == ["early", "first"]
    desk.ok("pull", env=editor)
    desk.ok("promote", "Test", "Prod", "--customer=acme", env=editor)
    assert approved("3", "push", "-m", "Promote") == ["plain", "tested"]  # Both are as in Test.
