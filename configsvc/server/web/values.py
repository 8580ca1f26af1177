"""The page of one value: where it came from, what overrides it, and the form that changes it.

Saving changes one entry of the latest revision, so it keeps anything else that was published since the form was shown.
If saving would change more than that one value, the page first shows the whole effect.
"""

import json
import re
from bisect import bisect_left
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from configsvc.commands.shared.value_form import NULL, PLAIN, ValueEntry, Written
from configsvc.documents.value_reader import value_kinds
from configsvc.model.data import as_text
from configsvc.model.definitions import MASK, Expression, Literal, Template, is_withheld
from configsvc.model.diff import Diff
from configsvc.model.kinds import all_kinds
from configsvc.model.passwords import holds_password
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.references import VAULT
from configsvc.model.revisions import HEAD_MOVED, Authorship, Published, Revision
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.plan import Selection
from configsvc.review.diff.display import visible
from configsvc.review.scope.overrides import overrides
from configsvc.server.http import replies
from configsvc.server.web import paged_diffs
from configsvc.server.web.cells import Cell, SelectionFor, allowed, cells
from configsvc.server.web.rendering import fingerprint, page, redirect
from configsvc.server.web.rollouts import CurrentRollouts
from configsvc.server.web.sessions import Session, SessionFor
from configsvc.server.web.submissions import MOVED, outcome, publishing_terms
from configsvc.store.local.permissions import EDIT, hiding_other_names, may_in, require_selection
from configsvc.store.local.snapshot_cache import RevisionSnapshot

KINDS, VALUE_KINDS = all_kinds(), value_kinds()
KIND_NAMES = {
    PLAIN: "Plain value",
    "literal": "Plain value, exactly as typed",
    "template": "Template",
    "expr": "Expression",
    **{name: kind.noun[0].upper() + kind.noun[1:] for name, kind in KINDS.items()},
    NULL: "No value (null)",
}

_TEXT_KINDS = (PLAIN, "literal", "template")
_SPACES = " \t\u00a0"
_STRAY_BREAK = re.compile(r"\n*[^\n]+\n+|\n+[^\n]+")
_PLACEHOLDERS = "|".join(map(re.escape, ["...", *(kind.syntax for kind in KINDS.values())]))
_KIND_IN_A_HINT = re.compile(rf'\{{({"|".join(VALUE_KINDS)}): "?({_PLACEHOLDERS})"?\}}')


class Fields(NamedTuple):
    """A value as the form's fields hold it, without losing a character.

    A browser sends every line break as CRLF and cannot hold some characters at all. Text that would be changed is
    written with escapes, as a JSON string.
    """

    kind: str = PLAIN
    text: str = ""
    escaped: bool = False
    version: str = ""
    fallback: str = ""

    @classmethod
    def of(cls, written: Written) -> "Fields":
        kind, text, option = written
        bare = text.replace("\n", "").replace("\t", "")
        escaped = visible(bare) != bare or bool(_STRAY_BREAK.fullmatch(text)) or text != text.strip(_SPACES)
        escaped |= not text.strip("\n") and kind in _TEXT_KINDS
        text = visible(json.dumps(text, ensure_ascii=False)) if escaped else text
        return cls(
            kind,
            text,
            escaped,
            *((option or "") if key in VALUE_KINDS.get(kind, ()) else "" for key in ("version", "default")),
        )

    @property
    def is_empty(self) -> bool:
        """Return whether the box is empty.

        That is never a value: empty text is written with escapes, and null is a kind.
        """
        return self.kind != NULL and not self.text.strip("\r\n")

    def written(self, variable: Variable, before: Written | None) -> Written:
        """Validate the fields and convert them to an entry. `before` is the entry that the form was filled from."""
        if self.is_empty:
            null = "" if variable.required else f'For no value, choose the kind "{KIND_NAMES[NULL]}". '
            empty = 'For empty text, tick "Written with escapes" and write `""`.' if self.kind in _TEXT_KINDS else ""
            raise Refusal(Problem("bad-value", "The box is empty.", f"Type a value. {null}{empty}".strip()))
        if self.kind == NULL and self.text.strip() and before == Written(NULL):
            message = f'You typed a value, but its kind is still "{KIND_NAMES[NULL]}".'
            raise Refusal(Problem("bad-value", message, "Choose another kind."))
        text = _unescaped(self.text) if self.escaped else self.text.replace("\r\n", "\n")
        if variable.type == "list" and self.kind == PLAIN and not self.escaped:
            text = text.strip()
        if not self.escaped and _STRAY_BREAK.fullmatch(text):
            hint = 'Remove it. If it is intended, tick "Written with escapes" and write it like `"text\\n"`.'
            raise Refusal(Problem("bad-value", "There is a line break before or after this one line.", hint))
        if not self.escaped and self.kind != NULL and text != text.strip(_SPACES):
            hint = 'Remove it. If it is intended, tick "Written with escapes" and write it like `"text "`.'
            raise Refusal(Problem("bad-value", "There is a space before or after this value.", hint))
        typed = {"version": self.version.strip(), "default": self.fallback}
        option = next((typed[key] for key in VALUE_KINDS.get(self.kind, ())), None)
        return Written(self.kind, "" if self.kind == NULL else text, option or None)


def _kinds_for(variable: Variable, chosen: str) -> dict[str, str]:
    excluded = {PLAIN, "literal"} if variable.secret else set()
    excluded |= {NULL} if variable.required else set()
    return {kind: name for kind, name in KIND_NAMES.items() if kind not in excluded or kind == chosen}


def _reword_for_form(problem: Problem) -> Problem:
    """Reword a hint that shows a kind in YAML syntax, so that it names the kind as the form does."""
    hint = _KIND_IN_A_HINT.sub(lambda found: f'the kind "{KIND_NAMES[found[1]]}"', problem.hint)
    return problem._replace(hint=hint.replace("Write the kind", "Choose the kind"))


def _unescaped(text: str) -> str:
    try:
        found = json.loads(text) if text.lstrip().startswith('"') else None
    except ValueError:
        found = None
    if not isinstance(found, str):
        hint = 'Write it like `"one\\r\\ntwo"`, or untick "Written with escapes".'
        raise Refusal(Problem("bad-value", "Text with escapes is one line in double quotes, as in JSON.", hint))
    return found


router = APIRouter(prefix="/ui/{project}")

Text = Annotated[str, Form()]


@router.get("/values/{key}")
def value_page(
    request: Request, session: SessionFor, key: str, requested: SelectionFor, saved: int | None = None
) -> Response:
    head = session.project.open_revision()
    return _page(request, session, head, _entry(head, session, requested, key), saved=saved)


@router.post("/values/{key}")
def save_value(
    request: Request,
    session: SessionFor,
    key: str,
    requested: SelectionFor,
    base: Annotated[int, Form(ge=1)],
    kind: Text = PLAIN,
    text: Text = "",
    escaped: Annotated[bool, Form()] = False,
    version: Text = "",
    fallback: Text = "",
    message: Annotated[str, Form(max_length=2000)] = "",
    remove: Annotated[bool, Form()] = False,
    new_name: Annotated[bool, Form()] = False,
    waits: Annotated[bool, Form()] = False,
    shown: Text = "",
) -> Response:
    """Save or remove a value. `waits` is whether the button said it requests approval; `shown` identifies a preview."""
    require_selection(session.caller, EDIT, requested)
    fields = Fields(kind, text, escaped, version, fallback)
    blank = Fields(VAULT.name if kind in (PLAIN, "literal") else kind)
    at_base = session.project.open_revision(base)
    base_entry = _entry(at_base, session, requested, key)
    while True:
        head = session.project.open_revision()
        entry = _entry(head, session, requested, key)
        # What was typed may be the secret itself.
        is_withheld = entry.variable.secret or (KINDS[kind].secret if kind in KINDS else kind not in KIND_NAMES)
        refill = None if remove else blank if is_withheld else fields
        extra: dict[str, object] = {"message": message, "removing": remove}
        try:
            if not remove and fields.is_empty and _cell(head, session, entry).is_null:
                return _redirect_to_value(request, entry, saved=0)
            mine = None if remove else fields.written(entry.variable, base_entry.written)
            line = entry.line(mine) if mine else None
            if mine == entry.written:
                return _redirect_to_value(request, entry, saved=0)
            if entry.written != base_entry.written:
                extra |= {"conflict": _changed_in(session, entry, base, head.number), "mine": mine}
                return _page(request, session, head, entry, 409, refill, is_withheld=is_withheld, **extra)
            if mine and not new_name:
                entry.refuse_new_name(mine)
            _require_same_terms(session)
            changes = {entry.path: entry.content_with(line)}
            preview = session.project.preview(head.number, changes)
            effect = _fingerprint(line, preview)
            is_as_expected = (
                waits == bool(preview.protected)
                and not preview.warnings
                and _changes_only_this_value(preview.diff, entry)
                and _cell(at_base, session, base_entry).sources == _cell(head, session, entry).sources
            )
            if effect != shown and not is_as_expected:
                extra |= {"preview": preview, "effect": paged_diffs.effect(request, preview.diff), "shown": effect}
                # The typed text is a valid reference, which the preview shows anyway.
                return _page(request, session, head, entry, 200, None if remove else fields, new_name=new_name, **extra)
            published = session.project.push(head.number, changes, _authorship(session, entry, line, message))
        except Refusal as refusal:
            if refusal.problems[0].code == HEAD_MOVED:
                continue
            request.scope["request_context"].refusal = Refusal(*refusal.problems)
            problems = [_reword_for_form(problem) for problem in errors(replies.public_problems(refusal))]
            status = replies.status_of(refusal)
            # The form keeps its base, so that the corrected value is still checked against later revisions.
            return _page(request, session, head, entry, status, refill, base=base, message=message, problems=problems)
        if published.request:
            return outcome(request, published)
        return _redirect_to_value(
            request, entry, published.revision.number if published.is_new else 0, published.replaced
        )


def _require_same_terms(session: Session) -> None:
    """Make the save start again if a protection or a request changes between its preview and its push."""
    terms = publishing_terms(session)
    session.only_if(lambda: publishing_terms(session) == terms, MOVED)


def _changes_only_this_value(diff: Diff, entry: ValueEntry) -> bool:
    key, where = entry.variable.key, entry.where
    changed = {(c.variable, c.environment, c.job, c.instance, c.customer) for c in diff.changes}
    declared = {(item.what, item.name, name) for item in diff.declarations for name in item.environments}
    return not diff.rollouts and changed <= {(key, *where[:4])} and declared <= {("formula", key, where.environment)}


def _fingerprint(line: str | None, preview: Published) -> str:
    """Return a digest of a preview without line numbers, so that an edit elsewhere in a file does not outdate it."""
    changes = [change._replace(origin=None) for change in preview.diff.changes]
    warnings = [problem._replace(line=None) for problem in preview.warnings]
    changes += [change._replace(origin=None) for rollout in preview.diff.rollouts for change in rollout.changes]
    return fingerprint(line, changes, preview.diff.declarations, preview.diff.jobs, warnings, preview.protected)


def _cell(revision: RevisionSnapshot, session: Session, entry: ValueEntry) -> Cell:
    return cells(revision.snapshot, session.caller, entry.where, [entry.variable.key])[entry.variable.key]


def _entry(revision: RevisionSnapshot, session: Session, requested: Selection, key: str) -> ValueEntry:
    where = allowed(revision.snapshot, session.caller, requested)
    with hiding_other_names(session.caller):
        return ValueEntry(revision.snapshot, where, key)


def _changed_in(session: Session, entry: ValueEntry, base: int, head: int) -> Revision:
    """Find a revision after `base` that gave the entry its current value. Bisection keeps this fast."""
    now = entry.written

    def has_it(number: int) -> bool:
        try:
            return (
                ValueEntry(session.project.open_revision(number).snapshot, entry.where, entry.variable.key).written
                == now
            )
        except Refusal:
            return False

    return session.project.revision(str(bisect_left(range(head), True, lo=base + 1, key=has_it)))


def _authorship(session: Session, entry: ValueEntry, line: str | None, message: str) -> Authorship:
    where = entry.where
    scope = f" for {where.label}" if where.label else ""
    default = f"{'Set' if line else 'Unset'} {entry.variable.key} in {where.environment}{scope}"
    return Authorship(session.caller.name or "", message.strip() or default)


def _redirect_to_value(request: Request, entry: ValueEntry, saved: int, replaced: tuple[int, ...] = ()) -> Response:
    environment, job, instance, customer, _ = entry.where
    where = {"env": environment, "job": job, "instance": instance, "customer": customer}
    return redirect(request, "values", entry.variable.key, **where, saved=saved, replaced=replaced or None)


def _page(
    request: Request,
    session: Session,
    head: RevisionSnapshot,
    entry: ValueEntry,
    status: int = 200,
    fields: Fields | None = None,
    **extra: object,
) -> Response:
    snapshot, where, variable, written = head.snapshot, entry.where, entry.variable, entry.written
    found = cells(snapshot, session.caller, where, [variable.key])
    cell = found[variable.key]
    draft = written or _initial_value(cell)
    if draft and _holds_password(draft, cell):
        # The box starts empty, since stars in it could be saved in the password's place.
        written = written and Written(written.kind, MASK, written.option and MASK)
        fields = fields or Fields(draft.kind)
    elif written and written.kind in KINDS and (shown := KINDS[written.kind].display(written.text)) != written.text:
        written, fields = Written(written.kind, shown), fields or Fields(written.kind)
    elif fields is None:
        fields = Fields.of(draft) if draft else Fields(VAULT.name if cell.is_secret else PLAIN)
    # The form starts from the ordinary files, so that saving it does not copy a rollout's value into them.
    rollouts = CurrentRollouts(session.project, snapshot, where.environment)
    if (in_force := rollouts.applied(where)) is not snapshot:
        found = cells(in_force, session.caller, where, [variable.key])
    is_for_all = not where.label and variable.group != JOB
    context = {
        "base": head.number,
        "saved": None,
        "message": "",
        "problems": list[Problem](),
        "conflict": None,
        "preview": None,
        "removing": False,
        "new_name": False,
        "entry": entry,
        "written": written,
        "waiting": session.project.changes.open_changing(entry.path, {variable.key, variable.name}),
        "cells": found,
        "rollouts": rollouts.setting(variable.key, where.job),
        "fields": fields,
        "kinds": _kinds_for(variable, fields.kind),
        "kind_names": KIND_NAMES,
        "reference_kinds": KINDS,
        "overrides": overrides(snapshot, variable, where.environment) if is_for_all else [],
        "customers": snapshot.customers(where.environment) if is_for_all or variable.per_customer else [],
        "is_protected": any(
            item.environment.casefold() == where.environment.casefold()
            for item in session.project.changes.protections()
        ),
        "may_edit": may_in(session.caller, EDIT, where),
    }
    return page(request, "value.html", status, **context | extra)


def _holds_password(draft: Written, cell: Cell) -> bool:
    """Check the form's text, and also the parsed value, where a JSON key can name a password."""
    source = cell.definitions[0].source if cell.definitions else None
    return holds_password([draft.text, draft.option, source.data if isinstance(source, Literal) else None])


def _initial_value(cell: Cell) -> Written | None:
    """Return the form's initial value where the file has no entry: the current value, if a form can hold it."""
    source = cell.definitions[0].source if cell.definitions else None
    if isinstance(source, Template | Expression) and not is_withheld(cell.definitions[0]):
        return Written("template" if isinstance(source, Template) else "expr", source.text)
    if cell.is_secret:
        return None
    # With a custom format, the value's standard text would not be parsed back correctly.
    if (
        isinstance(source, Literal)
        and source.data is not None
        and not (cell.variable.format or cell.variable.thousands)
    ):
        return Written(PLAIN, as_text(source.data))
    return None
