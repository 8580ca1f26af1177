"""One project of a store: publishing, going back, and reading its history. Every revision is valid."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime

from configsvc.model.changes import Diff
from configsvc.model.problems import Problem, Refusal, refuse_errors, suggest, unknown
from configsvc.model.progress import Progress, silently
from configsvc.model.revisions import (
    HEAD_MOVED,
    Authorship,
    Blamed,
    LogEntry,
    Published,
    Revision,
    Tag,
    Tree,
    nothing_published,
)
from configsvc.model.snapshot import Snapshot
from configsvc.model.stored import stored_documents
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked, plan_for
from configsvc.review.previews import previews
from configsvc.review.rollback import rolled_back
from configsvc.service.publishing import prepare, touched_by
from configsvc.store.history import History

_KEYWORDS = ("head", "draft", "published", "git", "file")


class Project:
    def __init__(
        self, history: History, clock: Callable[[], datetime] = lambda: datetime.now(UTC), progress: Progress = silently
    ) -> None:
        self._history = history
        self._clock = clock
        self._progress = progress

    def head(self) -> Revision | None:
        return self._history.head()

    def revision(self, at: str) -> Revision:
        head = self.head()
        if head is None:
            raise Refusal(nothing_published())
        if at in ("head", "published"):
            return head
        if re.fullmatch("[0-9]+", at):
            found = self._history.revision(int(at)) if len(at) < 10 else None
            message, hint = f"There is no revision {at}.", f"The revisions are 1 to {head.number}."
        elif tag := self._history.tag(at):
            return self.revision(str(tag.revision))
        elif moment := _moment(at):
            found = self._history.revision_at(moment)
            message, hint = f"Nothing was published by {at}.", "`ctx log` shows when each revision was."
        else:
            found, message = None, f'"{at}" is no revision, tag or time.'
            hint = f"A time is written 2026-12-30 03:00. Tags: {suggest(at, [tag.name for tag in self.tags()])}"
        if found is None:
            raise Refusal(Problem("unknown-revision", message, hint))
        return found

    def tree(self, revision: int) -> Tree:
        return self._history.tree(revision)

    def contents(self, hashes: Collection[str]) -> dict[str, bytes]:
        return self._history.contents(hashes)

    def sources(self, after: int) -> dict[str, int]:
        return self._history.sources(after)

    def push(
        self, parent: int, changes: Mapping[str, bytes | None], authorship: Authorship, source: str | None = None
    ) -> Published:
        head = self.head()
        if parent != (head.number if head else 0):
            raise _head_moved()
        before = self._documents(parent) if changes else {}
        changes = {path: content for path, content in changes.items() if before.get(path) != content}
        if not changes:
            if head is None:
                raise Refusal(Problem("empty", "There are no documents to publish.", "Start with `ctx init`."))
            if source:
                self._history.add_source(source, head.number)
            return Published(head, False, Diff())
        diff, warnings = prepare(before, changes, self._progress)
        revision = self._history.commit(parent, changes, authorship, touched_by(diff), self._clock(), source)
        if revision is None:
            raise _head_moved()
        return Published(revision, True, diff._replace(changes=tuple(c for c in diff.changes if c.exported)), warnings)

    def rollback(self, at: str, authorship: Authorship, environment: str | None, group: str | None) -> Published:
        target = self._documents(self.revision(at).number)
        while True:
            parent = self.revision("head").number
            changes = rolled_back(self._documents(parent), target, environment, group)
            try:
                return self.push(parent, changes, authorship)
            except Refusal as refusal:
                if refusal.problems[0].code != HEAD_MOVED:
                    raise

    def log(self, environment: str | None, group: str | None, limit: int) -> list[LogEntry]:
        entries = self._history.log(environment, group, limit)
        if not entries and (head := self.head()):
            snapshot = self._snapshot(head.number)
            if environment:
                snapshot.environment(environment)
            known = [*snapshot.group_names, *(f"jobs/{job}" for job in snapshot.job_names)]
            if group and group not in known:
                raise Refusal(unknown("group", group, known))
        return entries

    def blame(self, environment: str, group: str) -> list[Blamed]:
        snapshot = self._snapshot(self.revision("head").number)
        selection = checked(snapshot, Selection(environment, groups=(group,)))
        variables = schema.variables if (schema := snapshot.group(group)) else {}
        plan = plan_for(snapshot, selection, [variable.key for variable in variables.values()])
        refuse_errors(plan.problems)
        shown = previews(plan)
        values = {name: preview.data for name, v in variables.items() if (preview := shown.get(v.key))}
        revisions = self._history.last_changes(selection.environment, group, values)
        return [Blamed(name, value, revisions[name]) for name, value in values.items() if name in revisions]

    def tag(self, name: str, at: str, author: str) -> Tag:
        could_be_a_time = re.match(r"\d+$|\d{4}\D\d\d?\D\d\d?$|\d\d?\D\w+\D\d{4}$", name) or _moment(name)
        if not re.fullmatch(r"\w[\w./+-]{0,99}", name) or name.lower() in _KEYWORDS or could_be_a_time:
            hint = "Use up to 100 letters, digits and ._/+-, and nothing that reads as a number or a date: v1.2, say."
            raise Refusal(Problem("bad-name", f'"{name}" cannot be the name of a tag.', hint))
        revision = self.revision(at).number
        tag = self._history.add_tag(name, revision, author, self._clock())
        if tag.revision != revision:
            message = f"The tag {name} is on revision {tag.revision}, and a tag never moves."
            raise Refusal(Problem("exists", message, "Choose another name."))
        return tag

    def tags(self) -> list[Tag]:
        return self._history.tags()

    def _documents(self, revision: int) -> dict[str, bytes]:
        tree = self.tree(revision) if revision else {}
        contents = self.contents(set(tree.values()))
        return {path: contents[digest] for path, digest in tree.items()}

    def _snapshot(self, revision: int) -> Snapshot:
        return Snapshot(stored_documents(self.tree(revision), self.contents))


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def _head_moved() -> Refusal:
    return Refusal(Problem(HEAD_MOVED, "Someone has published since this was prepared.", "Pull, then try again."))
