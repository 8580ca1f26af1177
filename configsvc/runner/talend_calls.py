"""What a job's tRunJobs pass to its children, as its compiled code has it. That beats a child's own context."""

import re
from collections.abc import Iterator

from configsvc.runner import class_files
from configsvc.runner.class_files import ClassFile
from configsvc.runner.talend_build import BuiltJob

_EVERY_NAME = ("--context_param ", "--context_param \x01=\x01")
_REACHING_A_FIELD = (class_files.ALOAD_0, class_files.GETFIELD, class_files.INVOKESTATIC)


def passes_everything(job: BuiltJob) -> bool:
    """Whether one has "Transmit whole context"."""
    return any(text in _EVERY_NAME for code in job.classes for text in code.texts)


def passes_on(job: BuiltJob, name: str) -> bool:
    """Whether one passes the job's own value of this name."""
    return passes_everything(job) or name in _sources(job, name)


def passes_another(job: BuiltJob, name: str) -> bool:
    """Whether one passes anything else under this name."""
    return any(source != name for source in _sources(job, name))


def passed_as_null(job: BuiltJob, tree: list[BuiltJob]) -> set[str]:
    """The names that must stay out of its context file.

    "Transmit whole context" passes every name in that file, but has values only for the job's own variables.
    """
    if not passes_everything(job):
        return set()
    return {name for other in tree for name in other.variables if not job.variables.get(name)}


def _sources(job: BuiltJob, name: str) -> Iterator[str | None]:
    """For each parameter of this name, the variable that it is given, or None for any other expression."""
    parameter = re.compile(f"--context_param {re.escape(name)}=")
    for code in job.classes:
        if not any(map(parameter.match, code.texts)):
            continue
        for method in code.methods:
            # A parameter's value is stored in a local variable just before its argument is made.
            stored, steps = None, list(code.instructions(method))
            for at, (operation, operand) in enumerate(steps):
                if operation in class_files.ASTORES:
                    stored = _variable(code, steps, at - 1)
                elif parameter.match(code.text_in(operation, operand) or ""):
                    yield stored


def _variable(code: ClassFile, steps: list[tuple[int, int]], last: int) -> str | None:
    """The name, if the expression that ends here is just `context.name`."""
    operation, operand = steps[last]
    if operation != class_files.GETFIELD or not code.member(operand).owner.endswith("$ContextProperties"):
        return None
    before = next((steps[at][0] for at in range(last, -1, -1) if steps[at][0] not in _REACHING_A_FIELD), None)
    return None if before == class_files.GOTO else code.member(operand).name  # A jump makes it one of two branches.
