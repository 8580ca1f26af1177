"""Read a Talend build without running it: its launcher script, and the jobs in its compiled classes.

The classes are used because every build has them and they cannot be out of date.
"""

import os
import re
import shlex
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.talend.properties import names_in
from configsvc.model.problems import Problem, Refusal
from configsvc.runner.launchers import MAX_FILE_BYTES, accessing, launcher_of, read, script_lines
from configsvc.runner.talend.class_files import DAMAGE, ClassFile

JOB_CLASS = re.compile(r"(?<![\w./])(\w+)[./](\w+?)(_\d+_\d+)[./]((?i:\2))(?![\w$./;])")
"""Matches a job's class. The groups are the project, the name in lower case, the version and the name."""
_FORWARDS = {".bat": ("%*",), ".cmd": ("%*",), ".ps1": ("$args", "@args")}
"""How each kind of Windows launcher forwards its arguments. The %* in a .ps1 of Talend 7.2 forwards nothing."""
_SHELL_FORWARDS = ("$@", "${@}", "$*")
_OWN_FOLDER = re.compile(r"\$\{?ROOT_PATH\}?|%cd%")
_DROPS_OPTIONS = re.compile(
    r"\bJAVA_TOOL_OPTIONS *=(?!.*[$%]\{?(env:)?JAVA_TOOL_OPTIONS)"
    r"|(\bunset|\s-u|\bRemove-Item)\b.*\bJAVA_TOOL_OPTIONS|\benv -i?\s",
    re.IGNORECASE,
)
_OWN_JAR = re.compile(r"\w+_\d+_\d+\.jar|(system-?)?routines\.jar", re.IGNORECASE)
_PASSWORD_ROUTINE = "routines/system/PasswordEncryptUtil.class"
_ENVIRONMENT = re.compile(r"(?:^|\s)--context=([^\s\x01]+)")
_Files = dict[str, Callable[[], bytes]]
"""A function that reads each file, by the file's name on the class path."""


class JobName(NamedTuple):
    project: str
    package: str
    """The Java package as a path, such as `project/job_0_1`."""
    name: str

    @classmethod
    def of(cls, match: re.Match[str]) -> "JobName":
        return cls(match[1], f"{match[1]}/{match[2]}{match[3]}", match[4])

    @property
    def candidates(self) -> tuple[str, ...]:
        """Return the names that an import may have given the job."""
        return tuple(dict.fromkeys((self.name, self.name.lower(), f"{self.name}_{self.project}")))


class Launcher(NamedTuple):
    file: str
    folder: Path
    job: JobName
    class_path: list[Path]
    fixed: Sequence[str]
    """The job's arguments that are written in the launcher."""
    given: Sequence[str]
    """The job's arguments on the user's command line."""
    forwards: bool
    """Whether the command's arguments reach the job, after the launcher's."""


def read_launcher(command: Sequence[str], environ: Mapping[str, str]) -> Launcher:
    """Find the job, class path and arguments in the command's launcher."""
    path = launcher_of(command, environ)
    if path.stem == "java":
        before, job, after = _split_at_job_class([list(command)], path)
        return Launcher(str(path), Path.cwd(), job, _class_path(before, Path.cwd()), (), after, True)
    lines = script_lines(path)
    if any(map(_DROPS_OPTIONS.search, lines)):
        message = "The launcher replaces JAVA_TOOL_OPTIONS, so the job would run on its built-in values."
        hint = "Set it before `ctx run` instead, or let the launcher keep $JAVA_TOOL_OPTIONS in it."
        raise Refusal(Problem("unknown-launcher", message, hint, str(path)))
    before, job, after = _split_at_job_class([_words(line, path) for line in lines if JOB_CLASS.search(line)], path)
    forwarding = _FORWARDS.get(path.suffix.lower(), _SHELL_FORWARDS)
    last = max((at for at, word in enumerate(after) if word in forwarding), default=None)
    forwards = last is not None and not any(word.startswith("--context_param") for word in after[last:])
    return Launcher(str(path), path.parent, job, _class_path(before, path.parent), after, command[1:], forwards)


def _words(line: str, path: Path) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "/") if path.suffix.lower() in _FORWARDS else line)
    except ValueError:
        return line.split()


def _split_at_job_class(lines: list[list[str]], path: Path) -> tuple[list[str], JobName, list[str]]:
    """Find the one command that starts a job, and split its words at the job's class."""
    found = [
        (words[:at], JobName.of(match), words[at + 1 :])
        for words in lines
        for at, word in enumerate(words)
        if (match := JOB_CLASS.fullmatch(word))
    ]
    if len(found) != 1:
        message = f"It starts {'several Talend jobs' if found else 'no Talend job that ctx can see'}."
        hint = "Give the built job's own launcher, such as load_orders/load_orders_run.sh."
        raise Refusal(Problem("unknown-launcher", message, hint, str(path)))
    return found[0]


def _class_path(words: list[str], folder: Path) -> list[Path]:
    listed = next((words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-cp", "-classpath")), ".")
    return [folder / _OWN_FOLDER.sub(".", entry) for entry in listed.split(";" if ";" in listed else os.pathsep)]


class BuiltJob(NamedTuple):
    id: JobName
    classes: list[ClassFile]
    """The job's class, then its inner classes. A tRunJob with parallel iterations is in an inner class."""
    variables: dict[str, str]
    """Each variable's Java class, such as Integer. Empty for a variable that is only in the context files."""
    environments: set[str]
    """The contexts that the job has files for, and those that it starts its children with."""
    children: set[JobName]
    decrypts_hex: bool
    """Whether the job's routines treat plain hexadecimal as an encrypted password."""


def read_build(launcher: Launcher) -> list[BuiltJob]:
    """Return the launcher's job, followed by every job that it can run, directly or indirectly."""
    with ExitStack() as stack:
        files = _index_files(launcher, stack)
        names, jobs = [launcher.job], []
        for name in names:
            if f"{name.package}/{name.name}.class" not in files:
                message = f'The classes of the job "{name.name}" are neither beside the launcher nor on its class path.'
                raise Refusal(Problem("bad-build", message, "Unpack the whole build.", launcher.file))
            with refusing_damage(launcher.file):
                jobs.append(_read_job(name, files))
            names += sorted(jobs[-1].children - set(names))
        return jobs


@contextmanager
def refusing_damage(file: str) -> Iterator[None]:
    """Turn an error from reading a damaged jar or class into a Refusal."""
    try:
        yield
    except (*DAMAGE, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        message = "A jar or class of the built job is damaged."
        raise Refusal(Problem("bad-build", message, "Unpack or build the job again.", file)) from None


def _index_files(launcher: Launcher, stack: ExitStack) -> _Files:
    """Index the build's files, including jars beside the launcher: an independent child may be off the class path."""
    files: _Files = {}
    for place in dict.fromkeys((*launcher.class_path, launcher.folder, *sorted(launcher.folder.glob("*.jar")))):
        with accessing(place), refusing_damage(str(place)):
            if place.is_dir():
                loose = (*place.glob("*/*_*_*/*.class"), *place.glob("*/*_*_*/contexts/*.properties"))
                files = {path.relative_to(place).as_posix(): partial(read, path) for path in loose} | files
            elif place.is_file() and (_OWN_JAR.fullmatch(place.name) or place.parent == launcher.folder):
                jar = stack.enter_context(zipfile.ZipFile(place))
                files = {entry.filename: partial(_read_entry, jar, entry) for entry in jar.infolist()} | files
    return files


def _read_entry(jar: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.file_size > MAX_FILE_BYTES or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with jar.open(entry) as file:
        return file.read(entry.file_size)


def _read_job(name: JobName, files: _Files) -> BuiltJob:
    stem, folder = f"{name.package}/{name.name}", f"{name.package}/contexts/"
    inner = (file for file in files if file.startswith(f"{stem}$") and file.endswith(".class"))
    classes = {file: ClassFile(files[file]()) for file in (f"{stem}.class", *inner)}
    contexts = [file for file in files if file.startswith(folder) and file.endswith(".properties")]
    # A job reads these as ISO-8859-1, whichever encoding they were saved in.
    variables = {variable: "" for file in contexts for variable in names_in(files[file]().decode("latin-1"))}
    if holder := classes.get(f"{stem}$ContextProperties.class"):
        fields = holder.fields
        variables |= {field: kind.rpartition("/")[2].rstrip(";") for field, kind in fields.items() if "$" not in field}
    texts = "\n".join({text for code in classes.values() for text in code.texts})
    environments = {file.removeprefix(folder).removesuffix(".properties") for file in contexts}
    return BuiltJob(
        name,
        list(classes.values()),
        variables,
        environments | set(_ENVIRONMENT.findall(texts)),
        children=set(map(JobName.of, JOB_CLASS.finditer(texts))) - {name},
        decrypts_hex=_PASSWORD_ROUTINE in files and "DES" in ClassFile(files[_PASSWORD_ROUTINE]()).texts,
    )
