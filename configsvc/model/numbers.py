"""Numbers as people spell them. A spelling with one meaning is read; one with two is refused."""

import re
from decimal import Decimal, InvalidOperation

from configsvc.model import limits
from configsvc.model.problems import BadValue

THOUSANDS = (",", ".", " ", "'", "_")

_LOOK_ALIKES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\u2212": "-"})
_PLAIN = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)"


def exact(digits: str) -> Decimal:
    """A number in plain or exponent notation, if writing it out stays within the limit."""
    try:
        number = Decimal(digits)
        whole, decimals = max(number.adjusted() + 1, 1), max(-int(number.as_tuple().exponent), 0)
        if whole + decimals <= limits.NUMBER_DIGITS:
            return number
    except InvalidOperation:  # The exponent alone is too large for a Decimal.
        pass
    raise BadValue("limit", f"The number is over the limit of {limits.NUMBER_DIGITS:,} digits.", "Use a string.")


def read_decimal(text: str, thousands: str | None) -> Decimal | None:
    """None if the text is no number. Unless `thousands` says otherwise, a lone point is the decimal point."""
    if thousands != "." and re.fullmatch(_PLAIN + "([eE][+-]?[0-9]+)?", text):
        return exact(text)
    return _only_meaning(text, thousands)


def read_int(text: str, thousands: str | None) -> int | None:
    """None if the text is no whole number. Exponents are not read: spreadsheets round what they write so."""
    if thousands and (other := re.fullmatch("[+-]?[1-9][0-9]{0,2}([.,])000", text)) and other[1] != thousands:
        # Nobody writes a whole number with three decimals: this comes from where the other mark is for thousands.
        message = f'"{other[1]}" seems to mark thousands here, but the schema says thousands: "{thousands}".'
        raise BadValue("ambiguous-number", message, "Write the number without it.")
    number = exact(text) if re.fullmatch("[+-]?[0-9]+", text) else _only_meaning(text, thousands)
    return int(number) if number is not None and number == number.to_integral_value() else None


def _only_meaning(text: str, thousands: str | None) -> Decimal | None:
    text = text.translate(_LOOK_ALIKES)
    meanings = {
        number
        for separator in ([thousands] if thousands else THOUSANDS)
        for point in ".,"
        if point != separator and (number := _meaning(text, separator, point)) is not None
    }
    if len(meanings) > 1:
        raise BadValue(
            "ambiguous-number",
            "The separator could mark thousands or decimals.",
            'Write the number without it, or give the mark for thousands in the schema: thousands: "," or ".".',
        )
    return next(iter(meanings), None)


def _meaning(text: str, separator: str, point: str) -> Decimal | None:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({re.escape(separator)}[0-9]{{3}})+"
    if re.fullmatch(f"[+-]?({whole})({re.escape(point)}[0-9]+)?", text):
        return exact(text.replace(separator, "").replace(point, "."))
    return None
