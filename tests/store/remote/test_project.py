"""The remote store against a real server, also through a proxy that loses requests and replies."""

from contextlib import contextmanager

import pytest

from configsvc.model.diff import Diff
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Authorship
from configsvc.store import wire
from configsvc.store.remote.connection import Connection
from configsvc.store.remote.project import RemoteStore
from tests.support.stand_in import HANG_UP, Answer, running_stand_in
from tests.support.team import SCHEMA, START, VALUES, Desk
from tests.support.workspaces import encoded


@pytest.fixture
def hosted(server):
    return server.project().publish(START)


@pytest.fixture
def ann(tmp_path, hosted):
    desk = Desk(tmp_path, hosted.environ, "ann")
    desk.ok("pull")
    return desk.set(a=2)


def remote(hosted, url=None):
    return RemoteStore(Connection(hosted.environ, url or hosted.server.url, hosted.name, 5))


@contextmanager
def proxy(hosted, ending, *mishaps):
    """Each mishap gets one POST to a path with this ending, as a function that would forward it."""
    waiting = list(mishaps)

    def answer(request):
        def forward():
            headers = {"Content-Type": "application/json"}
            reply = hosted.request(request.method, request.path, data=request.body, headers=headers)
            return Answer(reply.status_code, reply.content)

        is_due = waiting and request.method == "POST" and request.path.endswith(ending)
        return waiting.pop(0)(forward) if is_due else forward()

    with running_stand_in(answer) as stand_in:
        yield {"CTX_URL": stand_in.address}
    assert not waiting


def reply_lost(forward):
    forward()
    return HANG_UP


def request_lost(_forward):
    return HANG_UP


def gateway_timeout(forward):
    forward()
    return Answer(504, b"<html>")


def truncated(forward):
    return Answer(200, forward().body[:40])


def test_it_answers_as_the_database_does(hosted):
    hosted.publish({SCHEMA: START[SCHEMA].rstrip() + "\n          rate: {type: decimal, default: 0.10}"})
    hosted.direct.push(2, {VALUES: "a: 2\nb: 1 # é\n".encode("utf-16")}, Authorship("é", "Three", "a" * 40), "a" * 40)
    hosted.direct.tag("release/1", "2", "etl")
    reads = [
        lambda store: (store.head(), store.revision("release/1"), store.tags(), store.sources(0), store.tree(3)),
        lambda store: (store.log(None, None, 9), store.log("dev", "g", 1)),
        lambda store: [token._replace(last_used=None) for token in store.admin.tokens()],
        lambda store: (repr([row[:2] for row in store.blame("Dev", "g")]), store.contents(3, store.tree(3).values())),
    ]

    assert [read(remote(hosted)) for read in reads] == [read(hosted.direct) for read in reads]


def test_a_push_has_the_effect_that_it_has_on_the_database(server):
    here, there = server.project(), server.project()

    direct, served = (store.push(0, encoded(START), Authorship("a", "One")) for store in (here.direct, remote(there)))

    assert served.diff == direct.diff


@pytest.mark.parametrize(
    "mishaps", [[reply_lost], [gateway_timeout], [truncated], [request_lost], [request_lost, reply_lost]]
)
def test_a_push_lands_once_and_says_so_whatever_is_lost(hosted, ann, mishaps):
    with proxy(hosted, "/revisions", *mishaps) as env:
        said = ann.ok("push", "-m", "Two", "--format", "json", env=env).json

    assert (said["revision"], said["new"], [change["new"] for change in said["changes"]]) == (2, True, [2])
    assert (hosted.direct.head().number, ann.status()["base"]) == (2, 2)


def test_a_push_that_arrives_late_does_not_land_twice(hosted, ann):
    held = []

    def overtaken_by_the_first(forward):
        held[0]()
        return forward()

    with proxy(hosted, "/revisions", lambda forward: held.append(forward) or HANG_UP, overtaken_by_the_first) as env:
        said = ann.ok("push", "-m", "Two", "--format", "json", env=env).json

    assert (said["revision"], said["new"], hosted.direct.head().number) == (2, True, 2)


def test_anothers_revision_is_not_taken_for_a_lost_push(hosted, ann):
    def overtaken(_forward):
        hosted.publish({VALUES: "a: 1\nb: 9\n"})
        return HANG_UP

    with proxy(hosted, "/revisions", overtaken) as env:
        result = ann.run("push", "-m", "Change", env=env)

    assert (result.status, "would undo" in result.err, hosted.direct.head().number) == (1, True, 2)


def test_a_push_that_never_gets_through_says_that_it_does_not_know(hosted, ann):
    with proxy(hosted, "/revisions", *[request_lost] * 3) as env:
        result = ann.run("push", "-m", "Two", env=env)

    assert (result.status, "may or may not" in result.err, ann.status()["base"]) == (3, True, 1)


@pytest.mark.parametrize(("mishap", "status", "head"), [(reply_lost, 0, 3), (request_lost, 3, 2)])
def test_a_lost_rollback_is_looked_for_and_not_repeated(hosted, ann, mishap, status, head):
    ann.push()

    with proxy(hosted, "/rollback", mishap) as env:
        assert (ann.run("rollback", "1", env=env).status, hosted.direct.head().number) == (status, head)


@pytest.mark.parametrize("spoil", [lambda body: body.replace(b"a: 1", b"a: 7"), lambda _: b'{"contents": {}}'])
def test_a_document_that_is_altered_or_left_out_is_refused(hosted, spoil):
    with (
        proxy(hosted, "/contents", lambda forward: Answer(200, spoil(forward().body))) as env,
        pytest.raises(Refusal, match="cannot be read"),
    ):
        remote(hosted, env["CTX_URL"]).contents(1, hosted.direct.tree(1).values())


def test_the_diff_route_gives_what_the_command_gives(hosted, ann):
    ann.push()

    for output in ("json", "markdown"):
        served = hosted.request("GET", f"diff?old=Dev@1&format={output}")
        printed = ann.ok("diff", "Dev@1", "@head", "--format", output)

        assert served.json() == printed.json if output == "json" else served.text == printed.out
    assert [hosted.request("GET", f"diff?old=@{side}").status_code for side in ("draft", "git:HEAD")] == [404, 404]


def test_a_recovered_push_without_its_diff_claims_no_effect(hosted, ann, monkeypatch):
    read = wire.from_json
    monkeypatch.setattr(wire, "from_json", lambda kind, data: read(kind, {} if kind is Diff else data))

    with proxy(hosted, "/revisions", reply_lost) as env:
        result = ann.ok("push", "-m", "Two", env=env)

    assert (result.out, "could not be fetched" in result.err) == ("Published revision 2.\n", True)
