"""What a job's components do with its context variables, as its compiled code has it.

That matters most for its tRunJobs, since what they pass beats a child's own context.
"""

import re
from collections.abc import Iterator

from configsvc.runner.talend import class_files
from configsvc.runner.talend.build import JOB_CLASS, BuiltJob, JobName
from configsvc.runner.talend.class_files import ClassFile

Steps = list[tuple[int, int]]

_EVERY_NAME = ("--context_param ", "--context_param \x01=\x01")
_PARAMETER = re.compile(r"--context_param (\w+)=")
_REACHING_A_FIELD = (class_files.ALOAD_0, class_files.GETFIELD, class_files.INVOKESTATIC)
# Talend generates these to load the context, and to transmit all of it.
_GENERATED_CLASS = re.compile(r"\$\d*(ContextProperties|ContextProcessing|ContextProcessor_\w+)$")
_GENERATED_METHOD = re.compile(r"runJobInTOS\(|Implicit_Context_")
_CHANGING_METHOD = re.compile(r"setProperty|(put|load|replace|merge|compute).*")


def passes_everything(job: BuiltJob) -> bool:
    """Whether a tRunJob has "Transmit whole context"."""
    return any(text in _EVERY_NAME for code in job.classes for text in code.texts)


def passes_on(job: BuiltJob, name: str) -> bool:
    """Whether a tRunJob passes the job's own value of this name."""
    return passes_everything(job) or name in _sources(job, name)


def passes_another(job: BuiltJob, name: str) -> bool:
    """Whether a tRunJob passes anything else under this name."""
    return any(source != name for source in _sources(job, name))


def passed_as_null(job: BuiltJob, tree: list[BuiltJob]) -> set[str]:
    """The names that must stay out of its context file.

    "Transmit whole context" passes every name in that file, but has values only for the job's own variables.
    """
    if not passes_everything(job):
        return set()
    return {name for other in tree for name in other.variables if not job.variables.get(name)}


def passed_in_arguments(job: BuiltJob) -> set[str]:
    """The variables whose values it puts into the command line of a child that runs in a process of its own."""
    names: set[str] = set()
    for code in job.classes:
        if not any(_names_a_child(job, text) for text in code.texts):
            continue
        for method in code.methods:
            steps = list(code.instructions(method))
            texts = {text for step in steps if (text := code.text_in(*step))}
            has_file = any(text.startswith("--context_file") for text in texts)
            if has_file or not any(_names_a_child(job, text) for text in texts):
                continue
            if not texts.isdisjoint(_EVERY_NAME):
                names |= job.variables.keys()
            names.update(filter(None, (_variable(code, steps, end) for _, end in _parameters(code, steps))))
    return names


def assigns(job: BuiltJob, name: str) -> bool:
    """Whether its Java or a tContextLoad can change what it passes under this name."""
    # A variable is passed from its field. Any other name is passed from the properties, whose keys can be computed.
    is_field = bool(job.variables.get(name))
    for code, steps in _components(job):
        for operation, operand in steps:
            if operation == (class_files.PUTFIELD if is_field else class_files.INVOKEVIRTUAL):
                member = _context_member(code, operand)
                if member == name if is_field else _CHANGING_METHOD.fullmatch(member):
                    return True
    return False


def uses(job: BuiltJob, name: str) -> bool:
    """Whether a component reads the variable, other than to pass it on under its own name."""
    getter = f"get{name[:1].upper()}{name[1:]}"
    for code, steps in _components(job):
        passed = {end for parameter, end in _parameters(code, steps) if parameter == name}
        texts = [code.text_in(*step) for step in steps]
        transmits = any(text in _EVERY_NAME for text in texts)
        for at, (operation, operand) in enumerate(steps):
            if operation not in (class_files.GETFIELD, class_files.INVOKEVIRTUAL) or at in passed:
                continue
            member = _context_member(code, operand)
            # Older builds transmit each variable in the tRunJob's own method, as put("name", context.name).
            if member == name and not (transmits and name in texts[max(0, at - 4) : at]):
                return True
            if member == getter or (member in ("get", "getProperty") and name in texts[at - 2 : at]):
                return True
    return False


def _components(job: BuiltJob) -> Iterator[tuple[ClassFile, Steps]]:
    for code in job.classes:
        if not _GENERATED_CLASS.search(code.name) and any(text.endswith("$ContextProperties") for text in code.texts):
            for method in code.methods:
                if not _GENERATED_METHOD.match(method):
                    yield code, list(code.instructions(method))


def _names_a_child(job: BuiltJob, text: str) -> bool:
    """Whether it is a child's class as a command line spells it, with dots."""
    found = None if "/" in text else JOB_CLASS.fullmatch(text)
    return found is not None and JobName.of(found) != job.id


def _sources(job: BuiltJob, name: str) -> Iterator[str | None]:
    """For each parameter of this name, the variable that it is given, or None for any other expression."""
    for code in job.classes:
        if any(text.startswith(f"--context_param {name}=") for text in code.texts):
            for method in code.methods:
                steps = list(code.instructions(method))
                yield from (_variable(code, steps, end) for found, end in _parameters(code, steps) if found == name)


def _parameters(code: ClassFile, steps: Steps) -> Iterator[tuple[str, int]]:
    """Each parameter's name, and where the expression for its value ends."""
    end = 0
    for at, (operation, operand) in enumerate(steps):
        # A parameter's value is stored in a local variable just before its argument is made.
        if operation in class_files.ASTORES:
            end = at - 1
        elif found := _PARAMETER.match(code.text_in(operation, operand) or ""):
            yield found[1], end


def _variable(code: ClassFile, steps: Steps, last: int) -> str | None:
    """The name, if the expression that ends here is just `context.name`."""
    operation, operand = steps[last]
    if operation != class_files.GETFIELD or not (name := _context_member(code, operand)):
        return None
    before = next((steps[at][0] for at in range(last, -1, -1) if steps[at][0] not in _REACHING_A_FIELD), None)
    return None if before == class_files.GOTO else name  # A jump makes it one of two branches.


def _context_member(code: ClassFile, operand: int) -> str:
    """The name of a field or method of the context, or empty text for one of any other class."""
    member = code.member(operand)
    return member.name if member.owner.endswith("$ContextProperties") else ""
