"""Ask GitHub Actions for the workflow job's ID token. No error quotes the address or the credential of the request."""

import re
from contextlib import suppress

import requests
from requests.utils import should_bypass_proxies

from configsvc.model.problems import Status
from configsvc.model.vault_logins import GITHUB
from configsvc.model.webhooks import is_private_in_transit
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.adapter import HttpSession
from configsvc.providers.vault.errors import Failure, Reply, bad_setting
from configsvc.providers.vault.settings import Variables

_URL, _TOKEN = GITHUB


def id_token(variables: Variables, deadline: Deadline) -> str:
    url, token = variables.text(_URL), variables.text(_TOKEN)
    if not (url and token):
        hint = "Set CTX_VAULT_JWT or CTX_VAULT_JWT_FILE. In GitHub Actions, give the job `id-token: write` instead."
        raise Failure("vault-no-login", "CTX_VAULT_JWT_ROLE is set, but there is no JWT.", hint, Status.DENIED)
    if not is_private_in_transit(url) or not re.fullmatch("[!-~]+", token):
        raise bad_setting(f"{_URL} is not an https:// address, or {_TOKEN} is not a token.", "Let GitHub set them.")
    reply = _get(url, token, variables, deadline)
    if reply and reply.status == 200 and isinstance(jwt := reply.get("value"), str) and jwt:
        return jwt
    if reply and 400 <= reply.status < 500 and reply.status != 429:
        message = f"GitHub Actions refused to issue an ID token (HTTP {reply.status})."
        hint = "Check that the job is still running and has `id-token: write`, and CTX_VAULT_JWT_AUDIENCE."
        raise Failure("vault-no-login", message, hint, Status.DENIED)
    fault = f"sent no ID token (HTTP {reply.status})" if reply else "cannot be reached for an ID token"
    hint = "Try again. On a self-hosted runner, check HTTPS_PROXY and REQUESTS_CA_BUNDLE."
    raise Failure("vault-login-unavailable", f"GitHub Actions {fault}.", hint, Status.UNREACHABLE)


def _get(url: str, token: str, variables: Variables, deadline: Deadline) -> Reply | None:
    proxy = variables.text("https_proxy") or variables.text("HTTPS_PROXY")
    with suppress(OSError, ValueError), HttpSession() as session:
        if proxy and should_bypass_proxies(url, variables.text("no_proxy") or variables.text("NO_PROXY")):
            proxy = ""
        response = session.get(
            url,
            params={"audience": variables.text("CTX_VAULT_JWT_AUDIENCE") or None},
            headers={"Authorization": f"Bearer {token}"},
            proxies={"https": proxy} if proxy else {},
            verify=variables.text("REQUESTS_CA_BUNDLE") or True,
            timeout=deadline.remaining(),
            allow_redirects=False,
        )
        with suppress(requests.JSONDecodeError):
            return Reply(response.status_code, response.json())
        return Reply(response.status_code, None)
    return None
