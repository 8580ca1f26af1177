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
_ONLY_COMPARED = re.compile(
    rf"(^|[(\[{{,?:&|])\s*"
    rf"({_RUN}\s*([=!]=\s*{_STRING}|in\s*\[(\s*{_STRING}\s*,?)*\s*\])|{_STRING}\s*[=!]=\s*{_RUN})"
    rf"(?=\s*($|[)\]}},?:&|]))"
    rf"|\{{\s*{_STRING}\s*:[^{{}}]*\}}\s*\[\s*{_RUN}\s*\]"
)
"""The uses that give the same result once their strings are renamed: no operand is part of a longer one."""
_IN_TEMPLATE = re.compile(rf"\$\{{\s*{_RUN}\s*\}}")


def rename_mentions(draft: Draft, path: str, old: str, new: str, applies: bool) -> list[Problem]:
    """If the document `applies` to the environment, warns of each use of its name that only a person can judge."""
    quoted_name = re.compile(rf"""(["']){re.escape(old)}\1""")
    in_any_case = re.compile(quoted_name.pattern, re.IGNORECASE)
    doubts: dict[Keys, str] = {}

    def renamed(keys: Keys, text: str) -> str:
        if _holds_a_name(path, keys):
            return new if text.casefold() == old.casefold() else text
        if keys[-1:] in (("file",), ("load",)):
            return re.sub(rf"^(\./)?environments/{re.escape(old)}/", rf"\1environments/{new}/", text)
        if _holds_an_expression(path, keys) and re.search(_RUN, text):
            text = _COMPARED.sub(lambda found: in_any_case.sub(rf"\g<1>{new}\g<1>", found[0]), text)
            if re.search(_RUN, _ONLY_COMPARED.sub("", text)):
                doubts[keys] = f'uses run.environment, which is now "{new}", other than in a plain comparison'
            elif quoted_name.search(text):
                doubts[keys] = f'reads run.environment, and still holds "{old}" outside a plain comparison with it'
        elif _holds_a_value(path, keys, "template") and _IN_TEMPLATE.search(text.replace("$$", " ")):
            doubts[keys] = f'puts in run.environment, which is now "{new}"'
        return text

    with draft.edit(path) as document:
        document.rewrite(renamed)
    hint = "Check that its result is still right, and change it by hand if not."
    moved = re.sub(rf"^environments/{re.escape(old)}/", f"environments/{new}/", path)
    return [
        Problem("old-name", f"{_subject(path, keys)} {doubt}.", hint, moved, warning=True)
        for keys, doubt in doubts.items()
        if applies
    ]


def _subject(path: str, keys: Keys) -> str:
    if keys == ("rules", "check"):
        return "A rule"
    return f"The default of {keys[1]}" if path.startswith("schemas/") else f"The value of {keys[0]}"


def _holds_a_name(path: str, keys: Keys) -> bool:
    if not path.startswith("schemas/"):
        return keys == ("extends",) and path.count("/") == 1
    match keys:
        case ("environments",) | ("rules", "environments") | ("variables" | "returns", _, "environments"):
            return True
    return False


def _holds_an_expression(path: str, keys: Keys) -> bool:
    return (path.startswith("schemas/") and keys == ("rules", "check")) or _holds_a_value(path, keys, "expr")


def _holds_a_value(path: str, keys: Keys, kind: str) -> bool:
    return keys[2:] == ("default", kind) if path.startswith("schemas/") else keys[1:] == (kind,)
