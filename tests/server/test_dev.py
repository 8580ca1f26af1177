"""Under `ctx serve --dev`, edits on pages and edits of the files do not undo each other."""

from contextlib import closing

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship
from configsvc.server.dev import Republisher, publish
from configsvc.store.local.project import Project
from tests.support.workspaces import encoded

APP, MAIL = "environments/Dev/app.yaml", "environments/Dev/mail.yaml"
FILES = {
    "schemas/app.yaml": "variables: {low: {type: int}, high: {type: int}}\n",
    "schemas/mail.yaml": "variables: {host: {default: a}}\n",
    APP: "low: 1\nhigh: 2\n",
}


class Dev:
    def __init__(self, database, root):
        self.store, self._root = Project(database, "default"), root
        self._write(FILES)
        publish(self.store, {}, encoded(FILES), {})
        self._republisher = Republisher(database, "default", root, {})

    def on_disk(self, files):
        self._write(files)
        self._republisher.poll()

    def on_a_page(self, files):
        self.store.push(self.store.head().number, encoded(files), Authorship("dev", "Set"))
        self._republisher.poll()

    def served(self, path):
        return self.store.open_revision().snapshot.contents[path].decode()

    def _write(self, files):
        for path, content in encoded(files).items():
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            (self._root / path).write_bytes(content)


@pytest.fixture
def dev(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        yield Dev(database, tmp_path / "files")


def test_a_pages_edit_outlasts_edits_of_other_files_and_of_other_values_in_its_file(dev):
    dev.on_a_page({APP: "low: 0\nhigh: 2\n"})
    dev.on_disk({MAIL: "host: b\n"})
    dev.on_disk({APP: "low: 1\nhigh: many\n"})
    dev.on_disk({APP: "low: 1\nhigh: 3\n"})

    assert (dev.served(APP), dev.served(MAIL)) == ("low: 0\nhigh: 3\n", "host: b\n")


def test_of_two_edits_of_one_value_the_later_holds(dev):
    dev.on_a_page({APP: "low: 0\nhigh: 2\n"})
    dev.on_disk({APP: "low: 5\nhigh: 2\n"})
    assert dev.served(APP) == "low: 5\nhigh: 2\n"

    dev.on_a_page({APP: "low: 6\nhigh: 2\n"})
    dev.on_disk({MAIL: "host: b\n"})
    assert dev.served(APP) == "low: 6\nhigh: 2\n"


def test_files_that_a_pages_edit_makes_invalid_are_published_once_that_is_removed(dev):
    renamed = "variables: {server: {default: a}}\n"
    dev.on_a_page({MAIL: "host: b\n"})
    dev.on_disk({"schemas/mail.yaml": renamed})
    assert dev.served(MAIL) == "host: b\n"

    dev.on_a_page({MAIL: ""})
    assert dev.served("schemas/mail.yaml") == renamed
