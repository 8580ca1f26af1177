"""Pushes and pulls with edits that git has not committed."""

import pytest

from tests.support.team import VALUES


@pytest.fixture
def ben(team):
    """Whose commit is HEAD, and published."""
    desk = team.repository("ben")
    desk.push()
    desk.commit(with_lock=True)
    return desk


def requested_by_cleo(desk):
    desk.ok("protect", "Dev")
    assert desk.run("push", "-m", "mine", env={"CTX_AUTHOR": "cleo"}).status == 5
    return desk.ok("change", "show", "1").out


@pytest.mark.parametrize("earlier", [[], [2]], ids=["commit-is-published", "commit-is-behind"])
def test_the_author_of_an_unrelated_commit_may_approve(team, ben, earlier):
    for value in earlier:
        ben.set(a=value).push()

    assert "written by" not in requested_by_cleo(ben.set(a=3))
    ben.ok("change", "approve", "1")
    with team.store() as store:
        assert (store.head().author, store.head().git_commit, store.head().git_author) == ("cleo", None, None)


@pytest.mark.parametrize(
    "uncommitted",
    [
        pytest.param({VALUES: "# Fine.\na: 2\nb: 1\n"}, id="a-comment"),
        pytest.param({VALUES: "a: 2\nb: 2\n"}, id="another-variable"),
        pytest.param({VALUES: "a: 3\nb: 1\n"}, id="the-same-variable"),
        pytest.param({"environments/Dev.yaml": "description: Ours\n"}, id="another-file"),
    ],
)
def test_an_uncommitted_edit_does_not_hide_who_committed_the_change(team, ben, uncommitted):
    commit = ben.set(a=2).commit()

    assert "written by ben" in requested_by_cleo(ben.write(uncommitted))
    assert "cannot approve" in ben.run("change", "approve", "1").err
    ben.ok("change", "approve", "1", env={"CTX_AUTHOR": "dan"})
    with team.store() as store:
        assert store.head().git_commit == commit


def test_a_commit_that_returns_to_a_published_value_is_recorded(team, ben):
    ben.set(a=2).push()
    ben.commit(with_lock=True)
    commit = ben.set(a=1).commit()
    ben.write({VALUES: "# Fine.\na: 1\nb: 1\n"}).push()

    with team.store() as store:
        assert store.head().git_commit == commit


def test_taking_back_an_uncommitted_pull_is_told_what_a_pull_does(team, ben):
    team.joiner().set(a=2).push()
    ben.ok("pull")

    refusal = ben.set(a=1).refused()

    assert "uncommitted pull of revision 2" in refusal
    assert "problems" not in refusal
    assert "`ctx pull` brings the pulled values back" in refusal
    assert "`ctx pull` brings the pulled values back" in ben.ok("status").err
    ben.ok("pull")
    ben.commit(with_lock=True)
    assert ben.set(a=1).push() == 3


@pytest.mark.parametrize("command", [(), ("pull",)], ids=["push", "pull"])
def test_a_headline_is_not_counted_as_a_problem(team, command):
    ann, bob = team.founder(), team.joiner()
    ann.set(a=2).push()
    assert "problems" not in bob.set(a=3).refused(*command)
    ann.set(b=2).push()
    assert bob.set(b=3).refused(*command).endswith("\n2 problems\n")
