import pytest

from tests.support.authors import Authors
from tests.support.databases import KINDS
from tests.support.workspaces import Folder


class Team(Folder):
    """The example, with a store named."""

    def __init__(self, root, env, authors=None):
        super().__init__(root)
        self.env = env
        self.authors = authors

    def run(self, *args, env=None, **options):
        return super().run(*args, env=self.env | (env or {}), **options)

    def publish(self, message, *values, env="Production", by="etl"):
        if values:
            self.ok("set", *values, "--env", env)
        who = self.authors.environ(by) if self.authors else {"CTX_AUTHOR": by}
        return self.ok("push", "-m", message, "--format", "json", env=who).json["revision"]

    def value(self, name, *flags, env="Production"):
        return self.ok("get", name, "--env", env, "--format", "json", *flags).json

    def report(self, *args):
        return self.ok(*args, "--format", "json").json

    def elsewhere(self, name="elsewhere"):
        """A runner's machine: the same store, and no workspace."""
        return Team(self.root.parent / name, self.env, self.authors)


@pytest.fixture(params=[*KINDS, "server"])
def team(request, example, new_database_url):
    if request.param == "server":
        authors = Authors(request.getfixturevalue("server").project())
        found = Team(example.root, authors.environ("etl"), authors)
    else:
        found = Team(example.root, {"CTX_DATABASE_URL": new_database_url(request.param)})
    found.publish("Start")
    return found
