from contextlib import closing

import pytest

from configsvc.commands.shared.stores import Stores
from configsvc.db.database import Database
from configsvc.model.access import Grant
from configsvc.model.revisions import Authorship
from configsvc.store.local.project import Project
from tests.store.local.change_requests.estate import FILES
from tests.support.team import Desk
from tests.support.workspaces import encoded


class Office:
    """A project whose Production is protected, and people who are admins unless they are given other rights."""

    def __init__(self, root, database, name, environ):
        self.root, self.environ, self.tokens, self.opened = root, environ, {}, []
        self.direct = Project(database, name)
        self.push("setup", FILES)
        self.direct.changes.protect("Production", 1, "setup")

    def login(self, name, *roles, **scope):
        if "CTX_URL" not in self.environ:
            return self.environ
        if name not in self.tokens:
            grant = Grant(roles or ("admin",), **{kind: tuple(names) for kind, names in scope.items()})
            self.tokens[name] = self.direct.admin.create_token(name, grant, None, "setup")[1]
        return self.environ | {"CTX_TOKEN": self.tokens[name]}

    def store(self, name, *roles, **scope):
        self.opened.append(Stores(self.login(name, *roles, **scope), None))
        return self.opened[-1].open(create=True)

    def desk(self, name, folder=None):
        (self.root / (folder or name)).mkdir(exist_ok=True)
        return Desk(self.root / (folder or name), self.login(name), name)

    @property
    def head(self):
        return head.number if (head := self.direct.head()) else 0

    def push(self, name, files, git_author=None):
        changes = dict.fromkeys(files) | encoded({path: text for path, text in files.items() if text is not None})
        return self.store(name).push(self.head, changes, Authorship(name, "A change", None, git_author))

    def approve(self, name, id, effect=None):
        return self.store(name).changes.approve(id, effect, name)

    def publish(self, files):
        return self.approve("setup-approver", self.push("setup", files).request.id)

    def rollback(self, at, environment=None, group=None):
        return self.store("oncall").rollback(str(at), Authorship("oncall", "Back"), environment, group)

    def value(self, name):
        return next(row.value for row in self.direct.blame("Production", "db") if row.name == name)

    def close(self):
        for stores in self.opened:
            stores.close()


@pytest.fixture
def served(server, tmp_path):
    hosted = server.project()
    with closing(Office(tmp_path, server.database, hosted.name, hosted.environ)) as office:
        office.hosted = hosted
        yield office


@pytest.fixture(params=["sqlite", "postgresql", "server"])
def office(request, new_database_url, tmp_path):
    if request.param == "server":
        yield request.getfixturevalue("served")
        return
    url = new_database_url(request.param)
    with (
        closing(Database(url)) as database,
        closing(Office(tmp_path, database, "default", {"CTX_DATABASE_URL": url})) as office,
    ):
        yield office
