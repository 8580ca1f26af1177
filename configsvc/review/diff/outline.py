"""The content and order of a rendered Diff, shared by the text, Markdown and HTML formats."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from configsvc.model.diff import ADDED, CHANGED, MERGED, MOVED, REMOVED, RENAMED, Change, Declaration, Diff, Move
from configsvc.model.text import counted, listed
from configsvc.review.diff.display import Marked, marked_pair, visible
from configsvc.review.diff.rollout_sections import rollout_sections, rollouts_summary, without_finished
from configsvc.review.diff.rows import MAX_NAMES_SHOWN, Named, Phrase, Row, Section, names_phrase, plain, row
from configsvc.review.sealing import is_key_change, key_changes

_MEMBERS = ("job", "customer", "instance", "group", "environment")


class Outline(NamedTuple):
    old_label: str
    new_label: str
    summary: str
    """The summary contains no text from users."""
    sections: list[Section]
    jobs: list[str]
    references: int
    between_environments: bool
    knows_jobs: bool
    renames_selections: bool
    """Whether a job or a customer is renamed, which runners ask for by name."""
    leads_with_keys: bool
    """Whether the first section is the changes of `seal_to`."""

    @property
    def references_title(self) -> str:
        verb = "reads" if self.references == 1 else "read"
        when = "" if self.between_environments else "now "
        return f"{counted(self.references, 'value')} {when}{verb} from a different secret, OS variable or file"

    @property
    def jobs_title(self) -> str:
        if not self.knows_jobs:
            return "Jobs are not compared without --job"
        if not self.jobs and self.renames_selections:
            return "No job is affected, once runners use the new names"
        if not self.jobs:
            return "No job differs" if self.between_environments else "No job is affected"
        return f"{counted(len(self.jobs), 'job')} {'with differences' if self.between_environments else 'affected'}"


def outline(diff: Diff, old_label: str, new_label: str) -> Outline:
    labels, diff = (visible(old_label), visible(new_label)), without_finished(diff.apart_from_moves)
    moves = diff.refactoring.moves if diff.refactoring else ()
    between = any(old != new for old, new in diff.environments)
    sections = list(_by_expectation(diff, *labels) if between else _by_environment(diff))
    members = [_declaration(item, diff) for item in _member_changes(diff)]
    remaining = [item for item in diff.declarations if not (_is_member_change(item) or is_key_change(item))]
    settings = [_declaration(item, diff) for item in remaining if item.what == "environment"]
    schemas = [_declaration(item, diff) for item in remaining if item.what != "environment"]
    # These explain many of the changes, so they come first.
    sections.insert(0, Section(("Only on one side" if between else "Removed and added",), members, "What"))
    sections.insert(1, Section(("Environments",), settings, "What"))
    sections.insert(0, Section(("Renamed and moved",), list(_moves(moves)), "What"))
    sections.append(Section(("Schemas, rules and loads",), schemas, "What"))
    for section in sections:
        section.rows.sort(key=lambda row: not row.flag)  # A format that truncates keeps the first rows.
    sections = sorted((section for section in [*rollout_sections(diff), *sections] if section.rows), key=_section_order)
    if keys := list(_key_rows(diff)):
        sections.insert(0, Section(("Keys that open sealed secrets",), keys, "What"))
    return Outline(
        *labels,
        summary(diff, between),
        sections,
        [visible(job) for job in diff.jobs],
        sum(bool(row.flag) for section in sections for row in section.rows),
        between,
        diff.knows_jobs,
        any(move.what in ("job", "customer") for move in moves),
        bool(keys),
    )


def _section_order(section: Section) -> tuple[bool, bool]:
    return section.folded, not any(row.flag for row in section.rows)


def _key_rows(diff: Diff) -> Iterator[Row]:
    """Yield a row for each key that `seal_to` gains or loses. It is shown whole, since its start can be imitated."""
    for environment, added, removed in key_changes(diff):
        subject = visible(f"seal_to of {environment}")
        yield from (Row(ADDED, subject, None, Marked(key)) for key in added)
        yield from (Row(REMOVED, subject, Marked(key), None) for key in removed)


def with_environments_first(environments: Iterable[str], diff: Diff) -> Diff:
    """Sort a diff so that changed references come first, and then the changes of these environments."""
    first = {name.casefold() for name in environments}
    return diff.with_changes(partial(sorted, key=lambda c: (not c.reference, c.environment.casefold() not in first)))


def _by_expectation(diff: Diff, old_label: str, new_label: str) -> Iterator[Section]:
    titles: dict[str, Phrase] = {
        REMOVED: ("Missing in ", Named(new_label)),
        ADDED: ("Missing in ", Named(old_label)),
        CHANGED: ("Unexpected differences",),
    }
    for kind, title in titles.items():
        yield Section(title, [row(c, diff) for c in diff.changes if c.kind == kind and not c.expected])
    yield Section(("Expected differences",), [row(c, diff) for c in diff.changes if c.expected], folded=True)


def _by_environment(diff: Diff) -> Iterator[Section]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for change in diff.changes:
        if not _is_tidied(change, diff):
            rows[change.environment].append(row(change, diff))
    yield from (Section((Named(visible(name)),), own) for name, own in rows.items())
    tidied = [row(change, diff) for change in diff.changes if _is_tidied(change, diff)]
    located = [
        each._replace(notes=(("in ", *names_phrase([each.change.environment])), *each.notes))
        for each in tidied
        if each.change
    ]
    yield Section(("Removed overrides that changed nothing",), located, folded=len(located) > MAX_NAMES_SHOWN)


def _is_tidied(change: Change, diff: Diff) -> bool:
    return bool(diff.refactoring) and change.same_value and change.override_removed


def _moves(moves: Iterable[Move]) -> Iterator[Row]:
    """Yield one row for all that goes to the same place, such as the variables of many jobs that become one."""
    sources: dict[Move, list[str]] = defaultdict(list)
    for move in moves:
        sources[move._replace(old="")].append(move.old)
    for (kind, what, _, new), names in sources.items():
        old = ", ".join(map(visible, names)) if what == "group" else plain(names_phrase(names))
        new = f"the schema's {new}" if what == "value" else visible(new)
        subject = f"{kind} {counted(len(names), what) if names[1:] else what}"
        yield Row(CHANGED, subject, Marked(old), Marked(new))


def _tally_moves(moves: Iterable[Move]) -> str:
    """Count what is renamed, moved and merged, as in "2 groups merged, 1 variable moved"."""
    counts = Counter((move.kind, move.what) for move in moves)
    kinds = (RENAMED, MERGED, MOVED)
    return ", ".join(f"{counted(n, what)} {kind}" for own in kinds for (kind, what), n in counts.items() if kind == own)


def summary(diff: Diff, between: bool) -> str:
    if diff.is_empty:
        return "No differences."
    changes = key_changes(diff.apart_from_moves)
    counts = {ADDED: sum(len(one.added) for one in changes), REMOVED: sum(len(one.removed) for one in changes)}
    keys = ", ".join(f"{counted(count, 'key')} {kind}" for kind, count in counts.items() if count)
    rest = rollouts_summary(diff.apart_from_moves) + _summary_without_keys(without_finished(diff), between)
    return f"seal_to changes: {keys}. {rest}" if keys else rest


def _summary_without_keys(diff: Diff, between: bool) -> str:
    if (refactoring := diff.refactoring) is None:
        return _counts(diff, between)
    diff = diff.apart_from_moves
    tidied = sum(_is_tidied(change, diff) for change in diff.changes)
    rest = diff._replace(changes=tuple(change for change in diff.changes if not _is_tidied(change, diff)))
    removed = f"{counted(tidied, 'override')} removed" * bool(tidied)
    done = ", ".join(filter(None, (_tally_moves(refactoring.moves), removed)))
    if not refactoring.proved:
        return f"{done}. " * bool(done) + _counts(rest, between)
    others = sum(not is_key_change(item) for item in rest.declarations) + len(rest.changes)
    done = ", ".join(filter(None, (done, counted(others, "other change") * bool(others))))
    same = f"{done}: no job gets anything different" if done else "No job gets anything different"
    if refactoring.inherited:
        return f"{same}, unless another job runs it and passes {listed([*refactoring.inherited], MAX_NAMES_SHOWN)}."
    return f"{same}."


def _counts(diff: Diff, between: bool) -> str:
    kinds = Counter("expected" if change.expected else change.kind for change in diff.changes)
    if between:
        counts = {"missing": kinds[ADDED] + kinds[REMOVED], "unexpected": kinds[CHANGED], "expected": kinds["expected"]}
    else:
        counts = {kind: kinds[kind] for kind in (CHANGED, ADDED, REMOVED)}
    values = "No value differs" if between else f"No {'other ' * bool(diff.rollouts)}value changes"
    if diff.changes:
        listed = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
        values = f"{'Differences' if between else 'Values'}: {listed}"
    if not between and (changed := {change.environment for change in diff.changes}) and len(diff.environments) > 1:
        values += f", in {len(changed):,} of {len(diff.environments):,} environments"
    members = _member_changes(diff)
    if others := sum(not is_key_change(item) for item in diff.declarations) - len(members):
        values += f"; {counted(others, 'other difference' if between else 'other change')}"
    leads = {"Only on one side": (REMOVED, ADDED)} if between else {"Removed": (REMOVED,), "Added": (ADDED,)}
    tallies = {lead: _tally(item for item in members if item.kind in which) for lead, which in leads.items()}
    return "".join(f"{lead}: {tally}. " for lead, tally in tallies.items() if tally) + f"{values}."


def _is_member_change(item: Declaration) -> bool:
    return item.what in _MEMBERS and item.kind != CHANGED


def _member_changes(diff: Diff) -> list[Declaration]:
    """List the added and removed members. Removals come first, since their runners will be refused."""
    found = filter(_is_member_change, diff.declarations)
    return sorted(found, key=lambda item: (item.kind != REMOVED, _MEMBERS.index(item.what)))


def _tally(members: Iterable[Declaration]) -> str:
    """Count members by kind. A customer or an instance counts once, however many environments have it."""
    counts = Counter(what for what, _ in {(item.what, item.name) for item in members})
    return ", ".join(counted(counts[what], what) for what in _MEMBERS if counts[what])


def _declaration(declaration: Declaration, diff: Diff) -> Row:
    kind, what, name, option, old, new, environments = declaration[:7]
    subject = f"{what} of {name}" if what in ("rule", "use", "load", "formula") else f"{what} {name}"
    before, after = (None if text is None else Marked(visible(text) or '""') for text in (old, new))
    if before and after:
        before, after = marked_pair(before.text, after.text)
    notes: tuple[Phrase, ...] = ()
    if len(diff.environments) == 1 and what == "load" and not declaration.schema:
        subject = "implicit load"
    if len(pairs := diff.environments) == 1 and pairs[0][0] != pairs[0][1] and kind != CHANGED:
        notes = (("only in ", Named(visible(pairs[0][kind == ADDED]))),)
    elif 0 < len(environments) < len(pairs) and name not in environments:
        notes = (("in ", *names_phrase(environments)),)
    return Row(kind, visible(f"{subject}: {option}" if option else subject), before, after, notes)
