"""A process that commits: `URL NAME COUNT [STATEMENT]`. It starts on a line of input, and prints each acknowledgement.

With STATEMENT, it goes on after COUNT commits until a statement that holds this text, and there waits to be killed.
"""

import itertools
import sys
from datetime import UTC, datetime

from sqlalchemy import event

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship, Touched


def commit(history, name):
    while True:
        head = history.head()
        parent = head.number if head else 0
        stamp = f"{parent + 1} {name}"
        changes = {"a": stamp.encode(), "b": stamp.encode()}
        touched = [Touched("Prod", "db", ("host",))]
        if made := history.commit(parent, changes, Authorship(name, stamp), touched, datetime.now(UTC), stamp):
            return made


def pause_before(engine, word):
    def pause(statement):
        if word in statement:
            print("paused", flush=True)
            sys.stdin.read()

    event.listen(engine, "before_cursor_execute", lambda connection, cursor, statement, *_: pause(statement))
    event.listen(engine, "commit", lambda connection: pause("COMMIT"))


def main(url, name, count, statement=None):
    database = Database(url, timeout=60)
    history = database.history("default")
    print("ready", flush=True)
    sys.stdin.readline()
    for done in itertools.count():
        if done == int(count):
            if not statement:
                return
            pause_before(database.transactions.backend.engine, statement)
        print(commit(history, name).message, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
