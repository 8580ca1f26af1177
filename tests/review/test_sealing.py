"""Sealed values and `seal_to` in diffs, approvals, rollbacks and pulls."""

import re

import pytest

from configsvc.model.sealed import short_id
from tests.support.authors import Authors
from tests.support.forms import filled, parsed
from tests.support.sealed import FIRST, PASSWORD, PROD, PROD_DB, SECOND, holding, prod, seal_to, sealed, sealed_project
from tests.support.sign_in import signed_in
from tests.support.team import Team

FILES = sealed_project(FIRST) | {"environments/Dev/db.yaml": "host: dev\npassword: {env: DB_PASSWORD}\n"}
CIPHERTEXT = "YWdlLWVuY3J5cHRpb24"


def shown_id(text):
    return "sealed:" + short_id(re.search('"(.*)"', text)[1])


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path, f"sqlite:///{tmp_path}/store.db")


@pytest.fixture
def ann(team):
    return team.founder(files=FILES)


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


@pytest.mark.parametrize("format", ["table", "markdown", "html", "json"])
def test_the_diff_leads_with_seal_to_and_shows_no_ciphertext(ann, format):
    ann.write(changed := prod(FIRST, SECOND) | {"environments/Dev.yaml": "description: New"})
    out = ann.run("diff", *([f"--format={format}"] * (format != "table"))).out

    assert shown_id(changed[PROD_DB]) in re.sub("<[^>]*>", "", out)
    assert CIPHERTEXT not in out
    assert out.index(SECOND.public) < out.index("New")
    if format != "json":
        assert out.index("seal_to changes: 1 key added.") < out.index(SECOND.public) < out.index("db.password")


@pytest.mark.parametrize("format", [[], ["--format=markdown"], ["--format=html"]])
@pytest.mark.parametrize(("keys", "flag"), [([FIRST], "sealed again"), ([FIRST, SECOND], "sealed to other keys")])
def test_the_diff_says_how_a_sealed_value_changed(ann, keys, flag, format):
    out = ann.write(prod(*keys) | {"environments/Dev.yaml": "description: New"}).run("diff", *format).out

    assert flag in out
    assert "reference changed" not in out


def test_the_order_of_the_keys_is_no_change(team):
    ann = team.founder(files=sealed_project(FIRST, SECOND)).write({PROD: seal_to(SECOND, FIRST)})

    assert "No differences." in ann.run("diff").out


def test_a_new_environment_shows_its_keys(ann):
    ann.write({path.replace("Prod", "Test"): text for path, text in prod(SECOND).items()})

    assert f"+ seal_to of Test  {SECOND.public}" in ann.run("diff").out


def test_a_rename_does_not_hide_a_change_of_seal_to(ann):
    ann.ok("rename", "variable", "db.host", "server")
    out = ann.write({"environments/Dev.yaml": seal_to(SECOND)}).run("diff").out

    assert out.splitlines()[1].startswith("seal_to changes: 1 key added. 1 variable renamed")
    assert out.index(SECOND.public) < out.index("db.server")


def test_a_push_of_seal_to_alone_is_refused_until_the_values_follow(ann):
    assert "ctx secret reseal --env Prod" in ann.write({PROD: seal_to(FIRST, SECOND)}).refused()


def test_a_key_needs_approval_even_where_nothing_is_sealed_yet(hosted, tmp_path):
    team = Team(tmp_path, "", authors=Authors(hosted))
    ann = team.joiner("ann")
    ann.ok("protect", "Dev", env=hosted.environ)

    assert ann.write({"environments/Dev.yaml": seal_to(SECOND)}).run("push", "-m", "Add a key").status == 5
    assert SECOND.public in ann.ok("change", "show", "1").out
    page = parsed(signed_in(hosted).get(f"/ui/{hosted.name}/changes/1"))
    assert SECOND.public in page.select_one(".differences").text


@pytest.mark.parametrize(("scope", "status"), [({"environments": ["Dev"]}, 0), ({"jobs": ["load"]}, 4)])
def test_seal_to_is_for_an_editor_of_the_whole_environment(hosted, folder, scope, status):
    hosted.publish({"schemas/jobs/load.yaml": "uses: [db]"})
    environ = hosted.environ | {"CTX_TOKEN": hosted.new_token("editor", **scope)}
    folder.ok("pull", env=environ)
    folder.ok("validate")
    folder.write({"environments/Dev.yaml": seal_to(SECOND)})

    assert folder.run("push", "-m", "Add a key", env=environ).status == status


@pytest.mark.parametrize("only", [[], ["--env=Prod"]])
def test_a_rollback_restores_the_value_and_says_which_keys_open_it(ann, only):
    ann.write(prod(SECOND, password="newer")).push()
    preview, result = ann.ok("rollback", "1", "--dry-run", *only), ann.ok("rollback", "1", *only)

    for err in (preview.err, result.err):
        assert f"This puts {FIRST.public} back" in err
        assert f"This takes {SECOND.public} out" in err
    assert ann.ok("get", "db.password", "--env=Prod", "--at=3", "--reveal", env=holding(FIRST)).out == f"{PASSWORD}\n"


def test_a_rollback_of_a_group_says_that_no_current_key_opens_its_value(ann):
    ann.write(prod(SECOND, password="newer")).push()

    assert "No key in the `seal_to` of Prod opens this" in ann.ok("rollback", "1", "--group=db").err
    assert ann.text(PROD) == seal_to(SECOND)
    assert ann.ok("get", "db.password", "--env=Prod", "--at=3", "--reveal", env=holding(FIRST)).out == f"{PASSWORD}\n"


@pytest.mark.parametrize("only", [[], ["--group=db"]])
@pytest.mark.parametrize(("key", "status"), [(FIRST, 0), (SECOND, 5)], ids=["same-key", "replaced-key"])
def test_a_rollback_to_a_replaced_key_needs_approval(hosted, tmp_path, key, status, only):
    team = Team(tmp_path, "", authors=Authors(hosted))
    ann = team.joiner("ann")
    ann.ok("protect", "Prod", env=hosted.environ)
    assert ann.write(prod(key, password="newer")).run("push", "-m", "Change it").status == 5
    ann.ok("change", "approve", "1", env=hosted.environ)

    assert ann.run("rollback", "1", *only).status == status


@pytest.mark.parametrize("mine", [sealed("mine", FIRST), "{sealed: hunter2}"], ids=["sealed", "password"])
def test_a_conflict_shows_short_ids(team, ann, mine):
    bob = team.joiner().write({PROD_DB: f"host: prod\npassword: {mine}\n"})
    ann.write(theirs := prod(FIRST, password="theirs")).push()
    err = bob.run("pull").err

    assert f"It is {shown_id(mine) if CIPHERTEXT in mine else '********'} here, and {shown_id(theirs[PROD_DB])}" in err


@pytest.mark.parametrize(
    ("mine", "theirs", "advice", "doubtful"),
    [
        pytest.param([SECOND], [], "Pull with --keep theirs and run `ctx secret reseal --env Prod`", "mine", id="mine"),
        pytest.param(
            [], [SECOND], "Pull with --keep mine and run `ctx secret reseal --env Prod`", "theirs", id="theirs"
        ),
        pytest.param([SECOND], [SECOND], "either may be the old secret", "mine theirs", id="both"),
        pytest.param([], [], "in the store.", "", id="neither"),
    ],
)
@pytest.mark.parametrize("keep", ["mine", "theirs"])
def test_a_conflict_says_which_side_may_only_be_resealed(team, ann, mine, theirs, advice, doubtful, keep):
    bob = team.joiner().write(prod(FIRST, *mine))
    ann.write(prod(FIRST, *theirs)).push()
    err = bob.run("pull").err

    assert (advice in err, "old secret" in err) == (True, bool(doubtful))
    assert ("It may be the old secret" in bob.ok("pull", f"--keep={keep}").err) == (keep in doubtful)


def test_the_advice_for_a_resealed_value_keeps_the_new_password_and_the_new_key(team, ann):
    bob = team.joiner().write({PROD: seal_to(FIRST, SECOND)})
    bob.ok("secret", "reseal", "--env=Prod", env=holding(FIRST))
    ann.write(prod(FIRST, password="newer")).push()
    assert "--keep theirs and run" in bob.run("pull").err

    bob.ok("pull", "--keep=theirs")
    bob.ok("secret", "reseal", "--env=Prod", env=holding(FIRST))
    bob.push()

    assert bob.ok("get", "db.password", "--env=Prod", "--reveal", env=holding(SECOND)).out == "newer\n"


@pytest.mark.parametrize(
    ("allowed", "is_warned"),
    [([FIRST], True), ([FIRST, SECOND], False), ([SECOND], False), ([], False)],
    ids=["the-removed-key", "both", "the-remaining-key", "none"],
)
def test_push_and_approve_warn_when_no_allowed_key_is_left(hosted, tmp_path, allowed, is_warned):
    hosted.publish(prod(FIRST, SECOND))
    for key in allowed:
        hosted.allow("Prod", f"sealed:{key.public}")
    ann = Team(tmp_path, "", authors=Authors(hosted)).joiner("ann")
    ann.ok("protect", "Prod", env=hosted.environ)

    pushed = ann.write(prod(SECOND)).run("push", "-m", "Remove a key")
    approved = ann.ok("change", "approve", "1", env=hosted.environ)

    for result in (pushed, approved):
        assert (f"`ctx allow --env Prod sealed:{SECOND.public}`" in result.err) == is_warned


def test_set_suggests_the_whole_command_that_seals_a_secret(ann):
    err = ann.run("set", "db.password=hunter2", "--env=Prod", "--customer=acme").err

    assert "`ctx secret set db.password --env Prod --customer acme`" in err


@pytest.mark.parametrize("format", [[], ["--format=json"]])
@pytest.mark.parametrize(
    "command",
    [
        ["blame", "db.password", "--env=Prod"],
        ["explain", "db.password", "--env=Prod"],
        ["show", "db"],
        ["diff", "Dev", "Prod", "--all"],
        ["impact", shown_id(FILES[PROD_DB])],
        ["impact", f"sealed:{FIRST.public}"],
    ],
    ids=["blame", "explain", "show", "diff", "impact-of-a-value", "impact-of-a-key"],
)
def test_commands_show_neither_the_secret_nor_its_ciphertext(ann, command, format):
    result = ann.ok(*command, *format, env=holding(FIRST))

    assert "password" in result.out
    assert PASSWORD not in result.both
    assert CIPHERTEXT not in result.both


def test_pages_show_the_short_id_and_the_form_never_keeps_a_password(hosted):
    browser, address = signed_in(hosted), f"/ui/{hosted.name}/values/db.password?env=Prod"
    for path in (address, *(f"/ui/{hosted.name}/{page}" for page in ("groups/db", "search?q=password"))):
        assert shown_id(FILES[PROD_DB]) in parsed(browser.get(path)).text
        assert CIPHERTEXT not in browser.get(path).text

    reply = filled(parsed(browser.get(address)), "Save", text="hunter2").send(browser)

    assert "ctx secret set" in parsed(reply).select_one("#problems").text
    assert "hunter2" not in reply.text
    assert hosted.direct.head().number == 1


@pytest.mark.parametrize(("key", "head"), [(FIRST, 2), (SECOND, 1)], ids=["its-key", "another-key"])
def test_the_form_takes_a_value_that_is_sealed_to_the_environment(hosted, key, head):
    browser = signed_in(hosted)
    page = parsed(browser.get(f"/ui/{hosted.name}/values/db.password?env=Prod"))
    filled(page, "Save", text=re.search('"(.*)"', sealed("x", key))[1]).send(browser)

    assert hosted.direct.head().number == head


def test_the_page_of_a_revision_leads_with_seal_to(hosted):
    hosted.publish(prod(SECOND))
    first = parsed(signed_in(hosted).get(f"/ui/{hosted.name}/history/2")).select_one(".differences").text

    assert FIRST.public in first
    assert SECOND.public in first
    assert "sealed to other keys" in signed_in(hosted).get(f"/ui/{hosted.name}/history/2").text
