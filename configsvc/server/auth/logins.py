"""Issue, recognize and end the credentials of `ctx login`, with an authorization code and PKCE.

A person confirms on a page and gets a one-time code, which travels from their browser to `ctx`. Whoever made the link
has the verifier but not the code, and whoever sees the code lacks the verifier. Nothing is stored before a person has
confirmed, and then only hashes.

Codes and credentials are sign-ins like a browser's, so they end in the same ways. Each kind of key has a prefix on its
hash, so that none can be used as another.
"""

import secrets
from datetime import UTC, datetime, timedelta

from configsvc.db.database import Database
from configsvc.db.sign_ins import SignIn
from configsvc.model.access import Token
from configsvc.model.browser_login import LOGIN_PREFIX, LOGIN_SECONDS, Login, challenge_for
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.auth.oidc_groups import grant_for
from configsvc.server.http.request_context import RequestContext
from configsvc.server.settings import Settings
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import ThreadPool
from configsvc.store.local.administration import token_hash


class Logins:
    def __init__(self, database: Database, settings: Settings, threads: ThreadPool) -> None:
        self._database = database
        self._settings = settings
        self._threads = threads
        self._life = timedelta(seconds=settings.sign_in_seconds)

    @property
    def public_url(self) -> str:
        """Return the address at which people sign in, or refuse if they cannot."""
        if not (self._settings.oidc_issuer and self._settings.public_url):
            message = "This server has no OpenID Connect provider, so people cannot log in to it."
            raise Refusal(Problem("no-provider", message, "Set CTX_TOKEN to a token from an admin."))
        return self._settings.public_url

    def is_recent(self, sign_in: SignIn | None) -> bool:
        """Return whether this is a person who has just signed in. An older sign-in's groups may be out of date."""
        if sign_in is None or sign_in.token_hash is not None:
            return False
        return datetime.now(UTC) - (sign_in.expires - self._life) < timedelta(seconds=LOGIN_SECONDS)

    async def redeem(self, project: str, code: str, verifier: str) -> Login | None:
        """Exchange a code for a credential, once. Return None if the code is unknown or has another challenge."""
        text, now = LOGIN_PREFIX + secrets.token_urlsafe(32), datetime.now(UTC)
        hashes, expires = (_code_hash(code, challenge_for(verifier)), _credential_hash(text)), now + self._life
        name = await self._threads.run(self._database.sign_ins(project).redeem, *hashes, now, expires)
        return Login(name, expires, text) if name else None

    async def resolve(self, state: ProjectState, request_context: RequestContext) -> Token:
        """Return the person whom a credential stands for, with the rights that their groups have now."""
        sign_ins, hashed = self._database.sign_ins(state.project), _credential_hash(request_context.token)
        found = await self._threads.run(sign_ins.find, hashed, datetime.now(UTC))
        grant = grant_for(self._settings.oidc_groups, state.project, found.groups) if found else None
        if not (found and grant):
            message = "Your login has expired or was ended."
            raise Refusal(Problem("unauthenticated", message, "Run `ctx login`.", status=Status.DENIED))
        return Token(found.name, grant, found.expires - self._life, found.name, found.expires)

    def end(self, project: str, text: str, name: str) -> None:
        self._database.sign_ins(project).revoke(_credential_hash(text), name, datetime.now(UTC))


def add_code(database: Database, project: str, person: SignIn, code: str, challenge: str) -> None:
    """Store a code for the person who confirmed a login."""
    expires = datetime.now(UTC) + timedelta(seconds=LOGIN_SECONDS)
    database.sign_ins(project).add_code(_code_hash(code, challenge), person._replace(expires=expires))


def _code_hash(code: str, challenge: str) -> str:
    return f"code:{token_hash(f'{code} {challenge}')}"


def _credential_hash(text: str) -> str:
    return f"login:{token_hash(text)}"
