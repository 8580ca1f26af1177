"""Write a new private key to a file that git leaves alone, and add its public key to an environment."""

import os
import re
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.secret.entries import sealed_entries
from configsvc.commands.shared.save import Saved, save
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.providers.sealed import generate_key
from configsvc.workspace.atomic_write import create_private, refuse_document, unwritable
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace, find, no_workspace
from configsvc.workspace.git import Repository
from configsvc.workspace.transaction import Transaction


class NewKey(NamedTuple):
    public_key: str
    ignore_file: Path | None
    """The .gitignore that the key's file was added to."""
    environment: str | None = None
    saved: Saved | None = None
    to_reseal: int = 0
    """The number of the environment's sealed values, none of which the new key opens yet."""


def keygen(path: Path, workspace: Workspace | None, environment: str | None = None) -> NewKey:
    """Create the key's file and, with `environment`, add the key to its `seal_to`. Do both or neither."""
    refuse_document(path, workspace)
    private_key, public_key = generate_key()
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    with ExitStack() as undo:
        create_private(path, f"# created: {created}\n# public key: {public_key}\n{private_key}\n".encode())
        undo.callback(path.unlink)
        key = NewKey(public_key, _keep_out_of_git(path.resolve(), undo))
        if environment is not None:
            key = _add_to_environment(key, workspace, environment)
        undo.pop_all()
    return key


def _add_to_environment(key: NewKey, workspace: Workspace | None, name: str) -> NewKey:
    if workspace is None:
        raise no_workspace()
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        environment = snapshot.environment(name).name
        with draft.edit(snapshot.layout.path_for(f"environments/{environment}")) as document:
            document.append("seal_to", key.public_key)
        stale = {(entry.origin.file, entry.key) for entry in sealed_entries(snapshot, environment)}
        saved = save(draft, is_to_do=lambda problem: (problem.file, problem.variable) in stale)
    warnings = [problem for problem in saved.warnings if (problem.file, problem.variable) not in stale]
    return key._replace(environment=environment, saved=saved._replace(warnings=warnings), to_reseal=len(stale))


def _keep_out_of_git(path: Path, undo: ExitStack) -> Path | None:
    """List the file in its folder's .gitignore, if git would add it or if it is in a workspace that is not in git."""
    repository, ignore_file = Repository(path.parent), path.with_name(".gitignore")
    if not (repository.would_add(path.name) or (repository.prefix is None and find(path.parent))):
        return None
    try:
        before = ignore_file.read_bytes() if os.path.lexists(ignore_file) else None
    except OSError as failure:
        raise unwritable(ignore_file, failure) from None
    lines = before or b""
    newline = b"\r\n" if b"\r\n" in lines else b"\n"
    pattern = b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(path.name))
    _put(ignore_file, lines + (newline if lines and not lines.endswith(b"\n") else b"") + pattern + newline)
    undo.callback(_put, ignore_file, before)
    if repository.would_add(path.name) or path == ignore_file or not path.name.isprintable():
        message = f"git would add {path} in spite of .gitignore, as it does with a file that it tracks."
        raise Refusal(Problem("not-ignored", message, "Write the key outside the work tree."))
    return ignore_file


def _put(path: Path, content: bytes | None) -> None:
    with Transaction(path.parent) as transaction:
        transaction.put(path.name, content)
