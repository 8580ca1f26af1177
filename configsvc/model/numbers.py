"""Parse numbers in the formats that people use. An ambiguous number is refused."""

import re
from decimal import Decimal, InvalidOperation

from configsvc.model import limits
from configsvc.model.problems import BadValue

THOUSANDS = (",", ".", " ", "'", "_")

_LOOK_ALIKES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\u2212": "-"})
_PLAIN = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)"


def exact(digits: str) -> Decimal:
    """Parse a number in plain or exponent notation. Raises BadValue if it has too many digits when written in full."""
    try:
        number = Decimal(digits)
        whole, decimals = max(number.adjusted() + 1, 1), max(-int(number.as_tuple().exponent), 0)
        if whole + decimals <= limits.NUMBER_DIGITS:
            return number
    except InvalidOperation:  # The exponent alone is too large for a Decimal.
        pass
    raise BadValue("limit", f"The number is over the limit of {limits.NUMBER_DIGITS:,} digits.", "Use a string.")


def read_decimal(text: str, thousands: str | None) -> Decimal | None:
    """Parse a decimal number, or return None. A single point is the decimal point unless `thousands` is a point."""
    if thousands != "." and re.fullmatch(_PLAIN + "([eE][+-]?[0-9]+)?", text):
        return exact(text)
    return _parse_unambiguous(text, thousands)


def read_int(text: str, thousands: str | None) -> int | None:
    """Parse a whole number, or return None. Exponents are not accepted, because spreadsheets round such numbers."""
    if thousands and (other := re.fullmatch("[+-]?[1-9][0-9]{0,2}([.,])000", text)) and other[1] != thousands:
        # Nobody writes a whole number with three decimals: this comes from a locale with the other separator.
        message = f'"{other[1]}" seems to mark thousands here, but the schema says thousands: "{thousands}".'
        raise BadValue("ambiguous-number", message, "Write the number without it.")
    number = exact(text) if re.fullmatch("[+-]?[0-9]+", text) else _parse_unambiguous(text, thousands)
    return int(number) if number is not None and number == number.to_integral_value() else None


def _parse_unambiguous(text: str, thousands: str | None) -> Decimal | None:
    text = text.translate(_LOOK_ALIKES)
    candidates = {
        number
        for separator in ([thousands] if thousands else THOUSANDS)
        for point in ".,"
        if point != separator and (number := _parse_with(text, separator, point)) is not None
    }
    if len(candidates) > 1:
        raise BadValue(
            "ambiguous-number",
            "The separator could mark thousands or decimals.",
            'Write the number without it, or give the mark for thousands in the schema: thousands: "," or ".".',
        )
    return next(iter(candidates), None)


def _parse_with(text: str, separator: str, point: str) -> Decimal | None:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({re.escape(separator)}[0-9]{{3}})+"
    if re.fullmatch(f"[+-]?({whole})({re.escape(point)}[0-9]+)?", text):
        return exact(text.replace(separator, "").replace(point, "."))
    return None
