import pytest

from configsvc.model.problems import Refusal
from configsvc.review.diff import pairs
from configsvc.review.diff.compare import compare
from configsvc.review.diff.rows import plain, row
from tests.support.estates import job_and_customer_files
from tests.support.workspaces import snapshot

FOLDER = "default: {template: '/${g.tenant}/${run.job}'}"
FILES = job_and_customer_files(FOLDER)
JOBS = tuple(f"j{n}" for n in range(10))


@pytest.fixture(autouse=True)
def few_listed_pairs(monkeypatch):
    monkeypatch.setattr(pairs, "MAX_LISTED_PAIRS", 20)


def diff(new, old=FILES, **options):
    return compare(snapshot(old), snapshot(new), **options)


def pair_rows(found):
    return [(c.job, c.customer, c.new, c.more_customers) for c in found.changes if c.job and c.customer]


def test_a_change_to_every_pair_is_shown_with_one_customer_for_each_job():
    found = diff(job_and_customer_files(FOLDER.replace("/", "/new/", 1)))

    assert (pair_rows(found), found.jobs) == ([(job, "c0", f"/new/t0/{job}", 9) for job in JOBS], JOBS)
    assert "an example for 9 more customers" in map(plain, row(found.changes[1], found).notes)


def test_each_changed_customer_is_shown_with_a_job():
    found = diff(FILES | {f"environments/Dev/customers/c{n}.yaml": f"g.tenant: u{n}" for n in range(3, 8)})

    assert pair_rows(found) == [
        *(("j0", f"c{n}", f"/u{n}/j0", None) for n in range(3, 8)),
        *((job, "c3", f"/u3/{job}", 4) for job in JOBS[1:]),
    ]


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param({"environments/Dev/customers/c7.yaml": "g.tenant: x"}, id="edit-a-customer"),
        pytest.param({"environments/Dev/customers/new.yaml": "g.tenant: x"}, id="add-a-customer"),
        pytest.param({"schemas/jobs/new.yaml": FILES["schemas/jobs/j0.yaml"]}, id="add-a-job"),
        pytest.param({"environments/Dev/jobs/j7.yaml": "folder: {template: '${run.customer}'}"}, id="edit-a-job"),
    ],
)
def test_a_change_to_few_of_many_pairs_lists_them_all(edit):
    found = diff(FILES | edit)

    assert (len(pair_rows(found)), found.changes) == (10, diff(FILES | edit, all_pairs=True).changes)


def test_the_one_customer_for_whom_an_expression_differs_is_found():
    old, new = (job_and_customer_files(f"default: {{expr: \"g.tenant == 't7' ? '{x}' : run.job\"}}") for x in "ab")

    assert [found[:3] for found in pair_rows(diff(new, old))] == [(job, "c7", "b") for job in JOBS]


def test_a_template_that_is_rewritten_to_give_the_same_text_affects_no_job():
    new = job_and_customer_files(FOLDER.replace("/", "${g.root}", 1))

    found = diff(new)

    assert (found.changes, found.jobs) == ((), ())


def test_a_strict_comparison_refuses_an_invalid_pair_that_it_would_not_list():
    new = job_and_customer_files(f"pattern: '/t[^7]/.*', {FOLDER}")

    with pytest.raises(Refusal, match="/t7/j0"):
        diff(new, strict=True)
