"""`export`, `get` and `explain` against a server: who reads what, and what is sent."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.server.estate import audited
from tests.support.processes import wait_until
from tests.support.servers import CANARY
from tests.support.stand_in import HANG_UP, Answer
from tests.support.workspaces import clean_environ


def test_a_runner_needs_only_a_url_and_a_token(runner):
    result = runner.export()

    assert (result.status, result.err) == (0, "")
    assert '"ratio": 1.50' in result.out
    assert result.json == {
        "day": "2026-01-31",
        "folder": "/var/talend",
        "host": "one",
        "password": CANARY,
        "port": 5432,
        "ratio": 1.5,
        "url": "db://one:5432",
        "user": "etl",
    }
    assert runner.tree() == {}
    assert not runner.cache.exists()


@pytest.mark.parametrize(
    "command",
    [
        "export --job=load_employees --format=properties --reveal",
        "export --job=export_payroll --customer=acme --set=month=2026-01 --format=yaml --reveal",
        "export --group=common --group=dwh_db --qualify",
        "export --set=log_level=DEBUG",
        "export --job=export_payroll --customer=acme",
        "export --format=json",
        "get hr_db.jdbc_url --at=1",
        "get hots",
        "explain pool_max --job=load_employees --set=pool_max=7",
    ],
)
def test_a_server_gives_what_the_files_give(example, server, command):
    project = server.project().publish({path: text for path, text in example.tree().items() if path.endswith(".yaml")})
    words = [*command.split(), "--env=Production"]

    remote, local = example.run(*words, env=project.environ), example.run(*(w for w in words if w != "--at=1"))

    assert (remote.status, remote.out) == (local.status, local.out)
    assert remote.err.replace(" If it is not published yet, read the files with --draft.", "") == local.err


def test_an_os_variable_is_the_runners_unless_the_servers_is_allowed(runner):
    mine = {"SERVER_FOLDER": "/home/etl"}
    before = runner.export(env=mine).json["folder"]
    runner.project.allow("Prod", "env:SERVER_FOLDER")

    assert (before, runner.export(env=mine).json["folder"]) == ("/home/etl", "/srv/talend")


def test_only_the_names_of_overrides_are_sent(runner):
    runner.write({"mine.properties": "host=private-host\nprivateTail==\n"})

    found = runner.export("--set=password=private-word", "--load=mine.properties", env={"SERVER_FOLDER": "private"})

    assert (found.json["password"], found.json["url"]) == ("private-word", "db://private-host:5432")
    assert "private" not in repr([(request.path, request.body) for request in runner.relay.requests])
    assert runner.posted() == []
    assert runner.relay.requests[-1].path.endswith("overridden=password&overridden=host")
    wait_until(
        lambda: "['db.host', 'db.password']" in repr(runner.project.request("GET", "audit").json()),
        "the audit has the names",
    )


@pytest.mark.parametrize(("command", "prefers"), [("get url", None), ("explain password", "view"), ("check", None)])
def test_a_secret_that_is_not_needed_is_not_asked_for(runner, command, prefers):
    runner.run(*command.split(), "--job=load")

    assert [(request.method, request.headers["Prefer"]) for request in runner.relay.requests] == [("GET", prefers)]


@pytest.mark.parametrize("command", [["export", "--reveal"], ["run", "--no-mask", "--", "printenv", "password"]])
def test_a_plan_and_its_secrets_take_one_request_and_both_are_audited(runner, command, capfd):
    result = runner.ok(command[0], "--job=load", "--set=port=2", *command[1:])

    assert CANARY in result.out + capfd.readouterr().out
    assert len([request for request in runner.relay.requests if "/environments/" in request.path]) == 1
    details = [entry.detail for entry in audited(runner.project, "fetch", 2)]
    assert sorted(detail["what"] for detail in details) == ["plan", "references"]


@pytest.mark.parametrize("how", ["--set", "--load", "a job's load", "--each", "parent"])
def test_the_server_does_not_send_a_secret_that_the_run_overrides(runner, how, capfd):
    runner.write({"mine.properties": "password=mine\n", "rows.csv": "password\nmine\n"})
    if how == "a job's load":
        runner.project.publish({"schemas/jobs/load.yaml": "uses: [db]\nload: mine.properties\n"})
    replies, job = [], ["--job=load", "--no-mask", "--", "printenv", "password"]
    runner.interfere = lambda request: replies.append(runner.forward(request)) or replies[-1]
    options = {
        "--set": ["--set=password=mine"],
        "--load": ["--load=mine.properties"],
        "--each": ["--each=rows.csv"],
        "parent": ["--set=password=mine", "--job=other", "--no-mask", "--", sys.executable, "-m", "configsvc", "run"],
    }

    runner.ok("run", *options.get(how, ()), *job)

    assert capfd.readouterr().out == "mine\n"
    assert replies
    assert CANARY not in repr(replies)


def test_the_server_does_not_send_the_secret_input_of_an_overridden_value(runner):
    job = 'variables:\n  login: {secret: true, default: {template: "etl/${db.password}"}}\n'
    runner.project.publish({"schemas/jobs/load.yaml": job})
    replies = []
    runner.interfere = lambda request: replies.append(runner.forward(request)) or replies[-1]

    assert runner.export().json == {"login": f"etl/{CANARY}"}
    assert runner.export("--set=login=mine").json == {"login": "mine"}
    assert [CANARY in repr(reply) for reply in replies] == [True, False]


def test_a_push_between_the_two_requests_mixes_nothing(runner):
    runner.without_prefetch()

    def push(request):
        if request.method == "POST":
            runner.project.publish({"environments/Prod/db.yaml": "host: two\npassword: {env: OTHER}\n"})

    runner.interfere = push
    found = runner.export().json

    assert (found["host"], found["password"]) == ("one", CANARY)


def test_static_secrets_are_asked_for_again_when_the_answer_is_lost(runner):
    runner.without_prefetch()
    runner.interfere = lambda request: request.method == "POST" and len(runner.posted()) == 1 and HANG_UP

    assert runner.export().json["password"] == CANARY
    assert len(runner.posted()) == 2


def test_credentials_are_created_once_and_only_for_a_context_that_is_given(vault_runner, leases):
    assert vault_runner.export("--set=port=1").status == 1
    assert vault_runner.ok("export", "--job=load", "--format=json", "--mask").json["user"] == "********"
    assert leases() == 0
    assert vault_runner.export().json["user"].startswith("database-")
    assert leases() == 1


def test_credentials_are_not_asked_for_again_when_the_answer_is_lost(vault_runner, leases):
    def lose(request):
        return request.body and json.loads(request.body)["leases"] and vault_runner.forward(request) and HANG_UP

    vault_runner.interfere = lose
    result = vault_runner.export()

    assert (result.status, result.out, leases()) == (3, "", 1)


@pytest.mark.parametrize("body", [{"readings": []}, {"readings": [CANARY]}, [], f'{{"{CANARY}'.encode()], ids=repr)
def test_a_partial_or_broken_answer_is_refused(runner, body):
    runner.without_prefetch()
    runner.interfere = lambda request: request.method == "POST" and Answer(200, body)

    result = runner.export()

    assert (result.status, result.out) == (1, "")
    assert CANARY not in result.err


def test_a_remote_export_imports_no_document_reader(runner):
    code = (
        "import sys; from configsvc.cli.main import ctx; ctx(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, "export", "--job=load", "-o", "out.json"]

    done = subprocess.run(command, cwd=runner.root, env=clean_environ(runner.environ), capture_output=True, check=True)

    modules = set(done.stdout.decode().split())
    assert "configsvc.store.remote.plans" in modules
    unneeded = {"configsvc.documents.yaml.parser", "configsvc.documents.snapshot", "configsvc.store.remote.project"}
    unneeded.add("configsvc.commands.shared.offline_cache")  # There is no cache folder.
    assert all(map(find_spec, unneeded)), "A module was renamed."
    assert not modules & {"yaml", *unneeded}
    assert not modules & {"cryptography", "pydantic", "sqlalchemy", "requests", "hvac", "rich", "bs4", "logging"}
