"""`ctx secret reseal`."""

import re
import shutil
import subprocess

import pytest

from configsvc.model.sealed import key_id
from tests.support.processes import program
from tests.support.sealing import SECRET, Keyed

RESEAL = ("reseal", "--env", "Dev")


@pytest.fixture
def keyed(tmp_path):
    keyed = Keyed(tmp_path / "workspace", "s: {secret: true, required: false}, t: {secret: true, required: false}")
    keyed.keygen("new")
    return keyed


def test_a_new_key_opens_every_value_and_a_removed_one_opens_none(keyed):
    selections = [(), ("--job", "j"), ("--job", "j", "--instance", "i"), ("--job", "j", "--customer", "c")]
    for at, selection in enumerate(selections):
        keyed.seal("s", f"value\n{at}\n", *selection)
    keyed.write({"environments/Dev/jobs/j.yaml": keyed.text("environments/Dev/jobs/j.yaml").replace("g.s:", "# c\ns:")})
    keyed.seal_to("Dev", "new")

    result = keyed.ok("secret", *RESEAL, env=keyed.holding("Dev"))

    assert result.err.splitlines()[4:6] == ["Resealed 4 values of Dev.", f"Keys added: {keyed.public['new'][:12]}."]
    assert f"Keys removed: {keyed.public['Dev'][:12]}. Earlier" in result.err
    assert [keyed.opened("s", *each, key="new") for each in selections] == [f"value\n{at}\n" for at in range(4)]
    assert keyed.run("export", "--env", "Dev", "--reveal", env=keyed.holding("Dev")).status == 4
    assert keyed.text("environments/Dev/jobs/j.yaml").startswith("# c\ns: {sealed:")
    keyed.ok("validate")


def test_values_that_are_up_to_date_stay_and_need_no_key(keyed):
    keyed.seal("s", SECRET)
    keyed.seal_to("Dev", "Dev", "new")
    keyed.seal("t", SECRET)
    current = keyed.text("environments/Dev/g.yaml").splitlines()[1]

    assert "1 value of Dev, and left 1" in keyed.ok("secret", *RESEAL, env=keyed.holding("Dev")).err
    assert current in keyed.text("environments/Dev/g.yaml")
    before = keyed.tree()
    keyed.ok("secret", *RESEAL)
    assert keyed.tree() == before


def test_nothing_changes_unless_every_value_opens_and_a_lost_key_is_mended_value_by_value(keyed):
    keyed.seal("s", SECRET)
    keyed.seal("s", SECRET, "--job", "j")
    keyed.seal_to("Dev", "new")
    keyed.seal("t", SECRET)
    keyed.keygen("third", "--env", "Dev")

    refusal = keyed.refusal(*RESEAL, env=keyed.holding("new"))

    assert re.findall(r"error: environments/Dev/(\S+) (\S+)", refusal) == [
        ("g.yaml:1:", "g.s"),
        ("jobs/j.yaml:1:", "g.s"),
    ]
    keyed.seal("s", "again")
    keyed.seal("s", "again", "--job", "j")
    keyed.ok("secret", *RESEAL, env=keyed.holding("new"))
    assert keyed.opened("t", key="third") == SECRET


@pytest.mark.parametrize("damage", ["t: {", "t: {sealed: cut}", "gone: {sealed: x}"])
def test_an_entry_that_cannot_be_read_is_not_passed_over(keyed, damage):
    keyed.seal("s", SECRET)
    keyed.write({"environments/Dev/g.yaml": keyed.text("environments/Dev/g.yaml") + damage}).seal_to("Dev", "new")

    assert "environments/Dev/g.yaml:" in keyed.refusal(*RESEAL, env=keyed.holding("Dev"))


def pasted(keyed, *claimed, keep=False):
    """Put Prod's sealed text in Dev, with the ids of other keys if any are given."""
    keyed.seal("s", SECRET, environment="Prod")
    text = keyed.text("environments/Prod/g.yaml")
    if claimed:
        text = re.sub(r"(?<=sealed: )(\"?)[\w.]+", r"\g<1>" + ".".join(key_id(keyed.public[n]) for n in claimed), text)
    keyed.write({"environments/Dev/g.yaml": text} | ({} if keep else {"environments/Prod/g.yaml": ""}))


@pytest.mark.parametrize("claimed", [(), ("Prod", "new"), ("Prod", "Dev"), ("new",)], ids=str)
def test_text_from_another_environment_is_not_taken_over_whatever_ids_it_claims(keyed, claimed):
    pasted(keyed, *claimed)

    assert "g.s in Dev" in keyed.refusal(*RESEAL, env=keyed.holding("Dev", "Prod", "new"))


@pytest.fixture(params=["git", "store"])
def record(request, keyed):
    """Return a function that commits or publishes the files."""

    def commit():
        git = program("git"), "-c", "user.name=ann", "-c", "user.email=ann@example.com"
        for args in (["init"], ["add", "."], ["commit", "-m", "Change"]):
            subprocess.run([*git, *args], cwd=keyed.root, check=True, capture_output=True)

    return commit if request.param == "git" else lambda: keyed.ok("push", "-m", "Change")


def test_a_replaced_key_needs_no_option_but_opens_nothing_for_another_environment(keyed, record):
    keyed.seal("s", SECRET, environment="Prod")
    old = keyed.text("environments/Prod/g.yaml")
    record()
    keyed.seal_to("Prod", "new")
    keyed.ok("secret", "reseal", "--env", "Prod", env=keyed.holding("Prod"))
    record()
    keyed.write({"environments/Dev/g.yaml": old})

    assert f"--from {keyed.public['Prod']}`" in keyed.refusal(*RESEAL, env=keyed.holding("Dev", "Prod"))
    keyed.ok("secret", *RESEAL, "--from", keyed.public["Prod"], env=keyed.holding("Prod"))
    assert keyed.opened("s") == SECRET


@pytest.mark.parametrize("is_recorded", [True, False])
def test_listing_another_environments_key_does_not_take_it_over(keyed, record, is_recorded):
    if is_recorded:
        record()
    keyed.seal_to("Dev", "Dev", "Prod")
    pasted(keyed, "Prod", "new")

    assert "--from Prod" in keyed.refusal(*RESEAL, env=keyed.holding("Dev", "Prod"))


def test_a_key_that_was_shared_already_opens_own_values_and_no_copy(keyed, record):
    for name in ("Dev", "Prod"):
        keyed.seal_to(name, name, "new")
    keyed.seal("s", "own")
    record()
    keyed.seal_to("Dev", "new")

    keyed.ok("secret", *RESEAL, env=keyed.holding("new"))
    assert keyed.opened("s", key="new") == "own"
    pasted(keyed)
    assert "--from Prod" in keyed.refusal(*RESEAL, env=keyed.holding("new"))


def test_a_shared_key_opens_no_copy_whose_ids_are_edited(keyed, record):
    for name in ("Dev", "Prod"):
        keyed.seal_to(name, name, "new")
    keyed.seal("s", SECRET, environment="Prod")
    record()
    ids = r"\w{8}\.\w{8}(?=:YWdl)"
    copy = re.sub(ids, key_id(keyed.public["new"]), keyed.text("environments/Prod/g.yaml"))
    keyed.write({"environments/Dev/g.yaml": copy})

    assert "Prod has the same sealed text" in keyed.refusal(*RESEAL, env=keyed.holding("new"))


def test_deleting_an_environment_does_not_free_its_key(keyed, record):
    record()
    keyed.seal_to("Dev", "Dev", "Prod")
    pasted(keyed)
    shutil.rmtree(keyed.root / "environments/Prod")
    (keyed.root / "environments/Prod.yaml").unlink()

    assert f"--from {keyed.public['Prod']}`" in keyed.refusal(*RESEAL, env=keyed.holding("Prod"))


def test_a_copy_elsewhere_does_not_hold_up_the_original(keyed):
    pasted(keyed, keep=True)
    keyed.seal_to("Prod", "new")

    keyed.ok("secret", "reseal", "--env", "Prod", env=keyed.holding("Prod"))


def test_a_base_revision_that_cannot_be_read_vouches_for_no_key(keyed):
    keyed.seal("s", SECRET)
    keyed.ok("push", "-m", "Change")
    (keyed.root / ".ctx/store.db").write_text("This is not a database.")
    keyed.seal_to("Dev", "new")

    assert "base revision" in keyed.refusal(*RESEAL, env=keyed.holding("Dev"))
    keyed.ok("secret", *RESEAL, "--from", keyed.public["Dev"], env=keyed.holding("Dev"))


def test_a_private_key_after_from_is_not_quoted(keyed):
    pasted(keyed)

    assert "private key" in keyed.refusal(*RESEAL, "--from", keyed.text("../Dev.key").split()[-1])


def test_a_copy_is_taken_over_on_request(keyed):
    pasted(keyed, keep=True)
    assert "--from Prod" in keyed.refusal(*RESEAL, env=keyed.holding("Prod"))
    keyed.ok("secret", *RESEAL, "--from", "prod", env=keyed.holding("Prod"))

    assert keyed.opened("s") == SECRET


def test_a_key_that_another_environment_keeps_can_be_removed(keyed):
    keyed.seal_to("Dev", "Dev", "Prod")
    keyed.seal("s", SECRET)
    keyed.seal_to("Dev", "Dev")
    keyed.ok("secret", *RESEAL, env=keyed.holding("Dev", "Prod"))

    assert keyed.opened("s") == SECRET
