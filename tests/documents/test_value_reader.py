"""JSON data that has the name of a kind of reference as a key."""

import shutil

import pytest

from configsvc.model.kinds import KINDS
from configsvc.model.references import secret_store
from tests.support.mock_kind import install
from tests.support.shared import ROOT
from tests.support.workspaces import codes, one_group, problems, refused, values

PUBLISHED = {
    "region": {"aws": "eu-west-1"},
    "pinned": {"ssm": "/prod/db", "version": 2},
    "settings": {"azure": {"region": "westeurope"}},
    "flags": {"sealed": True},
    "mocked": {"mock": "locker/prod/db"},
    "nested": [{"gcp": "my-project/db#user"}],
    "unset": {"aws": "eu-west-1"},
    "note": "aws: prod/db#user",
}


@pytest.fixture(autouse=True)
def locker(monkeypatch):
    monkeypatch.setitem(KINDS, "locker", secret_store("locker", "locker", "", "A/B#KEY", "prod/db", r"\w+/\w+|true|\d"))


def test_data_that_release_0_2_0_published_is_served_and_rolled_back_to(folder, tmp_path):
    store = shutil.copy(ROOT / "tests/stored/json-data/format-0004.db", tmp_path / "store.db")
    environ = install(tmp_path / "site") | {"CTX_DATABASE_URL": f"sqlite:///{store}"}

    def ok(*args):
        result = folder.spawn(*args, env=environ)
        assert result.status == 0, result.err
        return result

    assert ok("export", "--env=Child", "--at=1", "--format=json").json == PUBLISHED

    ok("pull")
    assert "{mock: ...} looks like a reference" in folder.spawn("validate", env=environ).err
    folder.write({"environments/Prod/cloud.yaml": "".join(f"{name}: '1'\n" for name in PUBLISHED)})
    ok("push", "-m", "Replace the data")
    ok("rollback", "1")
    assert ok("export", "--env=Child", "--at=3", "--format=json").json == PUBLISHED


@pytest.mark.parametrize(
    "written",
    [
        "{locker: prod/db}",
        "{aws: hr#password}",
        "{aws: hr, version: AWSCURRENT}",
        "{aws: 'arn:aws:secretsmanager:eu-west-1:111122223333:secret:hr'}",
        "{locker: prod/db, version: 2}",
        "{versoin: 2, locker: prod/db}",
        "{login: {locker: prod/db#user}, port: 1}",
        "{env: A, default: {locker: prod/db}}",
    ],
)
def test_a_draft_must_say_whether_it_means_data_or_a_reference(written):
    files = one_group("a: {type: json}", f"a: {written}")

    assert codes(refused(files)) == codes(problems(files)) == ["ambiguous-json"]


@pytest.mark.parametrize(
    ("written", "data"),
    [
        ("{aws: eu-west-1}", {"aws": "eu-west-1"}),
        ("{ssm: enabled}", {"ssm": "enabled"}),
        ("{aws: s3://bucket/path}", {"aws": "s3://bucket/path"}),
        ("{sealed: yes/no}", {"sealed": "yes/no"}),
        ("{locker: true}", {"locker": True}),
        ("{locker: 3}", {"locker": 3}),
        ("{locker: null}", {"locker": None}),
        ("{locker: west}", {"locker": "west"}),
        ("{locker: {name: prod/db}}", {"locker": {"name": "prod/db"}}),
        ("{locker: prod/db, shelf: 1}", {"locker": "prod/db", "shelf": 1}),
        ("[{locker: prod/db}]", [{"locker": "prod/db"}]),
        ("{literal: {locker: prod/db#user}}", {"locker": "prod/db#user"}),
    ],
)
def test_data_that_is_clearly_not_a_reference_is_valid(written, data):
    assert values(one_group("a: {type: json}", f"a: {written}")) == {"a": data}


def test_a_secret_json_variable_reads_the_reference(folder, tmp_path):
    folder.write(one_group("a: {type: json, secret: true}", "a: {mock: locker/db}"))
    validated = folder.spawn("validate", "--live", env=install(tmp_path / "site"))

    assert "Cannot read mock:locker/db" in validated.err
