"""Values that are looked up one at a time, as Airflow's backend does."""

# ruff: noqa: F811
from contextlib import closing
from datetime import UTC, datetime

import pytest

from configsvc.commands.lookup import Lookup
from configsvc.commands.shared.python_options import read_arguments
from configsvc.model.problems import Refusal
from tests.support.processes import wait_until
from tests.support.remote_runner import few_retries, leases, relay, runner, server_with_vault, vault_runner  # noqa: F401
from tests.support.servers import CANARY


def opened(runner, max_stale=None, **changes):
    return closing(Lookup(read_arguments(None, runner.options, max_stale)._replace(**changes), print))


def value(lookup, key):
    return lookup.values([key]).values[key].reveal()


def test_it_reads_a_secret_once_and_only_when_asked(runner):
    with opened(runner) as lookup:
        assert (value(lookup, "db.url"), runner.posted()) == ("db://one:5432", [])
        assert [value(lookup, "db.password"), value(lookup, "db.password")] == [CANARY, CANARY]
        assert len(runner.posted()) == 1


def test_it_knows_only_whole_names(runner):
    with opened(runner) as lookup:
        assert [*map(lookup.key_of, ["db.host", "job.day", "host", "db.hots"])] == ["db.host", "job.day", None, None]


def test_an_unreadable_value_refuses_only_itself(runner):
    runner.project.publish({"environments/Prod/db.yaml": "host: one\npassword: {env: NOT_SET}\n"})

    with opened(runner) as lookup:
        with pytest.raises(Refusal, match="NOT_SET"):
            value(lookup, "db.password")
        assert value(lookup, "db.host") == "one"


def test_a_user_and_a_password_come_from_one_lease_which_is_renewed(vault_runner, vault, leases):
    with opened(vault_runner) as lookup:
        value(lookup, "db.host")
        assert leases() == 0
        value(lookup, "db.user")
        value(lookup, "db.password")
        assert leases() == 1
        wait_until(lambda: any(r.path.endswith("/renewals") for r in vault_runner.relay.requests), "it is renewed")


def test_one_cache_entry_serves_requests_for_different_times(runner):
    def at_present():
        with opened(runner, "1h", at=datetime.now(UTC).isoformat(), cached_as="DAG nightly") as lookup:
            return value(lookup, "db.host"), value(lookup, "db.password")

    at_present()
    runner.project.publish({"environments/Prod/db.yaml": "host: two\npassword: {env: SERVER_SECRET}\n"})
    at_present()
    runner.cut_off()

    assert (at_present(), len(runner.kept())) == (("two", CANARY), 1)
    with pytest.raises(Refusal, match="nothing is cached"), opened(runner, "1h"):
        pass
