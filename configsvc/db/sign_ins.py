"""Store a project's sign-ins. Each is found by the hash of a key that only its browser, or its `ctx`, has."""

import json
import secrets
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import delete, insert, select, update

from configsvc.db.access import Access
from configsvc.db.audit import add_entries
from configsvc.db.tables import access, people, sign_ins
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry

_FROM_CTX = {"client": "ctx"}


class SignIn(NamedTuple):
    name: str
    expires: datetime
    token_hash: str | None
    """None for a person who signed in with OpenID Connect."""
    groups: tuple[str, ...] = ()


class SignIns:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project
        self._own = sign_ins.c.project == project

    def begin(self, hashed: str, sign_in: SignIn, now: datetime) -> None:
        """Add a sign-in and delete the expired ones. A project without tokens also gets its ETag key here."""
        backend, project = self._transactions.backend, self._project
        first = {"project": project, "stamp": secrets.token_hex(16), "etag_key": secrets.token_hex(32)}
        with self._transactions.writing() as connection:
            connection.execute(backend.insert(access).on_conflict_do_nothing(), first)
            connection.execute(delete(sign_ins).where(self._own, sign_ins.c.expires <= now))
            connection.execute(insert(sign_ins), self._row(hashed, sign_in))
            add_entries(backend, connection, project, [AuditEntry(now, sign_in.name, "sign-in")])

    def add_code(self, hashed: str, sign_in: SignIn) -> None:
        """Add a sign-in that counts, and is audited, only once `redeem` has given it its key."""
        with self._transactions.writing() as connection:
            connection.execute(insert(sign_ins), self._row(hashed, sign_in))

    def redeem(self, code_hash: str, hashed: str, now: datetime, expires: datetime) -> str | None:
        """Replace an unexpired code with a key, and return the person's name. Only one caller can succeed."""
        waiting = self._own & (sign_ins.c.hash == code_hash) & (sign_ins.c.expires > now)
        with self._transactions.reading() as connection:  # Anyone can send a code, so a wrong one takes no lock.
            if connection.scalar(select(sign_ins.c.name).where(waiting)) is None:
                return None
        with self._transactions.writing() as connection:
            replacing = update(sign_ins).where(waiting).values(hash=hashed, expires=expires)
            name: str | None = connection.scalar(replacing.returning(sign_ins.c.name))
            if name:
                entry = AuditEntry(now, name, "sign-in", detail=_FROM_CTX)
                add_entries(self._transactions.backend, connection, self._project, [entry])
        return name

    def find(self, hashed: str, now: datetime) -> SignIn | None:
        """Return an unexpired sign-in, with only the groups that the provider also named at the person's latest one."""
        its_person = (people.c.project == sign_ins.c.project) & (people.c.name == sign_ins.c.name)
        query = select(sign_ins, people.c.groups.label("latest")).outerjoin(people, its_person)
        with self._transactions.reading() as connection:
            row = connection.execute(
                query.where(self._own, sign_ins.c.hash == hashed, sign_ins.c.expires > now)
            ).first()
        if row is None:
            return None
        groups = set(json.loads(row.groups)) & set(json.loads(row.latest or "[]"))
        return SignIn(row.name, row.expires, row.token_hash, tuple(sorted(groups)))

    def end(self, hashed: str, name: str, now: datetime) -> None:
        with self._transactions.writing() as connection:
            connection.execute(delete(sign_ins).where(self._own, sign_ins.c.hash == hashed))
            add_entries(self._transactions.backend, connection, self._project, [AuditEntry(now, name, "sign-out")])

    def revoke(self, hashed: str, name: str, now: datetime) -> None:
        """End a login of `ctx`. Servers cache those, so this renews the access stamp."""
        entry = AuditEntry(now, name, "sign-out", detail=_FROM_CTX)
        with Access(self._transactions, self._project).changing(entry) as connection:
            connection.execute(delete(sign_ins).where(self._own, sign_ins.c.hash == hashed))

    def _row(self, hashed: str, sign_in: SignIn) -> dict[str, object]:
        return sign_in._asdict() | {"project": self._project, "hash": hashed, "groups": json.dumps(sign_in.groups)}
