"""Sync a context table in one transaction, which commits only if the whole table then reads back as intended.

A sync changes only its own rows: those that the ledger says it wrote, and that nobody has changed since. A job's query
may also return the shared rows, which are for all jobs, so a sync leaves none that newly contradicts a job's context.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from configsvc.connections.context_table import ContextTable, Row, RowKey, error_code
from configsvc.connections.table_ledger import Claim, Digests, Ledger
from configsvc.model.problems import Problem, Refusal, Status, refuse_errors

_BATCH = 500
_DUPLICATE = ("1062", "23505")
_DOES_NOT_FIT = ("1366", "1406", "1265", "22001", "22P05", "22021")

_Rows = Mapping[RowKey, list[Row]]


@dataclass(frozen=True, repr=False, slots=True)
class DesiredValue:
    text: str | None
    """None leaves the row as it is, or absent."""
    secret: bool = False


class SharedRowPolicy(NamedTuple):
    """How to handle a shared row that contradicts a job's context."""

    of_groups: Callable[[Collection[str]], Mapping[str, DesiredValue]] | None = None
    """Returns the groups' values for these keys. It is None unless every job is being synced."""
    prune: bool = False
    job_wins: bool = False


class DesiredRows(NamedTuple):
    """The rows that a sync should leave in the table, and its options."""

    owner: str
    rows: Mapping[RowKey, DesiredValue]
    covers: Callable[[RowKey], bool]
    """Whether this sync is responsible for a key. If so, its own row there is deleted unless it is in `rows`."""
    overwrite: bool = False
    is_project_named: bool = True
    nulls: Sequence[RowKey] = ()
    """The keys whose value is null, for which no row may give a value."""
    sharing: SharedRowPolicy = SharedRowPolicy()


@dataclass
class Changes:
    added: dict[RowKey, DesiredValue] = field(default_factory=dict)
    changed: dict[RowKey, DesiredValue] = field(default_factory=dict)
    removed: list[RowKey] = field(default_factory=list)
    unchanged: int = 0
    claims: dict[Claim, str] = field(default_factory=dict)
    """The whole ledger afterwards."""
    warnings: list[Problem] = field(default_factory=list)


def sync_rows(table: ContextTable, desired: DesiredRows, dry_run: bool) -> Changes:
    """Sync the table. A dry run does the same and rolls back: only the database knows its collations and rules."""
    if not table.is_transactional():
        message = f"{table.table.name} is a view or has no transactions, so a failure would leave it half written."
        raise Refusal(Problem("no-transactions", message, "Convert it with ALTER TABLE ... ENGINE=InnoDB."))
    ledger, connection = Ledger(table), table.connection
    connection.commit()
    if dry_run or not ledger.exists:
        changes = _apply(table, ledger, desired)
        connection.rollback()
        if dry_run or not changes.claims:
            return changes
        # MySQL commits when it creates a table, so that is a separate step, taken once the rows are known to fit.
        ledger.create()
        connection.commit()
    changes = _apply(table, ledger, desired)
    connection.commit()
    return changes


def _apply(table: ContextTable, ledger: Ledger, desired: DesiredRows) -> Changes:
    rows: dict[RowKey, list[Row]] = {}
    for row in table.rows(lock=True):
        rows.setdefault(row.place, []).append(row)
    claims = ledger.claims()
    refuse_errors(_check_project(table, desired, rows))
    desired, to_delete = _reconcile_shared_rows(table, desired, rows)
    changes = _plan_changes(table, desired, rows, claims, to_delete)
    if changes.added or changes.changed or changes.removed:
        _write(table, changes, rows)
        _verify(table, changes, rows)
    if ledger.exists:
        ledger.replace(claims, changes.claims)
    return changes


def _row_problem(place: RowKey, code: str, message: str, hint: str) -> Problem:
    context = place.label or (f"project {place.project}" if place.project else None)
    return Problem(code, message, hint, variable=place.key, context=context)


def _plan_changes(
    table: ContextTable,
    desired: DesiredRows,
    rows: _Rows,
    claims: Mapping[Claim, str],
    to_delete: Iterable[RowKey] = (),
) -> Changes:
    """Decide what to change, or raise Refusal with every problem. `to_delete` rows are deleted whoever wrote them."""
    problems: list[Problem] = []
    wanted = _by_row(table, desired, problems)
    changes, digests = Changes(), Digests(claims.values())
    mine: dict[RowKey, dict[Claim, str]] = {}
    others: dict[RowKey, list[Claim]] = {}
    for claim, written in claims.items():
        skipped = claim.place in desired.rows and desired.rows[claim.place].text is None
        if claim.owner == desired.owner and desired.covers(claim.place) and not skipped:
            mine.setdefault(table.stored_key(claim.place), {})[claim] = written
        else:
            others.setdefault(table.stored_key(claim.place), []).append(claim)
            changes.claims[claim] = written

    def is_untouched(place: RowKey) -> bool:
        written = set(mine.get(place, {}).values())
        return all(any(digests.matches(row.value, one) for one in written) for row in rows[place])

    for place, users in wanted.items():
        new = desired.rows[users[0]]
        sharing = others.get(place, [])
        if place not in rows:
            changes.added[place] = new
        elif all(row.value == new.text for row in rows[place]):
            changes.unchanged += 1
            if not (desired.overwrite or place in mine or any(claim.owner == desired.owner for claim in sharing)):
                continue
        elif desired.overwrite or (is_untouched(place) and not sharing):
            changes.changed[place] = new
        else:
            problems.append(_foreign_row(place, sharing, place in mine))
        for claim in sharing:
            if claim.owner != desired.owner or place in changes.changed:
                del changes.claims[claim]
        changes.claims |= {Claim(desired.owner, user): digests.of(new.text, new.secret) for user in users}
    gone = dict.fromkeys(to_delete)
    for user in desired.nulls:
        if (place := table.stored_key(user)) in wanted:
            message = f"It is null, but not for {wanted[place][0].label}, and no column tells them apart."
            problems.append(_row_problem(user, "collision", message, "Sync each to a table of its own, with --table."))
        elif any(row.value is not None for row in rows.get(place, ())):
            if desired.overwrite or (is_untouched(place) and place not in others):
                gone[place] = None
            else:
                problems.append(_foreign_row(place, others.get(place, []), place in mine))
    changes.removed += gone
    changes.claims = {
        claim: text for claim, text in changes.claims.items() if table.stored_key(claim.place) not in gone
    }
    for place in mine:
        if place in rows and place not in wanted and place not in others and place not in gone:
            if desired.overwrite or is_untouched(place):
                changes.removed.append(place)
            else:
                message = "The variable is gone, but its row stays: somebody changed it since ctx wrote it."
                changes.warnings.append(
                    _row_problem(place, "row-kept", message, "Delete it by hand.")._replace(warning=True)
                )
    remaining = rows.keys() - set(changes.removed)
    refuse_errors([*problems, *_check_lengths(table, changes), *_check_letter_case(table, wanted, remaining)])
    return changes


def _by_row(table: ContextTable, desired: DesiredRows, problems: list[Problem]) -> dict[RowKey, list[RowKey]]:
    """Group the desired keys by row. If a column is missing, several contexts share a row and must agree on it."""
    wanted: dict[RowKey, list[RowKey]] = {}
    for place, value in desired.rows.items():
        if value.text is not None:
            users = wanted.setdefault(table.stored_key(place), [])
            users.append(place)
            if desired.rows[users[0]].text != value.text:
                message = f"It has another value for {users[0].label}, and the table has no column to tell them apart."
                problems.append(
                    _row_problem(place, "collision", message, "Sync each to a table of its own, with --table.")
                )
    return wanted


def _foreign_row(place: RowKey, sharing: list[Claim], was_ours: bool) -> Problem:
    if sharing:
        owner = ", ".join(filter(None, (sharing[0].owner, sharing[0].place.label)))
        message = f"Its row has another value, which a sync wrote for {owner}."
    else:
        message = (
            "Somebody changed its row since ctx wrote it."
            if was_ours
            else "Its row has another value, and ctx did not write it."
        )
    return _row_problem(place, "foreign-row", message, "Add --overwrite to take the row over.")


def _check_project(table: ContextTable, desired: DesiredRows, rows: Iterable[RowKey]) -> Iterator[Problem]:
    """Refuse to guess the project when the table uses another, since no job would read the new rows."""
    if desired.is_project_named or "project" not in table.columns or not desired.rows:
        return
    ours, keys = next(iter(desired.rows)).project, {(table.stored_key(place).job, place.key) for place in desired.rows}
    projects = {place.project for place in rows if (place.job, place.key) in keys}
    if projects and ours not in {place.project for place in rows}:
        named = ", ".join(f'"{project}"' for project in sorted(projects))
        message = f'The table has these variables under the project {named}, and nothing under "{ours}".'
        yield Problem("needs-project", message, "Choose one with --project.", status=Status.USAGE)


def _check_lengths(table: ContextTable, changes: Changes) -> Iterator[Problem]:
    for place, new in (changes.added | changes.changed).items():
        cells = place._asdict() | {"value": new.text or ""}
        for role, column in table.columns.items():
            max_length = getattr(column.type, "length", None)
            if max_length and len(cells[role]) > max_length:
                message = f"Its {role} is longer than the {max_length} characters that the column {column.name} holds."
                yield _row_problem(place, "too-long", message, "Widen the column, or shorten it.")


def _check_letter_case(table: ContextTable, wanted: Iterable[RowKey], remaining: Iterable[RowKey]) -> Iterator[Problem]:
    """Refuse names that differ only in letter case, if a job's query would return the rows of both."""

    def compared(place: RowKey) -> tuple[str, ...]:
        return tuple(map(table.normalize, RowKey._fields[:-1], place))

    spellings: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for place in (*remaining, *wanted):
        spellings.setdefault(compared(place), set()).add(place[:-1])
    for place in wanted:
        if len(found := spellings.pop(compared(place), set())) > 1:
            names = " and ".join(sorted("/".join(filter(None, spelling)) for spelling in found))
            yield Problem(
                "collision",
                f"The table ignores letter case, so it confuses {names}.",
                "Spell them alike, or rename one.",
            )


def _reconcile_shared_rows(table: ContextTable, desired: DesiredRows, rows: _Rows) -> tuple[DesiredRows, list[RowKey]]:
    """Add the outdated shared rows to the desired rows, and list the shared rows to delete. May raise Refusal."""
    contexts: dict[RowKey, str | None] = dict.fromkeys(desired.nulls)
    contexts |= {place: wanted.text for place, wanted in desired.rows.items() if wanted.text is not None}
    readers: dict[RowKey, list[RowKey]] = {}
    for place in contexts:
        if wider := _shared_rows(table.stored_key(place), rows):
            readers.setdefault(wider[0], []).append(place)
    conflicting = {
        shared: places
        for shared, places in readers.items()
        if any(_values(rows, shared) != {contexts[place]} for place in places)
    }
    of_groups, prune, job_wins = desired.sharing
    current = of_groups({shared.key for shared in conflicting}) if of_groups and conflicting else {}
    updates: dict[RowKey, DesiredValue] = {}
    to_delete, problems = [], []
    for shared, places in conflicting.items():
        ours = RowKey(places[0].project, "", "", "", shared.key)
        may_change = of_groups is not None and table.stored_key(ours) == shared
        new = current.get(shared.key) if may_change else None
        after = {new.text} if new else _values(rows, shared)
        affected = [
            place
            for place in places
            if after != {contexts[place]}
            and not _prefers_own_row(table.stored_key(place), contexts[place], shared, rows, job_wins)
        ]
        if affected and prune and may_change and len(_shared_rows(table.stored_key(affected[0]), rows)) == 1:
            to_delete.append(shared)
        elif affected:
            problems.append(_shared_row_problem(affected[0], contexts[affected[0]] is None))
        elif new and after != _values(rows, shared):
            updates[ours] = new
    refuse_errors(problems)
    covers = desired.covers
    return desired._replace(
        rows={**desired.rows, **updates}, covers=lambda place: covers(place) or place in updates
    ), to_delete


def _values(rows: _Rows, place: RowKey) -> set[str | None]:
    return {row.value for row in rows.get(place, ())}


def _shared_rows(place: RowKey, rows: _Rows) -> list[RowKey]:
    """List the shared rows that a job's query may return along with this row, the most specific first."""
    wider = (RowKey(p, "", "", c, place.key) for p in (place.project, "") for c in (place.customer, ""))
    return [shared for shared in dict.fromkeys(wider) if place.job and shared in rows]


def _prefers_own_row(place: RowKey, text: str | None, shared: RowKey, rows: _Rows, job_wins: bool) -> bool:
    """Return whether the job's query prefers its own row. It must, if that row already differs from the shared one."""
    if text is None:
        return _values(rows, place) == {None}
    own = _values(rows, place) or _values(rows, place._replace(job_instance=""))
    return job_wins or bool(own - _values(rows, shared))


def _shared_row_problem(place: RowKey, is_null: bool) -> Problem:
    remedy = "sync every job with --prune, which deletes the project's shared row, or delete the row by hand."
    if is_null:
        message = "It is null, but a row for all jobs would give the job a value."
        return _row_problem(place, "shared-row", message, f"Give it a value, or {remedy}")
    message = "A row for all jobs has another value, and the job may get either."
    return _row_problem(
        place, "shared-row", message, f"Add --job-wins if its query prefers its own row. Otherwise {remedy}"
    )


def _write(table: ContextTable, changes: Changes, rows: _Rows) -> None:
    def only(row: Row) -> list[sa.ColumnElement[bool]]:
        return [column == cell for column, cell in zip(table.identifying, row.identity, strict=True)]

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


def _records(table: ContextTable, changes: Changes) -> list[tuple[RowKey, dict[str, Any]]]:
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


def _execute(table: ContextTable, place: RowKey, statement: sa.Executable) -> None:
    try:
        table.connection.execute(statement)
        return
    except (sa.exc.IntegrityError, sa.exc.DataError) as error:
        code = error_code(error)
    if code in _DUPLICATE:
        message = "Its row collides in the table's unique key with one for another customer, or in another letter case."
        raise Refusal(
            _row_problem(place, "collision", message, "Add the customer to that key, or rename one of the two.")
        )
    if code in _DOES_NOT_FIT:
        raise Refusal(_does_not_fit(place))
    raise Refusal(
        _row_problem(
            place, "row-refused", f"The database refuses its row (error {code}).", "See the table's constraints."
        )
    )


def _does_not_fit(place: RowKey) -> Problem:
    hint = "Widen the column, make it a varchar, or convert the table to utf8mb4."
    return _row_problem(place, "unfit-value", "The table cannot hold its row exactly as it is.", hint)


def _verify(table: ContextTable, changes: Changes, before: _Rows) -> None:
    removed = set(changes.removed)
    expected = Counter(
        (place, changes.changed[place].text if place in changes.changed else row.value)
        for place, rows in before.items()
        for row in rows
        if place not in removed
    )
    expected.update((place, new.text) for place, new in changes.added.items())
    found = Counter((row.place, row.value) for row in table.rows())
    message = "Its row would change along with one that ctx wrote, since the table cannot tell them apart."
    refuse_errors(
        _does_not_fit(place)
        if place in changes.added or place in changes.changed
        else _row_problem(place, "collision", message, "Give the table a primary key.")
        for place, _ in (expected - found) or (found - expected)
    )
