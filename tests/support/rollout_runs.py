"""A store with a rollout, in which a test moves the clock and reports runs."""

from datetime import timedelta
from itertools import count

from configsvc.model.access import AuditQuery
from configsvc.model.revisions import Authorship
from configsvc.resolve.rollout_progress import progress_of
from tests.support.runs import NOON, Timeline, report

NEW = "environments/Production/rollouts/new.yaml"
FILES = {
    "schemas/db.yaml": "variables: {host: {default: old}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/send.yaml": "uses: [db]",
    "schemas/jobs/other.yaml": "variables: {n: {default: 1}}",
    "environments/Production.yaml": "",
    "environments/Production/customers/acme.yaml": "{}",
    "environments/Production/customers/globex.yaml": "{}",
}
BY = Authorship("ann", "Change")


def hour(number):
    return NOON + timedelta(hours=number)


def rollout(host="new", first=1, then=5, successes=0, more=""):
    """Return a rollout that reaches acme at one hour and everyone at another."""
    waits = f", after_successes: {successes}" if successes else ""
    stages = f"{{from: '{hour(first)}', customers: [acme]}}, {{from: '{hour(then)}'{waits}}}"
    return f"set: {{db.host: {host}}}\nstages: [{stages}]\n{more}"


class RolloutTimeline(Timeline):
    def __init__(self, database):
        super().__init__(database)
        self._numbers = count(1)

    def publish(self, files):
        head = self.project.head()
        changes = {path: text if text is None else text.encode() for path, text in files.items()}
        return self.project.push(head.number if head else 0, changes, BY).revision.number

    def report(self, status, rollouts=(), **fields):
        """Return the report of a new run of acme's load. `rollouts` are in their first stage, or None if unknown."""
        got = None if rollouts is None else dict.fromkeys(rollouts, 1)
        own = {"customer": "acme", "revision": self.project.head().number, "rollouts": got}
        return report(next(self._numbers), status, **own | fields)

    def run(self, status, rollouts=(), **fields):
        self.record(made := self.report(status, rollouts, **fields))
        return made

    def stages(self, environment="Production", name="new", at=9):
        """Return how many stages will have begun at an hour, as far as is known now."""
        found = self.project.open_revision().snapshot.rollouts(environment)[name]
        return found.schedule.stages_begun(hour(at), progress_of(self.project.rollouts.progress(environment), found))

    def audited(self):
        entries = self.project.admin.audit(AuditQuery(limit=1000))
        return [entry for entry in entries[::-1] if entry.action.startswith("rollout-")]
