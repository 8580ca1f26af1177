"""The commands that search all values find those of rollouts."""

from configsvc.documents.value_documents import references_of
from tests.support.sign_in import signed_in
from tests.support.workspaces import snapshot

MOVE = "environments/Prod/rollouts/move.yaml"
STAGES = "stages: [{from: 2098-01-01T00:00Z%s}]\n"
FILES = {
    "schemas/db.yaml": "variables: {host: {}, url: {default: {template: 'db://${host}'}}}",
    "schemas/mail.yaml": "variables: {relay: {default: smtp}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/report.yaml": "uses: [db]",
    "schemas/jobs/notify.yaml": "uses: [mail]",
    "environments/Copy.yaml": "extends: Prod",
    "environments/Prod/db.yaml": "host: old",
    "environments/Prod/customers/acme.yaml": "",
    "environments/Prod/customers/globex.yaml": "",
}
REFERENCE = {MOVE: "set: {db.host: {env: NEW_HOST}}\n" + STAGES % ""}


def test_a_rollouts_references_are_its_own_environments_alone():
    files = snapshot(FILES | REFERENCE)

    assert [[*map(str, references_of(files, name))] for name in ("Prod", "Copy")] == [["env:NEW_HOST"], []]


def test_an_allowance_for_a_rollouts_reference_is_not_idle(folder):
    folder.write(FILES | REFERENCE).ok("push", "-m", "First")

    warned = folder.ok("allow", "--env=Prod", "env:NEW_HOST", "env:OTHER").err

    assert "env:OTHER matches no" in warned
    assert "env:NEW_HOST matches no" not in warned


def test_impact_finds_what_depends_on_something_only_during_a_rollout(folder):
    formula = {"environments/Prod/rollouts/mail.yaml": "set: {mail.relay: {template: '${db.url}'}}\n" + STAGES % ""}
    folder.write(FILES | REFERENCE | formula)

    found = folder.ok("impact", "env:NEW_HOST", "--format=json").json

    runners = [(each["environment"], each["job"], each["rollouts"]) for each in found["runners"]]
    assert runners == [("Prod", "load", ["move"]), ("Prod", "report", ["move"]), ("Prod", "notify", ["mail", "move"])]
    assert {each["variable"]: each["file"] for each in found["variables"]}["db.host"] == MOVE
    assert "with the rollout mail" in folder.ok("impact", "db.host").out


def test_log_and_blame_show_the_revisions_that_changed_a_rollout(folder):
    def log(*options):
        return [each["revision"] for each in folder.ok("log", *options, "--format=json").json["revisions"]]

    folder.write(FILES).ok("push", "-m", "First")
    for value, whom in [("a", "jobs: [load]"), ("b", "jobs: [load]"), ("b", "customers: [acme]")]:
        folder.write({MOVE: f"set: {{db.host: {value}}}\n" + STAGES % f", {whom}"}).ok("push", "-m", "Change")

    blamed = folder.ok("blame", "db.host", "--env=Prod", "--format=json").json["variables"]

    assert [(row["value"], row["rollout"], row["revision"]) for row in blamed] == [
        ("old", None, 1),
        ("b", "move", 3),
    ]
    assert log("--job=load") == [4, 3, 2, 1]
    assert log("--job=report") == [4, 1]
    assert log("--job=report", "--customer=globex") == log("--job=notify") == [1]
    audited = folder.ok("audit", "--job=report", "--env=Prod", "--format=json").json["entries"]
    assert [entry["revision"] for entry in audited] == [4, 1]


def test_the_search_page_finds_a_rollouts_value_unless_it_is_outside_the_scope(server):
    hosted = server.project().publish(FILES)
    browser, address = signed_in(hosted), f"/ui/{hosted.name}/search?q=dwh2"
    assert "db.host" not in browser.get(address).text

    hosted.publish({MOVE: "set: {db.host: dwh2}\n" + STAGES % ", customers: [globex]"})

    narrow = hosted.new_token("viewer", customers=["acme"])
    assert "rollout <bdi>move</bdi>" in browser.get(f"{address}+Prod").text
    assert "<bdi>move" not in browser.get(address.replace("dwh2", "host+Copy")).text
    assert "db.host" not in signed_in(hosted, narrow).get(address).text
    assert "dwh2" not in hosted.request("GET", "blame?environment=Prod&group=db", narrow).text
