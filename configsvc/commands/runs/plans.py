"""Find the plan that a recorded run started from. It needs only the right to get plans, and reads no reference."""

from datetime import datetime

from configsvc.commands.shared.stores import Stores
from configsvc.commands.shared.sync.files import published_digest
from configsvc.model.problems import Problem, Refusal
from configsvc.model.rollouts import StagesBegun
from configsvc.model.runs import RecordedRun
from configsvc.resolve.plan import Plan, Selection

OTHER_FILES = "other-files"


def selection_of(run: RecordedRun) -> Selection:
    return Selection(run.environment, run.job, run.instance, run.customer, tuple(run.groups))


def stages_of_run(run: RecordedRun) -> StagesBegun | datetime:
    """Return the stages that a run recorded or else its start, from which they follow."""
    return (run.details and run.details.stages) or run.started


def recorded_plan(stores: Stores, run: RecordedRun) -> Plan:
    """Return the run's plan without its inputs, for display. A server gives it to a viewer too."""
    if run.revision is not None:
        return stores.live_planner(str(run.revision), viewing=True, when=stages_of_run(run)).plan(selection_of(run))
    require_same_files(stores, run)
    return stores.live_planner(draft=True, when=stages_of_run(run)).plan(selection_of(run))


def require_same_files(stores: Stores, run: RecordedRun) -> None:
    """Raise a Refusal with the code OTHER_FILES unless the workspace has the documents that the run read."""
    digest = run.details and run.details.files
    if not (digest and stores.workspace and published_digest(stores.workspace) == digest):
        message = f"Run {run.id} read files that were not published, and the same files are not here."
        raise Refusal(Problem(OTHER_FILES, message, "Restore the workspace's files to what they were then."))
