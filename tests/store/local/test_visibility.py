"""What a scoped token can learn and change, over HTTP."""

from http.client import HTTPConnection
from urllib.parse import quote

import pytest

from configsvc.documents.contents import PARTIAL
from configsvc.model.revisions import Authorship
from tests.store.estate import DEV, DEVELOPMENT, PROD, SCHEMA, codes, published, push

ENVIRONMENTS_WORDS = ("prodword", "hiddenenv", "hiddenword", "otherjobword", "othercustomer", "acme")
SCOPES = [
    pytest.param(DEVELOPMENT, ENVIRONMENTS_WORDS, id="environment"),
    pytest.param({"jobs": ["load"]}, ("otherjob",), id="job"),
    pytest.param({"customers": ["acme"]}, ("othercustomer",), id="customer"),
]


@pytest.fixture
def developer(hosted):
    return hosted.new_token("editor", **DEVELOPMENT)


@pytest.mark.parametrize(("scope", "words"), SCOPES)
def test_nothing_that_can_be_read_tells_of_the_rest(hosted, scope, words):
    store, before = hosted.direct, published(hosted)
    changes = {path: text.replace("word", "word2").encode() for path, text in before.items()} | {DEV: b"host: dev\n"}
    store.push(1, changes, Authorship("etl", f"Move {' '.join(words)}"))
    hosted.allow("Production", "vault:prodword/*") if scope == DEVELOPMENT else hosted.new_token(
        "viewer", name=words[0]
    )
    every_hash = [*store.tree(1).values(), *store.tree(2).values()]
    token = hosted.new_token("editor", "runner", **{"environments": ["Development", "Production"]} | scope)
    environments = ("Development", "Production", "Hiddenen")
    reads = ["head", "revision?at=1", "revisions", "revisions?group=jobs/other", "sources", "tags", "audit"]
    reads += ["revisions/1/tree", "revisions/2/tree", "diff?old=@0", "diff?old=@1", "diff?old=@1&format=markdown"]
    reads += ["diff?old=@1&job=otherjo", "diff?old=Development&new=Production"]
    for name in environments:
        reads += [f"revisions?environment={name}", f"blame?environment={name}&group=db", f"diff?old={name}@1"]
        reads += [f"environments/{name}/plan?{who}" for who in ("", "job=load", "customer=acm", "job=otherjo")]

    replies = [hosted.request("GET", path, token) for path in reads]
    replies += [hosted.request("POST", f"revisions/{n}/contents", token, json={"hashes": every_hash}) for n in (1, 2)]
    for name in (None, *environments):
        replies += [hosted.request("POST", "rollback", token, json={"at": "1", "message": "Back", "environment": name})]

    assert [(reply.url, word) for reply in replies for word in words if word in reply.text.lower()] == []
    assert "localhost" in replies[len(reads)].text
    assert all(reply.status_code in (200, 403, 404) for reply in replies)


@pytest.mark.parametrize(("scope", "words"), SCOPES)
@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({DEV: "host: dev\n"}, id="a-value"),
        pytest.param({DEV: "host: prodword.example.com\n"}, id="a-distinct-value"),
        pytest.param({"environments/Development.yaml": "extends: Hiddenen\n"}, id="a-misspelt-parent"),
        pytest.param({SCHEMA: ("pool > 1", "area == 'core' && !host.contains('customer')")}, id="a-rule-that-quotes"),
        pytest.param({SCHEMA: ("area: {default: core}", "area: {default: core, choices: [core]}")}, id="a-constraint"),
        pytest.param({SCHEMA: ("[Production]", "[Hiddenen]")}, id="a-misspelt-environment"),
        pytest.param({SCHEMA: ("  area: {default: core}\n", "")}, id="a-variable-removed"),
        pytest.param({SCHEMA: None}, id="a-schema-removed"),
    ],
)
def test_a_pushs_reply_tells_nothing_of_the_rest(hosted, scope, words, changes):
    before = published(hosted)
    changes = {path: before[path].replace(*new) if isinstance(new, tuple) else new for path, new in changes.items()}

    reply = push(hosted, hosted.new_token("editor", **scope), changes)

    assert reply.status_code in (200, 403, 422)
    assert [word for word in words if word in reply.text.lower()] == [], reply.text


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({PROD: "host: mine\n"}, id="its-file"),
        pytest.param({PROD: None}, id="removing-its-file"),
        pytest.param({PARTIAL: None}, id="calling-a-part-whole"),
        pytest.param({"environments/New/db.yaml": "host: new\n"}, id="a-new-environment"),
        pytest.param({"environments/Production.yaml": "extends: Development\n"}, id="becoming-its-parent"),
        pytest.param({"environments/Development.yaml": "extends: Production\n"}, id="becoming-its-child"),
        pytest.param({DEV: None, "environments/Renamed/db.yaml": "host: localhost\n"}, id="a-rename"),
        pytest.param({SCHEMA: ("5432", "6432")}, id="a-default"),
        pytest.param({SCHEMA: ("default: 5432", "default: {expr: \"host == 'guess' ? 1 : 5432\"}")}, id="a-probe"),
        pytest.param({SCHEMA: ("default: core", "default: {env: AREA, default: core}")}, id="a-reference"),
        pytest.param({SCHEMA: ("pool > 1", "pool > 0")}, id="a-looser-rule"),
        pytest.param({SCHEMA: ("[Production]", "[Development]"), DEV: "host: localhost\n"}, id="a-rule-moved"),
        pytest.param({SCHEMA: ("{distinct: true}", "{}")}, id="a-guard-removed"),
        pytest.param({"schemas/jobs/load.yaml": "uses: [db.host, db.pool]\n"}, id="a-jobs-uses"),
        pytest.param({"schemas/jobs/load.yaml": "uses: [db]\nload: [{file: x.txt}]\n"}, id="a-load"),
    ],
)
def test_a_developer_cannot_reach_production(hosted, developer, changes):
    before = published(hosted)
    changes = {path: before[path].replace(*new) if isinstance(new, tuple) else new for path, new in changes.items()}

    reply = push(hosted, developer, changes)

    assert (reply.status_code, published(hosted)) == (403, before)


@pytest.mark.parametrize(
    "folder",
    ["Development/../Production", "Development\\..\\Production", "Development/./", "DEVELOPMENT", "Development "],
)
def test_no_spelling_of_a_path_leads_out_of_the_scope(hosted, developer, folder):
    reply = push(hosted, developer, {f"environments/{folder}/db.yaml": "host: mine\n"})

    assert (reply.status_code in (403, 422), hosted.direct.head().number) == (True, 1)


def test_a_developer_can_add_what_exists_only_in_development(hosted, developer):
    schema = published(hosted)[SCHEMA].replace("rules:", "  trace: {default: a, environments: [Development]}\nrules:")

    assert [push(hosted, developer, {SCHEMA: text}).ok for text in (schema, schema.replace(": a,", ": b,"))] == [
        True
    ] * 2


def test_a_parent_is_changed_only_by_a_token_for_its_children_too(hosted):
    hosted.publish({"environments/Hiddenenv.yaml": "extends: Development\n"})
    change = {DEV: "host: localhost\npool: 2\n"}

    assert push(hosted, hosted.new_token("editor", **DEVELOPMENT), change).status_code == 403
    assert push(hosted, hosted.new_token("editor", environments=["Development", "Hiddenenv"]), change).ok


def test_a_push_confirms_no_guess_at_an_unseen_document(hosted, developer):
    guesses = [{PROD: published(hosted)[PROD]}, {PROD: "wrong"}, {"environments/Absent/db.yaml": None}, {PROD: None}]

    assert len({push(hosted, developer, guess).text for guess in guesses}) == 1


@pytest.mark.parametrize(
    ("asked", "status"),
    [({}, 403), ({"group": "db"}, 403), ({"environment": "Production"}, 403), ({"environment": "Development"}, 200)],
)
def test_a_rollback_stays_within_the_scope(hosted, developer, asked, status):
    hosted.publish({DEV: "host: two\n", PROD: "host: prod2\n"})

    reply = hosted.request("POST", "rollback", developer, json={"at": "1", "message": "Back", **asked})

    assert (reply.status_code, published(hosted)[PROD]) == (status, "host: prod2\n")
    assert ("localhost" in published(hosted)[DEV]) == reply.ok


@pytest.mark.parametrize(
    ("scope", "own", "other"),
    [
        ({"jobs": ["load"]}, "jobs/load", "jobs/otherjob"),
        ({"customers": ["acme"]}, "customers/acme", "customers/othercustomer"),
    ],
)
def test_a_job_or_a_customer_changes_only_its_own_overrides(hosted, scope, own, other):
    token, text = hosted.new_token("editor", **scope), "db.port: 7\n"
    tries = [{f"environments/Production/{other}.yaml": new} for new in (text, None)]
    tries += [{PROD: "host: mine\n"}, {SCHEMA: published(hosted)[SCHEMA].replace("core", "mine")}]

    assert [push(hosted, token, changes).status_code for changes in tries] == [403] * 4
    assert push(hosted, token, {f"environments/Production/{own}.yaml": text}).json()["head"]["revision"] == 2


def test_the_author_is_the_token_and_cannot_be_claimed(hosted):
    body = {"parent": 1, "message": "Mine", "changes": {DEV: "host: dev\n"}}
    token = hosted.new_token("editor", name="ann")

    assert codes(hosted.request("POST", "revisions", token, json=body | {"author": "bob"})) == ["bad-request"]
    assert hosted.request("POST", "revisions", token, json=body).json()["head"]["author"] == "ann"


def test_an_outside_name_is_refused_alike_whether_or_not_it_exists(hosted, developer):
    for path in ("blame?group=db&environment={}", "revisions?environment={}", "diff?old={}", "environments/{}/plan"):
        real, absent = (hosted.request("GET", path.format(name), developer) for name in ("Hiddenenv", "Absent"))

        assert (real.status_code, real.text) == (403, absent.text)


@pytest.mark.parametrize(
    "name",
    [
        "PRODUCTION",
        "Production%20",
        "Production%00",
        "Development%2F..%2FProduction",
        "Development%252F..%252FProduction",
        "Development/../Production",
        "Development%5C..%5CProduction",
        "Development,Production",
        quote("Product\u0131on"),
        quote("\uff30roduction"),
        quote("Development\u200b"),
    ],
)
def test_no_spelling_of_a_name_leads_out_of_the_scope(hosted, name):
    token = hosted.new_token("runner", "viewer", **DEVELOPMENT)
    paths = [f"environments/{name}/context", f"environments/{name}/plan", f"blame?group=db&environment={name}"]
    paths += [f"environments/Development/context?{kind}=../../{name}/db" for kind in ("job", "customer", "group")]

    for path in paths:
        # `requests` would tidy the path first.
        connection = HTTPConnection(hosted.server.url.removeprefix("http://"), timeout=30)
        connection.request("GET", f"/v1/projects/{hosted.name}/{path}", headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()

        assert (reply.status in (400, 403, 404), b"prodword" in reply.read()) == (True, False), path
        connection.close()


def test_an_environment_folds_for_the_scope_as_it_does_for_the_store(hosted):
    hosted.publish({"environments/Straße/db.yaml": "host: street\n"})
    token = hosted.new_token("runner", environments=["STRASSE"])

    found = [hosted.request("GET", f"environments/{name}/context", token) for name in ("straße", "\u017ftrasse")]

    assert [reply.json()["values"]["host"] for reply in found] == ["street"] * 2


def test_jobs_customers_and_projects_keep_their_letter_case(hosted, server):
    hosted.publish({"schemas/jobs/Loader.yaml": "uses: [db]\n"})
    token = hosted.new_token("runner", environments=["Production"], jobs=["Loader"], customers=["acme"])
    asked = ("job=Loader&customer=acme", "job=loader&customer=acme", "job=Loader&customer=ACME", "job=Loader")
    twin = server.project(hosted.name.upper())

    statuses = [hosted.request("GET", f"environments/Production/context?{who}", token).status_code for who in asked]

    assert statuses == [200, 403, 403, 403]
    assert (twin.request("GET", "head", hosted.token).status_code, twin.request("GET", "head").json()["head"]) == (
        401,
        None,
    )
