"""State of the running command, held in click's context: its directory, workspace, store and author."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from configsvc.commands.shared.stores import TIMEOUT, Stores
from configsvc.model.encoding import configured_code_page
from configsvc.runner import RUN_VARIABLE
from configsvc.workspace import folder

if TYPE_CHECKING:
    from configsvc.commands.shared.fill import Run


def directory(context: click.Context | None = None) -> Path:
    """Return the directory given with -C, or the current one."""
    found: Path = (context or click.get_current_context()).meta.get("directory", Path())
    return found


def workspace(context: click.Context | None = None) -> folder.Workspace:
    """Find the workspace, or raise Refusal if there is none."""
    return folder.require(directory(context))


def own_environ() -> Mapping[str, str]:
    """Return the OS variables. Inside a run, add back the credentials that were withheld from the job."""
    if not os.environ.get(RUN_VARIABLE):
        return os.environ
    from configsvc.runner.tree.environ import restore_credentials
    from configsvc.runner.tree.record import require_current

    return restore_credentials(os.environ, require_current(os.environ))


def stores(workspace: folder.Workspace | None = None) -> Stores:
    """Return this command's files and store, which are closed when the command ends."""
    context = click.get_current_context()
    if "stores" not in context.meta:
        found = Stores(own_environ(), workspace or folder.find(directory()), context.meta.get("timeout", TIMEOUT))
        context.meta["stores"] = found
        context.call_on_close(found.close)
        context.call_on_close(partial(configured_code_page.reset, configured_code_page.set(found.encoding)))
    remembered: Stores = context.meta["stores"]
    return remembered


def stores_at(url: str | None) -> Stores:
    """Return `stores()`, with this server in place of the one that the settings name."""
    if url is None:
        return stores()
    return Stores({**own_environ(), "CTX_URL": url}, stores().workspace, click.get_current_context().meta["timeout"])


@contextmanager
def stores_with_progress() -> Iterator[Stores]:
    """Yield `stores()`, and show a progress bar if the work is slow."""
    from configsvc.cli.shared.progress import showing_progress

    with showing_progress() as stores().progress:
        yield stores()


def author() -> str:
    """Return the name to record as the author of a change."""
    from configsvc.commands.shared.author import authorship

    return authorship(os.environ, stores().workspace, "").author


def new_run(start: datetime | None = None) -> "Run":
    """Create a Run without overrides that starts now, or at the given time."""
    from configsvc.commands.shared.fill import Run
    from configsvc.providers.registry import Providers

    root = found.root if (found := stores().workspace) else directory()
    providers = Providers(own_environ(), root, click.get_current_context().meta["timeout"])
    return Run(providers, start or datetime.now(UTC), read_state=stores().read_state)
