"""Rename, move and merge groups, variables, jobs and customers, for `ctx rename`, `ctx move` and `ctx merge`."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from configsvc.commands.list import names
from configsvc.commands.shared.refactoring import Refactored, refactor
from configsvc.commands.shared.stores import Stores
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Renames
from configsvc.refactor import requests
from configsvc.refactor.files import move_customer, move_job
from configsvc.refactor.rewrite import apply_renames
from configsvc.workspace.draft import Draft
from configsvc.workspace.folder import Workspace


def rename_group(workspace: Workspace, old: str, new: str, dry_run: bool = False) -> Refactored:
    def request(snapshot: Snapshot) -> Renames:
        requests.check_rename("group", old, new, snapshot.group_names)
        return Renames(groups={old: new})

    return _rewrite(workspace, request, dry_run)


def rename_variable(
    stores: Stores, old: str, new: str, job: str | None = None, rename_export: bool = False, dry_run: bool = False
) -> Refactored:
    """Rename a group's variable, or with `job` a job's own. Jobs get it under its old name unless `rename_export`."""

    def change(draft: Draft) -> Renames:
        return apply_renames(draft, requests.variable_rename(Snapshot(draft.before), old, new, job, rename_export))

    return refactor(stores.files(), change, dry_run, stores)


def rename_job_or_customer(stores: Stores, kind: str, old: str, new: str, dry_run: bool = False) -> Refactored:
    """Rename a `job` or a `customer`, and warn of the tokens that are limited to the old name."""

    def change(draft: Draft) -> Renames:
        requests.check_rename(kind, old, new, names(Snapshot(draft.before), f"{kind}s"))
        return (move_job if kind == "job" else move_customer)(draft, old, new)

    done = refactor(stores.files(), change, dry_run, stores)
    return done._replace(warnings=[*done.warnings, *_token_warnings(stores, kind, old, new)])


def move(
    workspace: Workspace, variables: Sequence[str], group: str, jobs: Sequence[str] = (), dry_run: bool = False
) -> Refactored:
    """Move groups' variables, or these jobs' own, into a group."""
    return _rewrite(workspace, lambda snapshot: requests.variable_moves(snapshot, variables, group, jobs), dry_run)


def merge(workspace: Workspace, groups: Sequence[str], into: str, dry_run: bool = False) -> Refactored:
    return _rewrite(workspace, lambda snapshot: requests.group_merge(snapshot, groups, into), dry_run)


def _rewrite(workspace: Workspace, request: Callable[[Snapshot], Renames], dry_run: bool) -> Refactored:
    return refactor(workspace, lambda draft: apply_renames(draft, request(Snapshot(draft.before))), dry_run)


def _token_warnings(stores: Stores, kind: str, old: str, new: str) -> list[Problem]:
    try:
        stores.refuse_missing_store_name()
        tokens = [] if stores.is_absent else stores.store.admin.tokens()
    except Refusal as refusal:
        message = f"The store's tokens were not checked for the {kind} {old}. {refusal.problems[0].message}"
        hint = f"An admin can see with `ctx token list` whether any is limited to {old}."
        return [Problem("tokens-unchecked", message, hint, warning=True)]
    now = datetime.now(UTC)
    return [
        Problem(
            "token-scope",
            f"The token {token.name} is limited to the {kind} {old}, so it will not work for {new}.",
            f"Create one with --{kind} {new} before you push, and revoke this one afterwards.",
            warning=True,
        )
        for token in tokens
        if token.state(now) == "active" and old in (token.grant.jobs if kind == "job" else token.grant.customers)
    ]
