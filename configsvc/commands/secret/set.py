"""Check a secret against its schema, seal it and write it to its file, for `ctx secret set`. No private key is used."""

from collections.abc import Callable

from configsvc.commands.secret.entries import public_keys, sealed_yaml
from configsvc.commands.set import set_in, settable_variable, with_new_names
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.value_entries import scope_for
from configsvc.documents.snapshot import Snapshot
from configsvc.model import limits
from configsvc.model.constraints import accepted
from configsvc.model.definitions import Reading, Reference
from configsvc.model.encoding import decode_file
from configsvc.model.encrypted_files import refuse_encrypted
from configsvc.model.problems import BadValue, Problem, Refusal, errors, refuse_errors
from configsvc.model.references import SEALED
from configsvc.model.text import unquoted_value_warning
from configsvc.model.variables import Variable
from configsvc.providers.sealed import seal
from configsvc.resolve.plan import Selection
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace

MAX_INPUT_BYTES = 4 * limits.VALUE_BYTES
"""The limit is on the text, which takes more bytes in other encodings than UTF-8."""


def set_secret(
    workspace: Workspace, selection: Selection, name: str, ask: Callable[[Variable], str], new: bool = False
) -> Saved:
    """Seal the text that `ask` returns. It is called after the names are checked, and before the files are locked."""
    variable = _destination(Snapshot(workspace), selection, name, new)[1]
    try:
        text = ask(variable)
        with drafting(workspace) as draft:
            snapshot = Snapshot(draft.before)
            where, variable, keys = _destination(snapshot, selection, name, new)
            _check_value(text, variable)
            reference = Reference(SEALED.name, seal(text, keys))
            written = set_in(draft, snapshot, where, [(name, reference.target)], lambda target, _: sealed_yaml(target))
            _check_contexts(draft, where.environment, reference, text)
            saved = save(draft, written=written)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(variable=variable.key)) from None
    return saved._replace(warnings=[*saved.warnings, *_warnings(text, variable)])


def piped_text(data: bytes) -> str:
    """Return the value in what a pipe or a file gave. Raises BadValue.

    One line loses its line ending. Several lines stay exactly as they are, since OpenSSH needs a key's last line break.
    """
    if len(data) > MAX_INPUT_BYTES:
        raise limits.too_large("The value", limits.VALUE_BYTES)
    text, guessed = decode_file(data)
    if guessed:  # Nobody can look at a sealed value to see whether the guess was right.
        raise BadValue("bad-encoding", "The value is not in UTF-8.", guessed.hint)
    refuse_encrypted(text)
    line = text.rstrip("\r\n")
    return text if "\n" in line else line


def _destination(
    snapshot: Snapshot, selection: Selection, name: str, new: bool
) -> tuple[Selection, Variable, tuple[str, ...]]:
    where = with_new_names(snapshot, selection, new)
    variable = settable_variable(snapshot, scope_for(snapshot, where), where, name)
    if variable.type == "json" and not variable.secret:
        message = "In a json variable that is not secret, a sealed value would be taken for data."
        hint = "Add `secret: true` to the variable."
        raise Refusal(Problem("not-secret", message, hint, variable.file, variable.line, variable=variable.key))
    return where, variable, public_keys(snapshot, where.environment)


def _check_value(text: str, variable: Variable) -> None:
    if not text.strip():
        hint = f"Check what supplies it. A secret that is meant to be empty is set with `ctx set {variable.key}=`."
        raise BadValue("empty-secret", "The value is empty.", hint)
    if "\0" in text:
        raise BadValue("wrong-type", "The value is not text.", "Give it in UTF-8. Encode a binary file as Base64.")
    accepted(text, variable)


def _check_contexts(draft: Draft, environment: str, reference: Reference, text: str) -> None:
    """Refuse a value that breaks a rule or a computed value, which later validation cannot see without a key."""
    part = affected_by_edit(Snapshot(draft.before), Snapshot(draft.after)).new
    readings = {reference: Reading(text)}
    if found := errors(validate(part, [environment], lambda plan: plan._replace(readings=readings))):
        regardless = set(validate(part, [environment]))
        refuse_errors(problem for problem in found if problem not in regardless)


def _warnings(text: str, variable: Variable) -> list[Problem]:
    found = [warning] if "\n" not in text.strip() and (warning := unquoted_value_warning(text)) else []
    if not variable.secret:
        message = "This value is sealed and masked, but the variable is not secret, so others could be in clear text."
        hint = "Add `secret: true` to the variable."
        found.append(Problem("not-secret", message, hint, variable.file, variable.line, warning=True))
    return [problem._replace(variable=variable.key) for problem in found]
