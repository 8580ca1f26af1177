"""The one grammar of `${...}`.

    template = { text | "$$" | "${" name "}" | "${env:" NAME "}" }

`$$` is a dollar, and so is a `$` before anything but `$` or `{`. Spaces inside the braces are ignored.
"""

import re
from collections.abc import Callable, Iterator

from configsvc.model.definitions import Name, Reference, Template
from configsvc.model.problems import BadValue
from configsvc.model.variables import VARIABLE_NAME

OS_VARIABLE_NAME = r"[^\s=${}:\x00]+"

_PIECE = re.compile(r"\$\$|\$\{([^{}]*)\}|\$\{|[^$]+|\$")


def parse_template(text: str, bind: Callable[[str], str]) -> Template:
    """`bind` gives the key that a name means, or raises."""
    return Template(text, tuple(_parts(text, bind)))


def parse_path(text: str) -> list[str | Reference]:
    """A file's path, in which only OS variables expand."""

    def refuse(name: str) -> str:
        message = f"A path cannot use the variable ${{{name}}}."
        raise BadValue("bad-template", message, f"Only OS variables expand here: write ${{env:{name}}}.")

    if other_syntax := re.match(r"%(\w+)%|\$(\w+)|~[/\\]", text):
        hint = f"Write ${{env:{other_syntax[1] or other_syntax[2] or 'HOME'}}}."
        raise BadValue("bad-template", f"`{other_syntax[0]}` is not expanded in a path.", hint)
    return [part for part in _parts(text, refuse) if not isinstance(part, Name)]


def mentioned_names(text: str) -> list[str]:
    """What stands in `${...}` in text that is not a template."""
    return re.findall(rf"\$\{{({VARIABLE_NAME})\}}", text) if "${" in text else []


def _parts(text: str, bind: Callable[[str], str]) -> Iterator[str | Name | Reference]:
    for piece in _PIECE.finditer(text):
        if piece[0] == "${":
            raise BadValue("bad-template", "A `${` is not closed.", "Close it with `}`, or write `$${` for the text.")
        if piece[1] is None:
            yield "$" if piece[0] == "$$" else piece[0]
        elif os_variable := re.fullmatch(rf"\s*env:\s*({OS_VARIABLE_NAME})\s*", piece[1]):
            yield Reference("env", os_variable[1])
        elif re.fullmatch(VARIABLE_NAME, name := piece[1].strip()):
            yield Name(bind(name))
        else:
            hint = "Write ${name}, ${group.name} or ${env:NAME}. `$$` is a dollar; for logic use {expr: ...}."
            raise BadValue("bad-template", "What stands in a `${...}` is not a name.", hint)
