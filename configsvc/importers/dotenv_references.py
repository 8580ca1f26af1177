"""The `${NAME}`s of a dotenv file as templates that give what python-dotenv would."""

import io
from typing import NamedTuple

from configsvc.model import limits
from configsvc.model.problems import Refusal


class Expanded(NamedTuple):
    template: str
    lost_default: bool
    """It had a default for an OS variable, which a template cannot say."""


def templates(text: str) -> dict[str, Expanded]:
    """For the names whose value has a reference. One means what a line above gives, else an OS variable."""
    from dotenv.parser import parse_stream
    from dotenv.variables import Literal, Variable, parse_variables

    lines = [(b.key, b.value) for b in parse_stream(io.StringIO(text)) if b.key and b.value is not None]
    last = {name: number for number, (name, _) in enumerate(lines)}
    above: dict[str, str] = {}
    result = {}
    for number, (name, value) in enumerate(lines):
        parts, size, lost_default, refers = [], 0, False, False
        for atom in parse_variables(value):
            if isinstance(atom, Literal):
                parts.append(atom.value.replace("$", "$$"))
            elif isinstance(atom, Variable) and not atom.name:
                parts.append((atom.default or "").replace("$", "$$"))
            elif isinstance(atom, Variable):
                refers = True
                if atom.name in above:
                    # A later line gives that name another value, so the present one is written out.
                    parts.append(f"${{{atom.name}}}" if last[atom.name] < number else above[atom.name])
                else:
                    parts.append(f"${{env:{atom.name}}}")
                    lost_default = lost_default or atom.default is not None
            if (size := size + len(parts[-1])) > limits.DOCUMENT_BYTES:
                raise Refusal(limits.too_large("An expanded value", limits.DOCUMENT_BYTES).problem)
        above[name] = "".join(parts)
        if refers and last[name] == number:
            result[name] = Expanded(above[name], lost_default)
    return result
