"""`ctx serve --dev`: a workspace in a throwaway store, with its references allowed and a request that works."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import quote, urlencode

from configsvc.model.access import ADMIN, Grant
from configsvc.model.definitions import Reference, is_vault, references
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Authorship
from configsvc.model.snapshot import Snapshot
from configsvc.model.templates import parse_path
from configsvc.providers import Providers
from configsvc.resolve.context import context_of
from configsvc.resolve.plan import Selection, unread
from configsvc.resolve.select import select
from configsvc.sdk.runs import Run
from configsvc.sdk.sync_files import publishable
from configsvc.service.allowances import check_pattern
from configsvc.service.project import Project
from configsvc.store.database import Database
from configsvc.workspace.folder import Workspace

_AUTHOR = "dev"
_TRIED = 20


class Trial(NamedTuple):
    database_url: str
    project: str
    token: str
    example: Selection

    def instructions(self, url: str) -> list[str]:
        """For a shell."""
        environment, job, *_ = self.example
        address = f"{url}/v1/projects/{quote(self.project)}/environments/{quote(environment)}/context"
        address += f"?{urlencode({'job': job})}" if job else ""
        return [
            f"export CTX_URL={shlex.quote(url)} CTX_PROJECT={self.project} CTX_TOKEN={self.token}",
            shlex.join(["curl", "-H", f"Authorization: Bearer {self.token}", address]),
        ]


@contextmanager
def trial(workspace: Workspace, project: str, environ: Mapping[str, str]) -> Iterator[Trial]:
    with TemporaryDirectory(prefix="ctx-dev-") as folder:
        url, snapshot = f"sqlite:///{Path(folder, 'store.db')}", Snapshot(workspace)
        with closing(Database(url)) as database:
            store = Project(database, project)
            store.push(0, publishable(workspace), Authorship(_AUTHOR, "The workspace"))
            for environment in snapshot.environment_names.values():
                if patterns := sorted(set(_patterns(snapshot, environment, environ))):
                    store.admin.allow(environment, patterns, _AUTHOR)
            token = store.admin.create_token(_AUTHOR, Grant((ADMIN,)), None, _AUTHOR)[1]
        yield Trial(url, project, token, _example(snapshot, Run(Providers(environ, workspace.root), datetime.now(UTC))))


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


def _example(snapshot: Snapshot, run: Run) -> Selection:
    """A context that resolves on this machine as it is, if there is one."""
    jobs = [*list(snapshot.job_names)[:_TRIED], None]
    candidates = [Selection(name, job) for name in snapshot.environment_names.values() for job in jobs]
    for selection in candidates:
        with suppress(Refusal):
            plan = select(snapshot, selection)
            if not plan.loads and not any(map(is_vault, unread(plan, plan.entries))):
                context_of(plan, run.evaluate(plan, plan.entries, leases=False))
                return selection
    return candidates[0] if candidates else Selection("ENVIRONMENT")
