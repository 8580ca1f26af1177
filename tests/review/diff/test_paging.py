from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.estate import documents
from configsvc.review.diff.compare import compare
from configsvc.review.diff.paging import Comparer
from tests.support.estates import estates
from tests.support.workspaces import snapshot

EACH = [("Dev", "Dev"), ("Prod", "Prod")]


def assert_pages_make_the_whole(old, new, pairs):
    paged = Comparer(snapshot(old), snapshot(new), pairs)
    pages = [paged.page([subject]) for subject in paged.subjects]
    whole = compare(snapshot(old), snapshot(new), pairs, intermediates=True)
    assert sorted(repr(change) for page in pages for change in page.changes) == sorted(map(repr, whole.changes))
    assert {*paged.members(), *(item for page in pages for item in page.declarations)} == set(whole.declarations)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(estates())
def test_pages_of_two_environments_make_the_whole_comparison(files):
    assert_pages_make_the_whole(files, files, [("Dev", "Prod")])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(estates(), estates(), st.data())
def test_pages_of_a_revision_make_the_whole_comparison(old, other, data):
    path = data.draw(st.sampled_from(sorted(old)))
    new = old | {path: other[path]}
    if path.count("/") > 1 and path.startswith("environments/") and data.draw(st.booleans()):
        del new[path]
    assert_pages_make_the_whole(old, new, EACH)


def test_a_page_has_the_overrides_of_its_groups_and_reads_few_others():
    files = documents()
    side, pairs = snapshot(files), [("Test", "Production")]
    page = Comparer(side, side, pairs).page(["g1", "g2"])
    whole = compare(snapshot(files), snapshot(files), pairs, intermediates=True)
    assert page.changes == tuple(c for c in whole.changes if c.variable.startswith(("g1.", "g2.")))
    assert any(change.job for change in page.changes)
    assert len(side._jobs) < 20


def test_only_the_groups_that_a_revision_affects_have_pages():
    old = documents()
    new = old | {"environments/Test/g7.yaml": "g7_host: h\ng7_user: u\n"}
    assert Comparer(snapshot(old), snapshot(new), [("Test", "Test")]).subjects == ["g7"]
