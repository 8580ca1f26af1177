"""Options that every command shares."""

import pytest

DEMO = "demo-not-a-real-password"
PRODUCTION = ("--env", "Production")


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([], id="there-is-no-default-environment"),
        pytest.param([*PRODUCTION, "--instance", "weekly"], id="instance-without-job"),
        pytest.param([*PRODUCTION, "--job", "archive_files", "--group", "hr_db"], id="job-and-group"),
        pytest.param([*PRODUCTION, "--customer", ""], id="unset-shell-variable"),
        pytest.param([*PRODUCTION, "--set", "hunter2"], id="set-without-a-name"),
        pytest.param([*PRODUCTION, "--reveal", "--mask"], id="reveal-and-mask"),
    ],
)
def test_wrong_usage_is_status_2(example, arguments):
    result = example.run("export", *arguments)

    assert (result.status, result.out) == (2, "")
    assert "hunter2" not in result.err


def test_the_workspace_is_found_from_below_or_named(example, tmp_path):
    below, elsewhere = type(example)(example.root / "schemas/jobs"), type(example)(tmp_path / "elsewhere")
    env = {"CTX_ENV": "production"}

    assert below.ok("get", "password", "--reveal", env=env).out == f"{DEMO}\n"
    assert elsewhere.ok("-C", example.root, "get", "port", env=env).out == "5432\n"
    assert elsewhere.ok("get", "port", "-C", example.root, env=env).out == "5432\n"
    assert "ctx init" in elsewhere.run("get", "port", env=env).err


def test_a_name_given_twice_is_refused_instead_of_the_last_one_winning(example):
    before = example.tree()

    result = example.run("set", "hr_db.pool_max=7", "--env", "Production", "--job", "a", "--job", "b")

    assert (result.status, "more than once" in result.err, example.tree()) == (2, True, before)
    assert example.ok("get", "hr_db.pool_max", "--env", "Production", "--env", "Production").out == "10\n"
