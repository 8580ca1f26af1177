"""A long history makes no query do more work. The work is counted in SQLite's instructions, and never timed."""

from contextlib import closing
from datetime import timedelta

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Touched
from tests.db.histories import NOON, push


def change(history, number):
    touched = [Touched("Prod", "hot", ("x",))]
    push(history, {"hot": b"%d" % number}, touched, NOON + timedelta(seconds=number), source=f"commit {number}")


@pytest.fixture(scope="module")
def short_and_long(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scale")
    with closing(Database(f"sqlite:///{folder}/short")) as short, closing(Database(f"sqlite:///{folder}/long")) as long:
        for database, revisions in ((short, 10), (long, 300)):
            history = database.history("default")
            push(history, {str(n): b"%d" % n for n in range(100)}, [Touched("Test", "cold", ("x",))])
            for number in range(2, revisions + 1):
                change(history, number)
                history.add_tag(f"v{number}", number, "ann", NOON)
        yield short, long


def instructions(database, use):
    history, counted = database.history("default"), []
    head = history.head().number
    with database.transactions.reading() as connection:
        driver = connection.connection.driver_connection
    driver.set_progress_handler(lambda: counted.append(1), 1)
    use(history, head)
    driver.set_progress_handler(None, 1)
    return len(counted)


USES = {
    "head": lambda history, head: history.head(),
    "tree-of-head": lambda history, head: history.tree(head),
    "tree-of-first": lambda history, head: history.tree(1),
    "tree-of-middle": lambda history, head: history.tree(head // 2),
    "commit": lambda history, head: change(history, head + 1),
    "log": lambda history, head: history.log(None, None, 5),
    "log-of-busy-environment": lambda history, head: history.log("Prod", None, 5),
    "log-of-quiet-environment": lambda history, head: history.log("Test", None, 5),
    "log-of-busy-group": lambda history, head: history.log(None, "hot", 5),
    "log-of-quiet-group": lambda history, head: history.log(None, "cold", 5),
    "log-of-both": lambda history, head: history.log("Prod", "hot", 5),
    "log-of-neither": lambda history, head: history.log("Prod", "cold", 5),
    "revision-at": lambda history, head: history.revision_at(NOON + timedelta(seconds=head // 2)),
    "sources": lambda history, head: history.sources(head - 2),
    "last-changes": lambda history, head: history.last_changes("Prod", "hot", ["x"]),
}


@pytest.mark.parametrize("name", USES)
def test_work_does_not_grow_with_history(short_and_long, name):
    short, long = (instructions(database, USES[name]) for database in short_and_long)
    assert 0 < long < 1.5 * short


def test_a_small_change_adds_little(short_and_long):
    database = short_and_long[1]

    def size():
        with database.transactions.reading() as connection:
            return connection.exec_driver_sql("SELECT * FROM pragma_page_count, pragma_page_size").one()

    before, page = size()
    for number in range(1000, 1050):
        change(database.history("default"), number)
    assert (size()[0] - before) * page / 50 < 2000
