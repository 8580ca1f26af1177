"""Implement `store/interface.py` on a database. Each operation checks the permission, and each change is audited."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime

from configsvc.db.database import Database
from configsvc.db.people import People
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import OWNER, Caller
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.progress import Progress, silently
from configsvc.model.revisions import (
    HEAD_MOVED,
    Authorship,
    Blamed,
    FormerName,
    LogEntry,
    Published,
    Revision,
    RevisionSummary,
    Tag,
    Tree,
)
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection
from configsvc.review.rollback.changes import rollback_changes
from configsvc.review.rollback.scope import RollbackScope
from configsvc.store.local import visibility
from configsvc.store.local.administration import Administration
from configsvc.store.local.approvals import GroupGrant
from configsvc.store.local.blame import blame
from configsvc.store.local.change_requests import Changes
from configsvc.store.local.context_history import ContextHistory
from configsvc.store.local.former_names import FormerNames
from configsvc.store.local.permissions import (
    EDIT,
    VIEW,
    hiding_other_names,
    require,
    require_job_and_customer,
    require_tagging,
)
from configsvc.store.local.publishing import Publisher
from configsvc.store.local.revisions import check_tag_name, find_revision
from configsvc.store.local.rollout_edits import with_rollout_edits
from configsvc.store.local.rollouts import ProjectRollouts
from configsvc.store.local.runs import ProjectRuns
from configsvc.store.local.snapshot_cache import RevisionSnapshot, open_revision
from configsvc.store.local.state import ProjectJobState
from configsvc.store.local.state_renames import ProjectRenames
from configsvc.store.local.trusts import ProjectTrusts
from configsvc.store.local.webhooks import ProjectWebhooks


class Project:
    """One project of a store, as one caller may use it. The web pages also use the methods beyond the interface."""

    def __init__(
        self,
        database: Database,
        name: str,
        caller: Caller = OWNER,
        clock: Callable[[], datetime] | None = None,
        progress: Progress = silently,
        group_grant: GroupGrant | None = None,
        files: Callable[[], Snapshot] | None = None,
    ) -> None:
        """Open a project. Only a server has `group_grant`; without it, people keep their last sign-in's rights.

        Only the embedded store has `files`, which returns the workspace that its runs read.
        """
        self._history = database.history(name)
        self._caller = caller
        self._clock = clock = clock or database.transactions.now
        requests, access = database.requests(name), database.access(name)
        self.rollouts = ProjectRollouts(database, name, caller, clock, files)
        checker = self._history, requests, access, caller, clock, progress, group_grant, self.rollouts.progress
        self._publisher, self.changes = Publisher(*checker), Changes(*checker)
        self.webhooks = ProjectWebhooks(database.webhooks(name), caller, clock)
        self.renames = ProjectRenames(database, name, caller, clock)
        self.state = ProjectJobState(database, name, caller, clock, run_files=files)
        self.runs = ProjectRuns(database, name, caller, clock, files)
        people = People(database.transactions, name)
        self.admin = Administration(
            access, people, database.audit(name), caller, clock, self._head_snapshot, self._history
        )
        self.trusts = ProjectTrusts(access, name, caller, clock, self.admin.with_declared_names)

    def head(self) -> Revision | None:
        require(self._caller, VIEW)
        head = self._history.head()
        return head and self._visible([head])[0]

    def revision(self, at: str) -> Revision:
        require(self._caller, VIEW)
        return self._visible([find_revision(self._history, at)])[0]

    def open_revision(self, at: str | int = "head") -> RevisionSnapshot:
        """Open the part of a revision that the caller may see."""
        require(self._caller, VIEW)
        return open_revision(self._history, at, self._caller.grant)

    def tree(self, revision: int) -> Tree:
        require(self._caller, VIEW)
        return visibility.visible_tree(self._caller.grant, self._history.tree(revision), self._history.contents)[0]

    def contents(self, revision: int, hashes: Collection[str]) -> dict[str, bytes]:
        require(self._caller, VIEW)
        if not self._caller.grant.is_scoped:
            return self._history.contents(hashes)
        tree, made = visibility.visible_tree(self._caller.grant, self._history.tree(revision), self._history.contents)
        wanted = set(hashes) & set(tree.values())
        return self._history.contents(wanted - made.keys()) | {digest: made[digest] for digest in wanted & made.keys()}

    def secrets(self) -> frozenset[str]:
        require(self._caller, VIEW)
        grant, names = self._caller.grant, self._history.secrets()
        return frozenset(name for name in names if visibility.can_see(grant, f"schemas/{name.partition(':')[0]}.yaml"))

    def sources(self, after: int) -> dict[str, int]:
        require(self._caller, VIEW)
        return self._history.sources(after)

    def push(
        self, parent: int, changes: Mapping[str, bytes | None], authorship: Authorship, source: str | None = None
    ) -> Published:
        require(self._caller, EDIT)
        return self._visible_result(self._publisher.publish(parent, changes, authorship, source))

    def preview(self, parent: int, changes: Mapping[str, bytes | None]) -> Published:
        """Return what a push would do, or raise what it would raise. Nothing is stored."""
        require(self._caller, EDIT)
        return self._visible_result(self._publisher.preview(parent, changes))

    def rollback(
        self,
        at: str,
        authorship: Authorship,
        environment: str | None,
        group: str | None,
        job: str | None = None,
        customer: str | None = None,
        *,
        parent: int | None = None,
    ) -> Published:
        """Roll back on top of the head. With `parent`, refuse if the head has moved, as a push does."""
        scope = self._permitted(RollbackScope(environment, group, job, customer))
        number = find_revision(self._history, at).number
        while True:
            head = find_revision(self._history, "head").number if parent is None else parent
            changes = self._rollback_changes(head, number, scope)
            try:
                return self._visible_result(self._publisher.publish(head, changes, authorship, back_to=number))
            except Refusal as refusal:
                if parent is not None or refusal.problems[0].code != HEAD_MOVED:
                    raise

    def preview_rollback(
        self,
        parent: int,
        at: str,
        environment: str | None,
        group: str | None,
        job: str | None = None,
        customer: str | None = None,
    ) -> Published | None:
        scope = self._permitted(RollbackScope(environment, group, job, customer))
        number = find_revision(self._history, at).number
        changes = self._rollback_changes(parent, number, scope)
        return self._visible_result(self._publisher.preview(parent, changes, back_to=number)) if changes else None

    def log(
        self,
        environment: str | None,
        group: str | None,
        limit: int,
        with_versions: bool = True,
        job: str | None = None,
        customer: str | None = None,
    ) -> list[LogEntry]:
        require(self._caller, VIEW, environment)
        grant, among = self._caller.grant, None
        if job or customer:
            context = ContextHistory(self._history, job, customer)
            context.refuse_unknown(grant)
            among = context.numbers(grant, environment, group)
        entries = self._history.log(environment, group, limit, grant, with_versions, among, self._former_names(group))
        if not entries:
            self._check_names(environment, group)
        elif with_versions and not grant.is_narrow:
            entries = with_rollout_edits(self._history, entries)
        revisions = self._visible([entry.revision for entry in entries])
        return [entry._replace(revision=revision) for entry, revision in zip(entries, revisions, strict=True)]

    def revision_summaries(
        self, environment: str | None, group: str | None, numbers: Collection[int], named: int
    ) -> dict[int, RevisionSummary]:
        """Summarize the group versions that `log` returns for these revisions, naming the first `named` groups."""
        require(self._caller, VIEW, environment)
        return self._history.summaries(
            environment, group, self._caller.grant, numbers, named, self._former_names(group)
        )

    def blame(self, environment: str, group: str) -> list[Blamed]:
        require(self._caller, VIEW, environment)
        head, job = open_revision(self._history, "head"), group.removeprefix("jobs/") if "/" in group else None
        if job and not visibility.can_see(self._caller.grant, f"schemas/jobs/{job}.yaml"):
            raise Refusal(unknown("job", job, self._caller.grant.jobs))
        with hiding_other_names(self._caller):
            selection = check_selection(head.snapshot, Selection(environment, job, groups=() if job else (group,)))
        rows = blame(self._history, head, selection, self._caller.grant)
        revisions = self._visible([row.revision for row in rows])
        return [row._replace(revision=revision) for row, revision in zip(rows, revisions, strict=True)]

    def tag(self, name: str, at: str, author: str) -> Tag:
        require_tagging(self._caller)
        check_tag_name(name)
        revision = find_revision(self._history, at).number
        tag = self._history.add_tag(name, revision, self._caller.name or author, self._clock())
        if tag.revision != revision:
            message = f"The tag {name} is on revision {tag.revision}, and a tag never moves."
            raise Refusal(Problem("exists", message, "Choose another name."))
        return tag

    def tags(self) -> list[Tag]:
        require(self._caller, VIEW)
        return self._history.tags()

    def _permitted(self, scope: RollbackScope) -> RollbackScope:
        """Refuse another job or customer before looking at it, so that the reply tells nothing about it."""
        require(self._caller, EDIT, scope.environment)
        if scope.has_owner:
            require_job_and_customer(self._caller, scope.job, scope.customer)
        return scope

    def _rollback_changes(self, parent: int, target: int, scope: RollbackScope) -> dict[str, bytes | None]:
        now, then = (open_revision(self._history, number).snapshot for number in (parent, target))
        try:
            return rollback_changes(now, then, scope, self._clock())
        except Refusal as refusal:
            raise Refusal(*visibility.visible_problems(self._caller, refusal.problems, now, then)) from None

    def _visible_result(self, published: Published) -> Published:
        return published if published.is_new else published._replace(revision=self._visible([published.revision])[0])

    def _former_names(self, group: str | None) -> list[FormerName]:
        return FormerNames(self._history).of_schema(group) if group else []

    def _check_names(self, environment: str | None, group: str | None) -> None:
        if head := self._history.head():
            snapshot = self.open_revision(head.number).snapshot
            if environment:
                snapshot.environment(environment)
            known = [*snapshot.group_names, *(f"jobs/{job}" for job in snapshot.job_names)]
            if group and group not in known:
                raise Refusal(unknown("group", group, known))

    def _visible(self, revisions: list[Revision]) -> list[Revision]:
        """Hide the messages of the revisions that changed something outside the caller's scope."""
        if not self._caller.grant.is_scoped:
            return revisions
        touched = self._history.environments_of({revision.number for revision in revisions})
        return [visibility.visible_revision(self._caller, revision, touched[revision.number]) for revision in revisions]

    def _head_snapshot(self) -> Snapshot | None:
        head = self._history.head()
        return open_revision(self._history, head.number).snapshot if head else None
