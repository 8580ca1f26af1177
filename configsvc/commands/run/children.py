"""A request inside a run is its child: it gets the tree's environment, revision and workspace, or a refusal."""

import os
from datetime import timedelta
from pathlib import Path

from configsvc.commands.context.arguments import Arguments
from configsvc.commands.stores import TIMEOUT
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.runner import RUN_VARIABLE
from configsvc.runner.tree.environ import other_store, restored
from configsvc.runner.tree.record import Node, require_current
from configsvc.workspace.folder import find


def as_child(asked: Arguments, names_directory: bool) -> Arguments:
    parent = require_current(asked.environ)
    tree, selection, environ = parent.tree, asked.selection, restored(asked.environ, parent)
    version = "the files" if tree.revision is None else f"revision {tree.revision}"
    store = other_store(environ, parent)
    faults = {
        f"is in {tree.environment}, and this names {selection.environment}": (
            selection.environment.casefold() not in ("", tree.environment.casefold())
        ),
        f"reads {version}, and this names another version": (
            asked.at not in (None, tree.at, str(tree.revision), f"@{tree.revision}")
            or (asked.draft and tree.revision is not None)
        ),
        f"is for the customer {parent.customer}, and this names {selection.customer}": (
            parent.customer and selection.customer not in (None, parent.customer)
        ),
        "has another workspace": names_directory and _is_elsewhere(asked.directory, parent),
        f"has another store than {store} names": store,
    }
    if any(faults.values()):
        hint = f"Leave that out, or unset {RUN_VARIABLE} to start a tree of its own."
        messages = (f"The run that this is inside {text}." for text, is_at_fault in faults.items() if is_at_fault)
        raise Refusal(*(Problem("other-tree", message, hint, status=Status.USAGE) for message in messages))
    return asked._replace(
        selection=selection._replace(
            environment=tree.environment,
            customer=selection.customer or parent.customer,
            instance=selection.instance or (parent.instance if selection.job == parent.job else None),
        ),
        at=None if tree.revision is None else str(tree.revision),
        draft=tree.revision is None,
        directory=Path(tree.directory),
        environ=environ,
        max_stale=asked.max_stale or (timedelta(seconds=tree.max_stale) if tree.max_stale else None),
        timeout=tree.timeout if asked.timeout == TIMEOUT else asked.timeout,
        parent=parent,
    )


def _is_elsewhere(directory: Path, parent: Node) -> bool:
    found = find(directory)
    return found is not None and os.path.realpath(found.root) != os.path.realpath(parent.tree.directory)
