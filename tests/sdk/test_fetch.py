"""`configsvc.fetch`, and the mapping that it gives."""

import pickle
import pprint
import pydoc
import subprocess
import sys
import traceback
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import configsvc
from tests.support.servers import CANARY
from tests.support.workspaces import codes, one_group


def test_it_gives_typed_values_and_masks_secrets(runner):
    context = configsvc.fetch("Prod", **runner.options)

    assert (context["port"], context["day"], repr(context["ratio"])) == (5432, date(2026, 1, 31), "Decimal('1.50')")
    assert (context.environment, context.revision, context.secrets) == ("Prod", 1, ["password"])
    assert (context["password"], context.get("nothing"), len(context)) == (CANARY, None, 8)
    assert CANARY not in f"{context} {context!r} {context.items()} {context.values()} {pprint.pformat(context)}"
    assert "'host': 'one'" in str(context)


def test_it_reads_where_the_command_does(example):
    def inbox(**options):
        context = configsvc.fetch("Production", groups="common", directory=example.root, **{"environ": {}} | options)
        return context["inbox"], context.revision

    example.ok("set", "common.inbox=/old", "--env=Production")
    example.ok("push", "-m", "Start")
    example.ok("set", "common.inbox=/new", "--env=Production")
    named = {"CTX_DATABASE_URL": f"sqlite:///{example.root}/.ctx/store.db"}

    assert [inbox(), inbox(at=1), inbox(environ=named), inbox(environ=named, draft=True)] == [
        ("/new", None),
        ("/old", 1),
        ("/old", 1),
        ("/new", None),
    ]


def test_it_cannot_be_changed(folder):
    folder.write(one_group("hosts: {type: list, default: [a]}"))
    context = configsvc.fetch("Dev", directory=folder.root, environ={})

    context["hosts"].append("b")
    with pytest.raises(TypeError):
        context["hosts"] = []
    with pytest.raises(AttributeError):
        context.revision = 2

    assert context == {"hosts": ["a"]}


def test_overrides_may_be_typed(runner):
    runner.write({"mine.env": "host=two\n"})
    given = {"port": 1234, "ratio": 0.1, "day": date(2027, 1, 2), "folder": Path("/in")}

    context = configsvc.fetch(set=given, load=runner.root / "mine.env", **runner.options)

    assert {name: context[name] for name in given} == given | {"ratio": Decimal("0.1"), "folder": "/in"}
    assert context["url"] == "db://two:1234"


def test_one_exception_carries_every_problem(runner):
    given = {"port": "many", "day": "soon", "password": [CANARY]}

    with pytest.raises(configsvc.Refusal) as caught:
        configsvc.fetch(set=given, **runner.options)

    assert {problem.variable for problem in caught.value.problems} >= {"db.port", "job.day"}
    assert caught.value.status is configsvc.Status.INVALID
    assert CANARY not in "".join(traceback.format_exception(caught.value))
    assert pickle.loads(pickle.dumps(caught.value)).problems == caught.value.problems


@pytest.mark.parametrize(
    "options",
    [
        {"environment": None},
        {"environment": ""},
        {"job": ""},
        {"instance": "a"},
        {"job": "a", "groups": ["g"]},
        {"at": 1, "draft": True},
        {"timeout": 0},
        {"max_stale": "long"},
        {"directory": "no/such/folder"},
        {"set": {"a": float("nan")}},
        {"set": {"a": b"bytes"}},
    ],
    ids=repr,
)
def test_misuse_is_refused(folder, options):
    with pytest.raises(configsvc.Refusal) as caught:
        configsvc.fetch(**{"environment": "Dev", "environ": {}, "directory": folder.root} | options)

    assert codes(caught.value.problems) == ["usage"]


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match='Did you mean "customer"'):
        configsvc.fetch("Dev", costumer="acme")


def test_the_public_names_are_imported_when_used():
    code = "import sys, configsvc; configsvc.fetch, configsvc.watch; print(*sys.modules)"

    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert {"pydantic", "click", "yaml", "sqlalchemy"}.isdisjoint(modules)
    assert all(getattr(configsvc, name).__name__ == name for name in configsvc.__all__)
    assert not hasattr(configsvc, "nothing")


@pytest.mark.parametrize(
    "options", [{"timeout": "5s"}, {"set": ["port=1"]}, {"set": {1: 2}}, {"groups": 1}, {"load": [1]}, {"draft": "no"}]
)
def test_an_argument_of_the_wrong_type_is_named(options):
    with pytest.raises(configsvc.Refusal, match=f"`{next(iter(options))}` must be "):
        configsvc.fetch("Dev", **options)


def test_env_is_taken_to_mean_the_environment():
    class Settings(configsvc.ContextSettings):
        model_config = {"ctx_env": "Dev"}  # noqa: RUF012

    with pytest.raises(TypeError, match='"ctx_environment"'):
        Settings()


def test_an_environ_that_hides_the_server_is_named(runner, monkeypatch):
    monkeypatch.setenv("CTX_URL", runner.relay.address)

    with pytest.raises(configsvc.Refusal, match="has no CTX_URL"):
        configsvc.fetch("Prod", environ={"A": "b"}, directory=runner.root)


@pytest.mark.parametrize("name", configsvc.__all__)
def test_help_shows_no_os_variable(monkeypatch, name):
    monkeypatch.setenv("DB_PASSWORD", "canary4711")

    text = pydoc.render_doc(getattr(configsvc, name), renderer=pydoc.plaintext)

    assert name in text
    assert "canary4711" not in text
