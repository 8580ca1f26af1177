import pytest

from tests.support.workspaces import Folder


class Team(Folder):
    """The example, with a store named."""

    def __init__(self, root, env):
        super().__init__(root)
        self.env = env

    def run(self, *args, env=None):
        return super().run(*args, env=self.env | (env or {}))

    def publish(self, message, *values, env="Production", by="etl"):
        if values:
            self.ok("set", *values, "--env", env)
        return self.ok("push", "-m", message, "--format", "json", env={"CTX_AUTHOR": by}).json["revision"]

    def value(self, name, *flags, env="Production"):
        return self.ok("get", name, "--env", env, "--format", "json", *flags).json

    def report(self, *args):
        return self.ok(*args, "--format", "json").json

    def elsewhere(self, name="elsewhere"):
        """A runner's machine: the same store, and no workspace."""
        return Team(self.root.parent / name, self.env)


@pytest.fixture
def team(example, store_environ):
    found = Team(example.root, store_environ)
    found.publish("Start")
    return found


@pytest.fixture
def store_environ(database_url):
    return {"CTX_DATABASE_URL": database_url}
