"""Analyze a Talend job's bytecode to find how it reads, changes and passes on its context variables.

This matters most for tRunJob components, since the values that they pass override a child's own context.
"""

import re
from collections.abc import Iterator

from configsvc.runner.talend import class_files
from configsvc.runner.talend.build import JOB_CLASS, BuiltJob, JobName
from configsvc.runner.talend.class_files import ClassFile

_Instructions = list[tuple[int, int]]

_WHOLE_CONTEXT_LITERALS = ("--context_param ", "--context_param \x01=\x01")
_PARAMETER = re.compile(r"--context_param (\w+)=")
_FIELD_ACCESS = (class_files.ALOAD_0, class_files.GETFIELD, class_files.INVOKESTATIC)
# Talend generates these to load the context, and to transmit all of it.
_GENERATED_CLASS = re.compile(r"\$\d*(ContextProperties|ContextProcessing|ContextProcessor_\w+)$")
_GENERATED_METHOD = re.compile(r"runJobInTOS\(|Implicit_Context_")
_CHANGING_METHOD = re.compile(r"setProperty|(put|load|replace|merge|compute).*")


def _transmits_whole_context(job: BuiltJob) -> bool:
    """Return whether a tRunJob has "Transmit whole context" switched on."""
    return any(text in _WHOLE_CONTEXT_LITERALS for code in job.classes for text in code.texts)


def passes_on(job: BuiltJob, name: str) -> bool:
    """Return whether a tRunJob passes the job's own value of this variable."""
    return _transmits_whole_context(job) or name in _sources(job, name)


def passes_another(job: BuiltJob, name: str) -> bool:
    """Return whether a tRunJob passes any other value under this name."""
    return any(source != name for source in _sources(job, name))


def passed_as_null(job: BuiltJob, tree: list[BuiltJob]) -> set[str]:
    """Return the names that must be left out of the job's context file.

    "Transmit whole context" passes every name in that file, but has values only for the job's own variables.
    """
    if not _transmits_whole_context(job):
        return set()
    return {name for other in tree for name in other.variables if not job.variables.get(name)}


def passed_in_arguments(job: BuiltJob) -> set[str]:
    """Return the variables whose values the job puts on the command line of an independent child process."""
    names: set[str] = set()
    for code in job.classes:
        if not any(_is_child_class(job, text) for text in code.texts):
            continue
        for method in code.methods:
            instructions = list(code.instructions(method))
            texts = {text for step in instructions if (text := code.text_in(*step))}
            has_file = any(text.startswith("--context_file") for text in texts)
            if has_file or not any(_is_child_class(job, text) for text in texts):
                continue
            if not texts.isdisjoint(_WHOLE_CONTEXT_LITERALS):
                names |= job.variables.keys()
            names.update(
                filter(None, (_variable(code, instructions, end) for _, end in _parameters(code, instructions)))
            )
    return names


def assigns(job: BuiltJob, name: str) -> bool:
    """Return whether the job's Java code or a tContextLoad can change the value that it passes under this name."""
    # A variable is passed from its field. Any other name is passed from the properties, whose keys can be computed.
    is_field = bool(job.variables.get(name))
    for code, instructions in _components(job):
        for operation, operand in instructions:
            if operation == (class_files.PUTFIELD if is_field else class_files.INVOKEVIRTUAL):
                member = _context_member(code, operand)
                if member == name if is_field else _CHANGING_METHOD.fullmatch(member):
                    return True
    return False


def uses(job: BuiltJob, name: str) -> bool:
    """Return whether a component reads the variable, other than to pass it on under its own name."""
    getter = f"get{name[:1].upper()}{name[1:]}"
    for code, instructions in _components(job):
        passed = {end for parameter, end in _parameters(code, instructions) if parameter == name}
        texts = [code.text_in(*step) for step in instructions]
        transmits = any(text in _WHOLE_CONTEXT_LITERALS for text in texts)
        for at, (operation, operand) in enumerate(instructions):
            if operation not in (class_files.GETFIELD, class_files.INVOKEVIRTUAL) or at in passed:
                continue
            member = _context_member(code, operand)
            # Older builds transmit each variable in the tRunJob's own method, as put("name", context.name).
            if member == name and not (transmits and name in texts[max(0, at - 4) : at]):
                return True
            if member == getter or (member in ("get", "getProperty") and name in texts[at - 2 : at]):
                return True
    return False


def _components(job: BuiltJob) -> Iterator[tuple[ClassFile, _Instructions]]:
    for code in job.classes:
        if not _GENERATED_CLASS.search(code.name) and any(text.endswith("$ContextProperties") for text in code.texts):
            for method in code.methods:
                if not _GENERATED_METHOD.match(method):
                    yield code, list(code.instructions(method))


def _is_child_class(job: BuiltJob, text: str) -> bool:
    """Return whether the text is a child job's class name in the dotted form that a command line uses."""
    found = None if "/" in text else JOB_CLASS.fullmatch(text)
    return found is not None and JobName.of(found) != job.id


def _sources(job: BuiltJob, name: str) -> Iterator[str | None]:
    """Yield the variable that each parameter of this name is set from, or None if it is any other expression."""
    for code in job.classes:
        if any(text.startswith(f"--context_param {name}=") for text in code.texts):
            for method in code.methods:
                instructions = list(code.instructions(method))
                yield from (
                    _variable(code, instructions, end)
                    for found, end in _parameters(code, instructions)
                    if found == name
                )


def _parameters(code: ClassFile, instructions: _Instructions) -> Iterator[tuple[str, int]]:
    """Yield each parameter's name, and the index of the instruction that ends its value's expression."""
    end = 0
    for at, (operation, operand) in enumerate(instructions):
        # A parameter's value is stored in a local variable just before its argument is made.
        if operation in class_files.ASTORES:
            end = at - 1
        elif found := _PARAMETER.match(code.text_in(operation, operand) or ""):
            yield found[1], end


def _variable(code: ClassFile, instructions: _Instructions, last: int) -> str | None:
    """Return the variable's name if the expression that ends at `last` is just `context.name`."""
    operation, operand = instructions[last]
    if operation != class_files.GETFIELD or not (name := _context_member(code, operand)):
        return None
    before = next((instructions[at][0] for at in range(last, -1, -1) if instructions[at][0] not in _FIELD_ACCESS), None)
    return None if before == class_files.GOTO else name  # After a jump, it is only one branch of a condition.


def _context_member(code: ClassFile, operand: int) -> str:
    """Return the name of a field or method of the context class, or an empty string for any other class."""
    member = code.member(operand)
    return member.name if member.owner.endswith("$ContextProperties") else ""
