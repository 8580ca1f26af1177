"""A push does not start a second store by mistake."""

import pytest

from tests.support.team import START, without_store


def test_a_forgotten_store_is_not_replaced_by_a_new_one(team):
    ann = without_store(team.founder()).set(a=2)

    refusal, status = ann.refused(), ann.ok("status")

    assert all(text in refusal and text in status.err for text in ("another store", "CTX_URL", "--overwrite"))
    assert "A push would be refused" in status.out
    assert not (ann.root / ".ctx/store.db").exists()
    assert ann.push("on my own", "--overwrite") == 1
    assert ann.set(a=3).push() == 2


def test_a_misspelt_project_is_not_started(any_team):
    ann = any_team.founder()
    ann.environ = ann.environ | {"CTX_URL": "", "CTX_DATABASE_URL": any_team.url, "CTX_PROJECT": "misspelt"}

    assert "project misspelt, is empty" in ann.refused()


@pytest.mark.parametrize("project", ["default", "warehouse"])
def test_files_move_from_the_embedded_store_to_a_named_one(team, project):
    ann = without_store(team.desk("ann").write(START))
    ann.push()
    ann.set(a=2).push()
    ann.environ |= team.environ | {"CTX_PROJECT": project}

    assert ann.ok("status").err == ""
    assert ann.push() == 1
