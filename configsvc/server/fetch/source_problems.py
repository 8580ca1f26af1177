"""Word the server's failures to read a reference for a runner, who may not learn the server's settings."""

import logging

from configsvc.model.definitions import UNSET, Reading, Reference
from configsvc.model.problems import Problem
from configsvc.model.references import AGE_KEY_FILE, SEALED
from configsvc.model.sealed import ids_of, list_keys
from configsvc.providers.cloud import MissingExtra
from configsvc.providers.leases import GONE
from configsvc.providers.sealed import Damaged
from configsvc.providers.secret_store import Deleted, Denied, Missing, NotText, SecretError, Unreachable
from configsvc.providers.vault.secrets import SecretPath
from configsvc.server.http.replies import RETRY, unavailable
from configsvc.server.logs import log

_SECRET_ERRORS = {
    f"vault-{fault}"
    for fault in (
        *("secret-missing", "secret-deleted", "secret-destroyed", "version-missing", "role-missing"),
        *("not-versioned", "unsupported"),
    )
} | {Missing.code, Deleted.code, NotText.code, Damaged.code, "limit"}
"""The errors that concern the secret itself. Any other is the server's, and its message may reveal its settings."""
_CAUSES = {
    "vault-sealed": "Vault is sealed",
    "vault-timeout": "Vault did not answer in time",
    "vault-bad-token": "Vault does not accept the server's token",
    "vault-token-uses": "its Vault token has a limit on its uses (num_uses)",
    "vault-login-refused": "Vault refused the server's login",
    "vault-denied": "Vault's policy denies access",
    "vault-mount-denied": "Vault has no such mount, or its policy denies access",
    "vault-no-address": "it has no VAULT_ADDR",
    "vault-no-login": "it has no way to log in to Vault",
    "vault-login-unavailable": "a service that its Vault login needs does not answer",
    "vault-wrapping-token": "its wrapped secret ID cannot be unwrapped",
    Denied.code: "it has no credentials for the store, or the store denies access",
    Unreachable.code: "the store does not answer, fails or throttles",
    MissingExtra.code: "the extra with the store's library is not installed there",
    "broken-plugin": "its plug-in is broken",
}
_PERMANENT_ERROR_HINTS = {
    "vault-no-address": "Start the server with VAULT_ADDR and a login, or remove the allowance.",
    "vault-no-login": "Start the server with a Vault login, or remove the allowance.",
    "vault-token-uses": "Give the server a Vault token or role without that limit.",
    "vault-denied": "Add the path to the server's Vault policy, or remove the allowance.",
    "vault-mount-denied": "Check the mount's name, and the server's Vault policy.",
    "vault-wrapping-token": "Give the server a new wrapping token. The server's log has the cause.",
    Denied.code: "Give the server access, or remove the allowance. The server's log has the details.",
    MissingExtra.code: "Run the command in the server's log, or remove the allowance.",
    "broken-plugin": "The server's log has the cause.",
    SecretError.code: "The server's log has the cause.",
}
"""Hints for the errors that a retry cannot fix."""


def raise_if_server_failed(found: object, secret: SecretPath | Reference) -> None:
    """Log a failure that is the server's and not the secret's, and raise Refusal with its cause alone."""
    if isinstance(found, Problem) and found.code not in _SECRET_ERRORS:
        is_vault = isinstance(secret, SecretPath)
        _log("vault-failed" if is_vault else "secret-failed", found)
        cause = _cause(found, "Vault" if is_vault else "the store")
        hint = _PERMANENT_ERROR_HINTS.get(found.code, RETRY)
        if isinstance(secret, Reference) and secret.rules is SEALED and found.code == Denied.code:
            cause = f"it has no allowed private key of {list_keys(ids_of(secret.target))}, or cannot read its keys"
            hint = f"Give it the key in {AGE_KEY_FILE}, or remove the allowance. The server's log has the details."
        raise unavailable(found.code, f"The server cannot read {secret}: {cause}.", hint)


def renewal_problem(problem: Problem) -> Problem:
    """Log a failed renewal, and return what the runner may be told."""
    if problem.code != GONE:
        _log("vault-failed", problem)
    if problem.code in (GONE, "vault-renewal-denied"):
        return problem
    message = f"The server cannot renew them: {_cause(problem, 'Vault')}."
    return Problem(problem.code, message, "The server's log has the cause.")


def with_server_hint(found: Reading | Problem) -> Reading | Problem:
    if isinstance(found, Reading):
        return found
    if found.code == "vault-field-missing":
        return found._replace(hint="Check the field's name.")  # Do not list the other fields, which may not be allowed.
    if found.code == "secret-key-missing":
        return found._replace(hint="Check the key's name.")
    if found.code == UNSET or found.code.startswith(("file-", "path-")):
        return found._replace(hint="It is allowed, so the server reads it: provide it there, or remove the allowance.")
    return found


def _cause(problem: Problem, store: str) -> str:
    return _CAUSES.get(problem.code, f"it cannot use {store}")


def _log(event: str, problem: Problem) -> None:
    log(event, logging.ERROR, code=problem.code, cause=problem.message, hint=problem.hint)
