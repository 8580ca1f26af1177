"""What a plain HTTP client gets, brings and is refused."""

from datetime import datetime, timedelta

import pytest

from configsvc.formats import registry as formats
from configsvc.resolve.plan_json import plan_from_json, readings_from_json
from tests.server.estate import CONTEXT, FILES, LOAD, NOTIFY, audited, prod_db, refusal, unless, values, watching
from tests.support.processes import wait_until
from tests.support.servers import CANARY

PLAN, REFERENCES = "environments/Prod/plan?job=load", "environments/Prod/references"
SECRET = {"kind": "env", "target": "SERVER_SECRET"}


def test_a_context_is_typed_json_that_nobody_may_store(project):
    reply = project.request("GET", "environments/prod/context?job=load")

    assert reply.text == (
        f'{{"project":"{project.name}","environment":"Prod","revision":1,'
        '"values":{"host":"prod","password":null,"port":5432,"ratio":0.10},"secrets":["password"]}\n'
    )
    assert reply.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("format", formats.WRITABLE)
def test_a_format_gives_the_bytes_of_an_export(project, folder, format):
    direct = {"CTX_DATABASE_URL": project.server.database_url, "CTX_PROJECT": project.name}
    project.publish({"schemas/jobs/load.yaml": "uses: [db.host, db.ratio]"})
    options = ["--env=Prod", "--job=load", f"--format={format}", "--prefix=x_", "--upper", "--reveal"]

    reply = project.request("GET", f"{LOAD}&format={format}&prefix=x_&upper=true")

    assert reply.text == folder.ok("export", *options, env=direct).out


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        pytest.param("environments/Nope/context", (404, "unknown-environment"), id="no-such-environment"),
        pytest.param(f"{CONTEXT}?job=lod", (404, "unknown-job"), id="misspelt-job"),
        pytest.param(f"{LOAD}&at=9", (404, "unknown-revision"), id="no-such-revision"),
        pytest.param(f"{CONTEXT}?jbo=load", (400, "bad-request"), id="misspelt-parameter"),
        pytest.param(f"{CONTEXT}?job=", (400, "bad-request"), id="unset-shell-variable"),
        pytest.param(f"{LOAD}&job=notify", (400, "bad-request"), id="two-jobs"),
        pytest.param(f"{LOAD}&job=load", (400, "bad-request"), id="job-twice"),
        pytest.param(f"{LOAD}&set={CANARY}=1", (422, "unknown-variable"), id="secret-with-an-equals-sign"),
        pytest.param(f"{LOAD}&group=db", (400, "bad-request"), id="job-and-group"),
        pytest.param(f"{CONTEXT}?instance=i", (400, "bad-request"), id="instance-alone"),
        pytest.param(f"{LOAD}&{CANARY}", (400, "bad-request"), id="stray-secret"),
        pytest.param(f"{LOAD}&set={CANARY}", (400, "bad-request"), id="set-without-a-name"),
        pytest.param(f"{LOAD}&wait=nan", (400, "bad-request"), id="wait-is-no-number"),
        pytest.param(f"{LOAD}&format=xml", (400, "bad-request"), id="unknown-format"),
        pytest.param(f"{LOAD}&set=host=%FF", (400, "bad-request"), id="not-utf-8"),
        pytest.param(f"{LOAD}&set=password={CANARY}", (400, "secret-in-url"), id="secret-in-url"),
        pytest.param(f"{LOAD}&set=prot=1", (422, "unknown-variable"), id="misspelt-variable"),
        pytest.param(f"{LOAD}&set=host={'x' * 17000}", (414, "url-too-long"), id="long-url"),
        pytest.param("nothing", (404, "unknown-route"), id="no-such-route"),
    ],
)
def test_a_bad_request_is_refused_without_its_input(project, path, expected):
    reply = project.request("GET", path)

    assert refusal(reply) == expected
    assert CANARY not in reply.text


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(f'{{"set": "{CANARY}"}}', 400, id="wrong-shape"),
        pytest.param(f'{{"env": {{"{CANARY}": 1}}}}', 400, id="secret-as-a-key"),
        pytest.param(f"password={CANARY}", 400, id="not-json"),
        pytest.param('{"set": {"host": "\\ud800"}}', 400, id="not-unicode"),
        pytest.param(b'{"set":{"host":[' + b"[1]," * 700_000 + b"1]}}", 413, id="too-many-values"),
        pytest.param(b'{"files":{"a//b":"1","a/b":"2"}}', 400, id="one-file-twice"),
        pytest.param(b" " * (4 * 2**20 + 1), 413, id="too-large"),
        pytest.param(iter([b" " * 2**20] * 4 + [b" "]), 413, id="too-large-in-chunks"),
    ],
)
def test_a_bad_body_is_refused_without_its_input(project, body, status):
    reply = project.request("POST", LOAD, data=body)

    assert refusal(reply)[0] == status
    assert CANARY not in reply.text


def test_an_empty_project_says_so(server):
    assert refusal(server.project().request("GET", LOAD)) == (404, "nothing-published")


def test_a_token_works_only_in_its_project_and_while_it_lasts(project):
    brief, revoked = project.new_token("admin", life=timedelta(microseconds=1)), project.new_token("admin", name="old")
    assert project.request("GET", LOAD, revoked).ok
    project.direct.admin.revoke_token("old", "etl")

    for token in ("", "ctx_wrong", project.server.project().token, brief, revoked):
        assert refusal(project.request("GET", LOAD, token)) == (401, "unauthenticated")


def test_a_kept_answer_goes_only_to_those_who_may_have_it(project):
    project.publish(prod_db("port: 1"))
    others = [
        project.new_token("viewer"),
        project.new_token("runner", environments=["Dev"]),
        project.new_token("runner", environments=["Prod"], jobs=["notify"]),
    ]
    for path in (LOAD, f"{LOAD}&at=1"):
        held = unless(project.request("GET", path))
        assert [project.request("GET", path, token, headers=held).status_code for token in others] == [403] * 3


def test_posted_values_win_keep_their_digits_and_are_not_kept(project):
    body = f'{{"set": {{"password": "{CANARY}", "ratio": 0.1000000000000000000001}}}}'

    reply = project.request("POST", f"{LOAD}&set=port=1", data=body)

    assert f'"password":"{CANARY}","port":1,"ratio":0.1000000000000000000001' in reply.text
    assert values(project.request("GET", LOAD))["password"] is None


def test_the_servers_own_variables_are_read_only_while_allowed(project):
    project.publish(prod_db("password: {env: SERVER_SECRET}", "port: {env: SERVER_FOLDER, default: 7}"))
    project.allow("Dev", "env:*")
    assert values(project.request("GET", LOAD)) == {"host": "prod", "password": None, "port": 7, "ratio": 0.1}
    assert values(project.request("POST", LOAD, json={"env": {"SERVER_SECRET": "mine"}}))["password"] == "mine"

    project.allow("Prod", "env:SERVER_SECRET")
    assert values(project.request("GET", LOAD))["password"] == CANARY

    project.direct.admin.disallow("Prod", ["env:SERVER_SECRET"], "etl")
    assert values(project.request("GET", f"{LOAD}&at=2"))["password"] is None
    assert values(project.request("GET", LOAD))["password"] is None


@pytest.mark.parametrize(
    ("source", "named", "body"),
    [
        ("{env: SERVER_SECRET}", "SERVER_SECRET", {"env": {"SERVER_SECRET": "x"}}),
        ("{file: server.log}", "server.log", {"files": {"server.log": "x\n"}}),
        ("{file: '${env:SERVER_FOLDER}/a'}", "SERVER_FOLDER", {"env": {"SERVER_FOLDER": "/r"}, "files": {"/r/a": "x"}}),
        ("{file: '${env:SERVER_FOLDER}/a'}", "SERVER_FOLDER", {"files": {"${env:SERVER_FOLDER}/a": "x"}}),
        ("{vault: secret/a#b}", "secret/a#b", {"set": {"host": "x"}}),
    ],
)
def test_a_reference_that_is_not_allowed_is_the_runners_to_bring(project, source, named, body):
    project.publish({"environments/Prod/db.yaml": f"host: {source}"})

    missing = project.request("GET", LOAD)

    assert missing.status_code == 422
    assert named in missing.json()["detail"]
    assert "/srv/talend" not in missing.text
    assert values(project.request("POST", LOAD, json=body))["host"] == "x"


def test_an_allowed_file_is_read_again_when_it_changes(project, tmp_path):
    (file := tmp_path / "password").write_text("old\n")
    project.publish(prod_db(f"password: {{file: {file}}}")).allow("Prod", f"file:{tmp_path}/*")

    with watching(project, LOAD) as watcher:
        file.write_text(CANARY)
        assert values(watcher.result())["password"] == CANARY


def test_a_loaded_file_takes_a_post(project):
    project.publish({"environments/Prod.yaml": "load: [{file: /etc/ctx.properties, optional: true}]"})

    assert refusal(project.request("GET", LOAD)) == (422, "load-needs-post")
    assert values(project.request("POST", LOAD))["port"] == 5432
    assert values(project.request("POST", LOAD, json={"files": {"/etc/ctx.properties": "port=9"}}))["port"] == 9


@pytest.mark.parametrize(
    ("change", "port"),
    [
        pytest.param(prod_db("port: 1"), 1, id="edited-values"),
        pytest.param({"environments/Prod/jobs/load.yaml": "port: 2"}, 2, id="new-override"),
        pytest.param({"schemas/db.yaml": "variables: {host: {}, port: {required: false}}"}, "9", id="schema"),
        pytest.param({"environments/Base/db.yaml": "host: base\nport: 4"}, 4, id="parents-values"),
        pytest.param({"environments/Prod.yaml": ""}, 5432, id="no-more-parent"),
    ],
)
def test_the_next_fetch_sees_a_push_even_after_others_that_changed_nothing(project, change, port):
    project.publish({"environments/Prod.yaml": "extends: Base", "environments/Base/db.yaml": "host: base\nport: 9"})
    assert values(project.request("GET", LOAD))["port"] == 9

    for files in (change, {"environments/Prod/mail.yaml": "relay: two"}):
        project.publish(files).request("GET", NOTIFY)

    assert values(project.request("GET", LOAD))["port"] == port
    assert values(project.request("GET", f"{LOAD}&at=2"))["port"] == 9


def test_an_edited_schema_reaches_those_who_use_it_or_compute_from_it(project):
    project.publish({"schemas/mail.yaml": "variables: {relay: {default: x}, via: {default: {template: '${db.port}'}}}"})
    assert (values(project.request("GET", LOAD))["port"], values(project.request("GET", NOTIFY))["via"]) == (
        5432,
        "5432",
    )

    project.publish({"schemas/db.yaml": FILES["schemas/db.yaml"].replace("5432", "7")})
    assert (values(project.request("GET", LOAD))["port"], values(project.request("GET", NOTIFY))["via"]) == (7, "7")

    project.publish({"schemas/jobs/load.yaml": "uses: [db.port]"})
    assert values(project.request("GET", LOAD)) == {"port": 7}


@pytest.mark.parametrize("path", [LOAD, PLAN])
def test_an_etag_follows_the_context_and_not_the_revision(project, path):
    first = project.request("GET", path)
    project.publish({"environments/Prod/mail.yaml": "relay: two"})

    assert project.request("GET", f"{path}&wait=0.01", headers=unless(first)).status_code == 304
    assert project.request("GET", path, headers={"If-None-Match": f'"a", W/{first.headers["ETag"]}'}).status_code == 304
    assert project.request("GET", path, headers={"If-None-Match": first.headers["ETag"].strip('"')}).status_code == 304
    assert project.request("GET", path).json()["revision"] == 2
    assert project.publish(prod_db("port: 1")).request("GET", path, headers=unless(first)).status_code == 200


def test_an_etag_is_keyed(project):
    twin = project.server.project().publish(project.direct.open_revision(1).snapshot.contents)
    one, other = (each.request("GET", f"{LOAD}&format=json") for each in (project, twin))

    assert one.content == other.content
    assert one.headers["ETag"] != other.headers["ETag"]


def test_a_watcher_hears_only_of_its_own_context(project):
    with watching(project, LOAD) as load:
        with watching(project, NOTIFY) as notify:
            project.publish({"environments/Prod/mail.yaml": "relay: two"})
            assert values(notify.result()) == {"relay": "two"}
        project.publish(prod_db("port: 1"))
        assert (load.result().json()["revision"], values(load.result())["port"]) == (3, 1)


def test_a_revoked_token_ends_its_wait(project):
    with watching(project, LOAD, project.new_token("runner", name="w", environments=["Prod"])) as watcher:
        project.direct.admin.revoke_token("w", "etl")
        assert refusal(watcher.result()) == (401, "unauthenticated")


def test_the_time_is_not_served_stale(project):
    project.publish({"schemas/jobs/notify.yaml": "variables: {now: {type: datetime, default: {expr: run.now}}}"})
    first = datetime.fromisoformat(values(project.request("GET", NOTIFY))["now"])
    wait_until(lambda: datetime.now(first.tzinfo) > first + timedelta(seconds=1.01), "the next second")

    assert datetime.fromisoformat(values(project.request("GET", NOTIFY))["now"]) > first


def test_a_plan_holds_no_secret_and_says_what_the_server_will_read(project):
    project.publish(prod_db("password: {env: SERVER_SECRET}", "port: {env: PORT}")).allow("Prod", "env:SERVER_*")

    reply = project.request("GET", PLAN)

    assert CANARY not in reply.text
    assert (plan_from_json(reply.json()["plan"]).revision, reply.json()["served"]) == (2, [SECRET])


@pytest.mark.parametrize("role", ["viewer", "editor", "approver"])
def test_only_a_runner_gets_a_plan(project, role):
    reply = project.request("GET", PLAN, project.new_token(role))

    assert refusal(reply) == (403, "forbidden")
    assert "ctx show" in reply.text


def test_references_are_read_only_if_in_the_plan_and_allowed(project):
    project.publish(prod_db("password: {env: SERVER_SECRET}", "port: {env: SERVER_PORT}", "ratio: {env: HOME}"))
    project.allow("Prod", "env:SERVER_*")

    def read(*targets, token=None, **body):
        wanted = [{"kind": "env", "target": target} for target in targets]
        return project.request(
            "POST", REFERENCES, token, json={"job": "load", "revision": 2, "references": wanted} | body
        )

    secret, unset = readings_from_json(read("SERVER_SECRET", "SERVER_PORT").json()["readings"]).values()
    refused = [
        read("HOME"),
        read("SERVER_FOLDER"),
        read("SERVER_SECRET", job="notify"),
        read("SERVER_SECRET", revision=1),
        read("SERVER_SECRET", token=project.new_token("editor")),
    ]

    assert (secret.reveal(), unset.code) == (CANARY, "env-unset")
    assert [refusal(reply) for reply in refused] == [(403, "forbidden")] * 5


def test_fetches_and_refusals_are_counted_with_names_and_never_values(project):
    token = project.new_token("runner", name="cron", environments=["Prod"])
    for _ in range(3):
        project.request("POST", LOAD, token, json={"set": {"password": CANARY}})
    project.request("GET", f"{PLAN}&overridden=port&overridden={CANARY}", token)
    project.request("GET", f"environments/Dev/context?job={token}", token)
    project.request("GET", LOAD, CANARY)

    fetches, refusals = audited(project, "fetch", 4), audited(project, "denied", 2)

    assert {(e.actor, e.environment, e.job, e.revision, e.time.second) for e in fetches} == {
        ("cron", "Prod", "load", 1, 0)
    }
    assert {(e.detail["what"], *e.detail["overridden"]) for e in fetches} == {
        ("context", "db.password"),
        ("plan", "db.port"),
    }
    assert sum(entry.times for entry in fetches) == 4
    assert {(e.actor, e.environment, e.job) for e in refusals} == {
        ("cron", "Dev", None),
        ("(unknown token)", None, None),
    }


def test_a_failed_fetch_is_counted_with_what_is_valid_of_its_selection(project):
    for path in (f"{LOAD}&set=port=x", f"{CONTEXT}?job=nope", "environments/Nope/context"):
        project.request("GET", path)

    assert {(e.environment, e.job) for e in audited(project, "failed", 3)} == {
        ("Prod", "load"),
        ("Prod", None),
        (None, None),
    }


def test_lists_count_each_name_once_and_are_capped(project):
    def read(groups):
        return project.request("POST", REFERENCES, json={"groups": groups, "revision": 1, "references": []})

    assert (read(["db"] * 1000).status_code, read(["db"] * 1001).status_code) == (200, 400)
    assert [entry.detail["groups"] for entry in audited(project, "fetch", 1)] == [["db"]]


def test_punctuation_in_a_text_does_not_count_as_values(project):
    text = '",[' * 60_000 + "\\"

    assert values(project.request("POST", LOAD, json={"set": {"host": text}}))["host"] == text


def test_a_posted_file_is_read_under_any_spelling_of_its_path_or_refused(project):
    project.publish({"environments/Prod.yaml": "load: [{file: '${env:T}/x.properties', optional: true}]"})

    def post(path):
        return project.request("POST", LOAD, json={"env": {"T": "/opt/t/"}, "files": {path: "port=9"}})

    assert [values(post(path))["port"] for path in ("/opt/t/x.properties", "/opt/t//./x.properties")] == [9, 9]
    assert refusal(post("x.properties")) == (422, "input-unread")
    assert "${env:T}/x.properties" in post("x.properties").json()["detail"]


@pytest.mark.parametrize(
    "body",
    [{"env": {"SERVER_SECRET": "x"}}, {"env": {"SERVER_FOLDER": "/r"}}, {"files": {"${env:SERVER_FOLDER}/a": "1"}}],
)
def test_an_input_that_an_allowance_overrules_is_refused(project, body):
    project.publish(prod_db("password: {env: SERVER_SECRET}", "port: {file: '${env:SERVER_FOLDER}/a'}"))
    project.allow("Prod", "env:SERVER_*", "file:/srv/talend/*")

    assert refusal(project.request("POST", LOAD, json=body)) == (422, "input-overruled")


def test_a_relative_file_is_not_read_from_where_the_server_was_started(project):
    project.publish(prod_db("password: {file: server.log}")).allow("Prod", "file:*")

    assert refusal(project.request("GET", LOAD)) == (422, "relative-path")


def test_refusals_speak_of_parameters_and_name_what_is_wrong(project):
    project.publish({"schemas/jobs/notify.yaml": "variables: {day: {parameter: true}}"})
    project.publish(prod_db("password: {vault: secret/a#b}")).allow("Prod", "vault:secret/*")

    missing, no_vault = project.request("GET", NOTIFY).json(), project.request("GET", LOAD)

    assert "day" in missing["detail"]
    assert missing["problems"][0]["hint"] == "Give it with set=day=VALUE."
    assert "`jbo`" in project.request("GET", f"{CONTEXT}?jbo=load").json()["detail"]
    assert no_vault.json()["problems"][0]["hint"].startswith("Start the server with VAULT_ADDR")


def test_a_pushed_path_of_any_length_is_refused_in_a_few_words(project):
    body = {"parent": 1, "message": "Add", "changes": {"schemas/" + "a/" * 2**20: ""}}
    reply = project.request("POST", "revisions", json=body)

    assert refusal(reply) == (400, "bad-request")
    assert len(reply.content) < 1000


def test_a_template_that_needs_a_customer_asks_for_one(project):
    project.publish({"schemas/jobs/notify.yaml": "variables: {folder: {default: {template: '/${run.customer}'}}}"})
    assert [problem["hint"] for problem in project.request("GET", NOTIFY).json()["problems"]] == ["Add customer=."]
