"""Column types that give back exactly what they were given, and accept the same values on either database."""

import re
import zlib
from datetime import UTC, datetime, timedelta

from sqlalchemy import BigInteger, Dialect, LargeBinary, Text, TypeDecorator

from configsvc.model.problems import Problem, Refusal

# PostgreSQL has no NUL in text, and UTF-8 has no surrogates. Each is kept as the control SUB and four hex digits.
_UNSTORABLE = re.compile("[\x00\x1a\ud800-\udfff]")
_ESCAPE = re.compile("\x1a([0-9a-f]{4})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Damaged(Exception):
    """A stored value that nothing here could have written. SQLite lets any column hold any type."""


_WRONG_TYPE = "a value is not of its column's type"


class AnyText(TypeDecorator[str]):
    """Any Python string. One that is part of a key has a limit, since PostgreSQL's index entries have one."""

    impl = Text
    cache_ok = True

    def __init__(self, what: str = "", most_bytes: int | None = None) -> None:
        super().__init__()
        self.what = what
        self.most_bytes = most_bytes

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        text = _UNSTORABLE.sub(lambda match: f"\x1a{ord(match[0]):04x}", value)
        if self.most_bytes and len(text.encode()) > self.most_bytes:
            message = f"{self.what} is over the store's limit of {self.most_bytes} bytes."
            raise Refusal(Problem("limit", message, "Use a shorter one."))
        return text

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        try:
            if value is None or "\x1a" not in value:
                return value
        except TypeError:
            raise Damaged(_WRONG_TYPE) from None
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)


class Instant(TypeDecorator[datetime]):
    """Microseconds since 1970, so that no setting of a server or session can shift it. It is read in UTC."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        try:
            return None if value is None else _EPOCH + value * _MICROSECOND
        except (TypeError, OverflowError):
            raise Damaged(_WRONG_TYPE) from None


class Compressed(TypeDecorator[bytes]):
    """Bytes in zlib's format, whose checksum also makes a damaged document fail to be read."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.compress(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        try:
            return None if value is None else zlib.decompress(value)
        except (TypeError, zlib.error):
            raise Damaged("a document fails its checksum") from None
