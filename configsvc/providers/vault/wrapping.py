"""Exchange a wrapping token for the AppRole secret ID inside it. Vault does that once, so the secret ID is cached."""

import re
from collections.abc import Callable

from configsvc.model.problems import Status
from configsvc.providers.vault.adapter import Budget, Transport
from configsvc.providers.vault.errors import Failure, unexpected
from configsvc.providers.vault.login_cache import Entry, digest

_CODE = "vault-wrapping-token"


def secret_id(transport: Transport, budget: Budget, mount: str, read_token: Callable[[], str], entry: Entry) -> str:
    """Return the secret ID of the current wrapping token. `entry` keeps the last one that could be unwrapped."""
    token = read_token()
    if entry.get("unwrapped") != digest(token):
        _check_origin(transport, budget, mount, token)
        entry.update(secret_id=_unwrap(transport, budget, token), unwrapped=digest(token))
    return str(entry["secret_id"])


def _check_origin(transport: Transport, budget: Budget, mount: str, token: str) -> None:
    """Refuse a token that AppRole did not create, since someone may have read the secret ID and wrapped it again."""
    reply = transport.send(budget, lambda vault: vault.write_data("sys/wrapping/lookup", data={"token": token}))
    if reply.is_refusal:
        raise _token_unusable()
    if reply.status != 200 or not isinstance(path := reply.get("data", "creation_path"), str):
        raise unexpected(reply, "looking up the wrapping token")
    if not re.fullmatch(f"auth/{re.escape(mount)}/role/[^/]+/(custom-)?secret-id/?", path):
        message = f"The wrapping token was not created by auth/{mount}/role/NAME/secret-id, so it was not unwrapped."
        hint = (
            "Check CTX_VAULT_APPROLE_MOUNT. If that is right, someone may have read the secret ID and wrapped it again."
        )
        raise Failure(_CODE, message, hint, Status.DENIED)


def _unwrap(transport: Transport, budget: Budget, token: str) -> str:
    try:
        reply = transport.send(budget, lambda vault: vault.sys.unwrap(), lambda: token, once=True)
        if reply.status == 200 and isinstance(found := reply.get("data", "secret_id"), str) and found:
            return found
        raise _token_unusable() if reply.is_refusal else unexpected(reply, "unwrapping the secret ID")
    except Failure as failure:
        if not failure.may_have_been_processed:
            raise
        hint = "Vault may have unwrapped the secret ID already. If another try fails, get a new wrapping token."
        raise Failure(failure.problem.code, failure.problem.message, hint, Status.UNREACHABLE) from None


def _token_unusable() -> Failure:
    message = "The wrapping token is wrong, has expired or was already unwrapped."
    hint = (
        "Each ctx command and each start of a server needs a new one. "
        "If yours was new, someone else may have the secret ID: look in Vault's audit log."
    )
    return Failure(_CODE, message, hint, Status.DENIED)
