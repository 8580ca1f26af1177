"""Add, rename and remove environments for `ctx env`, without adding a problem to any other environment."""

import re

from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.stores import Stores
from configsvc.documents.contents import walk
from configsvc.documents.layout import check_name, is_rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.positions import Keys
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Renames
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace

_RUN = r"run\s*\.\s*environment"
_STRING = r"""("[^"]*"|'[^']*')"""

_COMPARED = re.compile(
    rf"{_RUN}\s*([=!]=\s*{_STRING}|in\s*\[[^\]]*\])"
    rf"|{_STRING}(?=\s*[=!]=\s*{_RUN})"
    rf"|(?<=[{{,])\s*{_STRING}(?=\s*:[^{{}}]*\}}\s*\[\s*{_RUN}\s*\])"
)
"""Matches strings that name an environment: beside `==`, `!=` or `in`, or as keys of `{...}[run.environment]`."""

_ONLY_COMPARED = re.compile(
    rf"(^|[(\[{{,?:&|])\s*"
    rf"({_RUN}\s*([=!]=\s*{_STRING}|in\s*\[(\s*{_STRING}\s*,?)*\s*\])|{_STRING}\s*[=!]=\s*{_RUN})"
    rf"(?=\s*($|[)\]}},?:&|]))"
    rf"|\{{\s*{_STRING}\s*:[^{{}}]*\}}\s*\[\s*{_RUN}\s*\]"
)
"""Matches the uses whose result a rename preserves, because no operand is part of a longer expression."""

_IN_TEMPLATE = re.compile(rf"\$\{{\s*{_RUN}\s*\}}")


def _rename_mentions(draft: Draft, path: str, old: str, new: str, applies: bool) -> list[Problem]:
    """Rename the environment in one document, leaving alone the values that only resemble its name.

    If the document `applies` to the environment, return a warning for each use that a person must check.
    """
    quoted_name = re.compile(rf"""(["']){re.escape(old)}\1""")
    in_any_case = re.compile(quoted_name.pattern, re.IGNORECASE)
    warnings: dict[Keys, str] = {}

    def renamed(keys: Keys, text: str) -> str:
        if _holds_a_name(path, keys):
            return new if text.casefold() == old.casefold() else text
        if keys[-1:] in (("file",), ("load",)):
            return re.sub(rf"^(\./)?environments/{re.escape(old)}/", rf"\1environments/{new}/", text)
        if _holds_an_expression(path, keys) and re.search(_RUN, text):
            text = _COMPARED.sub(lambda found: in_any_case.sub(rf"\g<1>{new}\g<1>", found[0]), text)
            if re.search(_RUN, _ONLY_COMPARED.sub("", text)):
                warnings[keys] = f'uses run.environment, which is now "{new}", other than in a plain comparison'
            elif quoted_name.search(text):
                warnings[keys] = f'reads run.environment, and still holds "{old}" outside a plain comparison with it'
        elif _holds_a_value(path, keys, "template") and _IN_TEMPLATE.search(text.replace("$$", " ")):
            warnings[keys] = f'interpolates run.environment, which is now "{new}"'
        return text

    with draft.edit(path) as document:
        document.rewrite(renamed)
    hint = "Check that its result is still right, and change it by hand if not."
    moved = re.sub(rf"^environments/{re.escape(old)}/", f"environments/{new}/", path)
    return [
        Problem("old-name", f"{_subject(path, keys)} {warning}.", hint, moved, warning=True)
        for keys, warning in warnings.items()
        if applies
    ]


def _subject(path: str, keys: Keys) -> str:
    if keys == ("rules", "check"):
        return "A rule"
    if path.startswith("schemas/") and keys[0] == "fallback":
        return f"The fallback for {keys[2]}"
    return f"The default of {keys[1]}" if path.startswith("schemas/") else f"The value of {keys[-2]}"


def _holds_a_name(path: str, keys: Keys) -> bool:
    if not path.startswith("schemas/"):
        return keys == ("extends",) and path.count("/") == 1
    match keys:
        case ("environments",) | ("rules", "environments") | ("variables" | "returns", _, "environments"):
            return True
        case ("fallback", "except" | "from"):
            return True
    return False


def _holds_an_expression(path: str, keys: Keys) -> bool:
    return (path.startswith("schemas/") and keys == ("rules", "check")) or _holds_a_value(path, keys, "expr")


def _holds_a_value(path: str, keys: Keys, kind: str) -> bool:
    if path.startswith("schemas/") and keys[:1] == ("fallback",):
        return keys[3:] == (kind,)
    if is_rollout(path):
        return keys[:1] == ("set",) and keys[2:] == (kind,)
    return keys[2:] == ("default", kind) if path.startswith("schemas/") else keys[1:] == (kind,)


def add(workspace: Workspace, name: str, extends: str | None = None, description: str | None = None) -> Saved:
    """Add an environment. The values that it still lacks are returned as warnings."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        _check_name_is_free(snapshot, name)
        options = {"description": description, "extends": extends and snapshot.environment(extends).name}
        with draft.edit(f"environments/{name}.yaml") as document:
            document.change({(key,): yaml_text.string(text) for key, text in options.items() if text})
        # An environment has to exist before its own values can be set.
        return save(draft, is_to_do=lambda problem: problem.environment == name)


def rename(stores: Stores, old: str, new: str) -> Saved:
    """Rename an environment, also in `extends`, lists of environments, comparisons and file paths."""
    from configsvc.commands.shared.state_renames import follow_renames
    from configsvc.importers.writer.imported_json import read_record

    with drafting(workspace := stores.files()) as draft:
        old = Snapshot(draft.before).environment(old).name
        moved = rename_in(draft, old, new)
        saved = save(draft, rename=lambda text: with_new_names(text, {old: new}), dry_run=True)
        record = read_record(workspace.root)
        record.rename_environment(old, new)
        note = follow_renames(stores, Snapshot(draft.after), Renames(), {old: new})
        draft.save(recorded := record.changed())
        return Saved(sorted({*saved.files, *moved.files, *recorded}), [*saved.warnings, *moved.warnings], note)


def rename_in(draft: Draft, old: str, new: str) -> Saved:
    """Rename an environment in a draft. Return the paths that it moved to, and the mentions that need checking."""
    documents = draft.after
    snapshot = Snapshot(documents)
    _check_name_is_free(snapshot, new, except_for=old)
    sources = ("schemas/", *(f"environments/{name}/" for name in _with_ancestors(snapshot, old)))
    warnings = [
        warning
        for path in walk(documents)
        for warning in _rename_mentions(draft, path, old, new, applies=path.startswith(sources))
    ]
    for path in _paths(snapshot, old):
        draft.move(path, f"environments/{new}{path.removeprefix(f'environments/{old}')}")
    return Saved(_paths(Snapshot(draft.after), new), warnings)


def with_new_names(text: str, renamed: dict[str, str]) -> str:
    """Rewrite the text of a problem as it would read after these environments are renamed."""
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, renamed))})(?!\w)"
    return re.sub(pattern, lambda match: renamed[match[1]], text) if renamed else text


def remove(workspace: Workspace, name: str) -> Saved:
    """Delete an environment's files and its name in `except` lists, unless another file mentions it."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        name = snapshot.environment(name).name
        folder = workspace.root / "environments" / name
        documents = {workspace.root / path for path in walk(draft.before)}
        if other := next((file for file in folder.rglob("*") if not (file.is_dir() or file in documents)), None):
            message = f"{other.relative_to(workspace.root)} is not a configuration file, so ctx does not delete it."
            raise Refusal(Problem("cannot-edit", message, "Move or delete it first."))
        for path in _paths(snapshot, name):
            draft.delete(path)
        for schema in snapshot.groups() + snapshot.jobs():
            if schema.fallback and name in schema.fallback.excepted:
                others = [other for other in schema.fallback.excepted if other != name]
                with draft.edit(schema.file) as document:
                    document.change({("fallback", "except"): yaml_text.flow([*others]) if others else None})
        try:
            return save(draft)
        except Refusal as refusal:
            raise Refusal(*(_as_mention(problem, name) for problem in refusal.problems)) from None


def _as_mention(problem: Problem, name: str) -> Problem:
    """Reword an unknown-environment error, since the user's workspace still has the environment."""
    if problem.code != "unknown-environment":
        return problem
    message = f"{name} cannot be removed while this file mentions it."
    return problem._replace(code="still-mentioned", message=message, hint="Change or remove the mention first.")


def _with_ancestors(snapshot: Snapshot, name: str) -> list[str]:
    """List the environment and those it extends. A broken chain just ends the list, so it can still be renamed."""
    names: list[str] = []
    while (found := snapshot.environment_names.get(name.casefold())) and found not in names:
        names.append(found)
        name = snapshot.environment(found).extends or ""
    return names


def _check_name_is_free(snapshot: Snapshot, name: str, except_for: str | None = None) -> None:
    check_name("environment", name)
    if (taken := snapshot.environment_names.get(name.casefold())) and (taken != except_for or taken == name):
        raise Refusal(Problem("exists", f"The environment {taken} exists already.", "Choose another name."))


def _paths(snapshot: Snapshot, name: str) -> list[str]:
    """Return the environment's file and folder, if they exist."""
    listing = snapshot.layout.listing("environments")
    file = [listing.path(name)] if name in listing.files else []
    return [*file, f"environments/{name}"] if name in listing.folders else file
