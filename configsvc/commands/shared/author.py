"""Find out who is making a change."""

import getpass
from collections.abc import Mapping
from pathlib import Path

from configsvc.model.revisions import Authorship
from configsvc.workspace.folder import Workspace
from configsvc.workspace.git import Repository


def authorship(environ: Mapping[str, str], workspace: Workspace | None, message: str) -> Authorship:
    """Take the author from CTX_AUTHOR, git or the OS user, in that order, and add the current git commit."""
    repository = Repository(workspace.root if workspace else Path(), environ)
    author = environ.get("CTX_AUTHOR") or repository.user() or _os_user()
    commit = repository.head if workspace else None
    return Authorship(author, message, commit, repository.author(commit) if commit else None)


def _os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run with a user ID that has no name.
        return "unknown"
