import pytest

from configsvc.documents.rollouts import WithRollouts
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.review.folded_rollouts import folded
from tests.support.workspaces import snapshot

ROLLOUT, GROUP = "environments/Dev/rollouts/r.yaml", "environments/Dev/db.yaml"
FILES = {
    "schemas/db.yaml": "variables:\n  host: {default: a}\n  url: {default: b}\n  extra: {type: json, default: 1}\n",
    "schemas/jobs/load.yaml": "uses: [db]\nvariables:\n  size: {type: int, default: 1}\n",
    "environments/Dev/jobs/load/big.yaml": "",
    "environments/Dev/customers/acme.yaml": "",
    GROUP: "",
}


def changes(rollout, files=None):
    """Fold a rollout, and check that every run gets the definitions that it has with the rollout."""
    before = snapshot(FILES | {ROLLOUT: f"stages: [{{from: 2027-01-09T02:00Z}}]\n{rollout}"} | (files or {}))
    rollouts = list(before.rollouts("Dev").values())
    found = folded(before, rollouts)
    for who in [(), ("load",), ("load", "big"), (None, None, "acme"), ("load", None, "acme")]:
        expected, actual = (
            {key: (entry.source, entry.winner.origin.layer) for key, entry in plan.entries.items()}
            for side in (WithRollouts(before, rollouts), before.edited(found))
            for plan in [select(side, Selection("Dev", *who))]
        )
        assert actual == expected
    assert found.pop(ROLLOUT) is None
    return {path.removeprefix("environments/Dev/"): content and content.decode() for path, content in found.items()}


@pytest.mark.parametrize(
    ("rollout", "expected"),
    [
        pytest.param("set: {db.host: new}", {"db.yaml": "host: new\n"}, id="group"),
        pytest.param("job: load\nset: {size: 5, url: c}", {"jobs/load.yaml": "size: 5\ndb.url: c\n"}, id="job"),
        pytest.param(
            "job: load\ninstance: big\nset: {job.size: 5}", {"jobs/load/big.yaml": "size: 5\n"}, id="instance"
        ),
        pytest.param("customer: acme\nset: {db.host: c}", {"customers/acme.yaml": "db.host: c\n"}, id="customer"),
        pytest.param("customer: acme\njob: load\nset: {size: 5}", {"customers/acme/load.yaml": "size: 5\n"}, id="both"),
        pytest.param(
            "set: {db.url: {template: 'x${host}'}}", {"db.yaml": "url: {template: 'x${host}'}\n"}, id="template"
        ),
        pytest.param("set:\n  db.extra:\n    a: ['1', 1]", {"db.yaml": 'extra: {a: ["1", 1]}\n'}, id="json-block"),
        pytest.param("set: {db.host: &a x, db.url: *a}", {"db.yaml": "host: x\nurl: x\n"}, id="alias"),
        pytest.param("set: {db.hots: x}", {}, id="unknown-name"),
        pytest.param("set: [", {}, id="unreadable"),
    ],
)
def test_values_go_where_ctx_set_puts_them(rollout, expected):
    assert changes(rollout) == expected


def test_comments_and_the_spelling_of_keys_are_kept():
    files = {"environments/Dev/jobs/load.yaml": "# Tuned.\r\nhost:   old  # Ask Ann.\r\n"}
    found = changes("job: load\nset:\n  db.host: new\n  # Doubled.\n  size: 2\n", files)
    assert found == {"jobs/load.yaml": "# Tuned.\r\nhost:   new  # Ask Ann.\r\n# Doubled.\r\nsize: 2\r\n"}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("# Note.\nhost: &h old\nurl: *h\n", id="anchor"),
        pytest.param("# Note.\n<<: {host: old, url: u}\n", id="merge"),
        pytest.param("# Note.\nurl: |\n  text", id="block-without-final-newline"),
    ],
)
def test_a_file_that_is_hard_to_edit_keeps_its_other_values(text):
    assert "# Note." in changes("set: {db.host: new}", {GROUP: text})["db.yaml"]


def test_several_rollouts_share_a_file():
    other = {"environments/Dev/rollouts/s.yaml": "stages: [{from: 2027-01-09T02:00Z}]\nset: {db.url: u}"}
    assert changes("set: {db.host: h}", other) == {"db.yaml": "host: h\nurl: u\n", "rollouts/s.yaml": None}
