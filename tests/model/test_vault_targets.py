import pytest

from configsvc.model.problems import BadValue
from configsvc.model.vault_targets import split_target


@pytest.mark.parametrize(
    ("target", "parts"),
    [
        pytest.param("secret/prod/hr#password", ("secret/prod/hr", "password"), id="usual"),
        pytest.param("secret/hr#db.pass/word", ("secret/hr", "db.pass/word"), id="punctuation-in-key"),
        pytest.param("secret/c#/a b#key", ("secret/c#/a b", "key"), id="hash-and-space-in-path"),
    ],
)
def test_target_splits(target, parts):
    assert split_target(target) == parts


@pytest.mark.parametrize(
    "target",
    [
        pytest.param("hunter2", id="pasted-password"),
        pytest.param("secret/hunter2#", id="empty-key"),
        pytest.param("hunter2#key", id="no-mount"),
        pytest.param("/secret/hunter2#key", id="leading-slash"),
        pytest.param("secret//hunter2#key", id="double-slash"),
        pytest.param("secret/./hunter2#key", id="dot"),
        pytest.param("secret/app/../hunter2#key", id="climbs-to-another-secret"),
        pytest.param("secret/hunter2#key\n", id="line-break"),
        pytest.param("secret/hunter2 #key", id="space-before-key"),
        pytest.param("secret/${customer}/hunter2#key", id="template"),
    ],
)
def test_bad_target_is_refused_and_not_quoted(target):
    with pytest.raises(BadValue) as caught:
        split_target(target)
    assert "hunter2" not in repr(caught.value.problem)
