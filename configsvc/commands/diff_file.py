"""Compare a context with an existing context file, matching values by exported name and comparing them by type.

Secrets are never read, compared or shown, but the text that a template puts around a secret is compared. Other OS
variables and files are read and compared, but are shown only as their references.

The implicit load is not applied, since it may load the file that is being compared.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from configsvc.commands.shared.context_file import ContextFile, Item, read_context_file
from configsvc.commands.shared.fill import Run
from configsvc.documents.snapshot import Snapshot
from configsvc.formats.talend.values import is_null, parse_as_job
from configsvc.model.data import Data, as_json, as_text
from configsvc.model.definitions import MASK, Layer, Origin
from configsvc.model.diff import ADDED, CHANGED, REMOVED, Change, Diff
from configsvc.model.passwords import may_be_secret, may_hold_secret
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors
from configsvc.model.rollouts import StagesBegun
from configsvc.model.types import TEXT_TYPES, typed
from configsvc.model.values import Value
from configsvc.model.variables import Variable
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import CUSTOMER_NEEDED, Plan, Selection
from configsvc.resolve.rollouts import select_with_rollouts
from configsvc.resolve.secrecy import secret_keys
from configsvc.review.diff.previews import Preview, previews
from configsvc.review.patterns import Pattern, matches, template_patterns

_SHOWN_REFERENCE = re.compile(r"\$\{[^{}]*\}")


class FileSide(NamedTuple):
    path: str
    format: str | None = None
    separator: str | None = None


class FileComparison(NamedTuple):
    diff: Diff
    not_compared: list[str]
    """The secrets that both sides have, with the same surrounding text."""
    warnings: list[Problem]


def compare_file(
    snapshot: Snapshot, selection: Selection, begun: StagesBegun, run: Run, side: FileSide, file_first: bool
) -> FileComparison:
    plan = select_with_rollouts(snapshot, selection, begun)
    invalid = [*plan.problems, *(e.problem for e in plan.entries.values() if e.problem and _needs_customer(e.problem))]
    shown = previews(plan, invalid)
    refuse_errors(invalid)
    spellings = [(name, plan.entries[key].variable.qualified_name) for name, key in plan.selected]
    names = {name for pair in spellings for name in pair}
    file = read_context_file(side.path, side.format, side.separator, names, plan.selection.environment)
    is_qualified = any(qualified in file.items and name not in file.items for name, qualified in spellings)
    values, patterns, unread = _values(plan, run, is_qualified)
    changes, not_compared = [], []
    for name in sorted(values.keys() | file.items.keys()):
        value, item = values.get(name), file.items.get(name)
        if value is None and file.is_empty_engine_setting(name):
            continue
        if value is not None and item and _may_be_same_secret(value, patterns.get(value.variable.key), item, file):
            not_compared.append(value.variable.key)
        elif value is None or not _values_match(value, item, file):
            preview = shown.get(value.variable.key) if value else None
            changes.append(_change(plan.selection, name, value, preview, item, side.path, file_first))
    environment = plan.selection.environment
    jobs = (selection.job,) if changes and selection.job else ()
    diff = Diff(tuple(changes), (), jobs, ((environment, environment),), knows_jobs=bool(selection.job))
    return FileComparison(diff, not_compared, [*file.warnings, *unread, *_load_warning(plan)])


def _needs_customer(problem: Problem) -> bool:
    return problem.code == CUSTOMER_NEEDED


def _values(plan: Plan, run: Run, qualify: bool) -> tuple[dict[str, Value], dict[str, Pattern], list[Problem]]:
    """Return the values by exported name, the secret patterns by key, and warnings for values unavailable here."""
    order = evaluation_order(plan.entries)[0]
    secrets = secret_keys(plan.entries, order)
    filled = run.fill(plan, [key for key in plan.entries if key not in secrets], leases=False)
    values, problems = evaluate(filled._replace(rules=(), problems=()), Stage.RUN, run.now)
    try:
        context = context_of(plan, Evaluation(values, []), qualify)
    except Refusal as refusal:
        raise Refusal(
            *(problem._replace(hint="Choose with --job or --group.") for problem in refusal.problems)
        ) from None
    # The evaluator's own message may quote what an OS variable holds.
    unread = (
        problem._replace(message=f"It has no valid value here ({problem.code}).", warning=True)
        for problem in problems
        if problem.code != "missing-parameter"
    )
    return context.values, template_patterns(values, order), list(unread)


def _load_warning(plan: Plan) -> Iterable[Problem]:
    for load in plan.loads[:1]:
        yield Problem("load-skipped", "The implicit load is not applied.", "", load.file, load.line, warning=True)


def _may_be_same_secret(value: Value, pattern: Pattern | None, item: Item, file: ContextFile) -> bool:
    if not value.secret or (value.known and value.reveal() in (None, "")):
        return False
    if pattern and value.variable.raw:
        pattern = [as_text(file.as_read(piece)) for piece in pattern]
    return pattern is None or matches(as_text(file.as_read(item.written)), pattern)


def _values_match(value: Value, item: Item | None, file: ContextFile) -> bool:
    variable, ours = value.variable, value.reveal()
    if item is None:
        return ours is None and (value.known or (variable.parameter and value.definition is None))
    if not value.known:
        return False
    if variable.raw:
        ours = file.as_read(ours)
    theirs = file.as_read(item.written)
    if variable.type in ("date", "datetime") and isinstance(theirs, str) and ";" in theirs:
        # Talend may put a date's Java pattern before it.
        theirs = (moment := parse_as_job("id_Date", theirs).text) and moment.rpartition(";")[2]
    if ours is None or theirs is None:
        is_text = variable.type in TEXT_TYPES
        return ours is None and (theirs is None or (isinstance(theirs, str) and is_null(theirs, is_text)))
    if ours is False and isinstance(theirs, str) and parse_as_job("id_Boolean", theirs) == ("false", ""):
        return True
    for reading in (variable, variable._replace(format=None, thousands=None)):
        try:
            return _same(ours, typed(theirs, reading), variable)
        except BadValue:
            continue  # An export uses the standard notation. The variable's `format` applies only to input.
    return False


def _same(ours: Data, theirs: Data, variable: Variable) -> bool:
    if isinstance(ours, datetime) and isinstance(theirs, datetime) and ours.tzinfo and not theirs.tzinfo:
        return ours == theirs.astimezone()  # The talend format gives a zoned time on the local clock.
    if variable.type == "json" and not isinstance(ours, Decimal | dict):
        return as_json(ours) == as_json(theirs)
    return ours == theirs


def _change(
    selection: Selection,
    name: str,
    value: Value | None,
    preview: Preview | None,
    item: Item | None,
    path: str,
    file_first: bool,
) -> Change:
    ours = preview.data if preview else None
    theirs = item.written if item else None
    if (value and value.secret) or any(may_be_secret(name, as_text(data or "")) for data in (ours, theirs)):
        is_reference = (
            preview is not None and preview.is_deferred and not may_hold_secret(_SHOWN_REFERENCE.sub("", as_text(ours)))
        )
        ours, theirs = ours if is_reference else ours and MASK, theirs and MASK
    if value is not None:
        label, origin = value.variable.key, value.definition.origin if value.definition else None
    else:
        assert item is not None
        is_hidden = item.is_fragment or may_hold_secret(name)
        label, theirs = (f"(line {item.line})", MASK) if is_hidden else (name, theirs)
        origin = Origin(Layer.LOAD, path, item.line)
    kind = CHANGED if value and item else ADDED if (value is None) != file_first else REMOVED
    old, new = (theirs, ours) if file_first else (ours, theirs)
    environment, job, instance, customer, _ = selection
    return Change(environment, customer, job, instance, label, kind, old, new, origin=origin)
