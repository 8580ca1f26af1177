"""The storm's check of its answers passes what a real server sends, and fails a wrong or missing answer."""

from contextlib import ExitStack
from itertools import islice

import pytest

from benchmarks import estate
from benchmarks.storm import expected
from benchmarks.storm.expected import Pair
from benchmarks.storm.fetches import KINDS, all_at_once, are_right
from benchmarks.storm.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site(stack, tmp_path_factory.mktemp("storm"), 1, [])


@pytest.mark.parametrize("kind", ["contexts", "plans"])
def test_only_each_pairs_own_answer_is_right(site, kind):
    first, second = pairs = list(islice(site.pairs(), 2))
    with site.serving() as served:
        answers = all_at_once(served, KINDS[kind], pairs).answers

    assert are_right(served, answers)
    assert not are_right(served, answers | {first: answers[second]})
    assert not are_right(served, {})


def test_an_answer_without_its_rollout_is_wrong(site):
    with site.serving(rollouts=True) as served:
        job = next(job for job in site.jobs if "g1" in expected.groups(served.files, job))
        pairs = [Pair(job, "customer0"), Pair(job, "customer1")]
        answers = all_at_once(served, KINDS["contexts-with-rollouts"], pairs).answers

    assert [b"new.g1." in answers[pair].body for pair in pairs] == [True, False]
    assert are_right(served, answers)
    assert not are_right(served._replace(files=estate.documents()), answers)


def test_no_pair_is_repeated(site):
    pairs = list(site.pairs())

    assert len(pairs) == len(set(pairs)) == len(site.jobs) * len(site.customers)
