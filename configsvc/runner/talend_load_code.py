"""A job's implicit load as its compiled code has it: where the file's path comes from, and how its lines are split."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.runner import class_files as java
from configsvc.runner.class_files import ClassFile, Member

TEXT, VARIABLE, OS_VARIABLE = "text", "variable", "OS variable"
_METHOD = re.compile(r"Implicit_Context_(\w+)Process\(")
_READER = "org/talend/fileprocess/TOSDelimitedReader"
_BUILDERS = ("java/lang/StringBuilder", "java/lang/StringBuffer")
_PUSHES_A_NUMBER = {*range(2, 9), 21, *range(26, 30)}
_LINE = re.compile(r"\^\(\[\^(.+)\]\*\)\1\(\.\*\)\$")


class Term(NamedTuple):
    kind: str
    text: str


Sum = tuple[Term, ...]


class ImplicitLoad(NamedTuple):
    from_file: bool
    path: Sum | None = None
    """None where Java computes it in another way than by adding."""
    separator: str | None = None
    encoding: str | None = None


def implicit_load(code: ClassFile) -> ImplicitLoad | None:
    methods = {found[1]: method for method in code.methods if (found := _METHOD.match(method))}
    if "Regex" not in methods:
        return ImplicitLoad(from_file=False) if methods else None
    steps = code.instructions(methods["Regex"])
    opened = any(operation == java.NEW and code.named(operand) == _READER for operation, operand in steps)
    arguments = _arguments(code, steps) if opened else None
    if not arguments:
        return ImplicitLoad(True)
    separator = next(filter(None, map(_separator, _literals(code, methods["Regex"]))), None)
    return ImplicitLoad(True, arguments[0] or None, separator, _plain(arguments[1]) if arguments[1:] else None)


def mentions_elsewhere(code: ClassFile, text: str) -> bool:
    """Whether the job has this literal outside its implicit load."""
    others = (method for method in code.methods if not _METHOD.match(method))
    return text in code.texts and any(text in _literals(code, method) for method in others)


def _literals(code: ClassFile, method: str) -> Iterator[str]:
    return filter(None, (code.text_in(*step) for step in code.instructions(method)))


def _separator(literal: str) -> str | None:
    pattern = found[1] if (found := _LINE.fullmatch(literal)) else ""
    if not re.fullmatch(r"(?:[^][\\.|?*+(){}^$]|\\[\Wt])+", pattern):
        return None
    return re.sub(r"\\(.)", lambda escape: escape[1].replace("t", "\t"), pattern)


def _plain(terms: Sum) -> str | None:
    return terms[0].text if len(terms) == 1 and terms[0].kind == TEXT else None


def _arguments(code: ClassFile, steps: Iterator[tuple[int, int]]) -> list[Sum] | None:
    """What the reader is made with. On the stack, whatever is no text is an empty sum."""
    stack: list[Sum] = []
    for operation, operand in steps:
        if operation == java.DUP:
            continue
        if operation in (java.LDC, java.LDC_W) and (text := code.literal(operand)) is not None:
            stack.append((Term(TEXT, text),))
        elif operation in (java.ALOAD_0, java.NEW) or operation in _PUSHES_A_NUMBER:
            stack.append(())
        elif operation == java.INVOKEDYNAMIC and (recipe := code.concatenation(operand)):
            parts = [
                stack.pop() if part == "\x01" else (Term(TEXT, part),)
                for part in re.findall("\x01|[^\x01]+", recipe)[::-1]
            ]
            if not all(parts):
                return None
            stack.append(tuple(term for part in parts[::-1] for term in part))
        elif operation in (java.GETSTATIC, java.GETFIELD, java.INVOKEVIRTUAL, java.INVOKESPECIAL, java.INVOKESTATIC):
            member = code.member(operand)
            if member.owner == _READER:
                return stack
            if not _apply(member, stack):
                return None
        else:
            return None
    return None


def _apply(member: Member, stack: list[Sum]) -> bool:
    """False for a field or method whose effect is not known."""
    owner, name, descriptor = member
    top = _plain(stack[-1]) if stack else None
    takes_text = descriptor == "(Ljava/lang/String;)Ljava/lang/String;"
    if owner in _BUILDERS and name in ("<init>", "append", "toString"):
        if not descriptor.startswith("()"):
            if not stack[-1]:
                return False
            stack[-2:] = [stack[-2] + stack[-1]]
    elif owner.endswith("$ContextProperties") and name == "getProperty" and takes_text and top:
        stack[-2:] = [(Term(VARIABLE, top),)]
    elif owner.endswith("$ContextProperties") and descriptor == "Ljava/lang/String;":
        stack[-1] = (Term(VARIABLE, name),)
    elif (owner, name) == ("java/lang/System", "getenv") and takes_text and top:
        stack[-1] = (Term(OS_VARIABLE, top),)
    elif (owner, name, top) == ("java/lang/System", "getProperty", "file.separator") and takes_text:
        stack[-1] = (Term(TEXT, "/"),)
    elif (owner, name) == ("java/io/File", "separator"):
        stack.append((Term(TEXT, "/"),))
    else:
        return name == "context" or (owner, name) == ("java/lang/String", "valueOf")
    return True
