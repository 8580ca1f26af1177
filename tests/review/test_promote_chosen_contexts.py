"""Promoting one row of a comparison changes only the contexts that the row represents."""

from itertools import product

from hypothesis import given, settings

from configsvc.commands.promote import copy
from configsvc.model.problems import errors
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.resolve.validate import validate
from configsvc.review.diff.compare import compare
from configsvc.review.diff.sides import Who
from tests.review.test_promote import layered_projects
from tests.support.workspaces import snapshot

RUNNERS = [Who(*job, customer) for job, customer in product([(None, None), ("j", None), ("j", "i")], [None, "c", "d"])]


def winners(documents, environment):
    plans = {who: select(documents, Selection(environment, *who)) for who in RUNNERS}
    return {(who, key): e.winner for who, plan in plans.items() for key, e in plan.entries.items() if e.winner}


@settings(max_examples=40)
@given(layered_projects())
def test_the_row_gets_the_sources_value_and_other_contexts_keep_their_own(files):
    before = snapshot(files)
    offered, had = winners(before, "From"), winners(before, "To")
    for change in compare(before, before, [("From", "To")]).changes:
        row = who, key = Who(change.job, change.instance, change.customer), change.variable
        if who.instance and who.customer:  # The page has no checkbox for it, since it has no file.
            continue

        copied = copy(before, "From", before, "To", [key], True, {key: {who}})

        after = before.edited(copied.documents)
        if problems := errors(validate(after)):
            assert {problem.code for problem in problems} == {"override-conflict"}
            continue
        now = winners(after, "To")
        is_stuck = any(left.reason == "inherited-override" for left in copied.skipped)
        assert now[row].source == (had if is_stuck else offered)[row].source
        for (other, name), definition in had.items():
            is_within = name == key and all(mine in (None, theirs) for mine, theirs in zip(who, other, strict=True))
            if not is_within or definition.origin.layer > max(had[row].origin.layer, now[row].origin.layer):
                assert now[other, name].source == definition.source
