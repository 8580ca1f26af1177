"""`configsvc.ContextSettings`."""

import traceback
from datetime import date
from typing import Annotated
from uuid import UUID

import pytest
from pydantic import AfterValidator, Field, SecretStr, ValidationError, create_model, model_validator

import configsvc
from configsvc import ContextConfigDict, ContextSettings
from configsvc.commands.shared.python_options import Options
from tests.support.servers import CANARY
from tests.support.workspaces import codes, one_group

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def base(folder):
    variables = """
        host: {default: db}
        port: {type: port, default: 5432}
        Pool.Max-Size: {type: int, default: 4}
        a.b: {default: dot}
        a-b: {default: dash}
        password: {secret: true, default: {env: PASSWORD}}
        """
    folder.write(one_group(variables))

    class Base(ContextSettings):
        model_config = ContextConfigDict(
            ctx_environment="Dev", ctx_directory=folder.root, ctx_environ={"PASSWORD": CANARY}
        )

    return Base


def test_a_class_is_filled_from_the_server(runner, monkeypatch):
    class Settings(ContextSettings):
        model_config = {"ctx_job": "load"}  # noqa: RUF012
        host: str
        day: date
        ratio: float
        password: SecretStr

    for name, text in runner.environ.items():
        monkeypatch.setenv(name, text)

    assert dict(Settings()) == {"host": "one", "day": date(2026, 1, 31), "ratio": 1.5, "password": SecretStr(CANARY)}


@pytest.mark.parametrize(("prefix", "user"), [("", "nobody"), ("APP_", "meant")])
def test_os_variables_never_beat_the_context_and_need_a_prefix(base, monkeypatch, prefix, user):
    class Settings(base):
        model_config = ContextConfigDict(env_prefix=prefix)
        host: str
        port: int
        user: str = "nobody"

    for name, text in {"HOST": "laptop", "APP_HOST": "laptop", "USER": "root", "APP_USER": "meant"}.items():
        monkeypatch.setenv(name, text)

    assert dict(Settings(port=1)) == {"host": "db", "port": 1, "user": user}


def test_fields_find_names_that_python_cannot_spell(base):
    class Settings(base):
        pool_max_size: int
        dash: str = Field(validation_alias="a-b")

    class Unsure(base):
        a_b: str

    assert dict(Settings()) == {"pool_max_size": 4, "dash": "dash"}
    with pytest.raises(configsvc.Refusal) as caught:
        Unsure()
    assert codes(caught.value.problems) == ["ambiguous-name"]


def test_a_context_at_hand_is_not_fetched_again(base, folder):
    class Settings(base):
        host: str

    context = configsvc.fetch("Dev", directory=folder.root, environ={}, set={"host": "given", "password": "x"})

    assert Settings.from_context(context).host == "given"


@pytest.mark.parametrize("extra", ["forbid", "allow"])
def test_a_secret_in_a_plain_field_is_not_shown(base, extra):
    class Settings(base):
        model_config = ContextConfigDict(extra=extra)
        host: str
        word: str = Field(alias="password")

    settings = Settings()

    assert settings.word == CANARY
    assert CANARY not in f"{settings} {settings!r} {settings.model_copy()}"
    assert "host='db'" in repr(settings)


def quoting(value):
    raise ValueError(f"{value.upper()} is wrong")


def failure_of(settings):
    with pytest.raises(ValidationError) as caught:
        settings()
    failure = caught.value
    frames = traceback.TracebackException.from_exception(failure, capture_locals=True).format()
    assert CANARY not in f"{failure!r} {failure.errors()} {failure.json()} {''.join(frames)}".lower()
    assert failure.__context__ is None
    return [(error["loc"], error["msg"]) for error in failure.errors()]


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("absent", str, "Field required"),
        ("password", int, "valid integer"),
        ("password", Annotated[str, Field(max_length=3)], "at most 3 characters"),
        ("password", UUID, "It is a secret"),
        ("password", Annotated[str, AfterValidator(quoting)], "It is a secret"),
        ("host", Annotated[str, AfterValidator(quoting)], "DB is wrong"),
    ],
)
def test_a_validation_error_names_the_field_and_no_secret(base, name, kind, message):
    settings = create_model("Settings", __base__=base, **{"password": (str, ...), name: (kind, ...)})

    ((place, said),) = failure_of(settings)

    assert place == (name,)
    assert message in said


def test_a_secret_is_masked_in_what_a_models_validator_says(base):
    class Settings(base):
        password: str

        @model_validator(mode="after")
        def check(self):
            raise ValueError(f"{self.password!r} is {{weak}}")

    assert failure_of(Settings) == [((), "Value error, '********' is {weak}")]


def test_each_option_of_fetch_has_its_key():
    keys = {key.removeprefix("ctx_") for key in ContextConfigDict.__optional_keys__ if key.startswith("ctx_")}

    assert keys == {"environment", "max_stale", "skip_secrets", *Options.__optional_keys__}
