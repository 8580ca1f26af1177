"""How a file may spell what a page shows of it, as patterns for `Mentions.like`. They err only towards too much."""

import re
from typing import NamedTuple

FOLDING_TO_ASCII = "\xdf\u0130\u0149\u017f\u01f0\u1e96\u1e97\u1e98\u1e99\u1e9a\u1e9e\u212a" + "".join(
    map(chr, range(0xFB00, 0xFB07))
)
_FOLDING = "|".join("".join(rf"\x{byte:02x}" for byte in character.encode()) for character in FOLDING_TO_ASCII)
_EXPONENT = r"[0-9.]e[+-]?[0-9]+\b"


class Piece(NamedTuple):
    """A part of a word. Between two of them, a file may have quotes, escapes or comments that a page does not show."""

    text: str
    pattern: str
    types: tuple[str, ...] = ()
    """A group with a variable of one of these types may show it without spelling it."""

    @property
    def as_key(self) -> str:
        """Where it looks like part of a name that is being declared. Unlike `pattern`, this may miss."""
        return rf"(?:{self.pattern})[\w.\x80-\xff-]*[\"']? *:"

    def may_start_in(self, group: str) -> bool:
        """A key is shown with its group's name, which is in no document's text."""
        name, (start, dot, _) = group.casefold(), self.text.partition(".")
        return name.endswith(start) if dot else start in name


def pieces(word: str) -> list[Piece]:
    """Those of a casefolded word that leave a trace in a file. `null` may stand for nothing at all."""
    found = [] if word.isascii() else [Piece(max(re.findall(r"[^\0-\x7f]+", word), key=len), r"[\x80-\xff]")]
    for text in re.findall(r"[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?", word):
        if text in "null" or text in "invalid":
            continue
        spellings, types = [re.escape(text), _FOLDING], ["bool"] * (text in "true" or text in "false")
        if re.fullmatch("[0-9t.-]+", text):
            digits = max(re.split("[t.-]", text), key=len)
            spellings += ["[^0-9a-z]*".join(digits.lstrip("0")), _EXPONENT]
            types += ["date", "datetime"]
        # A list or JSON shows a control character as an escape, whose end may be where the piece starts.
        if text[0] in "nt":
            spellings.append(rf"[\t\r\n\x85] *{re.escape(text[1:])}")
        if text[0] in "u017b":
            spellings.append(r"(?-i:\\[0aev])")
        if all(spellings):
            found.append(Piece(text, "|".join(spellings), tuple(types)))
    return found
