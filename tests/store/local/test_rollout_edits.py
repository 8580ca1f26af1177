"""The rollouts that `ctx log` names."""

from tests.support.rollout_runs import FILES, NEW, rollout


def test_the_log_names_each_edit_of_a_rollout_within_the_scope(server, folder):
    hosted = server.project().publish(FILES | {"environments/Test.yaml": ""})
    hosted.publish({NEW: rollout(), "environments/Test/db.yaml": "host: test"}).publish({NEW: rollout("newer")})
    folder.ok("rollback", "1", env=hosted.environ)

    def named(**scope):
        log = folder.ok("log", env=hosted.environ | {"CTX_TOKEN": hosted.new_token("editor", **scope)}).out
        return [line.strip() for line in log.splitlines() if "rollout" in line]

    assert named() == [f"Production: rollout new {kind}" for kind in ("removed", "changed", "added")]
    assert named(environments=["Test"]) == named(customers=["globex"]) == []
