"""`ctx restore`."""

from collections.abc import Iterator
from pathlib import Path

import click

from configsvc.cli.backup import project_line
from configsvc.cli.shared.invocation import author, stores_with_progress
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import print_json, say
from configsvc.cli.shared.signals import exiting_on_termination
from configsvc.commands.restore import RestoredAccess, restored_access
from configsvc.commands.restore import restore as restore_backup
from configsvc.model.data import Data
from configsvc.model.text import counted
from configsvc.store import wire


@click.command()
@click.argument("file", type=Path)
@store_options
@click.option("--revoke-tokens", is_flag=True, help="Revoke every token and trust, and cancel all open approvals.")
@format_option("text", "json")
def restore(file: Path, revoke_tokens: bool, output: str) -> None:
    """Restore a backup into an empty SQLite or PostgreSQL store, and list the access rights that it restores.

    \b
    Example:
      ctx backup store.backup
      ctx init elsewhere
      ctx -C elsewhere restore store.backup
    """
    with exiting_on_termination(), stores_with_progress() as stores:
        heads = restore_backup(stores, file, author() if revoke_tokens else None)
        access = restored_access(stores)
    if output == "json":
        print_json({"projects": dict(heads), "access": {project: _record(found) for project, found in access.items()}})
        return
    say(f"Restored {file} into {stores.location}.")
    for project, found in access.items():
        say(project_line(project, heads.get(project, 0)), *(f"    {line}" for line in _lines(found)))
    if revoke_tokens:
        say("Every token is revoked, and every trust removed. Replace them with `ctx token` and `ctx trust`.")
    if any(any(found) for found in access.values()):
        say("Repeat any revocation, removal, protection or rejection that was made after the backup.")
    if any(found.tokens for found in access.values()):
        say("Revoke a token with `ctx token revoke NAME`, or all by restoring into a new store with --revoke-tokens.")


def _lines(found: RestoredAccess) -> Iterator[str]:
    for token in found.tokens:
        yield f"live token {token.name} ({', '.join(token.grant.roles)})"
    for trust in found.trusts:
        yield f"trust {trust.name} ({', '.join(trust.grant.roles)}) in {trust.accepted.issuer}"
    for allowance in found.allowances:
        yield f"the server may read {allowance.pattern} for {allowance.environment}"
    for webhook in found.webhooks:
        yield f"webhook {webhook.name} to {webhook.shown}, with {counted(webhook.waiting, 'event')} to send"
    for protection in found.protections:
        yield f"{protection.environment} needs {counted(protection.approvals, 'approval')}"
    if any(found) and not found.protections:
        yield "no environment is protected"
    for request in found.requests:
        yield f"open change request {request.id}, with {counted(len(request.approved_by), 'approval')}"


def _record(found: RestoredAccess) -> dict[str, Data]:
    return {
        "tokens": [wire.to_json(token) for token in found.tokens],
        "trusts": [wire.to_json(trust) for trust in found.trusts],
        "allowances": [wire.to_json(allowance) for allowance in found.allowances],
        "webhooks": [wire.to_json(webhook) for webhook in found.webhooks],
        "protections": [wire.to_json(protection) for protection in found.protections],
        "requests": [wire.to_json(request) for request in found.requests],
    }
