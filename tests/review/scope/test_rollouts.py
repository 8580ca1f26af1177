"""An edit of a project with rollouts is checked only in part, with the same result as for the whole."""

import random

import pytest

from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import errors
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from tests.support.rollout_edits import GROUPS, Editor, starting_files
from tests.support.workspaces import snapshot


def walk(seed, steps):
    """Edit two environments whose distinct values easily collide, and return the codes of the errors."""
    editor, chance, found = Editor(seed), random.Random(seed), set()
    variables = "x: {type: int, default: 1}, y: {type: int, distinct: true}"
    files = starting_files("Prod") | starting_files("Dev")
    for group in GROUPS[1::2]:
        files[f"schemas/{group}.yaml"] = f"variables: {{{variables}}}"
        files |= {f"environments/Prod/{group}.yaml": "y: 1", f"environments/Dev/{group}.yaml": "y: 4"}
    old = snapshot(files)
    for _ in range(steps):
        ((path, text),) = editor.edit().items()
        if path in files and path.startswith("schemas/") and path.count("/") == 1:
            continue
        new = old.edited({path.replace("Prod", chance.choice(["Prod", "Dev"])): text})
        whole, part = errors(validate(Snapshot(InMemory(new.contents)))), errors(affected_by_edit(old, new).problems())
        assert bool(part) == bool(whole), (whole, part, path, new.contents)
        found |= {problem.code for problem in whole if "/rollouts/" in problem.file}
        old = old if whole else new
    return found


@pytest.mark.parametrize("seed", [0, 1])
def test_a_subset_finds_the_distinct_values_that_rollouts_share(seed):
    assert "not-distinct" in walk(seed, 80)
