"""`ctx state`, on the embedded store and through a server."""

import pytest

from tests.support.state import FILES, JOB, LOAD, save

WHERE = ("--env", "production", "--job", "load")


@pytest.fixture
def files(folder):
    return folder.write(FILES)


def listed(folder, *options, env=None):
    found = folder.ok("state", "list", *options, "--format=json", env=env).json["state"]
    return [(entry["status"], entry["value"]) for entry in found]


def test_listing_shows_starting_values_and_creates_nothing(files):
    before = files.tree()

    assert files.ok("state", "list", *WHERE).out.splitlines() == [
        "Environment  Job   Variable  Value                Status",
        "Production   load  cursor    (null)               starting",
        "Production   load  last_id   0                    starting",
        "Production   load  until     2020-01-01T00:00:00  starting",
    ]
    assert files.tree() == before


def test_a_job_gets_what_was_set_until_it_is_reset(files):
    assert files.ok("state", "set", "last_id=7", *WHERE).out == "last_id in Production, job load: (not stored) -> 7\n"
    assert files.ok("get", "label", *WHERE).out == "after 7\n"

    assert files.ok("state", "reset", "last_id", *WHERE).out.endswith(": 7 -> 0 (the starting value)\n")
    assert files.ok("get", "label", *WHERE).out == "after 0\n"
    assert listed(files, "last_id", *WHERE, "--history") == [("starting", 0), ("earlier", 7)]


def test_without_a_named_store_the_files_say_what_is_stranded(files):
    files.ok("push", "-m", "Start")
    files.ok("state", "set", "until=2026-01-02", *WHERE)
    files.write({"schemas/jobs/load.yaml": JOB.replace("until", "upto")})

    assert "ctx state reset" in files.ok("state", "list").err
    assert listed(files, "until") == [("stranded", "2026-01-02T00:00:00")]
    assert files.ok("state", "reset", "until", *WHERE).out.endswith("2026-01-02T00:00:00 -> (removed)\n")
    assert listed(files, "until") == []


def test_through_a_server_it_needs_no_files_and_escapes_control_characters(folder, server):
    hosted = server.project().publish(FILES)
    save(hosted.direct.state, LOAD._replace(customer="acme"), cursor="\x1b[2J")

    shown = folder.ok("state", "list", "cursor", "--customer=acme", env=hosted.environ).out
    changed = folder.ok("state", "set", 'cursor={"page": 2}', *WHERE, "--customer=acme", env=hosted.environ).out

    assert "[2J" in shown
    assert "\x1b" not in shown + changed
    assert listed(folder, "cursor", "--customer=acme", env=hosted.environ) == [("current", {"page": 2})]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(("set", "last_id=1", "--env=Test"), "give --job", id="no-job"),
        pytest.param(("set", "last_id=1", "last_id=2", *WHERE), "more than once", id="twice"),
        pytest.param(("set", "last_id=", *WHERE), "whole number", id="empty-shell-variable"),
        pytest.param(("set", "last_id=\udcff", *WHERE), "not valid Unicode", id="not-utf-8"),
        pytest.param(("set", "label=x", *WHERE), 'no state variable "label"', id="not-state"),
        pytest.param(("set", 'cursor="ftp://a:hunter22@b"', *WHERE), "password", id="password"),
        pytest.param(("list", "--env=Prod"), "Production", id="misspelt-filter"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_stored(files, arguments, message):
    result = files.run("state", *arguments)

    assert result.status != 0
    assert message in result.err
    assert "hunter22" not in result.both
    assert {status for status, _ in listed(files)} == {"starting"}
