"""Find the plan that a recorded run started from. It needs only the right to get plans, and reads no reference."""

from configsvc.commands.shared.stores import Stores
from configsvc.commands.shared.sync.files import published_digest
from configsvc.model.problems import Problem, Refusal
from configsvc.model.runs import RecordedRun
from configsvc.resolve.plan import Plan, Selection

OTHER_FILES = "other-files"


def selection_of(run: RecordedRun) -> Selection:
    return Selection(run.environment, run.job, run.instance, run.customer, tuple(run.groups))


def recorded_plan(stores: Stores, run: RecordedRun, viewing: bool = False) -> Plan:
    """Return the run's plan without its inputs. With `viewing`, a server gives it to a viewer too.

    A run from unpublished files has one only while the workspace has the same files. Otherwise this raises a Refusal
    with the code OTHER_FILES.
    """
    if run.revision is not None:
        return stores.live_planner(str(run.revision), viewing=viewing).plan(selection_of(run))
    require_same_files(stores, run)
    return stores.live_planner(draft=True).plan(selection_of(run))


def require_same_files(stores: Stores, run: RecordedRun) -> None:
    if not has_same_files(stores, run):
        message = f"Run {run.id} read files that were not published, and the same files are not here."
        raise Refusal(Problem(OTHER_FILES, message, "Restore the workspace's files to what they were then."))


def has_same_files(stores: Stores, run: RecordedRun) -> bool:
    """Return whether the workspace has the documents that the run read."""
    if not (stores.workspace and run.details and run.details.files):
        return False
    return published_digest(stores.workspace) == run.details.files
