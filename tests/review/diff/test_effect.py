"""Approvals are stored with the digest of their effect, so the digest must stay the same from release to release."""

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import effect_digest

OLD = {
    "schemas/g.yaml": b"variables: {a: {default: x}, b: {default: {template: '${a}/${env:B}'}}, c: {required: false}}",
    "schemas/jobs/j.yaml": b"uses: [g]",
    "environments/Prod.yaml": b"",
}
CHANGES = {
    "schemas/h.yaml": b"variables: {d: {type: list, default: {expr: '[g.a].map(v, v)'}}}",
    "environments/Prod/g.yaml": b"a: y\nc: {vault: kv/p#k, version: 2}",
    "environments/Prod/jobs/j.yaml": b"b: {expr: \"[a].map(v, v + 'z')[0]\"}",
}

DIGEST_IN_RELEASE_0_2 = "0634fd9b26b1d7e1a2d5b73f27636bf5864bc1ceeb523683afb2eac29a24c737"


def test_an_effect_has_the_digest_that_an_earlier_release_gave_it():
    old = Snapshot(InMemory(OLD))
    new = old.edited(CHANGES)

    assert effect_digest(old, new, compare(old, new, intermediates=True)) == DIGEST_IN_RELEASE_0_2
