"""Keep a `--dev` store like its workspace, with the references allowed. An invalid edit changes nothing."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from configsvc.model.definitions import Reference, references
from configsvc.model.documents import InMemory
from configsvc.model.problems import Refusal, errors
from configsvc.model.revisions import HEAD_MOVED, Authorship, content_hash
from configsvc.model.snapshot import Snapshot
from configsvc.model.templates import parse_path
from configsvc.sdk.sync.files import publishable
from configsvc.server.logs import log
from configsvc.server.replies import is_store_failure
from configsvc.service.allowances import check_pattern, patterns_for
from configsvc.service.project import Project
from configsvc.store.database import Database
from configsvc.workspace.folder import Workspace

AUTHOR = "dev"
POLL_SECONDS = 0.2


class Republisher:
    def __init__(self, database: Database, project: str, root: Path, environ: Mapping[str, str]) -> None:
        self._store = Project(database, project)
        self._workspace = Workspace(root)
        self._environ = environ
        self._seen: dict[str, bytes] | None = None
        self._logged: list[dict[str, object]] = []

    def look(self) -> None:
        try:
            documents = publishable(self._workspace)
            if documents != self._seen:
                self._seen = documents
                if publish(self._store, documents, self._environ):
                    log("republished")
                self._logged = []
        except Refusal as refusal:
            if any(problem.code == HEAD_MOVED or is_store_failure(problem) for problem in refusal.problems):
                self._seen = None
            elif (problems := [problem.record() for problem in errors(refusal.problems)[:20]]) != self._logged:
                self._logged = problems
                log("not-republished", logging.ERROR, problems=problems, hint="The last valid files are still served.")


def publish(store: Project, documents: dict[str, bytes], environ: Mapping[str, str]) -> bool:
    """Whether the store differed."""
    head = store.head()
    tree = store.tree(head.number) if head else {}
    changes: dict[str, bytes | None] = dict.fromkeys(tree.keys() - documents.keys())
    changes |= {path: content for path, content in documents.items() if tree.get(path) != content_hash(content)}
    if head and not changes:
        return False
    store.push(head.number if head else 0, changes, Authorship(AUTHOR, "The workspace"))
    snapshot, allowed = Snapshot(InMemory(documents)), store.admin.allowances()
    for environment in snapshot.environment_names.values():
        if patterns := set(_patterns(snapshot, environment, environ)) - set(patterns_for(allowed, environment)):
            store.admin.allow(environment, sorted(patterns), AUTHOR)
    return True


def _patterns(snapshot: Snapshot, environment: str, environ: Mapping[str, str]) -> Iterator[str]:
    files = [snapshot.defaults(schema) for schema in (*snapshot.groups(), *snapshot.jobs())]
    files += [snapshot.settings(place) for name in snapshot.lineage(environment)[0] for place in snapshot.places(name)]
    for kind, target, _ in {r for file in files for d in file.definitions.values() for r in references(d.source)}:
        parts = parse_path(target) if kind == "file" else []
        yield from (str(part) for part in parts if isinstance(part, Reference))
        path = Path("".join(part if isinstance(part, str) else environ.get(part.target, "") for part in parts))
        pattern = f"{kind}:{path.as_posix() if parts else target}"
        with suppress(Refusal):  # A path with `..` stays the runner's.
            check_pattern(pattern)
            yield pattern
