"""Parse the parts of a Java class file that show what a built job expects: fields, strings and method bytecode."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

LDC, LDC_W, GETSTATIC, GETFIELD, INVOKEVIRTUAL, INVOKESPECIAL, INVOKESTATIC = 18, 19, 178, 180, 182, 183, 184
ALOAD_0, DUP, GOTO, PUTFIELD, INVOKEDYNAMIC, NEW = 42, 89, 167, 181, 186, 187
ASTORES = (58, 75, 76, 77, 78)
DAMAGE = (struct.error, LookupError, ValueError)
"""The exceptions that reading a damaged class can raise."""

_UTF8, _LONG, _DOUBLE, _STRING = 1, 5, 6, 8
_CONSTANT_SIZES = {7: 2, 8: 2, 16: 2, 19: 2, 20: 2, 15: 3, 5: 8, 6: 8} | dict.fromkeys((3, 4, 9, 10, 11, 12, 17, 18), 4)
_STATIC = 8
_IINC, _TABLESWITCH, _LOOKUPSWITCH, _WIDE = 132, 170, 171, 196
_OPERAND_SIZES = (
    dict.fromkeys((16, 18, *range(21, 26), *range(54, 59), 169, 188), 1)
    | dict.fromkeys((17, 19, 20, 132, *range(153, 169), *range(178, 185), 187, 189, 192, 193, 198, 199), 2)
    | {197: 3, 185: 4, 186: 4, 200: 4, 201: 4}
)


class Member(NamedTuple):
    owner: str
    name: str
    descriptor: str


class ClassFile:
    def __init__(self, content: bytes) -> None:
        if not content.startswith(b"\xca\xfe\xba\xbe"):
            raise ValueError
        self._content, self._offset = content, 8
        self._pool = self._read_constants()
        self._read_bytes(2)
        self.name = self.named(self._read_int())
        self._read_bytes(2)
        self._read_bytes(2 * self._read_int())
        self.fields = {name: descriptor for flags, name, descriptor, _ in self._read_members() if not flags & _STATIC}
        """Each instance field's descriptor."""
        self.methods = {
            name + descriptor: found["Code"] for _, name, descriptor, found in self._read_members() if "Code" in found
        }
        self._bootstraps = self._read_attributes().get("BootstrapMethods", b"")
        self.texts = {self._text(index) for index, (tag, _) in self._pool.items() if tag == _UTF8}
        """Every name and string literal in the class."""

    def text_in(self, operation: int, operand: int) -> str | None:
        """Return the string literal that an instruction loads, or the recipe of its string concatenation."""
        if operation == INVOKEDYNAMIC:
            return self.concatenation(operand)
        return self.literal(operand) if operation in (LDC, LDC_W) else None

    def literal(self, index: int) -> str | None:
        return self.named(index) if self._pool[index][0] == _STRING else None

    def named(self, index: int) -> str:
        return self._text(int.from_bytes(self._pool[index][1]))

    def member(self, index: int) -> Member:
        owner, signature = struct.unpack(">HH", self._pool[index][1])
        return Member(self.named(owner), *self._signature(signature))

    def concatenation(self, index: int) -> str | None:
        """Return the recipe of a string concatenation as Java 9 and later compile it, with U+0001 for each operand."""
        position, signature = struct.unpack(">HH", self._pool[index][1])
        if self._signature(signature)[0] != "makeConcatWithConstants":
            return None
        at = 2
        for _ in range(position):
            at += 4 + 2 * struct.unpack_from(">H", self._bootstraps, at + 2)[0]
        count, recipe = struct.unpack_from(">HH", self._bootstraps, at + 2)
        return self.literal(recipe) if count == 1 else None

    def instructions(self, method: str) -> Iterator[tuple[int, int]]:
        """Yield each instruction of a method as its opcode and first operand."""
        attribute = self.methods[method]
        code, at = attribute[8 : 8 + int.from_bytes(attribute[4:8])], 0
        while at < len(code):
            operation, size = code[at], _OPERAND_SIZES.get(code[at], 0)
            if operation == _WIDE:
                yield code[at + 1], int.from_bytes(code[at + 2 : at + 4])
            else:
                yield operation, int.from_bytes(code[at + 1 : at + 1 + min(size, 2)])
            if operation in (_TABLESWITCH, _LOOKUPSWITCH):
                at += 4 - at % 4
                first, second = struct.unpack_from(">ii", code, at + 4)
                at += max(8, 12 + 4 * (second - first + 1) if operation == _TABLESWITCH else 8 + 8 * first)
            elif operation == _WIDE:
                at += 6 if code[at + 1] == _IINC else 4
            else:
                at += 1 + size

    def _signature(self, index: int) -> tuple[str, str]:
        name, descriptor = struct.unpack(">HH", self._pool[index][1])
        return self._text(name), self._text(descriptor)

    def _text(self, index: int) -> str:
        return self._pool[index][1].decode(errors="replace")

    def _read_bytes(self, size: int) -> bytes:
        self._offset += size
        if self._offset > len(self._content):
            raise ValueError
        return self._content[self._offset - size : self._offset]

    def _read_int(self, size: int = 2) -> int:
        return int.from_bytes(self._read_bytes(size))

    def _read_constants(self) -> dict[int, tuple[int, bytes]]:
        pool, index, count = {}, 1, self._read_int()
        while index < count:
            tag = self._read_int(1)
            pool[index] = tag, self._read_bytes(self._read_int() if tag == _UTF8 else _CONSTANT_SIZES[tag])
            index += 2 if tag in (_LONG, _DOUBLE) else 1
        return pool

    def _read_members(self) -> list[tuple[int, str, str, dict[str, bytes]]]:
        return [
            (self._read_int(), self._text(self._read_int()), self._text(self._read_int()), self._read_attributes())
            for _ in range(self._read_int())
        ]

    def _read_attributes(self) -> dict[str, bytes]:
        return {self._text(self._read_int()): self._read_bytes(self._read_int(4)) for _ in range(self._read_int())}
