"""Change a context table in one transaction, which ends well only if the whole table then reads back as intended."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import scrypt, sha256
from typing import Any, NamedTuple

import sqlalchemy as sa

from configsvc.connections.context_table import ContextTable, Row, TableName, error_code
from configsvc.model.problems import Problem, Refusal, Status, refuse_errors

# Which rows of a context table ctx wrote. It is a second table, so that the jobs' own holds only their values.

_SLOW = "scrypt:"


class Claim(NamedTuple):
    owner: str
    """Our project and environment."""
    place: TableName

    @property
    def id(self) -> str:
        return digest("\0".join((self.owner, *self.place)))


def digest(value: str | None) -> str:
    return "" if value is None else sha256(value.encode()).hexdigest()


class Digests:
    """A secret's digest is slow and salted, so that the ledger does not help to guess one that has left the table."""

    def __init__(self, written: Iterable[str]) -> None:
        # One salt for a table, or a password that 400 jobs share would be digested 400 times.
        salts = (text.split(":")[1] for text in written if text.startswith(_SLOW))
        self._salt = next(salts, os.urandom(16).hex())
        self._slow: dict[str | None, str] = {None: ""}

    def of(self, value: str | None, secret: bool) -> str:
        if not secret:
            return digest(value)
        if value is not None and value not in self._slow:
            key = scrypt(value.encode(), salt=self._salt.encode(), n=2**14, r=8, p=5, dklen=32)
            self._slow[value] = f"{_SLOW}{self._salt}:{key.hex()}"
        return self._slow[value]

    def matches(self, value: str | None, written: str) -> bool:
        return self.of(value, written.startswith(_SLOW)) == written


class Ledger:
    def __init__(self, table: ContextTable) -> None:
        self._connection = table.connection
        self._table = sa.Table(
            f"{table.table.name}_ctx",
            sa.MetaData(),
            sa.Column("claim", sa.String(64), primary_key=True),
            *(sa.Column(name, sa.Text) for name in ("owner", *TableName._fields[:-1], "variable", "digest")),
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
            message = f"ctx notes its rows in {name}, but another table has that name."
            raise Refusal(Problem("bad-table", message, "Rename that table."))

    def create(self) -> None:
        self._table.create(self._connection, checkfirst=True)
        self.exists = True

    def claims(self) -> dict[Claim, str]:
        """Each with the digest of the value that was written."""
        rows = self._connection.execute(sa.select(self._table).with_for_update()) if self.exists else ()
        return {Claim(row[1], TableName(*row[2:-1])): row[-1] for row in rows}

    def replace(self, old: Mapping[Claim, str], new: Mapping[Claim, str]) -> None:
        gone = [{"id": claim.id} for claim in old if old[claim] != new.get(claim)]
        come = [(claim.id, claim.owner, *claim.place, new[claim]) for claim in new if old.get(claim) != new[claim]]
        if gone:
            self._connection.execute(self._table.delete().where(self._table.c.claim == sa.bindparam("id")), gone)
        if come:
            names = self._table.columns.keys()
            self._connection.execute(self._table.insert(), [dict(zip(names, row, strict=True)) for row in come])


# Decide what a sync changes. A row is ours if the ledger says that we wrote it, and nobody has changed it since.


@dataclass(frozen=True, repr=False, slots=True)
class Wanted:
    text: str | None
    """None leaves the row as it is, or absent."""
    secret: bool = False


class Sharing(NamedTuple):
    """What may be done about a row for all jobs that contradicts a job's context."""

    of_groups: Callable[[Collection[str]], Mapping[str, Wanted]] | None = None
    """What such rows should hold, by key. None unless every job is being synced."""
    prune: bool = False
    job_wins: bool = False


class Feed(NamedTuple):
    owner: str
    rows: Mapping[TableName, Wanted]
    covers: Callable[[TableName], bool]
    """Whether this sync answers for a place, so that a row of ours there goes unless it is wanted."""
    overwrite: bool = False
    is_project_named: bool = True
    nulls: Sequence[TableName] = ()
    """Where no row may give a value."""
    sharing: Sharing = Sharing()


@dataclass
class Changes:
    added: dict[TableName, Wanted] = field(default_factory=dict)
    changed: dict[TableName, Wanted] = field(default_factory=dict)
    removed: list[TableName] = field(default_factory=list)
    unchanged: int = 0
    claims: dict[Claim, str] = field(default_factory=dict)
    """The whole ledger afterwards."""
    warnings: list[Problem] = field(default_factory=list)


def about(place: TableName, code: str, message: str, hint: str) -> Problem:
    context = place.label or (f"project {place.project}" if place.project else None)
    return Problem(code, message, hint, variable=place.key, context=context)


def plan(
    table: ContextTable,
    feed: Feed,
    rows: Mapping[TableName, list[Row]],
    claims: Mapping[Claim, str],
    doomed: Iterable[TableName] = (),
) -> Changes:
    """Raises Refusal with all that stands in the way. The `doomed` rows go, whoever wrote them."""
    problems: list[Problem] = []
    wanted = _by_row(table, feed, problems)
    changes, digests = Changes(), Digests(claims.values())
    mine: dict[TableName, dict[Claim, str]] = {}
    others: dict[TableName, list[Claim]] = {}
    for claim, written in claims.items():
        skipped = claim.place in feed.rows and feed.rows[claim.place].text is None
        if claim.owner == feed.owner and feed.covers(claim.place) and not skipped:
            mine.setdefault(table.held(claim.place), {})[claim] = written
        else:
            others.setdefault(table.held(claim.place), []).append(claim)
            changes.claims[claim] = written

    def is_untouched(place: TableName) -> bool:
        written = set(mine.get(place, {}).values())
        return all(any(digests.matches(row.value, one) for one in written) for row in rows[place])

    for place, users in wanted.items():
        new = feed.rows[users[0]]
        sharing = others.get(place, [])
        if place not in rows:
            changes.added[place] = new
        elif all(row.value == new.text for row in rows[place]):
            changes.unchanged += 1
            if not (feed.overwrite or place in mine or any(claim.owner == feed.owner for claim in sharing)):
                continue
        elif feed.overwrite or (is_untouched(place) and not sharing):
            changes.changed[place] = new
        else:
            problems.append(_not_ours(place, sharing, place in mine))
        for claim in sharing:
            if claim.owner != feed.owner or place in changes.changed:
                del changes.claims[claim]
        changes.claims |= {Claim(feed.owner, user): digests.of(new.text, new.secret) for user in users}
    gone = dict.fromkeys(doomed)
    for user in feed.nulls:
        if (place := table.held(user)) in wanted:
            message = f"It is null, but not for {wanted[place][0].label}, and no column tells them apart."
            problems.append(about(user, "collision", message, "Sync each to a table of its own, with --table."))
        elif any(row.value is not None for row in rows.get(place, ())):
            if feed.overwrite or (is_untouched(place) and place not in others):
                gone[place] = None
            else:
                problems.append(_not_ours(place, others.get(place, []), place in mine))
    changes.removed += gone
    changes.claims = {claim: text for claim, text in changes.claims.items() if table.held(claim.place) not in gone}
    for place in mine:
        if place in rows and place not in wanted and place not in others and place not in gone:
            if feed.overwrite or is_untouched(place):
                changes.removed.append(place)
            else:
                message = "The variable is gone, but its row stays: somebody changed it since ctx wrote it."
                changes.warnings.append(about(place, "row-kept", message, "Delete it by hand.")._replace(warning=True))
    staying = rows.keys() - set(changes.removed)
    refuse_errors([*problems, *_too_long(table, changes), *_confusable(table, wanted, staying)])
    return changes


def _by_row(table: ContextTable, feed: Feed, problems: list[Problem]) -> dict[TableName, list[TableName]]:
    """Where a column is missing, several contexts share a row, and must agree on it."""
    wanted: dict[TableName, list[TableName]] = {}
    for place, value in feed.rows.items():
        if value.text is not None:
            users = wanted.setdefault(table.held(place), [])
            users.append(place)
            if feed.rows[users[0]].text != value.text:
                message = f"It has another value for {users[0].label}, and the table has no column to tell them apart."
                problems.append(about(place, "collision", message, "Sync each to a table of its own, with --table."))
    return wanted


def _not_ours(place: TableName, sharing: list[Claim], was_ours: bool) -> Problem:
    if sharing:
        whose = ", ".join(filter(None, (sharing[0].owner, sharing[0].place.label)))
        message = f"Its row has another value, which a sync wrote for {whose}."
    else:
        message = (
            "Somebody changed its row since ctx wrote it."
            if was_ours
            else "Its row, with another value, is not from ctx."
        )
    return about(place, "foreign-row", message, "Add --overwrite to take the row over.")


def doubtful_project(table: ContextTable, feed: Feed, rows: Iterable[TableName]) -> Iterator[Problem]:
    """Rows under a project that no job asks for would feed nobody."""
    if feed.is_project_named or "project" not in table.columns or not feed.rows:
        return
    ours, keys = next(iter(feed.rows)).project, {(table.held(place).job, place.key) for place in feed.rows}
    projects = {place.project for place in rows if (place.job, place.key) in keys}
    if projects and ours not in {place.project for place in rows}:
        named = ", ".join(f'"{project}"' for project in sorted(projects))
        message = f'The table has these variables under the project {named}, and nothing under "{ours}".'
        yield Problem("needs-project", message, "Say which is meant with --project.", status=Status.USAGE)


def _too_long(table: ContextTable, changes: Changes) -> Iterator[Problem]:
    for place, new in (changes.added | changes.changed).items():
        cells = place._asdict() | {"value": new.text or ""}
        for role, column in table.columns.items():
            room = getattr(column.type, "length", None)
            if room and len(cells[role]) > room:
                message = f"Its {role} is longer than the {room} characters that the column {column.name} holds."
                yield about(place, "too-long", message, "Widen the column, or shorten it.")


def _confusable(table: ContextTable, wanted: Iterable[TableName], staying: Iterable[TableName]) -> Iterator[Problem]:
    """A job's query would also get the rows of a name that differs only in letter case."""

    def compared(place: TableName) -> tuple[str, ...]:
        return tuple(map(table.compared, TableName._fields[:-1], place))

    spellings: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for place in (*staying, *wanted):
        spellings.setdefault(compared(place), set()).add(place[:-1])
    for place in wanted:
        if len(found := spellings.pop(compared(place), set())) > 1:
            names = " and ".join(sorted("/".join(filter(None, spelling)) for spelling in found))
            yield Problem(
                "collision",
                f"The table ignores letter case, so it confuses {names}.",
                "Spell them alike, or rename one.",
            )


# A job's query may also get the rows for all jobs, so a sync leaves none that newly contradicts the job's context.

Rows = Mapping[TableName, list[Row]]


def settled(table: ContextTable, feed: Feed, rows: Rows) -> tuple[Feed, list[TableName]]:
    """The feed with the shared rows that are out of date, and the shared rows to delete. Raises Refusal."""
    contexts: dict[TableName, str | None] = dict.fromkeys(feed.nulls)
    contexts |= {place: wanted.text for place, wanted in feed.rows.items() if wanted.text is not None}
    readers: dict[TableName, list[TableName]] = {}
    for place in contexts:
        if wider := _shared_rows(table.held(place), rows):
            readers.setdefault(wider[0], []).append(place)
    at_odds = {
        shared: places
        for shared, places in readers.items()
        if any(_values(rows, shared) != {contexts[place]} for place in places)
    }
    of_groups, prune, job_wins = feed.sharing
    current = of_groups({shared.key for shared in at_odds}) if of_groups and at_odds else {}
    updates: dict[TableName, Wanted] = {}
    doomed, problems = [], []
    for shared, places in at_odds.items():
        ours = TableName(places[0].project, "", "", "", shared.key)
        may_change = of_groups is not None and table.held(ours) == shared
        new = current.get(shared.key) if may_change else None
        after = {new.text} if new else _values(rows, shared)
        misled = [
            place
            for place in places
            if after != {contexts[place]}
            and not _is_shielded(table.held(place), contexts[place], shared, rows, job_wins)
        ]
        if misled and prune and may_change and len(_shared_rows(table.held(misled[0]), rows)) == 1:
            doomed.append(shared)
        elif misled:
            problems.append(_misled(misled[0], contexts[misled[0]] is None))
        elif new and after != _values(rows, shared):
            updates[ours] = new
    refuse_errors(problems)
    covers = feed.covers
    return feed._replace(rows={**feed.rows, **updates}, covers=lambda place: covers(place) or place in updates), doomed


def _values(rows: Rows, place: TableName) -> set[str | None]:
    return {row.value for row in rows.get(place, ())}


def _shared_rows(place: TableName, rows: Rows) -> list[TableName]:
    """Those that a job's query may get beside this row, the most specific first."""
    wider = (TableName(p, "", "", c, place.key) for p in (place.project, "") for c in (place.customer, ""))
    return [shared for shared in dict.fromkeys(wider) if place.job and shared in rows]


def _is_shielded(place: TableName, text: str | None, shared: TableName, rows: Rows, job_wins: bool) -> bool:
    """A job whose own row differs from the shared one already has a query that prefers it."""
    if text is None:
        return _values(rows, place) == {None}
    own = _values(rows, place) or _values(rows, place._replace(job_instance=""))
    return job_wins or bool(own - _values(rows, shared))


def _misled(place: TableName, is_null: bool) -> Problem:
    remedy = "sync every job with --prune, which deletes the project's shared row, or delete the row by hand."
    if is_null:
        message = "It is null, but a row for all jobs would give the job a value."
        return about(place, "shared-row", message, f"Give it a value, or {remedy}")
    message = "A row for all jobs has another value, and the job may get either."
    return about(place, "shared-row", message, f"Add --job-wins if its query prefers its own row. Else {remedy}")


_BATCH = 500
_DUPLICATE = ("1062", "23505")
_UNFIT = ("1366", "1406", "1265", "22001", "22P05", "22021")


def feed_table(table: ContextTable, feed: Feed, dry_run: bool) -> Changes:
    """A dry run is the same transaction, rolled back: only the database knows all its collations and constraints."""
    if not table.is_transactional():
        message = f"{table.table.name} is a view or has no transactions, so a failure would leave it half written."
        raise Refusal(Problem("no-transactions", message, "Convert it with ALTER TABLE ... ENGINE=InnoDB."))
    ledger, connection = Ledger(table), table.connection
    connection.commit()
    if dry_run or not ledger.exists:
        changes = _transact(table, ledger, feed)
        connection.rollback()
        if dry_run or not changes.claims:
            return changes
        # MySQL commits when it creates a table, so that comes apart, once the rows are known to fit.
        ledger.create()
        connection.commit()
    changes = _transact(table, ledger, feed)
    connection.commit()
    return changes


def _transact(table: ContextTable, ledger: Ledger, feed: Feed) -> Changes:
    rows: dict[TableName, list[Row]] = {}
    for row in table.rows(lock=True):
        rows.setdefault(row.place, []).append(row)
    claims = ledger.claims()
    refuse_errors(doubtful_project(table, feed, rows))
    feed, doomed = settled(table, feed, rows)
    changes = plan(table, feed, rows, claims, doomed)
    if changes.added or changes.changed or changes.removed:
        _write(table, changes, rows)
        _verify(table, changes, rows)
    if ledger.exists:
        ledger.replace(claims, changes.claims)
    return changes


def _write(table: ContextTable, changes: Changes, rows: Mapping[TableName, list[Row]]) -> None:
    def only(row: Row) -> list[sa.ColumnElement[bool]]:
        return [column == cell for column, cell in zip(table.identifying, row.handle, strict=True)]

    for place in changes.removed:
        for row in rows[place]:
            _execute(table, place, table.table.delete().where(*only(row)))
    for place, new in changes.changed.items():
        for row in rows[place]:
            _execute(table, place, table.table.update().where(*only(row)).values({table.columns["value"]: new.text}))
    records = _records(table, changes) if changes.added else []
    for start in range(0, len(records), _BATCH):
        batch = records[start : start + _BATCH]
        try:
            with table.connection.begin_nested():
                table.connection.execute(table.table.insert(), [record for _, record in batch])
        except (sa.exc.IntegrityError, sa.exc.DataError):
            pass
        else:
            continue
        for place, record in batch:  # One by one, to name the row that does not fit.
            _execute(table, place, table.table.insert().values(record))


def _records(table: ContextTable, changes: Changes) -> list[tuple[TableName, dict[str, Any]]]:
    highest = {}
    for column in table.table.columns:
        is_filled = column.nullable or column.server_default is not None or column.autoincrement is True
        if is_filled or column.name.lower() in table.columns:
            continue
        if not (column.primary_key and isinstance(column.type, sa.Integer)):
            message = f"The column {column.name} needs a value in a new row, and ctx has none for it."
            raise Refusal(Problem("bad-table", message, "Give the column a default."))
        highest[column.name] = table.connection.scalar(sa.select(sa.func.max(column))) or 0
    records = []
    for number, (place, new) in enumerate(changes.added.items(), 1):
        cells = place._asdict() | {"value": new.text}
        record = {column.name: cells[role] for role, column in table.columns.items()}
        records.append((place, record | {name: last + number for name, last in highest.items()}))
    return records


def _execute(table: ContextTable, place: TableName, statement: sa.Executable) -> None:
    try:
        table.connection.execute(statement)
        return
    except (sa.exc.IntegrityError, sa.exc.DataError) as error:
        code = error_code(error)
    if code in _DUPLICATE:
        message = "The table's unique key takes its row for another: one for another customer, or in other letter case."
        raise Refusal(about(place, "collision", message, "Add the customer to that key, or rename one of the two."))
    if code in _UNFIT:
        raise Refusal(_unfit(place))
    raise Refusal(
        about(place, "row-refused", f"The database refuses its row (error {code}).", "See the table's constraints.")
    )


def _unfit(place: TableName) -> Problem:
    hint = "Widen the column, make it a varchar, or convert the table to utf8mb4."
    return about(place, "unfit-value", "The table cannot hold its row exactly as it is.", hint)


def _verify(table: ContextTable, changes: Changes, before: Mapping[TableName, list[Row]]) -> None:
    removed = set(changes.removed)
    expected = Counter(
        (place, changes.changed[place].text if place in changes.changed else row.value)
        for place, rows in before.items()
        for row in rows
        if place not in removed
    )
    expected.update((place, new.text) for place, new in changes.added.items())
    found = Counter((row.place, row.value) for row in table.rows())
    message = "Its row would change along with one of ours, since the table cannot tell them apart."
    refuse_errors(
        _unfit(place)
        if place in changes.added or place in changes.changed
        else about(place, "collision", message, "Give the table a primary key.")
        for place, _ in (expected - found) or (found - expected)
    )
