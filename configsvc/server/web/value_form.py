"""A value in a form's fields and back, to the character.

A browser sends every line break as CRLF and cannot hold some characters at all. Text that would suffer is written with
escapes, as a JSON string.
"""

import json
import re
from typing import NamedTuple

from configsvc.model.problems import Problem, Refusal
from configsvc.model.variables import Variable
from configsvc.review.spelling import visible
from configsvc.sdk.slots import NULL, PLAIN, Written

KIND_NAMES = {
    PLAIN: "Plain value",
    "literal": "Plain value, exactly as typed",
    "template": "Template",
    "expr": "Expression",
    "vault": "Vault secret",
    "env": "OS variable",
    "file": "File",
    NULL: "No value (null)",
}

_TEXT_KINDS = (PLAIN, "literal", "template")
_SPACES = " \t\u00a0"
_STRAY_BREAK = re.compile(r"\n*[^\n]+\n+|\n+[^\n]+")
_KIND_IN_A_HINT = re.compile(r'\{(literal|template|expr|vault|env|file): "?(\.\.\.|MOUNT/PATH#KEY|NAME|PATH)"?\}')


class Fields(NamedTuple):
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
        return cls(kind, text, escaped, *((option or "") if kind == owner else "" for owner in ("vault", "env")))

    @property
    def is_empty(self) -> bool:
        """An empty box is never a value: empty text is written with escapes, and null is a kind."""
        return self.kind != NULL and not self.text.strip("\r\n")

    def written(self, variable: Variable, before: Written | None) -> Written:
        """`before` is the entry that the form was filled from."""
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
            hint = 'Remove it. If it is meant, tick "Written with escapes" and write it like `"text\\n"`.'
            raise Refusal(Problem("bad-value", "There is a line break before or after this one line.", hint))
        if not self.escaped and self.kind != NULL and text != text.strip(_SPACES):
            hint = 'Remove it. If it is meant, tick "Written with escapes" and write it like `"text "`.'
            raise Refusal(Problem("bad-value", "There is a space before or after this value.", hint))
        option = {"vault": self.version.strip(), "env": self.fallback}.get(self.kind)
        return Written(self.kind, "" if self.kind == NULL else text, option or None)


def kinds_for(variable: Variable, chosen: str) -> dict[str, str]:
    unfit = {PLAIN, "literal"} if variable.secret else set()
    unfit |= {NULL} if variable.required else set()
    return {kind: name for kind, name in KIND_NAMES.items() if kind not in unfit or kind == chosen}


def in_a_forms_words(problem: Problem) -> Problem:
    """A hint that says how to write a kind in YAML names it as the form does."""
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
