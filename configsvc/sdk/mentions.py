"""Carry an environment's new name into the documents that mention it, and touch no value that merely resembles it."""

import re

from configsvc.model.problems import Problem
from configsvc.model.spans import Keys
from configsvc.workspace.draft import Draft

_RUN = r"run\s*\.\s*environment"
_STRING = r"""("[^"]*"|'[^']*')"""
_COMPARED = re.compile(
    rf"{_RUN}\s*([=!]=\s*{_STRING}|in\s*\[[^\]]*\])"
    rf"|{_STRING}(?=\s*[=!]=\s*{_RUN})"
    rf"|(?<=[{{,])\s*{_STRING}(?=\s*:[^{{}}]*\}}\s*\[\s*{_RUN}\s*\])"
)
"""Where a string is an environment: beside `==`, `!=` and `in`, and as a key of `{...}[run.environment]`."""


def rename_mentions(draft: Draft, path: str, old: str, new: str) -> list[Problem]:
    """Gives a warning if an expression uses the old name in a way that only a person can judge."""
    quoted_name = re.compile(rf"""(["']){re.escape(old)}\1""")
    doubts = []

    def renamed(keys: Keys, text: str) -> str:
        if _holds_a_name(path, keys):
            return new if text.casefold() == old.casefold() else text
        if keys[-1:] in (("file",), ("load",)):
            return re.sub(rf"^(\./)?environments/{re.escape(old)}/", rf"\1environments/{new}/", text)
        if _holds_an_expression(path, keys) and re.search(_RUN, text):
            text = _COMPARED.sub(lambda found: quoted_name.sub(rf"\g<1>{new}\g<1>", found[0]), text)
            if quoted_name.search(text):
                doubts.append(text)
        return text

    with draft.edit(path) as document:
        document.rewrite(renamed)
    message = f'An expression reads run.environment, and still holds "{old}" outside a plain comparison with it.'
    hint = "If that means the environment, change it by hand."
    moved = re.sub(rf"^environments/{re.escape(old)}/", f"environments/{new}/", path)
    return [Problem("old-name", message, hint, moved, warning=True)] if doubts else []


def _holds_a_name(path: str, keys: Keys) -> bool:
    if not path.startswith("schemas/"):
        return keys == ("extends",) and path.count("/") == 1
    match keys:
        case ("environments",) | ("rules", "environments") | ("variables" | "returns", _, "environments"):
            return True
    return False


def _holds_an_expression(path: str, keys: Keys) -> bool:
    if not path.startswith("schemas/"):
        return keys[1:] == ("expr",)
    return keys == ("rules", "check") or keys[2:] == ("default", "expr")
