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
from configsvc.model.definitions import is_vault
from configsvc.model.problems import Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.providers import Providers
from configsvc.resolve.context import context_of
from configsvc.resolve.plan import Selection, unread
from configsvc.resolve.select import select
from configsvc.sdk.runs import Run
from configsvc.sdk.sync.files import publishable
from configsvc.server.republishing import AUTHOR, publish
from configsvc.service.project import Project
from configsvc.store.database import Database
from configsvc.workspace.folder import Workspace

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
            publish(store, {}, publishable(workspace), environ)
            token = store.admin.create_token(AUTHOR, Grant((ADMIN,)), None, AUTHOR)[1]
        yield Trial(url, project, token, _example(snapshot, Run(Providers(environ, workspace.root), datetime.now(UTC))))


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
