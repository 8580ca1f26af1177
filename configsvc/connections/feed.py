"""Change a context table in one transaction, which ends well only if the whole table then reads back as intended."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from configsvc.connections.feed_plan import Changes, Feed, about, doubtful_project, plan
from configsvc.connections.ledger import Ledger
from configsvc.connections.shared_rows import settled
from configsvc.connections.tables import ContextTable, Place, Row, error_code
from configsvc.model.problems import Problem, Refusal, refuse_errors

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
    rows: dict[Place, list[Row]] = {}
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


def _write(table: ContextTable, changes: Changes, rows: Mapping[Place, list[Row]]) -> None:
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


def _records(table: ContextTable, changes: Changes) -> list[tuple[Place, dict[str, Any]]]:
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


def _execute(table: ContextTable, place: Place, statement: sa.Executable) -> None:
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


def _unfit(place: Place) -> Problem:
    hint = "Widen the column, make it a varchar, or convert the table to utf8mb4."
    return about(place, "unfit-value", "The table cannot hold its row exactly as it is.", hint)


def _verify(table: ContextTable, changes: Changes, before: Mapping[Place, list[Row]]) -> None:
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
