"""Word the server's failures to read a reference for a runner, who may not learn the server's settings."""

import logging

from configsvc.model.definitions import UNSET, Reading
from configsvc.model.problems import Problem
from configsvc.providers.leases import GONE
from configsvc.providers.vault.secrets import SecretPath
from configsvc.server.http.replies import RETRY, unavailable
from configsvc.server.logs import log

_SECRET_ERRORS = {
    f"vault-{fault}"
    for fault in (
        *("secret-missing", "secret-deleted", "secret-destroyed", "version-missing", "role-missing"),
        *("not-versioned", "unsupported"),
    )
}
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
}
_PERMANENT_ERROR_HINTS = {
    "vault-no-address": "Start the server with VAULT_ADDR and a login, or remove the allowance.",
    "vault-no-login": "Start the server with a Vault login, or remove the allowance.",
    "vault-token-uses": "Give the server a Vault token or role without that limit.",
    "vault-denied": "Add the path to the server's Vault policy, or remove the allowance.",
    "vault-mount-denied": "Check the mount's name, and the server's Vault policy.",
}
"""Hints for the errors that a retry cannot fix."""


def raise_if_server_failed(problem: Problem, place: SecretPath) -> None:
    """Log a failure that is the server's and not the secret's, and raise Refusal with its cause alone."""
    if problem.code not in _SECRET_ERRORS:
        _log(problem)
        message = f"The server cannot read {place}: {_cause(problem)}."
        raise unavailable(problem.code, message, _PERMANENT_ERROR_HINTS.get(problem.code, RETRY))


def renewal_problem(problem: Problem) -> Problem:
    """Log a failed renewal, and return what the runner may be told."""
    if problem.code != GONE:
        _log(problem)
    if problem.code in (GONE, "vault-renewal-denied"):
        return problem
    return Problem(problem.code, f"The server cannot renew them: {_cause(problem)}.", "The server's log has the cause.")


def with_server_hint(found: Reading | Problem) -> Reading | Problem:
    if isinstance(found, Reading):
        return found
    if found.code == "vault-field-missing":
        return found._replace(hint="Check the field's name.")  # Do not list the other fields, which may not be allowed.
    if found.code == UNSET or found.code.startswith(("file-", "path-")):
        return found._replace(hint="It is allowed, so the server reads it: provide it there, or remove the allowance.")
    return found


def _cause(problem: Problem) -> str:
    return _CAUSES.get(problem.code, "it cannot use Vault")


def _log(problem: Problem) -> None:
    log("vault-failed", logging.ERROR, code=problem.code, cause=problem.message, hint=problem.hint)
