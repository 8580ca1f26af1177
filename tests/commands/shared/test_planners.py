"""Planning from a database that fails while the documents are being read."""

from itertools import count

import pytest

from configsvc.commands.shared.planners import DatabasePlanner
from configsvc.documents.contents import stored_documents
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Selection

FILES = {
    "schemas/db.yaml": b"variables: {batch: {type: int}}",
    "schemas/jobs/load.yaml": b"uses: [db]",
    "environments/Prod/db.yaml": b"batch: 1",
    "environments/Prod/jobs/load.yaml": b"batch: 2",
}
OUTAGE = Problem("store-unreachable", "The store cannot be reached.", status=Status.UNREACHABLE)


@pytest.mark.parametrize("failing", range(len(FILES)))
def test_an_outage_at_any_read_is_reported_alone_and_the_next_plan_is_whole(failing):
    reads = count()

    def fetch(paths):
        if next(reads) == failing:
            raise Refusal(OUTAGE)
        return {path: FILES[path] for path in paths}

    planner = DatabasePlanner(lambda: 1, lambda _: Snapshot(stored_documents({path: path for path in FILES}, fetch)))
    with pytest.raises(Refusal) as caught:
        planner.plan(Selection("Prod", "load"))
    plan = planner.plan(Selection("Prod", "load"))

    assert list(caught.value.problems) == [OUTAGE]
    assert (plan.problems, plan.entries["db.batch"].source.data) == ((), 2)
