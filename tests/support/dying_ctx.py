"""`ctx`, killed with its process group at the step of saving state that DIE_AT names. Run it as a group's leader."""

import os
import signal
import sys

from sqlalchemy import Connection, Engine, event

from configsvc.__main__ import main

STEPS = AFTER_INSERT, BEFORE_COMMIT, AFTER_COMMIT = ("after-insert", "before-commit", "after-commit")


def _reach(step):
    if os.environ["DIE_AT"] == step:
        os.killpg(0, signal.SIGKILL)


def _install():
    @event.listens_for(Engine, "after_cursor_execute")
    def note_insert(connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO ctx_state "):
            connection.info["saves_state"] = True
            _reach(AFTER_INSERT)

    def commit(connection, real=Connection.commit):
        if saves_state := connection.info.get("saves_state"):
            _reach(BEFORE_COMMIT)
        real(connection)
        if saves_state:
            _reach(AFTER_COMMIT)

    Connection.commit = commit


if __name__ in ("__main__", "__mp_main__"):  # A server's worker has the second name.
    _install()
if __name__ == "__main__":
    assert os.getpgrp() == os.getpid()
    sys.exit(main())
