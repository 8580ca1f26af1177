"""`ctx export --format github-env` in a workflow's step: where the variables and the mask commands go."""

import pytest

from tests.support.github_runner import Job
from tests.support.workspaces import one_group

EXPORT = "ctx export --env Dev --format github-env"
SECRET = "first%0A\nsecond"
FILES = one_group("host: {default: db}\nspare: {required: false}\nkey: {secret: true}", "key: {env: KEY}")


@pytest.fixture
def job(folder):
    return Job(folder.write(FILES), {"KEY": SECRET})


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param('-o "$GITHUB_ENV"', id="output"),
        pytest.param('-o "$GITHUB_ENV" > /dev/null', id="output-quietly"),
        pytest.param('-o "$GITHUB_ENV" | cat > log', id="output-with-a-log"),
        pytest.param('>> "$GITHUB_ENV"', id="redirected"),
        pytest.param('--reveal | cat >> "$GITHUB_ENV"', id="piped"),
    ],
)
def test_later_steps_get_the_values_and_the_runner_masks_the_secret(job, rest):
    assert job.step(f'echo earlier=1 >> "$GITHUB_ENV"; {EXPORT} {rest}') == 0, job.log

    assert job.variables == {"earlier": "1", "host": "db", "key": SECRET}
    assert job.masks == [SECRET, "first%0A", "second"]
    assert "second" not in job.log


def test_a_password_inside_another_value_is_masked(job):
    job.step(f'{EXPORT} --skip-secrets --set host=postgres://etl:hunter2@db/hr -o "$GITHUB_ENV"')

    assert job.masks == ["hunter2"], job.log


def test_an_earlier_line_without_an_end_keeps_its_value(job):
    job.step(f'printf earlier=1 >> "$GITHUB_ENV"; {EXPORT} --skip-secrets >> "$GITHUB_ENV"')

    assert (job.variables, job.masks) == ({"earlier": "1", "host": "db"}, [])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        pytest.param(EXPORT, "only on request", id="to-the-log"),
        pytest.param(f'{EXPORT} >> "$GITHUB_ENV" 2> /dev/null', "", id="commands-discarded"),
        pytest.param(f'{EXPORT} -o "$GITHUB_ENV" &> log || ! cat log', "cannot be told", id="commands-in-a-file"),
        pytest.param(f"set -o pipefail; {EXPORT} --reveal 2>&1 | cat", "cannot be told", id="commands-among-values"),
        pytest.param(f'ctx run --env Dev -- {EXPORT} -o "$GITHUB_ENV"', "stands between", id="inside-a-run"),
        pytest.param(f'spare=old {EXPORT} -o "$GITHUB_ENV"', "cannot unset", id="null-would-keep-an-old-value"),
    ],
)
def test_nothing_is_written_if_a_step_would_show_a_secret_or_get_a_wrong_value(job, script, cause):
    assert job.step(script) != 0

    assert (job.variables, job.masks, cause in job.log, "second" in job.log) == ({}, [], True, False)


def test_outside_a_workflow_no_command_is_printed(folder):
    result = folder.write(FILES).ok(*EXPORT.split()[1:], "-o", "out", env={"KEY": SECRET})

    assert ("second" in result.both, "second" in folder.text("out")) == (False, True)
