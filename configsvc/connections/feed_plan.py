"""Decide what a sync changes. A row is ours if the ledger says that we wrote it, and nobody has changed it since."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from configsvc.connections.ledger import Claim, Digests
from configsvc.connections.tables import ContextTable, Place, Row
from configsvc.model.problems import Problem, Status, refuse_errors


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
    rows: Mapping[Place, Wanted]
    covers: Callable[[Place], bool]
    """Whether this sync answers for a place, so that a row of ours there goes unless it is wanted."""
    overwrite: bool = False
    is_project_named: bool = True
    nulls: Sequence[Place] = ()
    """Where no row may give a value."""
    sharing: Sharing = Sharing()


@dataclass
class Changes:
    added: dict[Place, Wanted] = field(default_factory=dict)
    changed: dict[Place, Wanted] = field(default_factory=dict)
    removed: list[Place] = field(default_factory=list)
    unchanged: int = 0
    claims: dict[Claim, str] = field(default_factory=dict)
    """The whole ledger afterwards."""
    warnings: list[Problem] = field(default_factory=list)


def about(place: Place, code: str, message: str, hint: str) -> Problem:
    context = place.label or (f"project {place.project}" if place.project else None)
    return Problem(code, message, hint, variable=place.key, context=context)


def plan(
    table: ContextTable,
    feed: Feed,
    rows: Mapping[Place, list[Row]],
    claims: Mapping[Claim, str],
    doomed: Iterable[Place] = (),
) -> Changes:
    """Raises Refusal with all that stands in the way. The `doomed` rows go, whoever wrote them."""
    problems: list[Problem] = []
    wanted = _by_row(table, feed, problems)
    changes, digests = Changes(), Digests(claims.values())
    mine: dict[Place, dict[Claim, str]] = {}
    others: dict[Place, list[Claim]] = {}
    for claim, written in claims.items():
        skipped = claim.place in feed.rows and feed.rows[claim.place].text is None
        if claim.owner == feed.owner and feed.covers(claim.place) and not skipped:
            mine.setdefault(table.held(claim.place), {})[claim] = written
        else:
            others.setdefault(table.held(claim.place), []).append(claim)
            changes.claims[claim] = written

    def is_untouched(place: Place) -> bool:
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


def _by_row(table: ContextTable, feed: Feed, problems: list[Problem]) -> dict[Place, list[Place]]:
    """Where a column is missing, several contexts share a row, and must agree on it."""
    wanted: dict[Place, list[Place]] = {}
    for place, value in feed.rows.items():
        if value.text is not None:
            users = wanted.setdefault(table.held(place), [])
            users.append(place)
            if feed.rows[users[0]].text != value.text:
                message = f"It has another value for {users[0].label}, and the table has no column to tell them apart."
                problems.append(about(place, "collision", message, "Sync each to a table of its own, with --table."))
    return wanted


def _not_ours(place: Place, sharing: list[Claim], was_ours: bool) -> Problem:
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


def doubtful_project(table: ContextTable, feed: Feed, rows: Iterable[Place]) -> Iterator[Problem]:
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


def _confusable(table: ContextTable, wanted: Iterable[Place], staying: Iterable[Place]) -> Iterator[Problem]:
    """A job's query would also get the rows of a name that differs only in letter case."""

    def compared(place: Place) -> tuple[str, ...]:
        return tuple(map(table.compared, Place._fields[:-1], place))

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
