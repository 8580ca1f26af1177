"""A button does what its page says, and a page says only what is so."""

import re
from pathlib import Path

import pytest

from configsvc.documents.contents import walk
from configsvc.model.revisions import Authorship
from configsvc.workspace.folder import Workspace
from tests.server.web.test_groups_jobs_and_values import User, published, words
from tests.support.browser import assert_accessible, sign_in
from tests.support.forms import filled, parsed

DEV, PROD = "environments/Dev/app.yaml", "environments/Prod/app.yaml"
FILES = {
    "schemas/app.yaml": """
        variables:
          size: {type: int, default: 1}
          note: {required: false}
          blank: {required: false, default: ""}
          home: {required: false, default: {env: HOME}}
          tags: {type: list, required: false}
          ports: {type: list, items: port, required: false}
          tenant: {per_customer: true, required: false}
        """,
    "schemas/jobs/load.yaml": "uses: [app]\nvariables: {batch_size: {type: int, default: 1}}",
    "schemas/jobs/send.yaml": "uses: [app]\nvariables: {batch_size: {type: int, default: 1}}",
    DEV: "size: 10\n",
    PROD: "size: 10\n",
}
SIZE = "values/app.size?env=Dev"


@pytest.fixture
def project(server):
    return server.project().publish(FILES)


@pytest.fixture
def example(server):
    files = Workspace(Path(__file__).parents[3])
    return server.project().publish({path: files.read(path) for path in walk(files)})


def press(user, page, label, status=200, **typed):
    reply = filled(page, label, **typed).send(user.browser)
    assert reply.status_code == status, words(parsed(reply).main)
    return parsed(reply)


def got(project, name, environment="Dev", **selection):
    """Returns what a runner gets."""
    path = f"environments/{environment}/context"
    return project.request("GET", path, params={"job": "load"} | selection).json()["values"][name]


def head(project):
    return project.direct.head().number


def test_a_removal_that_meets_anothers_save_stays_a_removal(project):
    user = User(project)
    old = user.open(SIZE)
    project.publish({DEV: "size: 12\n"})

    conflict = press(user, old, "Remove", 409)

    assert [button.text for button in conflict.select(".edit button")] == ["Remove from Dev"]
    press(user, conflict, "Remove")
    assert published(project, DEV) == ""


def test_a_removal_that_would_uncover_another_value_than_the_page_showed_is_previewed(project):
    user = User(project)
    old = user.open(SIZE)
    project.publish({"schemas/app.yaml": FILES["schemas/app.yaml"].replace("default: 1", "default: 500")})

    preview = press(user, old, "Remove")

    assert ("app.size 10 500" in words(preview.select_one(".preview")), head(project)) == (True, 2)
    press(user, preview, "Remove")
    assert published(project, DEV) == ""


def test_a_save_that_hides_inherited_overrides_shows_them_first(tab, example):
    sign_in(tab, example, path="values/dwh_db.dwh_schema?env=Staging")
    tab.get_by_role("button", name="Save").click()

    assert re.search(r'dwh_schema\s+"?acme"?\s+"?core', tab.locator(".preview").inner_text())
    assert head(example) == 1
    assert_accessible(tab)
    tab.get_by_role("button", name="Save").click()
    assert "Published as revision 2" in tab.get_by_role("status").inner_text()


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"environments/Child.yaml": "extends: Dev"}, "inherited from Dev"),
        ({"schemas/more.yaml": "variables: {twice: {type: int, default: {expr: app.size * 2}}}"}, "more.twice 20 22"),
    ],
    ids=["the environment or group differs", "a computed value"],
)
def test_a_save_that_goes_beyond_its_cell_is_previewed(project, files, said):
    user = User(project.publish(files))

    preview = press(user, user.open(SIZE), "Save", text="11", message="Why")

    assert (said in words(preview.select_one(".preview")), head(project)) == (True, 2)
    press(user, preview, "Save")
    assert (published(project, DEV), project.direct.head().message) == ("size: 11\n", "Why")


def test_a_preview_confirms_only_its_own_value_and_its_own_effect(project):
    user = User(project.publish({"environments/Child.yaml": "extends: Dev"}))
    preview = press(user, user.open(SIZE), "Save", text="11")

    preview = press(user, preview, "Save", text="12")
    project.publish({"environments/Other.yaml": "extends: Dev"})
    preview = press(user, preview, "Save")

    assert ("Other" in words(preview.select_one(".preview")), head(project)) == (True, 3)
    project.publish({PROD: "size: 3\n"})
    assert "Published as revision 5" in words(press(user, preview, "Save"))


@pytest.mark.parametrize(("before", "after", "said"), [(1, 0, "published at once"), (0, 1, "waits for someone")])
def test_a_save_whose_protection_has_changed_says_so_first(project, before, after, said):
    user = User(project)
    project.direct.changes.protect("Dev", before, "etl")
    page = user.open(SIZE)
    project.direct.changes.protect("Dev", after, "etl")

    assert said in words(press(user, page, "Save", text="11").select_one(".preview"))
    assert (head(project), project.direct.changes.list()) == (1, [])


def test_a_save_with_a_warning_shows_it_first(project):
    project.direct.changes.protect("Dev", 1, "etl")
    user = User(project)
    press(user, user.open(SIZE), "Save", text="11")

    assert "would replace your open change request 1" in words(press(user, user.open(SIZE), "Save", text="12"))
    assert len(project.direct.changes.list()) == 1


@pytest.mark.parametrize(
    ("name", "text", "items"),
    [
        ("tags", "one\r\ntwo words", ["one", "two words"]),
        ("tags", "\r\n007\r\n\r\n null \r\n", ["007", "null"]),
        ("tags", "one\r\n", ["one"]),
        ("tags", "one,\r\ntwo", ["one", "two"]),
        ("tags", "- one\r\n- two, three", ["one", "two, three"]),
        ("tags", "[one,\r\n two]", ["one", "two"]),
        ("ports", "80\r\n443", [80, 443]),
    ],
)
def test_a_list_may_be_typed_with_one_item_on_each_line(project, name, text, items):
    user = User(project.publish({"schemas/app.yaml": FILES["schemas/app.yaml"].replace("per_customer: true, ", "")}))

    press(user, user.open(f"values/app.{name}?env=Dev"), "Save", text=text)

    assert got(project, name) == items


def test_lines_that_hold_commas_are_refused(project):
    user = User(project)
    assert "JSON array" in words(press(user, user.open("values/app.tags?env=Dev"), "Save", 422, text="a, b\r\nc"))


def test_ctx_set_reads_lines_and_refuses_a_missing_customer_as_the_page_does(folder):
    folder.write(FILES)

    folder.ok("set", "app.tags=one\ntwo", "--env", "Dev")
    refused = folder.run("set", "app.tenant=x", "--env", "Dev")

    assert "--customer" in refused.err
    assert folder.text(DEV) == "size: 10\ntags: [one, two]\n"


@pytest.mark.parametrize("name", ["note", "tags"])
def test_saving_an_unset_value_untouched_leaves_it_unset(project, name):
    user = User(project)
    assert "Nothing to publish" in words(press(user, user.open(f"values/app.{name}?env=Dev"), "Save"))
    assert head(project) == 1


def test_an_empty_box_never_replaces_a_value(project):
    user = User(project.publish({DEV: "note: kept\n"}))

    for name in ("note", "home"):
        page = press(user, user.open(f"values/app.{name}?env=Dev"), "Save", 422, text="")
        assert "No value (null)" in words(page.select_one("#problems"))
    press(user, user.open("values/app.blank?env=Dev"), "Save")
    assert published(project, DEV) == 'note: kept\nblank: ""\n'


def test_text_that_is_typed_over_a_null_is_not_dropped(project):
    user = User(project.publish({DEV: "note: null\n"}))

    page = press(user, user.open("values/app.note?env=Dev"), "Save", 422, text="typed")

    press(user, page, "Save", kind="plain")
    assert published(project, DEV) == "note: typed\n"


@pytest.mark.parametrize("where", ["env=Dev", "env=Dev&job=load"])
def test_a_per_customer_value_needs_a_customer(project, where):
    user = User(project.publish({"environments/Dev/customers/acme.yaml": "app.tenant: a"}))

    page = user.open(f"values/app.tenant?{where}")

    assert (page.select(".edit"), words(page.select_one(".choose a"))) == ([], "acme")
    assert "no run would get this one" in words(user.save(f"app.tenant?{where}", 422, base=2, text="x"))
    assert head(project) == 2


OVERRIDES = {
    DEV: "size: 20\n",
    "environments/Dev/jobs/load.yaml": "size: 21\nbatch_size: 31\n",
    "environments/Dev/jobs/send.yaml": "size: 22\nbatch_size: 32\n",
    "environments/Prod/jobs/send.yaml": "size: 12\n",
    "schemas/app.yaml": "variables: {size: {type: int, default: 1}}",
    "schemas/jobs/plain.yaml": "uses: [app]",
}


@pytest.mark.parametrize(
    ("ticked", "sizes", "batch_sizes"),
    [
        (["job.batch_size/load//"], [10, 10, 12], [31, 1]),
        (["job.batch_size/send//"], [10, 10, 12], [1, 32]),
        (["app.size/load//"], [10, 21, 12], [1, 1]),
        (["app.size/send//"], [10, 10, 22], [1, 1]),
        (["app.size///"], [20, 20, 12], [1, 1]),
        (["app.size///", "app.size/load//", "app.size/send//"], [20, 21, 22], [1, 1]),
    ],
)
def test_only_the_ticked_rows_are_promoted(project, ticked, sizes, batch_sizes):
    user = User(project.publish(OVERRIDES))
    page = user.open("compare?old=Dev&new=Prod")
    assert set(ticked) <= {box["value"] for box in page.select("[name=names]")}

    press(user, press(user, page, "Promote selected", names=ticked), "Publish")

    assert [got(project, "size", "Prod", job=job) for job in ("plain", "load", "send")] == sizes
    assert [got(project, "batch_size", "Prod", job=job) for job in ("load", "send")] == batch_sizes


def test_promoting_one_row_keeps_the_overrides_that_the_target_inherits(example):
    example.publish({"environments/Test/dwh_db.yaml": "dwh_host: dwh.test.example.com\ndwh_schema: fresh\n"})
    user = User(example)
    page = user.open("compare?old=Test&new=Staging")

    preview = press(user, page, "Promote selected", names="dwh_db.dwh_schema///")

    assert [row.code.text for row in preview.select("tbody th")] == ["dwh_db.dwh_schema", "dwh_db.dwh_url"]


@pytest.fixture
def long_change(server):
    """Its second revision changes three pages of values."""
    names = [f"v{number:03}" for number in range(450)]
    schema = "variables:\n" + "".join(f"  {name}: {{default: old}}\n" for name in [*names, "aaa"])
    hosted = server.project().publish({"schemas/app.yaml": schema, DEV: "", PROD: ""})
    return hosted.publish({DEV: "".join(f"{name}: new\n" for name in names)})


def next_page(user, page):
    return parsed(user.browser.get(page.select_one("[rel=next]")["href"]))


def test_a_rollback_that_is_overtaken_between_its_pages_starts_again_and_says_by_whom(long_change):
    user = User(long_change)
    second = next_page(user, user.open("rollback?to=1"))
    assert ("Page 2 of 3" in words(second), second.select(".since")) == (True, [])
    long_change.direct.push(2, {PROD: b"aaa: urgent\n"}, Authorship("bob", "A hotfix"))

    again = next_page(user, second)

    assert "Page 1 of 3" in words(again)
    assert "Revision 3 by bob: A hotfix" in words(again.select_one(".since"))
    assert "Revision 3 by bob: A hotfix" in words(press(user, second, "Roll back", 409))
    assert "Page 2 of 3" in words(next_page(user, again))


def test_a_request_whose_effect_changes_between_its_pages_starts_again(long_change):
    long_change.direct.changes.protect("Prod", 1, "etl")
    long_change.direct.push(2, {PROD: published(long_change, DEV).encode()}, Authorship("ann", "All of it"))
    user = User(long_change)
    second = next_page(user, user.open("changes/1"))
    assert "Page 2 of 3" in words(second)
    schema = published(long_change, "schemas/app.yaml").replace("v000: {default: old}", "v000: {default: other}")
    long_change.direct.changes.protect("Prod", 0, "etl")
    long_change.publish({"schemas/app.yaml": schema})

    again = words(next_page(user, second))

    assert ("Page 1 of 3" in again, "out of date" in again) == (True, True)


def test_a_rollback_whose_choice_was_changed_shows_that_choice_first(tab, project):
    project.publish({DEV: "size: 11\n", PROD: "size: 12\n"})
    sign_in(tab, project, path="rollback?to=1")
    tab.get_by_label("Environment").select_option("Dev")
    tab.get_by_role("textbox", name="Group").fill("app")

    tab.get_by_role("button", name="Roll back").click()

    assert "Nothing was published" in tab.get_by_role("alert").inner_text()
    tab.get_by_role("textbox", name="Group").fill("")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    assert (tab.locator("h1").inner_text(), head(project)) == ("Roll Dev back to revision 1", 2)
    with tab.expect_navigation():
        tab.get_by_role("button", name="Roll back").click()
    assert (published(project, DEV), published(project, PROD)) == ("size: 10\n", "size: 12\n")
    assert project.direct.head().message == "Roll Dev back to revision 1"


def test_an_approval_that_still_does_what_its_button_says_is_taken(project):
    project.direct.changes.protect("Prod", 3, "etl")
    project.direct.push(1, {PROD: b"size: 11\n"}, Authorship("ann", "Grow"))
    user = User(project)
    page = user.open("changes/1")
    project.direct.changes.approve(1, None, "bob")

    assert "2 of 3 given" in words(press(user, page, "Approve"))


def test_approve_and_publish_does_not_merely_approve_once_an_approval_has_lapsed(project):
    project.direct.changes.protect("Prod", 2, "etl")
    project.direct.push(1, {PROD: b"size: 11\n"}, Authorship("ann", "Grow"))
    bob, user = User(project, project.new_token("approver", name="bob")), User(project)
    press(bob, bob.open("changes/1"), "Approve")
    page = user.open("changes/1")
    project.direct.admin.revoke_token("bob", "etl")

    assert "0 of 2 given" in words(press(user, page, "Approve and publish", 409))


def test_a_scoped_token_is_told_only_about_its_scope(project):
    project.direct.changes.protect("Prod", 1, "etl")
    project.publish({"environments/Dev/jobs/send.yaml": "size: 3\n"})

    changes = words(User(project, project.new_token("viewer", environments=["Dev"])).open("changes").main)
    value = words(User(project, project.new_token("viewer", jobs=["load"])).open(SIZE).main)

    assert "Nothing within your scope waits for approval" in changes
    assert "None of your environments (Dev) is protected." in changes
    assert "No job or customer within your scope overrides it" in value


def test_a_save_that_a_rollout_hides_says_so_first(project):
    project.publish({"environments/Dev/rollouts/big.yaml": "set: {app.size: 99}\nstages: [{from: 2020-01-01T00:00Z}]"})
    user, before = User(project), head(project)

    preview = press(user, user.open(SIZE), "Save", text="11")

    assert "edit the rollout, or finish or cancel it" in words(preview.main)
    assert head(project) == before


def test_a_rollback_from_a_jobs_history_is_only_for_that_job(project):
    load, send = (f"environments/Prod/jobs/{job}.yaml" for job in ("load", "send"))
    project.publish({load: "batch_size: 2\n", send: "batch_size: 2\n"})
    user = User(project)
    link = user.open("history?job=load").find("a", string="Roll back to 1…")["href"]

    preview = user.open(link.rpartition("/")[2])
    press(user, preview, "Roll back")

    assert words(preview.h1) == "Roll job load back to revision 1"
    assert {load, send}.intersection(project.direct.tree(3)) == {send}
