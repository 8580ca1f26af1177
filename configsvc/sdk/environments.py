"""Add, rename and remove environments."""

import re

from configsvc.model import yaml_text
from configsvc.model.documents import is_document, walk
from configsvc.model.layout import check_name
from configsvc.model.problems import Problem, Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Path
from configsvc.sdk.edits import Saved, save
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace


def add(workspace: Workspace, name: str, extends: str | None = None, description: str | None = None) -> Saved:
    """The values that it still lacks come back as warnings."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        _check_free(snapshot, name)
        options = {"description": description, "extends": extends and snapshot.environment(extends).name}
        with draft.edit(f"environments/{name}.yaml") as document:
            document.update((), {key: yaml_text.string(text) for key, text in options.items() if text})
        return save(draft)


def rename(workspace: Workspace, old: str, new: str) -> Saved:
    """Every mention follows: `extends`, `environments`, comparisons with `run.environment`, and paths into it."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        old = snapshot.environment(old).name
        _check_free(snapshot, new, but=old)
        for path in walk(draft.before):
            with draft.edit(path) as document:
                document.rewrite(lambda keys, text: _renamed(document.file, keys, text, old, new))
        moved = _paths(snapshot, old)
        for path in moved:
            draft.move(path, f"environments/{new}{path.removeprefix(f'environments/{old}')}")
        saved = save(draft, rename=lambda text: re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", lambda _: new, text))
        return saved._replace(files=sorted({*saved.files, *_paths(Snapshot(draft.after), new)}))


def remove(workspace: Workspace, name: str) -> Saved:
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        name = snapshot.environment(name).name
        folder = workspace.root / "environments" / name
        if other := next((f for f in folder.rglob("*") if f.is_file() and not is_document(f.name)), None):
            message = f"{other.relative_to(workspace.root)} is not ctx's to delete."
            raise Refusal(Problem("cannot-edit", message, "Move or delete it first."))
        for path in _paths(snapshot, name):
            draft.delete(path)
        return save(draft)


def _check_free(snapshot: Snapshot, name: str, but: str | None = None) -> None:
    check_name("environment", name)
    if (taken := snapshot.environment_names.get(name.casefold())) and (taken != but or taken == name):
        raise Refusal(Problem("exists", f"The environment {taken} exists already.", "Choose another name."))


def _paths(snapshot: Snapshot, name: str) -> list[str]:
    """An environment's file and its folder, as far as they exist."""
    listing = snapshot.layout.listing("environments")
    file = [listing.path(name)] if name in listing.files else []
    return [*file, f"environments/{name}"] if name in listing.folders else file


def _renamed(file: str, keys: Path, text: str, old: str, new: str) -> str:
    if file.startswith("schemas/"):
        is_name = keys[-1:] == ("environments",) and (len(keys) == 1 or len(keys) == (2 if keys[0] == "rules" else 3))
    else:
        is_name = keys == ("extends",) and file.count("/") == 1
    if is_name and text.casefold() == old.casefold():
        return new
    if keys[-1:] in (("expr",), ("check",)) and "run.environment" in text:
        return re.sub(rf"""(["']){re.escape(old)}\1""", lambda found: found[1] + new + found[1], text)
    if keys[-1:] in (("file",), ("load",)) and text.startswith(f"environments/{old}/"):
        return f"environments/{new}/{text.removeprefix(f'environments/{old}/')}"
    return text
