"""Parse `${...}` in templates and paths.

    template = { text | "$$" | "${" name "}" | "${env:" NAME "}" }

`$$` is a dollar, and so is a `$` before anything but `$` or `{`. Spaces inside the braces are ignored.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath

from configsvc.model.definitions import Name, Reference, Template
from configsvc.model.problems import BadValue
from configsvc.model.references import ENV, OS_VARIABLE_NAME, refuse_key_variable
from configsvc.model.variables import VARIABLE_NAME

_PIECE = re.compile(r"\$\$|\$\{([^{}]*)\}|\$\{|[^$]+|\$")


def parse_template(text: str, bind: Callable[[str], str]) -> Template:
    """Parse a template. `bind` returns the key of the variable that a name refers to, or raises BadValue."""
    return Template(text, tuple(_parts(text, bind)))


def with_template_names(text: str, rename: Callable[[str], str]) -> str:
    """Return a template with each variable's name replaced, and all its other text as it is."""

    def replaced(piece: re.Match[str]) -> str:
        name = (piece[1] or "").strip()
        return f"${{{piece[1].replace(name, rename(name))}}}" if re.fullmatch(VARIABLE_NAME, name) else piece[0]

    return _PIECE.sub(replaced, text)


def parse_path(text: str) -> list[str | Reference]:
    """Parse a file's path, in which only OS variables are expanded."""

    def refuse(name: str) -> str:
        message = f"A path cannot use the variable ${{{name}}}."
        raise BadValue("bad-template", message, f"Only OS variables expand here: write ${{env:{name}}}.")

    if other_syntax := re.match(r"%(\w+)%|\$(\w+)|~[/\\]", text):
        hint = f"Write ${{env:{other_syntax[1] or other_syntax[2] or 'HOME'}}}."
        raise BadValue("bad-template", f"`{other_syntax[0]}` is not expanded in a path.", hint)
    return [part for part in _parts(text, refuse) if not isinstance(part, Name)]


def path_variables(reference: Reference) -> list[Reference]:
    """Return the OS variables that are expanded in a reference's target."""
    parts = parse_path(reference.target) if reference.rules.is_local_path else []
    return [part for part in parts if isinstance(part, Reference)]


def expanded_target(reference: Reference, environ: Mapping[str, str]) -> str:
    """Return the target as an allowance matches it: a path has forward slashes and its OS variables expanded."""
    if not reference.rules.is_local_path:
        return reference.target
    parts = (part if isinstance(part, str) else environ.get(part.target, "") for part in parse_path(reference.target))
    return PurePath("".join(parts)).as_posix()


def mentioned_names(text: str) -> list[str]:
    """Return the names inside `${...}` in text that is not a template."""
    return re.findall(rf"\$\{{({VARIABLE_NAME})\}}", text) if "${" in text else []


def _parts(text: str, bind: Callable[[str], str]) -> Iterator[str | Name | Reference]:
    for piece in _PIECE.finditer(text):
        if piece[0] == "${":
            raise BadValue("bad-template", "A `${` is not closed.", "Close it with `}`, or write `$${` for the text.")
        if piece[1] is None:
            yield "$" if piece[0] == "$$" else piece[0]
        elif os_variable := re.fullmatch(rf"\s*env:\s*({OS_VARIABLE_NAME})\s*", piece[1]):
            refuse_key_variable(os_variable[1])
            yield Reference(ENV.name, os_variable[1])
        elif re.fullmatch(VARIABLE_NAME, name := piece[1].strip()):
            yield Name(bind(name))
        else:
            hint = "Write ${name}, ${group.name} or ${env:NAME}. `$$` is a dollar; for logic use {expr: ...}."
            raise BadValue("bad-template", "The text inside a `${...}` is not a name.", hint)
