"""A context for kitchen and pan: a private kettle.properties, and `-param` for the names that the file declares.

A declared parameter hides kettle.properties, and a `-param` that is not declared is dropped without a word.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from configsvc.formats import properties
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal, suggest
from configsvc.runner.flow_values import FlowValues, job_names, parameters_of
from configsvc.runner.launch import Job, Launch
from configsvc.runner.launchers import launcher_of, link_entries, read, refuse_odd_folder, system_properties, write

_FILE = re.compile(r"(?:--?|/)file(?:[=:](.*))?", re.IGNORECASE | re.DOTALL)
_PARAMETER = re.compile(r"(?:--?|/)param(?:[=:]([^=]*)(=.*)?)?", re.IGNORECASE | re.DOTALL)
_PROPERTIES = "kettle.properties"


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    return job_names(str(_file(command)[1]))


def deliver(job: Job, options: WriteOptions) -> Launch:
    refuse_odd_folder(job.private, r"\s", "Kettle's launcher")
    launcher = launcher_of(job.command, job.environ)
    for own in (launcher.with_name(_PROPERTIES), launcher.resolve().with_name(_PROPERTIES)):
        if own.exists():
            message = "Kettle would read this file in its install folder, and none of the context."
            raise Refusal(
                Problem("overriding-file", message, "Move it to ~/.kettle/, where ctx keeps its entries.", str(own))
            )
    place, file = _file(job.command)
    declared, values = parameters_of(file), FlowValues("kettle", job.context.values, options)
    java = system_properties(job.environ, "OPT", "PENTAHO_DI_JAVA_OPTIONS")
    values.refuse_defaults(declared, file)
    values.refuse_properties({name: found for name, found in java.items() if name not in declared})
    _check_given(job.command, list(declared), values, file)
    arguments = [f"-param:{values.argument(name)}" for name in declared if name in values.values and values.texts[name]]
    if values.problems:
        raise Refusal(*values.problems)

    home = job.environ.get("KETTLE_HOME") or java.get("KETTLE_HOME", ("",))[0] or job.environ.get("HOME") or Path.home()
    # Kettle runs in its install folder, so that is where a relative home starts.
    theirs, ours = launcher.parent / home / ".kettle", job.private / ".kettle"
    entries, entry = {**_entries(theirs / _PROPERTIES), **values.texts}, properties.writer().entry
    write(ours / _PROPERTIES, "".join(entry(name, text) for name, text in entries.items() if text is not None).encode())
    link_entries(theirs, ours)
    command = (*job.command[: place.start], f"-file={file}", *arguments, *job.command[place.stop :])
    return Launch(command, {**job.environ, "KETTLE_HOME": str(job.private)}, values.warnings)


def _file(command: Sequence[str]) -> tuple[range, Path]:
    """The words that name it, and its absolute path."""
    for at, word in enumerate(command):
        if found := _FILE.fullmatch(word):
            name = found[1] or "".join(command[at + 1 : at + 2])
            return range(at, at + (1 if found[1] else 2)), Path(name.removeprefix("file://")).absolute()
    message = "The command has no -file, so ctx cannot see which parameters are declared."
    raise Refusal(
        Problem("unknown-launcher", message, "Give -file=JOB.kjb. A job in a repository needs exporting first.")
    )


def _check_given(command: Sequence[str], declared: list[str], values: FlowValues, file: Path) -> None:
    for found in filter(None, map(_PARAMETER.fullmatch, command)):
        if not found[2]:
            message = "A -param has no =, so Kettle would ignore the options after it."
            values.problems.append(Problem("bad-argument", message, "Write it as one argument: -param:NAME=VALUE."))
        elif found[1] in values.values:
            values.refuse_argument(found[1], "-param")
        elif found[1] not in declared:
            message = f"It declares no parameter {found[1]}, so Kettle would drop the command's -param."
            values.problems.append(Problem("bad-argument", message, suggest(found[1], declared), str(file)))


def _entries(file: Path) -> dict[str, str]:
    """The user's own, exactly as Kettle reads them: in ISO-8859-1."""
    if not file.exists():
        return {}
    import javaproperties

    try:
        return javaproperties.loads(read(file, 2**20))
    except javaproperties.InvalidUEscapeError:
        hint = "Double each backslash that is meant as one, as in a Windows path."
        raise Refusal(Problem("bad-line", "Expected four hexadecimal digits after \\u.", hint, str(file))) from None
