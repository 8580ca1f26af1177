"""Check a secret against its schema, seal it and write it to its file, for `ctx secret set`. No private key is used."""

from collections.abc import Callable, Mapping, Sequence

from configsvc.commands.secret.entries import sealed_yaml
from configsvc.commands.set import set_in, settable_variable, with_new_names
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.value_entries import scope_for
from configsvc.documents.entries import Entries
from configsvc.documents.rollouts import Rollout
from configsvc.documents.sealed_values import public_keys
from configsvc.documents.snapshot import Snapshot
from configsvc.model import limits
from configsvc.model.constraints import accepted
from configsvc.model.definitions import Reading, Reference
from configsvc.model.encoding import decode_file
from configsvc.model.encrypted_files import refuse_encrypted
from configsvc.model.problems import BadValue, Problem, Refusal, errors, refuse_errors, unknown
from configsvc.model.references import SEALED
from configsvc.model.text import unquoted_value_warning
from configsvc.model.variables import JOB, Variable
from configsvc.providers.sealed import seal
from configsvc.resolve.plan import Selection
from configsvc.resolve.validate import validate
from configsvc.review.folded_rollouts import folded
from configsvc.review.hidden_values import hidden_by_rollouts
from configsvc.review.scope.affected import affected_by_edit
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace

MAX_INPUT_BYTES = 4 * limits.VALUE_BYTES
"""The limit is on the text, which takes more bytes in other encodings than UTF-8."""


def set_secret(
    workspace: Workspace,
    selections: Sequence[Selection],
    name: str,
    ask: Callable[[Variable], str],
    new: bool = False,
    rollout: str | None = None,
) -> Saved:
    """Seal the text that `ask` returns, for all selections or none. With `rollout`, the value goes in that rollout.

    `ask` is called once, after the names are checked and before the files are locked.
    """
    variable = _destinations(Snapshot(workspace), selections, name, new, rollout)[0][1]
    try:
        text = ask(variable)
        with drafting(workspace) as draft:
            snapshot, written, references = Snapshot(draft.before), set[tuple[str, str]](), {}
            for where, variable, keys in _destinations(snapshot, selections, name, new, rollout):
                _check_value(text, variable, where)
                target = seal(text, keys)
                if rollout is None:
                    written |= set_in(draft, snapshot, where, [(name, target)], lambda target, _: sealed_yaml(target))
                else:
                    with draft.edit(file := _rollout(snapshot, where, rollout).file) as document:
                        keys_there = Entries(snapshot, document).keys.get(variable.key)
                        own_name = variable.name if variable.group == JOB else variable.key
                        document.set(keys_there or ("set", own_name), sealed_yaml(target))
                    written.add((file, variable.key))
                references[where.environment] = Reference(SEALED.name, target)
            _check_contexts(draft, references, text, rollout)
            saved = save(draft, written=written)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(variable=variable.key)) from None
    return saved._replace(
        warnings=[*saved.warnings, *_warnings(text, variable), *hidden_by_rollouts(snapshot, written)]
    )


def piped_text(data: bytes) -> str:
    """Return the value in what a pipe or a file gave. Raises BadValue.

    One line loses its trailing line breaks. Several lines stay as they are, since OpenSSH needs a key's last one.
    """
    if len(data) > MAX_INPUT_BYTES:
        raise limits.too_large("The value", limits.VALUE_BYTES)
    text, guessed = decode_file(data)
    if guessed:  # Nobody can look at a sealed value to see whether the guess was right.
        raise BadValue("bad-encoding", "The value is not in UTF-8.", guessed.hint)
    refuse_encrypted(text)
    line = text.rstrip("\r\n")
    return text if "\n" in line else line


def _destinations(
    snapshot: Snapshot, selections: Sequence[Selection], name: str, new: bool, rollout: str | None
) -> list[tuple[Selection, Variable, tuple[str, ...]]]:
    """Return each checked selection with its variable and its environment's keys."""
    found = []
    for selection in selections:
        where = with_new_names(snapshot, selection, new)
        if rollout is not None:
            place = _rollout(snapshot, where, rollout).place
            where = Selection(where.environment, place.job, place.instance, place.customer)
        variable = _variable(snapshot, where, name)
        if variable.type == "json" and not variable.secret:
            message = "In a json variable that is not secret, a sealed value would be taken for data."
            hint = "Add `secret: true` to the variable."
            raise Refusal(Problem("not-secret", message, hint, variable.file, variable.line, variable=variable.key))
        found.append((where, variable, public_keys(snapshot.environment(where.environment))))
    return found


def _rollout(snapshot: Snapshot, where: Selection, name: str) -> Rollout:
    rollouts = snapshot.rollouts(where.environment)
    if name not in rollouts:
        raise Refusal(unknown("rollout", name, rollouts, f"in {where.environment}"))
    return rollouts[name]


def _variable(snapshot: Snapshot, where: Selection, name: str) -> Variable:
    """Find the variable. An unknown name is not quoted, since it may be the secret."""
    try:
        return settable_variable(snapshot, scope_for(snapshot, where), where, name)
    except Refusal as refusal:
        if (problem := refusal.problems[0]).code == "unknown-variable" and name in problem.message:
            raise Refusal(problem._replace(message="There is no variable of that name.")) from None
        raise


def _check_value(text: str, variable: Variable, where: Selection) -> None:
    if not text.strip():
        named = zip(("--env", "--job", "--instance", "--customer"), where[:4], strict=True)
        command = " ".join([f"ctx set {variable.key}=", *(f"{flag} {name}" for flag, name in named if name)])
        hint = f"Check what supplies it. A secret that is meant to be empty is set with `{command}`."
        raise BadValue("empty-secret", "The value has only white space." if text else "The value is empty.", hint)
    if "\0" in text:
        raise BadValue("wrong-type", "The value is not text.", "Give it in UTF-8. Encode a binary file as Base64.")
    accepted(text, variable)


def _check_contexts(draft: Draft, references: Mapping[str, Reference], text: str, rollout: str | None) -> None:
    """Refuse a value that breaks a rule or a computed value, which later validation cannot see without a key."""
    before, after = Snapshot(draft.before), Snapshot(draft.after)
    if rollout is not None:
        after = after.edited(folded(after, [after.rollouts(name)[rollout] for name in references]))
    part = affected_by_edit(before, after).new
    readings = dict.fromkeys(references.values(), Reading(text))
    if found := errors(validate(part, list(references), lambda plan: plan._replace(readings=readings))):
        regardless = set(validate(part, list(references)))
        refuse_errors(problem for problem in found if problem not in regardless)


def _warnings(text: str, variable: Variable) -> list[Problem]:
    found = [warning] if "\n" not in text.strip() and (warning := unquoted_value_warning(text)) else []
    if not variable.secret:
        message = "This value is sealed and masked, but the variable is not secret, so others could be in clear text."
        hint = "Add `secret: true` to the variable."
        found.append(Problem("not-secret", message, hint, variable.file, variable.line, warning=True))
    return [problem._replace(variable=variable.key) for problem in found]
