"""Making histories, and reading all that one holds."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import insert, text

from configsvc.db.change_requests import Note, StoredRequest
from configsvc.db.people import People
from configsvc.db.rollout_runs import Received, RolloutRuns
from configsvc.db.rollouts import RolloutLog, StoredVersion
from configsvc.db.sign_ins import SignIn
from configsvc.db.tables import renames, secrets, state, state_renames
from configsvc.db.trusts import insert_trust
from configsvc.model.access import OWNER, AuditEntry, AuditQuery, Grant, Person, Token
from configsvc.model.change_requests import ChangeRequest
from configsvc.model.revisions import Authorship, Touched
from configsvc.model.rollout_progress import RolloutVersion
from configsvc.model.rollouts import Pause, RolloutStage, Schedule
from configsvc.model.runs import RunQuery, RunReport
from configsvc.model.trusts import Accepted, Trust
from configsvc.model.webhooks import Webhook

NOON = datetime(2026, 3, 1, 12, 0, 0, 123456, tzinfo=UTC)
ANN = Authorship("ann", "A change")


def push(history, changes, touched=(), now=NOON, authorship=ANN, source=None):
    head = history.head()
    return history.commit(head.number if head else 0, changes, authorship, touched, now, source)


def files(history, number):
    tree = history.tree(number)
    contents = history.contents(tree.values())
    return {path: contents[found] for path, found in tree.items()}


def fill(database):
    """Two projects, with rows in every table."""
    first, second = database.history("default"), database.history("other")
    odd = Authorship("Zoë\0", "half a pair \ud83d", "c" * 40, "Bo <bo@example.com>")
    push(first, {"a": b"1", "b": b"\0\xff", "c": b""}, [Touched("Prod", "db", ("host", "port"))], source="c1")
    push(first, {"a": b"2", "b": None}, [Touched("Prod", "db", ("host",))], NOON + timedelta(hours=1), odd)
    first.add_tag("v1", 1, "ann", NOON)
    entry = AuditEntry(NOON, "ann", "allow")
    database.access("default").add_token("hash", Token("t", Grant(("runner",), ("Prod",)), NOON, "ann"), entry)
    database.access("default").allow("Prod", ["env:X"], entry)
    request = ChangeRequest(0, "open", "A change", "ann", NOON, None, None, ("Prod",), 1)
    with database.requests("default").writing() as turn:
        turn.protect("Prod", 1)
        id = turn.add(StoredRequest(request, 2, None, "push", "effect", Grant(()), {}), {"a": b"3", "c": None})
        turn.note(turn.one(id), Note("bo", NOON, text="Why?"))
        turn.audit([AuditEntry(NOON, "ann", "request", detail={"request": id})])
    database.sign_ins("default").begin("key", SignIn("t", NOON + timedelta(hours=8), "hash"), NOON)
    People(database.transactions, "default").record(Person("oidc:bo", "bo", ("Bo",), ("etl",)), is_entering=True)
    database.webhooks("default").add(
        Webhook("chat", "env:CHAT", ("push", "run-failed"), NOON, "ann"), "env:CHAT", entry
    )
    database.audit("default").add([AuditEntry(NOON, "ann", "push", revision=2)])
    database.runs("default").record([RunReport("Prod", "load", None, None, (), 2, status=1)], "t", NOON, str)
    database.runs("default").keep(30, entry)
    with database.transactions.writing() as connection:
        connection.execute(insert(secrets).values(project="default", variable="db.pin"))
        connection.execute(insert(renames).values(project="default", variable="db.pin", revision=2, others="[]"))
        own = {"project": "default", "time": NOON, "actor": "ann"}
        owner = {"folded_environment": "prod", "environment": "Prod", "job": "load", "instance": "", "customer": ""}
        connection.execute(insert(state).values(**own, **owner, name="until", version=1, value="7"))
        connection.execute(insert(state_renames).values(**own, id=1, kind="job", old="a", new="b", within="[]"))
        log, version = (
            RolloutLog(database.transactions.backend, connection, "default"),
            RolloutVersion("new", "d", "v", NOON),
        )
        stored = StoredVersion("Prod", version, Schedule((RolloutStage(NOON),)))
        RolloutRuns(log, lambda: NOON).link({"run": [Received(stored, 1)]})
        log.pause(log.find(stored), Pause(NOON, run="run", stages=1), entry)
        log.add_successes(log.id_of(stored), "v", 1, ["run"], NOON)
        accepted = Accepted("https://issuer.test", "ctx", {"sub": "etl"})
        insert_trust(connection, "default", Trust("ci", accepted, Grant(("viewer",)), NOON, "ann"))
    push(second, {"a": b"1"}, [Touched("Test", "")])


def everything(database):
    found = {}
    for project in ("default", "other"):
        history = database.history(project)
        log = history.log(None, None, 1000)
        trees = [files(history, entry.revision.number) for entry in log]
        blame = history.last_changes("Prod", "db", ["host", "port"])
        found[project] = (history.head(), log, trees, history.tags(), history.sources(0), blame)
        found[project] += (database.access(project).state(), database.audit(project).find(AuditQuery(), OWNER.grant))
        found[project] += (database.webhooks(project).all(), database.runs(project).list(RunQuery(), OWNER.grant, NOON))
        with database.requests(project).reading() as reader:
            found[project] += (reader.protections(), reader.one(1), reader.documents(1), reader.people())
    return found


def execute(database, statement, **parameters):
    with database.transactions.writing() as connection:
        connection.execute(text(statement), parameters)
