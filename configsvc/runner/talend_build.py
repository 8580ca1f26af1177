"""The jobs in a build, read from their classes, which every build has and which cannot be out of date."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from configsvc.formats.talend_properties import names_in
from configsvc.model.problems import Problem, Refusal
from configsvc.runner.class_files import DAMAGE, ClassFile
from configsvc.runner.launchers import MAX_FILE_BYTES, accessing, read
from configsvc.runner.talend_launcher import JOB_CLASS, JobName, Launcher

_OWN_JAR = re.compile(r"\w+_\d+_\d+\.jar|(system-?)?routines\.jar", re.IGNORECASE)
_PASSWORD_ROUTINE = "routines/system/PasswordEncryptUtil.class"
_ENVIRONMENT = re.compile(r"(?:^|\s)--context=([^\s\x01]+)")

Files = dict[str, Callable[[], bytes]]
"""By their names on the class path."""


class BuiltJob(NamedTuple):
    id: JobName
    classes: list[ClassFile]
    """Its own, then the inner ones, in which a tRunJob is when its iterations run in parallel."""
    variables: dict[str, str]
    """Each one's Java class, such as Integer. Empty for one that only its context files have."""
    environments: set[str]
    """Those that it has files for, and those that it starts its children with."""
    children: set[JobName]
    decrypts_hex: bool
    """Whether its routines take bare hexadecimal for an encrypted password."""


def read_build(launcher: Launcher) -> list[BuiltJob]:
    """The launcher's job first, then every job that it can come to run."""
    with ExitStack() as stack:
        files = _files(launcher, stack)
        names, jobs = [launcher.job], []
        for name in names:
            if f"{name.package}/{name.name}.class" not in files:
                message = f'The classes of the job "{name.name}" are neither beside the launcher nor on its class path.'
                raise Refusal(Problem("bad-build", message, "Unpack the whole build.", launcher.file))
            with intact(launcher.file):
                jobs.append(_job(name, files))
            names += sorted(jobs[-1].children - set(names))
        return jobs


@contextmanager
def intact(file: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        message = "A jar or class of the built job is damaged."
        raise Refusal(Problem("bad-build", message, "Unpack or build the job again.", file)) from None


def _files(launcher: Launcher, stack: ExitStack) -> Files:
    """A child in a process of its own has its jar beside the launcher, and need not be on the class path."""
    files: Files = {}
    for place in dict.fromkeys((*launcher.class_path, launcher.folder, *sorted(launcher.folder.glob("*.jar")))):
        with accessing(place), intact(str(place)):
            if place.is_dir():
                loose = (*place.glob("*/*_*_*/*.class"), *place.glob("*/*_*_*/contexts/*.properties"))
                files = {path.relative_to(place).as_posix(): partial(read, path) for path in loose} | files
            elif place.is_file() and (_OWN_JAR.fullmatch(place.name) or place.parent == launcher.folder):
                jar = stack.enter_context(zipfile.ZipFile(place))
                files = {entry.filename: partial(_unpacked, jar, entry) for entry in jar.infolist()} | files
    return files


def _unpacked(jar: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.file_size > MAX_FILE_BYTES or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with jar.open(entry) as file:
        return file.read(entry.file_size)


def _job(name: JobName, files: Files) -> BuiltJob:
    stem, folder = f"{name.package}/{name.name}", f"{name.package}/contexts/"
    inner = (file for file in files if file.startswith(f"{stem}$") and file.endswith(".class"))
    classes = {file: ClassFile(files[file]()) for file in (f"{stem}.class", *inner)}
    contexts = [file for file in files if file.startswith(folder) and file.endswith(".properties")]
    # A job reads these as ISO-8859-1, whatever they were saved as.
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
