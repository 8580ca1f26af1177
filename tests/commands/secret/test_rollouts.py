"""Secrets in rollouts: sealing, listing and resealing them, and keeping them out of messages."""

import pytest

from tests.support.sealing import SECRET, Keyed
from tests.support.workspaces import Folder

FILE = "environments/Dev/rollouts/move.yaml"
STAGES = "stages: [{from: 2020-01-01T00:00Z}]\n"


@pytest.fixture
def keyed(tmp_path):
    folder = Keyed(tmp_path / "workspace", "s: {secret: true, required: false}, host: {default: old}")
    return folder.write({FILE: f"set:\n  g.host: new  # Why.\n{STAGES}"})


@pytest.mark.parametrize("place", ["", "job: j\n"], ids=["for-the-group", "for-a-job"])
def test_a_value_is_sealed_into_a_rollout_listed_and_resealed(keyed, place):
    keyed.write({FILE: place + keyed.text(FILE)})
    keyed.seal("g.s", "the old one")
    keyed.seal("g.s", "a slip", "--rollout", "move")
    keyed.seal("g.s", SECRET, "--rollout", "move")
    keyed.keygen("next")
    keyed.seal_to("Dev", "next")

    resealed = keyed.ok("secret", "reseal", "--env", "Dev", env=keyed.holding("Dev"))

    assert "Resealed 2 values" in resealed.err
    assert keyed.opened("s", "--job", "j", key="next") == SECRET
    assert keyed.opened("s", "--job", "j", "--now", "2019-01-01T00:00Z", key="next") == "the old one"
    assert "# Why." in keyed.text(FILE)
    [secret] = keyed.ok("secret", "list", "--env=Dev", "--live", "--format=json", env=keyed.holding("next")).json[
        "secrets"
    ]
    rows = [(value["rollout"], value["job"], value["status"]) for value in secret["values"]]
    assert rows == [(None, None, "ok"), ("move", "j" if place else None, "ok")]
    assert "rollout move" in keyed.ok("secret", "list", "--env=Dev").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param(["--rollout=mvoe"], 'Did you mean "move"', id="unknown-rollout"),
        pytest.param(["--rollout=move", "--job=j"], "takes no --job", id="with-a-job"),
        pytest.param(["--rollout=move", "--env=Prod"], "in Prod", id="missing-in-one-environment"),
    ],
)
def test_a_wrong_destination_changes_nothing(keyed, options, message):
    assert message in keyed.refusal("set", "g.s", "--env=Dev", *options, stdin=SECRET)


def test_a_value_that_breaks_a_rule_only_with_the_rollouts_other_values_is_refused(keyed):
    rule = "rules: [{check: \"host == 'old' || s == null || size(s) > 20\", message: Too short for the new host.}]\n"
    keyed.write({"schemas/g.yaml": keyed.text("schemas/g.yaml") + rule})

    assert "Too short" in keyed.refusal("set", "g.s", "--env=Dev", "--rollout=move", stdin=SECRET)


def test_a_rollout_that_cannot_be_read_stops_a_reseal(keyed):
    keyed.seal("g.s", SECRET, "--rollout", "move")
    keyed.write({FILE: keyed.text(FILE) + "[broken"}).seal_to("Dev", "Prod")

    assert FILE in keyed.refusal("reseal", "--env=Dev", env=keyed.holding("Dev"))


def test_a_variable_whose_only_clear_value_was_in_a_rollout_must_be_rotated(folder):
    schema = "variables: {pin: {required: false%s}}"
    folder.write({"schemas/g.yaml": schema % "", FILE: f"set: {{g.pin: {SECRET}}}\n{STAGES}"}).ok("push", "-m", "Clear")
    folder.write({"schemas/g.yaml": schema % ", secret: true", FILE: f"set: {{g.pin: {{env: PIN}}}}\n{STAGES}"})

    marked = folder.ok("push", "-m", "Secret").both
    folder.write({"schemas/g.yaml": schema % ""}).ok("push", "-m", "Unmarked")
    exposed = folder.write({FILE: f"set: {{g.pin: {SECRET}}}\n{STAGES}"}).ok("push", "-m", "Clear again").both

    assert "Rotate it" in marked
    assert "stored in the clear" in exposed
    assert SECRET not in marked + exposed + folder.ok("blame", "g", "--env=Dev").both


def test_a_pull_merges_a_rollouts_values_one_by_one_and_masks_a_conflicting_secret(keyed, tmp_path):
    store = {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/store.db"}
    keyed.write({FILE: f"set:\n  g.host: new\n  g.s: {{env: A}}\n{STAGES}"}).ok("push", "-m", "First", env=store)
    (other := Folder(tmp_path / "other")).ok("pull", env=store)
    keyed.write({FILE: keyed.text(FILE).replace("env: A", "env: B")}).ok("push", "-m", "Second", env=store)
    mine = other.text(FILE).replace("new", "newer")

    conflict = other.write({FILE: mine.replace("{env: A}", SECRET)}).run("pull", env=store)
    other.write({FILE: mine}).ok("pull", env=store)

    assert (conflict.status, "g.s" in conflict.err, SECRET in conflict.both) == (1, True, False)
    assert other.text(FILE) == mine.replace("env: A", "env: B")


def test_a_push_warns_if_the_server_may_open_no_new_value_of_a_rollout(keyed):
    keyed.seal("g.s", SECRET, "--rollout", "move")
    keyed.ok("push", "-m", "First")
    keyed.ok("allow", "--env=Dev", f"sealed:{keyed.public['Dev']}")
    keyed.keygen("next")
    keyed.seal_to("Dev", "next")
    keyed.ok("secret", "reseal", "--env=Dev", env=keyed.holding("Dev"))

    assert "No key that the server may use" in keyed.ok("push", "-m", "New key").err
