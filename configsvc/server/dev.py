"""Support `ctx serve --dev`: serve a workspace from a temporary store, with all its references allowed.

Each valid edit of the files is published, and an invalid edit changes nothing. Changes that were published in another
way, such as from a page, are kept. If both changed the same value, the file's edit wins.
"""

import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import quote, urlencode

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.sync.files import publishable
from configsvc.db.database import Database
from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import references_of
from configsvc.model.access import ADMIN, Grant
from configsvc.model.definitions import reads_secret
from configsvc.model.problems import Refusal, errors, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.revisions import HEAD_MOVED, Authorship
from configsvc.model.templates import expanded_target, path_variables
from configsvc.providers.registry import Providers
from configsvc.resolve.context import context_of
from configsvc.resolve.plan import Selection, unread_references
from configsvc.resolve.select import select
from configsvc.review.merge.documents import Contents, merge
from configsvc.server.http.replies import is_store_failure
from configsvc.server.logs import log
from configsvc.store.local.allowances import check_pattern, patterns_for
from configsvc.store.local.project import Project
from configsvc.store.local.snapshot_cache import EMPTY_REVISION
from configsvc.workspace.folder import Workspace

_AUTHOR = "dev"
POLL_SECONDS = 0.2

_STILL_SERVED = "The last valid files are still served. The problem may also be in a value that was saved on a page."
_MAX_EXAMPLE_JOBS = 20


class DevStore(NamedTuple):
    database_url: str
    project: str
    token: str
    example: Selection

    def instructions(self, url: str) -> list[str]:
        """Return shell commands for trying out the server."""
        environment, job, *_ = self.example
        address = f"{url}/v1/projects/{quote(self.project)}/environments/{quote(environment)}/context"
        address += f"?{urlencode({'job': job})}" if job else ""
        return [
            f"export CTX_URL={shlex.quote(url)} CTX_PROJECT={self.project} CTX_TOKEN={self.token}",
            shlex.join(["curl", "-H", f"Authorization: Bearer {self.token}", address]),
        ]


class Republisher:
    def __init__(self, database: Database, project: str, root: Path, environ: Mapping[str, str]) -> None:
        self._store = Project(database, project)
        self._workspace = Workspace(root)
        self._environ = environ
        self._base: Contents | None = None
        """The files as they were when they were last published."""
        self._seen: tuple[dict[str, bytes], int] | None = None
        self._logged: list[dict[str, object]] = []

    def poll(self) -> None:
        """Publish the workspace if its files have changed, and log any new problems."""
        try:
            documents = publishable(self._workspace)
            if self._base is None:
                self._base = self._store.open_revision(1).snapshot.contents
            if documents != self._base and (seen := (documents, self._store.open_revision().number)) != self._seen:
                self._seen = seen
                if publish(self._store, self._base, documents, self._environ):
                    self._base = documents
                    log("republished")
            if documents == self._base:
                self._seen, self._logged = None, []
        except Refusal as refusal:
            if any(problem.code == HEAD_MOVED or is_store_failure(problem) for problem in refusal.problems):
                self._seen = None
            elif (problems := [problem.record() for problem in errors(refusal.problems)[:20]]) != self._logged:
                self._logged = problems
                log("not-republished", logging.ERROR, problems=problems, hint=_STILL_SERVED)


def publish(store: Project, base: Contents, documents: Contents, environ: Mapping[str, str]) -> bool:
    """Publish the differences between `base` and the documents. Return False if the change needs approval."""
    number, head = store.open_revision() if store.head() else EMPTY_REVISION
    merged = merge(base, documents, head.contents)
    refuse_errors(merged.unreadable)
    changes: dict[str, bytes | None] = dict.fromkeys(head.contents.keys() - merged.documents.keys())
    changes |= {path: content for path, content in merged.documents.items() if head.contents.get(path) != content}
    published = store.push(number, changes, Authorship(_AUTHOR, "The workspace"))
    if merged.conflicts:
        log("replaced-by-files", logging.WARNING, files=sorted({conflict.file for conflict in merged.conflicts}))
    snapshot, allowed = Snapshot(InMemory(documents)), store.admin.allowances()
    for environment in snapshot.environment_names.values():
        if patterns := set(_patterns(snapshot, environment, environ)) - set(patterns_for(allowed, environment)):
            store.admin.allow(environment, sorted(patterns), _AUTHOR)
    return published.request is None


def _patterns(snapshot: Snapshot, environment: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield an allowance pattern for each reference that the environment uses, and for each key that it seals to."""
    yield from (f"{SEALED.name}:{key}" for key in snapshot.environment(environment).seal_to)
    for reference in references_of(snapshot, environment):
        yield from map(str, path_variables(reference))
        pattern = f"{reference.kind}:{expanded_target(reference, environ)}"
        with suppress(Refusal):  # Neither sealed text nor a path with `..` is a pattern.
            yield check_pattern(pattern)


@contextmanager
def temporary_store(workspace: Workspace, project: str, environ: Mapping[str, str]) -> Iterator[DevStore]:
    """Yield a temporary store that has the workspace and an admin token."""
    with TemporaryDirectory(prefix="ctx-dev-") as folder:
        url, snapshot = f"sqlite:///{Path(folder, 'store.db')}", Snapshot(workspace)
        with closing(Database(url)) as database:
            store = Project(database, project)
            publish(store, {}, publishable(workspace), environ)
            token = store.admin.create_token(_AUTHOR, Grant((ADMIN,)), None, _AUTHOR)[1]
        yield DevStore(
            url, project, token, _example(snapshot, Run(Providers(environ, workspace.root), datetime.now(UTC)))
        )


def _example(snapshot: Snapshot, run: Run) -> Selection:
    """Return a selection that resolves on this machine without further setup, if there is one."""
    jobs = [*list(snapshot.job_names)[:_MAX_EXAMPLE_JOBS], None]
    candidates = [Selection(name, job) for name in snapshot.environment_names.values() for job in jobs]
    for selection in candidates:
        with suppress(Refusal):
            plan = select(snapshot, selection)
            if not plan.loads and not any(map(reads_secret, unread_references(plan, plan.entries))):
                context_of(plan, run.evaluate(plan, plan.entries, leases=False))
                return selection
    return candidates[0] if candidates else Selection("ENVIRONMENT")
