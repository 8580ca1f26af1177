"""The order and wording of a diff's summary and notes."""

from configsvc.review.diff.compare import compare
from configsvc.review.diff.outline import outline
from configsvc.review.diff.rows import plain
from tests.support.workspaces import snapshot

FILES = {
    "schemas/g.yaml": "variables: {x: {default: a}, y: {default: {env: Y}}}",
    "environments/Prod.yaml": "",
    "environments/Test.yaml": "extends: Prod",
}


def outlined(old, new, pairs=None):
    return outline(compare(snapshot(FILES | old), snapshot(FILES | new), pairs), "before", "after")


def test_added_and_removed_members_come_first_and_a_customer_counts_once():
    old = {"schemas/jobs/j.yaml": "uses: [g]", "environments/Prod/customers/globex.yaml": ""}
    new = {"schemas/h.yaml": "variables: {z: {default: c}}"}

    page = outlined(old, new)

    assert page.summary == "Removed: 1 job, 1 customer. Added: 1 group. Values: 2 added, in 2 of 2 environments."
    assert [row.subject for row in page.sections[0].rows] == ["job j", "customer globex", "customer globex", "group h"]


def test_the_note_of_a_default_names_its_side():
    own = {"environments/Test/g.yaml": "x: b"}

    pages = outlined(own, {}), outlined(own, own, [("Test", "Prod")])

    notes = [plain(page.sections[0].rows[0].notes[0]) for page in pages]
    assert notes == ["the new value is the default", "the default in Prod"]


def test_changed_references_are_counted_in_plain_words():
    page = outlined({}, {"environments/Prod/g.yaml": "y: {env: Z}"})

    assert page.references_title == "2 values now read from a different secret, OS variable or file"
