"""Where the token goes, and what becomes of replicas and proxies that misbehave. All of them are on loopback."""

import random
import socket
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count
from types import SimpleNamespace

import pytest
import trustme

from configsvc.model.problems import Problem, Refusal, Status
from configsvc.store.remote import connection as connection_module
from configsvc.store.remote.connection import NO_REPLY, Connection, _Exchange
from tests.support.stand_in import HANG_UP, Answer, StandIn, running_stand_in

TOKEN = "ctx_canary4711"
FINE = Answer(200, {"head": None})
HTML = f"<html>Bad gateway for Bearer {TOKEN}</html>".encode()


@pytest.fixture
def replica():
    """Start a mock server that gives these answers in order, and then repeats the last."""
    with ExitStack() as stack:

        def start(*answers):
            turns = count()
            return stack.enter_context(running_stand_in(lambda _: answers[min(next(turns), len(answers) - 1)]))

        yield start


@pytest.fixture
def dead():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unlistening.getsockname()[1]}"


@pytest.fixture
def hung():
    with socket.create_server(("127.0.0.1", 0)) as unanswering:
        yield f"http://127.0.0.1:{unanswering.getsockname()[1]}"


def connect(*urls, timeout=5.0, **environ):
    return Connection({"CTX_TOKEN": TOKEN} | environ, ",".join(urls), "p", timeout)


def refusal(*urls, repeatable=True, **options):
    with pytest.raises(Refusal) as caught:
        connect(*urls, **options).request("POST", "head", repeatable=repeatable)
    assert "canary4711" not in repr(caught.value.problems)
    return caught.value


def outcome(found):
    return found.status, found.problems[0].code


def test_a_request_goes_below_the_prefix_with_the_token(replica):
    server = replica(Answer(304, b"", [("ETag", '"a"')]))

    reply = connect(f"{server.address}/ctx/", CTX_TOKEN=f" {TOKEN}\n").request("GET", "x", [("a", "b&c"), ("d", None)])

    assert (reply.status, reply.headers["etag"]) == (304, '"a"')
    assert [(r.path, r.headers["Authorization"]) for r in server.requests] == [
        ("/ctx/v1/projects/p/x?a=b%26c", f"Bearer {TOKEN}")
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_is_read_anew_however_it_was_saved(tmp_path, dead, encoding):
    connection, found = connect(dead, CTX_TOKEN="", CTX_TOKEN_FILE=str(tmp_path / "t")), []
    for token in ("old", "new"):
        (tmp_path / "t").write_text(f"{token}\r\n", encoding)
        found.append(connection.token)

    assert found == ["old", "new"]


@pytest.mark.parametrize(
    "environ",
    [{"CTX_TOKEN": ""}, {"CTX_TOKEN": f"{TOKEN}\nX: y"}, {"CTX_TOKEN": "", "CTX_TOKEN_FILE": TOKEN}],
    ids=["none", "two-lines", "the-token-as-the-files-name"],
)
def test_what_is_no_token_is_neither_sent_nor_shown(replica, environ):
    server = replica(FINE)

    assert (outcome(refusal(server.address, **environ)), server.requests) == ((Status.DENIED, "no-token"), [])


@pytest.mark.parametrize(
    ("status", "expected"),
    [(400, Status.USAGE), (401, Status.DENIED), (403, Status.DENIED)]
    + [(status, Status.INVALID) for status in (404, 409, 422, 500)]
    + [(status, Status.UNREACHABLE) for status in (429, 502, 503, 504)],
)
def test_an_error_has_the_servers_problems_and_never_a_proxys_page(replica, status, expected):
    problem = Problem("a-code", "A message.", "A hint.", "a.yaml", 3, status=expected)
    server = replica(Answer(status, {"problems": [problem.record() | {"later": 1}]}))

    assert refusal(server.address, timeout=0.3).problems == [problem]
    assert outcome(refusal(replica(Answer(status, HTML)).address, timeout=0.3)) == (expected, "bad-reply")


def test_a_login_page_is_no_answer(replica):
    assert outcome(refusal(replica(Answer(200, HTML, [("Content-Type", "text/html")])).address))[1] == "bad-reply"


@pytest.mark.parametrize(
    "answer",
    [Answer(200, b'{"he', [("Content-Length", "99")]), Answer(200, b"4\r\nab", [("Transfer-Encoding", "chunked")])],
    ids=["by-length", "in-chunks"],
)
def test_a_truncated_reply_is_asked_for_again_or_refused(replica, answer):
    assert connect(replica(answer, FINE).address).request("GET", "head").content == b'{"head": null}'
    assert "cut short" in str(refusal(replica(answer).address, timeout=0.3))


def test_a_trickle_does_not_outlast_the_timeout(replica):
    ended = threading.Event()
    trickle = iter(lambda: b"" if ended.wait(0.02) else b" ", b"")

    found = refusal(replica(Answer(200, trickle)).address, timeout=0.3)
    ended.set()

    assert outcome(found) == (Status.UNREACHABLE, "unreachable")


def test_the_replica_that_answers_is_found_and_kept(replica, dead, hung):
    busy, good = replica(Answer(503, HTML)), replica(FINE)
    connection = connect(hung, dead, busy.address, good.address, timeout=3)

    assert [connection.request("GET", "head").status for _ in range(2)] == [200, 200]
    assert (len(busy.requests), len(good.requests)) == (1, 2)


@pytest.mark.parametrize("other", ["dead", "hung"])
def test_a_replica_that_is_slower_than_its_share_is_still_heard(request, other):
    with running_stand_in(lambda _: time.sleep(1.1) or FINE) as slow:
        assert connect(slow.address, request.getfixturevalue(other), timeout=2).request("GET", "head").status == 200

    assert len(slow.requests) == 1


def test_each_replica_that_fails_is_named(dead, hung):
    found = refusal(dead, hung, timeout=0.3)

    assert (found.status, dead in str(found), hung in str(found)) == (Status.UNREACHABLE, True, True)


def test_a_refusal_is_final(replica):
    second = replica(FINE)

    assert (refusal(replica(Answer(403, HTML)).address, second.address).status, second.requests) == (Status.DENIED, [])


@pytest.mark.parametrize("answer", [HANG_UP, Answer(504, HTML)], ids=["hang-up", "gateway-timeout"])
def test_a_change_moves_on_only_until_it_may_have_arrived(replica, dead, answer):
    first, second = replica(answer, FINE), replica(FINE)

    found = refusal(dead, first.address, second.address, repeatable=False)

    assert (outcome(found), len(first.requests), second.requests) == ((Status.UNREACHABLE, NO_REPLY), 1, [])


def overloaded(retry_after="2"):
    return Answer(503, {"problems": [Problem("overloaded", "Too busy.").record()]}, [("Retry-After", retry_after)])


@pytest.fixture
def pauses(monkeypatch):
    """Record the client's pauses, which move its clock without taking any time. Nothing else moves that clock."""
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken) * (1 + 1e-9), time=time.time)
    monkeypatch.setattr(connection_module, "time", clock)
    return taken


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(overloaded(), id="the-server"),
        pytest.param(Answer(503, HTML, [("Retry-After", "2")]), id="a-proxy"),
        pytest.param(Answer(429, HTML, [("Retry-After", "2")]), id="a-rate-limit"),
        *(
            pytest.param(Answer(503, HTML, [("Date", "Sun, 06 Nov 1994 08:49:37 GMT"), ("Retry-After", date)]), id=form)
            for form, date in {
                "a-date-by-a-wrong-clock": "Sun, 06 Nov 1994 08:49:39 GMT",
                "an-rfc-850-date": "Sunday, 06-Nov-94 08:49:39 GMT",
                "an-asctime-date": "Sun Nov  6 08:49:39 1994",
            }.items()
        ),
    ],
)
def test_retry_after_is_waited_for_after_the_other_replicas_were_tried(replica, pauses, answer):
    first, second = replica(answer, FINE), replica(overloaded("60"))

    assert connect(first.address, second.address, timeout=30).request("GET", "head").status == 200
    assert (len(first.requests), len(second.requests), len(pauses)) == (2, 1, 1)
    assert 2 <= pauses[0] <= 4


@pytest.mark.parametrize("answer", [overloaded(), Answer(502, HTML)], ids=["retry-after", "back-off"])
def test_runners_that_failed_together_do_not_return_together(replica, pauses, answer):
    server = replica(*[answer, FINE] * 5)
    for _ in range(5):
        random.seed(1)
        connect(server.address, timeout=30).request("GET", "head")

    assert len({round(pause, 8) for pause in pauses}) == 5


@pytest.mark.parametrize(
    "text", ["", "soon", "-1", "1.5", "9" * 5000, "Sun, 06 Nov 1994 08:49:39 GMT", "1 Jan 99999 0:0"]
)
def test_an_invalid_or_past_retry_after_leaves_the_usual_back_off(replica, pauses, text):
    assert connect(replica(overloaded(text), FINE).address).request("GET", "head").status == 200
    assert 0 < sum(pauses) < 0.1


def test_jitter_does_not_cost_the_last_attempt(replica, pauses):
    server = replica(*[overloaded("20"), FINE] * 5)

    assert [connect(server.address, timeout=24).request("GET", "head").status for _ in range(5)] == [200] * 5


@pytest.mark.parametrize("answer", [overloaded("60"), Answer(429, HTML, [("Retry-After", "60")])], ids=["own", "proxy"])
def test_a_pause_past_the_timeout_fails_at_once_and_holds_for_later_requests(replica, pauses, answer):
    server = replica(answer, FINE)
    connection = connect(server.address)

    first, second = refusal_of_head(connection), refusal_of_head(connection)

    assert (outcome(first), second.problems) == ((Status.UNREACHABLE, "overloaded"), first.problems)
    assert ("is overloaded" in str(first), "60 s" in str(first), len(server.requests), pauses) == (True, True, 1, [])
    pauses.append(120)
    assert connection.request("GET", "head").status == 200


def test_a_503_with_another_cause_keeps_it_and_does_not_hold_up_later_requests(replica, pauses):
    problem = Problem("vault-sealed", "Vault is sealed.", status=Status.UNREACHABLE)
    connection = connect(replica(Answer(503, {"problems": [problem.record()]}, [("Retry-After", "60")]), FINE).address)

    assert (refusal_of_head(connection).problems, connection.request("GET", "head").status) == ([problem], 200)


def test_a_hung_replica_leaves_time_to_return_to_an_overloaded_one(replica, hung):
    assert connect(replica(overloaded("1"), FINE).address, hung, timeout=4).request("GET", "head").status == 200


def test_a_change_is_sent_again_only_if_the_server_itself_says_that_it_did_nothing(replica, pauses):
    server, proxy = replica(overloaded(), FINE), replica(Answer(503, HTML, [("Retry-After", "1")]), FINE)

    assert connect(server.address).request("POST", "head", repeatable=False).status == 200
    assert (outcome(refusal(proxy.address, repeatable=False))[1], len(proxy.requests)) == (NO_REPLY, 1)


@pytest.mark.parametrize("has_other", [False, True], ids=["timeout", "another-replica-answered"])
def test_a_request_that_is_given_up_has_its_connection_closed(replica, has_other):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        others = [replica(FINE).address] if has_other else []
        with suppress(Refusal):
            connect(f"http://127.0.0.1:{silent.getsockname()[1]}", *others, timeout=1).request("GET", "head")
        with silent.accept()[0] as accepted, accepted.makefile("rb") as stream:
            accepted.settimeout(30)
            assert stream.read().startswith(b"GET ")  # It returns only at the end of the stream.


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(replica, status):
    elsewhere = replica(FINE)

    found = refusal(replica(Answer(status, b"", [("Location", elsewhere.address)])).address)

    assert (outcome(found), elsewhere.requests) == ((Status.INVALID, "redirect"), [])


def test_no_proxy_variable_is_obeyed(replica, monkeypatch):
    proxy = replica(FINE)
    monkeypatch.setenv("http_proxy", proxy.address)

    assert (connect(replica(FINE).address).request("GET", "head").status, proxy.requests) == (200, [])


@pytest.fixture
def offline(monkeypatch):
    """Fail on any connection, so that nothing is looked up or sent to the URLs in these tests."""
    monkeypatch.setattr(_Exchange, "__init__", lambda *_: pytest.fail("A connection was attempted."))


@pytest.mark.parametrize("host", ["ctx.invalid", "127.0.0.1.invalid", "localhost.invalid", "192.0.2.1"])
def test_plain_http_is_refused_beyond_loopback_unless_allowed(offline, dead, host):
    for environ in ({}, {"CTX_ALLOW_HTTP": "0"}):
        assert outcome(refusal(dead, f"http://{host}", **environ)) == (Status.USAGE, "plain-http")
    assert connect(f"http://{host}", CTX_ALLOW_HTTP="1").urls == (f"http://{host}",)


@pytest.mark.parametrize(
    "url", [" ", "ctx.invalid", "ftp://ctx.invalid", f"https://u:{TOKEN}@ctx.invalid", "https://ctx.invalid:x", TOKEN]
)
def test_a_bad_url_is_refused_without_being_shown(offline, url):
    assert outcome(refusal(url)) == (Status.USAGE, "bad-url")


def test_a_cloned_ctx_yaml_does_not_choose_who_gets_the_token(offline, example):
    example.write({"ctx.yaml": "store: https://ctx.invalid"})

    result = example.run("export", "--env", "Production", env={"CTX_TOKEN": TOKEN})

    assert (result.status, result.out, "set CTX_URL" in result.err) == (2, "", True)
    example.ok("validate")
    example.ok("export", "--env", "Production", "--draft")


def test_ctx_url_beats_the_database_which_beats_ctx_yaml(example, replica, tmp_path):
    from_file, from_variable = replica(Answer(200, {"tags": []})), replica(Answer(200, {"tags": []}))
    example.write({"ctx.yaml": f"store: {from_file.address}"})
    environ, asked = {}, []

    for more in (
        {"CTX_TOKEN": TOKEN},
        {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/a"},
        {"CTX_URL": from_variable.address},
    ):
        example.ok("tag", env=(environ := environ | more))
        asked.append((len(from_file.requests), len(from_variable.requests)))

    assert asked == [(1, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("name", "trusts", "is_accepted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("ctx.invalid", True, False)],
    ids=["a-private-authority", "an-unknown-authority", "another-hosts-certificate"],
)
def test_certificates_are_verified(tmp_path, name, trusts, is_accepted):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    environ = {"CTX_CA_FILE": str(tmp_path / "ca.pem")} if trusts else {}
    with StandIn(lambda _: FINE) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = server.address.replace("http:", "https:")

        if is_accepted:
            assert connect(url, **environ).request("GET", "head").status == 200
        else:
            assert outcome(refusal(url, **environ)) == (Status.INVALID, "untrusted-server")
        assert len(server.requests) == is_accepted


def test_a_missing_authority_is_not_replaced_by_the_systems(dead, tmp_path):
    assert outcome(refusal(dead.replace("http:", "https:"), CTX_CA_FILE=str(tmp_path / "none")))[1] == "bad-ca"


def test_plain_http_to_a_tls_port_suggests_https(dead):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with StandIn(lambda _: FINE) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()

        assert "https://" in refusal(server.address, timeout=0.5).problems[0].hint
    assert "https://" not in refusal(dead, timeout=0.1).problems[0].hint


def test_a_url_that_includes_a_route_is_named_as_the_cause(dead):
    assert "/v1/projects" in str(refusal(f"{dead}/v1/projects/default"))


@pytest.mark.parametrize("token", ["", TOKEN], ids=["none", "unknown"])
def test_trouble_with_a_token_names_the_server(server, token):
    server.project()  # A store without any token gives another answer.
    (problem,) = refusal_of_head(connect(server.url, CTX_TOKEN=token, CTX_DATABASE_URL="sqlite:///a")).problems

    assert (server.url in problem.hint, "overrides CTX_DATABASE_URL" in problem.hint) == (True, True)


def refusal_of_head(connection):
    with pytest.raises(Refusal) as caught:
        connection.request("GET", "head")
    return caught.value
