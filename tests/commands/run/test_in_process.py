"""A function as a job, as in a recorded task of Airflow."""

# ruff: noqa: F811
import os
import signal
import sys

import pytest

import configsvc
from configsvc.commands.run.in_process import run_function
from configsvc.commands.shared.python_options import read_arguments
from configsvc.model.runs import RunQuery
from tests.support.remote_runner import few_retries, relay, runner  # noqa: F401

JOB = """
    uses: [db]
    variables:
      PATH: {default: "not for an OS variable"}
      mark: {type: int, default: 0, state: true}
    """


@pytest.fixture
def run(runner):
    runner.project.publish({"schemas/jobs/load.yaml": JOB})
    return lambda function, **given: run_function(
        read_arguments(None, runner.options | given), function, print, harmless=(StopIteration,)
    )


def statuses(runner):
    return [found.status for found in runner.project.direct.runs.list(RunQuery())]


def test_it_leaves_the_process_as_it_is(run, runner):
    before = dict(os.environ), signal.getsignal(signal.SIGTERM)

    def job(ready):
        child = configsvc.fetch(job="other")
        return configsvc.get_variable("PATH"), child["host"], signal.getsignal(signal.SIGTERM)

    assert run(job) == ("not for an OS variable", "one", before[1])
    assert (dict(os.environ), statuses(runner)) == (before[0], [0])


@pytest.mark.parametrize(
    ("failure", "status", "mark"),
    [
        pytest.param(ValueError(), 1, 0, id="exception"),
        pytest.param(KeyboardInterrupt(), 1, 0, id="interruption"),
        pytest.param(SystemExit(3), 3, 0, id="exit-3"),
        pytest.param(SystemExit(256), 1, 0, id="exit-256"),
        pytest.param(SystemExit(), 0, 5, id="exit-0"),
        pytest.param(StopIteration(), 0, 5, id="harmless"),
    ],
)
def test_it_raises_what_the_function_raises_and_only_a_success_moves_state(run, runner, failure, status, mark):
    def job(ready):
        configsvc.return_row({"mark": 5})
        raise failure

    with pytest.raises(type(failure)) as caught:
        run(job)

    assert (caught.value, statuses(runner)) == (failure, [status])
    assert configsvc.fetch(**runner.options)["mark"] == mark


def test_a_refused_context_calls_nothing(run, runner):
    with pytest.raises(configsvc.Refusal):
        run(sys.exit, set={"port": 1})

    assert statuses(runner) == [125]


def test_state_that_cannot_be_saved_is_a_refusal(run, runner):
    def job(ready):
        configsvc.return_row({"mark": 5})
        runner.cut_off()

    with pytest.raises(configsvc.Refusal, match="may not be saved"):
        run(job)
