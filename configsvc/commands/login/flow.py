"""Turn a person's confirmation in the browser into a saved credential, and end that credential."""

import secrets
from contextlib import suppress
from urllib.parse import urlencode

from configsvc.commands.shared.stores import Stores
from configsvc.model.browser_login import Login, LoginPage, challenge_for, is_code_from, origin
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.store.remote.connection import NO_REPLY, Connection, segment
from configsvc.store.remote.records import read_record
from configsvc.store.remote.saved_logins import SavedLogin

_AGAIN = "Run `ctx login` again."


class LoginFlow:
    """One login. Creating it checks that the server lets people log in, and that the credential can be saved."""

    def __init__(self, stores: Stores) -> None:
        self._server = _server(stores)
        self._saved = SavedLogin(stores.environ, self._server.urls, stores.project)
        self._verifier = secrets.token_urlsafe(32)
        self.challenge = challenge_for(self._verifier)
        self.public_url = self._ask_public_url()
        self._saved.prepare()

    def link(self, port: int | None = None) -> str:
        """Return the page to open. With a port, the browser brings the code there, and otherwise it shows it."""
        project = self._server.project
        query = urlencode({"challenge": self.challenge} | ({"port": str(port)} if port else {}))
        page = {"project": project, "next": f"/ui/{segment(project)}/login?{query}"}
        return f"{self.public_url}/ui/sign-in/provider?{urlencode(page, safe='/')}"

    def finish(self, code: str) -> Login:
        """Redeem the code and save the credential. An earlier login that it replaces is ended."""
        if not is_code_from(code := "".join(code.split()), self.public_url):
            message = f"That is not a complete code from {self.public_url}."
            raise Refusal(Problem("bad-code", message, _AGAIN, status=Status.DENIED))
        body = {"code": code, "verifier": self._verifier}
        try:
            reply = self._server.using("", [self.public_url]).request("POST", "login", body=body, repeatable=False)
        except Refusal as refusal:
            raise Refusal(*(p._replace(hint=_AGAIN) if p.code == NO_REPLY else p for p in refusal.problems)) from None
        login, earlier = read_record(Login, reply), self._saved.by_credential()
        self._saved.write(login.token)
        with suppress(Refusal):  # They expire by themselves, and this machine no longer has them.
            _end(self._server, earlier)
        return login

    def _ask_public_url(self) -> str:
        try:
            public_url = read_record(LoginPage, self._server.using("").request("GET", "login")).public_url
        except Refusal as refusal:
            if refusal.problems[0].code != "unknown-route":
                raise
            hint = "Check the address, and that the server is of version 0.3 or later."
            raise Refusal(Problem("no-provider", "This server has no route for `ctx login`.", hint)) from None
        if public_url not in map(origin, self._server.urls):
            message = f"The server says that people sign in at {public_url}, which is not the address that you gave."
            hint = "If that is your server, log in to that address, and set CTX_URL to it."
            raise Refusal(Problem("other-address", message, hint, status=Status.USAGE))
        return public_url


def log_out(stores: Stores) -> bool:
    """Delete the saved credential, and end it on the server. Return whether there was one."""
    server = _server(stores)
    held = SavedLogin(stores.environ, server.urls, stores.project).delete()
    try:
        _end(server, held)
    except Refusal as refusal:
        message = "The login is deleted from this machine, but the server did not end it."
        hint = "It expires by itself. If it may have been copied, ask an admin to run `ctx token revoke oidc:NAME`."
        raise Refusal(Problem("not-logged-out", message, hint, status=refusal.status), *refusal.problems) from None
    return bool(held)


def _end(server: Connection, credentials: dict[str, list[str]]) -> None:
    for token, urls in credentials.items():
        try:
            server.using(token, urls).request("POST", "logout")
        except Refusal as refusal:
            if refusal.problems[0].code not in ("unauthenticated", "too-many-logins"):  # Those mean that it has ended.
                raise


def _server(stores: Stores) -> Connection:
    if stores.connection is None:
        hint = "Give its address, such as https://ctx.example.com, or set CTX_URL."
        raise Refusal(Problem("no-server", "No server is named.", hint, status=Status.USAGE))
    return stores.connection
