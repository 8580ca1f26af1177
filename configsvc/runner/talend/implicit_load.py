"""Stop a Talend job's implicit context load from overriding the validated values.

The load's path, separator and encoding are read from the job's bytecode. Where the path allows it, the load is
redirected to a private file. Otherwise the file that it reads must agree with the context.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.talend import implicit_load as talend
from configsvc.model.encoding import unicode_encoding
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.runner.launchers import link_entries, read, write
from configsvc.runner.talend import class_files as java
from configsvc.runner.talend.build import BuiltJob
from configsvc.runner.talend.child_jobs import assigns, passed_as_null, passes_another, passes_on, uses
from configsvc.runner.talend.class_files import ClassFile, Member

_TEXT, VARIABLE, OS_VARIABLE = "text", "variable", "OS variable"
_METHOD = re.compile(r"Implicit_Context_(\w+)Process\(")
_READER = "org/talend/fileprocess/TOSDelimitedReader"
_BUILDERS = ("java/lang/StringBuilder", "java/lang/StringBuffer")
_PUSHES_A_NUMBER = {*range(2, 9), 21, *range(26, 30)}
_LINE = re.compile(r"\^\(\[\^(.+)\]\*\)\1\(\.\*\)\$")
Texts = Mapping[str, str | None]
"""A job's values in Talend's text form."""
_REBUILD_HINT = "Build the job with that path in a context variable, or without the implicit load."
_LIKE_ASCII = re.compile(r"ISO-?8859.*|UTF-?8|(US-)?ASCII|(windows-|cp)125\d", re.IGNORECASE)
_MAX_BYTES = 16 * 2**20


class Term(NamedTuple):
    """One part of a concatenated path: a literal, or the name of a variable or OS variable."""

    kind: str
    text: str


_Concatenation = tuple[Term, ...]


class _LoadSettings(NamedTuple):
    from_file: bool
    path: _Concatenation | None = None
    """None if the path is computed by anything other than string concatenation."""
    separator: str | None = None
    encoding: str | None = None


def implicit_load(code: ClassFile) -> _LoadSettings | None:
    """Return the settings of the job's implicit load, or None if it has none."""
    methods = {found[1]: method for method in code.methods if (found := _METHOD.match(method))}
    if "Regex" not in methods:
        return _LoadSettings(from_file=False) if methods else None
    steps = code.instructions(methods["Regex"])
    opened = any(operation == java.NEW and code.named(operand) == _READER for operation, operand in steps)
    arguments = _arguments(code, steps) if opened else None
    if not arguments:
        return _LoadSettings(True)
    separator = next(filter(None, map(_separator, _literals(code, methods["Regex"]))), None)
    return _LoadSettings(True, arguments[0] or None, separator, _literal_text(arguments[1]) if arguments[1:] else None)


def mentions_elsewhere(code: ClassFile, text: str) -> bool:
    """Return whether the job uses this string literal outside its implicit load."""
    others = (method for method in code.methods if not _METHOD.match(method))
    return text in code.texts and any(text in _literals(code, method) for method in others)


def _literals(code: ClassFile, method: str) -> Iterator[str]:
    return filter(None, (code.text_in(*step) for step in code.instructions(method)))


def _separator(literal: str) -> str | None:
    pattern = found[1] if (found := _LINE.fullmatch(literal)) else ""
    if not re.fullmatch(r"(?:[^][\\.|?*+(){}^$]|\\[\Wt])+", pattern):
        return None
    return re.sub(r"\\(.)", lambda escape: escape[1].replace("t", "\t"), pattern)


def _literal_text(terms: _Concatenation) -> str | None:
    return terms[0].text if len(terms) == 1 and terms[0].kind == _TEXT else None


def _arguments(code: ClassFile, steps: Iterator[tuple[int, int]]) -> list[_Concatenation] | None:
    """Evaluate the arguments of the file reader's constructor. A value that is not a string is an empty tuple."""
    stack: list[_Concatenation] = []
    for operation, operand in steps:
        if operation == java.DUP:
            continue
        if operation in (java.LDC, java.LDC_W) and (text := code.literal(operand)) is not None:
            stack.append((Term(_TEXT, text),))
        elif operation in (java.ALOAD_0, java.NEW) or operation in _PUSHES_A_NUMBER:
            stack.append(())
        elif operation == java.INVOKEDYNAMIC and (recipe := code.concatenation(operand)):
            parts = [
                stack.pop() if part == "\x01" else (Term(_TEXT, part),)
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


def _apply(member: Member, stack: list[_Concatenation]) -> bool:
    """Apply a field access or method call to the stack. Return False if its effect is unknown."""
    owner, name, descriptor = member
    top = _literal_text(stack[-1]) if stack else None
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
        stack[-1] = (Term(_TEXT, "/"),)
    elif (owner, name) == ("java/io/File", "separator"):
        stack.append((Term(_TEXT, "/"),))
    else:
        return name == "context" or (owner, name) == ("java/lang/String", "valueOf")
    return True


class _Load(NamedTuple):
    job: BuiltJob
    texts: Texts
    settings: _LoadSettings
    path: _Concatenation


class ImplicitLoads:
    """The implicit loads of all the jobs in a build, grouped by the first term of their path."""

    def __init__(self, jobs: list[tuple[BuiltJob, Texts]], folder: Path, environ: Mapping[str, str]) -> None:
        self._jobs, self._folder, self._environ = jobs, folder, environ
        self._by_start: dict[Term, list[_Load]] = {}
        for job, texts in jobs:
            if settings := implicit_load(job.classes[0]):
                load = _Load(job, texts, settings, _path(job, settings))
                self._by_start.setdefault(load.path[0], []).append(load)

    def redirect(self, private: Path) -> dict[Term, str]:
        """Write the private files, and return the values of the variables and OS variables that point to them."""
        redirects = {
            start: self._write_private_files(start, loads, private / str(number))
            for number, (start, loads) in enumerate(self._by_start.items())
            if self._can_redirect(start, loads)
        }
        for start, loads in self._by_start.items():
            for load in loads:
                if start not in redirects:
                    self._refuse_disagreement(load, redirects)
                for term in load.path:
                    if term.kind == VARIABLE:
                        self._refuse_passed_path(load, term.text, is_redirected=term in redirects)
        return redirects

    def needs_redirect(self, job: BuiltJob, start: Term) -> bool:
        """Return whether the job needs this variable redirected, for its own load or to pass it to a child."""
        return any(load.job is job for load in self._by_start[start]) or passes_on(job, start.text)

    def _refuse_passed_path(self, load: _Load, name: str, is_redirected: bool) -> None:
        """Refuse a parent that passes a different path: its value wins, so the child would read an unchecked file."""
        receivers = [load.job.id]
        for receiver in receivers:
            for parent, texts in self._jobs:
                if receiver not in parent.children:
                    continue
                passes_own_value = bool(parent.variables.get(name)) and passes_on(parent, name)
                start = f'"{parent.id.name}" passes {name} to a child, and the implicit load of "{load.job.id.name}"'
                message = f"{start} would then read a file that could override anything."
                if passes_another(parent, name):
                    hint = f"Build it without that parameter in its tRunJob, or with context.{name} as its value."
                    raise Refusal(Problem("implicit-load", message, hint))
                if passes_on(parent, name) and assigns(parent, name):
                    cause = f'"{parent.id.name}" can change {name} in Java or in a tContextLoad.'
                    hint = "Build the child without the implicit load: ctx gives it its context."
                    raise Refusal(Problem("implicit-load", f"{cause} {message}", hint))
                if passes_own_value and not is_redirected and texts.get(name) != load.texts.get(name):
                    raise Refusal(Problem("implicit-load", message, f"Give {name} the same value in both jobs."))
                if passes_own_value and parent.id not in receivers:
                    receivers.append(parent.id)

    def _can_redirect(self, start: Term, loads: list[_Load]) -> bool:
        """Return whether the loads can be redirected without sending anything else that the job does to that folder."""
        suffixes = [self._text(load, load.path[1:]) for load in loads]
        later = {term for found in self._by_start.values() for load in found for term in load.path[1:]}
        if start.kind == _TEXT or start in later or any(".." in re.split(r"[/\\]", suffix) for suffix in suffixes):
            return False
        is_restored = start.text in self._lines(loads[0])
        if not any(suffixes):
            return start.kind == OS_VARIABLE or is_restored or not self._is_used(start)
        if start.kind == OS_VARIABLE:
            classes = (code for job, _ in self._jobs for code in job.classes)
            return all(suffixes) and not any(mentions_elsewhere(code, start.text) for code in classes)
        return is_restored

    def _is_used(self, start: Term) -> bool:
        """Return whether a component would read the private path instead of the variable's value."""
        name = start.text
        return any(texts.get(name) and self.needs_redirect(job, start) and uses(job, name) for job, texts in self._jobs)

    def _write_private_files(self, start: Term, loads: list[_Load], folder: Path) -> str:
        suffixes = {self._text(load, load.path[1:]): load for load in loads}
        target = f"{folder}/" if any(suffixes) else str(folder / "context.txt")
        files = {Path(target + suffix): load for suffix, load in suffixes.items()}
        for file, load in files.items():
            write(file, "".join(self._lines(load).values()).encode())
        if start.kind == OS_VARIABLE and any(suffixes) and (original := self._environ.get(start.text)):
            # The programs that the job starts inherit the variable, and may look there for other files.
            for inner in {parent for file in files for parent in file.relative_to(folder).parents}:
                link_entries(self._folder / original / inner, folder / inner)
        return target

    def _lines(self, load: _Load) -> dict[str, str]:
        """Return the lines for the private file, which restore a redirected variable's own value.

        Values that the file cannot hold come from the class path. In a job tree the file is empty, since a child's load
        would undo what its parent passes.
        """
        separator, lines = load.settings.separator, {}
        if len(self._jobs) == 1 and separator and _LIKE_ASCII.fullmatch(load.settings.encoding or ""):
            writer = talend.writer(separator)
            for name, text in load.texts.items():
                try:
                    if text and text.isascii() and not _differs(load, name, text):
                        lines[name] = writer.entry(writer.name(name), text)
                except BadValue:
                    continue
        return lines

    def _text(self, load: _Load, terms: _Concatenation) -> str:
        sources: dict[str, Texts] = {VARIABLE: load.texts, OS_VARIABLE: self._environ}
        texts = (text if kind == _TEXT else sources[kind].get(text) for kind, text in terms)
        return "".join("null" if text is None else text for text in texts)

    def _refuse_disagreement(self, load: _Load, redirects: Mapping[Term, str]) -> None:
        """Refuse a load that cannot be redirected if its file would change any value."""
        file, settings = self._folder / self._text(load, load.path), load.settings
        shown = " + ".join(text if kind == _TEXT else f"the {kind} {text}" for kind, text in load.path)
        start = f'The implicit load of "{load.job.id.name}" reads {shown}, which ctx cannot replace.'
        if not os.path.isfile(file):
            message = f"{start} The file is missing, so the job would run and then fail."
            raise Refusal(Problem("implicit-load", message, f"Create it empty. Or: {_REBUILD_HINT}"))
        loaded = _parse_like_job(read(file, _MAX_BYTES), settings)
        if loaded is None:
            message = f"{start} Its separator or encoding is not recognized, so ctx cannot tell what it would override."
            raise Refusal(Problem("implicit-load", message, f"Empty the file. Or: {_REBUILD_HINT}"))
        # Values that the job passes on would also replace a child's value, or the path to a child's private file.
        passed = {term.text for term in redirects if term.kind == VARIABLE and passes_on(load.job, term.text)}
        child_names = passed_as_null(load.job, [job for job, _ in self._jobs])
        for_children = {
            name
            for job, texts in self._jobs
            for name in child_names & loaded.keys() & job.variables.keys()
            if _differs(load._replace(job=job, texts=texts), name, loaded[name])
        }
        if reaching := sorted(for_children | (passed & loaded.keys())):
            message = f"{start} It would set {', '.join(reaching)}, which the job passes to a child."
            raise Refusal(Problem("implicit-load", message, f"Remove those lines. Or: {_REBUILD_HINT}"))
        if overridden := sorted(name for name, text in loaded.items() if _differs(load, name, text)):
            message = f"{start} It would override {', '.join(overridden)}."
            hint = f"Remove those lines, or name the file in the job's `load:`. Or: {_REBUILD_HINT}"
            raise Refusal(Problem("implicit-load", message, hint))


def _path(job: BuiltJob, settings: _LoadSettings) -> _Concatenation:
    if not settings.from_file:
        message = f'The implicit load of "{job.id.name}" reads a database table, which would override the context.'
        raise Refusal(Problem("implicit-load", message, "Build the job without it, or start it without ctx."))
    if not settings.path:
        message = f'The implicit load of "{job.id.name}" reads a path that Java computes, and could override anything.'
        raise Refusal(Problem("implicit-load", message, _REBUILD_HINT))
    return settings.path


def _parse_like_job(content: bytes, settings: _LoadSettings) -> dict[str, str] | None:
    if not content.strip():
        return {}
    if not (settings.separator and settings.encoding) or b"\0" in content:
        return None
    try:
        # Decode with the job's own encoding, even if it is wrong, since that decides what the job gets.
        mark, codec = unicode_encoding(content)
        text = content.decode("utf-8-sig" if mark and codec == "utf-8" else settings.encoding, "replace")
    except LookupError:
        return None
    pairs = (line.partition(settings.separator) for line in re.split("[\r\n]", text))
    return {name.strip(): value for name, found, value in pairs if found}


def _differs(load: _Load, name: str, text: str) -> bool:
    if name not in load.texts:
        return False
    kind, ours = load.job.variables.get(name), load.texts[name]
    if kind == "Boolean":
        return (text.lower() == "true") != ((ours or "").lower() in ("true", "1"))
    if kind == "Date" and ";" in text:  # A load does not accept a date pattern with the value.
        return True
    return text != ours and not (text == "" and kind not in (None, "", "String", "Object", "Character"))
