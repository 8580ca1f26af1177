"""Approvals are stored with the digest of their effect, so the digest must stay the same from release to release."""

import pytest

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import effect_digest
from tests.support.estates import job_and_customer_files
from tests.support.workspaces import snapshot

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
REWRITTEN_IN_RELEASE_0_2 = "58991e161d98ca990c3423c1747d529a5553d476f6eb4d3f96d3cf607fb64cef"
MOVED_IN_RELEASE_0_2 = "dea0704bd9ebafa85ed33ff0c44492006121e4eaa68ff1298f17e01b9387f864"


def test_an_effect_has_the_digest_that_an_earlier_release_gave_it():
    old = Snapshot(InMemory(OLD))
    new = old.edited(CHANGES)

    assert effect_digest(old, new, compare(old, new, intermediates=True)) == DIGEST_IN_RELEASE_0_2


def digest_of_pairs(template, edits):
    old, new = (
        snapshot(job_and_customer_files(f"default: {{template: '{text}'}}") | more)
        for text, more in (("/${g.tenant}/${run.job}", {}), (template, edits))
    )
    return effect_digest(old, new, compare(old, new, intermediates=True))


@pytest.mark.parametrize("listed_pairs", [0, 1000])
def test_pairs_keep_their_digest_whether_or_not_the_diff_lists_them(monkeypatch, listed_pairs):
    monkeypatch.setattr("configsvc.review.diff.pairs.MAX_LISTED_PAIRS", listed_pairs)
    edits = {"environments/Dev/customers/c7.yaml": "g.tenant: x"}

    assert digest_of_pairs("${g.root}${g.tenant}/${run.job}", edits) == REWRITTEN_IN_RELEASE_0_2
    assert digest_of_pairs("/new/${g.tenant}/${run.job}", edits) == MOVED_IN_RELEASE_0_2


def test_a_digest_of_examples_still_tells_effects_apart(monkeypatch):
    monkeypatch.setattr("configsvc.review.diff.pairs.MAX_LISTED_PAIRS", 0)
    monkeypatch.setattr("configsvc.review.diff.effect.MAX_HASHED_PAIRS", 0)
    templates = ["/a/${g.tenant}/${run.job}", "/b/${g.tenant}/${run.job}", "${g.root}${g.tenant}/${run.job}"]
    edits = [{}, *({"environments/Dev/customers/c7.yaml": f"g.tenant: {name}"} for name in "xy")]

    assert len({digest_of_pairs(template, each) for template in templates for each in edits}) == 9
