"""A store on a real PostgreSQL standby, which could be behind its primary."""

from pathlib import Path

from tests.support.postgres import running_postgres


def test_standby_is_refused_unless_the_url_asks_for_it(example):
    with running_postgres() as postgres:
        url = postgres.create_database()
        example.ok("push", "-m", "Start", env={"CTX_DATABASE_URL": url})
        [(data,)] = postgres.query("SHOW data_directory")
        with postgres.stopped():
            Path(data, "standby.signal").touch()

        refused = example.run("log", env={"CTX_DATABASE_URL": url})

        assert (refused.status, "standby" in refused.err) == (3, True)
        assert "Start" in example.ok("log", env={"CTX_DATABASE_URL": f"{url}?target_session_attrs=any"}).out
