"""Properties of any file that a runner reads: a loaded file, a job's results, or a built job's class file."""

import struct
from contextlib import suppress

import javaproperties

from configsvc.formats import registry as formats
from configsvc.formats.results import parse
from configsvc.model.problems import Refusal
from configsvc.model.values import Value
from configsvc.model.variables import Variable
from configsvc.runner.talend.class_files import DAMAGE, ClassFile
from configsvc.runner.talend.implicit_load import implicit_load, mentions_elsewhere
from fuzz.workspaces import SECRET


def loaded(data: bytes) -> None:
    """Check that every format returns values or a Refusal, and that no message quotes the file."""
    for format in (None, *formats.READABLE):
        try:
            _, problems = formats.read(
                data, "f", format, variables={name: Variable(f"g.{name}") for name in "ab"}, environment="dev"
            )
        except Refusal as refusal:
            problems = refusal.problems
        assert SECRET not in repr(problems)


def written(data: bytes) -> None:
    """Check that each format reads back what it writes. Each input line is a name and a value."""
    pairs = dict(line.partition("\t")[::2] for line in data.decode(errors="replace").split("\f"))
    texts = {name: text for name, text in pairs.items() if name.isascii() and name.isidentifier()}
    values = {name: Value(Variable(f"g.{name}"), text) for name, text in texts.items()}
    for format in formats.WRITABLE:
        try:
            content = formats.write(format, values, file_name="f.txt")
        except Refusal:
            continue
        loaded = formats.read(content, "f.txt", variables={name: value.variable for name, value in values.items()})[0]
        assert {name: value.reveal() for name, value, _ in loaded} == texts


def results(data: bytes) -> None:
    """Check that a plain value is literal or refused, and that a value that Java stored is read back exactly."""
    text = data.decode(errors="replace")
    try:
        for name, (number, value) in parse(text).items():
            line = text.split("\n")[number - 1]
            assert "#" in text or (name, value) == tuple(part.strip() for part in line.split("=", 1))
    except Refusal as refusal:
        assert SECRET not in repr(refusal.problems)
    assert parse(javaproperties.dumps({"a": text}, timestamp=0))["a"].value == text


def class_file(data: bytes) -> None:
    """Check that a damaged class file raises only the exceptions that callers expect."""
    with suppress(*DAMAGE):
        code = ClassFile(data)
        implicit_load(code)
        mentions_elsewhere(code, "/context.txt")
        for method in code.methods:
            assert sum(1 for _ in code.instructions(method)) <= len(data)


def job_class() -> bytes:
    """Build a class whose implicit load opens a reader on `System.getenv("DIR") + "/context.txt"`."""
    pool: list[bytes] = []

    def constant(tag: int, *parts: bytes) -> bytes:
        pool.append(bytes([tag]) + b"".join(parts))
        return struct.pack(">H", len(pool))

    def text(value: str) -> bytes:
        return constant(1, struct.pack(">H", len(value)), value.encode())

    def method(owner: str, name: str, descriptor: str) -> bytes:
        return constant(10, constant(7, text(owner)), constant(12, text(name), text(descriptor)))

    reader, string, builder = (
        "org/talend/fileprocess/TOSDelimitedReader",
        "Ljava/lang/String;",
        "java/lang/StringBuilder",
    )
    code = b"".join(
        [
            b"\xbb" + constant(7, text(reader)) + b"\x59",
            b"\x13" + constant(8, text("DIR")),
            b"\xb8" + method("java/lang/System", "getenv", f"({string}){string}"),
            b"\x13" + constant(8, text("/context.txt")),
            b"\xb6" + method(builder, "append", f"({string})L{builder};"),
            b"\xb7" + method(reader, "<init>", f"({string})V"),
            b"\x13" + constant(8, text("^([^=]*)=(.*)$")),
        ]
    )
    attribute = text("Code") + struct.pack(">IHHI", len(code) + 8, 4, 1, len(code)) + code
    member = b"\0\1" + text("Implicit_Context_RegexProcess") + text("()V") + b"\0\1" + attribute
    own = constant(7, text("Job"))
    start = b"\xca\xfe\xba\xbe\0\0\0\x34" + struct.pack(">H", len(pool) + 1)
    return start + b"".join(pool) + bytes(2) + own + bytes(6) + b"\0\1" + member + bytes(2)
