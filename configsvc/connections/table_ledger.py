"""Record which rows of a context table ctx wrote, with a digest of each value.

The ledger is a second table, so that the table that jobs read holds only their values.
"""

import os
from collections.abc import Iterable, Mapping
from hashlib import scrypt, sha256
from typing import NamedTuple

import sqlalchemy as sa

from configsvc.connections.context_table import ContextTable, RowKey
from configsvc.model.problems import Problem, Refusal

_SCRYPT_PREFIX = "scrypt:"


class Claim(NamedTuple):
    """Records that a sync wrote a row."""

    owner: str
    """The ctx project and environment that were synced."""
    place: RowKey

    @property
    def id(self) -> str:
        return _sha256("\0".join((self.owner, *self.place)))


def _sha256(value: str | None) -> str:
    return "" if value is None else sha256(value.encode()).hexdigest()


class Digests:
    """Digests values. A secret's digest is slow and salted, so that the ledger does not help to guess old secrets."""

    def __init__(self, written: Iterable[str]) -> None:
        # One salt for a table, or a password that 400 jobs share would be digested 400 times.
        salts = (text.split(":")[1] for text in written if text.startswith(_SCRYPT_PREFIX))
        self._salt = next(salts, os.urandom(16).hex())
        self._scrypt_digests: dict[str | None, str] = {None: ""}

    def of(self, value: str | None, secret: bool) -> str:
        if not secret:
            return _sha256(value)
        if value is not None and value not in self._scrypt_digests:
            key = scrypt(value.encode(), salt=self._salt.encode(), n=2**14, r=8, p=5, dklen=32)
            self._scrypt_digests[value] = f"{_SCRYPT_PREFIX}{self._salt}:{key.hex()}"
        return self._scrypt_digests[value]

    def matches(self, value: str | None, written: str) -> bool:
        return self.of(value, written.startswith(_SCRYPT_PREFIX)) == written


class Ledger:
    def __init__(self, table: ContextTable) -> None:
        self._connection = table.connection
        self._table = sa.Table(
            f"{table.table.name}_ctx",
            sa.MetaData(),
            sa.Column("claim", sa.String(64), primary_key=True),
            *(sa.Column(name, sa.Text) for name in ("owner", *RowKey._fields[:-1], "variable", "digest")),
            schema=table.table.schema,
            comment="The rows that ctx sync table wrote",
            mysql_engine="InnoDB",
            mysql_charset="utf8mb4",
        )
        inspector, name = sa.inspect(self._connection), self._table.name
        if len(name.encode()) > 63:
            raise Refusal(Problem("bad-table", f"The name {name} is too long for a table.", "Use a shorter name."))
        self.exists = name in inspector.get_table_names(self._table.schema)
        columns = [column["name"] for column in inspector.get_columns(name, self._table.schema)] if self.exists else []
        if self.exists and columns != self._table.columns.keys():
            message = f"ctx records its rows in {name}, but another table has that name."
            raise Refusal(Problem("bad-table", message, "Rename that table."))

    def create(self) -> None:
        self._table.create(self._connection, checkfirst=True)
        self.exists = True

    def claims(self) -> dict[Claim, str]:
        """Return each claim with the digest of the value that was written."""
        rows = self._connection.execute(sa.select(self._table).with_for_update()) if self.exists else ()
        return {Claim(row[1], RowKey(*row[2:-1])): row[-1] for row in rows}

    def replace(self, old: Mapping[Claim, str], new: Mapping[Claim, str]) -> None:
        deleted = [{"id": claim.id} for claim in old if old[claim] != new.get(claim)]
        inserted = [(claim.id, claim.owner, *claim.place, new[claim]) for claim in new if old.get(claim) != new[claim]]
        if deleted:
            self._connection.execute(self._table.delete().where(self._table.c.claim == sa.bindparam("id")), deleted)
        if inserted:
            names = self._table.columns.keys()
            self._connection.execute(self._table.insert(), [dict(zip(names, row, strict=True)) for row in inserted])
