"""Several people's workspaces and clones around one store."""

import os
import subprocess
from contextlib import closing, contextmanager

from configsvc.commands.shared.stores import Stores
from configsvc.model.revisions import Authorship
from tests.support.workspaces import Folder, clean_environ

SCHEMA, VALUES = "schemas/g.yaml", "environments/Dev/g.yaml"
START = {
    SCHEMA: """
        variables:
          a: {type: int}
          b: {type: int}
          c: {type: int, default: 0}
          password: {secret: true, required: false}
    """,
    VALUES: "a: 1\nb: 1\n",
}
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Desk(Folder):
    def __init__(self, root, store, name):
        super().__init__(root)
        self.name = name
        self.environ = {"CTX_AUTHOR": name, **store, **PLAIN_GIT}

    def run(self, *args, env=None, stdin=None):
        return super().run(*args, env=self.environ | (env or {}), stdin=stdin)

    def set(self, **values):
        self.ok("set", *(f"g.{name}={value}" for name, value in values.items()), "--env", "Dev")
        return self

    def push(self, message="a change", *flags):
        return self.ok("push", "-m", message, "--format", "json", *flags).json["revision"]

    def refused(self, *args):
        """The error of a command that changes no file."""
        before = self.files()
        result = self.run(*(args or ("push", "-m", "refused")))
        assert (result.status, result.out, self.files()) == (1, "", before), result.err
        return result.err

    def files(self):
        return {path: content for path, content in self.tree().items() if not path.startswith(".git/")}

    def status(self):
        return self.ok("status", "--format", "json").json

    def git(self, *args):
        identity = ["-c", f"user.name={self.name}", "-c", f"user.email={self.name}@example.com"]
        done = subprocess.run(
            ["git", *identity, *args], cwd=self.root, env=clean_environ(PLAIN_GIT), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, with_lock=False):
        self.git("add", "--", ".", *([] if with_lock else [":!ctx.lock"]))
        self.git("commit", "--allow-empty", "-m", "a commit")
        return self.git("rev-parse", "HEAD")


class Team:
    def __init__(self, root, url, project="default", authors=None):
        """With `authors`, the desks go through their server."""
        self.root, self.url, self.authors = root, url, authors
        self.environ = {"CTX_DATABASE_URL": url, "CTX_PROJECT": project}

    def desk(self, name):
        return Desk(self.root / name, self.authors.environ(name) if self.authors else self.environ, name)

    def founder(self, name="ann", files=START):
        """Who has published revision 1, without git."""
        desk = self.desk(name).write(files)
        desk.push("the start")
        return desk

    def joiner(self, name="bob"):
        desk = self.desk(name)
        desk.ok("pull")
        return desk

    def repository(self, name="ann"):
        """With one commit, and nothing published."""
        desk = self.desk(name).write(START)
        desk.git("init", "--initial-branch=main")
        desk.commit()
        return desk

    def clone(self, origin, *flags):
        desk = self.desk(f"ci{len(list(self.root.glob('ci*')))}")
        desk.git("clone", *flags, origin.root.as_uri(), ".")
        return desk

    @contextmanager
    def store(self):
        with closing(Stores(self.environ, None)) as stores:
            yield stores.open()

    def roll_back(self, revision):
        """From no workspace, as at night."""
        with self.store() as store:
            return store.rollback(str(revision), Authorship("night shift", "back"), None, None).revision.number

    def published(self, at="head"):
        with self.store() as store:
            tree = store.tree(number := store.revision(str(at)).number)
            contents = store.contents(number, set(tree.values()))
        return {path: contents[digest].decode() for path, digest in tree.items()}


def without_store(desk):
    """Remove the OS variables that name the store."""
    names = ("CTX_DATABASE_URL", "CTX_URL", "CTX_PROJECT")
    desk.environ = {name: value for name, value in desk.environ.items() if name not in names}
    return desk
