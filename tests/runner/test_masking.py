import base64
import json
import random
import shlex
import subprocess
from urllib.parse import quote, quote_plus

import javaproperties
import pytest

from configsvc.runner import masking
from configsvc.runner.masking import Masker
from tests.support.processes import program

MASK = b"********"
SECRET = 'p@ss "wörd"/=<1>\\~😀'
QUOTES = "ab'cd\\ef\"gh"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADAN\nBgkqhkiG9w0B\n-----END KEY-----\n"


@pytest.fixture(autouse=True, params=["little-output", "much-output"])
def volume(request, monkeypatch):
    if request.param == "much-output":
        monkeypatch.setattr(masking, "_RE2_THRESHOLD", 0)


def masked(secrets, *chunks):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, chunks)) + masker.finish()


@pytest.mark.parametrize(
    ("secret", "shown"),
    [
        pytest.param(SECRET, SECRET, id="as-it-is"),
        pytest.param(SECRET, json.dumps(SECRET)[1:-1], id="json"),
        pytest.param(SECRET, json.dumps(SECRET, ensure_ascii=False)[1:-1], id="json-in-utf-8"),
        pytest.param("a<b=c/d", r"a\u003cb\u003dc/d", id="gson"),
        pytest.param("a<b=c/d", r"a<b=c\/d", id="php"),
        pytest.param(SECRET, quote(SECRET), id="url-path"),
        pytest.param(SECRET, quote_plus(SECRET), id="url-query"),
        pytest.param("a*b~c d", "a*b%7Ec+d", id="java-url-encoder"),
        pytest.param(SECRET, javaproperties.dumps({"k": SECRET}, timestamp=False)[2:-1], id="properties"),
        pytest.param("wörd=1", r"w\u00F6rd\=1", id="properties-by-java"),
        pytest.param("password-ö", "password-?", id="java-without-a-locale"),
        pytest.param(QUOTES, repr(QUOTES)[1:-1], id="python-repr"),
        pytest.param("it's\\mine", repr("it's\\mine")[1:-1], id="python-repr-in-double-quotes"),
        pytest.param("it's mine", repr("\"it's mine")[2:-1], id="python-repr-of-a-longer-text"),
        pytest.param(SECRET, repr(SECRET.encode())[2:-1], id="python-bytes"),
        pytest.param("pässword", repr("pässword".encode())[2:-1], id="python-bytes-of-letters"),
        pytest.param(SECRET, ascii(SECRET)[1:-1], id="python-ascii"),
        pytest.param(QUOTES, shlex.quote(QUOTES)[1:-1], id="shlex"),
        pytest.param("it's mine", "it''s mine", id="sql"),
        pytest.param('say "when', 'say ""when', id="csv"),
        pytest.param(KEY, KEY.strip(), id="several-lines"),
        pytest.param(KEY, KEY.strip().replace("\n", "\r\n"), id="crlf"),
        pytest.param(KEY, "BgkqhkiG9w0B", id="one-of-its-lines"),
        pytest.param(KEY, json.dumps(KEY.strip())[1:-1], id="lines-in-json"),
    ],
)
def test_a_secret_is_masked_whole_or_byte_by_byte(secret, shown):
    data = f"> {shown} <\n".encode()

    assert masked([secret], data) == masked([secret], *(bytes([byte]) for byte in data)) == b"> " + MASK + b" <\n"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize(
    "secret", ["it's-Secret99", "'Secret99'", "pä'ss\\ Secret99", 'a\tb"$`Secret99', "\x1bSecret99ö"]
)
def test_what_bash_traces_and_lists_is_masked(secret, locale):
    words, environ = [program("bash"), "-xc", ': "$PW" "--password=$PW"; export -p'], {"PW": secret, "LC_ALL": locale}
    done = subprocess.run(words, env=environ, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    shown = masked([secret], done.stdout, done.stderr)

    assert (shown.count(MASK), b"Secret99" in shown) == (3, False)


def test_secrets_that_overlap_leave_no_part():
    assert masked(["abcdef", "defghi", "cdef"], b"<abcd", b"ef", b"ghi>") == b"<" + MASK + b">"


def test_only_what_could_start_a_secret_waits():
    masker = Masker(["hunter22", "\n spaced\n"])

    assert [masker.feed(chunk) for chunk in (b"Name: ", b"\n", b"a hun", b"t", b"ing", b"hunter22")] == [
        *(b"Name: ", b"\n", b"a ", b"", b"hunting", MASK)
    ]


def test_a_secret_of_under_four_characters_is_left():
    assert masked(["", "1", "abc", "wxyz"], b"1 abc wxyz") == b"1 abc " + MASK


def test_binary_data_is_undamaged():
    data = random.Random(1).randbytes(300_000)

    assert (
        masked([SECRET, KEY], data[:1000], data[1000:] + SECRET.encode() + data + b"p@") == data + MASK + data + b"p@"
    )


def test_any_chunking_gives_what_a_plain_search_of_the_whole_does():
    chance = random.Random(6)
    for _ in range(500):
        secrets = ["".join(chance.choices("ab", k=chance.randint(4, 14))) for _ in range(chance.randint(1, 5))]
        text = "".join(chance.choices([*secrets, *(secret[:-1] for secret in secrets), *"ab."], k=12))
        expected, end = "", 0
        for index, character in enumerate(text):
            length = max((len(secret) for secret in secrets if text.startswith(secret, index)), default=0)
            expected += "" if index < end else MASK.decode() if length else character
            end = max(end, index + length)
        cuts = sorted(chance.choices(range(len(text)), k=chance.randint(0, len(text))))
        chunks = [text[start:stop].encode() for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]

        assert masked(secrets, *chunks).decode() == expected


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["", "a:", "ab:", "etl:"])
def test_a_secret_is_masked_inside_base64(encode, user):
    before, mask, after = masked([SECRET], encode(f"{user}{SECRET}".encode())).partition(MASK)

    assert mask
    assert len(before) <= len(encode(user.encode()))
    assert len(after.rstrip(b"=")) <= 1


def test_a_secret_is_masked_in_utf_16():
    assert masked([SECRET], f"<{SECRET}>".encode("utf-16-le")) == b"<\0" + MASK + b">\0"
