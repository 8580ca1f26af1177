"""Store a project's tokens, by hash, and its allowances. Each change is audited in the same transaction."""

import json
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from configsvc.db.audit import add_entries
from configsvc.db.rollout_histories import has_progress, read_histories
from configsvc.db.tables import access, allowances, tokens, trusts
from configsvc.db.transactions import Transactions
from configsvc.db.trusts import read_trusts
from configsvc.model.access import Allowance, AuditEntry, Grant, Token
from configsvc.model.problems import Problem, Refusal
from configsvc.model.rollout_progress import RolloutHistory
from configsvc.model.trusts import Trust


class AccessState(NamedTuple):
    stamp: str
    """Changes whenever access does. It is empty if the project has never had a token or an allowance."""
    etag_key: bytes
    tokens: dict[str, Token]
    """By hash, including revoked and expired ones."""
    allowances: list[Allowance]
    rollouts: dict[str, list[RolloutHistory]]
    """By case-folded environment. The stamp covers their progress, except for successes that move no stage yet."""
    trusts: list[Trust]


class Access:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project

    def state(self) -> AccessState:
        with self._transactions.snapshot(is_quick=True) as connection:
            own = connection.execute(select(access).where(access.c.project == self._project)).first()
            allowed = select(allowances.c.environment, allowances.c.pattern).where(
                allowances.c.project == self._project
            )
            return AccessState(
                own.stamp if own else "",
                bytes.fromhex(own.etag_key if own else ""),
                read_tokens(connection, self._project),
                sorted(Allowance(*row) for row in connection.execute(allowed)),
                read_histories(connection, self._project, has_progress(self._project)),
                read_trusts(connection, self._project),
            )

    def add_token(self, hashed: str, token: Token, entry: AuditEntry) -> None:
        with self.changing(entry) as connection:
            if any(
                old.name == token.name and old.state(token.created) == "active"
                for old in read_tokens(connection, self._project).values()
            ):
                hint = "Choose another name, or revoke that one first."
                raise Refusal(Problem("exists", f"There is a token called {token.name} already.", hint))
            self._insert_token(connection, hashed, token)

    def tokens(self) -> list[Token]:
        """List the tokens with their last use. The state lacks that, since it changes without the stamp."""
        with self._transactions.snapshot(is_quick=True) as connection:
            uses = select(tokens.c.hash, tokens.c.last_used).filter_by(project=self._project)
            last_used = {row.hash: row.last_used for row in connection.execute(uses)}
            found = read_tokens(connection, self._project)
        return [token._replace(last_used=last_used.get(hashed)) for hashed, token in found.items()]

    def rotate(self, old_hash: str, hashed: str, token: Token, overlap_end: datetime, entry: AuditEntry) -> None:
        """Add a token's successor, and let all earlier tokens of that name expire by `overlap_end`."""
        with self.changing(entry) as connection:
            named = {key: t for key, t in read_tokens(connection, self._project).items() if t.name == token.name}
            if list(named)[-1] != old_hash or named[old_hash].revoked:
                raise Refusal(Problem("conflict", f"The token {token.name} has just changed.", "See `ctx token list`."))
            for key, old in named.items():
                if key == old_hash or old.state(token.created) == "active":
                    ending = {
                        "expires": min(old.expires or overlap_end, overlap_end),
                        "replaced": old.replaced or token.created,
                    }
                    connection.execute(update(tokens).filter_by(project=self._project, hash=key).values(ending))
            self._insert_token(connection, hashed, token)

    def revoke(self, name: str, now: datetime, entry: AuditEntry, hashed: str | None = None) -> None:
        """Revoke every token of this name, or only the one with this hash."""
        with self.changing(entry) as connection:
            named = update(tokens).filter_by(project=self._project, name=name, **({"hash": hashed} if hashed else {}))
            connection.execute(named.where(tokens.c.revoked.is_(None)).values(revoked=now))

    def _insert_token(self, connection: Connection, hashed: str, token: Token) -> None:
        fields = token._asdict() | {"project": self._project, "hash": hashed}
        del fields["grant"]
        connection.execute(insert(tokens), fields | {"rights": json.dumps(token.grant._asdict())})

    def allow(self, environment: str, patterns: Collection[str], entry: AuditEntry) -> None:
        place = {"project": self._project, "folded_environment": environment.casefold(), "environment": environment}
        with self.changing(entry) as connection:
            adding = self._transactions.backend.insert(allowances).on_conflict_do_nothing()
            connection.execute(adding, [place | {"pattern": pattern} for pattern in patterns])

    def disallow(self, environment: str, patterns: Collection[str], entry: AuditEntry) -> None:
        with self.changing(entry) as connection:
            connection.execute(
                delete(allowances).where(
                    allowances.c.project == self._project,
                    allowances.c.folded_environment == environment.casefold(),
                    allowances.c.pattern.in_(patterns),
                )
            )

    @contextmanager
    def changing(self, entry: AuditEntry) -> Iterator[Connection]:
        """Open an audited transaction. It renews the stamp, which locks the project's row against other changes."""
        backend = self._transactions.backend
        with self._transactions.writing() as connection:
            stamp = {"stamp": _new_stamp()}
            first = backend.insert(access).values(project=self._project, etag_key=secrets.token_hex(32), **stamp)
            connection.execute(first.on_conflict_do_update(index_elements=["project"], set_=stamp))
            yield connection
            add_entries(backend, connection, self._project, [entry])


def read_tokens(connection: Connection, project: str) -> dict[str, Token]:
    """Return the project's tokens by hash, the oldest first."""
    rows = connection.execute(select(tokens).where(tokens.c.project == project).order_by(tokens.c.created))
    return {
        row.hash: Token(
            row.name, read_grant(row.rights), row.created, row.creator, row.expires, row.revoked, row.replaced
        )
        for row in rows
    }


def renew_stamp(connection: Connection, project: str) -> None:
    """Change the project's stamp, so that servers drop what they have cached apart from its revisions."""
    connection.execute(update(access).where(access.c.project == project).values(stamp=_new_stamp()))


def has_tokens(transactions: Transactions) -> bool:
    """Return whether any project has a trust or a token, even a revoked or expired one."""
    with transactions.reading() as connection:
        return any(connection.scalar(select(table.c.name).limit(1)) for table in (tokens, trusts))


def _new_stamp() -> str:
    return secrets.token_hex(16)


def read_grant(rights: str) -> Grant:
    return Grant(**{key: tuple(names) for key, names in json.loads(rights).items()})
