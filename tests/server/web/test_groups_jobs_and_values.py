"""The pages of groups, jobs and values, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup

from configsvc.commands.shared.stores import stored
from configsvc.model.revisions import Authorship
from tests.support import state
from tests.support.forms import filled, parsed
from tests.support.servers import CANARY
from tests.support.sign_in import signed_in

DB = "environments/Prod/db.yaml"
FILES = {
    "schemas/db.yaml": """
        description: The ledger's database
        variables:
          host: {per_environment: true, description: Where it listens}
          low: {type: int, default: 1}
          high: {type: int, default: 4, max: 100}
          password: {secret: true}
          url: {default: {template: "db://${host}/${high}"}}
          note: {required: false}
          day: {type: date, format: "%d/%m/%Y", required: false}
          tags: {type: list, default: [a]}
          extra: {type: json, required: false}
          folder: {default: /tmp}
        rules:
          - {check: low <= high, message: Low is above high}
        """,
    "schemas/jobs/load.yaml": "uses: [db]\nvariables:\n  month: {parameter: true}\n",
    "schemas/jobs/other.yaml": "uses: [db]\n",
    DB: "# Ask operations first.\nhost: prod.example   # the big one\nhigh: 10\npassword: {env: SERVER_SECRET}\n",
    "environments/Prod/jobs/load.yaml": "high: 20\n",
    "environments/Prod/jobs/other.yaml": "high: 77\n",
    "environments/Prod/customers/acme.yaml": "db.note: for-acme\n",
    "environments/Stage.yaml": "extends: Prod\n",
    "environments/Stage/db.yaml": "host: stage.example\npassword: {vault: secret/stage#pw}\n",
}


@pytest.fixture
def project(server):
    return server.project().publish(FILES).allow("Prod", "env:SERVER_SECRET")


class User:
    def __init__(self, project, token=None):
        self.browser, self.root = signed_in(project, token), f"/ui/{project.name}/"

    def open(self, path, status=200):
        return _parsed(self.browser.get(self.root + path), status)

    def save(self, path, status=200, base=1, **fields):
        """Also confirms the preview, if there is one."""
        form = {"csrf": self.browser.csrf, "base": base} | fields
        reply = self.browser.post(f"{self.root}values/{path}", data=form)
        if (page := parsed(reply)).select(".preview"):
            reply = filled(page, "Remove" if "remove" in fields else "Save").send(self.browser)
        return _parsed(reply, status)


def _parsed(reply, status):
    assert reply.status_code == status, reply.text
    assert CANARY not in reply.text
    return BeautifulSoup(reply.text, "html.parser")


def words(element):
    return " ".join(element.get_text().split())


def grid(page):
    return {row.code.text: [words(cell) for cell in row("td")] for row in page.select("tbody tr")}


def published(project, path=DB):
    return stored(project.direct, project.direct.head().number).documents.read(path).decode()


def test_the_grid_says_in_words_where_each_cell_comes_from(project):
    rows = grid(User(project).open("groups/db"))

    assert rows["host"] == ["prod.example", "stage.example"]
    assert rows["day"] == ["∅ missing, optional"] * 2
    assert rows["low"] == ["1 default", "1 default"]
    assert rows["high"] == [
        "10 ▲ overridden by job load; job other",
        "10 ↳ from Prod ▲ overridden by job load; job other",
    ]
    assert rows["password"] == ["env:SERVER_SECRET secret", "vault:secret/stage#pw secret"]
    assert rows["url"][1] == "db://stage.example/10 default computed"


def test_a_childs_own_value_ends_its_parents_overrides(project):
    project.publish({"environments/Stage/db.yaml": FILES["environments/Stage/db.yaml"] + "high: 5\n"})

    assert grid(User(project).open("groups/db"))["high"][1] == "5"


@pytest.mark.parametrize(
    ("asked", "found"),
    [("HOST", ["db.host", "db.url"]), ("listens", ["db.host"]), ("for-acme", ["db.note"]), ("<b>", []), ("", [])],
)
def test_search_covers_names_descriptions_and_values(project, asked, found):
    assert [link.text for link in User(project).open(f"search?q={asked}").select("tbody th a")] == found


def test_a_jobs_value_opens_to_where_it_came_from(project):
    page = User(project).open("jobs/load?env=Stage&customer=acme")

    assert words(page.select_one("#high summary")) == "high 20 job override ↳ from Prod"
    steps = [words(step) for step in page.select("#high dd")]
    assert [step.split()[-1] for step in steps] == [
        "environments/Prod/jobs/load.yaml:1",
        f"{DB}:3",
        "schemas/db.yaml:5",
    ]
    assert [step.split()[0] for step in steps[1:]] == ["10", "4"]
    assert "db.host = stage.example db.high = 20" in words(page.select_one("#url"))
    assert "for-acme customer override" in words(page.select_one("#note summary"))
    assert "given by each run" in words(page.select_one("#month summary"))


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("groups/bd", 'There is no group "bd"'),
        ("jobs/lod", 'Did you mean "load"?'),
        ("jobs/load?env=Prod&customer=nobody", "There is no customer “nobody” in Prod"),
        ("values/db.host?env=Prd", 'Did you mean "Prod"?'),
        ("nowhere", "Not found"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(project, path, said):
    assert said in words(User(project).open(path, 404).main)


def test_a_new_project_says_how_to_start(server):
    assert "ctx push" in words(User(server.project()).open("").main)


def test_a_save_changes_one_value_and_keeps_the_comments(project):
    page = User(project).save("db.host?env=Prod", text="new.example", message="Moved")

    assert "Published as revision 2" in words(page.main)
    assert published(project) == FILES[DB].replace("prod.example", "new.example")
    assert (project.direct.head().author, project.direct.head().message) == ("admin", "Moved")


@pytest.mark.parametrize(
    ("name", "fields", "line"),
    [
        ("folder", {"kind": "template", "text": "/${host}"}, 'folder: {template: "/${host}"}'),
        ("low", {"kind": "expr", "text": "high - 1"}, "low: {expr: high - 1}"),
        ("note", {"kind": "vault", "text": "kv/a#b", "version": "3"}, "note: {vault: kv/a#b, version: 3}"),
        ("note", {"kind": "env", "text": "NOTE", "fallback": "a, b"}, 'note: {env: NOTE, default: "a, b"}'),
        ("note", {"kind": "env", "text": "NOTE", "fallback": '""'}, 'note: {env: NOTE, default: ""}'),
        ("note", {"kind": "file", "text": "/etc/note"}, "note: {file: /etc/note}"),
        ("note", {"kind": "literal", "text": "{env: X}"}, 'note: {literal: "{env: X}"}'),
        ("note", {"kind": "null", "text": ""}, "note: null"),
        ("day", {"kind": "plain", "text": "03/04/2026"}, "day: 03/04/2026"),
        ("tags", {"kind": "plain", "text": "[x, y]"}, "tags: [x, y]"),
        ("extra", {"kind": "plain", "text": '{a: "1", b: 1}'}, 'extra: {a: "1", b: 1}'),
    ],
)
def test_each_kind_is_written_and_comes_back_into_the_form(project, name, fields, line):
    form = User(project).save(f"db.{name}?env=Prod", **fields).select_one("form.edit")

    assert published(project) == f"{FILES[DB]}{line}\n"
    shown = {field["name"]: field.get("value") for field in form("input")}
    shown |= {"kind": form.select_one("[selected]")["value"], "text": form.textarea.text.removeprefix("\n")}
    assert fields.items() <= shown.items()


def test_an_override_is_changed_as_its_file_spells_it_and_can_be_removed(project):
    user, file = User(project), "environments/Prod/jobs/load.yaml"

    user.save("db.high?env=Prod&job=load", text="30")
    assert published(project, file) == "high: 30\n"
    page = user.save("db.high?env=Prod&job=load", base=2, remove="true")
    assert (published(project, file), words(page.select_one(".now"))) == ("", "10")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("high", "many", "Expected a whole number"),
        ("high", "101", "100"),
        ("low", "50", "Low is above high"),
        ("note", "${host}", 'Choose the kind "Template"'),
        ("note", "{env: HOME}", "written like another kind"),
        ("host", "new\r\n", "line break"),
    ],
)
def test_a_bad_value_stays_in_its_field_with_the_error_beside_it(project, name, text, said):
    field = User(project).save(f"db.{name}?env=Prod", 422, text=text).select_one(".field")

    assert said in words(field.select_one("#problems"))
    assert field.textarea.text.split() == text.split()
    assert project.direct.head().number == 1


def test_a_value_that_outgrows_its_file_is_refused(project):
    assert User(project).save("db.note?env=Prod", 422, text="\x01" * 250_000).select_one("#problems")


@pytest.mark.parametrize("kind", ["plain", "literal", "template", "expr", "vault", "env"])
def test_a_secret_typed_into_the_form_is_refused_and_never_sent_back(project, kind):
    page = User(project).save("db.password?env=Prod", 422, kind=kind, text=CANARY, fallback=CANARY, version=CANARY)

    assert page.select_one("#problems")
    assert project.direct.head().number == 1


def test_saves_of_different_variables_from_one_revision_are_all_kept(project):
    edits = {"host": "h2", "note": "n2", "folder": "f2", "low": "2"}
    with ThreadPoolExecutor(len(edits)) as pool:
        list(pool.map(lambda name: User(project).save(f"db.{name}?env=Prod", text=edits[name]), edits))

    assert all(f"{name}: {text}" in published(project) for name, text in edits.items())


def test_a_stale_save_of_the_same_variable_shows_both_and_waits(project):
    user = User(project)
    user.save("db.high?env=Prod", text="11")

    mended_later = user.save("db.high?env=Prod", 422, text="many").select_one("[name=base]")["value"]
    page = user.save("db.high?env=Prod", 409, mended_later, text="12")

    assert [cell.code.text for cell in page.select(".warn dd")] == ["11", "12"]
    assert "high: 11" in published(project)
    user.save("db.high?env=Prod", base=page.select_one("[name=base]")["value"], text="12")
    assert "high: 12" in published(project)


def test_edits_of_a_protected_environment_wait_side_by_side(project):
    project.direct.changes.protect("Prod", 1, "etl")
    user = User(project)

    for number, name in enumerate(("host", "note"), 1):
        assert user.save(f"db.{name}?env=Prod", text="new").h1.text == f"Change request {number}"

    assert project.direct.head().number == 1
    assert [project.direct.changes.get(number).state for number in (1, 2)] == ["open", "open"]


def test_a_viewer_gets_no_form_and_cannot_save(project):
    viewer = User(project, project.new_token("viewer"))

    assert not viewer.open("values/db.host?env=Prod").select("form.edit, nav a[href$=access]")
    viewer.save("db.host?env=Prod", 403, text="x")


def test_a_token_for_one_environment_sees_nothing_of_another(project):
    User(project).open("search?q=prod")
    user = User(project, project.new_token("editor", environments=["Stage"]))

    rows = grid(user.open("groups/db"))
    assert rows["host"] == ["stage.example"]
    assert rows["high"] == rows["url"] == ["depends on an environment outside your scope"]
    assert not user.open("search?q=prod.example").select("tbody tr")
    user.open("values/db.host?env=Prod", 403)
    user.save("db.host?env=Stage", text="mine")
    assert "host: mine" in published(project, "environments/Stage/db.yaml")


def test_a_token_for_one_job_sees_and_changes_only_its_overrides(project):
    user = User(project, project.new_token("editor", jobs=["load"]))

    assert grid(user.open("groups/db"))["high"][0] == "10 ▲ overridden by job load"
    assert not user.open("search?q=77").select("tbody tr")
    assert not user.open("values/db.high?env=Prod").select("form.edit")
    user.open("jobs/other", 404)
    user.save("db.high?env=Prod&job=load", text="21")
    assert published(project, "environments/Prod/jobs/load.yaml") == "high: 21\n"


def test_a_long_list_comes_in_pages(server):
    files = {f"schemas/g{n:02}.yaml": "variables:\n  x: {default: 1}\n" for n in range(60)}
    user = User(server.project().publish(files | {"environments/Prod.yaml": "description: x\n"}))

    assert [len(user.open(f"?page={page}").select("tbody tr")) for page in (1, 2, 99, "x")] == [50, 10, 10, 50]


@pytest.mark.parametrize("kind", ["env", "file"])
def test_a_password_pasted_as_a_place_is_refused(project, kind):
    page = User(project).save("db.password?env=Prod", 422, kind=kind, text="hunter2!S3")

    assert ("hunter2" in str(page), project.direct.head().number) == (False, 1)


@pytest.mark.parametrize("typed", ["HUNTER2", "Summer2026", "SERVER"])
def test_a_password_shaped_like_a_name_is_refused(project, typed):
    page = User(project).save("db.password?env=Stage", 422, kind="env", text=typed)

    assert (page.textarea.text.strip(), project.direct.head().number) == ("", 1)
    assert "may be the secret itself" in page.select_one("#problems").text
    assert not page.select_one("[name=new_name]").has_attr("checked")


def test_a_secrets_os_variable_is_one_in_use_or_is_confirmed(project):
    user, stage = User(project), "environments/Stage/db.yaml"

    user.save("db.password?env=Stage", kind="env", text="SERVER_SECRET")
    assert "{env: SERVER_SECRET}" in published(project, stage)
    user.save("db.password?env=Stage", base=2, kind="env", text="STAGE_PASSWORD", new_name="true")
    assert "{env: STAGE_PASSWORD}" in published(project, stage)


@pytest.mark.parametrize("path", ["/run/secrets/db", "./db.txt", "C:\\keys\\db", "\\\\host\\keys\\db"])
def test_a_stale_form_of_a_secret_is_not_sent_back(project, path):
    user = User(project)
    user.save("db.password?env=Prod", kind="file", text=path)

    assert "HUNTER2" not in str(user.save("db.password?env=Prod", 409, kind="env", text="HUNTER2"))


def test_a_value_names_the_requests_that_it_replaces_or_leaves_open(project):
    project.direct.changes.protect("Prod", 1, "root")
    user = User(project)
    user.save("db.high?env=Prod", text="11")

    assert "replaces your change request 1" in user.save("db.high?env=Prod", text="12").text
    notice = user.save("db.high?env=Prod", text="10").select_one(".waiting").text
    assert "Change request 2" in notice
    assert "Withdraw" in notice
    assert not user.open("values/db.low?env=Prod").select(".waiting")


def test_a_literal_that_became_secret_is_masked_on_older_pages(server):
    schema = "variables:\n  pw: {secret: %s}\n  url: {default: {template: 'db://${pw}'}}\n  port: {default: p1}\n"
    project = server.project().publish({"schemas/db.yaml": schema % "false", DB: "pw: hunter1\n"})
    project.direct.changes.protect("Prod", 1, "root")
    project.direct.push(1, {DB: b"pw: hunter2\nport: p2\n"}, Authorship("ann", "Another"))
    project.direct.changes.approve(1, None, "bob")
    project.direct.changes.protect("Prod", 0, "root")
    user, older = User(project), ["history/2", "changes/1", "compare?old_at=1&new_at=2"]
    assert all("hunter" in user.open(path).text for path in older)
    project.publish({"schemas/db.yaml": schema % "true", DB: "pw: {env: PW}\n"})

    for path in [*older, "history/1", "history/3", "compare?old_at=1", "blame/db", "rollback?to=1"]:
        assert "hunter" not in user.open(path).text, path
    assert all("p2" in user.open(path).text for path in older)


def test_a_job_shows_its_stored_state_and_marks_starting_values(server):
    project = server.project().publish(state.FILES)
    state.save(project.direct.state, last_id=7, cursor="<b>x</b>")
    state.save(project.direct.state, state.LOAD._replace(customer="acme"), last_id=8)
    user = User(project, project.new_token("viewer"))

    page = user.open("jobs/load?env=Production")

    assert {name: cells[0] for name, cells in grid(page).items()} == {
        "cursor": "<b>x</b> current",
        "last_id": "7 current",
        "until": "2020-01-01T00:00:00 starting",
    }
    assert "0 starting value" in words(page.select_one("#last_id summary"))
    assert "from a starting value" in words(page.select_one("#label summary"))
    assert grid(user.open("jobs/load?env=Production&customer=acme"))["last_id"][0] == "8 current"
    assert "only the starting value" in words(user.open("values/job.last_id?env=Production&job=load"))
