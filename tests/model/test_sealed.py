import random

import pyrage
import pytest

from configsvc.model import limits
from configsvc.model.problems import BadValue
from configsvc.model.sealed import MAX_KEYS, age_file_of, check_public_key, ids_of, key_ids, write_target
from configsvc.providers.sealed import generate_key, seal
from tests.support.sealed import FIRST, SECOND

TARGET = seal("x", [FIRST.public])


def test_a_public_key_is_accepted_exactly_when_age_accepts_it():
    generator, verdicts = random.Random(1), set()
    for _ in range(300):
        at = generator.randrange(4, 62)
        key = FIRST.public[:at] + generator.choice(FIRST.public[4:]) + FIRST.public[at + 1 :]
        try:
            theirs = str(pyrage.x25519.Recipient.from_str(key))
        except pyrage.RecipientError:
            theirs = None
        try:
            ours = check_public_key(key)
        except BadValue:
            ours = None
        assert ours == theirs
        verdicts.add(ours)
    assert None in verdicts
    assert check_public_key(FIRST.public.upper()) == FIRST.public


def test_the_ids_do_not_depend_on_the_order_of_the_keys():
    assert ids_of(seal("x", [SECOND.public, FIRST.public, SECOND.public])) == key_ids([FIRST.public, SECOND.public])


def test_the_largest_value_can_be_sealed_to_the_most_keys():
    assert age_file_of(seal("x" * limits.VALUE_BYTES, [generate_key().public for _ in range(MAX_KEYS)]))


@pytest.mark.parametrize(
    ("target", "words"),
    [
        pytest.param("hunter2", "not a sealed value", id="a-password"),
        pytest.param("password:hunter2", "not a sealed value", id="a-password-with-a-colon"),
        pytest.param(TARGET.partition(":")[2], "not a sealed value", id="no-ids"),
        pytest.param(TARGET[:101], "damaged or incomplete", id="cut-in-the-header"),
        pytest.param(TARGET[:-9], "damaged or incomplete", id="cut-at-the-end"),
        pytest.param(f"{TARGET[:80]} {TARGET[80:]}", "damaged or incomplete", id="wrapped-by-an-editor"),
        pytest.param(f"{TARGET[:80]}…", "damaged or incomplete", id="shortened-by-a-terminal"),
        pytest.param(TARGET + "A" * limits.DOCUMENT_BYTES, "over the limit", id="too-large"),
        pytest.param(
            write_target([FIRST.public], age_file_of(TARGET).replace(b"\n", b"\n" + b"-> X25519 a\nb\n" * 999, 1)),
            "damaged or incomplete",
            id="a-header-that-is-slow-to-try",
        ),
    ],
)
def test_other_text_is_refused_and_not_quoted(target, words):
    with pytest.raises(BadValue, match=words) as caught:
        age_file_of(target)

    assert target[-7:] not in repr(caught.value.problem)
